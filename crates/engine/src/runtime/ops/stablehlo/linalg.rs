//! Factorizations, solvers and Fourier transforms.

use anyhow::{Result, bail};

use super::attributes::list;
use super::conversion::{real_input, stored_result};
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::linalg::{self, Triangle};
use tensorscope_kernels::math::{self, Unary};
use tensorscope_kernels::nn::transpose_matrices;

pub const OPS: OpTable =
    &[Op::new("cholesky", cholesky), Op::new("triangular_solve", triangular_solve), Op::new("fft", fft)];

fn cholesky(call: &mut Call) -> Result<Outputs> {
    let input = real_input(call, 0)?;
    match call.attr_or("lower", false)? {
        true => stored_result(call, linalg::cholesky(&input)?),
        false => stored_result(call, transpose_matrices(&linalg::cholesky(&transpose_matrices(&input)?)?)?),
    }
}

fn triangular_solve(call: &mut Call) -> Result<Outputs> {
    let (transposes, conjugates) = match call.attr("transpose_a")? {
        "NO_TRANSPOSE" => (false, false),
        "TRANSPOSE" => (true, false),
        "ADJOINT" => (true, true),
        other => bail!("transpose_a is {other:?}, which is not known"),
    };
    let transposed_if = |flag: bool, matrices: Tensor| if flag { transpose_matrices(&matrices) } else { Ok(matrices) };
    // `x · a = b` is `aᵀ · xᵀ = bᵀ`.
    let is_right_side = !call.attr_or("left_side", false)?;
    let flips = transposes != is_right_side;
    let mut matrix = transposed_if(flips, real_input(call, 0)?)?;
    if conjugates {
        matrix = math::unary(Unary::Conj, &matrix)?;
    }
    let lower = call.attr_or("lower", false)? != flips;
    let triangle = Triangle { lower, adjoint: false, unit_diagonal: call.attr_or("unit_diagonal", false)? };
    let solution = linalg::triangular_solve(&matrix, &transposed_if(is_right_side, real_input(call, 1)?)?, triangle)?;
    stored_result(call, transposed_if(is_right_side, solution)?)
}

fn fft(call: &mut Call) -> Result<Outputs> {
    let (input, lengths) = (call.input(0)?, list(call, "fft_length")?);
    one(match call.attr("fft_type")? {
        "FFT" => linalg::fft(input, &lengths, false)?,
        "IFFT" => linalg::fft(input, &lengths, true)?,
        "RFFT" => linalg::rfft(input, &lengths)?,
        "IRFFT" => linalg::irfft(input, &lengths)?,
        other => bail!("the transform {other:?} is not known"),
    })
}
