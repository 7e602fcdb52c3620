//! Tensors whose rows differ in length: flat values, and for each ragged axis the places where its rows begin.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{Run, assemble, broadcast_to, checked_index, concat, index_tensor, take_rows};
use tensorscope_core::tensor::{DType, Tensor, alloc};

pub struct Ragged {
    /// From the outermost axis in. Each ascends from 0 to at most the number of rows of the next, or of the values.
    /// Only a single row, as `gather` and `unstack` give it, may have none.
    pub splits: Vec<Vec<usize>>,
    pub values: Tensor,
}

/// The splits of `rows` rows, from the ascending row number of each value.
pub fn splits_of_rows(row_numbers: &[usize], rows: usize) -> Result<Vec<usize>> {
    ensure!(row_numbers.is_sorted(), "the row numbers are not in ascending order");
    alloc::collect((0..rows.saturating_add(1)).map(|row| row_numbers.partition_point(|&number| number < row)))
}

/// The splits of rows that have these lengths.
pub fn splits_of_lengths(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut splits = vec![0usize];
    for length in lengths {
        splits.push(splits[splits.len() - 1].saturating_add(length));
    }
    splits
}

/// The splits that make ragged axes of all axes of `shape` but the first.
fn uniform_splits(shape: &[usize]) -> Result<Vec<Vec<usize>>> {
    let level = |axis: usize| {
        let rows: usize = shape[..axis].iter().product();
        alloc::collect((0..rows + 1).map(|row| row * shape[axis]))
    };
    (1..shape.len()).map(level).collect()
}

impl Ragged {
    pub fn new(splits: Vec<Vec<usize>>, values: &Tensor) -> Result<Ragged> {
        ensure!(!splits.is_empty(), "there is no ragged axis");
        let mut available = *values.shape().first().context("ragged values must have an axis")?;
        for level in splits.iter().rev() {
            let valid = level.first() == Some(&0) && level.is_sorted() && level.last() <= Some(&available);
            ensure!(valid, "the row splits do not ascend from 0 to at most {available}");
            available = level.len() - 1;
        }
        Ok(Ragged { splits, values: values.clone() })
    }

    fn row_count(&self) -> usize {
        self.splits[0].len() - 1
    }

    /// The smallest dense shape that holds it.
    pub fn bounding_shape(&self) -> Vec<usize> {
        let longest = |level: &Vec<usize>| level.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let ragged = self.splits.iter().map(longest);
        [self.row_count()].into_iter().chain(ragged).chain(self.values.shape()[1..].iter().copied()).collect()
    }

    /// Crops or pads the ragged axes to `shape`. `default` broadcasts to one value.
    pub fn to_dense(&self, shape: &[usize], default: &Tensor) -> Result<Tensor> {
        let depth = self.splits.len();
        let slice = &self.values.shape()[1..];
        ensure!(shape.get(depth + 1..) == Some(slice), "the shape {shape:?} does not suit {}", self.values.summary());
        alloc::element_count(shape)?;
        let count = slice.iter().product::<usize>();
        let steps = super::strides(&shape[..depth]);
        assemble(&[&self.values, &broadcast_to(default, slice)?], shape, shape[depth] * count, &|line, emit| {
            let held = self.values_in_row((0..depth).map(|axis| line / steps[axis] % shape[axis]));
            let first = held.start;
            let taken = held.len().min(shape[depth]);
            emit(Run::Copy { input: 0, start: first * count, count: taken * count });
            for _ in taken..shape[depth] {
                emit(Run::Copy { input: 1, start: 0, count });
            }
        })
    }

    /// The values in the innermost row at `position`. There are none if some outer row is too short to have it.
    fn values_in_row(&self, position: impl Iterator<Item = usize>) -> Range<usize> {
        let mut rows = 0..self.row_count();
        for (level, index) in self.splits.iter().zip(position) {
            if index >= rows.len() {
                return 0..0;
            }
            rows = level[rows.start + index]..level[rows.start + index + 1];
        }
        rows
    }

    /// The indices, values and shape of the same tensor in sparse form.
    pub fn to_sparse(&self) -> Result<[Tensor; 3]> {
        let shape = self.bounding_shape();
        let slice = &self.values.shape()[1..];
        let depth = self.splits.len();
        let steps = super::strides(slice);
        let count = self.values.len();
        let mut rows = self.values.shape()[0];
        for level in self.splits.iter().rev() {
            ensure!(level.last() == Some(&rows), "the row splits do not cover all values");
            rows = level.len() - 1;
        }
        let mut coordinates = alloc::filled(&[count, shape.len()], 0)?;
        let length = slice.iter().product::<usize>();
        for (flat, position) in coordinates.chunks_exact_mut(shape.len()).enumerate() {
            let mut item = flat / length;
            for (axis, level) in self.splits.iter().enumerate().rev() {
                let row = level.partition_point(|&start| start <= item) - 1;
                position[axis + 1] = item - level[row];
                item = row;
            }
            position[0] = item;
            for axis in 0..slice.len() {
                position[depth + 1 + axis] = flat / steps[axis] % slice[axis];
            }
        }
        let indices = index_tensor(&coordinates, &[count, shape.len()], DType::I64)?;
        Ok([indices, self.values.reshaped(&[count])?, index_tensor(&shape, &[shape.len()], DType::I64)?])
    }

    /// The rows at `indices`. Each axis of the indices after the first becomes a ragged axis of equal rows.
    pub fn gather(&self, indices: &Tensor) -> Result<Ragged> {
        let mut splits = uniform_splits(indices.shape())?;
        let mut rows: Vec<usize> =
            indices.integers()?.iter().map(|&index| checked_index(index, self.row_count())).collect::<Result<_>>()?;
        for level in &self.splits {
            let ends = splits_of_lengths(rows.iter().map(|&row| level[row + 1] - level[row]));
            alloc::check(ends[rows.len()], size_of::<usize>())?;
            rows = rows.iter().flat_map(|&row| level[row]..level[row + 1]).collect();
            splits.push(ends);
        }
        if indices.rank() == 0 {
            splits.remove(0);
        }
        Ok(Ragged { splits, values: take_rows(&self.values, &rows)? })
    }

    /// Each row by itself, with one ragged axis fewer.
    pub fn unstack(&self) -> Result<Vec<Ragged>> {
        alloc::check(self.row_count(), size_of::<Ragged>())?;
        (0..self.row_count()).map(|row| self.gather(&Tensor::scalar(row as i64))).collect()
    }

    /// Lays `parts` out under the non-empty shape `outer`. Each has `depth` ragged axes, and values of type `dtype`.
    pub fn stack(parts: &[&Ragged], outer: &[usize], depth: usize, dtype: DType) -> Result<Ragged> {
        ensure!(parts.iter().all(|part| part.values.rank() > 0), "ragged values must have an axis");
        let mut splits = uniform_splits(outer)?;
        let row_count = |part: &&Ragged| if depth == 0 { part.values.shape()[0] } else { part.row_count() };
        splits.push(splits_of_lengths(parts.iter().map(row_count)));
        for axis in 0..depth {
            let rows = parts.iter().flat_map(|part| part.splits[axis].windows(2));
            splits.push(splits_of_lengths(rows.map(|ends| ends[1] - ends[0])));
        }
        let values: Vec<&Tensor> = parts.iter().map(|part| &part.values).collect();
        Ragged::new(splits, &if values.is_empty() { Tensor::zeros(dtype, &[0])? } else { concat(&values, 0)? })
    }
}
