//! Functions of two or three elements. The operands broadcast.

use anyhow::{Context, Result, bail, ensure};

use super::integer::Width;
use super::{SCALAR_COST, Unary, complex, integer, real, special, unary, vector};
use crate::array::{Pairwise, broadcast_shapes, broadcast_to, build, zip};
use tensorscope_core::tensor::{Complex64, DType, Element, Tensor};

/// Integers wrap. Dividing one by zero, or raising one to a negative power, is an error except in the `Total` forms.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero.
    Div,
    /// Has the sign of the dividend.
    Rem,
    Pow,
    /// As `Div`, but an integer divided by zero has all bits set.
    TotalDiv,
    /// As `Rem`, but an integer is its own remainder by zero.
    TotalRem,
    /// As `Pow`, but a negative power of an integer rounds towards zero.
    TotalPow,
    FloorDiv,
    /// Has the sign of the divisor.
    FloorMod,
    /// Floats too round towards zero.
    TruncateDiv,
    /// Passes NaN on, as does `Min`.
    Max,
    Min,
    SquaredDifference,
    /// The left operand, times the right one where it is negative.
    Prelu,
    Atan2,
    /// `log(exp(x) + exp(y))`.
    LogAddExp,

    /// Zero where the right operand is zero, as is `MulNoNan`.
    DivNoNan,
    MulNoNan,
    /// Zero where the left operand is zero, as are `Xlogy` and `Xlog1py`.
    Xdivy,
    Xlogy,
    Xlog1py,

    Igamma,
    Igammac,
    Zeta,
    Polygamma,

    /// Logical for booleans, bitwise for integers.
    And,
    Or,
    Xor,
    /// A count that is negative or not below the width shifts every bit out, here and in the next two.
    ShiftLeft,
    ShiftRightArithmetic,
    ShiftRightLogical,
    /// The count is clamped to `0..width`.
    ShiftLeftClamped,
    /// The count is clamped to `0..width`. Arithmetic for signed types, logical for unsigned ones.
    ShiftRightClamped,
}

/// A function as it applies to one element type, in the wide type through which that computes.
#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Real(fn(f64, f64) -> f64),
    Integer(fn(i64, i64, Width) -> i64, Width),
    Complex(fn(Complex64, Complex64) -> Complex64),
}

impl Scalar {
    pub fn find(function: Binary, dtype: DType) -> Result<Scalar> {
        let found = if dtype.is_float() {
            real::binary(function).map(Scalar::Real)
        } else if dtype.is_complex() {
            complex::binary(function).map(Scalar::Complex)
        } else if dtype.is_plain() {
            integer::binary(function).map(|apply| Scalar::Integer(apply, Width::of(dtype)))
        } else {
            None
        };
        found.with_context(|| format!("{function:?} is not defined for {dtype}"))
    }
}

pub(super) fn common_dtype(left: &Tensor, right: &Tensor) -> Result<DType> {
    ensure!(left.dtype() == right.dtype(), "the operands mix {} and {}", left.dtype(), right.dtype());
    Ok(left.dtype())
}

/// Refuses the right operands for which an integer function has no value.
pub(super) fn check_domain(function: Binary, right: &Tensor) -> Result<()> {
    use Binary::*;
    match function {
        Div | Rem | FloorDiv | FloorMod | TruncateDiv if right.dtype().is_integer() => {
            ensure!(!right.integers()?.contains(&0), "an integer is divided by zero");
        }
        Pow if right.dtype().is_signed_integer() => {
            ensure!(right.integers()?.iter().all(|&power| power >= 0), "an integer is raised to a negative power");
        }
        _ => {}
    }
    Ok(())
}

pub fn binary(function: Binary, left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let dtype = common_dtype(left, right)?;
    if dtype.is_float() && matches!(function, Binary::FloorDiv | Binary::TruncateDiv) {
        // The quotient is rounded to the operands' own type first.
        let rounding = if function == Binary::FloorDiv { Unary::Floor } else { Unary::Trunc };
        return unary(rounding, &binary(Binary::Div, left, right)?);
    }
    let scalar = Scalar::find(function, dtype)?;
    if !left.is_empty() {
        check_domain(function, right)?;
    }
    if let Some(result) = vectorized(function, left, right) {
        return result;
    }
    let result = match scalar {
        Scalar::Real(apply) if dtype == DType::F64 => pair_each(left, right, &apply),
        Scalar::Real(apply) => pair_each(left, right, &|x: f32, y: f32| apply(x.into(), y.into()) as f32),
        Scalar::Integer(apply, width) => pair_each(left, right, &|x, y| apply(x, y, width)),
        Scalar::Complex(apply) => pair_each(left, right, &apply),
    };
    result?.cast(dtype)
}

fn vectorized(function: Binary, left: &Tensor, right: &Tensor) -> Option<Result<Tensor>> {
    let dtype = left.dtype();
    Some(match dtype {
        DType::Bool => pairs(left, right, 1, &vector::logical(function)?).and_then(|flags| flags.reinterpreted(dtype)),
        DType::I32 => pairs(left, right, 1, &vector::integer(function)?),
        DType::F32 | DType::F16 | DType::BF16 => {
            let inner_loop = match function {
                Binary::Pow | Binary::TotalPow => vector::power(right.item().ok()?),
                _ => vector::binary(function),
            };
            pairs(left, right, 1, &inner_loop?).and_then(|result| result.cast(dtype))
        }
        _ => return None,
    })
}

/// Reads both operands as `T`, and hands them to `inner_loop` in blocks of equal length.
pub(super) fn pairs<T: Element, U: Element>(
    left: &Tensor,
    right: &Tensor,
    cost: usize,
    inner_loop: Pairwise<T, U>,
) -> Result<Tensor> {
    let shape = broadcast_shapes(left.shape(), right.shape())?;
    let results = zip([(&left.values()?, left.shape()), (&right.values()?, right.shape())], &shape, cost, inner_loop)?;
    Tensor::new(&shape, results)
}

fn pair_each<T: Element>(left: &Tensor, right: &Tensor, apply: &(dyn Fn(T, T) -> T + Sync)) -> Result<Tensor> {
    pairs::<T, T>(left, right, SCALAR_COST, &|xs, ys, out| {
        _ = out.extend(xs.iter().zip(ys).map(|(&x, &y)| apply(x, y)))
    })
}

/// The sum of tensors of one shape.
pub fn add_n(inputs: &[&Tensor]) -> Result<Tensor> {
    let (&first, rest) = inputs.split_first().context("there is nothing to add")?;
    let mut sum = first.clone();
    for next in rest {
        ensure!(next.shape() == first.shape(), "the inputs mix {} and {}", first.summary(), next.summary());
        sum = binary(Binary::Add, &sum, next)?;
    }
    Ok(sum)
}

/// `min(max(input, least), greatest)`.
pub fn clamp(input: &Tensor, least: &Tensor, greatest: &Tensor) -> Result<Tensor> {
    binary(Binary::Min, &binary(Binary::Max, input, least)?, greatest)
}

pub fn make_complex(real: &Tensor, imaginary: &Tensor) -> Result<Tensor> {
    let dtype = match common_dtype(real, imaginary)? {
        DType::F32 => DType::C64,
        DType::F64 => DType::C128,
        other => bail!("there is no complex type with {other} parts"),
    };
    pair_each(real, imaginary, &|re: Complex64, im: Complex64| Complex64::new(re.re, im.re))?.cast(dtype)
}

/// The regularized incomplete beta function.
pub fn incomplete_beta(a: &Tensor, b: &Tensor, x: &Tensor) -> Result<Tensor> {
    let dtype = common_dtype(a, b).and(common_dtype(a, x))?;
    ensure!(dtype.is_float(), "the incomplete beta function is not defined for {dtype}");
    let shape = broadcast_shapes(&broadcast_shapes(a.shape(), b.shape())?, x.shape())?;
    let spread = |operand: &Tensor| anyhow::Ok(broadcast_to(operand, &shape)?.values::<f64>()?.into_owned());
    let a = spread(a)?;
    let b = spread(b)?;
    let x = spread(x)?;
    let results = build(x.len(), 1, 16 * SCALAR_COST, &|start, out| {
        out.extend((start..start + out.remaining()).map(|at| special::incomplete_beta(a[at], b[at], x[at])));
    })?;
    Tensor::new(&shape, results)?.cast(dtype)
}

/// On bit patterns, whose magnitudes count up with the numbers'. All above that of `infinity` are NaN.
fn next_16_bit_float(from: i64, towards: i64, infinity: i64) -> i64 {
    const SIGN: i64 = 0x8000;
    const NAN: i64 = 0x7fff;
    let [here, there] = [from, towards].map(|bits| if bits & SIGN == 0 { bits } else { SIGN - bits });
    if here.abs().max(there.abs()) > infinity {
        NAN
    } else if here == there {
        towards
    } else if here == 0 {
        (towards & SIGN) | 1
    } else {
        from + (there - here).signum() * here.signum()
    }
}

/// The float next to each of `from` in the direction of `towards`.
pub fn next_after(from: &Tensor, towards: &Tensor) -> Result<Tensor> {
    let dtype = common_dtype(from, towards)?;
    match dtype {
        DType::F64 => pair_each(from, towards, &libm::nextafter),
        DType::F32 => pair_each(from, towards, &libm::nextafterf),
        DType::F16 | DType::BF16 => {
            let infinity = if dtype == DType::F16 { 0x7c00 } else { 0x7f80 };
            let step = |x, y| next_16_bit_float(x, y, infinity);
            let bits = pair_each(&from.reinterpreted(DType::U16)?, &towards.reinterpreted(DType::U16)?, &step)?;
            bits.cast(DType::U16)?.reinterpreted(dtype)
        }
        _ => bail!("the next float is not defined for {dtype}"),
    }
}
