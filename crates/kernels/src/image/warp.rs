//! Sampling an image at computed positions: crops of boxes, and projective transforms.

use anyhow::{Result, ensure};

use crate::array;
use tensorscope_core::tensor::{Element, Tensor, alloc};

/// Makes `[count, height, width, channels]`, given the value at an item, a row, a column and a channel.
fn generate<T: Element>(shape: [usize; 4], value: &(dyn Fn([usize; 4]) -> T + Sync)) -> Result<Tensor> {
    let [_, height, width, channels] = shape;
    let values = array::build(alloc::element_count(&shape)?, channels, 16, &|start, out| {
        for pixel in (start / channels..).take(out.remaining() / channels) {
            let item = pixel / width / height;
            let row = pixel / width % height;
            let column = pixel % width;
            out.extend((0..channels).map(|channel| value([item, row, column, channel])));
        }
    })?;
    Tensor::new(&shape, values)
}

/// Each box is `[y, x, y, x]` in fractions of the image, and `images` says which image it lies on.
pub fn crop_and_resize(
    input: &Tensor,
    boxes: &[[f32; 4]],
    images: &[i64],
    size: [usize; 2],
    nearest: bool,
    outside: f32,
) -> Result<Tensor> {
    let [batch, height, width, channels] = input.dims()?;
    let values = input.values::<f32>()?;
    ensure!(!size.contains(&0) && height > 0 && width > 0, "{} cannot be cropped to {size:?}", input.summary());
    ensure!(boxes.len() == images.len(), "there are {} boxes and {} image indices", boxes.len(), images.len());
    ensure!(boxes.as_flattened().iter().all(|corner| corner.is_finite()), "a box has a corner that is not finite");
    let images = images.iter().map(|&image| array::checked_index(image, batch)).collect::<Result<Vec<_>>>()?;
    let position = |start: f32, end: f32, index: usize, count: usize, len: usize| {
        let last = (len - 1) as f32;
        let position = match count {
            1 => 0.5 * (start + end) * last,
            _ => start * last + index as f32 * ((end - start) * last / (count - 1) as f32),
        };
        (0.0..=last).contains(&position).then_some(position)
    };
    generate([boxes.len(), size[0], size[1], channels], &|[item, row, column, channel]| {
        let [top, left, bottom, right] = boxes[item];
        let Some(y) = position(top, bottom, row, size[0], height) else { return outside };
        let Some(x) = position(left, right, column, size[1], width) else { return outside };
        let at = |y: f32, x: f32| {
            let row = images[item] * height + (y as usize).min(height - 1);
            values[(row * width + (x as usize).min(width - 1)) * channels + channel]
        };
        let between = |low: f32, high: f32, position: f32| low + (high - low) * position.fract();
        let across = |y: f32| between(at(y, x), at(y, x.ceil()), x);
        if nearest { at(y.round(), x.round()) } else { between(across(y), across(y.ceil()), y) }
    })
}

/// What lies beyond an image's edges.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outside {
    Constant,
    Nearest,
    Reflect,
    Wrap,
}

impl Outside {
    fn map(self, position: f32, len: usize) -> f32 {
        let last = len as f32 - 1.0;
        let len = len as f32;
        let mapped = match self {
            Outside::Constant => return position,
            Outside::Reflect if position < 0.0 => match position % (2.0 * len) {
                folded if folded < -len => folded + 2.0 * len,
                folded => -folded - 1.0,
            },
            Outside::Reflect if position > last => match position % (2.0 * len) {
                folded if folded >= len => 2.0 * len - folded - 1.0,
                folded => folded,
            },
            // TensorFlow counts the turns by the last index, and takes them by the length.
            Outside::Wrap if position < 0.0 && len > 1.0 => position + len * ((-position / last).trunc() + 1.0),
            Outside::Wrap if position > last && len > 1.0 => position - len * (position / last).trunc(),
            _ => position,
        };
        mapped.max(0.0).min(last)
    }
}

/// Each transform takes the result's `(x, y)` to `((a₀x + a₁y + a₂) / k, (b₀x + b₁y + b₂) / k)` on the input, where
/// `k = c₀x + c₁y + 1`. There is one for all images, or one for each.
pub fn project(
    input: &Tensor,
    transforms: &[[f32; 8]],
    size: [usize; 2],
    nearest: bool,
    outside: Outside,
    fill: f64,
) -> Result<Tensor> {
    let [batch, height, width, channels] = input.dims()?;
    let values = input.values::<f64>()?;
    ensure!([1, batch].contains(&transforms.len()), "{} transforms do not fit {batch} images", transforms.len());
    ensure!(!size.contains(&0), "the new size {size:?} must be positive");
    let projected = generate([batch, size[0], size[1], channels], &|[image, row, column, channel]| {
        let [a0, a1, a2, b0, b1, b2, c0, c1] = transforms[image % transforms.len()];
        let x = column as f32;
        let y = row as f32;
        let k = c0 * x + c1 * y + 1.0;
        if k == 0.0 {
            return fill;
        }
        let source_x = (a0 * x + a1 * y + a2) / k;
        let source_y = (b0 * x + b1 * y + b2) / k;
        let x = outside.map(source_x, width);
        let y = outside.map(source_y, height);
        let at = |y: f32, x: f32| {
            let is_inside = y >= 0.0 && x >= 0.0 && (y as usize) < height && (x as usize) < width;
            if is_inside {
                values[((image * height + y as usize) * width + x as usize) * channels + channel]
            } else {
                fill
            }
        };
        if nearest {
            return at(y.round(), x.round());
        }
        let top = y.floor();
        let left = x.floor();
        // TensorFlow blends in `f32` whatever the type.
        let across = |y: f32| (left + 1.0 - x) * at(y, left) as f32 + (x - left) * at(y, left + 1.0) as f32;
        f64::from((top + 1.0 - y) * across(top) + (y - top) * across(top + 1.0))
    });
    projected?.cast(input.dtype())
}
