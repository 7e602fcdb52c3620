//! Simple relations between what an operation gives or holds and what the source does.

use super::Case;
use crate::compare::measure::{Errors, extremes, percent};
use tensorscope_core::model::Vocabulary;
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};

/// A line through fewer points than this fits anything.
const LEAST_POINTS: usize = 8;
/// Two constants are the same within this share of their largest element, which leaves room for 8-bit rounding.
const CLOSE: f64 = 0.02;
/// The values at which the fused activations hold a result.
const ACTIVATION_LIMITS: [f64; 4] = [-1.0, 0.0, 1.0, 6.0];

/// The gain and offset that best turn the first of each pair into the second.
fn line(points: &[(f64, f64)]) -> (f64, f64) {
    let mean = |part: fn(&(f64, f64)) -> f64| points.iter().map(part).sum::<f64>() / points.len().max(1) as f64;
    let (x, y) = (mean(|point| point.0), mean(|point| point.1));
    let spread: f64 = points.iter().map(|point| (point.0 - x).powi(2)).sum();
    let gain =
        if spread > 0.0 { points.iter().map(|point| (point.0 - x) * (point.1 - y)).sum::<f64>() / spread } else { 1.0 };
    (gain, y - gain * x)
}

/// How a constant relates to the source's, if by one offset or one factor.
pub fn relation(own: &Tensor, source: &Tensor) -> Option<String> {
    let (own, source) =
        (own.values::<f64>().ok().filter(|_| own.dtype().is_float() && own.len() > 2)?, source.values::<f64>().ok()?);
    let points: Vec<(f64, f64)> = source.iter().copied().zip(own.iter().copied()).collect();
    let (gain, offset) = line(&points);
    let size = own.iter().chain(&*source).fold(0f64, |size, value| size.max(value.abs()));
    let close = |a: f64, b: f64| (a - b).abs() <= CLOSE * size;
    points.iter().all(|&(x, y)| close(gain * x + offset, y)).then_some(())?;
    match (close(gain * size, size), close(offset, 0.0)) {
        (true, false) => {
            Some(format!("are all {} away from the source's, as a wrong zero point makes them", rounded(offset, 3)))
        }
        (false, true) => Some(format!("are {} times the source's", rounded(gain, 3))),
        _ => None,
    }
}

/// For each channel, the results and the source's values where neither is held at a limit by an activation.
fn unclipped_points(case: &Case) -> Option<Vec<Vec<(f64, f64)>>> {
    let channels = *case.got.shape().last().filter(|_| case.got.dtype().is_float() && !case.got.is_empty())?;
    let (got, expected) = (case.got.values::<f64>().ok()?, case.expected.values::<f64>().ok()?);
    let mut points = vec![Vec::new(); channels];
    for (index, (got, expected)) in got.iter().zip(&*expected).enumerate() {
        if !ACTIVATION_LIMITS.contains(got) && !ACTIVATION_LIMITS.contains(expected) {
            points[index % channels].push((*got, *expected));
        }
    }
    Some(points)
}

/// What would have to be added to each channel, if there are enough results to tell.
pub fn channel_offsets(case: &Case) -> Option<Tensor> {
    let points = unclipped_points(case).filter(|points| case.got.len() >= LEAST_POINTS * points.len())?;
    let expected = case.expected.values::<f64>().ok()?;
    let offset = |(channel, pairs): (usize, &Vec<(f64, f64)>)| match pairs.len() {
        // A channel that the source's activation silences needs no more than a bias that is low enough.
        0 if expected.iter().skip(channel).step_by(points.len()).all(|&value| value == 0.0) => -1e6,
        count => (pairs.iter().map(|(got, expected)| expected - got).sum::<f64>() / count.max(1) as f64) as f32,
    };
    Some(Tensor::vector(points.iter().enumerate().map(offset).collect()))
}

/// Says so if the result is the source's with another gain or offset in each channel.
pub fn gain_and_offset(case: &Case) -> Option<String> {
    let channels: Vec<Vec<(f64, f64)>> =
        unclipped_points(case)?.into_iter().filter(|points| points.len() >= LEAST_POINTS).collect();
    let lines: Vec<(f64, f64)> = channels.iter().map(|points| line(points)).collect();
    let fitted = channels.iter().zip(&lines).flat_map(|(points, (gain, offset))| {
        points.iter().map(move |(got, expected)| (*expected as f32, (gain * got + offset) as f32))
    });
    let (expected, fitted): (Vec<f32>, Vec<f32>) = fitted.unzip();
    let rest = Errors::of(&expected, &fitted);
    let is_explained = rest.difference <= case.alignment.source.allowance(case.partner.signal, &rest, case.noise)
        && rest.relative < case.errors.relative / 3.0;
    (is_explained && !lines.is_empty()).then_some(())?;

    let gains = extremes(lines.iter().map(|(gain, _)| 1.0 / gain));
    let offsets = extremes(lines.iter().map(|(_, offset)| -offset));
    let range = |(least, greatest): (f64, f64)| match (rounded(least, 3), rounded(greatest, 3)) {
        (least, greatest) if least == greatest => least,
        (least, greatest) => format!("{least} to {greatest}"),
    };
    let what = if gains.0 > 0.99 && gains.1 < 1.01 {
        format!("Each channel is off by a constant of {}: a bias or a zero point differs", range(offsets))
    } else {
        format!(
            "Each channel is the source's times a factor of {}, plus a constant: the weights' scales, or a \
             normalization folded into them, differ",
            range(gains)
        )
    };
    Some(format!("{what}. With that taken out, the error is {}.", percent(rest.relative)))
}

/// Says so if each output channel holds the source's weights, up to a factor, in another order.
pub fn reordered_weights(case: &Case) -> Option<String> {
    // Cosines above which two channels are the same, and below which they are not.
    const SAME: f64 = 0.9995;
    const DIFFERENT: f64 = 0.95;
    let (position, _, weights) = case
        .constants()
        .find(|(_, _, tensor)| tensor.dtype() == DType::F32 && tensor.rank() > 1 && tensor.shape()[0] > 1)?;
    let (own, channels) = (weights.values::<f32>().ok()?, weights.shape()[0]);
    let depth = Some(own.len() / channels).filter(|&depth| depth >= LEAST_POINTS)?;
    let magnitudes = |mut row: Vec<f32>| {
        row.iter_mut().for_each(|value| *value = value.abs());
        row.sort_by(f32::total_cmp);
        row
    };
    // The mean cosine between each output channel and the source's, as stored and once sorted.
    let likeness = |values: &[f32], outputs_last: bool| {
        let (mut in_order, mut sorted) = (0.0, 0.0);
        for (channel, row) in own.chunks(depth).enumerate() {
            let source_row: Vec<f32> = (0..depth)
                .map(|index| values[if outputs_last { index * channels + channel } else { channel * depth + index }])
                .collect();
            in_order += Errors::of(&source_row, row).cosine.abs() / channels as f64;
            sorted += Errors::of(&magnitudes(source_row), &magnitudes(row.to_vec())).cosine / channels as f64;
        }
        (in_order, sorted)
    };
    // TFLite keeps a layer's output channels first, and the other vocabularies last.
    let source = case.alignment.source.trace;
    let outputs_last =
        source.model[source.operations[*case.counterparts.first()?].node].op.vocabulary != Vocabulary::Tflite;
    let role = case.role(position);
    let explain = |source: &Tensor| {
        let values = source.values::<f32>().ok().filter(|values| values.len() == own.len())?;
        let ((in_order, sorted), (transposed, _)) = (likeness(&values, outputs_last), likeness(&values, !outputs_last));
        let (what, change, cosine) = match () {
            () if in_order >= DIFFERENT => return None,
            () if transposed > SAME => {
                ("transposed: input and output channels are exchanged in", "transposed", transposed)
            }
            () if sorted > SAME => {
                ("permuted: the source's values are in another order in each output channel of", "sorted", sorted)
            }
            () => return None,
        };
        Some(format!(
            "The weights are {what} {role}. Their cosine with the source's is {} as stored, and {} once {change}.",
            rounded(in_order, 2),
            rounded(cosine, 5)
        ))
    };
    case.source_constants().into_iter().find_map(explain).filter(|_| case.node.op.vocabulary == Vocabulary::Tflite)
}
