//! The definition of each function on complex numbers.

use std::f64::consts::FRAC_PI_2;

use super::{Binary, Unary};
use tensorscope_core::tensor::Complex64;

const ZERO: Complex64 = Complex64::ZERO;
const ONE: Complex64 = Complex64::ONE;

pub fn unary(function: Unary) -> Option<fn(Complex64) -> Complex64> {
    use Unary::*;
    Some(match function {
        Abs => |z| z.norm().into(),
        Neg => |z| -z,
        Sign => |z| if z == ZERO { z } else { z / z.norm() },
        Square => |z| z * z,
        Reciprocal => |z| divide(ONE, z),
        Sqrt => sqrt,
        Rsqrt => |z| divide(ONE, sqrt(z)),
        Cbrt => Complex64::cbrt,
        Exp => Complex64::exp,
        Expm1 => |z| Complex64::new(z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2), z.exp().im),
        Log => Complex64::ln,
        Log1p => log1p,
        Sin => Complex64::sin,
        Cos => Complex64::cos,
        Tan => |z| turn_right(tanh(turn_left(z))),
        Asin => asin,
        Acos => |z| Complex64::new(2.0 * sqrt(one_minus(z)).re.atan2(sqrt(z + 1.0).re), -asin(z).im),
        Atan => |z| turn_right(atanh(turn_left(z))),
        Sinh => Complex64::sinh,
        Cosh => Complex64::cosh,
        Tanh => tanh,
        Asinh => |z| turn_right(asin(turn_left(z))),
        Acosh => |z| {
            let below = sqrt(z - 1.0);
            let above = sqrt(z + 1.0);
            Complex64::new(libm::asinh((below.conj() * above).re), 2.0 * below.im.atan2(above.re))
        },
        Atanh => atanh,
        Sigmoid => |z| divide(ONE, (-z).exp() + 1.0),
        Conj => |z| z.conj(),
        Real => |z| z.re.into(),
        Imag => |z| z.im.into(),
        Angle => |z| z.arg().into(),
        _ => return None,
    })
}

pub fn binary(function: Binary) -> Option<fn(Complex64, Complex64) -> Complex64> {
    use Binary::*;
    Some(match function {
        Add => |z, w| z + w,
        Sub => |z, w| z - w,
        Mul => |z, w| z * w,
        Div | TotalDiv => divide,
        Pow | TotalPow => power,
        Max => |z, w| if (z.re, z.im) > (w.re, w.im) || z.is_nan() { z } else { w },
        Min => |z, w| if (z.re, z.im) < (w.re, w.im) || z.is_nan() { z } else { w },
        SquaredDifference => |z, w| (z - w).norm_sqr().into(),
        Atan2 => |y, x| turn_right(divide(x + turn_left(y), sqrt(x * x + y * y)).ln()),
        DivNoNan => |z, w| if w == ZERO { ZERO } else { divide(z, w) },
        MulNoNan => |z, w| if w == ZERO { ZERO } else { z * w },
        Xdivy => |z, w| if z == ZERO { ZERO } else { divide(z, w) },
        Xlogy => |z, w| if z == ZERO { ZERO } else { z * w.ln() },
        Xlog1py => |z, w| if z == ZERO { ZERO } else { z * log1p(w) },
        _ => return None,
    })
}

// These three keep the signs of zeros, which choose the side of a branch cut.

/// Times i.
fn turn_left(z: Complex64) -> Complex64 {
    Complex64::new(-z.im, z.re)
}

/// Times -i.
fn turn_right(z: Complex64) -> Complex64 {
    Complex64::new(z.im, -z.re)
}

fn one_minus(z: Complex64) -> Complex64 {
    Complex64::new(1.0 - z.re, -z.im)
}

/// Scales the divisor first, so that its square neither overflows nor vanishes.
fn divide(z: Complex64, w: Complex64) -> Complex64 {
    let scale = w.re.abs().max(w.im.abs());
    if scale == 0.0 {
        z / scale
    } else if scale.is_infinite() && z.is_finite() {
        ZERO
    } else {
        z / (w / scale) / scale
    }
}

fn sqrt(z: Complex64) -> Complex64 {
    if z == ZERO || z.im.is_infinite() {
        return Complex64::new(z.im.abs(), z.im);
    }
    let larger = (z.re.abs() / 2.0 + z.norm() / 2.0).sqrt();
    let smaller = z.im.abs() / (2.0 * larger);
    let (re, im) = if z.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    Complex64::new(re, im.copysign(z.im))
}

fn power(z: Complex64, w: Complex64) -> Complex64 {
    if w == ZERO {
        ONE
    } else if z == ZERO && w.re > 0.0 {
        ZERO
    } else {
        (w * z.ln()).exp()
    }
}

fn log1p(z: Complex64) -> Complex64 {
    let plain = (z + 1.0).ln();
    if z.norm() < 0.5 { Complex64::new((z.re * (2.0 + z.re) + z.im * z.im).ln_1p() / 2.0, plain.im) } else { plain }
}

fn tanh(z: Complex64) -> Complex64 {
    if z.re.abs() > 300.0 {
        return Complex64::new(z.re.signum(), 0.0);
    }
    let sinh = z.re.sinh();
    let (sin, cos) = z.im.sin_cos();
    Complex64::new(sinh * z.re.cosh(), sin * cos) / (sinh * sinh + cos * cos)
}

/// Kahan's form, which does not cancel.
fn asin(z: Complex64) -> Complex64 {
    let below = sqrt(one_minus(z));
    let above = sqrt(z + 1.0);
    Complex64::new(z.re.atan2((below * above).re), libm::asinh((below.conj() * above).im))
}

fn atanh(z: Complex64) -> Complex64 {
    if z.re.is_infinite() || z.im.is_infinite() {
        return Complex64::new(0.0, FRAC_PI_2.copysign(z.im));
    }
    (log1p(z) - log1p(-z)) / 2.0
}
