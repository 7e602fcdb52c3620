//! Computes small tensors ahead of a run, with the operators' own adapters.

use std::ops::Range;

use tensorscope_core::model::{ValueId, catalogue};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::{array, math};

use super::walk::result_dtype;
use crate::runtime::call::Isolated;
use crate::runtime::role::{Binary, Function, Measure};
use crate::runtime::shape::fact::{Elements, Fact, LARGEST_FOLDED};
use crate::runtime::shape::{Site, product};
use crate::runtime::{Call, Op, Operand, Outputs, Role};

const ALLOWANCE_BYTES: usize = 1 << 14;

/// How unknown elements pass through an operator.
enum Flow {
    /// The elements of these inputs are only moved, so the operator can move their flags too.
    Moved(Range<usize>),
    /// Two inputs are combined element by element.
    Combined,
    /// All elements must be known.
    None,
}

impl Flow {
    fn of(role: Option<Role>, input_count: usize) -> Flow {
        use Binary::{Add, Div, FloorDiv, FloorMod, Max, Min, Mul, Sub};
        match role {
            Some(Role::Cast) => Flow::Moved(0..1),
            Some(Role::Elementwise(Function::Binary(Add | Sub | Mul | Div | FloorDiv | FloorMod | Max | Min))) => {
                Flow::Combined
            }
            _ => role.and_then(Role::moved_operands).map_or(Flow::None, |moved| Flow::Moved(moved.among(input_count))),
        }
    }

    fn follows(&self, input: usize) -> bool {
        match self {
            Flow::Moved(inputs) => inputs.contains(&input),
            Flow::Combined => input < 2,
            Flow::None => false,
        }
    }
}

/// The elements of the node's first outputs, if its inputs' facts give them.
pub fn fold(op: &'static Op, site: &Site, values: &[Option<ValueId>], inputs: &[Fact]) -> Option<Vec<Elements>> {
    if let Some(Role::Measure(_)) = op.role {
        let Role::Measure(what) = op.role_at(site)? else { return None };
        let inputs = inputs.iter().enumerate();
        return inputs.map(|(index, input)| measure(what, result_dtype(op, site, index), input)).collect();
    }
    // A default may be fed over, so it proves nothing.
    if op.role == Some(Role::Input) || inputs.iter().all(|input| input.elements.is_none()) {
        return None;
    }
    let elements: Vec<Elements> = inputs.iter().map(elements_of).collect::<Option<_>>()?;
    let flow = Flow::of(op.role, inputs.len());
    let partial: Vec<usize> = (0..elements.len()).filter(|&index| elements[index].unknown.is_some()).collect();
    let can_run = !catalogue::is_stateful(&site.node.op) && site.node.regions.is_empty();
    if !can_run || !partial.iter().all(|&index| flow.follows(index)) {
        return None;
    }
    let results = run_adapter(op, site, values, elements.iter().map(|elements| elements.tensor.clone()).collect())?;
    if partial.is_empty() {
        return Some(results.into_iter().map(Elements::known).collect());
    }

    let unknown = if let Flow::Moved(moved) = flow {
        let mut operands = Vec::new();
        for (index, elements) in elements.iter().enumerate() {
            operands.push(if moved.contains(&index) { unknown_flags(elements)? } else { elements.tensor.clone() });
        }
        run_adapter(op, site, values, operands)?
    } else {
        let left = unknown_flags(elements.first()?)?;
        let either = math::binary(Binary::Max, &left, &unknown_flags(elements.get(1)?)?).ok()?;
        Outputs::from_buf([array::broadcast_to(&either, results.first()?.shape()).ok()?])
    };
    Some(results.into_iter().zip(unknown).map(|(tensor, unknown)| Elements::partial(tensor, unknown)).collect())
}

fn measure(what: Measure, dtype: Option<DType>, input: &Fact) -> Option<Elements> {
    let dims = input.ty.shape.dims();
    match what {
        Measure::Shape => Elements::from_sizes(dims?, &[dims?.len()], dtype?),
        Measure::Sizes(start, end) => Elements::from_sizes(dims?.get(start..end)?, &[end - start], dtype?),
        Measure::Size => Elements::from_sizes(&[product(dims?)], &[], dtype?),
        Measure::Rank => Elements::from_sizes(&[input.ty.shape.rank()], &[], DType::I32),
    }
}

/// A small integer tensor of known shape counts as elements that are all unknown.
fn elements_of(fact: &Fact) -> Option<Elements> {
    if let Some(elements) = &fact.elements {
        return Some(Elements::clone(elements));
    }
    let count = product(fact.ty.shape.dims()?).filter(|&count| count <= LARGEST_FOLDED)?;
    Elements::from_sizes(&vec![None; count], &fact.ty.shape.to_fixed()?, fact.ty.dtype?)
}

fn unknown_flags(elements: &Elements) -> Option<Tensor> {
    elements.unknown.clone().or_else(|| Tensor::zeros(elements.tensor.dtype(), elements.tensor.shape()).ok())
}

fn run_adapter(op: &'static Op, site: &Site, values: &[Option<ValueId>], tensors: Vec<Tensor>) -> Option<Outputs> {
    let adapter = op.adapter()?;
    let operands: Vec<_> =
        values.iter().zip(tensors).map(|(&value, tensor)| Some(Operand::data(value?, tensor))).collect();
    let host = &mut Isolated::default();
    let mut call = Call { model: site.model, id: site.id, node: site.node, op, operands: &operands, host };
    let outputs = alloc::with_allowance(ALLOWANCE_BYTES, || adapter(&mut call)).ok()?;
    outputs.iter().all(|output| output.len() <= LARGEST_FOLDED && output.dtype().is_plain()).then_some(outputs)
}
