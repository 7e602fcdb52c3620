//! Special functions that the maths library lacks, from their series, continued fractions and integrals.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

/// Series and continued fractions need about the square root of their parameter in terms. Past this many, the
/// result is NaN rather than a guess.
const MOST_TERMS: u32 = 100_000;

/// The Bernoulli numbers B₂, B₄, ..., B₁₄.
const BERNOULLI: [f64; 7] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// `first` and the terms that follow it, each `ratio(n)` times the one before.
fn series(first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    let mut sum = first;
    let mut term = first;
    for n in 1..MOST_TERMS {
        term *= ratio(n.into());
        sum += term;
        if term.abs() <= sum.abs() * f64::EPSILON || sum.is_nan() {
            return sum;
        }
    }
    f64::NAN
}

/// `first + a₁/(b₁ + a₂/(b₂ + ...))` by Lentz's method, where `part(n)` gives `(aₙ, bₙ)`.
fn continued_fraction(first: f64, part: impl Fn(u32) -> (f64, f64)) -> f64 {
    let nonzero = |x: f64| if x == 0.0 { 1e-300 } else { x };
    let mut value = nonzero(first);
    let mut upper = nonzero(first);
    let mut lower = 0.0;
    for n in 1..MOST_TERMS {
        let (a, b) = part(n);
        upper = nonzero(b + a / upper);
        lower = 1.0 / nonzero(b + a * lower);
        value *= upper * lower;
        if (upper * lower - 1.0).abs() <= 2.0 * f64::EPSILON || value.is_nan() {
            return value;
        }
    }
    f64::NAN
}

fn newton(mut x: f64, correction: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..12 {
        let step = correction(x);
        x -= step;
        if step.abs() <= x.abs() * 1e-10 {
            break;
        }
    }
    x
}

fn erf_slope(x: f64) -> f64 {
    FRAC_2_SQRT_PI * (-x * x).exp()
}

/// For `tail` up to one half. Solves for the logarithm, which is nearly a parabola.
fn erfc_inverse(tail: f64) -> f64 {
    if tail <= 0.0 {
        return if tail == 0.0 { f64::INFINITY } else { f64::NAN };
    }
    newton((-tail.ln()).sqrt().min(27.0), |x| {
        let erfc = libm::erfc(x);
        (tail / erfc).ln() * erfc / erf_slope(x)
    })
}

pub fn erf_inverse(y: f64) -> f64 {
    if y.abs() > 0.5 {
        erfc_inverse(1.0 - y.abs()).copysign(y)
    } else {
        newton(y / FRAC_2_SQRT_PI, |x| (libm::erf(x) - y) / erf_slope(x))
    }
}

pub fn normal_quantile(p: f64) -> f64 {
    // For a small `p`, subtracting from 1 would lose its digits.
    if p < 0.25 { -SQRT_2 * erfc_inverse(2.0 * p) } else { SQRT_2 * erf_inverse(2.0 * p - 1.0) }
}

pub fn digamma(mut x: f64) -> f64 {
    if x == 0.0 {
        return f64::NEG_INFINITY;
    }
    if x < 0.0 {
        return if x == x.floor() { f64::NAN } else { digamma(1.0 - x) - PI / (PI * (x - x.round())).tan() };
    }
    // The recurrence leads to where the asymptotic series is accurate.
    let mut sum = 0.0;
    while x < 10.0 {
        sum -= 1.0 / x;
        x += 1.0;
    }
    let tail: f64 = BERNOULLI.iter().zip(1..).map(|(b, k)| b / (f64::from(2 * k) * x.powi(2 * k))).sum();
    sum + x.ln() - 0.5 / x - tail
}

/// Hurwitz's zeta function, by Euler-Maclaurin summation.
pub fn zeta(s: f64, mut q: f64) -> f64 {
    if s <= 1.0 {
        return if s == 1.0 { f64::INFINITY } else { f64::NAN };
    }
    if q <= 0.0 && q == q.floor() {
        // At a pole only an even power has one sign on both sides. Infinity counts as even, as all large floats are.
        return if s % 2.0 == 0.0 || s.is_infinite() { f64::INFINITY } else { f64::NAN };
    }
    if q < -f64::from(MOST_TERMS) {
        return f64::NAN;
    }
    let mut sum = 0.0;
    for _ in 0..(20.0 - q.min(0.0)) as u32 {
        sum += q.powf(-s);
        q += 1.0;
    }
    let last = q.powf(-s);
    sum += q.powf(1.0 - s) / (s - 1.0) + last / 2.0;
    if last == 0.0 {
        return sum;
    }
    let mut factor = last * s / (2.0 * q);
    for (b, k) in BERNOULLI.iter().zip(1..) {
        let n = f64::from(2 * k);
        sum += b * factor;
        factor *= (s + n - 1.0) * (s + n) / ((n + 1.0) * (n + 2.0) * q * q);
    }
    sum
}

pub fn polygamma(order: f64, x: f64) -> f64 {
    // TensorFlow and XLA give NaN at zero here, though their digamma is minus infinity there.
    if order < 0.0 || order != order.floor() || (order == 0.0 && x == 0.0) {
        f64::NAN
    } else if order == 0.0 {
        digamma(x)
    } else {
        (-1f64).powf(order + 1.0) * libm::tgamma(order + 1.0) * zeta(order + 1.0, x)
    }
}

/// The regularized lower and upper functions. The smaller is computed directly.
pub fn incomplete_gamma(a: f64, x: f64) -> (f64, f64) {
    if !(a > 0.0 && x >= 0.0) {
        // The lower integral is empty at zero, whatever `a` is.
        return (if x == 0.0 { 0.0 } else { f64::NAN }, f64::NAN);
    }
    if x.is_infinite() {
        // Where both are infinite there is no limit, and TensorFlow gives zero for each.
        return (f64::from(a.is_finite()), 0.0);
    }
    if x == 0.0 || a.is_infinite() {
        return (0.0, 1.0);
    }
    let scale = (a * x.ln() - x - libm::lgamma(a)).exp();
    if x < a + 1.0 {
        let lower = scale * series(1.0 / a, |n| x / (a + n));
        (lower, 1.0 - lower)
    } else {
        let part = |n: u32| (f64::from(n) * (a - f64::from(n)), x - a + f64::from(2 * n + 1));
        let upper = scale / continued_fraction(x - a + 1.0, part);
        (1.0 - upper, upper)
    }
}

pub fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    let lower_tail = |a: f64, b: f64, x: f64| {
        let log_scale = libm::lgamma(a + b) - libm::lgamma(a) - libm::lgamma(b) + a * x.ln() + b * (-x).ln_1p();
        let part = |n: u32| {
            let m = f64::from(n / 2);
            let top = a + f64::from(n);
            let numerator = if n.is_multiple_of(2) { m * (b - m) } else { -(a + m) * (a + b + m) };
            (numerator * x / (top * (top - 1.0)), 1.0)
        };
        log_scale.exp() / (a * continued_fraction(1.0, part))
    };
    if x < (a + 1.0) / (a + b + 2.0) { lower_tail(a, b, x) } else { 1.0 - lower_tail(b, a, 1.0 - x) }
}

/// `exp(-|x|) I(x)` of order 0 or 1.
pub fn scaled_bessel_i(order: i32, x: f64) -> f64 {
    let size = x.abs();
    let nu = f64::from(order);
    let value = if size < 30.0 {
        (-size).exp() * series((size / 2.0).powi(order), |n| size * size / (4.0 * n * (n + nu)))
    } else {
        series(1.0, |n| ((2.0 * n - 1.0).powi(2) - 4.0 * nu) / (8.0 * n * size)) / (2.0 * PI * size).sqrt()
    };
    if order == 1 { value.copysign(x) } else { value }
}

/// `exp(x) K(x)` of order 0 or 1: the trapezoid rule converges geometrically on its integral over `cosh`.
pub fn scaled_bessel_k(order: i32, x: f64) -> f64 {
    if x.is_nan() || x <= 0.0 || x.is_infinite() {
        return if x >= 0.0 { 1.0 / x.abs() } else { f64::NAN };
    }
    let step = 0.2 / x.sqrt().max(1.0);
    let integrand = |t: f64| (-2.0 * x * (t / 2.0).sinh().powi(2)).exp() * (f64::from(order) * t).cosh();
    let terms = (1..MOST_TERMS).map(|n| integrand(f64::from(n) * step));
    step * (0.5 + terms.take_while(|&term| term > 1e-18).sum::<f64>())
}
