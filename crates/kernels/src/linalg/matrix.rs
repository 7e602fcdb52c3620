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
        Ok(Matrix {
            rows,
            columns,
            elements: alloc::collect((0..count).map(|at| element(at / columns, at % columns)))?,
        })
    }

    pub fn identity(rows: usize, columns: usize) -> Result<Matrix> {
        Matrix::from_fn(rows, columns, &|row, column| f64::from(row == column).into())
    }

    pub fn adjoint(&self) -> Result<Matrix> {
        Matrix::from_fn(self.columns, self.rows, &|row, column| self[(column, row)].conj())
    }

    pub fn row(&self, row: usize) -> &[Complex64] {
        &self.elements[row * self.columns..][..self.columns]
    }

    pub fn times(&self, other: &Matrix) -> Result<Matrix> {
        let mut product = Matrix::from_fn(self.rows, other.columns, &|_, _| Complex64::ZERO)?;
        for (row, target) in product.elements.chunks_exact_mut(other.columns.max(1)).enumerate() {
            Job::current().check()?;
            for (inner, factor) in self.row(row).iter().enumerate() {
                target.iter_mut().zip(other.row(inner)).for_each(|(sum, element)| *sum += factor * element);
            }
        }
        Ok(product)
    }
}

/// The batch axes of a tensor of matrices, and their rows and columns.
pub fn layout(input: &Tensor) -> Result<(&[usize], usize, usize)> {
    match input.shape() {
        [batch @ .., rows, columns] if input.dtype().is_float() || input.dtype().is_complex() => {
            Ok((batch, *rows, *columns))
        }
        _ => bail!("expected real or complex matrices, got {}", input.summary()),
    }
}

pub fn square_size(input: &Tensor) -> Result<usize> {
    let (_, rows, columns) = layout(input)?;
    ensure!(rows == columns, "expected square matrices, got {}", input.summary());
    Ok(rows)
}

type PerMatrix<'a> = &'a dyn Fn(Vec<Matrix>) -> Result<Vec<Vec<Complex64>>>;

/// Calls `work` on the matrices at each position of the inputs' common batch. It gives the elements of each result,
/// whose type and last axes `results` states.
pub fn for_batch(inputs: &[&Tensor], results: &[(DType, &[usize])], work: PerMatrix) -> Result<Vec<Tensor>> {
    let (first, (batch, ..)) = (inputs[0], layout(inputs[0])?);
    let mut operands = Vec::new();
    for input in inputs {
        let (its_batch, rows, columns) = layout(input)?;
        let suits = its_batch == batch && input.dtype() == first.dtype();
        ensure!(suits, "{} and {} differ in type or batch", first.summary(), input.summary());
        operands.push((rows, columns, input.values::<Complex64>()?));
    }
    let shapes: Vec<_> = results.iter().map(|&(_, last_axes)| [batch, last_axes].concat()).collect();
    let room = |shape: &Vec<usize>| alloc::with_capacity(alloc::element_count(shape)?);
    let mut outputs: Vec<Vec<Complex64>> = shapes.iter().map(room).collect::<Result<_>>()?;
    let count = if shapes.iter().all(|shape| shape.contains(&0)) { 0 } else { batch.iter().product() };
    for position in 0..count {
        Job::current().check()?;
        let matrices = operands.iter().map(|&(rows, columns, ref values)| Matrix {
            rows,
            columns,
            elements: values[position * rows * columns..][..rows * columns].to_vec(),
        });
        outputs.iter_mut().zip(work(matrices.collect())?).for_each(|(output, part)| output.extend(part));
    }
    let tensors = outputs.into_iter().zip(&shapes).zip(results);
    tensors.map(|((output, shape), &(dtype, _))| Tensor::new(shape, output)?.cast(dtype)).collect()
}

/// As `for_batch`, for one result of the first input's type.
pub fn map_batch(
    inputs: &[&Tensor],
    last_axes: &[usize],
    work: &dyn Fn(Vec<Matrix>) -> Result<Matrix>,
) -> Result<Tensor> {
    let results = [(inputs[0].dtype(), last_axes)];
    Ok(for_batch(inputs, &results, &|matrices| Ok(vec![work(matrices)?.elements]))?.remove(0))
}
