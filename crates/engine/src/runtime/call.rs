//! What an operator's adapter is given: its node, its input tensors, and a way back into the runtime.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};
use smallvec::SmallVec;

use super::state::State;
use tensorscope_core::model::{Attr, GraphId, Model, Node, NodeId, ValueId};
use tensorscope_core::tensor::{DType, Quantization, Tensor, ValueType};

/// A node's results, one for each output that is not a control token.
pub type Outputs = SmallVec<[Tensor; 1]>;

/// Turns a node's attributes and inputs into calls of kernels.
pub type Adapter = fn(&mut Call) -> Result<Outputs>;

/// One family's operators, by their names in the vocabulary.
pub type OpTable = &'static [(&'static str, Adapter)];

/// The outputs of an operator that has one.
pub fn one(tensor: Tensor) -> Result<Outputs> {
    Ok(Outputs::from_buf([tensor]))
}

/// The executor, as adapters see it.
pub trait Host {
    /// Runs a function, or a region of the current node, to its end.
    fn invoke(&mut self, graph: GraphId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>>;
    fn state(&mut self) -> &mut State;
    /// Where `node` keeps what it derives from constant inputs.
    fn prepared(&mut self, node: NodeId) -> &mut Option<Arc<dyn Any + Send + Sync>>;
}

/// An operand that is not a control token.
#[derive(Clone)]
pub struct Operand {
    pub value: ValueId,
    pub tensor: Tensor,
    /// It derives from the file's constants alone, so it is the same in every run.
    pub constant: bool,
}

pub struct Call<'a> {
    pub model: &'a Model,
    pub id: NodeId,
    pub node: &'a Node,
    pub operands: &'a [Option<Operand>],
    pub host: &'a mut dyn Host,
}

impl<'a> Call<'a> {
    /// The number of operands, absent ones included.
    pub fn input_count(&self) -> usize {
        self.operands.len()
    }

    pub fn optional_input(&self, index: usize) -> Option<&'a Tensor> {
        Some(&self.operands.get(index)?.as_ref()?.tensor)
    }

    pub fn input(&self, index: usize) -> Result<&'a Tensor> {
        self.optional_input(index).with_context(|| format!("input {index} is missing"))
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>(&self) -> Result<[&'a Tensor; N]> {
        let inputs = (0..N).map(|index| self.input(index)).collect::<Result<SmallVec<[_; N]>>>()?;
        Ok(std::array::from_fn(|index| inputs[index]))
    }

    /// The inputs from `start` to the last.
    pub fn inputs_from(&self, start: usize) -> Result<Vec<&'a Tensor>> {
        (start..self.input_count()).map(|index| self.input(index)).collect()
    }

    pub fn input_type(&self, index: usize) -> Option<&'a ValueType> {
        Some(&self.model[self.operands.get(index)?.as_ref()?.value].ty)
    }

    pub fn input_quantization(&self, index: usize) -> Option<&'a Quantization> {
        self.input_type(index)?.quantization.as_deref()
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.iter().filter(|&&value| !self.model.is_control(value)).count()
    }

    /// The type that the file gives the output. Its shape may be stale once a feed has another size.
    pub fn output_type(&self, index: usize) -> Result<&'a ValueType> {
        let value = self.node.outputs.get(index).with_context(|| format!("output {index} is missing"))?;
        Ok(&self.model[*value].ty)
    }

    pub fn output_dtype(&self, index: usize) -> Result<DType> {
        self.output_type(index)?.dtype.with_context(|| format!("output {index} has no known element type"))
    }

    pub fn output_quantization(&self, index: usize) -> Option<&'a Quantization> {
        self.output_type(index).ok()?.quantization.as_deref()
    }

    /// An attribute, if present. One of another kind than `T` is an error, never ignored.
    pub fn optional_attr<T: FromAttr<'a>>(&self, key: &str) -> Result<Option<T>> {
        let read = |attr| T::from_attr(attr).with_context(|| format!("the attribute {key} is not {}", T::EXPECTED));
        self.node.attrs.get(key).map(read).transpose()
    }

    pub fn attr<T: FromAttr<'a>>(&self, key: &str) -> Result<T> {
        self.optional_attr(key)?.with_context(|| format!("the attribute {key} is missing"))
    }

    pub fn attr_or<T: FromAttr<'a>>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.optional_attr(key)?.unwrap_or(default))
    }

    /// The function that `attr` names.
    pub fn resolve_function(&self, attr: &Attr) -> Result<GraphId> {
        let name = attr.as_function().map(|function| function.name.as_str()).or(attr.as_str());
        let name = name.context("the attribute does not name a function")?;
        self.model.function(self.id, name).with_context(|| format!("the file has no function called {name:?}"))
    }

    /// The function that the attribute `key` names.
    pub fn function(&self, key: &str) -> Result<GraphId> {
        self.resolve_function(self.attr(key)?)
    }

    pub fn region(&self, index: usize) -> Result<GraphId> {
        self.node.regions.get(index).copied().with_context(|| format!("region {index} is missing"))
    }

    /// Runs a function, or one of this node's regions with the values that it captures.
    pub fn invoke(&mut self, graph: GraphId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.host.invoke(graph, arguments)
    }

    pub fn state(&mut self) -> &mut State {
        self.host.state()
    }

    /// What `make` derives from the attributes and from the inputs at `uses`, such as packed weights.
    /// It is kept between runs if those inputs are constant or absent, and made afresh if not.
    pub fn prepared<T: Any + Send + Sync>(
        &mut self,
        uses: &[usize],
        make: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut used = uses.iter().filter_map(|&index| self.operands.get(index)?.as_ref());
        if !used.all(|operand| operand.constant) {
            return make(self).map(Arc::new);
        }
        if let Some(kept) = self.host.prepared(self.id).clone().and_then(|kept| kept.downcast().ok()) {
            return Ok(kept);
        }
        let made = Arc::new(make(self)?);
        *self.host.prepared(self.id) = Some(made.clone());
        Ok(made)
    }
}

/// A Rust type that an attribute can be read as.
pub trait FromAttr<'a>: Sized {
    const EXPECTED: &'static str;
    fn from_attr(attr: &'a Attr) -> Option<Self>;
}

macro_rules! from_attr {
    ($($type:ty, $expected:literal, $read:expr;)*) => {$(
        impl<'a> FromAttr<'a> for $type {
            const EXPECTED: &'static str = $expected;
            fn from_attr(attr: &'a Attr) -> Option<Self> {
                let read: fn(&'a Attr) -> Option<Self> = $read;
                read(attr)
            }
        }
    )*};
}

from_attr! {
    &'a Attr, "present", Some;
    bool, "a boolean", Attr::as_bool;
    i64, "an integer", Attr::as_int;
    usize, "an integer of zero or more", |attr| attr.as_int()?.try_into().ok();
    f64, "a number", Attr::as_float;
    f32, "a number", |attr| attr.as_float().map(|value| value as f32);
    &'a str, "text", Attr::as_str;
    &'a [u8], "a string", Attr::as_bytes;
    DType, "an element type", Attr::as_dtype;
    tensorscope_core::tensor::Shape, "a shape", Attr::as_shape;
    &'a tensorscope_core::tensor::Constant, "a tensor", Attr::as_tensor;
    &'a [Attr], "a list", Attr::as_list;
    &'a tensorscope_core::model::Attrs, "a dictionary", Attr::as_dict;
    Vec<i64>, "a list of integers", Attr::as_ints;
    Vec<usize>, "a list of sizes", |attr| attr.as_ints()?.into_iter().map(|size| size.try_into().ok()).collect();
    Vec<f64>, "a list of numbers", Attr::as_floats;
    Vec<DType>, "a list of element types", |attr| attr.as_list()?.iter().map(Attr::as_dtype).collect();
}
