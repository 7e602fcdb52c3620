//! Decompositions, solvers and Fourier transforms, of the matrices or signals in a tensor's last axes.
//!
//! All compute in double-precision complex numbers, and round to the operand's type at the end.

mod fourier;
mod matrix;
mod orthogonal;
mod solve;
#[cfg(test)]
mod tests;

pub use fourier::{fft, irfft, rfft};
pub use orthogonal::{eigh, least_squares, qr, svd};
pub use solve::{Triangle, cholesky, determinant, inverse, log_determinant, lu, solve, triangular_solve};
