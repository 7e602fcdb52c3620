//! Attributes in each of their spellings: grouped or not, nested or flat, absent or empty.

use anyhow::{Context, Result, ensure};

use crate::runtime::Call;
use crate::runtime::shape::Site;
use tensorscope_core::model::{Attr, Attrs};
use tensorscope_core::tensor::Dims;
use tensorscope_kernels::array::Padding;

/// A structured attribute such as `dimension_numbers`. The versioned dialect has its fields on the operation itself.
pub struct Fields<'a>(&'a Attrs);

impl<'a> Fields<'a> {
    pub fn of(call: &Call<'a>, group: &str) -> Result<Fields<'a>> {
        Fields::at(&call.site(), group)
    }

    pub fn at(site: &Site<'a>, group: &str) -> Result<Fields<'a>> {
        match site.node.attrs.get(group) {
            Some(attr) => Ok(Fields(attr.as_dict().with_context(|| format!("{group} is not a dictionary"))?)),
            None => Ok(Fields(&site.node.attrs)),
        }
    }

    pub fn get(&self, key: &str) -> Option<&'a Attr> {
        self.0.get(key)
    }

    /// A list of axes, which is not written when empty.
    pub fn axes(&self, key: &str) -> Result<Vec<usize>> {
        self.get(key).map_or(Ok(Vec::new()), |attr| sizes(key, attr))
    }

    /// An axis, which is not written when zero.
    pub fn axis(&self, key: &str) -> Result<usize> {
        let read = |attr: &Attr| attr.as_int()?.try_into().ok();
        self.get(key).map_or(Some(0), read).with_context(|| format!("{key} is not an axis"))
    }
}

fn sizes(key: &str, attr: &Attr) -> Result<Vec<usize>> {
    let sizes = attr.as_ints().and_then(|values| values.into_iter().map(|value| value.try_into().ok()).collect());
    sizes.with_context(|| format!("{key} is not a list of sizes"))
}

/// A list of axes or sizes on the operation. A flatbuffer leaves out an empty one.
pub fn list(call: &Call, key: &str) -> Result<Vec<usize>> {
    Fields(&call.node.attrs).axes(key)
}

/// Strides or dilations, which are 1 unless given.
pub fn steps(call: &Call, key: &str, rank: usize) -> Result<Vec<usize>> {
    let steps = list(call, key)?;
    ensure!(steps.is_empty() || (steps.len() == rank && !steps.contains(&0)), "{key} must be {rank} positive numbers");
    Ok(if steps.is_empty() { vec![1; rank] } else { steps })
}

/// The low and high amounts of `padding`, axis by axis.
pub fn edges(call: &Call) -> Result<Vec<i64>> {
    let Some(attr) = call.node.attrs.get("padding") else { return Ok(Vec::new()) };
    let nested = || Some(attr.as_list()?.iter().map(Attr::as_ints).collect::<Option<Vec<_>>>()?.concat());
    attr.as_ints().or_else(nested).context("padding is not a list of pairs")
}

/// Edges, which may be left out, together with the dilation of the input.
pub fn paddings(edges: &[i64], dilations: &[usize]) -> Result<Vec<Padding>> {
    ensure!(edges.is_empty() || edges.len() == 2 * dilations.len(), "padding must be {} pairs", dilations.len());
    ensure!(!dilations.contains(&0), "the dilations {dilations:?} must be positive");
    let mut paddings = Vec::new();
    for (axis, dilation) in dilations.iter().enumerate() {
        let [low, high] = edges.as_chunks().0.get(axis).copied().unwrap_or([0, 0]);
        paddings.push(Padding { low, high, interior: dilation - 1 });
    }
    Ok(paddings)
}

/// The shape that the file gives a result, for operators that have no other source for it.
pub fn declared_shape(call: &Call, index: usize) -> Result<Dims> {
    let ty = call.output_type(index)?;
    ty.shape.to_fixed().with_context(|| format!("the result's type {ty} does not give its shape"))
}
