//! Decompositions by reflections.
//!
//! In packed form, each reflection's vector takes the place of the zeros that it made, without its leading 1. Its scale
//! is in a vector beside the matrix.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::matrix::{Matrix, as_rows, first_greatest, for_batch, layout, map_batch, norm, numbered, square_size};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Complex64, DType, Tensor};

/// The matrix `I - scale · v · vᴴ`, which acts on the coordinates from `first` on.
#[derive(Clone)]
pub(super) struct Reflection {
    first: usize,
    v: Vec<Complex64>,
    scale: Complex64,
}

impl Reflection {
    /// The reflection whose adjoint turns `x` into a real number followed by zeros, and that number.
    pub fn clearing(first: usize, mut x: Vec<Complex64>) -> (Reflection, Complex64) {
        let head = std::mem::replace(&mut x[0], Complex64::ONE);
        let tail_norm = norm(x[1..].iter().copied());
        if tail_norm == 0.0 && head.im == 0.0 {
            return (Reflection { first, v: x, scale: Complex64::ZERO }, head);
        }
        // The sign opposite to the head's keeps the difference below from cancelling.
        let target = tail_norm.hypot(head.norm()) * if head.re >= 0.0 { -1.0 } else { 1.0 };
        for element in &mut x[1..] {
            *element = element.fdiv(head - target);
        }
        (Reflection { first, v: x, scale: (target - head) / target }, target.into())
    }

    /// Clears `column` below the row `first`, and packs the reflection there. Other columns are left to the caller.
    fn pack(matrix: &mut Matrix, first: usize, column: usize) -> Result<Reflection> {
        Job::current().check()?;
        let (reflection, head) = Reflection::clearing(first, matrix.column(column, first).collect());
        for (row, &element) in (first..).zip(&reflection.v) {
            matrix[(row, column)] = element;
        }
        matrix[(first, column)] = head;
        Ok(reflection)
    }

    fn unpack(packed: &Matrix, step: usize, scale: Complex64) -> Reflection {
        let v = [Complex64::ONE].into_iter().chain(packed.column(step, step + 1)).collect();
        Reflection { first: step, v, scale }
    }

    pub fn adjoint(&self) -> Reflection {
        Reflection { scale: self.scale.conj(), ..self.clone() }
    }

    /// Multiplies these columns of `matrix` from the left.
    pub fn apply_left(&self, matrix: &mut Matrix, columns: Range<usize>) {
        for column in columns {
            let along: Complex64 =
                self.v.iter().zip(self.first..).map(|(v, row)| v.conj() * matrix[(row, column)]).sum();
            for (v, row) in self.v.iter().zip(self.first..) {
                matrix[(row, column)] -= self.scale * along * v;
            }
        }
    }

    /// Multiplies `matrix` from the right.
    pub fn apply_right(&self, matrix: &mut Matrix) {
        for row in matrix.elements.chunks_exact_mut(matrix.columns) {
            let along: Complex64 = row[self.first..].iter().zip(&self.v).map(|(element, v)| element * v).sum();
            for (element, v) in row[self.first..].iter_mut().zip(&self.v) {
                *element -= self.scale * along * v.conj();
            }
        }
    }
}

fn scales(reflections: &[Reflection]) -> Vec<Complex64> {
    reflections.iter().map(|reflection| reflection.scale).collect()
}

/// The first `columns` of the product of `reflections`.
pub(super) fn expand(reflections: &[Reflection], rows: usize, columns: usize) -> Result<Matrix> {
    let mut q = Matrix::identity(rows, columns)?;
    for reflection in reflections.iter().rev() {
        Job::current().check()?;
        reflection.apply_left(&mut q, 0..columns);
    }
    Ok(q)
}

/// Leaves `R` and the packed reflections in `matrix`. With `order`, each step first swaps in the longest column left.
fn triangularize(matrix: &mut Matrix, mut order: Option<&mut [usize]>) -> Result<Vec<Reflection>> {
    let mut reflections = Vec::new();
    for step in 0..matrix.rows.min(matrix.columns) {
        if let Some(order) = &mut order {
            let longest = first_greatest(step..matrix.columns, |column| norm(matrix.column(column, step)));
            matrix.swap_columns(step, longest);
            order.swap(step, longest);
        }
        let reflection = Reflection::pack(matrix, step, step)?;
        reflection.adjoint().apply_left(matrix, step + 1..matrix.columns);
        reflections.push(reflection);
    }
    Ok(reflections)
}

/// `Q` with `width` columns, and `R` with as many rows.
pub(super) fn q_and_r(mut matrix: Matrix, width: usize) -> Result<(Matrix, Matrix)> {
    let q = expand(&triangularize(&mut matrix, None)?, matrix.rows, width)?;
    let upper = |row, column| if row <= column { matrix[(row, column)] } else { Complex64::ZERO };
    Ok((q, Matrix::from_fn(width, matrix.columns, &upper)?))
}

pub fn qr(input: &Tensor, full: bool) -> Result<Vec<Tensor>> {
    let (_, rows, columns) = layout(input)?;
    let width = if full { rows } else { rows.min(columns) };
    for_batch([input], &[(input.dtype(), &[rows, width]), (input.dtype(), &[width, columns])], &|[matrix]| {
        let (q, r) = q_and_r(matrix, width)?;
        Ok(vec![q.elements, r.elements])
    })
}

/// `R` with the packed reflections, their scales, and the original place of each column, counted from 1.
pub fn packed_qr(input: &Tensor, pivoting: bool) -> Result<Vec<Tensor>> {
    let (_, rows, columns) = layout(input)?;
    let dtype = input.dtype();
    let results = [(dtype, &[rows, columns][..]), (dtype, &[rows.min(columns)]), (DType::I32, &[columns])];
    for_batch([input], &results, &|[mut matrix]| {
        let mut order: Vec<usize> = (0..columns).collect();
        let reflections = triangularize(&mut matrix, pivoting.then_some(&mut order))?;
        Ok(vec![matrix.elements, scales(&reflections), numbered(&order, 1)])
    })
}

fn unpack_all(packed: &Matrix, scales: &Matrix) -> Result<Vec<Reflection>> {
    let count = scales.columns;
    ensure!(count <= packed.rows.min(packed.columns), "the matrix cannot hold {count} reflections");
    Ok((0..count).map(|step| Reflection::unpack(packed, step, scales.elements[step])).collect())
}

/// The `Q` of a packed decomposition, in the shape of `packed`.
pub fn expand_q(packed: &Tensor, scales: &Tensor) -> Result<Tensor> {
    let (_, rows, columns) = layout(packed)?;
    map_batch([packed, &as_rows(scales)?], &[rows, columns], &|[packed, scales]| {
        expand(&unpack_all(&packed, &scales)?, rows, columns)
    })
}

/// Multiplies `other` by the `Q` of a packed decomposition, or by its adjoint.
pub fn multiply_by_q(
    packed: &Tensor,
    scales: &Tensor,
    other: &Tensor,
    from_left: bool,
    adjoint: bool,
) -> Result<Tensor> {
    let (_, rows, columns) = layout(other)?;
    let shared = if from_left { rows } else { columns };
    ensure!(layout(packed)?.1 == shared, "the Q of {} cannot multiply {}", packed.summary(), other.summary());
    map_batch([packed, &as_rows(scales)?, other], &[rows, columns], &|[packed, scales, mut product]| {
        let mut reflections = unpack_all(&packed, &scales)?;
        if from_left != adjoint {
            reflections.reverse();
        }
        for reflection in reflections {
            Job::current().check()?;
            let reflection = if adjoint { reflection.adjoint() } else { reflection };
            if from_left {
                reflection.apply_left(&mut product, 0..columns);
            } else {
                reflection.apply_right(&mut product);
            }
        }
        Ok(product)
    })
}

/// Turns `matrix` into a similar one with zeros below its first subdiagonal, and packs the reflections there.
pub(super) fn reduce_to_hessenberg(matrix: &mut Matrix) -> Result<Vec<Reflection>> {
    let mut reflections = Vec::new();
    for first in 1..matrix.rows {
        let reflection = Reflection::pack(matrix, first, first - 1)?;
        reflection.apply_right(matrix);
        reflection.adjoint().apply_left(matrix, first..matrix.columns);
        reflections.push(reflection);
    }
    Ok(reflections)
}

/// The Hessenberg form with its packed reflections, and their scales.
pub fn hessenberg(input: &Tensor) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    for_batch([input], &[(input.dtype(), &[size, size]), (input.dtype(), &[size.saturating_sub(1)])], &|[
        mut matrix,
    ]| {
        let reflections = reduce_to_hessenberg(&mut matrix)?;
        Ok(vec![matrix.elements, scales(&reflections)])
    })
}

/// Of Hermitian matrices given by one half: the packed form in that half, the diagonal of the tridiagonal form, the
/// diagonal next to it, and the scales.
pub fn tridiagonalize(input: &Tensor, lower: bool) -> Result<Vec<Tensor>> {
    let size = square_size(input)?;
    let dtype = input.dtype();
    let steps = [size.saturating_sub(1)];
    for_batch([input], &[(dtype, &[size, size]), (dtype, &[size]), (dtype, &steps), (dtype, &steps)], &|[given]| {
        // The upper half is reduced from its last column, so it is the lower half of the reversed matrix.
        let given = if lower { given } else { given.reversed() };
        let mut reduced = given.mirrored()?;
        let reflections = reduce_to_hessenberg(&mut reduced)?;
        let packed = |row, column| if row >= column { reduced[(row, column)] } else { given[(row, column)] };
        let mut results = vec![
            Matrix::from_fn(size, size, &packed)?.elements,
            reduced.diagonal().collect(),
            (1..size).map(|row| reduced[(row, row - 1)]).collect(),
            scales(&reflections),
        ];
        if !lower {
            for result in &mut results {
                result.reverse();
            }
        }
        Ok(results)
    })
}
