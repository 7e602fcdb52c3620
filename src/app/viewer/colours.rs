//! The colour of a number.

use std::sync::Arc;

use eframe::egui::Color32;

use tensorscope_core::tensor::stats::Statistics;

type Stops = [[u8; 3]; 5];

/// Brightness rises all along, so the order survives any kind of colour blindness.
const RISING: Stops = [[30, 18, 72], [52, 78, 148], [28, 146, 146], [112, 202, 98], [252, 232, 66]];
const SIGNED_ON_LIGHT: Stops = [[24, 78, 168], [118, 170, 226], [253, 253, 252], [242, 150, 104], [176, 28, 42]];
const SIGNED_ON_DARK: Stops = [[136, 204, 255], [48, 108, 192], [42, 45, 54], [200, 84, 52], [255, 204, 132]];
pub const NOT_FINITE: Color32 = Color32::from_rgb(255, 0, 200);
/// A tensor that got less than this of a common scale would be all of one colour.
const LEAST_SHARE_OF_SCALE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct ColourScale {
    pub low: f64,
    pub high: f64,
    stops: &'static Stops,
}

impl ColourScale {
    /// Values of both signs get two hues that meet at zero. So do those up to zero, or zero would be the brightest.
    pub fn new((low, high): (f64, f64), dark: bool) -> ColourScale {
        let reach = high.max(-low);
        match (low < 0.0 && high >= 0.0, dark) {
            (true, true) => ColourScale { low: -reach, high: reach, stops: &SIGNED_ON_DARK },
            (true, false) => ColourScale { low: -reach, high: reach, stops: &SIGNED_ON_LIGHT },
            (false, _) => ColourScale { low, high, stops: &RISING },
        }
    }

    pub fn is_signed(&self) -> bool {
        self.low < 0.0 && self.high > 0.0
    }

    pub fn colour(&self, value: f64) -> Color32 {
        if value.is_finite() { self.at(share(value, self.low, self.high)) } else { NOT_FINITE }
    }

    /// The colour at `share` of the way from `low` to `high`.
    pub fn at(&self, share: f32) -> Color32 {
        let place = share * (self.stops.len() - 1) as f32;
        let below = (place as usize).min(self.stops.len() - 2);
        let [from, to] = [below, below + 1].map(|stop| self.stops[stop]).map(|[r, g, b]| Color32::from_rgb(r, g, b));
        from.lerp_to_gamma(to, place - below as f32)
    }

    /// A wash that is faint enough to lie behind text.
    pub fn tint(&self, value: f64) -> Color32 {
        let share = share(value, self.low, self.high);
        let (stop, strength) = if self.is_signed() {
            (if value < 0.0 { 1 } else { 3 }, (2.0 * share - 1.0).abs() * 0.5)
        } else {
            (2, share * 0.35)
        };
        let [r, g, b] = self.stops[stop];
        if value.is_finite() {
            Color32::from_rgb(r, g, b).gamma_multiply(strength)
        } else {
            NOT_FINITE.gamma_multiply(0.25)
        }
    }
}

pub fn shown_range(statistics: &Statistics, clips_outliers: bool) -> (f64, f64) {
    let (min, max) = statistics.range().unwrap_or_default();
    let reach = if clips_outliers { 3.0 * statistics.deviation } else { f64::INFINITY };
    (min.max(statistics.mean - reach), max.min(statistics.mean + reach))
}

/// The range that the tensors `alike` have in common, so that a colour means one value in all; else that of `own`.
pub fn common_range(own: &Statistics, alike: &[Arc<Statistics>], clips_outliers: bool) -> (f64, f64) {
    let ranges = alike.iter().filter(|other| other.range().is_some()).map(|other| shown_range(other, clips_outliers));
    match ranges.clone().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
        Some(joint)
            if ranges.into_iter().all(|range| half_width(range) >= half_width(joint) * LEAST_SHARE_OF_SCALE) =>
        {
            joint
        }
        _ => shown_range(own, clips_outliers),
    }
}

/// The whole width could overflow.
fn half_width((low, high): (f64, f64)) -> f64 {
    high * 0.5 - low * 0.5
}

/// Where `value` lies from `low` to `high`, from 0 to 1.
pub fn share(value: f64, low: f64, high: f64) -> f32 {
    let share = half_width((low, value)) / half_width((low, high));
    if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) as f32 }
}
