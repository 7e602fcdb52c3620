//! Straight lines between what an operation gives or holds and what the source does.

use anyhow::Result;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::text::rounded;
use tensorscope_kernels::distance::Errors;

use super::Case;
use crate::compare::types::extremes;
use crate::compare::{Cause, Reason, percent};
use crate::runtime::Role;

/// A line through fewer points than this fits anything.
const LEAST_POINTS: usize = 8;
/// Two constants are the same within this share of their largest element, which leaves room for 8-bit rounding.
const CLOSE: f64 = 0.02;
/// The values at which the fused activations hold a result.
const ACTIVATION_LIMITS: [f64; 4] = [-1.0, 0.0, 1.0, 6.0];

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

/// The gain and offset that best turn `x` into `y`.
fn line(points: &[Point]) -> (f64, f64) {
    let count = points.len().max(1) as f64;
    let x = points.iter().map(|point| point.x).sum::<f64>() / count;
    let y = points.iter().map(|point| point.y).sum::<f64>() / count;
    let spread: f64 = points.iter().map(|point| (point.x - x).powi(2)).sum();
    let together: f64 = points.iter().map(|point| (point.x - x) * (point.y - y)).sum();
    let gain = if spread > 0.0 { together / spread } else { 1.0 };
    (gain, y - gain * x)
}

/// How a constant relates to the source's, if by one offset or one factor.
pub fn relation(own: &Tensor, source: &Tensor) -> Option<String> {
    if !own.dtype().is_float() || own.len() <= 2 {
        return None;
    }
    let own = own.values::<f64>().ok()?;
    let source = source.values::<f64>().ok()?;
    let points: Vec<Point> = source.iter().zip(&*own).map(|(&x, &y)| Point { x, y }).collect();
    let (mut gain, mut offset) = line(&points);
    // Equal elements leave the line open, and a factor is the likelier mistake.
    if source.iter().all(|&x| x == source[0]) && source[0] != 0.0 {
        gain = own[0] / source[0];
        offset = 0.0;
    }
    let size = own.iter().chain(&*source).fold(0f64, |size, value| size.max(value.abs()));
    let is_close = |x: f64, y: f64| (x - y).abs() <= CLOSE * size;
    if !points.iter().all(|point| is_close(gain * point.x + offset, point.y)) {
        return None;
    }
    if is_close(offset, 0.0) {
        Some(format!("are {} times the source's", rounded(gain, 3)))
    } else if is_close(gain * size, size) {
        Some(format!("are all {} away from the source's", rounded(offset, 3)))
    } else {
        None
    }
}

/// For each channel, the results and the source's values where neither is held at a limit by an activation.
fn unclipped_points(case: &Case) -> Result<Vec<Vec<Point>>> {
    let shape = case.got.shape();
    if shape.is_empty() || case.got.is_empty() || !case.got.dtype().is_float() || case.got.len() != case.expected.len()
    {
        return Ok(Vec::new());
    }
    let axis = match case.pairing.b.producer(case.signal).and_then(|step| step.role) {
        Some(Role::Layer(layer)) if layer.channel_axis < shape.len() => layer.channel_axis,
        _ => shape.len() - 1,
    };
    let run: usize = shape[axis + 1..].iter().product();
    let mut points = vec![Vec::new(); shape[axis]];
    case.work.spend(4 * case.got.len());
    for (index, (&x, &y)) in case.got.values::<f64>()?.iter().zip(&*case.expected.values::<f64>()?).enumerate() {
        if !ACTIVATION_LIMITS.contains(&x) && !ACTIVATION_LIMITS.contains(&y) {
            points[index / run % shape[axis]].push(Point { x, y });
        }
    }
    Ok(points)
}

/// What would have to be added to each channel, if there are enough results to tell.
pub fn channel_offsets(case: &Case) -> Result<Option<Tensor>> {
    // A channel that the source's activation silences needs no more than a bias that is low enough.
    const SILENCING: f32 = -1e6;
    let channels = unclipped_points(case)?;
    if channels.is_empty() || case.got.len() < LEAST_POINTS * channels.len() {
        return Ok(None);
    }
    let offset = |points: &Vec<Point>| match points.len() {
        0 => SILENCING,
        count => (points.iter().map(|point| point.y - point.x).sum::<f64>() / count as f64) as f32,
    };
    Ok(Some(Tensor::vector(channels.iter().map(offset).collect())))
}

/// Says so if the result is the source's with another gain or offset in each channel.
pub fn gain_and_offset(case: &Case) -> Result<Option<Reason>> {
    const NO_GAIN: f64 = 0.01;
    let mut lines = Vec::new();
    let mut expected = Vec::new();
    let mut fitted = Vec::new();
    for points in unclipped_points(case)?.iter().filter(|points| points.len() >= LEAST_POINTS) {
        let (gain, offset) = line(points);
        lines.push((gain, offset));
        expected.extend(points.iter().map(|point| point.y));
        fitted.extend(points.iter().map(|point| gain * point.x + offset));
    }
    let limits = &case.pairing.reference.limits;
    let rest = Errors::of(&expected, &fitted);
    let is_explained = rest.difference <= limits.noise_factor * case.noise + limits.tolerance * rest.signal;
    if lines.is_empty() || !is_explained || rest.relative >= case.errors.relative / 3.0 {
        return Ok(None);
    }

    let gains = extremes(lines.iter().map(|(gain, _)| 1.0 / gain));
    let (cause, what) = if gains.0 > 1.0 - NO_GAIN && gains.1 < 1.0 + NO_GAIN {
        let offsets = span(extremes(lines.iter().map(|(_, offset)| -offset)));
        (Cause::Constant, format!("Each channel is off by a constant of {offsets}: a bias or a zero point differs"))
    } else {
        let what = format!(
            "Each channel is the source's times a factor of {}, plus a constant: the scales differ, or a normalization \
             was folded in with another epsilon",
            span(gains)
        );
        (Cause::WeightScale, what)
    };
    Ok(Some(Reason::new(cause, format!("{what}. With that taken out, the error is {}.", percent(rest.relative)))))
}

fn span((least, greatest): (f64, f64)) -> String {
    let [least, greatest] = [least, greatest].map(|value| rounded(value, 3));
    if least == greatest { least } else { format!("{least} to {greatest}") }
}
