//! Slices of an operand at positions that a tensor of indices gives: the geometry of `gather` and `scatter`.

use anyhow::{Context, Result, ensure};

use crate::array::{self, Run, View};
use tensorscope_core::tensor::{DType, Dims, Tensor, alloc};

/// The "slices" tensor is the result of a gather, or the updates of a scatter.
pub struct Indexing {
    /// The axes of the slices tensor that run within a slice. The others run over the indices.
    pub slice_axes: Vec<usize>,
    /// The operand's axes along which a slice has one element, and no axis.
    pub collapsed_axes: Vec<usize>,
    /// The operand's axes that go together with `index_batch_axes` of the indices.
    pub operand_batch_axes: Vec<usize>,
    pub index_batch_axes: Vec<usize>,
    /// The operand's axis for each component of an index.
    pub index_map: Vec<usize>,
    /// The axis of the indices that holds the components; their rank if there is just one.
    pub component_axis: usize,
}

/// Consecutive runs of `length` updates, and the flat position in the operand at which each goes.
pub struct Placement {
    pub updates: Vec<Tensor>,
    pub length: usize,
    pub starts: Vec<usize>,
}

fn are_distinct_axes(axes: &[usize], rank: usize) -> bool {
    let mut seen = vec![false; rank];
    axes.iter().all(|&axis| axis < rank && !std::mem::replace(&mut seen[axis], true))
}

impl Indexing {
    /// The operand's axes that a slice keeps.
    fn kept_axes(&self, rank: usize) -> Result<Dims> {
        let dropped = [&self.collapsed_axes[..], &self.operand_batch_axes].concat();
        let indexed = [&self.index_map[..], &self.operand_batch_axes].concat();
        ensure!(
            are_distinct_axes(&dropped, rank)
                && are_distinct_axes(&indexed, rank)
                && dropped.len() + self.slice_axes.len() == rank,
            "the dimension numbers do not suit an operand of rank {rank}"
        );
        Ok((0..rank).filter(|axis| !dropped.contains(axis)).collect())
    }

    /// The axes of the slices tensor: those over the indices, then those within a slice.
    fn axis_order(&self, index_rank: usize) -> Result<Dims> {
        let rank = index_rank + self.slice_axes.len();
        ensure!(are_distinct_axes(&self.slice_axes, rank), "the axes {:?} do not suit rank {rank}", self.slice_axes);
        Ok((0..rank).filter(|axis| !self.slice_axes.contains(axis)).chain(self.slice_axes.iter().copied()).collect())
    }

    /// The indices with their components along the last axis.
    fn index_rows(&self, indices: &Tensor, operand: &[usize]) -> Result<Tensor> {
        let rank = indices.rank();
        let axis = self.component_axis;
        ensure!(axis <= rank, "the index vector's axis {axis} does not suit {}", indices.summary());
        let pairs_up = |(&own, &other): (&usize, &usize)| own != axis && indices.shape().get(own) == operand.get(other);
        ensure!(
            self.index_batch_axes.len() == self.operand_batch_axes.len()
                && self.index_batch_axes.iter().zip(&self.operand_batch_axes).all(pairs_up),
            "the batching dimensions of {} and {operand:?} differ",
            indices.summary()
        );
        let rows = if axis == rank {
            array::expand_dims(indices, -1)?
        } else {
            array::transpose(indices, &(0..rank).filter(|&other| other != axis).chain([axis]).collect::<Dims>())?
        };
        let components = self.index_map.len();
        ensure!(rows.shape().last() == Some(&components), "expected indices of {components} components each");
        Ok(rows)
    }

    /// Where each slice begins in the flat operand. One that would reach outside is moved in if `clamps`, else left out.
    fn origins(&self, rows: &Tensor, operand: &[usize], sizes: &[usize], clamps: bool) -> Result<Vec<Option<usize>>> {
        let grid = &rows.shape()[..rows.rank() - 1];
        let strides = array::strides(operand);
        let grid_strides = array::strides(grid);
        let components = rows.integers()?;
        let is_unsigned = rows.dtype() == DType::U64;
        let origin = |row: usize| {
            let mut origin = 0;
            for (&index, &axis) in components[row * self.index_map.len()..].iter().zip(&self.index_map) {
                // A huge `u64` reads as negative.
                let index = if is_unsigned && index < 0 { i64::MAX } else { index };
                let start = index.clamp(0, (operand[axis] - sizes[axis]) as i64);
                if start != index && !clamps {
                    return None;
                }
                origin += start as usize * strides[axis];
            }
            for (&own, &axis) in self.index_batch_axes.iter().zip(&self.operand_batch_axes) {
                // The grid lacks the components' axis.
                let own = own - usize::from(own > self.component_axis);
                origin += row / grid_strides[own] % grid[own] * strides[axis];
            }
            Some(origin)
        };
        alloc::collect((0..alloc::element_count(grid)?).map(origin))
    }

    pub fn gather(&self, operand: &Tensor, indices: &Tensor, sizes: &[usize]) -> Result<Tensor> {
        let kept = self.kept_axes(operand.rank())?;
        let rows = self.index_rows(indices, operand.shape())?;
        let grid = &rows.shape()[..rows.rank() - 1];
        let order = self.axis_order(rows.rank() - 1)?;
        let (length, runs) = slice_runs(operand.shape(), sizes)?;
        let shape: Dims = grid.iter().copied().chain(kept.iter().map(|&axis| sizes[axis])).collect();
        let slices = if alloc::element_count(&shape)? == 0 {
            Tensor::zeros(operand.dtype(), &shape)?
        } else {
            let slice_length = length * runs.len();
            let is_single = |axis: usize| kept.contains(&axis) || sizes[axis] == 1;
            ensure!((0..sizes.len()).all(is_single), "the slice {sizes:?} must have one element along collapsed axes");
            let origins = self.origins(&rows, operand.shape(), sizes, true)?;
            array::assemble(&[operand], &shape, slice_length, &|row, emit| {
                let origin = origins[row].unwrap_or_default();
                for run in &runs {
                    emit(Run::Copy { input: 0, start: origin + run, count: length });
                }
            })?
        };
        let mut permutation = order.clone();
        for (from, &to) in order.iter().enumerate() {
            permutation[to] = from;
        }
        array::transpose(&slices, &permutation)
    }

    /// Where `updates`, all of one shape, go in an operand. As in XLA, a slice that does not fit is dropped whole.
    pub fn place(&self, operand: &[usize], indices: &Tensor, updates: &[Tensor]) -> Result<Placement> {
        let kept = self.kept_axes(operand.len())?;
        let rows = self.index_rows(indices, operand)?;
        let grid = &rows.shape()[..rows.rank() - 1];
        let order = self.axis_order(rows.rank() - 1)?;
        let updates = updates.iter().map(|update| array::transpose(update, &order)).collect::<Result<Vec<_>>>()?;
        let shape = updates.first().context("there are no updates")?.shape();
        ensure!(
            shape.starts_with(grid) && updates.iter().all(|update| update.shape() == shape),
            "the updates do not suit the indices {}",
            indices.summary()
        );
        if shape.contains(&0) || operand.contains(&0) {
            return Ok(Placement { updates, length: 1, starts: Vec::new() });
        }
        let mut sizes = Dims::from_elem(1, operand.len());
        for (&axis, &size) in kept.iter().zip(&shape[grid.len()..]) {
            sizes[axis] = size;
        }
        let (length, runs) = slice_runs(operand, &sizes)?;
        let origins = self.origins(&rows, operand, &sizes, false)?;
        let inside: Vec<usize> = (0..origins.len()).filter(|&row| origins[row].is_some()).collect();
        let keep = |update: &Tensor| {
            if inside.len() == origins.len() {
                Ok(update.clone())
            } else {
                array::take_rows(&update.reshaped(&[origins.len(), length * runs.len()])?, &inside)
            }
        };
        let mut starts = alloc::with_capacity(inside.len() * runs.len())?;
        starts.extend(origins.iter().flatten().flat_map(|origin| runs.iter().map(move |run| origin + run)));
        Ok(Placement { updates: updates.iter().map(keep).collect::<Result<_>>()?, length, starts })
    }
}

/// The slice of `sizes` at an operand's origin, as runs of adjacent elements.
fn slice_runs(operand: &[usize], sizes: &[usize]) -> Result<(usize, Vec<usize>)> {
    let fits = sizes.len() == operand.len() && sizes.iter().zip(operand).all(|(size, whole)| size <= whole);
    ensure!(fits, "a slice of {sizes:?} does not fit in {operand:?}");
    let mut view = View::of(operand);
    for (axis, &size) in sizes.iter().enumerate() {
        view.narrow(axis, 0, size, 1);
    }
    view.runs()
}
