//! Triangular factors, and what follows from them: determinants, inverses and solutions.

use anyhow::{Result, ensure};

use super::matrix::{Matrix, first_greatest, for_batch, layout, map_batch, numbered, square_size};
use crate::array::{broadcast_shapes, broadcast_to};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Complex64, DType, Tensor};

/// Which half of a matrix is read, and how.
#[derive(Clone, Copy, Default, Debug)]
pub struct Triangle {
    pub lower: bool,
    /// Solves with the conjugate transpose of that half.
    pub adjoint: bool,
    /// The diagonal is not read, and counts as ones.
    pub unit_diagonal: bool,
}

/// Replaces `right` with the solution of `matrix · x = right`.
fn substitute(matrix: &Matrix, triangle: Triangle, right: &mut Matrix) -> Result<()> {
    let element = |row, column| if triangle.adjoint { matrix[(column, row)].conj() } else { matrix[(row, column)] };
    let size = matrix.rows;
    let is_forward = triangle.lower != triangle.adjoint;
    for step in 0..size {
        Job::current().check()?;
        let row = if is_forward { step } else { size - 1 - step };
        let solved_rows = if is_forward { 0..row } else { row + 1..size };
        for solved in solved_rows {
            subtract_row(right, row, solved, element(row, solved), 0);
        }
        if !triangle.unit_diagonal {
            divide_row(right, row, element(row, row));
        }
    }
    Ok(())
}

// Real numbers are divided and multiplied as such. Otherwise an infinity would meet a zero imaginary part, and give NaN.

pub(super) fn quotient(a: Complex64, b: Complex64) -> Complex64 {
    if a.im == 0.0 && b.im == 0.0 { (a.re / b.re).into() } else { a.fdiv(b) }
}

fn product(a: Complex64, b: Complex64) -> Complex64 {
    if a.im == 0.0 && b.im == 0.0 { (a.re * b.re).into() } else { a * b }
}

pub(super) fn divide_row(matrix: &mut Matrix, row: usize, divisor: Complex64) {
    for column in 0..matrix.columns {
        matrix[(row, column)] = quotient(matrix[(row, column)], divisor);
    }
}

pub(super) fn subtract_row(matrix: &mut Matrix, target: usize, source: usize, factor: Complex64, first_column: usize) {
    for column in first_column..matrix.columns {
        let scaled = product(factor, matrix[(source, column)]);
        matrix[(target, column)] -= scaled;
    }
}

/// `L` and `U` in one matrix, by elimination with row pivoting.
struct Factors {
    packed: Matrix,
    /// At each step, the row that changed places with that step's own.
    swaps: Vec<usize>,
}

impl Factors {
    fn new(matrix: Matrix) -> Result<Factors> {
        Factors::pivoting_by(matrix, Complex64::norm)
    }

    fn pivoting_by(mut packed: Matrix, size: fn(Complex64) -> f64) -> Result<Factors> {
        let mut swaps = Vec::new();
        for step in 0..packed.rows.min(packed.columns) {
            Job::current().check()?;
            let best = first_greatest(step..packed.rows, |row| size(packed[(row, step)]));
            packed.swap_rows(step, best);
            swaps.push(best);
            let pivot = packed[(step, step)];
            if pivot == Complex64::ZERO {
                continue;
            }
            for row in step + 1..packed.rows {
                let factor = quotient(packed[(row, step)], pivot);
                packed[(row, step)] = factor;
                subtract_row(&mut packed, row, step, factor, step + 1);
            }
        }
        Ok(Factors { packed, swaps })
    }

    /// The original place of each row of a square matrix.
    fn order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.swaps.len()).collect();
        for (step, &other) in self.swaps.iter().enumerate() {
            order.swap(step, other);
        }
        order
    }

    /// The determinant of the permutation.
    fn sign(&self) -> f64 {
        self.swaps.iter().enumerate().map(|(step, &other)| if step == other { 1.0 } else { -1.0 }).product()
    }

    fn invertible(self) -> Result<Factors> {
        ensure!(self.packed.diagonal().all(|pivot| pivot != Complex64::ZERO), "the matrix is not invertible");
        Ok(self)
    }
}

fn solve_one(matrix: Matrix, adjoint: bool, right: &Matrix) -> Result<Matrix> {
    let factors = Factors::new(if adjoint { matrix.adjoint()? } else { matrix })?.invertible()?;
    let order = factors.order();
    let mut solution = Matrix::from_fn(right.rows, right.columns, &|row, column| right[(order[row], column)])?;
    substitute(&factors.packed, Triangle { lower: true, adjoint: false, unit_diagonal: true }, &mut solution)?;
    substitute(&factors.packed, Triangle::default(), &mut solution)?;
    Ok(solution)
}

fn solution_shape(matrix: &Tensor, right: &Tensor) -> Result<[usize; 2]> {
    let (_, rows, columns) = layout(right)?;
    ensure!(square_size(matrix)? == rows, "{} and {} differ in rows", matrix.summary(), right.summary());
    Ok([rows, columns])
}

pub fn solve(matrix: &Tensor, right: &Tensor, adjoint: bool) -> Result<Tensor> {
    map_batch([matrix, right], &solution_shape(matrix, right)?, &|[matrix, right]| solve_one(matrix, adjoint, &right))
}

pub fn inverse(input: &Tensor, adjoint: bool) -> Result<Tensor> {
    let size = square_size(input)?;
    map_batch([input], &[size, size], &|[matrix]| solve_one(matrix, adjoint, &Matrix::identity(size, size)?))
}

/// Solves `matrix · x = right`. The batch axes broadcast.
pub fn triangular_solve(matrix: &Tensor, right: &Tensor, triangle: Triangle) -> Result<Tensor> {
    let [rows, columns] = solution_shape(matrix, right)?;
    let batch = broadcast_shapes(layout(matrix)?.0, layout(right)?.0)?;
    let matrix = broadcast_to(matrix, &[&batch[..], &[rows, rows]].concat())?;
    let right = broadcast_to(right, &[&batch[..], &[rows, columns]].concat())?;
    map_batch([&matrix, &right], &[rows, columns], &|[matrix, mut solution]| {
        substitute(&matrix, triangle, &mut solution)?;
        Ok(solution)
    })
}

/// Of an invertible matrix: `L` and `U` packed in one, and the original place of each row as `i64`.
pub fn lu(input: &Tensor) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    for_batch([input], &[(input.dtype(), &[size, size]), (DType::I64, &[size])], &|[matrix]| {
        let factors = Factors::new(matrix)?.invertible()?;
        let order = numbered(&factors.order(), 0);
        Ok(vec![factors.packed.elements, order])
    })
}

/// Of any matrix, as LAPACK's `getrf` gives them: `L` and `U` packed in one, the row that each step swapped in, and
/// the first step whose pivot is zero. Rows and steps count from 1, and 0 means none.
pub fn packed_lu(input: &Tensor) -> Result<Vec<Tensor>> {
    let (_, rows, columns) = layout(input)?;
    let results = [(input.dtype(), &[rows, columns][..]), (DType::I32, &[rows.min(columns)]), (DType::I32, &[])];
    for_batch([input], &results, &|[matrix]| {
        let Factors { packed, swaps } = Factors::pivoting_by(matrix, |element| element.l1_norm())?;
        let singular_at = packed.diagonal().position(|pivot| pivot == Complex64::ZERO).map_or(0, |step| step + 1);
        Ok(vec![packed.elements, numbered(&swaps, 1), numbered(&[singular_at], 0)])
    })
}

pub fn determinant(input: &Tensor) -> Result<Tensor> {
    square_size(input)?;
    map_batch([input], &[], &|[matrix]| {
        let factors = Factors::new(matrix)?;
        Matrix::from_fn(1, 1, &|_, _| factors.packed.diagonal().fold(factors.sign().into(), product))
    })
}

/// The determinant's sign, and the logarithm of its size.
pub fn log_determinant(input: &Tensor) -> Result<Vec<Tensor>> {
    square_size(input)?;
    for_batch([input], &[(input.dtype(), &[]), (input.dtype(), &[])], &|[matrix]| {
        let factors = Factors::new(matrix)?;
        let mut sign = Complex64::from(factors.sign());
        let mut logarithm = 0.0;
        for pivot in factors.packed.diagonal() {
            sign *= if pivot == Complex64::ZERO { pivot } else { pivot / pivot.norm() };
            logarithm += pivot.norm().ln();
        }
        Ok(vec![vec![sign], vec![logarithm.into()]])
    })
}

/// The lower factor, from the lower half. It is NaN if the matrix is not positive definite.
pub fn cholesky(input: &Tensor) -> Result<Tensor> {
    let size = square_size(input)?;
    map_batch([input], &[size, size], &|[matrix]| {
        let mut factor = Matrix::from_fn(size, size, &|_, _| Complex64::ZERO)?;
        for row in 0..size {
            Job::current().check()?;
            for column in 0..=row {
                let known = factor.row(row)[..column].iter().zip(factor.row(column)).map(|(a, b)| a * b.conj());
                let rest = matrix[(row, column)] - known.sum::<Complex64>();
                if column < row {
                    factor[(row, column)] = rest / factor[(column, column)].re;
                } else if rest.re <= 0.0 {
                    let lower_nan = |row, column| if column <= row { f64::NAN.into() } else { Complex64::ZERO };
                    return Matrix::from_fn(size, size, &lower_nan);
                } else {
                    factor[(row, column)] = rest.re.sqrt().into();
                }
            }
        }
        Ok(factor)
    })
}
