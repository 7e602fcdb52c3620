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
    let (given, Some(wanted)) = (tensor.dtype(), ty.dtype) else { return Ok(tensor) };
    if given == wanted {
        return Ok(tensor);
    }
    // An empty list says nothing of its type.
    if tensor.is_empty() && !wanted.is_handle() {
        return Tensor::zeros(wanted, tensor.shape());
    }
    let mismatch = || format!("expected {ty}, got {}", tensor.summary());
    ensure!(given.is_plain() && wanted.is_plain() && (wanted.is_complex() || !given.is_complex()), mismatch());
    if let Some(quantization) = ty.quantization.as_ref().filter(|_| given.is_float() && wanted.is_integer()) {
        ensure!(!tensor.values::<f32>()?.iter().any(|value| value.is_nan()), "NaN cannot be quantized to {ty}");
        return quantization.quantize(&tensor, wanted);
    }
    let converted = tensor.cast(wanted)?;
    let is_exact = wanted.is_integer() || wanted == DType::Bool;
    let is_changed = |(before, after): (&f64, &f64)| match is_exact {
        true => before != after,
        false => before.is_finite() && !after.is_finite(),
    };
    if let Some(index) = tensor.values::<f64>()?.iter().zip(converted.values::<f64>()?.iter()).position(is_changed) {
        bail!("{}, whose value {} does not fit {wanted}", mismatch(), text::element(&tensor, index));
    }
    Ok(converted)
}
