//! A node before it runs, as shape rules, roles and control flow see it: its attributes, and what is known of its inputs.

use std::rc::Rc;

use anyhow::{Context, Result};
use smallvec::smallvec;
use tensorscope_core::model::{Attr, GraphId, Model, Node, NodeId, Value};
use tensorscope_core::tensor::{Shape, ValueType};

use super::fact::{Elements, Fact, LARGEST_FOLDED};
use super::{Dim, Inferred, contradiction, known, product};
use crate::runtime::FromAttr;

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub model: &'a Model,
    pub id: NodeId,
    pub node: &'a Node,
    /// What inference has found out about the inputs. Without it, the model's own types and constants count.
    facts: Option<&'a [Fact]>,
}

impl<'a> Site<'a> {
    pub fn declared(model: &'a Model, id: NodeId) -> Site<'a> {
        Site::changed(model, id, &model[id])
    }

    /// `node` stands in the place of the node `id`.
    pub fn changed(model: &'a Model, id: NodeId, node: &'a Node) -> Site<'a> {
        Site { model, id, node, facts: None }
    }

    pub fn inferring(model: &'a Model, id: NodeId, facts: &'a [Fact]) -> Site<'a> {
        Site { facts: Some(facts), ..Site::declared(model, id) }
    }

    /// Absent operands count, and control tokens do not.
    pub fn input_count(&self) -> usize {
        self.node.inputs.iter().filter(|input| input.is_none_or(|value| !self.model.is_control(value))).count()
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.iter().filter(|&&value| !self.model.is_control(value)).count()
    }

    fn value(&self, index: usize) -> Inferred<&'a Value> {
        let value = known(self.node.inputs.get(index).copied().flatten())?;
        Ok(&self.model[self.model.unwrapped_value(value)])
    }

    pub fn ty(&self, index: usize) -> Inferred<&'a ValueType> {
        match self.facts {
            Some(facts) => Ok(&known(facts.get(index))?.ty),
            None => Ok(&self.value(index)?.ty),
        }
    }

    /// The type of the variable to which an input is a handle.
    pub fn held(&self, index: usize) -> Inferred<&'a ValueType> {
        known(self.facts.and_then(|facts| facts.get(index)?.held.as_deref()))
    }

    pub fn shape(&self, index: usize) -> Inferred<&'a Shape> {
        Ok(&self.ty(index)?.shape)
    }

    pub fn dims(&self, index: usize) -> Inferred<&'a [Dim]> {
        known(self.shape(index)?.dims())
    }

    pub fn rank(&self, index: usize) -> Inferred<usize> {
        Ok(self.dims(index)?.len())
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

    /// The shape that all inputs from `first` on must have.
    pub fn common_shape(&self, first: usize) -> Inferred<Shape> {
        let mut common = Shape::UNRANKED;
        for index in first..self.input_count() {
            let shape = self.shape(index)?;
            match common.merge(shape) {
                Some(merged) => common = merged,
                None => return contradiction(format!("the shapes [{common}] and [{shape}] must be equal")),
            }
        }
        Ok(common)
    }

    fn elements(&self, index: usize) -> Option<Rc<Elements>> {
        match self.facts {
            Some(facts) => facts.get(index)?.elements.clone(),
            None => Fact::of(self.value(index).ok()?).elements,
        }
    }

    /// The elements of an integer input, as far as they are known. Its length must be.
    pub fn partial_ints(&self, index: usize) -> Inferred<Vec<Option<i64>>> {
        if let Some(elements) = self.elements(index) {
            return known(elements.integers());
        }
        let count = product(self.dims(index)?).filter(|&count| count <= LARGEST_FOLDED);
        Ok(vec![None; known(count)?])
    }

    pub fn ints(&self, index: usize) -> Inferred<Vec<i64>> {
        known(self.partial_ints(index)?.into_iter().collect())
    }

    pub fn int(&self, index: usize) -> Inferred<i64> {
        known(<[i64; 1]>::try_from(self.ints(index)?).ok()).map(|[value]| value)
    }

    /// The elements of a small input, all of which must be known.
    pub fn floats(&self, index: usize) -> Inferred<Vec<f64>> {
        let elements = known(self.elements(index).filter(|elements| elements.unknown.is_none()))?;
        Ok(elements.tensor.values()?.into_owned())
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.value(index).is_ok()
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
        Ok(smallvec![shape; self.output_count()])
    }

    /// The function that `attr` names.
    pub fn resolve_function(&self, attr: &Attr) -> Result<GraphId> {
        let name = attr.as_function().map(|function| function.name.as_str()).or(attr.as_str());
        let name = name.context("the attribute does not name a function")?;
        self.model.function(self.id, name).with_context(|| format!("the file has no function called {name:?}"))
    }

    /// The function that the attribute `key` names.
    pub fn function(&self, key: &str) -> Result<GraphId> {
        self.resolve_function(self.node.attrs.get(key).with_context(|| format!("the attribute {key} is missing"))?)
    }

    /// The functions that the attribute `key` lists.
    pub fn functions(&self, key: &str) -> Result<Vec<GraphId>> {
        let list = self.node.attrs.get(key).and_then(Attr::as_list);
        let list = list.with_context(|| format!("the attribute {key} is no list of functions"))?;
        list.iter().map(|attr| self.resolve_function(attr)).collect()
    }

    pub fn region(&self, index: usize) -> Result<GraphId> {
        self.node.regions.get(index).copied().with_context(|| format!("region {index} is missing"))
    }

    /// The region at `index`, which a flatbuffer gives as a subgraph under `key`.
    pub fn region_or_function(&self, index: usize, key: &str) -> Result<GraphId> {
        if self.node.regions.is_empty() { self.function(key) } else { self.region(index) }
    }
}
