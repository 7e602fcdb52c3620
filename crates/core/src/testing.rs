//! Builds and compares tensors, for the tests of every crate.

use crate::tensor::{Complex64, DType, Tensor, json};

/// A tensor from a type's name, a shape and flat JSON values: `tensor("f32", &[2], "[1, \"nan\"]")`.
pub fn tensor(dtype: &str, shape: &[usize], values: &str) -> Tensor {
    let values: Vec<serde_json::Value> = serde_json::from_str(values).unwrap();
    json::from_json_elements(DType::from_name(dtype).unwrap(), shape, &values).unwrap()
}

/// Asserts the same type and shape, and numbers within `tolerance` times the larger of 1 and the expected size.
#[track_caller]
pub fn assert_close(got: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(got.summary(), expected.summary(), "{got:?} is not {expected:?}");
    let values = |tensor: &Tensor| tensor.values::<Complex64>().unwrap().into_owned();
    for (a, b) in values(got).into_iter().zip(values(expected)) {
        let close =
            a == b || a.is_nan() && b.is_nan() || b.is_finite() && (a - b).norm() <= tolerance * b.norm().max(1.0);
        assert!(close, "{got:?} is not {expected:?}");
    }
}
