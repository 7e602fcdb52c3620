//! What TensorFlow's optimizer fuses after a product, listed in the attribute `fused_ops`.

use anyhow::{Context, Result, bail};

use super::layout::Format;
use super::normalization::{add_bias, normalize};
use crate::runtime::Call;
use tensorscope_core::model::Attr;
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::math::{self, Binary, Unary};

/// The fused operators take their arguments from the third input on.
pub fn apply_fused(call: &Call, mut result: Tensor) -> Result<Tensor> {
    let format = Format::of(call, result.rank())?;
    let mut last_read = 1;
    let mut argument = || {
        last_read += 1;
        call.input(last_read)
    };
    for name in call.attr_or::<&[Attr]>("fused_ops", &[])? {
        result = match name.as_str().context("the attribute fused_ops is not a list of names")? {
            "BiasAdd" => add_bias(&result, argument()?, format)?,
            "Add" => math::binary(Binary::Add, &result, argument()?)?,
            "FusedBatchNorm" => {
                let [scale, offset, mean, variance] = [argument()?, argument()?, argument()?, argument()?];
                normalize(&result, format, [scale, offset, mean, variance], call.attr_or("epsilon", 1e-4)?)?
            }
            activation => activate(call, activation, &result)?,
        };
    }
    Ok(result)
}

pub fn activate(call: &Call, name: &str, input: &Tensor) -> Result<Tensor> {
    let function = match name {
        "Identity" => return Ok(input.clone()),
        "Relu" => Unary::Relu,
        "Relu6" => Unary::Relu6,
        "Elu" => Unary::Elu,
        "LeakyRelu" => Unary::LeakyRelu(call.attr_or("leakyrelu_alpha", 0.2)?),
        "Tanh" => Unary::Tanh,
        "Sigmoid" => Unary::Sigmoid,
        "Softplus" => Unary::Softplus,
        "GeluExact" => Unary::Gelu,
        "GeluApproximate" => Unary::GeluTanh,
        other => bail!("the fused operator {other:?} is not supported"),
    };
    math::unary(function, input)
}
