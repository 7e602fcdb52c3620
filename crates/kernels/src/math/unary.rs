//! Functions of one element.

use anyhow::{Result, bail};

use super::integer::Width;
use super::{SCALAR_COST, complex, integer, real, vector};
use crate::array::{BLOCK, Writer, build};
use tensorscope_core::tensor::{Complex64, DType, Element, Tensor};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Unary {
    /// Of a complex number it is real, as are `Real`, `Imag` and `Angle`.
    Abs,
    Neg,
    /// Keeps a zero's sign, and NaN.
    Sign,
    Square,
    Reciprocal,
    Sqrt,
    Rsqrt,
    Cbrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,

    Floor,
    Ceil,
    Trunc,
    /// To nearest, ties to even.
    RoundEven,
    /// To nearest, ties away from zero.
    RoundAway,

    Erf,
    Erfc,
    ErfInv,
    /// The inverse of the normal distribution function.
    Ndtri,
    Lgamma,
    Digamma,
    BesselI0,
    BesselI1,
    BesselI0e,
    BesselI1e,
    BesselJ0,
    BesselJ1,
    BesselK0,
    BesselK1,
    BesselK0e,
    BesselK1e,
    BesselY0,
    BesselY1,

    Relu,
    Relu6,
    /// Between two constants. NaN passes.
    Clamp(f32, f32),
    LeakyRelu(f32),
    Elu,
    Selu,
    Sigmoid,
    Softplus,
    Softsign,
    HardSwish,
    Gelu,
    GeluTanh,

    /// Logical for booleans, bitwise for integers.
    Not,
    PopCount,
    LeadingZeros,

    Conj,
    Real,
    Imag,
    Angle,

    IsNan,
    IsInf,
    IsFinite,
}

pub fn unary(function: Unary, input: &Tensor) -> Result<Tensor> {
    use Unary::*;
    let dtype = input.dtype();
    let result = match function {
        IsNan | IsInf | IsFinite => return classify(function, input),
        Not if dtype == DType::Bool => return map::<u8, u8>(input, 1, &negate_flags)?.reinterpreted(dtype),
        _ if dtype.is_float() => of_floats(function, input),
        _ if dtype.is_integer() => integer::unary(function).map(|apply| {
            let width = Width::of(dtype);
            map::<i64, i64>(input, 4, &|block, out| _ = out.extend(block.iter().map(|&x| apply(x, width))))
        }),
        _ if dtype.is_complex() => complex::unary(function).map(|apply| map_each::<Complex64>(input, &apply)),
        _ => None,
    };
    let Some(result) = result else { bail!("{function:?} is not defined for {dtype}") };
    result?.cast(match (function, dtype) {
        (Abs | Real | Imag | Angle, DType::C64) => DType::F32,
        (Abs | Real | Imag | Angle, DType::C128) => DType::F64,
        _ => dtype,
    })
}

fn of_floats(function: Unary, input: &Tensor) -> Option<Result<Tensor>> {
    let parameters = match function {
        Unary::Relu => [0.0, f32::INFINITY],
        Unary::Relu6 => [0.0, 6.0],
        Unary::Clamp(least, greatest) => [least, greatest],
        Unary::LeakyRelu(slope) => [slope, 0.0],
        _ => [0.0; 2],
    };
    let apply = real::unary(function)?;
    let apply = |x: f64| apply(x, parameters.map(f64::from));
    if input.dtype() == DType::F64 {
        return Some(map_each(input, &apply));
    }
    Some(match vector::unary(function) {
        Some((cost, inner_loop)) => map(input, cost, &|block, out| inner_loop(block, parameters, out)),
        None => map_each(input, &|x: f32| apply(x.into()) as f32),
    })
}

fn negate_flags(flags: &[u8], out: &mut Writer<u8>) {
    out.extend(flags.iter().map(|flag| flag ^ 1));
}

fn classify(function: Unary, input: &Tensor) -> Result<Tensor> {
    let flag = |nan: bool, infinite: bool| match function {
        Unary::IsNan => u8::from(nan),
        Unary::IsInf => u8::from(infinite),
        _ => u8::from(!nan && !infinite),
    };
    let flags = match input.dtype() {
        DType::F32 => map::<f32, u8>(input, 1, &|block, out| {
            out.extend(block.iter().map(|x| flag(x.is_nan(), x.is_infinite())));
        }),
        _ => map::<Complex64, u8>(input, 4, &|block, out| {
            out.extend(block.iter().map(|x| flag(x.is_nan(), x.re.is_infinite() || x.im.is_infinite())));
        }),
    };
    flags?.reinterpreted(DType::Bool)
}

type InnerLoop<'a, T, U> = &'a (dyn Fn(&[T], &mut Writer<U>) + Sync);

/// Reads `input` as `T`, and hands it to `inner_loop` in blocks.
pub(super) fn map<T: Element, U: Element>(input: &Tensor, cost: usize, inner_loop: InnerLoop<T, U>) -> Result<Tensor> {
    let values = input.values::<T>()?;
    let results = build(values.len(), 1, cost, &|start, out| {
        for block in values[start..][..out.remaining()].chunks(BLOCK) {
            inner_loop(block, out);
        }
    })?;
    Tensor::new(input.shape(), results)
}

fn map_each<T: Element>(input: &Tensor, apply: &(dyn Fn(T) -> T + Sync)) -> Result<Tensor> {
    map::<T, T>(input, SCALAR_COST, &|block, out| _ = out.extend(block.iter().map(|&x| apply(x))))
}
