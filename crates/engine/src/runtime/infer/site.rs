//! What a shape rule is given, and the arithmetic on partly known shapes that rules share.

use std::rc::Rc;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::fact::{Elements, Fact};
use crate::runtime::FromAttr;
use tensorscope_core::model::Node;
use tensorscope_core::tensor::Shape;

pub type Dim = Option<usize>;
pub type Shapes = SmallVec<[Shape; 1]>;

/// Why a rule gives no shapes.
pub enum Stop {
    Unknown,
    Contradiction(String),
}

pub type Inferred<T = Shapes> = Result<T, Stop>;

/// Gives the shapes of a node's first outputs.
pub type Rule = fn(&Site) -> Inferred;

/// Each rule, with the names of its operators.
pub type RuleTable = &'static [(&'static str, Rule)];

pub const TABLES: [RuleTable; 8] = [
    super::array::RULES,
    super::image::RULES,
    super::linalg::RULES,
    super::math::RULES,
    super::nn::RULES,
    super::slicing::RULES,
    super::sparse::RULES,
    super::text::RULES,
];

static RULES: LazyLock<FxHashMap<&str, Rule>> = LazyLock::new(|| {
    let rules = TABLES.into_iter().flatten();
    rules.flat_map(|&(names, rule)| names.split_whitespace().map(move |name| (name, rule))).collect()
});

pub fn rule(operator: &str) -> Option<Rule> {
    RULES.get(operator).copied()
}

pub struct Site<'a> {
    pub node: &'a Node,
    pub inputs: &'a [Fact],
    pub output_count: usize,
}

impl<'a> Site<'a> {
    pub fn input(&self, index: usize) -> Inferred<&'a Fact> {
        known(self.inputs.get(index))
    }

    pub fn shape(&self, index: usize) -> Inferred<&'a Shape> {
        Ok(&self.input(index)?.ty.shape)
    }

    pub fn dims(&self, index: usize) -> Inferred<&'a [Dim]> {
        known(self.shape(index)?.dims())
    }

    /// The sizes of an input that must have `rank` axes.
    pub fn dims_of_rank(&self, index: usize, rank: usize) -> Inferred<Vec<Dim>> {
        match self.shape(index)?.dims() {
            Some(dims) if dims.len() != rank => {
                contradiction(format!("input {index} must have rank {rank}, not {}", dims.len()))
            }
            Some(dims) => Ok(dims.to_vec()),
            None => Ok(vec![None; rank]),
        }
    }

    fn elements(&self, index: usize) -> Inferred<&'a Rc<Elements>> {
        known(self.input(index)?.elements.as_ref())
    }

    /// The elements of an integer input, as far as they are known. Its length must be.
    pub fn partial_ints(&self, index: usize) -> Inferred<Vec<Option<i64>>> {
        if let Ok(elements) = self.elements(index) {
            return known(elements.integers());
        }
        let count = product(self.dims(index)?).filter(|&count| count <= super::fact::LARGEST_FOLDED);
        Ok(vec![None; known(count)?])
    }

    pub fn ints(&self, index: usize) -> Inferred<Vec<i64>> {
        known(self.partial_ints(index)?.into_iter().collect())
    }

    pub fn int(&self, index: usize) -> Inferred<i64> {
        known(<[i64; 1]>::try_from(self.ints(index)?).ok()).map(|[value]| value)
    }

    /// An integer input read as sizes.
    pub fn sizes(&self, index: usize) -> Inferred<Vec<Dim>> {
        Ok(self.partial_ints(index)?.into_iter().map(|size| size?.try_into().ok()).collect())
    }

    /// A scalar input read as a size.
    pub fn size(&self, index: usize) -> Dim {
        self.int(index).ok()?.try_into().ok()
    }

    pub fn attr<T: FromAttr<'a>>(&self, key: &str) -> Inferred<T> {
        known(self.node.attrs.get(key).and_then(T::from_attr))
    }

    pub fn attr_or<T: FromAttr<'a>>(&self, key: &str, default: T) -> Inferred<T> {
        if self.node.attrs.get(key).is_some() { self.attr(key) } else { Ok(default) }
    }

    /// `shape` for every output.
    pub fn all(&self, shape: Shape) -> Inferred {
        Ok(smallvec![shape; self.output_count])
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

/// The shape that all of `facts` must have.
pub fn common_shape(facts: &[Fact]) -> Inferred<Shape> {
    facts.iter().try_fold(Shape::UNRANKED, |common, fact| match common.merge(&fact.ty.shape) {
        Some(merged) => Ok(merged),
        None => contradiction(format!("the shapes [{common}] and [{}] must be equal", fact.ty.shape)),
    })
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
