//! Decompositions by reflections and rotations.
//!
//! An eigenvector or a singular vector is defined only up to a unit factor, so another library's may differ in sign.

use anyhow::{Result, bail, ensure};

use super::matrix::{Matrix, for_batch, layout, map_batch, square_size};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Complex64, Tensor};

/// Jacobi's method converges quadratically, and needs about ten.
const MOST_SWEEPS: usize = 100;

fn norm_squared(values: &[Complex64]) -> f64 {
    values.iter().map(Complex64::norm_sqr).sum()
}

/// Multiplies the rows from `first` on by `I - scale · v · vᴴ`.
fn reflect(matrix: &mut Matrix, first: usize, v: &[Complex64], scale: Complex64) {
    for column in 0..matrix.columns {
        let along: Complex64 = v.iter().zip(first..).map(|(v, row)| v.conj() * matrix[(row, column)]).sum();
        v.iter().zip(first..).for_each(|(v, row)| matrix[(row, column)] -= scale * along * v);
    }
}

/// `Q` with `width` columns, and `R` with as many rows. The signs are LAPACK's.
fn householder(mut r: Matrix, width: usize) -> Result<(Matrix, Matrix)> {
    let mut reflections = Vec::new();
    for step in 0..r.rows.min(r.columns) {
        Job::current().check()?;
        let mut v: Vec<Complex64> = (step..r.rows).map(|row| r[(row, step)]).collect();
        let head = v[0];
        if norm_squared(&v[1..]) == 0.0 && head.im == 0.0 {
            continue;
        }
        let target = norm_squared(&v).sqrt() * if head.re >= 0.0 { -1.0 } else { 1.0 };
        v[0] -= target;
        let scale = -(v[0] * target).finv();
        reflect(&mut r, step, &v, scale);
        reflections.push((step, v, scale.conj()));
    }
    let mut q = Matrix::identity(r.rows, width)?;
    for (step, v, scale) in reflections.into_iter().rev() {
        Job::current().check()?;
        reflect(&mut q, step, &v, scale);
    }
    let upper = |row, column| if row <= column { r[(row, column)] } else { Complex64::ZERO };
    Ok((q, Matrix::from_fn(width, r.columns, &upper)?))
}

pub fn qr(input: &Tensor, full: bool) -> Result<Vec<Tensor>> {
    let (_, rows, columns) = layout(input)?;
    let (dtype, width) = (input.dtype(), if full { rows } else { rows.min(columns) });
    for_batch(&[input], &[(dtype, &[rows, width]), (dtype, &[width, columns])], &|mut one| {
        let (q, r) = householder(one.remove(0), width)?;
        Ok(vec![q.elements, r.elements])
    })
}

/// The plane rotation that makes the Hermitian matrix `[[first, off], [.., second]]` diagonal.
#[derive(Clone, Copy)]
struct Rotation {
    cos: f64,
    sin: Complex64,
}

impl Rotation {
    /// `None` if `off` is already negligible beside `scale`.
    fn new(first: f64, second: f64, off: Complex64, scale: f64) -> Option<Rotation> {
        let size = off.norm();
        let ratio = (second - first) / (2.0 * size);
        let tan = ratio.signum() / (ratio.abs() + ratio.hypot(1.0));
        let cos = 1.0 / tan.hypot(1.0);
        (size > 8.0 * f64::EPSILON * scale).then(|| Rotation { cos, sin: off / size * tan * cos })
    }

    fn apply(self, matrix: &mut Matrix, positions: impl Iterator<Item = [(usize, usize); 2]>) {
        for [left, right] in positions {
            let (x, y) = (matrix[left], matrix[right]);
            (matrix[left], matrix[right]) = (x * self.cos - y * self.sin.conj(), x * self.sin + y * self.cos);
        }
    }

    fn turn_columns(self, matrix: &mut Matrix, p: usize, q: usize) {
        self.apply(matrix, (0..matrix.rows).map(|row| [(row, p), (row, q)]));
    }

    fn turn_rows(self, matrix: &mut Matrix, p: usize, q: usize) {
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

fn frobenius_norm(matrix: &Matrix) -> Result<f64> {
    let norm = norm_squared(&matrix.elements).sqrt();
    ensure!(norm.is_finite(), "a matrix that holds NaN or infinity cannot be decomposed");
    Ok(norm)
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
    let (dtype, size) = (input.dtype(), square_size(input)?);
    for_batch(&[input], &[(dtype, &[size]), (dtype, &[size, size])], &|one| {
        let mirrored = |row, column| if row >= column { one[0][(row, column)] } else { one[0][(column, row)].conj() };
        let mut matrix = Matrix::from_fn(size, size, &mirrored)?;
        let scale = frobenius_norm(&matrix)?;
        let vectors = sweep(size, &mut |p, q| {
            let rotation = Rotation::new(matrix[(p, p)].re, matrix[(q, q)].re, matrix[(p, q)], scale)?;
            rotation.turn_columns(&mut matrix, p, q);
            rotation.turn_rows(&mut matrix, p, q);
            Some(rotation)
        })?;
        let values: Vec<f64> = (0..size).map(|at| matrix[(at, at)].re).collect();
        let order = ascending_order(&values);
        Ok(vec![order.iter().map(|&at| values[at].into()).collect(), columns_in_order(&vectors, &order)?.elements])
    })
}

/// `s`, `U` and `V`, with `matrix = U · diag(s) · Vᴴ` and `s` descending.
fn decompose(mut matrix: Matrix, full: bool) -> Result<(Vec<Complex64>, Matrix, Matrix)> {
    let (rows, columns) = (matrix.rows, matrix.columns);
    if rows < columns {
        return decompose(matrix.adjoint()?, full).map(|(values, u, v)| (values, v, u));
    }
    let negligible = (frobenius_norm(&matrix)? * f64::EPSILON).powi(2) / f64::EPSILON;
    let dot =
        |matrix: &Matrix, p, q| (0..rows).map(|row| matrix[(row, p)].conj() * matrix[(row, q)]).sum::<Complex64>();
    let v = sweep(columns, &mut |p, q| {
        let (first, second) = (dot(&matrix, p, p).re, dot(&matrix, q, q).re);
        let rotation =
            Rotation::new(first, second, dot(&matrix, p, q), (first.sqrt() * second.sqrt()).max(negligible))?;
        rotation.turn_columns(&mut matrix, p, q);
        Some(rotation)
    })?;
    let order = ascending_order(&(0..columns).map(|at| -dot(&matrix, at, at).re).collect::<Vec<_>>());
    // The columns are now orthogonal, so `R` is diagonal. `Q` also spans what a singular matrix leaves out.
    let (mut u, r) = householder(columns_in_order(&matrix, &order)?, if full { rows } else { columns })?;
    for column in (0..columns).filter(|&column| r[(column, column)].re < 0.0) {
        (0..rows).for_each(|row| u[(row, column)] *= -1.0);
    }
    Ok(((0..columns).map(|at| r[(at, at)].norm().into()).collect(), u, columns_in_order(&v, &order)?))
}

/// The descending singular values, `U` and `V`.
pub fn svd(input: &Tensor, full: bool) -> Result<Vec<Tensor>> {
    let (dtype, (_, rows, columns)) = (input.dtype(), layout(input)?);
    let rank = rows.min(columns);
    let [u_shape, v_shape] = [rows, columns].map(|size| [size, if full { size } else { rank }]);
    for_batch(&[input], &[(dtype, &[rank]), (dtype, &u_shape), (dtype, &v_shape)], &|mut one| {
        let (values, u, v) = decompose(one.remove(0), full)?;
        Ok(vec![values, u.elements, v.elements])
    })
}

/// The shortest `x` that minimizes `|matrix · x - right|² + ridge · |x|²`.
pub fn least_squares(matrix: &Tensor, right: &Tensor, ridge: f64) -> Result<Tensor> {
    let ((_, rows, columns), (_, right_rows, count)) = (layout(matrix)?, layout(right)?);
    ensure!(rows == right_rows, "{} and {} differ in rows", matrix.summary(), right.summary());
    let is_double = matrix.dtype().bits() == if matrix.dtype().is_complex() { 128 } else { 64 };
    let precision = rows.min(columns) as f64 * if is_double { f64::EPSILON } else { f32::EPSILON.into() };
    map_batch(&[matrix, right], &[columns, count], &|mut pair| {
        let (values, u, v) = decompose(pair.remove(0), false)?;
        let gain = |s: f64| if ridge > 0.0 || s > precision * values[0].re { s / (s * s + ridge) } else { 0.0 };
        let scaled = Matrix::from_fn(v.rows, v.columns, &|row, column| v[(row, column)] * gain(values[column].re))?;
        scaled.times(&u.adjoint()?.times(&pair[0])?)
    })
}
