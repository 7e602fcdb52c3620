//! Softmax and its logarithm along the last axis.

use anyhow::{Context, Result, ensure};

use super::activation::Samples;
use super::fixed_point::{Word, divide_by_power_of_two};
use super::{Affine, Backend, Multiplier};
use crate::array::{Writer, build};
use tensorscope_core::tensor::{DType, Tensor};

/// The integer bits of a distance from the row's maximum, and of a sum of exponentials.
const DISTANCE_BITS: i32 = 5;
const SUM_BITS: i32 = 12;

pub struct Softmax {
    output: Affine,
    form: Form,
}

enum Form {
    /// For each distance from the maximum that counts: its real value, and the exponential of that.
    Bytes { terms: Vec<(i32, i32)>, logarithm: bool },
    /// The optimized kernels work in floats, with the exponential of each distance from the maximum.
    Floats { exponentials: Box<[f32; 256]>, input_scale: f32, logarithm: bool },
    /// Distances are scaled so that 16 bits span -10 to 0, where `exp` is sampled. `reciprocal` is `1 / (1 + x)` from
    /// 0 to 1.
    Words { factor: Multiplier, exp: Samples, reciprocal: Samples },
}

impl Form {
    fn bytes(input: Affine, beta: f32, logarithm: bool) -> Form {
        let unit = f64::from(1 << (31 - DISTANCE_BITS));
        let factor = Multiplier::new((f64::from(beta) * f64::from(input.scale) * unit).min(i32::MAX.into()));
        // A greater distance would not fit in its integer bits, and its exponential is as good as zero.
        let reach = (31.0 * unit / 2f64.powi(factor.shift)).min(255.0) as i32;
        let distances = (0..=reach).map(|distance| factor.apply(-distance));
        let terms = distances.map(|real| (real, Word::LONG.exp_of_negative(real, DISTANCE_BITS))).collect();
        Form::Bytes { terms, logarithm }
    }

    fn floats(input: Affine, beta: f32, logarithm: bool) -> Form {
        // Through `f64`, the results are the same with any system's library.
        let exponentials =
            std::array::from_fn(|distance| f64::from(-input.scale * beta * distance as f32).exp() as f32);
        Form::Floats { exponentials: Box::new(exponentials), input_scale: input.scale, logarithm }
    }

    fn words(input: Affine, beta: f32) -> Form {
        Form::Words {
            factor: Multiplier::new(f64::from(input.scale) * f64::from(beta) / (10.0 / 65535.0)),
            exp: Samples::new(10.0 / 65535.0, 32767, 2.0 / 65535.0, &f64::exp),
            reciprocal: Samples::new(1.0 / 65535.0, -32768, 2.0 / 65535.0, &|x: f64| 1.0 / (1.0 + x)),
        }
    }
}

impl Softmax {
    /// The output's scale is implied by its type, and only checked.
    pub fn new(input: Affine, output: Affine, beta: f32, logarithm: bool, backend: Backend) -> Result<Softmax> {
        ensure!(beta >= 0.0 && output.dtype.size() <= 2, "a beta of {beta} into {} is not supported", output.dtype);
        ensure!(input.dtype != DType::U16, "a softmax of {} is not supported", input.dtype);
        let has_words = input.dtype == DType::I16;
        ensure!(!(has_words && logarithm), "a 16-bit log-softmax is not defined");
        let (least, greatest) = output.range();
        let (scale, zero_point) = if has_words {
            (1.0 / 32768.0, 0)
        } else if logarithm {
            (1.0 / 16.0, greatest)
        } else {
            (1.0 / (greatest - least + 1) as f32, least)
        };
        ensure!(
            (output.scale / scale - 1.0).abs() < 0.01 && output.zero_point == zero_point,
            "the result needs the scale {scale} and the zero point {zero_point}, not {} and {}",
            output.scale,
            output.zero_point
        );
        let form = if has_words {
            Form::words(input, beta)
        } else if backend == Backend::Reference {
            Form::bytes(input, beta, logarithm)
        } else {
            Form::floats(input, beta, logarithm)
        };
        Ok(Softmax { output, form })
    }

    pub fn apply(&self, input: &Tensor) -> Result<Tensor> {
        let length = *input.shape().last().context("a scalar has no axis to normalize")?;
        let values = input.values::<i32>()?;
        let results = build(values.len(), length, 16, &|start, out| {
            for row in values[start..][..out.remaining()].chunks(length) {
                self.row(row, out);
            }
        });
        Tensor::new(input.shape(), results?)?.cast(self.output.dtype)
    }

    fn row(&self, row: &[i32], out: &mut Writer<i32>) {
        let greatest = row.iter().copied().max().unwrap_or(0);
        let output = self.output;
        match &self.form {
            Form::Bytes { terms, logarithm } => {
                let terms = row.iter().map(|&value| terms.get((greatest - value) as usize).copied());
                let parts = terms.clone().flatten().map(|(_, exp)| divide_by_power_of_two(exp, SUM_BITS));
                let sum = parts.fold(0, i32::saturating_add);
                if *logarithm {
                    let real_sum = f64::from(sum) / f64::from(1 << (31 - SUM_BITS));
                    let log_sum = (real_sum.ln() * f64::from(1 << (31 - DISTANCE_BITS))).round() as i32;
                    let steps =
                        |real: i32| divide_by_power_of_two(real.saturating_sub(log_sum), 31 - DISTANCE_BITS - 4);
                    out.extend(terms.map(|term| output.store(term.map_or(i32::MIN, |(real, _)| steps(real)))));
                } else {
                    let factor = Multiplier::reciprocal(sum, SUM_BITS).shifted(output.dtype.bits() as i32 - 31);
                    out.extend(terms.map(|term| output.store(term.map_or(0, |(_, exp)| factor.apply(exp)))));
                }
            }
            Form::Floats { exponentials, input_scale, logarithm } => {
                let terms = row.iter().map(|&value| exponentials[usize::from((greatest - value) as u8)]);
                let sum: f32 = terms.clone().sum();
                if *logarithm {
                    let factor = input_scale / output.scale;
                    let offset = (input_scale * greatest as f32 + f64::from(sum).ln() as f32) / output.scale;
                    out.extend(
                        row.iter()
                            .map(|&value| output.store((factor * value as f32 - offset).round_ties_even() as i32)),
                    );
                } else {
                    let factor = 1.0 / (sum * output.scale);
                    let (least, greatest) = output.range();
                    // The zero point is the least value, and no term is negative.
                    out.extend(terms.map(|term| ((f64::from(term * factor) + 0.5) as i32 + least).min(greatest)));
                }
            }
            Form::Words { factor, exp, reciprocal } => {
                let exp = |&value: &i32| exp.at(factor.apply(value - greatest).saturating_add(32767));
                let results = out.extend(row.iter().map(exp));
                let sum = results.iter().copied().fold(0, i32::saturating_add).max(1);
                // The sum is shifted to lie between 1 and 2 with 16 fractional bits, and then into the samples' range.
                let headroom = sum.leading_zeros();
                let normal = ((i64::from(sum) << (headroom - 1)) + (1 << 13)) >> 14;
                let inverse = reciprocal.at(normal as i32 - (3 << 15));
                for result in results {
                    *result = divide_by_power_of_two(*result * inverse, 31 - headroom as i32).clamp(0, 32767);
                }
            }
        }
    }
}
