//! Decompositions, solvers and Fourier transforms, of the matrices or signals in a tensor's last axes.
//!
//! All compute in double-precision complex numbers, and round to the operand's type at the end. Where a result is
//! packed or has a sign to choose, it follows LAPACK.

mod fourier;
mod householder;
mod jacobi;
mod matrix;
mod schur;
mod solve;
#[cfg(test)]
mod tests;
mod tridiagonal;

pub use fourier::{fft, irfft, rfft};
pub use householder::{expand_q, hessenberg, multiply_by_q, packed_qr, qr, tridiagonalize};
pub use jacobi::{eigh, least_squares, svd};
pub use schur::{eig, schur};
pub use solve::{Triangle, cholesky, determinant, inverse, log_determinant, lu, packed_lu, solve, triangular_solve};
pub use tridiagonal::tridiagonal_solve;
