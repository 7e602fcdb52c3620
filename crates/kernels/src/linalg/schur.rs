//! Eigenvalues of general matrices, by the QR algorithm. A matrix that holds NaN or infinity gives NaN throughout.
//!
//! The balancing and the shifts are those that LAPACK describes, since they decide the order of the eigenvalues.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::householder::{Reflection, expand, reduce_to_hessenberg};
use super::jacobi::Rotation;
use super::matrix::{Matrix, first_greatest, for_batch, norm, square_size};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Complex64, DType, Tensor};

/// An eigenvalue takes two or three steps as a rule.
const MOST_STEPS: usize = 300;
/// After this many steps without an eigenvalue, an arbitrary shift breaks a possible cycle.
const STEPS_BETWEEN_ARBITRARY_SHIFTS: usize = 10;

/// A matrix as `z · t · zᴴ`, with `z` unitary.
struct Similarity {
    t: Matrix,
    z: Matrix,
    /// A real matrix stays real, so each pair of complex eigenvalues keeps a 2×2 block on the diagonal.
    is_real: bool,
}

impl Similarity {
    fn of(matrix: Matrix, is_real: bool) -> Result<Similarity> {
        Ok(Similarity { z: Matrix::identity(matrix.rows, matrix.rows)?, t: matrix, is_real })
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.t.swap_rows(a, b);
        self.t.swap_columns(a, b);
        self.z.swap_columns(a, b);
    }

    fn rotate(&mut self, rotation: Rotation, first: usize) {
        rotation.turn_both(&mut self.t, first, first + 1);
        rotation.turn_columns(&mut self.z, first, first + 1);
    }

    /// Moves the eigenvalues that zeros already reveal to the two ends of the diagonal, and gives the rest.
    fn isolate(&mut self) -> Range<usize> {
        let mut rest = 0..self.t.rows;
        let is_bare = |rest: &Range<usize>, own: usize, element: &dyn Fn(usize) -> Complex64| {
            rest.clone().all(|other| other == own || element(other) == Complex64::ZERO)
        };
        while let Some(row) = rest.clone().rfind(|&row| is_bare(&rest, row, &|column| self.t[(row, column)])) {
            rest.end -= 1;
            self.swap(row, rest.end);
        }
        while let Some(column) = rest.clone().find(|&column| is_bare(&rest, column, &|row| self.t[(row, column)])) {
            self.swap(column, rest.start);
            rest.start += 1;
        }
        rest
    }

    /// Scales rows and columns of `t` by powers of two until their norms are alike. Gives each column's factor.
    fn balance(&mut self, part: Range<usize>) -> Result<Vec<f64>> {
        let mut factors = vec![1.0; self.t.rows];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            Job::current().check()?;
            for at in part.clone() {
                let column = norm(part.clone().map(|row| self.t[(row, at)]));
                let row = norm(part.clone().map(|column| self.t[(at, column)]));
                let factor = ((row / column).log2() / 2.0).round().exp2();
                if factor.is_normal() && column * factor + row / factor < 0.95 * (column + row) {
                    for other in 0..self.t.rows {
                        self.t[(at, other)] /= factor;
                        self.t[(other, at)] *= factor;
                    }
                    factors[at] *= factor;
                    has_changed = true;
                }
            }
        }
        Ok(factors)
    }

    /// Brings `t` to its Schur form.
    fn triangularize(&mut self) -> Result<()> {
        let size = self.t.rows;
        let reflections = reduce_to_hessenberg(&mut self.t)?;
        self.z = self.z.times(&expand(&reflections, size, size)?)?;
        for row in 2..size {
            self.t.elements[row * size..][..row - 1].fill(Complex64::ZERO);
        }
        let whole_norm = self.t.norm();
        let mut end = size;
        let mut steps = 0;
        while end > 0 {
            Job::current().check()?;
            let start = self.split_off_block(end, whole_norm);
            let is_pair = self.is_real && end - start == 2;
            if is_pair {
                self.standardize_pair(start);
            }
            if is_pair || end - start == 1 {
                end = start;
                steps = 0;
            } else {
                steps += 1;
                ensure!(steps <= MOST_STEPS, "the decomposition does not converge");
                self.step(start..end, self.shift(end - 1, steps));
            }
        }
        Ok(())
    }

    /// Zeroes the last negligible element of the subdiagonal before the row `end`, and gives that element's row.
    fn split_off_block(&mut self, end: usize, whole_norm: f64) -> usize {
        for row in (1..end).rev() {
            let neighbours = self.t[(row - 1, row - 1)].norm() + self.t[(row, row)].norm();
            if self.t[(row, row - 1)].norm() <= f64::EPSILON * neighbours.max(f64::EPSILON * whole_norm) {
                self.t[(row, row - 1)] = Complex64::ZERO;
                return row;
            }
        }
        0
    }

    /// The 2×2 block whose upper left corner is on the diagonal at `first`, row by row.
    fn block(&self, first: usize) -> [Complex64; 4] {
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(row, column)| self.t[(first + row, first + column)])
    }

    /// Wilkinson's: the eigenvalue of the last 2×2 block that is nearer to its last element.
    fn shift(&self, last: usize, steps: usize) -> Complex64 {
        let [a, b, c, d] = self.block(last - 1);
        if steps.is_multiple_of(STEPS_BETWEEN_ARBITRARY_SHIFTS) {
            return d + Complex64::new(0.75, 0.66) * c.norm();
        }
        let half = (a - d) / 2.0;
        let root = (half * half + b * c).sqrt();
        d + if (half + root).norm() < (half - root).norm() { half + root } else { half - root }
    }

    /// One implicit QR step on `part`. A real matrix takes the shift and its conjugate at once, to stay real.
    fn step(&mut self, part: Range<usize>, shift: Complex64) {
        let top = part.start;
        let [a, b, c, d] = self.block(top);
        let first_column = if self.is_real {
            let below = self.t[(top + 2, top + 1)];
            vec![(a - shift).norm_sqr() + b * c, c * (a + d - 2.0 * shift.re), c * below]
        } else {
            vec![a - shift, c]
        };
        let length = first_column.len();
        self.reflect(&Reflection::clearing(top, first_column).0, top);
        // That left a bulge below the subdiagonal, which each further reflection moves down by one.
        for first in top + 1..part.end - 1 {
            let rows = first..part.end.min(first + length);
            let bulge = rows.clone().map(|row| self.t[(row, first - 1)]).collect();
            let (reflection, head) = Reflection::clearing(first, bulge);
            for row in rows {
                self.t[(row, first - 1)] = if row == first { head } else { Complex64::ZERO };
            }
            self.reflect(&reflection, first);
        }
    }

    fn reflect(&mut self, reflection: &Reflection, first_column: usize) {
        let columns = first_column..self.t.columns;
        reflection.adjoint().apply_left(&mut self.t, columns);
        reflection.apply_right(&mut self.t);
        reflection.apply_right(&mut self.z);
    }

    /// Makes a real 2×2 block triangular or, if its eigenvalues are complex, gives it an even diagonal.
    fn standardize_pair(&mut self, first: usize) {
        let [a, b, c, d] = self.block(first).map(|element| element.re);
        let half = (a - d) / 2.0;
        let discriminant = half * half + b * c;
        if discriminant >= 0.0 {
            let along = if b == 0.0 { 0.0 } else { half + discriminant.sqrt().copysign(half) };
            if c != 0.0 {
                self.rotate(Rotation::along(along, c.into()), first);
            }
            self.t[(first + 1, first)] = Complex64::ZERO;
        } else if half != 0.0 {
            let angle = (-2.0 * half / (b + c)).atan() / 2.0;
            self.rotate(Rotation::along(angle.cos(), angle.sin().into()), first);
            for at in [first, first + 1] {
                self.t[(at, at)] = (d + half).into();
            }
            // Rounding may have made the eigenvalues real.
            self.standardize_pair(first);
        }
    }

    /// Makes the blocks of a real Schur form triangular, with the positive imaginary part first.
    fn split_pairs(&mut self) {
        for first in 0..self.t.rows.saturating_sub(1) {
            let [a, b, c, _] = self.block(first).map(|element| element.re);
            if self.is_real && c != 0.0 {
                let imaginary = Complex64::I * b.abs().sqrt() * c.abs().sqrt();
                self.rotate(Rotation::along(b, imaginary), first);
                self.t[(first, first)] = a + imaginary;
                self.t[(first + 1, first)] = Complex64::ZERO;
                self.t[(first + 1, first + 1)] = a - imaginary;
            }
        }
    }
}

/// The eigenvectors of an upper triangular matrix, as columns.
fn triangular_eigenvectors(t: &Matrix) -> Result<Matrix> {
    let mut vectors = Matrix::identity(t.rows, t.rows)?;
    let floor = (t.norm() * f64::EPSILON.powi(2)).max(f64::MIN_POSITIVE);
    for (column, value) in t.diagonal().enumerate() {
        Job::current().check()?;
        // A repeated eigenvalue would divide by zero.
        let least_gap = floor.max(f64::EPSILON * value.norm());
        for row in (0..column).rev() {
            let known: Complex64 = (row + 1..=column).map(|at| t[(row, at)] * vectors[(at, column)]).sum();
            let gap = value - t[(row, row)];
            vectors[(row, column)] = if gap.norm() < least_gap { known / least_gap } else { known.fdiv(gap) };
            let excess = vectors[(row, column)].norm().max(1.0);
            for at in row..=column {
                vectors[(at, column)] /= excess;
            }
        }
    }
    Ok(vectors)
}

/// Gives each eigenvector the norm 1, and a complex one a real greatest element.
fn normalize(vectors: &mut Matrix, values: &[Complex64], is_real: bool) {
    for (column, value) in values.iter().enumerate() {
        if is_real && value.im == 0.0 {
            make_real(vectors, column);
        }
        let length = norm(vectors.column(column, 0));
        let greatest = vectors[(first_greatest(0..vectors.rows, |row| vectors[(row, column)].norm()), column)];
        for row in 0..vectors.rows {
            let element = vectors[(row, column)] / length;
            vectors[(row, column)] = if is_real && value.im == 0.0 {
                element
            } else if is_real && value.im < 0.0 {
                vectors[(row, column - 1)].conj()
            } else {
                element * greatest.conj() / greatest.norm()
            };
        }
    }
}

/// Both parts of a real eigenvalue's vector are eigenvectors. Beside a repeated eigenvalue, either may be the greater.
fn make_real(vectors: &mut Matrix, column: usize) {
    let excess: f64 = vectors.column(column, 0).map(|element| element.re.abs() - element.im.abs()).sum();
    for row in 0..vectors.rows {
        let element = &mut vectors[(row, column)];
        *element = if excess >= 0.0 { element.re } else { element.im }.into();
    }
}

fn complex_dtype(input: &Tensor) -> DType {
    if matches!(input.dtype(), DType::F64 | DType::C128) { DType::C128 } else { DType::C64 }
}

/// The Schur form, the Schur vectors, and the complex eigenvalues.
pub fn schur(input: &Tensor) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    let dtype = input.dtype();
    for_batch([input], &[(dtype, &[size, size]), (dtype, &[size, size]), (complex_dtype(input), &[size])], &|[
        matrix,
    ]| {
        if !matrix.norm().is_finite() {
            return Ok(Vec::new());
        }
        let mut form = Similarity::of(matrix, !dtype.is_complex())?;
        form.isolate();
        form.triangularize()?;
        let mut results = vec![form.t.elements.clone(), form.z.elements.clone()];
        form.split_pairs();
        results.push(form.t.diagonal().collect());
        Ok(results)
    })
}

/// The eigenvalues, and the left and the right eigenvectors as columns. All are complex.
pub fn eig(input: &Tensor) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    let dtype = complex_dtype(input);
    let is_real = !input.dtype().is_complex();
    for_batch([input], &[(dtype, &[size]), (dtype, &[size, size]), (dtype, &[size, size])], &|[matrix]| {
        if !matrix.norm().is_finite() {
            return Ok(Vec::new());
        }
        let mut form = Similarity::of(matrix, is_real)?;
        let rest = form.isolate();
        let factors = form.balance(rest)?;
        // So far `z` only permutes, which takes the factors back to the rows of the input.
        let factors = form.z.times(&Matrix::from_fn(size, 1, &|row, _| factors[row].into())?)?.elements;
        form.triangularize()?;
        form.split_pairs();
        let values: Vec<Complex64> = form.t.diagonal().collect();
        // The left eigenvectors are the right ones of the adjoint, which is upper triangular once reversed.
        let mut left = form.z.times(&triangular_eigenvectors(&form.t.adjoint()?.reversed())?.reversed())?;
        let mut right = form.z.times(&triangular_eigenvectors(&form.t)?)?;
        for (at, (left, right)) in left.elements.iter_mut().zip(&mut right.elements).enumerate() {
            *left /= factors[at / size].re;
            *right *= factors[at / size].re;
        }
        normalize(&mut left, &values, is_real);
        normalize(&mut right, &values, is_real);
        Ok(vec![values, left.elements, right.elements])
    })
}
