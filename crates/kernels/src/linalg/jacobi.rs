//! Decompositions by plane rotations. A matrix that holds NaN or infinity gives NaN throughout.
//!
//! An eigenvector or a singular vector is defined only up to a unit factor, so another library's may differ in sign.

use anyhow::{Result, bail, ensure};

use super::householder::q_and_r;
use super::matrix::{Matrix, epsilon, for_batch, layout, square_size};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Complex64, Tensor};

/// Jacobi's method converges quadratically, and needs about ten.
const MOST_SWEEPS: usize = 100;

/// The matrix `[[cos, sin], [-conj(sin), cos]]`.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    cos: f64,
    sin: Complex64,
}

impl Rotation {
    /// The rotation whose first column lies along `(x, y)`.
    pub fn along(x: f64, y: Complex64) -> Rotation {
        let length = y.norm().hypot(x);
        Rotation { cos: x / length, sin: -y.conj() / length }
    }

    /// What makes the Hermitian `[[first, off], [.., second]]` diagonal, unless `off` is negligible beside `scale`.
    fn diagonalizing(first: f64, second: f64, off: Complex64, scale: f64) -> Option<Rotation> {
        let size = off.norm();
        if size <= 8.0 * f64::EPSILON * scale {
            return None;
        }
        let ratio = (second - first) / (2.0 * size);
        let tan = ratio.signum() / (ratio.abs() + ratio.hypot(1.0));
        let cos = 1.0 / tan.hypot(1.0);
        Some(Rotation { cos, sin: off / size * tan * cos })
    }

    fn apply(self, matrix: &mut Matrix, pairs: impl Iterator<Item = [(usize, usize); 2]>) {
        for [left, right] in pairs {
            let x = matrix[left];
            let y = matrix[right];
            matrix[left] = x * self.cos - y * self.sin.conj();
            matrix[right] = x * self.sin + y * self.cos;
        }
    }

    pub fn turn_columns(self, matrix: &mut Matrix, p: usize, q: usize) {
        self.apply(matrix, (0..matrix.rows).map(|row| [(row, p), (row, q)]));
    }

    /// Turns both the columns and the rows, which keeps the eigenvalues.
    pub fn turn_both(self, matrix: &mut Matrix, p: usize, q: usize) {
        self.turn_columns(matrix, p, q);
        let conjugate = Rotation { sin: self.sin.conj(), ..self };
        conjugate.apply(matrix, (0..matrix.columns).map(|column| [(p, column), (q, column)]));
    }
}

/// Offers every pair of columns to `rotate` until none needs it, and gives the product of the rotations.
fn sweep(size: usize, rotate: &mut dyn FnMut(usize, usize) -> Option<Rotation>) -> Result<Matrix> {
    let mut product = Matrix::identity(size, size)?;
    for _ in 0..MOST_SWEEPS {
        let mut settled = true;
        for q in 1..size {
            Job::current().check()?;
            for p in 0..q {
                if let Some(rotation) = rotate(p, q) {
                    rotation.turn_columns(&mut product, p, q);
                    settled = false;
                }
            }
        }
        if settled {
            return Ok(product);
        }
    }
    bail!("the decomposition does not converge")
}

fn ascending_order(keys: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
    order
}

fn columns_in_order(matrix: &Matrix, order: &[usize]) -> Result<Matrix> {
    Matrix::from_fn(matrix.rows, order.len(), &|row, column| matrix[(row, order[column])])
}

/// The ascending eigenvalues, and the eigenvectors as columns, of Hermitian matrices given by their lower half.
pub fn eigh(input: &Tensor) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    for_batch([input], &[(input.dtype(), &[size]), (input.dtype(), &[size, size])], &|[lower]| {
        let mut matrix = lower.mirrored()?;
        let scale = matrix.norm();
        if !scale.is_finite() {
            return Ok(Vec::new());
        }
        let vectors = sweep(size, &mut |p, q| {
            let rotation = Rotation::diagonalizing(matrix[(p, p)].re, matrix[(q, q)].re, matrix[(p, q)], scale)?;
            rotation.turn_both(&mut matrix, p, q);
            Some(rotation)
        })?;
        let values: Vec<f64> = matrix.diagonal().map(|value| value.re).collect();
        let order = ascending_order(&values);
        Ok(vec![order.iter().map(|&at| values[at].into()).collect(), columns_in_order(&vectors, &order)?.elements])
    })
}

fn column_product(matrix: &Matrix, p: usize, q: usize) -> Complex64 {
    matrix.column(p, 0).zip(matrix.column(q, 0)).map(|(a, b)| a.conj() * b).sum()
}

/// `s`, `U` and `V`, with `matrix = U · diag(s) · Vᴴ` and `s` descending. The matrix must be finite.
fn decompose(mut matrix: Matrix, full: bool) -> Result<(Vec<Complex64>, Matrix, Matrix)> {
    let Matrix { rows, columns, .. } = matrix;
    if rows < columns {
        let (values, u, v) = decompose(matrix.adjoint()?, full)?;
        return Ok((values, v, u));
    }
    // At a norm of about 1, the squares below neither overflow nor vanish. A power of two scales exactly.
    let scale = matrix.norm().max(f64::MIN_POSITIVE).log2().floor().exp2();
    for element in &mut matrix.elements {
        *element /= scale;
    }
    let v = sweep(columns, &mut |p, q| {
        let first = column_product(&matrix, p, p).re;
        let second = column_product(&matrix, q, q).re;
        let size = (first.sqrt() * second.sqrt()).max(f64::EPSILON);
        let rotation = Rotation::diagonalizing(first, second, column_product(&matrix, p, q), size)?;
        rotation.turn_columns(&mut matrix, p, q);
        Some(rotation)
    })?;
    let order = ascending_order(&(0..columns).map(|at| -column_product(&matrix, at, at).re).collect::<Vec<_>>());
    // The columns are now orthogonal, so `R` is diagonal. `Q` also spans what a singular matrix leaves out.
    let (mut u, r) = q_and_r(columns_in_order(&matrix, &order)?, if full { rows } else { columns })?;
    for (column, value) in r.diagonal().enumerate() {
        for row in 0..rows {
            u[(row, column)] *= if value.re < 0.0 { -1.0 } else { 1.0 };
        }
    }
    Ok((r.diagonal().map(|value| (value.norm() * scale).into()).collect(), u, columns_in_order(&v, &order)?))
}

/// The descending singular values, `U` and `V`.
pub fn svd(input: &Tensor, full: bool) -> Result<Vec<Tensor>> {
    let (_, rows, columns) = layout(input)?;
    let dtype = input.dtype();
    let rank = rows.min(columns);
    let [u_shape, v_shape] = [rows, columns].map(|size| [size, if full { size } else { rank }]);
    for_batch([input], &[(dtype, &[rank]), (dtype, &u_shape), (dtype, &v_shape)], &|[matrix]| {
        if !matrix.norm().is_finite() {
            return Ok(Vec::new());
        }
        let (values, u, v) = decompose(matrix, full)?;
        Ok(vec![values, u.elements, v.elements])
    })
}

/// The shortest `x` that minimizes `|matrix · x - right|² + ridge · |x|²`.
pub fn least_squares(matrix: &Tensor, right: &Tensor, ridge: f64) -> Result<Tensor> {
    let (_, rows, columns) = layout(matrix)?;
    let (_, right_rows, count) = layout(right)?;
    ensure!(rows == right_rows, "{} and {} differ in rows", matrix.summary(), right.summary());
    let precision = rows.min(columns) as f64 * epsilon(matrix.dtype());
    let solved = for_batch([matrix, right], &[(matrix.dtype(), &[columns, count])], &|[matrix, right]| {
        if !matrix.norm().is_finite() {
            return Ok(Vec::new());
        }
        let (values, u, v) = decompose(matrix, false)?;
        // Without a ridge, a singular value that is only rounding error counts as zero.
        let gain = |s: f64| if ridge > 0.0 || s > precision * values[0].re { s / (s * s + ridge) } else { 0.0 };
        let scaled = Matrix::from_fn(v.rows, v.columns, &|row, column| v[(row, column)] * gain(values[column].re))?;
        Ok(vec![scaled.times(&u.adjoint()?.times(&right)?)?.elements])
    });
    Ok(solved?.remove(0))
}
