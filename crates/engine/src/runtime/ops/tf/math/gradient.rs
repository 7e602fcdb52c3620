//! The gradients of elementwise functions, as training graphs hold them.

use anyhow::{Result, ensure};

use crate::runtime::shape::unchanged;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::math::{self, Binary, SELU_ALPHA, SELU_SCALE};

pub const OPS: OpTable = &[
    Op::new("ReluGrad", |call| chain(call, 1, &|x| f64::from(x > 0.0))).shape(unchanged),
    Op::new("Relu6Grad", |call| chain(call, 1, &|x| f64::from(x > 0.0 && x < 6.0))).shape(unchanged),
    Op::new("LeakyReluGrad", |call| {
        let slope = call.attr_or("alpha", 0.2f32)?.into();
        chain(call, 1, &|x| if x > 0.0 { 1.0 } else { slope })
    })
    .shape(unchanged),
    Op::new("EluGrad", |call| chain(call, 1, &|y| if y < 0.0 { y + 1.0 } else { 1.0 })).shape(unchanged),
    Op::new("SeluGrad", |call| chain(call, 1, &|y| if y < 0.0 { y + SELU_SCALE * SELU_ALPHA } else { SELU_SCALE }))
        .shape(unchanged),
    Op::new("SoftplusGrad", |call| chain(call, 1, &|x| 1.0 / (1.0 + (-x).exp()))).shape(unchanged),
    Op::new("SoftsignGrad", |call| chain(call, 1, &|x| (1.0 + x.abs()).powi(-2))).shape(unchanged),
    Op::new("SigmoidGrad", |call| chain(call, 0, &|y| y * (1.0 - y))).shape(unchanged),
    Op::new("TanhGrad", |call| chain(call, 0, &|y| 1.0 - y * y)).shape(unchanged),
    Op::new("SqrtGrad", |call| chain(call, 0, &|y| 0.5 / y)).shape(unchanged),
    Op::new("RsqrtGrad", |call| chain(call, 0, &|y| -0.5 * y * y * y)).shape(unchanged),
    Op::new("ReciprocalGrad", |call| chain(call, 0, &|y| -y * y)).shape(unchanged),
    Op::new("InvGrad", |call| chain(call, 0, &|y| -y * y)).shape(unchanged),
];

/// Multiplies the incoming gradient by the derivative at input `forward`: the function's argument `x` or result `y`.
fn chain(call: &Call, forward: usize, derivative: &dyn Fn(f64) -> f64) -> Result<Outputs> {
    let point = math::flushed(call.input(forward)?)?;
    let gradient = call.input(1 - forward)?;
    ensure!(
        point.dtype().is_float() && point.shape() == gradient.shape(),
        "expected real numbers of one shape, got {} and {}",
        point.summary(),
        gradient.summary()
    );
    let slopes = Tensor::new(point.shape(), point.values()?.iter().copied().map(derivative).collect())?;
    one(math::flushing_binary(Binary::Mul, gradient, &slopes.cast(point.dtype())?)?)
}
