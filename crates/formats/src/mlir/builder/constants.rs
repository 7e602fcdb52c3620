//! Gives the result of a constant operation, of any dialect, its content.

use tensorscope_core::model::{Attr, Content, Model, NodeId};
use tensorscope_core::tensor::{Complex64, Constant, DType, Tensor, ValueType};

pub fn attach(model: &mut Model, id: NodeId) {
    let node = &model[id];
    let reads_data = node.inputs.iter().any(|input| !input.is_some_and(|value| model.is_control(value)));
    if !node.damaged
        && !reads_data
        && let Some(&output) = node.outputs.first()
        && let Some(value) = node.attrs.get("value").or_else(|| node.attrs.get("values"))
        && let Some(constant) = constant_of(value, &model[output].ty)
    {
        model[output].content = Content::Constant(constant);
    }
}

fn constant_of(value: &Attr, ty: &ValueType) -> Option<Constant> {
    let tensor = match value {
        Attr::Tensor(constant) => return stored_as(constant, ty.dtype.unwrap_or(constant.dtype())),
        Attr::Bool(value) => Tensor::scalar_bool(*value),
        // Only the bits of a float are written as an integer.
        Attr::Int(bits) if ty.dtype?.is_float() => Tensor::scalar(*bits).reinterpreted(ty.dtype?).ok()?,
        Attr::Int(value) => Tensor::scalar(*value),
        Attr::Float(value) => Tensor::scalar(*value),
        Attr::Double(value) => Tensor::scalar(*value),
        Attr::String(bytes) => Tensor::scalar_string(bytes.clone()),
        Attr::List(_) if ty.dtype?.is_complex() => {
            let [real, imaginary] = value.as_floats()?.try_into().ok()?;
            Tensor::scalar(Complex64::new(real, imaginary))
        }
        Attr::List(_) if ty.dtype?.is_integer() => Tensor::vector(value.as_ints()?),
        _ => return None,
    };
    if !ty.shape.accepts(tensor.shape()) {
        return None;
    }
    Some(tensor.cast(ty.dtype?).ok()?.into())
}

/// A quantized constant is written with signless integers, which may be wider than its storage type.
fn stored_as(constant: &Constant, dtype: DType) -> Option<Constant> {
    if constant.dtype() == dtype {
        return Some(constant.clone());
    }
    if !dtype.is_integer() || !constant.dtype().is_integer() {
        return None;
    }
    let written = constant.clone();
    Some(Constant::lazy(dtype, constant.shape(), move || written.load()?.cast(dtype)))
}
