//! Hue, saturation and value. A hue is a fraction of a turn.

use anyhow::{Result, ensure};

use crate::array;
use tensorscope_core::tensor::Tensor;

pub type Pixel = [f64; 3];

/// Maps each pixel of a tensor whose last axis has three channels.
pub fn map_pixels(input: &Tensor, map: &(dyn Fn(Pixel) -> Pixel + Sync)) -> Result<Tensor> {
    ensure!(
        input.dtype().is_float() && input.shape().last() == Some(&3),
        "expected three channels of floats, got {}",
        input.summary()
    );
    let values = input.values::<f64>()?;
    let mapped = array::build(values.len(), 3, 16, &|start, out| {
        for &pixel in values[start..][..out.remaining()].as_chunks().0 {
            out.copy(&map(pixel));
        }
    })?;
    Tensor::new(input.shape(), mapped)?.cast(input.dtype())
}

/// The hue, the least channel and the greatest.
fn hue_and_range([red, green, blue]: Pixel) -> Pixel {
    let least = red.min(green).min(blue);
    let greatest = red.max(green).max(blue);
    let sixths = match greatest - least {
        0.0 => 0.0,
        range if red == greatest => (green - blue) / range,
        range if green == greatest => (blue - red) / range + 2.0,
        range => (red - green) / range + 4.0,
    };
    [sixths / 6.0 + if sixths < 0.0 { 1.0 } else { 0.0 }, least, greatest]
}

fn from_hue_and_range([hue, least, greatest]: Pixel) -> Pixel {
    let distance = |sixths: f64| (hue * 6.0 - sixths).abs();
    [distance(3.0) - 1.0, 2.0 - distance(2.0), 2.0 - distance(4.0)]
        .map(|share| least + (greatest - least) * share.clamp(0.0, 1.0))
}

pub fn rgb_to_hsv(pixel: Pixel) -> Pixel {
    let [hue, least, value] = hue_and_range(pixel);
    [hue, if value > 0.0 { (value - least) / value } else { 0.0 }, value]
}

pub fn hsv_to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    from_hue_and_range([hue, (1.0 - saturation) * value, value])
}

pub fn turn_hue(pixel: Pixel, turn: f64) -> Pixel {
    let [hue, least, greatest] = hue_and_range(pixel);
    from_hue_and_range([(hue + turn).rem_euclid(1.0), least, greatest])
}

pub fn scale_saturation(pixel: Pixel, factor: f64) -> Pixel {
    let [hue, saturation, value] = rgb_to_hsv(pixel);
    hsv_to_rgb([hue, (saturation * factor).clamp(0.0, 1.0), value])
}
