//! Bringing a tensor to the type of the value that it feeds, where only one thing can be meant.

use anyhow::{Result, bail, ensure};

use tensorscope_core::tensor::{DType, Dims, Tensor, ValueType, text};

/// The type's shape, with 1 for each open size; a scalar's if the rank is unknown.
pub fn concrete_shape(ty: &ValueType) -> Dims {
    ty.shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(1)).collect()
}

/// One `element` in every place of the type's shape.
pub fn fill(element: &Tensor, ty: &ValueType) -> Result<Tensor> {
    match concrete_shape(ty) {
        shape if shape.contains(&0) => Tensor::zeros(element.dtype(), &shape),
        shape => element.extended_to(&shape),
    }
}

/// Converts numbers to the type's, and adds a missing batch axis. Floats are rounded to a narrower float, and are
/// quantized for a quantized type; any other change of a value is an error. A shape that still does not suit the type
/// is left for the run to judge, since some graphs can be resized.
pub fn fit(tensor: Tensor, ty: &ValueType) -> Result<Tensor> {
    let batched: Dims = [1].into_iter().chain(tensor.shape().iter().copied()).collect();
    let lacks_batch = !ty.shape.accepts(tensor.shape()) && ty.shape.accepts(&batched);
    let tensor = if lacks_batch { tensor.reshaped(&batched)? } else { tensor };
    let given = tensor.dtype();
    let wanted = ty.dtype.unwrap_or(given);
    if given == wanted {
        return Ok(tensor);
    }
    // An empty list says nothing of its type.
    if tensor.is_empty() && !wanted.is_handle() {
        return Tensor::zeros(wanted, tensor.shape());
    }
    let converts = given.is_plain() && wanted.is_plain() && (wanted.is_complex() || !given.is_complex());
    ensure!(converts, "expected {ty}, got {}", tensor.summary());
    if let Some(quantization) = &ty.quantization
        && given.is_float()
        && wanted.is_integer()
    {
        ensure!(!tensor.values::<f32>()?.iter().any(|value| value.is_nan()), "NaN cannot be quantized to {ty}");
        return quantization.quantize(&tensor, wanted);
    }
    let converted = tensor.cast(wanted)?;
    if let Some(index) = first_lost(&tensor, &converted)? {
        let value = text::element(&tensor, index);
        let remedy =
            if given.is_integer() && wanted.is_float() { "; give it as a float to have it rounded" } else { "" };
        bail!("expected {ty}, got {}, whose value {value} does not fit {wanted}{remedy}", tensor.summary());
    }
    Ok(converted)
}

/// The first element that the conversion changed by more than the rounding of a float.
fn first_lost(given: &Tensor, converted: &Tensor) -> Result<Option<usize>> {
    let before = given.values::<f64>()?;
    let after = converted.values::<f64>()?;
    let mut pairs = before.iter().zip(after.iter());
    if !is_whole(given.dtype()) && !is_whole(converted.dtype()) {
        return Ok(pairs.position(|(before, after)| before.is_finite() && !after.is_finite()));
    }
    let changed = pairs.position(|(before, after)| before != after);
    if changed.is_some() || !given.dtype().is_integer() {
        return Ok(changed);
    }
    // Integers beyond 2^53 look equal as `f64`, but do not survive the way back.
    let restored = converted.cast(given.dtype())?;
    Ok(given.values::<i64>()?.iter().zip(restored.values::<i64>()?.iter()).position(|(given, back)| given != back))
}

fn is_whole(dtype: DType) -> bool {
    dtype.is_integer() || dtype == DType::Bool
}
