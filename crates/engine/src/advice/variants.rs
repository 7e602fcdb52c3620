//! The quantized model with a node for each operation at each level, and all conversions that a choice may need.
//!
//! Every node has fixed operands. A choice only decides which node gives each value: the float form of a result comes
//! from the float operation, or else from a `DEQUANTIZE`, and the quantized form the other way round.

use std::ops::Index;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::model::{
    Content, Format, GraphId, Model, Node, NodeId, Operator, Origin, Value, ValueId, Vocabulary,
};
use tensorscope_core::tensor::{Constant, DType, Shape, ValueType};

use super::Level;
use super::originals::Originals;
use super::weights::{self, Weights};
use crate::compare::{Side, copy_of_graphs, types};
use crate::runtime::{self, Role};

/// A level for each step.
#[derive(Clone, PartialEq)]
pub struct Choice(pub Vec<Level>);

impl Index<usize> for Choice {
    type Output = Level;

    fn index(&self, step: usize) -> &Level {
        &self.0[step]
    }
}

impl Choice {
    pub fn lowered(&self, steps: &[usize], level: Level) -> Choice {
        let mut lowered = self.clone();
        for &step in steps {
            lowered.0[step] = level.min(self[step]);
        }
        lowered
    }
}

/// An operation of the quantized model that is no conversion.
pub struct Step {
    pub node: NodeId,
    pub eight_bits: Option<NodeId>,
    pub float: Option<NodeId>,
}

impl Step {
    pub fn at(&self, level: Level) -> Option<NodeId> {
        match level {
            Level::Given => Some(self.node),
            Level::EightBits => self.eight_bits,
            Level::Float => self.float,
        }
    }
}

/// The nodes that may give a value.
#[derive(Clone, Copy)]
struct Supply {
    /// The step whose level decides.
    step: usize,
    /// The conversion that gives the value while that step is in float, and while it is not. With none, the step does.
    in_float: Option<NodeId>,
    otherwise: Option<NodeId>,
}

pub struct Variants {
    /// The quantized model, and the same with all variants added under further ids.
    pub quantized: Arc<Model>,
    pub model: Arc<Model>,
    pub in_half: bool,
    pub steps: Vec<Step>,
    pub outputs: Vec<ValueId>,
    /// For each added value, the one whose shape it has.
    pub likes: FxHashMap<ValueId, ValueId>,
    /// For the node of any level.
    step_of_node: FxHashMap<NodeId, usize>,
    supplies: FxHashMap<ValueId, Supply>,
    /// Sorted by it, each node follows those that it reads.
    ranks: FxHashMap<NodeId, usize>,
}

impl Variants {
    pub fn new(side: &Side, originals: &Originals, in_half: bool) -> Result<Variants> {
        let quantized = &side.model;
        ensure!(quantized.format == Format::Tflite, "{} is not a tflite file", quantized.name);
        let graph = side.entry.graph;
        let variants = Variants {
            quantized: quantized.clone(),
            model: quantized.clone(),
            in_half,
            steps: Vec::new(),
            outputs: quantized.entry_outputs(side.entry).into_iter().map(|(_, value)| value).collect(),
            likes: FxHashMap::default(),
            step_of_node: FxHashMap::default(),
            supplies: FxHashMap::default(),
            ranks: FxHashMap::default(),
        };
        let model = copy_of_graphs(quantized);
        let mut builder =
            Builder { quantized, graph, originals, model, variants, floats: FxHashMap::default(), rank: 0 };
        for &node in &quantized[graph].nodes {
            builder.add(node)?;
        }
        ensure!(
            builder.variants.steps.iter().any(|step| step.float.is_some()),
            "{} has no quantized operation. The float model comes first, and the quantized one second",
            quantized.name
        );
        Ok(Variants { model: Arc::new(builder.model), ..builder.variants })
    }

    pub fn given(&self) -> Choice {
        Choice(vec![Level::Given; self.steps.len()])
    }

    pub fn all_float(&self) -> Choice {
        Choice(self.steps.iter().map(|step| if step.float.is_some() { Level::Float } else { Level::Given }).collect())
    }

    pub fn step_of(&self, node: NodeId) -> Option<usize> {
        self.step_of_node.get(&node).copied()
    }

    /// Whether the node is one of the quantized model's own.
    pub fn is_given(&self, node: NodeId) -> bool {
        node.index() < self.quantized.nodes.len()
    }

    /// The nodes that compute the outputs under `choice`, in an order in which they can run.
    pub fn nodes(&self, choice: &Choice) -> Vec<NodeId> {
        let mut needed = FxHashSet::default();
        let mut pending = self.outputs.clone();
        while let Some(value) = pending.pop() {
            if let Some(node) = self.supplier(value, choice)
                && needed.insert(node)
            {
                pending.extend(self.model[node].operands());
            }
        }
        let mut nodes = Vec::from_iter(needed);
        nodes.sort_unstable_by_key(|node| (self.ranks[node], *node));
        nodes
    }

    fn supplier(&self, value: ValueId, choice: &Choice) -> Option<NodeId> {
        let Some(supply) = self.supplies.get(&value) else { return self.model[value].producer() };
        let level = choice[supply.step];
        let conversion = if level == Level::Float { supply.in_float } else { supply.otherwise };
        conversion.or(self.steps[supply.step].at(level))
    }
}

pub fn is_conversion(model: &Model, node: NodeId) -> bool {
    matches!(runtime::role(model, node), Some(Role::Quantize | Role::Dequantize)) && model[node].inputs.len() == 1
}

/// The value that `value` is a conversion of, through any number of them.
pub fn root(model: &Model, mut value: ValueId) -> ValueId {
    while let Some(node) = model[value].producer().filter(|&node| is_conversion(model, node))
        && let Some(operand) = model[node].operands().next()
        // A damaged file may have a circle.
        && model[operand].producer().is_none_or(|earlier| earlier < node)
    {
        value = operand;
    }
    value
}

struct Builder<'a> {
    quantized: &'a Model,
    graph: GraphId,
    originals: &'a Originals,
    model: Model,
    variants: Variants,
    /// The float form of each narrow root.
    floats: FxHashMap<ValueId, ValueId>,
    rank: usize,
}

impl Builder<'_> {
    fn add(&mut self, node: NodeId) -> Result<()> {
        let quantized = self.quantized;
        let values = || quantized[node].operands().chain(quantized[node].outputs.iter().copied());
        ensure!(
            values().all(|value| quantized[value].ty.dtype.is_some_and(|dtype| !dtype.is_handle())),
            "{} keeps state in variables or tables, which advice cannot follow",
            quantized.name
        );
        if is_conversion(quantized, node) {
            self.place(node);
            self.add_shortcut(node);
            return Ok(());
        }
        let step = self.variants.steps.len();
        let is_changeable = self.is_changeable(node);
        let eight_bits = if is_changeable { self.at_eight_bits(node)? } else { None };
        let float = if is_changeable { Some(self.in_float(node)?) } else { None };
        for variant in [Some(node), eight_bits, float].into_iter().flatten() {
            self.place(variant);
            self.variants.step_of_node.insert(variant, step);
        }
        self.variants.steps.push(Step { node, eight_bits, float });
        for &result in &quantized[node].outputs {
            let mut supply = Supply { step, in_float: None, otherwise: None };
            if let Some(&float) = self.floats.get(&result) {
                supply.in_float = Some(self.add_conversion(float, result));
                let otherwise = Some(self.add_conversion(result, float));
                self.variants.supplies.insert(float, Supply { step, in_float: None, otherwise });
            }
            self.variants.supplies.insert(result, supply);
        }
        Ok(())
    }

    /// Puts `node` after all nodes so far.
    fn place(&mut self, node: NodeId) {
        self.rank += 1;
        self.variants.ranks.insert(node, self.rank);
    }

    /// A value that the model requantizes can come straight from the float form.
    fn add_shortcut(&mut self, conversion: NodeId) {
        let Some(&result) = self.quantized[conversion].outputs.first() else { return };
        let origin = root(self.quantized, result);
        if let Some(&Supply { step, in_float: Some(_), .. }) = self.variants.supplies.get(&origin)
            && let Some(&float) = self.floats.get(&origin)
            && types::quantization(&self.quantized[result].ty).is_some()
        {
            let in_float = Some(self.add_conversion(float, result));
            self.variants.supplies.insert(result, Supply { step, in_float, otherwise: Some(conversion) });
        }
    }

    fn is_changeable(&self, node: NodeId) -> bool {
        let model = self.quantized;
        let this = &model[node];
        let values = || this.operands().map(|value| root(model, value)).chain(this.outputs.iter().copied());
        if self.variants.in_half {
            return values().any(|value| model[value].ty.dtype == Some(DType::F32));
        }
        // A called subgraph and a cell's state have types of their own.
        let is_tied = model.callees(node).next().is_some()
            || values().any(|value| matches!(model[value].content, Content::Variable(_)));
        let reads_data = this.operands().any(|value| model[root(model, value)].constant().is_none());
        let mut own_values = this.operands().chain(this.outputs.iter().copied());
        let has_rounded_weights =
            values().any(|value| model[value].constant().is_some() && types::is_narrow(&model[value].ty));
        !is_tied && reads_data && (has_rounded_weights || own_values.any(|value| types::is_narrow(&model[value].ty)))
    }

    fn in_float(&mut self, node: NodeId) -> Result<NodeId> {
        let mut variant = self.quantized[node].clone();
        if !self.variants.in_half {
            for operand in variant.inputs.iter_mut().flatten() {
                *operand = self.float_form(root(self.quantized, *operand))?;
            }
            for result in &mut variant.outputs {
                *result = self.float_result(*result);
            }
        }
        Ok(self.model.add_node(variant))
    }

    fn float_form(&mut self, value: ValueId) -> Result<ValueId> {
        if let Some(&float) = self.floats.get(&value) {
            return Ok(float);
        }
        if !types::is_narrow(&self.quantized[value].ty) {
            return Ok(value);
        }
        let float = match self.originals.constant(self.quantized, value) {
            Some(constant) => {
                let ty = ValueType::tensor(DType::F32, Shape::fixed(constant.shape()));
                self.add_constant(value, "f32", (constant, ty))
            }
            // An input of the model, or the result of an operation that cannot change.
            None => self.add_dequantized(value, value),
        };
        self.floats.insert(value, float);
        Ok(float)
    }

    /// Where the model dequantizes a result already, that tensor serves: it may be an output.
    fn float_result(&mut self, result: ValueId) -> ValueId {
        let model = self.quantized;
        if !types::is_narrow(&model[result].ty) {
            return result;
        }
        let conversions = model.consumers(result).iter().filter(|&&node| is_conversion(model, node));
        let converted = conversions.flat_map(|&node| &model[node].outputs).copied();
        let floats = converted.filter(|&value| model[value].ty.dtype == Some(DType::F32));
        let existing = floats.max_by_key(|value| self.variants.outputs.contains(value));
        let float = existing.unwrap_or_else(|| self.add_float(result));
        self.floats.insert(result, float);
        float
    }

    /// None unless the operation has weights of fewer bits.
    fn at_eight_bits(&mut self, node: NodeId) -> Result<Option<NodeId>> {
        let model = self.quantized;
        let Some(place) = Weights::of(model, node).filter(|_| !self.variants.in_half) else { return Ok(None) };
        let operand = |position: usize| model[node].inputs.get(position).copied().flatten();
        let Some(read) = operand(place.position) else { return Ok(None) };
        let stored = root(model, read);
        let (Some(given), Some(real)) =
            (types::quantization(&model[stored].ty), self.originals.constant(model, stored))
        else {
            return Ok(None);
        };
        // The rows of a table that is looked up in integers have to share the result's scale.
        let gives_integers = model[node].outputs.iter().any(|&result| types::is_narrow(&model[result].ty));
        if model[stored].ty.dtype.is_none_or(|dtype| dtype.bits() >= 8)
            || place.channel_axis >= real.shape().len()
            || (gives_integers && place.input_and_bias.is_none())
        {
            return Ok(None);
        }
        let quantization = weights::eight_bits(&real, (given.scales.len() > 1).then_some(place.channel_axis))?;
        let mut variant = model[node].clone();
        if let Some((input, position)) = place.input_and_bias
            && let Some(input) = operand(input).and_then(|input| types::quantization(&model[input].ty))
            && let Some(bias) = operand(position)
        {
            let real = self.originals.constant(model, bias).context("the bias is not a constant")?;
            let dtype = model[bias].ty.dtype.unwrap_or(DType::I32);
            let rounded = weights::rounded(real, dtype, weights::of_bias(&quantization, input.scales.at(0)));
            variant.inputs[position] = Some(self.add_constant(bias, "int8", rounded));
        }
        let wider = self.add_constant(stored, "int8", weights::rounded(real, DType::I8, quantization));
        variant.inputs[place.position] = Some(if read == stored { wider } else { self.add_dequantized(wider, stored) });
        Ok(Some(self.model.add_node(variant)))
    }

    fn add_value(&mut self, like: ValueId, suffix: &str, ty: ValueType, content: Content) -> ValueId {
        let name = format!("{}_{suffix}", self.quantized[like].name);
        let origin = if matches!(content, Content::None) { Origin::Missing } else { Origin::Stored };
        let value = self.model.add_value(Value { content, ..Value::new(self.graph, name, origin, Arc::new(ty)) });
        self.variants.likes.insert(value, like);
        value
    }

    fn add_constant(&mut self, like: ValueId, suffix: &str, (constant, ty): (Constant, ValueType)) -> ValueId {
        self.add_value(like, suffix, ty, Content::Constant(constant))
    }

    fn add_float(&mut self, like: ValueId) -> ValueId {
        let ty = ValueType::tensor(DType::F32, self.quantized[like].ty.shape.clone());
        self.add_value(like, "float", ty, Content::None)
    }

    /// A float value that always comes from a `DEQUANTIZE` of `narrow`.
    fn add_dequantized(&mut self, narrow: ValueId, like: ValueId) -> ValueId {
        let float = self.add_float(like);
        self.model[float].origin = Origin::Node { node: self.add_conversion(narrow, float), index: 0 };
        float
    }

    fn add_conversion(&mut self, from: ValueId, to: ValueId) -> NodeId {
        let name = if self.model[from].ty.dtype == Some(DType::F32) { "QUANTIZE" } else { "DEQUANTIZE" };
        let mut node =
            Node::new(self.graph, self.model[to].name.clone(), Operator::new(name, Vocabulary::Tflite, name));
        node.inputs.push(Some(from));
        node.outputs.push(to);
        let node = self.model.add_node(node);
        self.place(node);
        node
    }
}
