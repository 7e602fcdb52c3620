//! Tensors given as a list of positions and the values there.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::{concat, fill, gather, gather_nd, index_tensor, nonzero, resolve_shape, strides, take_rows};
use crate::math::{self, Binary, Reduction};
use tensorscope_core::tensor::{DType, Tensor, alloc};

/// Every position lies within `shape`. They may be in any order, and may repeat.
#[derive(Clone)]
pub struct Sparse {
    /// One position after another.
    pub(super) coordinates: Vec<usize>,
    pub values: Tensor,
    pub shape: Vec<usize>,
}

impl Sparse {
    pub fn new(indices: &Tensor, values: &Tensor, shape: &Tensor) -> Result<Sparse> {
        let [count] = values.dims()?;
        let [rank] = shape.dims()?;
        let coordinates = indices.sizes().context("an index is out of range")?;
        let shape = shape.sizes()?;
        ensure!(indices.shape() == [count, rank], "{} does not index {count} values in {shape:?}", indices.summary());
        let sparse = Sparse { coordinates, values: values.clone(), shape };
        for position in sparse.positions() {
            let inside = position.iter().zip(&sparse.shape).all(|(at, size)| at < size);
            ensure!(inside, "the index {position:?} lies outside the shape {:?}", sparse.shape);
        }
        Ok(sparse)
    }

    /// Every element of `dense`, zeros too.
    pub fn from_dense(dense: &Tensor) -> Result<Sparse> {
        let coordinates = nonzero(&fill(&Tensor::scalar_bool(true), dense.shape())?)?.sizes()?;
        Ok(Sparse { coordinates, values: dense.reshaped(&[dense.len()])?, shape: dense.shape().to_vec() })
    }

    /// Whether the positions ascend, and none repeats.
    pub fn is_ordered(&self) -> bool {
        self.positions().is_sorted_by(|a, b| a < b)
    }

    /// The entries by their position along all axes but the last, of which there must be one or more.
    pub(super) fn rows(&self) -> Result<BTreeMap<&[usize], Vec<usize>>> {
        ensure!(self.shape.len() >= 2, "expected at least two axes, got the shape {:?}", self.shape);
        let mut rows = BTreeMap::<_, Vec<usize>>::new();
        for entry in self.order(self.shape.len()) {
            rows.entry(&self.position(entry)[..self.shape.len() - 1]).or_default().push(entry);
        }
        Ok(rows)
    }

    pub fn position(&self, entry: usize) -> &[usize] {
        &self.coordinates[entry * self.shape.len()..][..self.shape.len()]
    }

    fn positions(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        (0..self.values.len()).map(|entry| self.position(entry))
    }

    pub fn indices(&self) -> Result<Tensor> {
        index_tensor(&self.coordinates, &[self.values.len(), self.shape.len()], DType::I64)
    }

    /// The indices, the values and the shape.
    pub fn parts(&self) -> Result<[Tensor; 3]> {
        Ok([self.indices()?, self.values.clone(), index_tensor(&self.shape, &[self.shape.len()], DType::I64)?])
    }

    /// The same positions with as many other values.
    pub fn with_values(&self, values: Tensor) -> Sparse {
        Sparse { values, ..self.clone() }
    }

    /// Only `entries`, in that order.
    pub fn keep(&self, entries: &[usize]) -> Result<Sparse> {
        let coordinates = entries.iter().flat_map(|&entry| self.position(entry)).copied().collect();
        Ok(Sparse { coordinates, values: take_rows(&self.values, entries)?, shape: self.shape.clone() })
    }

    /// The entries in a stable order of their first `axes` coordinates.
    fn order(&self, axes: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.values.len()).collect();
        order.sort_by_key(|&entry| &self.position(entry)[..axes]);
        order
    }

    pub fn reordered(&self) -> Result<Sparse> {
        self.keep(&self.order(self.shape.len()))
    }

    pub fn reshaped(&self, sizes: &[i64]) -> Result<Sparse> {
        let shape = resolve_shape(sizes, alloc::element_count(&self.shape)?)?.to_vec();
        let old_steps = strides(&self.shape);
        let new_steps = strides(&shape);
        let mut coordinates = alloc::with_capacity(alloc::element_count(&[self.values.len(), shape.len()])?)?;
        for position in self.positions() {
            let flat: usize = position.iter().zip(&old_steps).map(|(at, step)| at * step).sum();
            coordinates.extend(new_steps.iter().zip(&shape).map(|(step, size)| flat / step % size));
        }
        Ok(Sparse { coordinates, values: self.values.clone(), shape })
    }

    /// A region that reaches beyond the shape is cut to it.
    pub fn slice(&self, start: &[usize], sizes: &[usize]) -> Result<Sparse> {
        let rank = self.shape.len();
        ensure!([start.len(), sizes.len()] == [rank; 2], "a slice of {sizes:?} at {start:?} does not suit rank {rank}");
        let shape: Vec<_> =
            (0..rank).map(|axis| self.shape[axis].saturating_sub(start[axis]).min(sizes[axis])).collect();
        let inside = |&entry: &usize| {
            let position = self.position(entry);
            (0..rank).all(|axis| position[axis] >= start[axis] && position[axis] - start[axis] < shape[axis])
        };
        let mut part = self.keep(&(0..self.values.len()).filter(inside).collect::<Vec<_>>())?;
        for (at, start) in part.coordinates.iter_mut().zip(start.iter().cycle()) {
            *at -= start;
        }
        Ok(Sparse { shape, ..part })
    }

    /// The entries of all `parts`, one after another, under `shape`.
    fn chain(parts: &[Sparse], shape: Vec<usize>) -> Result<Sparse> {
        let values = concat(&parts.iter().map(|part| &part.values).collect::<Vec<_>>(), 0)?;
        Ok(Sparse { coordinates: parts.iter().flat_map(|part| &part.coordinates).copied().collect(), values, shape })
    }

    pub fn concat(mut parts: Vec<Sparse>, axis: i64) -> Result<Sparse> {
        let mut shape = parts.first().context("there is nothing to concatenate")?.shape.clone();
        let rank = shape.len();
        let axis = super::axis(axis, shape.len())?;
        shape[axis] = 0;
        for part in &mut parts {
            let agrees =
                part.shape.len() == rank && (0..rank).all(|other| other == axis || part.shape[other] == shape[other]);
            ensure!(agrees, "the shape {:?} cannot be joined to the others along axis {axis}", part.shape);
            let end = shape[axis].checked_add(part.shape[axis]).context("the joined shape is too large")?;
            for at in part.coordinates.iter_mut().skip(axis).step_by(rank) {
                *at += shape[axis];
            }
            shape[axis] = end;
        }
        Sparse::chain(&parts, shape)?.reordered()
    }

    /// Adds `default` at the start of each row that has no entry, and orders the entries by row.
    /// Also gives which rows were empty, and the new place of each old entry.
    pub fn fill_empty_rows(&self, default: &Tensor) -> Result<(Sparse, Tensor, Tensor)> {
        let rank = self.shape.len();
        let count = self.values.len();
        let rows = *self.shape.first().context("a scalar has no rows")?;
        alloc::check(rows, (rank + 2) * size_of::<usize>())?;
        let mut empty = vec![true; rows];
        for position in self.positions() {
            empty[position[0]] = false;
        }
        let row_start = |row: usize| (0..rank).map(move |axis| if axis == 0 { row } else { 0 });
        let coordinates: Vec<usize> = (0..rows).filter(|&row| empty[row]).flat_map(row_start).collect();
        let fillers =
            Sparse { values: fill(default, &[coordinates.len() / rank])?, coordinates, shape: self.shape.clone() };
        let all = Sparse::chain(&[self.clone(), fillers], self.shape.clone())?;
        let order = all.order(1);
        let mut places = vec![0i64; count];
        for (place, &entry) in order.iter().enumerate() {
            if entry < count {
                places[entry] = place as i64;
            }
        }
        Ok((all.keep(&order)?, Tensor::from_bools(&[rows], empty)?, Tensor::vector(places)))
    }

    /// One entry for each distinct position, in order; and for each old entry the number of its new one.
    fn groups(&self) -> Result<(Sparse, Tensor)> {
        let mut firsts = Vec::new();
        let mut numbers = vec![0i64; self.values.len()];
        for entry in self.order(self.shape.len()) {
            if firsts.last().is_none_or(|&first| self.position(first) != self.position(entry)) {
                firsts.push(entry);
            }
            numbers[entry] = firsts.len() as i64 - 1;
        }
        Ok((self.keep(&firsts)?, Tensor::vector(numbers)))
    }

    /// The same entries, with each of `axes` cut to size 1 or dropped.
    fn collapsed(&self, axes: &[usize], keep_dims: bool) -> Sparse {
        let collapse = |positions: &[usize], replacement: usize| {
            let mut collapsed = Vec::new();
            for (&value, axis) in positions.iter().zip((0..self.shape.len()).cycle()) {
                if !axes.contains(&axis) {
                    collapsed.push(value);
                } else if keep_dims {
                    collapsed.push(replacement);
                }
            }
            collapsed
        };
        Sparse {
            coordinates: collapse(&self.coordinates, 0),
            values: self.values.clone(),
            shape: collapse(&self.shape, 1),
        }
    }

    /// Reduces the entries that are present; the absent zeros take no part.
    pub fn reduce(&self, reduction: Reduction, axes: &[usize], keep_dims: bool) -> Result<Sparse> {
        let (distinct, numbers) = self.collapsed(axes, keep_dims).groups()?;
        let values = math::segment(reduction, &self.values, &numbers, distinct.values.len(), None)?;
        Ok(Sparse { values, ..distinct })
    }

    /// Over the entries that are present along the last axis.
    pub fn softmax(&self) -> Result<Tensor> {
        ensure!(self.shape.len() >= 2, "a sparse softmax needs two axes, but the shape is {:?}", self.shape);
        let (rows, numbers) = self.collapsed(&[self.shape.len() - 1], false).groups()?;
        let of_row = |reduction, values: &Tensor| {
            gather(&math::segment(reduction, values, &numbers, rows.values.len(), None)?, &numbers, 0, 0)
        };
        let shifted = math::binary(Binary::Sub, &self.values, &of_row(Reduction::Max, &self.values)?)?;
        let weights = math::unary(math::Unary::Exp, &shifted)?;
        math::binary(Binary::Div, &weights, &of_row(Reduction::Sum, &weights)?)
    }

    /// `function` at every position that either has, with zero for the one that lacks it.
    pub fn combine(&self, other: &Sparse, function: Binary) -> Result<Sparse> {
        ensure!(self.shape == other.shape, "the shapes {:?} and {:?} differ", self.shape, other.shape);
        let (distinct, numbers) = Sparse::chain(&[self.clone(), other.clone()], self.shape.clone())?.groups()?;
        let spread = |side: &Sparse, first: usize| {
            let numbers = numbers.flat_slice(first, side.values.shape())?;
            math::segment(Reduction::Sum, &side.values, &numbers, distinct.values.len(), None)
        };
        let values = math::binary(function, &spread(self, 0)?, &spread(other, self.values.len())?)?;
        Ok(Sparse { values, ..distinct })
    }

    /// `function` of each value and the element at its position in `dense`, which broadcasts to the shape.
    pub fn combine_dense(&self, dense: &Tensor, function: Binary) -> Result<Tensor> {
        let fits = *super::broadcast_shapes(&self.shape, dense.shape())? == *self.shape;
        ensure!(fits, "{} cannot be broadcast to {:?}", dense.summary(), self.shape);
        let sizes = [&vec![1; self.shape.len() - dense.rank()], dense.shape()].concat();
        let repeated: Vec<usize> = (0..sizes.len()).filter(|&axis| sizes[axis] == 1).collect();
        let partners = gather_nd(&dense.reshaped(&sizes)?, &self.collapsed(&repeated, true).indices()?)?;
        math::binary(function, &self.values, &partners)
    }

    /// The product of this matrix, or of its transpose, and a dense one.
    pub fn matmul(&self, transposed: bool, dense: &Tensor) -> Result<Tensor> {
        let (outer, inner) = if transposed { (1, 0) } else { (0, 1) };
        let suits = self.shape.len() == 2 && dense.dims::<2>()?[0] == self.shape[inner];
        ensure!(suits, "the sparse shape {:?} cannot multiply {}", self.shape, dense.summary());
        let rows = take_rows(dense, &self.positions().map(|position| position[inner]).collect::<Vec<_>>())?;
        let products = math::binary(Binary::Mul, &self.values.reshaped(&[self.values.len(), 1])?, &rows)?;
        let targets = Tensor::vector(self.positions().map(|position| position[outer] as i64).collect());
        math::segment(Reduction::Sum, &products, &targets, self.shape[outer], None)
    }
}
