//! The region of a reduction, a sort or a scatter: a function of scalars, applied to many of them at once.

use anyhow::{Result, ensure};

use super::conversion::convert;
use super::elementwise;
use crate::runtime::Call;
use tensorscope_core::job::Job;
use tensorscope_core::model::{GraphId, Model, Node, ValueId, Vocabulary};
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Binary};

pub struct Body {
    pub graph: GraphId,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// One associative and commutative function of its two arguments.
    Combines(Binary),
    /// It returns its second argument.
    Replaces,
    /// All its operators work element by element, so it can run once on whole tensors.
    Elementwise,
    /// It runs once for each element.
    General,
}

/// The operation that is all of `graph`, where it gives the result and nothing is quantized.
pub fn only_operation(model: &Model, graph: GraphId) -> Option<&Node> {
    let graph = &model[graph];
    let mut operations = graph.nodes.iter().filter(|&&node| Some(node) != graph.terminator);
    let node = &model[*operations.next()?];
    if operations.next().is_some() {
        return None;
    }
    let is_plain = graph.inputs.iter().chain(&graph.outputs).all(|&value| model[value].ty.quantization.is_none());
    let is_whole = node.outputs[..] == graph.outputs[..] && !node.damaged;
    (is_plain && is_whole && node.op.vocabulary == Vocabulary::StableHlo).then_some(node)
}

fn combining_function(model: &Model, graph: GraphId) -> Option<Binary> {
    let node = only_operation(model, graph)?;
    let [left, right] = model[graph].inputs[..].try_into().ok()?;
    let reads_both = node.operands().eq([left, right]) || node.operands().eq([right, left]);
    let function = match node.op.name.as_str() {
        "add" => Binary::Add,
        "multiply" => Binary::Mul,
        "maximum" => Binary::Max,
        "minimum" => Binary::Min,
        "and" => Binary::And,
        "or" => Binary::Or,
        _ => return None,
    };
    reads_both.then_some(function)
}

impl Body {
    /// The region at `index`, or in a flatbuffer the subgraph under `key`.
    pub fn of(call: &Call, index: usize, key: &str) -> Result<Body> {
        Ok(Body::new(call.model, call.site().region_or_function(index, key)?))
    }

    pub fn new(model: &Model, id: GraphId) -> Body {
        let graph = &model[id];
        let mut operations =
            graph.nodes.iter().filter(|&&node| Some(node) != graph.terminator).map(|&node| &model[node]);
        let kind = match combining_function(model, id) {
            Some(function) => Kind::Combines(function),
            None if graph.inputs.len() == 2 && graph.outputs[..] == graph.inputs[1..] => Kind::Replaces,
            None if operations.all(|node| elementwise::is_elementwise(model, node)) => Kind::Elementwise,
            None => Kind::General,
        };
        Body { graph: id, kind }
    }

    /// The operands at `indices`, converted to the types of the body's first arguments, which may be wider.
    pub fn promoted(&self, call: &Call, indices: std::ops::Range<usize>) -> Result<Vec<Tensor>> {
        let arguments = &call.model[self.graph].inputs;
        ensure!(arguments.len() == 2 * indices.len(), "the body must take {} arguments", 2 * indices.len());
        let mut promoted = Vec::new();
        for (index, &argument) in indices.zip(arguments) {
            promoted.push(convert(call.input(index)?, call.input_quantization(index), &call.model[argument].ty)?);
        }
        Ok(promoted)
    }

    /// The body's results for each element of `arguments`, which all have one shape.
    pub fn apply(&self, call: &mut Call, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let shape = arguments.first().map_or(&[][..], Tensor::shape).to_vec();
        ensure!(arguments.iter().all(|argument| argument.shape() == shape), "the operands differ in shape");
        match (self.kind, &arguments[..]) {
            (Kind::Combines(function), [left, right]) => Ok(vec![math::binary(function, left, right)?]),
            (Kind::General, [first, ..]) if !first.is_empty() => self.apply_to_each(call, &arguments),
            (Kind::General, _) => {
                let dtype = |&value: &ValueId| call.model[value].ty.dtype.unwrap_or(DType::Bool);
                call.model[self.graph].outputs.iter().map(|value| Tensor::zeros(dtype(value), &shape)).collect()
            }
            _ => {
                // A result that depends only on constants is still a scalar.
                let spread = |result: &Tensor| match result.len() {
                    1 => array::fill(result, &shape),
                    _ => result.reshaped(&shape),
                };
                call.invoke(self.graph, arguments)?.iter().map(spread).collect()
            }
        }
    }

    fn apply_to_each(&self, call: &mut Call, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut columns = vec![Vec::new(); call.model[self.graph].outputs.len()];
        for index in 0..arguments[0].len() {
            let scalars = arguments.iter().map(|argument| argument.flat_slice(index, &[])).collect::<Result<_>>()?;
            for (column, result) in columns.iter_mut().zip(call.invoke(self.graph, scalars)?) {
                column.push(result);
            }
        }
        let join =
            |column: &Vec<Tensor>| array::stack(&column.iter().collect::<Vec<_>>(), 0)?.reshaped(arguments[0].shape());
        columns.iter().map(join).collect()
    }

    /// One step of a reduction: the body of the totals so far and the next elements.
    pub fn combine(&self, call: &mut Call, mut totals: Vec<Tensor>, next: Vec<Tensor>) -> Result<Vec<Tensor>> {
        Job::current().check()?;
        let count = totals.len();
        totals.extend(next);
        let totals = self.apply(call, totals)?;
        ensure!(totals.len() == count, "the body gives {} results for {count} inputs", totals.len());
        Ok(totals)
    }
}

/// Applies `work` to each of the tensors that an operator carries side by side.
pub fn each(tensors: &[Tensor], work: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    tensors.iter().map(work).collect()
}
