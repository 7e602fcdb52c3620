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
    stored_result(call, triangular_factor(&real_input(call, 0)?, call.attr_or("lower", false)?)?)
}

/// The Cholesky factor in one half, from that half of `input`.
pub fn triangular_factor(input: &Tensor, lower: bool) -> Result<Tensor> {
    if lower { linalg::cholesky(input) } else { transpose_matrices(&linalg::cholesky(&transpose_matrices(input)?)?) }
}

pub fn adjoint(matrices: &Tensor) -> Result<Tensor> {
    math::unary(Unary::Conj, &transpose_matrices(matrices)?)
}

/// How a triangular matrix `a` enters a system with the right side `b`.
pub struct System {
    /// `a · x = b`, and otherwise `x · a = b`.
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transposed: bool,
    pub conjugated: bool,
}

impl System {
    pub fn solve(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        if !self.left_side {
            // `x · a = b` is `aᵀ · xᵀ = bᵀ`.
            let flipped = System { left_side: true, transposed: !self.transposed, ..*self };
            return transpose_matrices(&flipped.solve(a, &transpose_matrices(b)?)?);
        }
        // The kernel transposes and conjugates only together.
        let a = if self.transposed == self.conjugated { a.clone() } else { math::unary(Unary::Conj, a)? };
        let triangle = Triangle { lower: self.lower, adjoint: self.transposed, unit_diagonal: self.unit_diagonal };
        linalg::triangular_solve(&a, b, triangle)
    }
}

fn triangular_solve(call: &mut Call) -> Result<Outputs> {
    let form = call.attr("transpose_a")?;
    if !matches!(form, "NO_TRANSPOSE" | "TRANSPOSE" | "ADJOINT") {
        bail!("transpose_a is {form:?}, which is not known");
    }
    let system = System {
        left_side: call.attr_or("left_side", false)?,
        lower: call.attr_or("lower", false)?,
        unit_diagonal: call.attr_or("unit_diagonal", false)?,
        transposed: form != "NO_TRANSPOSE",
        conjugated: form == "ADJOINT",
    };
    stored_result(call, system.solve(&real_input(call, 0)?, &real_input(call, 1)?)?)
}

fn fft(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let lengths = list(call, "fft_length")?;
    one(match call.attr("fft_type")? {
        "FFT" => linalg::fft(input, &lengths, false)?,
        "IFFT" => linalg::fft(input, &lengths, true)?,
        "RFFT" => linalg::rfft(input, &lengths)?,
        "IRFFT" => linalg::irfft(input, &lengths)?,
        other => bail!("the transform {other:?} is not known"),
    })
}
