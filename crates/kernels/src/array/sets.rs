//! The rows of sparse tensors, along their last axis, taken as sets of integers or strings.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{Sparse, concat, take_rows};
use tensorscope_core::tensor::view::ravel;
use tensorscope_core::tensor::{Tensor, alloc};

#[derive(Clone, Copy, Debug)]
pub enum SetOperation {
    LeftOnly,
    RightOnly,
    Intersection,
    Union,
}

impl SetOperation {
    fn keeps(self, [in_left, in_right]: [bool; 2]) -> bool {
        match self {
            SetOperation::LeftOnly => !in_right,
            SetOperation::RightOnly => !in_left,
            SetOperation::Intersection => in_left && in_right,
            SetOperation::Union => true,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
enum Member<'a> {
    Integer(i64),
    String(&'a [u8]),
}

fn members(values: &Tensor) -> Result<Vec<Member<'_>>> {
    match values.strings() {
        Ok(strings) => alloc::collect(strings.iter().map(|string| Member::String(string))),
        Err(_) => alloc::collect(values.integers()?.iter().copied().map(Member::Integer)),
    }
}

/// Each row of the result ascends, and its last axis is as long as the largest set.
pub fn combine_sets(operation: SetOperation, left: &Sparse, right: &Sparse) -> Result<Sparse> {
    let rows = [left.rows()?, right.rows()?];
    let outer = &left.shape[..left.shape.len() - 1];
    let same_rows = outer == &right.shape[..right.shape.len() - 1];
    ensure!(same_rows, "the shapes {:?} and {:?} differ before their last axis", left.shape, right.shape);
    let values = concat(&[&left.values, &right.values], 0)?;
    let members = members(&values)?;

    // For each member of each row: one place that it has in `values`, and the sides that hold it.
    let mut found = BTreeMap::new();
    for (side, (rows, first)) in rows.iter().zip([0, left.values.len()]).enumerate() {
        for (&row, entries) in rows {
            for place in entries.iter().map(|entry| first + entry) {
                let (_, sides) = found.entry((row, members[place])).or_insert((place, [false; 2]));
                sides[side] = true;
            }
        }
    }
    let kept = found.into_iter().filter(|&(_, (_, sides))| operation.keeps(sides));
    let (rows, places): (Vec<&[usize]>, Vec<usize>) = kept.map(|((row, _), (place, _))| (row, place)).unzip();
    let mut coordinates = Vec::new();
    let mut largest = 0;
    for set in rows.chunk_by(|a, b| a == b) {
        largest = largest.max(set.len());
        coordinates.extend((0..set.len()).flat_map(|column| set[0].iter().copied().chain([column])));
    }
    Ok(Sparse { coordinates, values: take_rows(&values, &places)?, shape: [outer, &[largest]].concat() })
}

/// The number of distinct values in each row, as `i32`.
pub fn set_sizes(sets: &Sparse) -> Result<Tensor> {
    let distinct = combine_sets(SetOperation::Union, sets, sets)?;
    let outer = &sets.shape[..sets.shape.len() - 1];
    let mut sizes = alloc::filled(outer, 0i32)?;
    for (row, entries) in distinct.rows()? {
        sizes[ravel(row, outer)] = entries.len() as i32;
    }
    Tensor::new(outer, sizes)
}
