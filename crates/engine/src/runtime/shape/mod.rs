//! The arithmetic on partly known shapes that the operators' shape rules share, and the rules that roles imply.

pub(super) mod fact;
mod site;

use rustc_hash::FxHashMap;
pub use site::Site;
use smallvec::{SmallVec, smallvec};
use tensorscope_core::tensor::Shape;

use super::Role;
use super::role::{Axes, Function};

pub type Dim = Option<usize>;
pub type Shapes = SmallVec<[Shape; 1]>;

/// Why a rule gives no shapes.
pub enum Stop {
    Unknown,
    Contradiction(String),
}

/// Lets a rule share its arithmetic with an adapter.
impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Stop {
        Stop::Contradiction(format!("{error:#}"))
    }
}

pub type Inferred<T = Shapes> = Result<T, Stop>;

/// Gives the shapes of a node's first outputs.
pub type Rule = fn(&Site) -> Inferred;

/// The shapes that follow from a role alone.
pub fn by_role(role: Role, site: &Site) -> Inferred {
    match role {
        Role::Cast | Role::Quantize | Role::Dequantize | Role::FakeQuantize => unchanged(site),
        Role::Softmax { .. } | Role::Normalize | Role::Elementwise(Function::Unary(_)) => unchanged(site),
        Role::Elementwise(_) | Role::Select => broadcast_all(site),
        _ => known(None),
    }
}

pub fn known<T>(value: Option<T>) -> Inferred<T> {
    value.ok_or(Stop::Unknown)
}

pub fn contradiction<T>(message: String) -> Inferred<T> {
    Err(Stop::Contradiction(message))
}

pub fn single(shape: Shape) -> Inferred {
    Ok(smallvec![shape])
}

pub fn ranked(dims: impl IntoIterator<Item = Dim>) -> Inferred {
    single(Shape::ranked(dims))
}

/// The rule of an operator that keeps its first input's shape.
pub fn unchanged(site: &Site) -> Inferred {
    single(site.shape(0)?.clone())
}

/// The rule of an operator whose results are all scalars.
pub fn scalars(site: &Site) -> Inferred {
    site.all(Shape::fixed(&[]))
}

/// `dims` with its last axes replaced by as many others.
pub fn with_last(dims: &[Dim], last: &[Dim]) -> Inferred<Shape> {
    Ok(Shape::ranked([&dims[..known(dims.len().checked_sub(last.len()))?], last].concat()))
}

/// `count` rows, each of what is left of `dims` after its first `indexed` axes.
pub fn rows(count: Dim, dims: &[Dim], indexed: usize) -> Inferred<Shape> {
    Ok(Shape::ranked([&[count], known(dims.get(indexed..))?].concat()))
}

pub fn axis(axis: i64, rank: usize) -> Inferred<usize> {
    match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
        Ok(position) if position < rank => Ok(position),
        _ => contradiction(format!("the axis {axis} lies outside rank {rank}")),
    }
}

pub fn product(dims: &[Dim]) -> Dim {
    dims.iter().try_fold(1usize, |product, &dim| product.checked_mul(dim?))
}

pub fn times(left: Dim, right: Dim) -> Dim {
    left?.checked_mul(right?)
}

pub fn plus(left: Dim, right: Dim) -> Dim {
    left?.checked_add(right?)
}

pub fn least(left: Dim, right: Dim) -> Dim {
    Some(left?.min(right?))
}

/// The size that both must be.
pub fn same(left: Dim, right: Dim, what: &str) -> Inferred<Dim> {
    match (left, right) {
        (Some(left), Some(right)) if left != right => contradiction(format!("{what} differ: {left} and {right}")),
        _ => Ok(left.or(right)),
    }
}

/// The axes in `listed`, which may count from the end.
pub fn axes(listed: &[i64], rank: usize) -> Inferred<Axes> {
    let positions = listed.iter().map(|&listed| axis(listed, rank)).collect::<Inferred<Vec<_>>>()?;
    known(Axes::new(positions))
}

/// The rule of an operator whose inputs all broadcast against each other.
pub fn broadcast_all(site: &Site) -> Inferred {
    let mut dims = SmallVec::new();
    for index in 0..site.input_count() {
        dims = broadcast(&dims, site.dims(index)?)?;
    }
    ranked(dims)
}

pub fn broadcast(left: &[Dim], right: &[Dim]) -> Inferred<SmallVec<[Dim; 4]>> {
    let rank = left.len().max(right.len());
    let at = |dims: &[Dim], axis: usize| (axis + dims.len()).checked_sub(rank).map_or(Some(1), |axis| dims[axis]);
    let size = |axis| match (at(left, axis), at(right, axis)) {
        (Some(1), other) | (other, Some(1)) => Ok(other),
        (Some(a), Some(b)) if a != b => {
            let text = |dims: &[Dim]| Shape::ranked(dims.iter().copied());
            contradiction(format!("the shapes [{}] and [{}] do not broadcast", text(left), text(right)))
        }
        (a, b) => Ok(a.or(b)),
    };
    (0..rank).map(size).collect()
}

/// The rule of an Einstein summation whose equation is explicit.
pub fn einsum(site: &Site, equation: &str) -> Inferred {
    let equation = equation.replace("...", ".").replace(' ', "");
    // An ellipsis is now one letter, which takes as many axes as the others leave.
    let (operands, result) = known(equation.split_once("->"))?;
    let mut sizes = FxHashMap::default();
    let mut batch = smallvec![];
    for (index, labels) in operands.split(',').enumerate() {
        let mut dims = site.dims(index)?;
        let batch_rank = (dims.len() + 1).checked_sub(labels.len());
        for label in labels.bytes() {
            let (taken, rest) = known(dims.split_at_checked(if label == b'.' { known(batch_rank)? } else { 1 }))?;
            if label == b'.' {
                batch = broadcast(&batch, taken)?;
            } else {
                let size = sizes.entry(label).or_default();
                *size = same(*size, taken[0], "the sizes of one label")?;
            }
            dims = rest;
        }
    }
    let dims_of = |label| if label == b'.' { batch.to_vec() } else { vec![sizes.get(&label).copied().flatten()] };
    ranked(result.bytes().flat_map(dims_of))
}
