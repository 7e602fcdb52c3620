//! The vectorized loops against the `f64` definitions, and the corners of the integer and special functions.

use fastrand::Rng;

use super::*;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_core::testing::{assert_close, tensor};

const CORNERS: [f32; 12] =
    [0.0, -0.0, 1.0, -1.0, 1e-20, -1e-6, 0.5, 90.0, -90.0, f32::INFINITY, -f32::INFINITY, f32::NAN];

fn random(rng: &mut Rng, shape: &[usize]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|_| rng.f32() * 16.0 - 8.0).collect()).unwrap()
}

fn wide(input: &Tensor) -> Tensor {
    input.cast(DType::F64).unwrap()
}

#[test]
fn vectorized_unary_functions_keep_their_relative_accuracy() {
    use Unary::*;
    let mut rng = Rng::with_seed(1);
    let xs: Vec<f32> = (0..1500).map(|_| (rng.f32() * 2.0 - 1.0).powi(3) * 8.0).chain(CORNERS).collect();
    let input = Tensor::vector(xs.clone());
    let cheap = [Abs, Neg, Square, Reciprocal, Sqrt, Rsqrt, Floor, RoundEven, Relu, Relu6, LeakyRelu(0.1), HardSwish];
    for function in cheap.into_iter().chain([Exp, Log, Tanh, Sigmoid, Softplus, Elu, Erf, Erfc, Gelu, GeluTanh]) {
        let fast = unary(function, &input).unwrap();
        let exact = unary(function, &wide(&input)).unwrap();
        let fast = fast.values::<f32>().unwrap();
        let exact = exact.values::<f32>().unwrap();
        for ((x, &fast), &exact) in xs.iter().zip(&*fast).zip(&*exact) {
            let close = exact.is_finite() && (fast - exact).abs() <= 1e-5 * exact.abs() + f32::MIN_POSITIVE;
            assert!(
                close || fast == exact || fast.is_nan() && exact.is_nan(),
                "{function:?}({x}) is {exact}, not {fast}"
            );
        }
    }
}

#[test]
fn vectorized_binary_functions_agree_on_every_corner() {
    use Binary::*;
    let row = Tensor::vector(CORNERS.to_vec());
    let column = Tensor::new(&[CORNERS.len(), 1], CORNERS.to_vec()).unwrap();
    for function in [Add, Sub, Mul, Div, Max, Min, SquaredDifference, Prelu] {
        let exact = binary(function, &wide(&row), &wide(&column)).unwrap().cast(DType::F32).unwrap();
        assert_close(&binary(function, &row, &column).unwrap(), &exact, 1e-6);
    }
    let zeros = Tensor::vector(vec![0.0f32, -0.0]);
    let flipped = Tensor::vector(vec![-0.0f32, 0.0]);
    assert_eq!(binary(Max, &zeros, &flipped).unwrap(), Tensor::vector(vec![0.0f32; 2]));
    assert_eq!(binary(Min, &zeros, &flipped).unwrap(), Tensor::vector(vec![-0.0f32; 2]));
}

#[test]
fn integer_functions_wrap_round_and_shift_as_documented() {
    use Binary::*;
    let cases = [
        (Add, "i4", "[7, -8]", "[1, -1]", "[-8, 7]"),
        (Div, "i8", "[-128, -7]", "[-1, 2]", "[-128, -3]"),
        (Div, "u64", "[18446744073709551615, 1]", "[2, 2]", "[9223372036854775807, 0]"),
        (FloorDiv, "i32", "[-7, 7]", "[2, -2]", "[-4, -4]"),
        (FloorMod, "i32", "[-7, 7]", "[2, -2]", "[1, -1]"),
        (TotalDiv, "u8", "[5, 0]", "[0, 0]", "[255, 255]"),
        (TotalRem, "i16", "[5, -32768]", "[0, -1]", "[5, 0]"),
        (TotalPow, "i32", "[2, -1]", "[-1, -3]", "[0, -1]"),
        (Max, "u64", "[18446744073709551615, 0]", "[1, 1]", "[18446744073709551615, 1]"),
        (ShiftLeft, "i8", "[1, 1]", "[8, 7]", "[0, -128]"),
        (ShiftLeftClamped, "i8", "[1, 1]", "[9, -1]", "[-128, 1]"),
        (ShiftRightLogical, "i8", "[-1, -1]", "[1, -1]", "[127, 0]"),
        (ShiftRightArithmetic, "u8", "[128, 128]", "[1, 9]", "[192, 255]"),
        (ShiftRightClamped, "u8", "[128, 128]", "[1, 9]", "[64, 1]"),
    ];
    for (function, dtype, left, right, expected) in cases {
        let [left, right, expected] = [left, right, expected].map(|values| tensor(dtype, &[2], values));
        assert_eq!(binary(function, &left, &right).unwrap(), expected, "{function:?}");
    }
    assert!(binary(Rem, &Tensor::scalar(1), &Tensor::scalar(0)).is_err());
    assert!(binary(Pow, &Tensor::scalar(1), &Tensor::scalar(-1)).is_err());
}

#[test]
fn special_functions_satisfy_their_identities() {
    use std::f64::consts::PI;
    const EULER: f64 = 0.577_215_664_901_532_9;
    let wronskian = |x| {
        special::scaled_bessel_i(0, x) * special::scaled_bessel_k(1, x)
            + special::scaled_bessel_i(1, x) * special::scaled_bessel_k(0, x)
    };
    let cases = [
        (special::digamma(1.0), -EULER),
        (special::digamma(-0.5), 2.0 - EULER - 4f64.ln()),
        (special::zeta(2.0, 1.0), PI * PI / 6.0),
        (special::polygamma(1.0, 0.5), PI * PI / 2.0),
        (special::erf_inverse(libm::erf(0.3)), 0.3),
        (special::normal_quantile(libm::erfc(20.0) / 2.0), -20.0 * 2f64.sqrt()),
        (special::incomplete_gamma(0.5, 0.25).0, libm::erf(0.5)),
        (special::incomplete_gamma(0.5, 25.0).1, libm::erfc(5.0)),
        (special::incomplete_beta(0.5, 0.5, 0.25), 1.0 / 3.0),
        (wronskian(0.01), 100.0),
        (wronskian(50.0), 0.02),
    ];
    for (index, (got, expected)) in cases.into_iter().enumerate() {
        assert!((got / expected - 1.0).abs() < 1e-12, "case {index}: {got} is not {expected}");
    }
}

#[test]
fn vectorized_reductions_match_the_plain_ones() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..30 {
        let mut shape: Vec<usize> = (0..rng.usize(1..=4)).map(|_| rng.usize(1..4)).collect();
        let long = rng.usize(..shape.len());
        shape[long] = rng.choice([17, 70, 1100]).unwrap();
        let input = random(&mut rng, &shape);
        let axes = (0..shape.len()).filter(|_| rng.bool()).collect::<Vec<_>>();
        for reduction in [Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min] {
            let exact = reduce(reduction, &wide(&input), &axes, true).unwrap();
            assert_close(&wide(&reduce(reduction, &input, &axes, true).unwrap()), &exact, 1e-4);
        }
    }
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let input = random(&mut Rng::with_seed(3), &[50, 1001]);
    let [alone, shared] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let sums = [0, 1].map(|axis| reduce(Reduction::Sum, &input, &[axis], false).unwrap());
            (sums, unary(Unary::Tanh, &input).unwrap())
        })
    });
    assert_eq!(alone, shared);
}

#[test]
fn orderings_are_stable_and_place_nan() {
    let input = tensor("f32", &[5], r#"[2, "nan", -0.0, 2, 0]"#);
    assert_eq!(top_k(&input, 4).unwrap().1, Tensor::vector(vec![1i64, 0, 3, 2]));
    assert_eq!(arg_extreme(Extreme::Max, &input, 0).unwrap(), Tensor::scalar(0i64));
    assert_eq!(arg_extreme(Extreme::Min, &input, 0).unwrap(), Tensor::scalar(2i64));
    let below_zero = compare_total_order(Comparison::Less, &input, &Tensor::scalar(0f32)).unwrap();
    assert_eq!(below_zero.elements::<u8>().unwrap(), [0, 0, 1, 0, 0]);
}
