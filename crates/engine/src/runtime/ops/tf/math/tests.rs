//! Mathematical operators on small cases. The expected values are TensorFlow's.

use crate::runtime::ops::tf::testing::{check_lines, check_no_panic};
use crate::testing::{OpTest, read_text, run_named, session};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;

#[test]
fn no_operands_cause_a_panic() {
    check_no_panic(super::FAMILIES);
}

#[test]
fn elementwise() {
    check_lines(
        r#"
        Add | string 2 ["a", ""]; string - ["b"] -> string 2 ["ab", "b"]
        AddV2 | f32 2 [1, 2]; f32 3 [1, 2, 3] -> !the shapes [2] and [3] do not broadcast
        Sub | f32 - [1]; i32 - [1] -> !the operands mix f32 and i32
        FloorDiv | f32 - [1]; f32 - [0.1] -> f32 - [10]
        FloorMod | i32 - [1]; i32 - [0] -> !divided by zero
        Maximum | f16 2 ["nan", 1]; f16 2 [1, "nan"] -> f16 2 ["nan", "nan"]
        Round | f64 3 [0.5, 1.5, -2.5] -> f64 3 [0, 2, -2]
        Equal incompatible_shape_error=0 | i8 2 [1, 2]; i8 3 [1, 2, 3] -> bool - [false]
        ClipByValue | i32 - [0]; i32 - [2]; i32 - [1] -> i32 - [2]
        Cast | f32 - [1.006] -> bf16 - [1.0078125]
        Cast Truncate=1 | f32 - [1.006] -> bf16 - [1]
        Digamma | f32 2 [0, -1] -> f32 2 ["-inf", "nan"]
        Igamma | f32 4 [0, "inf", 0, "inf"]; f32 4 [0, 2, 1, "inf"] -> f32 4 [0, 0, "nan", 0]
        Igammac | f32 2 [0, "inf"]; f32 2 [0, 2] -> f32 2 ["nan", 1]
        ComplexAbs | c64 - [[3, -4]] -> f32 - [5]
        Sqrt | c128 2 [[-4, 0], [-4, -0.0]] -> c128 2 [[0, 2], [0, -2]]
        "#,
    );
}

#[test]
fn a_sum_of_halves_stalls_or_overflows_where_tensorflows_does() {
    let cases = [
        ("Sum", 1f32, &[2, 20000][..], &[1][..], 20000.0),
        ("Sum", 1.0, &[20000, 2], &[0], 2048.0),
        ("Sum", 1.0, &[9000, 8], &[0], 8192.0),
        ("Sum", 1.0, &[3000, 2, 3], &[0, 2], 2048.0),
        ("Mean", 50.0, &[2, 3000], &[1], f32::INFINITY),
        ("EuclideanNorm", 1.0, &[20000, 2], &[0], 45.25),
    ];
    for (name, element, shape, axes, expected) in cases {
        let input = array::fill(&Tensor::scalar(element).cast(DType::F16).unwrap(), shape).unwrap();
        let results = OpTest::tf(name).input(input).input(Tensor::vector(axes.to_vec())).run().unwrap();
        assert_eq!(results[0].values::<f32>().unwrap()[0], expected, "{name} of {shape:?} over {axes:?}");
    }
}

#[test]
fn a_subnormal_number_counts_as_zero_far_into_a_long_tensor() {
    let mut values = vec![1f32; 100_000];
    values[99_000] = 1e-40;
    let results = OpTest::tf("Reciprocal").input(Tensor::vector(values.clone())).run().unwrap();
    assert_eq!(results[0].elements::<f32>().unwrap()[99_000], f32::INFINITY);
    let results = OpTest::tf("Ceil").input(Tensor::vector(values)).run().unwrap();
    assert_eq!(results[0].elements::<f32>().unwrap()[98_999..99_002], [1.0, 0.0, 1.0]);
}

#[test]
fn operators_without_a_seed_take_one_each_and_say_so() {
    let mut session = session(read_text(
        r#"func.func @main(%shape: tensor<1xi32>) -> (tensor<?xf32>, tensor<?xf32>) {
             %a = "tf.RandomUniform"(%shape) : (tensor<1xi32>) -> tensor<?xf32>
             %b = "tf.RandomUniform"(%shape) : (tensor<1xi32>) -> tensor<?xf32>
             return %a, %b : tensor<?xf32>, tensor<?xf32>
           }"#,
    ));
    let feeds = [("%shape", Tensor::vector(vec![4]))];
    let first = run_named(&mut session, &feeds, &["%a", "%b"]).unwrap();
    assert_ne!(first[0], first[1]);
    assert!(session.messages().kept[0].text.contains("no seed"));
    assert_ne!(run_named(&mut session, &feeds, &["%a", "%b"]).unwrap(), first);
    session.reset_state();
    assert_eq!(run_named(&mut session, &feeds, &["%a", "%b"]).unwrap(), first);
}

#[test]
fn reductions_and_segments() {
    check_lines(
        r#"
        Mean | f32 0 []; i32 - [0] -> f32 - ["nan"]
        Mean | c64 0 []; i32 - [0] -> c64 - [[0, 0]]
        Mean keep_dims=1 | i8 3 [-100, -100, -99]; i32 - [-1] -> i8 1 [-99]
        Sum | i32 2x2x2 [1, 2, 3, 4, 5, 6, 7, 8]; i32 2 [2, 0] -> i32 2 [14, 22]
        Sum | i32 1 [1]; i32 2 [0, -1] -> !the axis 0 is given twice
        Cumsum exclusive=1 reverse=1 | i32 3 [1, 2, 3]; i32 - [0] -> i32 3 [5, 3, 0]
        ArgMin | u8 2x2 [2, 1, 1, 1]; i32 - [0] -> i32 2 [1, 0]
        ArgMax | f32 2x3 ["nan", "-inf", "-inf", "nan", "-inf", -1]; i32 - [1] -> i64 2 [0, 2]
        TopKV2 | i32 2 [1, 2]; i32 - [3] -> !3 elements cannot be taken from rows of 2
        SegmentMax | f32 2 [-1, -2]; i32 2 [0, 2] -> f32 3 [-1, 0, -2]
        UnsortedSegmentMax | f16 2 [1, 2]; i32 2 [1, -1]; i32 - [2] -> f16 2 [-65504, 1]
        SparseSegmentSqrtN | f32 1 [3]; i32 4 [0, 0, 0, 0]; i32 4 [1, 1, 1, 1] -> f32 2 [0, 6]
        DenseBincount | i32 2x2 [0, 0, 1, 7]; i32 - [2]; f32 0 [] -> f32 2x2 [2, 0, 0, 1]
        "#,
    );
}

#[test]
fn linear_algebra_and_random_numbers() {
    check_lines(
        r#"
        MatrixDeterminant | f32 2x2 [0, 2, 3, 1] -> f32 - [-6]
        MatrixInverse | f32 2x2 [1, 2, 2, 4] -> !not invertible
        Cholesky | f32 2x2 [1, 0, 2, 1] -> f32 2x2 ["nan", 0, "nan", "nan"]
        RFFT | f32 4 [1, 1, 0, 9]; i32 1 [3] -> c64 2 [[2, 0], [0.5, -0.8660254]]
        Svd compute_uv=0 | f32 1x1 ["nan"] -> f32 1 ["nan"]
        SelfAdjointEigV2 | f32 1x1 ["nan"] -> !cannot be decomposed
        StatelessRandomUniform | i32 1 [5]; i32 2 [1, -2] -> f32 5 [0.7476804, 0.7566256, 0.8433103, 0.2451863, 0.7087740]
        StatelessTruncatedNormal | i32 1 [3]; i32 2 [1, 2] -> f64 3 [-0.1423118, 0.7406072, -0.5523877]
        RandomUniformInt seed=7 seed2=9 | i32 1 [5]; i32 - [-5]; i32 - [99] -> i32 5 [22, 55, 49, 36, 52]
        Multinomial seed=1 seed2=2 | f32 2x3 [0, 1, 2, "-inf", 1, 1]; i32 - [5] -> i64 2x5 [1, 2, 1, 1, 2, 2, 2, 2, 2, 1]
        StatelessMultinomial | f32 2x3 [0, 1, 2, "-inf", 1, 1]; i32 - [5]; i32 2 [1, 2] -> i32 2x5 [2, 2, 1, 2, 2, 2, 2, 1, 2, 2]
        RandomShuffle seed=7 | i32 5 [0, 1, 2, 3, 4] -> i32 5 [2, 1, 0, 3, 4]
        "#,
    );
}
