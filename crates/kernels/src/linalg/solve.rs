//! Triangular factors, and what follows from them: determinants, inverses and solutions.

use anyhow::{Result, ensure};

use super::matrix::{Matrix, for_batch, layout, map_batch, square_size};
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
    let (size, forward) = (matrix.rows, triangle.lower != triangle.adjoint);
    for row in (0..size).map(|step| if forward { step } else { size - 1 - step }) {
        Job::current().check()?;
        for solved in if forward { 0..row } else { row + 1..size } {
            subtract_row(right, row, solved, element(row, solved), 0);
        }
        let pivot = if triangle.unit_diagonal { Complex64::ONE } else { element(row, row) };
        (0..right.columns).for_each(|column| right[(row, column)] = quotient(right[(row, column)], pivot));
    }
    Ok(())
}

/// A real divisor is used as such, so that a real matrix gives infinities where real arithmetic does.
fn quotient(dividend: Complex64, divisor: Complex64) -> Complex64 {
    if divisor.im == 0.0 { dividend / divisor.re } else { dividend.fdiv(divisor) }
}

fn subtract_row(matrix: &mut Matrix, target: usize, source: usize, factor: Complex64, first_column: usize) {
    for column in first_column..matrix.columns {
        let scaled = factor * matrix[(source, column)];
        matrix[(target, column)] -= scaled;
    }
}

/// `L` and `U` in one matrix, by elimination with row pivoting.
struct Factors {
    packed: Matrix,
    /// The original place of each row.
    order: Vec<usize>,
    /// Of the permutation.
    sign: f64,
}

impl Factors {
    fn new(mut packed: Matrix) -> Result<Factors> {
        let size = packed.rows;
        let (mut order, mut sign): (Vec<usize>, _) = ((0..size).collect(), 1.0);
        for step in 0..size {
            Job::current().check()?;
            let size_at = |row: usize| packed[(row, step)].norm();
            let best = (step..size).fold(step, |best, row| if size_at(row) > size_at(best) { row } else { best });
            if best != step {
                (0..size).for_each(|column| packed.elements.swap(step * size + column, best * size + column));
                order.swap(step, best);
                sign = -sign;
            }
            let pivot = packed[(step, step)];
            for row in (step + 1..size).filter(|_| pivot != Complex64::ZERO) {
                let factor = quotient(packed[(row, step)], pivot);
                packed[(row, step)] = factor;
                subtract_row(&mut packed, row, step, factor, step + 1);
            }
        }
        Ok(Factors { packed, order, sign })
    }

    fn pivots(&self) -> impl Iterator<Item = Complex64> {
        (0..self.packed.rows).map(|step| self.packed[(step, step)])
    }

    fn invertible(self) -> Result<Factors> {
        ensure!(self.pivots().all(|pivot| pivot != Complex64::ZERO), "the matrix is not invertible");
        Ok(self)
    }
}

fn solve_one(matrix: &Matrix, adjoint: bool, right: &Matrix) -> Result<Matrix> {
    let factors = Factors::new(if adjoint { matrix.adjoint()? } else { matrix.clone() })?.invertible()?;
    let mut solution = Matrix::from_fn(right.rows, right.columns, &|row, column| right[(factors.order[row], column)])?;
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
    map_batch(&[matrix, right], &solution_shape(matrix, right)?, &|pair| solve_one(&pair[0], adjoint, &pair[1]))
}

pub fn inverse(input: &Tensor, adjoint: bool) -> Result<Tensor> {
    let size = square_size(input)?;
    map_batch(&[input], &[size, size], &|one| solve_one(&one[0], adjoint, &Matrix::identity(size, size)?))
}

/// Solves `matrix · x = right`. The batch axes broadcast.
pub fn triangular_solve(matrix: &Tensor, right: &Tensor, triangle: Triangle) -> Result<Tensor> {
    let shape = solution_shape(matrix, right)?;
    let batch = broadcast_shapes(layout(matrix)?.0, layout(right)?.0)?;
    let spread = |input: &Tensor| broadcast_to(input, &[&batch, &input.shape()[input.rank() - 2..]].concat());
    map_batch(&[&spread(matrix)?, &spread(right)?], &shape, &|mut pair| {
        let mut solution = pair.remove(1);
        substitute(&pair[0], triangle, &mut solution)?;
        Ok(solution)
    })
}

/// `L` and `U` packed in one matrix, and the original place of each row as `i64`.
pub fn lu(input: &Tensor) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    for_batch(&[input], &[(input.dtype(), &[size, size]), (DType::I64, &[size])], &|mut one| {
        let Factors { packed, order, .. } = Factors::new(one.remove(0))?.invertible()?;
        Ok(vec![packed.elements, order.into_iter().map(|row| (row as f64).into()).collect()])
    })
}

pub fn determinant(input: &Tensor) -> Result<Tensor> {
    square_size(input)?;
    map_batch(&[input], &[], &|mut one| {
        let factors = Factors::new(one.remove(0))?;
        Matrix::from_fn(1, 1, &|_, _| factors.pivots().product::<Complex64>() * factors.sign)
    })
}

/// The determinant's sign, and the logarithm of its size.
pub fn log_determinant(input: &Tensor) -> Result<Vec<Tensor>> {
    square_size(input)?;
    for_batch(&[input], &[(input.dtype(), &[]), (input.dtype(), &[])], &|mut one| {
        let factors = Factors::new(one.remove(0))?;
        let direction = |pivot: Complex64| if pivot == Complex64::ZERO { pivot } else { pivot / pivot.norm() };
        let sign = factors.pivots().map(direction).product::<Complex64>() * factors.sign;
        Ok(vec![vec![sign], vec![factors.pivots().map(|pivot| pivot.norm().ln()).sum::<f64>().into()]])
    })
}

/// The lower factor, from the lower half. It is NaN if the matrix is not positive definite.
pub fn cholesky(input: &Tensor) -> Result<Tensor> {
    let size = square_size(input)?;
    let lower_half = |element: &dyn Fn(usize, usize) -> Complex64| {
        Matrix::from_fn(size, size, &|row, column| if column <= row { element(row, column) } else { Complex64::ZERO })
    };
    map_batch(&[input], &[size, size], &|one| {
        let mut factor = lower_half(&|row, column| one[0][(row, column)])?;
        for row in 0..size {
            Job::current().check()?;
            for column in 0..=row {
                let known = factor.row(row)[..column].iter().zip(factor.row(column)).map(|(a, b)| a * b.conj());
                let rest = factor[(row, column)] - known.sum::<Complex64>();
                factor[(row, column)] = match column == row {
                    true if rest.re <= 0.0 => return lower_half(&|_, _| Complex64::new(f64::NAN, 0.0)),
                    true => rest.re.sqrt().into(),
                    false => rest / factor[(column, column)].re,
                };
            }
        }
        Ok(factor)
    })
}
