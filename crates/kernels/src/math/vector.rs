//! Vectorized inner loops for the functions that models spend their time in. Each takes one block.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rten_simd::SimdUnaryOp;

use super::real::{GELU_CUBIC, GELU_LINEAR};
use super::{Binary, Unary};
use crate::array::Writer;
use crate::simd::dispatch;

/// The second argument holds the bounds of a clamp, or a slope.
pub type UnaryLoop = fn(&[f32], [f32; 2], &mut Writer<f32>);
pub type BinaryLoop<T> = fn(&[T], &[T], &mut Writer<T>);

/// Appends the value of an expression for each element, and gives the appended slice.
macro_rules! each {
    ($out:ident, $x:pat in $xs:expr => $value:expr) => {{
        let out = &mut *$out;
        // The braces around `out` below move the reference, so that the appended slice can outlive the closure.
        dispatch(
            #[inline(always)]
            move || Writer::extend({ out }, $xs.iter().map(move |&$x| $value)),
        )
    }};
}

/// Replaces each result with an expression of itself and its argument.
macro_rules! revise {
    ($y:ident in $ys:expr, $x:ident in $xs:expr => $value:expr) => {{
        let results: &mut [f32] = $ys;
        dispatch(
            #[inline(always)]
            move || {
                for (result, &$x) in results.iter_mut().zip($xs) {
                    let $y = *result;
                    *result = $value;
                }
            },
        )
    }};
}

macro_rules! pairwise {
    (|$x:pat_param, $y:pat_param| $value:expr) => {
        |xs, ys, out| {
            dispatch(
                #[inline(always)]
                move || _ = out.extend(xs.iter().zip(ys).map(|(&$x, &$y)| $value)),
            )
        }
    };
}

/// The loop, and the cost of one element.
pub fn unary(function: Unary) -> Option<(usize, UnaryLoop)> {
    use Unary::*;
    let cheap = |inner_loop: UnaryLoop| Some((1, inner_loop));
    let costly = |inner_loop: UnaryLoop| Some((4, inner_loop));
    match function {
        Abs => cheap(|xs, _, out| _ = each!(out, x in xs => x.abs())),
        Neg => cheap(|xs, _, out| _ = each!(out, x in xs => -x)),
        Square => cheap(|xs, _, out| _ = each!(out, x in xs => x * x)),
        Reciprocal => cheap(|xs, _, out| _ = each!(out, x in xs => 1.0 / x)),
        Sqrt => cheap(|xs, _, out| _ = each!(out, x in xs => x.sqrt())),
        Rsqrt => cheap(|xs, _, out| _ = each!(out, x in xs => 1.0 / x.sqrt())),
        Floor => cheap(|xs, _, out| _ = each!(out, x in xs => x.floor())),
        RoundEven => cheap(|xs, _, out| _ = each!(out, x in xs => x.round_ties_even())),
        Relu | Relu6 | Clamp(..) => cheap(|xs, [low, high], out| _ = each!(out, x in xs => clamp(x, low, high))),
        LeakyRelu(_) => cheap(|xs, [slope, _], out| _ = each!(out, x in xs => if x > 0.0 { x } else { x * slope })),
        HardSwish => cheap(|xs, _, out| _ = each!(out, x in xs => x * clamp(x + 3.0, 0.0, 6.0) / 6.0)),
        Exp => costly(|xs, _, out| rten_vecmath::Exp {}.map_mut(out.copy(xs))),
        Log => costly(|xs, _, out| rten_vecmath::Ln {}.map_mut(out.copy(xs))),
        Tanh => costly(|xs, _, out| _ = each!(out, x in xs => TANH.at(x))),
        Sigmoid => costly(|xs, _, out| rten_vecmath::Sigmoid {}.map_mut(out.copy(xs))),
        Softplus => costly(|xs, _, out| rten_vecmath::Softplus {}.map_mut(out.copy(xs))),
        Elu => costly(|xs, _, out| {
            let ys = out.copy(xs);
            rten_vecmath::Exp {}.map_mut(ys);
            revise!(y in ys, x in xs => if x >= 0.0 { x } else if x > -0.25 { expm1_near_zero(x) } else { y - 1.0 });
        }),
        Erf => costly(|xs, _, out| _ = each!(out, x in xs => ERF.at(x))),
        Erfc => costly(|xs, _, out| {
            let ys = each!(out, x in xs => erfc_exponent(x.abs()));
            rten_vecmath::Exp {}.map_mut(ys);
            revise!(y in ys, x in xs => erfc_from_exponential(x, y));
        }),
        Gelu => costly(|xs, _, out| {
            let ys = each!(out, x in xs => erfc_exponent(x.abs() * FRAC_1_SQRT_2));
            rten_vecmath::Exp {}.map_mut(ys);
            revise!(y in ys, x in xs => 0.5 * x * erfc_from_exponential(-x * FRAC_1_SQRT_2, y));
        }),
        GeluTanh => costly(|xs, _, out| {
            let ys = each!(out, x in xs => -x * (GELU_LINEAR as f32 + GELU_CUBIC as f32 * x * x));
            rten_vecmath::Exp {}.map_mut(ys);
            revise!(y in ys, x in xs => x / (1.0 + y));
        }),
        _ => None,
    }
}

pub fn binary(function: Binary) -> Option<BinaryLoop<f32>> {
    use Binary::*;
    Some(match function {
        Add => pairwise!(|x, y| x + y),
        Sub => pairwise!(|x, y| x - y),
        Mul => pairwise!(|x, y| x * y),
        Div | TotalDiv => pairwise!(|x, y| x / y),
        Max => pairwise!(|x, y| max(x, y)),
        Min => pairwise!(|x, y| min(x, y)),
        SquaredDifference => pairwise!(|x, y| (x - y) * (x - y)),
        Prelu => pairwise!(|x, slope| if x >= 0.0 { x } else { x * slope }),
        _ => return None,
    })
}

/// The commonest arithmetic with subnormal operands and results as zeros, in one pass.
pub fn flushing_binary(function: Binary) -> Option<BinaryLoop<f32>> {
    Some(match function {
        Binary::Add => pairwise!(|x, y| flush(flush(x) + flush(y))),
        Binary::Sub => pairwise!(|x, y| flush(flush(x) - flush(y))),
        Binary::Mul => pairwise!(|x, y| flush(flush(x) * flush(y))),
        _ => return None,
    })
}

pub fn flushing_clamp(xs: &[f32], [low, high]: [f32; 2], out: &mut Writer<f32>) {
    each!(out, x in xs => clamp(flush(x), low, high));
}

#[inline(always)]
pub fn flush(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0f32.copysign(x) } else { x }
}

/// Raising every element to one small whole power.
pub fn power(exponent: f32) -> Option<BinaryLoop<f32>> {
    Some(match exponent {
        2.0 => pairwise!(|x, _| x * x),
        3.0 => pairwise!(|x, _| x * x * x),
        _ => return None,
    })
}

pub fn integer(function: Binary) -> Option<BinaryLoop<i32>> {
    Some(match function {
        Binary::Add => pairwise!(|x, y| x.wrapping_add(y)),
        Binary::Sub => pairwise!(|x, y| x.wrapping_sub(y)),
        Binary::Mul => pairwise!(|x, y| x.wrapping_mul(y)),
        _ => return None,
    })
}

pub fn logical(function: Binary) -> Option<BinaryLoop<u8>> {
    Some(match function {
        Binary::And => pairwise!(|x, y| x & y),
        Binary::Or => pairwise!(|x, y| x | y),
        _ => return None,
    })
}

/// IEEE 754's maximum without a branch: NaN passes, and `0.0` is above `-0.0`.
#[inline(always)]
pub fn max(x: f32, y: f32) -> f32 {
    -min(-x, -y)
}

/// The two orders of comparison disagree only over NaN and the sign of zero, and a bitwise or keeps both.
#[inline(always)]
pub fn min(x: f32, y: f32) -> f32 {
    let lesser = |a: f32, b: f32| if a < b { a } else { b };
    f32::from_bits(lesser(x, y).to_bits() | lesser(y, x).to_bits())
}

#[inline(always)]
fn clamp(x: f32, least: f32, greatest: f32) -> f32 {
    let raised = if x < least { least } else { x };
    if raised > greatest { greatest } else { raised }
}

/// The coefficients begin with the constant one.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[..N - 1].iter().rfold(coefficients[N - 1], |sum, &coefficient| sum.mul_add(x, coefficient))
}

#[inline(always)]
fn expm1_near_zero(x: f32) -> f32 {
    x * polynomial(x, [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0])
}

/// An odd function that levels off at 1, as `x · P(x²) / Q(x²)`. It needs no exponential, and keeps its relative
/// accuracy near zero. Both fits below are minimax, and err by less than 4e-7 of the value in `f32`.
struct Saturating<const N: usize> {
    numerator: [f32; N],
    denominator: [f32; N],
    /// From here on the value is 1.
    limit: f32,
}

const TANH: Saturating<5> = Saturating {
    numerator: [1.0, 0.133_810_27, 0.003_495_589_6, 2.060_910_6e-5, 1.335_469_2e-8],
    denominator: [1.0, 0.467_143_42, 0.025_876_988, 3.285_637_4e-4, 7.776_571_4e-7],
    limit: 9.0,
};

const ERF: Saturating<6> = Saturating {
    numerator: [FRAC_2_SQRT_PI, 0.189_667_52, 0.052_668_177, 0.003_738_376_5, 2.850_63e-4, 2.066_469_5e-6],
    denominator: [1.0, 0.501_421_3, 0.113_819_25, 0.014_914_338, 0.001_157_383_8, 3.827_002_4e-5],
    limit: 3.9,
};

impl<const N: usize> Saturating<N> {
    #[inline(always)]
    fn at(&self, x: f32) -> f32 {
        let ratio = x.abs() * polynomial(x * x, self.numerator) / polynomial(x * x, self.denominator);
        // `|` keeps the loop free of branches.
        let magnitude = if (x.abs() >= self.limit) | (ratio > 1.0) { 1.0 } else { ratio };
        magnitude.copysign(x)
    }
}

/// `ln(erfc(x) * (1 + x / 2))` for `x` of zero or more, by a Chebyshev fit in `1 / (1 + x / 2)`.
#[inline(always)]
fn erfc_exponent(x: f32) -> f32 {
    const FIT: [f32; 10] = [
        -1.265_512_2,
        1.000_023_7,
        0.374_091_96,
        0.096_784_18,
        -0.186_288_06,
        0.278_868_07,
        -1.135_204,
        1.488_515_9,
        -0.822_152_2,
        0.170_872_77,
    ];
    polynomial(1.0 / (1.0 + 0.5 * x), FIT) - x * x
}

#[inline(always)]
fn erfc_from_exponential(x: f32, exponential: f32) -> f32 {
    let tail = exponential / (1.0 + 0.5 * x.abs());
    if x < 0.0 { 2.0 - tail } else { tail }
}
