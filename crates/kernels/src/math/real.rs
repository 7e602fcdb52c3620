//! The definition of each function on real numbers.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};

use super::{Binary, Unary, special};

pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
/// GELU's tanh form is `x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x))`.
pub const GELU_LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
pub const GELU_CUBIC: f64 = GELU_LINEAR * 0.044_715;

/// The second argument holds the bounds of a clamp, or a slope.
pub fn unary(function: Unary) -> Option<fn(f64, [f64; 2]) -> f64> {
    use Unary::*;
    Some(match function {
        Abs => |x, _| x.abs(),
        Neg => |x, _| -x,
        Sign => |x, _| if x == 0.0 { x } else { x.signum() },
        Square => |x, _| x * x,
        Reciprocal => |x, _| 1.0 / x,
        Sqrt => |x, _| x.sqrt(),
        Rsqrt => |x, _| 1.0 / x.sqrt(),
        Cbrt => |x, _| x.cbrt(),
        Exp => |x, _| x.exp(),
        Expm1 => |x, _| x.exp_m1(),
        Log => |x, _| x.ln(),
        Log1p => |x, _| x.ln_1p(),
        Sin => |x, _| x.sin(),
        Cos => |x, _| x.cos(),
        Tan => |x, _| x.tan(),
        Asin => |x, _| x.asin(),
        Acos => |x, _| x.acos(),
        Atan => |x, _| x.atan(),
        Sinh => |x, _| x.sinh(),
        Cosh => |x, _| x.cosh(),
        Tanh => |x, _| x.tanh(),
        Asinh => |x, _| libm::asinh(x),
        Acosh => |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        Atanh => |x, _| libm::atanh(x),
        Floor => |x, _| x.floor(),
        Ceil => |x, _| x.ceil(),
        Trunc => |x, _| x.trunc(),
        RoundEven => |x, _| x.round_ties_even(),
        RoundAway => |x, _| x.round(),
        Erf => |x, _| libm::erf(x),
        Erfc => |x, _| libm::erfc(x),
        ErfInv => |x, _| special::erf_inverse(x),
        Ndtri => |x, _| special::normal_quantile(x),
        Lgamma => |x, _| libm::lgamma(x),
        Digamma => |x, _| special::digamma(x),
        BesselI0 => |x, _| special::scaled_bessel_i(0, x) * x.abs().exp(),
        BesselI1 => |x, _| special::scaled_bessel_i(1, x) * x.abs().exp(),
        BesselI0e => |x, _| special::scaled_bessel_i(0, x),
        BesselI1e => |x, _| special::scaled_bessel_i(1, x),
        BesselJ0 => |x, _| libm::j0(x),
        BesselJ1 => |x, _| libm::j1(x),
        BesselK0 => |x, _| special::scaled_bessel_k(0, x) * (-x).exp(),
        BesselK1 => |x, _| special::scaled_bessel_k(1, x) * (-x).exp(),
        BesselK0e => |x, _| special::scaled_bessel_k(0, x),
        BesselK1e => |x, _| special::scaled_bessel_k(1, x),
        BesselY0 => |x, _| libm::y0(x),
        BesselY1 => |x, _| libm::y1(x),
        Relu | Relu6 | Clamp(..) => |x, [least, greatest]| min(max(x, least), greatest),
        LeakyRelu(_) => |x, [slope, _]| if x > 0.0 { x } else { x * slope },
        Elu => |x, _| if x < 0.0 { x.exp_m1() } else { x },
        Selu => |x, _| SELU_SCALE * if x < 0.0 { SELU_ALPHA * x.exp_m1() } else { x },
        Sigmoid => |x, _| 1.0 / (1.0 + (-x).exp()),
        Softplus => |x, _| log_add_exp(x, 0.0),
        Softsign => |x, _| x / (1.0 + x.abs()),
        HardSwish => |x, _| x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        Gelu => |x, _| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        GeluTanh => |x, _| x / (1.0 + (-x * (GELU_LINEAR + GELU_CUBIC * x * x)).exp()),
        Conj | Real => |x, _| x,
        Imag => |_, _| 0.0,
        Angle => |x, _| if x < 0.0 { PI } else { 0.0 },
        Not | PopCount | LeadingZeros | IsNan | IsInf | IsFinite => return None,
    })
}

pub fn binary(function: Binary) -> Option<fn(f64, f64) -> f64> {
    use Binary::*;
    Some(match function {
        Add => |x, y| x + y,
        Sub => |x, y| x - y,
        Mul => |x, y| x * y,
        Div | TotalDiv => |x, y| x / y,
        Rem | TotalRem => |x, y| x % y,
        Pow | TotalPow => f64::powf,
        FloorMod => |x, y| match x % y {
            rest if rest != 0.0 && (rest < 0.0) != (y < 0.0) => rest + y,
            rest => rest,
        },
        Max => max,
        Min => min,
        SquaredDifference => |x, y| (x - y) * (x - y),
        Prelu => |x, slope| if x >= 0.0 { x } else { x * slope },
        Atan2 => f64::atan2,
        LogAddExp => log_add_exp,
        DivNoNan => |x, y| if y == 0.0 { 0.0 } else { x / y },
        MulNoNan => |x, y| if y == 0.0 { 0.0 } else { x * y },
        Xdivy => |x, y| if x == 0.0 { 0.0 } else { x / y },
        Xlogy => |x, y| if x == 0.0 { 0.0 } else { x * y.ln() },
        Xlog1py => |x, y| if x == 0.0 { 0.0 } else { x * y.ln_1p() },
        Igamma => |a, x| special::incomplete_gamma(a, x).0,
        Igammac => |a, x| special::incomplete_gamma(a, x).1,
        Zeta => special::zeta,
        Polygamma => special::polygamma,
        _ => return None,
    })
}

/// IEEE 754's maximum: NaN passes, and `0.0` is above `-0.0`.
fn max(x: f64, y: f64) -> f64 {
    if x > y || x.is_nan() || (x == y && x.is_sign_positive()) { x } else { y }
}

fn min(x: f64, y: f64) -> f64 {
    -max(-x, -y)
}

pub fn log_add_exp(x: f64, y: f64) -> f64 {
    let greater = max(x, y);
    if greater.is_finite() { greater + (-(x - y).abs()).exp().ln_1p() } else { greater }
}
