//! One small dense matrix, and running a function over a batch of them.

use std::ops::{Index, IndexMut};

use anyhow::{Result, bail, ensure};

use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Complex64, DType, Tensor, alloc};

#[derive(Clone)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub elements: Vec<Complex64>,
}

impl Index<(usize, usize)> for Matrix {
    type Output = Complex64;
    fn index(&self, (row, column): (usize, usize)) -> &Complex64 {
        &self.elements[row * self.columns + column]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut Complex64 {
        &mut self.elements[row * self.columns + column]
    }
}

impl Matrix {
    pub fn from_fn(rows: usize, columns: usize, element: &dyn Fn(usize, usize) -> Complex64) -> Result<Matrix> {
        let count = alloc::element_count(&[rows, columns])?;
        let elements = alloc::collect((0..count).map(|at| element(at / columns, at % columns)))?;
        Ok(Matrix { rows, columns, elements })
    }

    pub fn identity(rows: usize, columns: usize) -> Result<Matrix> {
        Matrix::from_fn(rows, columns, &|row, column| f64::from(row == column).into())
    }

    pub fn adjoint(&self) -> Result<Matrix> {
        Matrix::from_fn(self.columns, self.rows, &|row, column| self[(column, row)].conj())
    }

    /// The Hermitian matrix that has the same lower half.
    pub fn mirrored(&self) -> Result<Matrix> {
        Matrix::from_fn(self.rows, self.columns, &|row, column| match row.cmp(&column) {
            std::cmp::Ordering::Less => self[(column, row)].conj(),
            std::cmp::Ordering::Equal => self[(row, row)].re.into(),
            std::cmp::Ordering::Greater => self[(row, column)],
        })
    }

    /// With the rows and the columns in the opposite order, which exchanges the upper and the lower half.
    pub fn reversed(mut self) -> Matrix {
        self.elements.reverse();
        self
    }

    pub fn row(&self, row: usize) -> &[Complex64] {
        &self.elements[row * self.columns..][..self.columns]
    }

    /// The elements of `column`, from `first_row` down.
    pub fn column(&self, column: usize, first_row: usize) -> impl Iterator<Item = Complex64> {
        (first_row..self.rows).map(move |row| self[(row, column)])
    }

    pub fn diagonal(&self) -> impl Iterator<Item = Complex64> {
        (0..self.rows.min(self.columns)).map(|at| self[(at, at)])
    }

    pub fn swap_rows(&mut self, a: usize, b: usize) {
        for column in 0..self.columns {
            self.elements.swap(a * self.columns + column, b * self.columns + column);
        }
    }

    pub fn swap_columns(&mut self, a: usize, b: usize) {
        for row in self.elements.chunks_exact_mut(self.columns) {
            row.swap(a, b);
        }
    }

    pub fn norm(&self) -> f64 {
        norm(self.elements.iter().copied())
    }

    pub fn times(&self, other: &Matrix) -> Result<Matrix> {
        let mut product = Matrix::from_fn(self.rows, other.columns, &|_, _| Complex64::ZERO)?;
        for (row, sums) in product.elements.chunks_exact_mut(other.columns.max(1)).enumerate() {
            Job::current().check()?;
            for (inner, factor) in self.row(row).iter().enumerate() {
                for (sum, element) in sums.iter_mut().zip(other.row(inner)) {
                    *sum += factor * element;
                }
            }
        }
        Ok(product)
    }
}

/// The Euclidean norm, without squares that could overflow.
pub fn norm(values: impl Iterator<Item = Complex64>) -> f64 {
    values.fold(0.0, |norm, value| value.norm().hypot(norm))
}

/// The first of the `candidates` with the greatest `size`. There must be one.
pub fn first_greatest(candidates: std::ops::Range<usize>, size: impl Fn(usize) -> f64) -> usize {
    let mut best = (candidates.start, size(candidates.start));
    for candidate in candidates {
        let its_size = size(candidate);
        if its_size > best.1 {
            best = (candidate, its_size);
        }
    }
    best.0
}

/// Positions as the elements of a result, counted from `first`.
pub fn numbered(positions: &[usize], first: usize) -> Vec<Complex64> {
    positions.iter().map(|position| ((position + first) as f64).into()).collect()
}

/// The distance from 1 to the next number of a real or complex type of single or double precision.
pub fn epsilon(dtype: DType) -> f64 {
    if matches!(dtype, DType::F64 | DType::C128) { f64::EPSILON } else { f32::EPSILON.into() }
}

/// The batch axes of a tensor of matrices, and their rows and columns.
pub fn layout(input: &Tensor) -> Result<(&[usize], usize, usize)> {
    let is_inexact = input.dtype().is_float() || input.dtype().is_complex();
    match input.shape() {
        [batch @ .., rows, columns] if is_inexact => Ok((batch, *rows, *columns)),
        _ => bail!("expected real or complex matrices, got {}", input.summary()),
    }
}

pub fn square_size(input: &Tensor) -> Result<usize> {
    let (_, rows, columns) = layout(input)?;
    ensure!(rows == columns, "expected square matrices, got {}", input.summary());
    Ok(rows)
}

/// A batch of vectors as matrices of one row.
pub fn as_rows(vectors: &Tensor) -> Result<Tensor> {
    crate::array::expand_dims(vectors, -2)
}

/// From the inputs' matrices to the elements of each result. With no results at all, each is filled with NaN.
type PerMatrix<'a, const N: usize> = &'a dyn Fn([Matrix; N]) -> Result<Vec<Vec<Complex64>>>;

/// Calls `work` at each position of the inputs' common batch. `results` gives the type and the last axes of each result.
pub fn for_batch<const N: usize>(
    inputs: [&Tensor; N],
    results: &[(DType, &[usize])],
    work: PerMatrix<N>,
) -> Result<Vec<Tensor>> {
    let first = inputs[0];
    let (batch, ..) = layout(first)?;
    let mut operands = Vec::new();
    for input in inputs {
        let (its_batch, rows, columns) = layout(input)?;
        let suits = its_batch == batch && input.dtype() == first.dtype();
        ensure!(suits, "{} and {} differ in type or batch", first.summary(), input.summary());
        operands.push((rows, columns, input.values::<Complex64>()?));
    }
    let shapes: Vec<_> = results.iter().map(|&(_, last_axes)| [batch, last_axes].concat()).collect();
    let mut outputs: Vec<Vec<Complex64>> = Vec::new();
    for shape in &shapes {
        outputs.push(alloc::with_capacity(alloc::element_count(shape)?)?);
    }
    // A batch of empty results can be longer than any loop should be.
    let count = if shapes.iter().all(|shape| shape.contains(&0)) { 0 } else { batch.iter().product() };
    for position in 0..count {
        Job::current().check()?;
        let parts = work(std::array::from_fn(|index| {
            let (rows, columns, ref values) = operands[index];
            Matrix { rows, columns, elements: values[position * rows * columns..][..rows * columns].to_vec() }
        }))?;
        for (index, (output, (_, last_axes))) in outputs.iter_mut().zip(results).enumerate() {
            match parts.get(index) {
                Some(part) => output.extend(part),
                None => output.extend(vec![Complex64::new(f64::NAN, f64::NAN); last_axes.iter().product()]),
            }
        }
    }
    let tensors = outputs.into_iter().zip(&shapes).zip(results);
    tensors.map(|((output, shape), &(dtype, _))| Tensor::new(shape, output)?.cast(dtype)).collect()
}

/// As `for_batch`, for one result of the first input's type.
pub fn map_batch<const N: usize>(
    inputs: [&Tensor; N],
    last_axes: &[usize],
    work: &dyn Fn([Matrix; N]) -> Result<Matrix>,
) -> Result<Tensor> {
    let results = [(inputs[0].dtype(), last_axes)];
    Ok(for_batch(inputs, &results, &|matrices| Ok(vec![work(matrices)?.elements]))?.remove(0))
}
