//! Computes small tensors ahead of a run, with the operators' own adapters.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::fact::{Elements, Fact, LARGEST_FOLDED};
use super::site::product;
use crate::runtime::call::{Host, Operand};
use crate::runtime::{Call, Outputs, State, ops};
use tensorscope_core::model::{GraphId, Model, NodeId, ValueId, catalogue};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::{array, math};

const ALLOWANCE_BYTES: usize = 1 << 14;

/// The elements of the node's first outputs, if its inputs' facts give them.
pub fn fold(model: &Model, id: NodeId, values: &[ValueId], inputs: &[Fact]) -> Option<Vec<Elements>> {
    let node = &model[id];
    let dtype = |index: usize| model[*node.outputs.get(index)?].ty.dtype;
    match node.op.name.as_str() {
        "Shape" | "ShapeN" => {
            let sizes = |(index, input): (usize, &Fact)| {
                let dims = input.ty.shape.dims()?;
                Elements::from_sizes(dims, &[dims.len()], dtype(index)?)
            };
            return inputs.iter().enumerate().map(sizes).collect();
        }
        "Size" => {
            return Some(vec![Elements::from_sizes(&[product(inputs.first()?.ty.shape.dims()?)], &[], dtype(0)?)?]);
        }
        "Rank" => return Some(vec![Elements::from_sizes(&[inputs.first()?.ty.shape.rank()], &[], DType::I32)?]),
        "PlaceholderWithDefault" => return None,
        _ => {}
    }
    if inputs.iter().all(|input| input.elements.is_none()) {
        return None;
    }
    let elements: Vec<Elements> = inputs.iter().map(elements_of).collect::<Option<_>>()?;
    let (flow, partial) =
        (unknowns_flow(&node.op.name, inputs.len()), |elements: &Elements| elements.unknown.is_some());
    let is_followed =
        |(index, elements)| !partial(elements) || flow.as_ref().is_some_and(|flow| flow.inputs().contains(&index));
    if !elements.iter().enumerate().all(is_followed) || catalogue::is_stateful(&node.op) || !node.regions.is_empty() {
        return None;
    }
    let run = |tensors: Vec<Tensor>| run_adapter(model, id, values, tensors);
    let results = run(elements.iter().map(|elements| elements.tensor.clone()).collect())?;
    let Some(flow) = flow.filter(|_| elements.iter().any(partial)) else {
        return Some(results.into_iter().map(Elements::known).collect());
    };

    let flags = |elements: &Elements| {
        elements.unknown.clone().or_else(|| Tensor::zeros(elements.tensor.dtype(), elements.tensor.shape()).ok())
    };
    let unknown: Outputs = match flow {
        Flow::Moved(data) => {
            let operand = |(index, elements): (usize, &Elements)| {
                if data.contains(&index) { flags(elements) } else { Some(elements.tensor.clone()) }
            };
            run(elements.iter().enumerate().map(operand).collect::<Option<_>>()?)?
        }
        Flow::Combined => {
            let either = math::binary(math::Binary::Max, &flags(elements.first()?)?, &flags(elements.get(1)?)?).ok()?;
            Outputs::from_buf([array::broadcast_to(&either, results.first()?.shape()).ok()?])
        }
    };
    Some(results.into_iter().zip(unknown).map(|(tensor, unknown)| Elements::partial(tensor, unknown)).collect())
}

/// A small integer tensor of known shape counts as elements that are all unknown.
fn elements_of(fact: &Fact) -> Option<Elements> {
    if let Some(elements) = &fact.elements {
        return Some(Elements::clone(elements));
    }
    let count = product(fact.ty.shape.dims()?).filter(|&count| count <= LARGEST_FOLDED)?;
    Elements::from_sizes(&vec![None; count], &fact.ty.shape.to_fixed()?, fact.ty.dtype?)
}

/// How unknown elements pass through an operator.
enum Flow {
    /// The elements of these inputs are only moved, so the operator can move their flags too.
    Moved(Range<usize>),
    /// Two inputs are combined element by element.
    Combined,
}

impl Flow {
    fn inputs(&self) -> Range<usize> {
        match self {
            Flow::Moved(inputs) => inputs.clone(),
            Flow::Combined => 0..2,
        }
    }
}

fn unknowns_flow(operator: &str, input_count: usize) -> Option<Flow> {
    Some(match operator {
        "Pack" => Flow::Moved(0..input_count),
        "ConcatV2" => Flow::Moved(0..input_count - 1),
        "Concat" | "Split" => Flow::Moved(1..input_count),
        "Cast" | "ExpandDims" | "Gather" | "GatherV2" | "Reshape" | "ReverseV2" | "Slice" | "SplitV" | "Squeeze"
        | "StridedSlice" | "Tile" | "Transpose" | "Unpack" => Flow::Moved(0..1),
        "Add" | "AddV2" | "FloorDiv" | "FloorMod" | "Maximum" | "Minimum" | "Mul" | "Sub" => Flow::Combined,
        _ => return None,
    })
}

fn run_adapter(model: &Model, id: NodeId, values: &[ValueId], tensors: Vec<Tensor>) -> Option<Outputs> {
    let adapter = ops::adapter(&model[id].op)?;
    let operands: Vec<_> =
        values.iter().zip(tensors).map(|(&value, tensor)| Some(Operand { value, tensor, constant: false })).collect();
    let mut call = Call { model, id, node: &model[id], operands: &operands, host: &mut Isolated::default() };
    let outputs = alloc::with_allowance(ALLOWANCE_BYTES, || adapter(&mut call)).ok()?;
    outputs.iter().all(|output| output.len() <= LARGEST_FOLDED && output.dtype().is_plain()).then_some(outputs)
}

#[derive(Default)]
struct Isolated {
    state: State,
    prepared: Option<Arc<dyn Any + Send + Sync>>,
}

impl Host for Isolated {
    fn invoke(&mut self, _: GraphId, _: Vec<Tensor>) -> Result<Vec<Tensor>> {
        bail!("calls are not folded")
    }

    fn state(&mut self) -> &mut State {
        &mut self.state
    }

    fn prepared(&mut self, _: NodeId) -> &mut Option<Arc<dyn Any + Send + Sync>> {
        &mut self.prepared
    }
}
