//! Finds the float model's operation for each of the quantized model's, and so the constants before their rounding.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, DType, Shape, Tensor};
use tensorscope_kernels::distance::Errors;

use super::variants::{is_conversion, root};
use crate::compare::{Side, types};

/// So many elements of two constants tell whether one was rounded from the other.
const COMPARED: usize = 512;
/// Weights of two bits are still nearer to their originals than this, and unrelated ones never are.
const FURTHEST: f64 = 0.7;

#[derive(Default)]
pub struct Originals {
    /// By node of the quantized model.
    pub nodes: FxHashMap<NodeId, NodeId>,
    /// By rounded constant.
    constants: FxHashMap<ValueId, Constant>,
    /// How many rounded constants have none.
    pub missing: usize,
}

/// What quantizing does not change about an operation.
#[derive(PartialEq, Eq, Hash)]
struct Outline<'m> {
    operator: &'m str,
    shapes: Vec<Option<&'m Shape>>,
}

impl<'m> Outline<'m> {
    fn of(model: &'m Model, node: NodeId) -> Outline<'m> {
        let node = &model[node];
        let values = node.inputs.iter().copied().chain(node.outputs.iter().copied().map(Some));
        Outline { operator: &node.op.spelling, shapes: values.map(|value| Some(&model[value?].ty.shape)).collect() }
    }
}

impl Originals {
    pub fn find(float: &Side, quantized: &Side, job: &Job) -> Result<Originals> {
        let a = &*float.model;
        let b = &*quantized.model;
        let mut candidates: FxHashMap<Outline, Vec<NodeId>> = FxHashMap::default();
        for &node in &a[float.entry.graph].nodes {
            candidates.entry(Outline::of(a, node)).or_default().push(node);
        }
        let mut originals = Originals::default();
        for &node in b[quantized.entry.graph].nodes.iter().filter(|&&node| !is_conversion(b, node)) {
            job.check()?;
            let alike = candidates.get(&Outline::of(b, node)).map_or(&[][..], Vec::as_slice);
            let rounded = rounded_constants(b, node);
            let namesake = alike.iter().copied().find(|&other| a[other].name == b[node].name);
            let original = if namesake.is_some() { namesake } else { nearest(a, alike, b, &rounded)? };
            originals.nodes.extend(original.map(|original| (node, original)));
            for (position, value) in rounded {
                match original.and_then(|original| float_constant(a, original, position)) {
                    Some(constant) => _ = originals.constants.insert(value, constant),
                    None => originals.missing += 1,
                }
            }
        }
        Ok(originals)
    }

    /// The rounded constant `value` of `quantized` in `f32`: its original, or else what rounding left of it.
    pub fn constant(&self, quantized: &Model, value: ValueId) -> Option<Constant> {
        self.constants.get(&value).cloned().or_else(|| in_real_numbers(quantized, value))
    }
}

fn in_real_numbers(model: &Model, value: ValueId) -> Option<Constant> {
    let stored = model[value].constant()?.clone();
    let ty = model[value].ty.clone();
    if !types::is_narrow(&ty) {
        return (stored.dtype() == DType::F32).then_some(stored);
    }
    let shape = stored.shape().to_vec();
    Some(Constant::lazy(DType::F32, &shape, move || types::to_real(&stored.read()?, &ty)))
}

fn float_constant(model: &Model, node: NodeId, position: usize) -> Option<Constant> {
    in_real_numbers(model, root(model, (*model[node].inputs.get(position)?)?))
}

/// The narrow constants behind a node's operands, each with the operand's position.
fn rounded_constants(model: &Model, node: NodeId) -> Vec<(usize, ValueId)> {
    let roots =
        model[node].inputs.iter().enumerate().filter_map(|(position, &value)| Some((position, root(model, value?))));
    roots.filter(|&(_, value)| model[value].constant().is_some() && types::is_narrow(&model[value].ty)).collect()
}

/// The candidate whose constant is most like the largest of `rounded`.
fn nearest(a: &Model, candidates: &[NodeId], b: &Model, rounded: &[(usize, ValueId)]) -> Result<Option<NodeId>> {
    let constants = rounded.iter().filter_map(|&(position, value)| Some((position, in_real_numbers(b, value)?)));
    let Some((position, largest)) = constants.max_by_key(|(_, constant)| constant.element_count()) else {
        return Ok(if let [only] = candidates { Some(*only) } else { None });
    };
    let own = probes(&largest.read()?)?;
    let mut best = None;
    let mut least = if candidates.len() == 1 { f64::INFINITY } else { FURTHEST };
    for &candidate in candidates {
        let Some(constant) = float_constant(a, candidate, position) else { continue };
        let error = Errors::of(&probes(&constant.read()?)?, &own).relative;
        if error <= least {
            best = Some(candidate);
            least = error;
        }
    }
    Ok(best)
}

fn probes(tensor: &Tensor) -> Result<Vec<f32>> {
    // An odd stride falls into step with few axes.
    Ok(tensor.elements::<f32>()?.iter().copied().step_by((tensor.len() / COMPARED) | 1).collect())
}
