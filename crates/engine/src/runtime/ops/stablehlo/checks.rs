//! The `check` operators of StableHLO's test programs. A failed check is an error that shows both values.

use anyhow::{Result, bail, ensure};

use super::conversion::{dequantized, ordinals};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{Constant, Tensor, text};
use tensorscope_kernels::math::{self, Comparison, Unary};

const DEFAULT_TOLERANCE: f64 = 1e-4;
/// What the custom calls allow, which have no attribute for it.
const CALL_TOLERANCE: f64 = 1e-3;
const CALL_STEPS: u64 = 3;

pub const OPS: OpTable = &[
    Op::new("check.expect_eq", |call| check(call, call.input(1)?, Closeness::Equal)),
    Op::new("check.expect_eq_const", |call| check(call, &literal(call)?, Closeness::Equal)),
    Op::new("check.expect_almost_eq", |call| check(call, call.input(1)?, tolerance(call)?)),
    Op::new("check.expect_almost_eq_const", |call| check(call, &literal(call)?, tolerance(call)?)),
    Op::new("check.expect_close", |call| {
        let least: usize = call.attr_or("min_ulp_difference", 0)?;
        let most: usize = call.attr_or("max_ulp_difference", 1)?;
        check(call, call.input(1)?, Closeness::Steps(least as u64, most as u64))
    }),
];

/// The same checks as targets of `custom_call`.
pub const TARGETS: OpTable = &[
    Op::new("check.expect_eq", |call| check(call, call.input(1)?, Closeness::Equal)),
    Op::new("check.expect_almost_eq", |call| check(call, call.input(1)?, Closeness::Within(CALL_TOLERANCE))),
    Op::new("check.expect_close", |call| check(call, call.input(1)?, Closeness::Steps(0, CALL_STEPS))),
    // An older form, which also has a result.
    Op::new("check.eq", |call| {
        check(call, call.input(1)?, Closeness::Within(DEFAULT_TOLERANCE))?;
        one(Tensor::scalar_bool(true))
    }),
];

#[derive(Clone, Copy)]
enum Closeness {
    Equal,
    /// An absolute difference.
    Within(f64),
    /// The least and the most floats that may lie between the two.
    Steps(u64, u64),
}

fn literal(call: &Call) -> Result<Tensor> {
    call.attr::<&Constant>("value")?.load()
}

fn tolerance(call: &Call) -> Result<Closeness> {
    Ok(Closeness::Within(call.attr_or("tolerance", DEFAULT_TOLERANCE)?))
}

fn check(call: &Call, expected: &Tensor, closeness: Closeness) -> Result<Outputs> {
    let real = |stored| dequantized(stored, call.input_quantization(0));
    let actual = real(call.input(0)?)?;
    let expected = real(expected)?;
    match first_mismatch(&actual, &expected, closeness)? {
        None => Ok(Outputs::new()),
        Some(index) => bail!(
            "the check fails at element {index}: it is {}, but {} is expected",
            text::element(&actual, index),
            text::element(&expected, index)
        ),
    }
}

fn first_mismatch(actual: &Tensor, expected: &Tensor, closeness: Closeness) -> Result<Option<usize>> {
    ensure!(
        actual.summary() == expected.summary(),
        "the check got {}, but expects {}",
        actual.summary(),
        expected.summary()
    );
    if actual.dtype().is_complex() {
        let in_part = |part| first_mismatch(&math::unary(part, actual)?, &math::unary(part, expected)?, closeness);
        return Ok(in_part(Unary::Real)?.or(in_part(Unary::Imag)?));
    }
    if !actual.dtype().is_float() {
        let are_equal = math::compare(Comparison::Equal, actual, expected)?;
        return Ok(are_equal.elements::<u8>()?.iter().position(|&equal| equal == 0));
    }
    let got = actual.values::<f64>()?;
    let wanted = expected.values::<f64>()?;
    let got_ordinals = ordinals(actual)?;
    let wanted_ordinals = ordinals(expected)?;
    for (index, (&got, &wanted)) in got.iter().zip(wanted.iter()).enumerate() {
        let is_finite = got.is_finite() && wanted.is_finite();
        let passes = match closeness {
            Closeness::Within(tolerance) if is_finite => (got - wanted).abs() <= tolerance,
            Closeness::Steps(least, most) if is_finite => {
                // The two zeros are one number here, but neighbours in the total order.
                let [got, wanted] =
                    [got_ordinals[index], wanted_ordinals[index]].map(|place| place + i64::from(place < 0));
                (least..=most).contains(&got.abs_diff(wanted))
            }
            _ => got == wanted || (got.is_nan() && wanted.is_nan()),
        };
        if !passes {
            return Ok(Some(index));
        }
    }
    Ok(None)
}
