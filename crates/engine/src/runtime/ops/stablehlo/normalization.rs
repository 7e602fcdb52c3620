//! Batch normalization, which the specification defines by other operators.

use anyhow::{Result, ensure};

use super::conversion::{convert, real_input};
use crate::runtime::{Call, Op, OpTable, Outputs, Role};
use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary, Reduction, Unary};

pub const OPS: OpTable = &[
    Op::new("batch_norm_inference", |call| {
        let batch = Batch::of(call)?;
        let normalized = batch.normalized(&batch.feature(call, 3)?, &batch.feature(call, 4)?)?;
        results(call, &[batch.rescaled(call, &normalized)?])
    })
    .role(Role::Normalize),
    Op::new("batch_norm_training", |call| {
        let batch = Batch::of(call)?;
        let mean = batch.reduce(Reduction::Mean, &batch.input)?;
        let squares = math::binary(Binary::SquaredDifference, &batch.input, &mean)?;
        let variance = batch.reduce(Reduction::Mean, &squares)?;
        let output = batch.rescaled(call, &batch.normalized(&mean, &variance)?)?;
        results(call, &[output, flat(&mean)?, flat(&variance)?])
    })
    .role(Role::Normalize),
    Op::new("batch_norm_grad", gradient),
];

struct Batch {
    /// In at least single precision.
    input: Tensor,
    /// The shape of one value for each feature, such that it broadcasts over the input.
    feature_shape: Dims,
    other_axes: Vec<usize>,
    epsilon: Tensor,
}

impl Batch {
    fn of(call: &Call) -> Result<Batch> {
        let input = real_input(call, 0)?;
        ensure!(input.dtype().is_float(), "expected floats, got {}", input.summary());
        let dtype = if input.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let axis = array::checked_index(call.attr("feature_index")?, input.rank())?;
        let mut feature_shape = Dims::from_elem(1, input.rank());
        feature_shape[axis] = input.shape()[axis];
        Ok(Batch {
            feature_shape,
            other_axes: (0..input.rank()).filter(|&other| other != axis).collect(),
            epsilon: Tensor::scalar(call.attr::<f64>("epsilon")?).cast(dtype)?,
            input: input.cast(dtype)?,
        })
    }

    fn feature(&self, call: &Call, index: usize) -> Result<Tensor> {
        real_input(call, index)?.cast(self.input.dtype())?.reshaped(&self.feature_shape)
    }

    fn reduce(&self, reduction: Reduction, values: &Tensor) -> Result<Tensor> {
        math::reduce(reduction, values, &self.other_axes, true)
    }

    fn deviation(&self, variance: &Tensor) -> Result<Tensor> {
        math::unary(Unary::Sqrt, &math::binary(Binary::Add, variance, &self.epsilon)?)
    }

    fn normalized(&self, mean: &Tensor, variance: &Tensor) -> Result<Tensor> {
        math::binary(Binary::Div, &math::binary(Binary::Sub, &self.input, mean)?, &self.deviation(variance)?)
    }

    fn rescaled(&self, call: &Call, normalized: &Tensor) -> Result<Tensor> {
        let scaled = math::binary(Binary::Mul, normalized, &self.feature(call, 1)?)?;
        math::binary(Binary::Add, &scaled, &self.feature(call, 2)?)
    }
}

fn flat(values: &Tensor) -> Result<Tensor> {
    values.reshaped(&[values.len()])
}

fn results(call: &Call, real: &[Tensor]) -> Result<Outputs> {
    real.iter().enumerate().map(|(index, real)| convert(real, None, call.output_type(index)?)).collect()
}

fn gradient(call: &mut Call) -> Result<Outputs> {
    let batch = Batch::of(call)?;
    let variance = batch.feature(call, 3)?;
    let upstream = real_input(call, 4)?.cast(batch.input.dtype())?;
    let normalized = batch.normalized(&batch.feature(call, 2)?, &variance)?;
    let weighted = math::binary(Binary::Mul, &upstream, &normalized)?;
    let centered = math::binary(Binary::Sub, &upstream, &batch.reduce(Reduction::Mean, &upstream)?)?;
    let projection = math::binary(Binary::Mul, &normalized, &batch.reduce(Reduction::Mean, &weighted)?)?;
    let gain = math::binary(Binary::Div, &batch.feature(call, 1)?, &batch.deviation(&variance)?)?;
    let of_input = math::binary(Binary::Mul, &gain, &math::binary(Binary::Sub, &centered, &projection)?)?;
    let total = |values| flat(&batch.reduce(Reduction::Sum, values)?);
    results(call, &[of_input, total(&weighted)?, total(&upstream)?])
}
