//! The types and quantization with which LiteRT refuses to load an operator. Most of them still run here.

use tensorscope_core::model::{Model, NodeId};
use tensorscope_core::tensor::{DType, ValueType};

use crate::runtime::{Role, role};

/// The cause, if LiteRT is known to refuse `node`.
pub fn refusal(model: &Model, node: NodeId) -> Option<String> {
    let operand = |index: usize| Some(&*model[(*model[node].inputs.get(index)?)?].ty);
    let result = &*model[*model[node].outputs.first()?].ty;
    match (model[node].op.name.as_str(), role(model, node)) {
        ("CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV", Some(Role::Layer(layer))) => {
            convolution(operand(layer.input)?, operand(layer.weights)?, layer.bias.and_then(operand), result)
        }
        ("FULLY_CONNECTED", _) => bias(operand(0)?, operand(2)).or_else(|| centered_words(operand(0)?, result)),
        ("ADD" | "SUB" | "MUL", _) => {
            let types = [operand(0)?.dtype?, operand(1)?.dtype?];
            if types[0] != types[1] {
                return Some(format!("its operands are {} and {}", types[0], types[1]));
            }
            centered_words(operand(0)?, result)
        }
        ("SOFTMAX", _) if result.dtype == Some(DType::I8) => {
            let (scale, zero_point) = affine(result)?;
            let is_usual = zero_point == -128 && (scale * 256.0 - 1.0).abs() <= 0.001;
            (!is_usual).then(|| "its result must have the scale 1/256 and the zero point -128".into())
        }
        ("LOGISTIC", _) if matches!(result.dtype, Some(DType::I8 | DType::U8)) => {
            (affine(result)?.0 * 256.0 != 1.0).then(|| "its result must have the scale 1/256".into())
        }
        ("CONCATENATION", _) if result.dtype == Some(DType::I8) => {
            let differs = model[node].operands().any(|value| affine(&model[value].ty) != affine(result));
            differs.then(|| "its operands must have the scale and the zero point of its result".into())
        }
        _ => None,
    }
}

fn affine(ty: &ValueType) -> Option<(f64, i64)> {
    let quantization = ty.quantization.as_ref().filter(|quantization| quantization.scales.len() == 1)?;
    Some((quantization.scales.at(0), *quantization.zero_points.first()?))
}

fn convolution(
    input: &ValueType,
    weights: &ValueType,
    given_bias: Option<&ValueType>,
    result: &ValueType,
) -> Option<String> {
    let dtype = input.dtype?;
    if !matches!(dtype, DType::F32 | DType::U8 | DType::I8 | DType::I16) {
        return Some(format!("it has no kernel for {dtype}"));
    }
    if result.dtype? != dtype {
        return Some(format!("its input is {dtype}, and its result {}", result.dtype?));
    }
    if dtype.is_integer() && weights.quantization.is_none() {
        return Some(format!("its input is {dtype}, but its weights have no scale"));
    }
    bias(input, given_bias).or_else(|| centered_words(input, result))
}

fn bias(input: &ValueType, bias: Option<&ValueType>) -> Option<String> {
    let types = (input.dtype?, bias?.dtype?);
    let fits = match types {
        (DType::F32, bias) => bias == DType::F32,
        (DType::I8 | DType::U8, bias) => matches!(bias, DType::I32 | DType::I64),
        _ => true,
    };
    (!fits).then(|| format!("a bias of {} does not go with an input of {}", types.1, types.0))
}

fn centered_words(input: &ValueType, result: &ValueType) -> Option<String> {
    let is_off_center =
        |ty: &ValueType| ty.dtype == Some(DType::I16) && affine(ty).is_some_and(|(_, zero_point)| zero_point != 0);
    (is_off_center(input) || is_off_center(result)).then(|| "values of i16 must have the zero point 0".into())
}
