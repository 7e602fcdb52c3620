//! What an operator's adapter is given: its node, its input tensors, and a way back into the runtime.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use smallvec::SmallVec;

use super::shape::Site;
use super::{KernelSet, Messages, Op, State};
use tensorscope_core::model::{Attr, Attrs, GraphId, Model, Node, NodeId, ValueId};
use tensorscope_core::tensor::{DType, Quantization, Tensor, ValueType};

/// A node's results, one for each output that is not a control token.
pub type Outputs = SmallVec<[Tensor; 1]>;

/// The outputs of an operator that has one.
pub fn one(tensor: Tensor) -> Result<Outputs> {
    Ok(Outputs::from_buf([tensor]))
}

/// The executor, as adapters see it.
pub trait Host {
    /// Runs a function, or a region of the current node, to its end.
    fn invoke(&mut self, graph: GraphId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>>;
    fn state(&mut self) -> &mut State;
    /// Where the node keeps what it derives from inputs of this source; none if that cannot be kept.
    fn prepared(&mut self, source: Source) -> Option<&mut Option<Arc<dyn Any + Send + Sync>>>;
    fn kernels(&self) -> KernelSet;
    fn messages(&mut self) -> &mut Messages;
}

/// The host of an adapter that runs outside any session.
#[derive(Default)]
pub struct Isolated {
    state: State,
    messages: Messages,
}

impl Host for Isolated {
    fn invoke(&mut self, _: GraphId, _: Vec<Tensor>) -> Result<Vec<Tensor>> {
        bail!("no other graph can run here")
    }

    fn state(&mut self) -> &mut State {
        &mut self.state
    }

    fn prepared(&mut self, _: Source) -> Option<&mut Option<Arc<dyn Any + Send + Sync>>> {
        None
    }

    fn kernels(&self) -> KernelSet {
        KernelSet::Default
    }

    fn messages(&mut self) -> &mut Messages {
        &mut self.messages
    }
}

/// What a tensor derives from, which says how long it stays the same. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Source {
    /// The file's constants.
    File,
    /// The session's patch.
    Patch,
    /// Feeds, state or chance.
    Run,
}

/// An operand that is not a control token.
#[derive(Clone)]
pub struct Operand {
    pub value: ValueId,
    pub tensor: Tensor,
    pub source: Source,
}

impl Operand {
    pub fn data(value: ValueId, tensor: Tensor) -> Operand {
        Operand { value, tensor, source: Source::Run }
    }

    /// `tensor` must be what the file gives `value`, since what is derived from it is kept.
    pub fn stored(value: ValueId, tensor: Tensor) -> Operand {
        Operand { value, tensor, source: Source::File }
    }

    /// Whether it is the same in every run.
    pub fn is_constant(&self) -> bool {
        self.source != Source::Run
    }
}

pub struct Call<'a> {
    pub model: &'a Model,
    pub id: NodeId,
    pub node: &'a Node,
    pub op: &'static Op,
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

    pub fn optional_attr<T: FromAttr<'a>>(&self, key: &str) -> Result<Option<T>> {
        T::read(&self.node.attrs, key)
    }

    pub fn attr<T: FromAttr<'a>>(&self, key: &str) -> Result<T> {
        self.optional_attr(key)?.with_context(|| format!("the attribute {key} is missing"))
    }

    pub fn attr_or<T: FromAttr<'a>>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.optional_attr(key)?.unwrap_or(default))
    }

    /// The function that `attr` names.
    pub fn resolve_function(&self, attr: &Attr) -> Result<GraphId> {
        self.site().resolve_function(attr)
    }

    /// The node as shape rules and roles see it.
    pub fn site(&self) -> Site<'a> {
        Site::changed(self.model, self.id, self.node)
    }

    /// Runs a reducer or a comparator: a function, or one of this node's regions with the values that it captures.
    pub fn invoke(&mut self, graph: GraphId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.host.invoke(graph, arguments)
    }

    pub fn state(&mut self) -> &mut State {
        self.host.state()
    }

    pub fn kernels(&self) -> KernelSet {
        self.host.kernels()
    }

    /// Adds a line to the run's messages.
    pub fn message(&mut self, text: String) {
        self.host.messages().push(self.id, text);
    }

    /// The seed for a random operator that the file gives none. It is the same in every run, and the run says so.
    pub fn own_seed(&mut self) -> u64 {
        let text = "the file gives no seed, so the numbers come from one of tensorscope's own";
        self.host.messages().push_once(self.id, text);
        self.id.index() as u64 + 1
    }

    /// What `make` derives from the attributes and from the inputs at `uses`, such as packed weights.
    /// It is kept between runs if those inputs are constant or absent, and made afresh if not.
    pub fn prepared<T: Any + Send + Sync>(
        &mut self,
        uses: &[usize],
        make: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Arc<T>> {
        let used = uses.iter().filter_map(|&index| self.operands.get(index)?.as_ref());
        let source = used.map(|operand| operand.source).max().unwrap_or(Source::File);
        if let Some(kept) = self.host.prepared(source).and_then(|kept| kept.clone()?.downcast().ok()) {
            return Ok(kept);
        }
        let made = Arc::new(make(self)?);
        if let Some(kept) = self.host.prepared(source) {
            *kept = Some(made.clone());
        }
        Ok(made)
    }
}

/// A Rust type that an attribute can be read as.
pub trait FromAttr<'a>: Sized {
    const EXPECTED: &'static str;
    fn from_attr(attr: &'a Attr) -> Option<Self>;

    /// The attribute `key`, if present. One of another kind is an error, never ignored.
    fn read(attrs: &'a Attrs, key: &str) -> Result<Option<Self>> {
        let Some(attr) = attrs.get(key) else { return Ok(None) };
        Self::from_attr(attr).map(Some).with_context(|| format!("the attribute {key} is not {}", Self::EXPECTED))
    }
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
    &'a Attrs, "a dictionary", Attr::as_dict;
    Vec<i64>, "a list of integers", Attr::as_ints;
    Vec<usize>, "a list of sizes", |attr| attr.as_ints()?.into_iter().map(|size| size.try_into().ok()).collect();
    Vec<f64>, "a list of numbers", Attr::as_floats;
    Vec<DType>, "a list of element types", |attr| attr.as_list()?.iter().map(Attr::as_dtype).collect();
}
