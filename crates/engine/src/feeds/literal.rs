//! Feeds that are typed: numbers in brackets, strings, and a tf.Example as text.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use regex::Regex;
use serde_json::{Value, json};

use super::fit::{concrete_shape, fill, fit};
use tensorscope_core::protobuf::example;
use tensorscope_core::tensor::{DType, Tensor, ValueType, alloc, json, literal};

/// Reads a literal as a value of `ty`. One value fills the type's shape, and a flat list of the right length takes
/// it. For a string type, text that does not begin with a quote or a bracket is the string itself.
pub fn from_literal(text: &str, ty: &ValueType) -> Result<Tensor> {
    let start = text.trim_start();
    if ty.dtype == Some(DType::String) && !start.starts_with('[') && !literal::starts_with_string(start) {
        return match literal::parse(text) {
            Ok(value) if is_tensor(&value) || value.get("base64").is_some() => from_value(&value, ty),
            _ => fill(&Tensor::scalar_string(example_from_text(text).unwrap_or(Ok(text.to_owned().into()))?), ty),
        };
    }
    from_value(&literal::parse(text)?, ty)
}

/// The serialized form of `text`, if it begins as a tf.Example does: with `features {`, after any comments.
pub fn example_from_text(text: &str) -> Option<Result<Bytes>> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\s|#.*)*features\s*:?\s*[{<]").expect("the pattern is valid"));
    START.is_match(text).then(|| example::from_text(text))
}

/// Whether `value` is a tensor's JSON form, and not a table of named ones.
pub fn is_tensor(value: &Value) -> bool {
    value.get("dtype").is_some_and(Value::is_string)
}

/// Reads nested lists, or an object with `dtype`, `shape` and `values`.
pub fn from_value(value: &Value, ty: &ValueType) -> Result<Tensor> {
    if is_tensor(value) || value.get("values").is_some() {
        return fit(json::from_json(value)?, ty);
    }
    let (shape, mut elements) = flatten(value)?;
    for element in &mut elements {
        if ty.dtype == Some(DType::String)
            && let Some(example) = element.as_str().and_then(example_from_text)
        {
            *element = serde_json::to_value(json::BytesJson(&example?))?;
        }
    }
    let natural = natural_dtype(&elements);
    let dtype = match ty.dtype {
        // Whole numbers are stored values, and numbers with a point are real ones.
        Some(dtype) if dtype.is_integer() && ty.quantization.is_some() && natural == DType::F64 => natural,
        // Read as they are written, so that `fit` notices an overflow or a whole number that is rounded.
        Some(dtype) if dtype.is_float() && natural.is_integer() => natural,
        Some(dtype) if dtype.is_float() && natural.is_plain() => DType::F64,
        Some(DType::Bool) if natural == DType::I64 => natural,
        Some(dtype) => dtype,
        None => natural,
    };
    for element in &mut elements {
        if let (Some(re), Some(im)) = (element.get("re"), element.get("im")) {
            *element = json!([re, im]);
        }
    }
    let tensor = json::from_json_elements(dtype, &shape, &elements)?;
    let whole_shape = concrete_shape(ty);
    let tensor = match shape[..] {
        _ if ty.shape.accepts(&shape) => tensor,
        [] => fill(&tensor, ty)?,
        _ if tensor.len() != alloc::element_count(&whole_shape)? => tensor,
        [_] => tensor.reshaped(&whole_shape)?,
        // A table whose lines are the last axis, as an exported CSV file is.
        [_, columns] if whole_shape.last() == Some(&columns) => tensor.reshaped(&whole_shape)?,
        _ => tensor,
    };
    fit(tensor, ty)
}

/// The shape and the elements of nested lists, read one level at a time.
fn flatten(value: &Value) -> Result<(Vec<usize>, Vec<Value>)> {
    let mut shape = Vec::new();
    let mut level = vec![value];
    while let Some(size) = level.iter().find_map(|item| item.as_array()).map(Vec::len) {
        let mut next = Vec::new();
        for item in level {
            let items = item.as_array().with_context(|| format!("axis {} mixes lists and values", shape.len()))?;
            ensure!(items.len() == size, "the lists along axis {} hold {size} and {} items", shape.len(), items.len());
            next.extend(items);
        }
        shape.push(size);
        level = next;
    }
    Ok((shape, level.into_iter().cloned().collect()))
}

/// The type that NumPy would choose.
fn natural_dtype(elements: &[Value]) -> DType {
    let is_float = |element: &Value| element.is_number() || matches!(element.as_str(), Some("nan" | "inf" | "-inf"));
    if elements.iter().any(|element| element.get("re").is_some()) {
        DType::C128
    } else if elements.iter().all(Value::is_i64) {
        DType::I64
    } else if elements.iter().all(Value::is_u64) {
        DType::U64
    } else if elements.iter().any(Value::is_number) || elements.iter().all(is_float) {
        DType::F64
    } else if elements.iter().any(Value::is_boolean) {
        DType::Bool
    } else {
        DType::String
    }
}
