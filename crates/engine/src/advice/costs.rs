//! What a choice costs: the bytes of its constants, and an estimate of its arithmetic.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tensorscope_core::model::{Model, NodeId, ValueId};

use super::variants::Variants;
use crate::compare::types;
use crate::runtime::{self, Role};

/// An element that goes through memory takes about as long as this many multiply-adds.
const WORK_FOR_AN_ELEMENT: f64 = 8.0;
/// The time of narrow arithmetic beside that of `f32`, roughly, on a phone.
const INTEGER_LAYER: f64 = 0.3;
const OTHER_NARROW_WORK: f64 = 0.5;

pub struct Costs {
    model: Arc<Model>,
    /// By node.
    work: Vec<f64>,
    given_bytes: i64,
    float_bytes: i64,
    float_work: f64,
}

impl Costs {
    pub fn new(variants: &Variants) -> Costs {
        let model = &variants.model;
        let work =
            model.node_ids().map(|node| work(model, node, variants.in_half && variants.is_given(node))).collect();
        let mut costs = Costs { model: model.clone(), work, given_bytes: 0, float_bytes: 0, float_work: 1.0 };
        let in_float = variants.nodes(&variants.all_float());
        costs.given_bytes = costs.bytes(&variants.nodes(&variants.given()));
        costs.float_bytes = costs.bytes(&in_float);
        costs.float_work = costs.arithmetic(&in_float).max(1.0);
        costs
    }

    pub fn extra_bytes(&self, nodes: &[NodeId]) -> i64 {
        self.bytes(nodes) - self.given_bytes
    }

    /// As a share of the float model's.
    pub fn arithmetic(&self, nodes: &[NodeId]) -> f64 {
        nodes.iter().map(|node| self.work[node.index()]).sum::<f64>() / self.float_work
    }

    /// One figure, in which all of the float model's bytes count as much as all of its arithmetic.
    pub fn total(&self, nodes: &[NodeId]) -> f64 {
        self.bytes(nodes) as f64 / self.float_bytes.max(1) as f64 + self.arithmetic(nodes)
    }

    fn bytes(&self, nodes: &[NodeId]) -> i64 {
        let mut seen = FxHashSet::default();
        let operands = nodes.iter().flat_map(|&node| self.model[node].operands());
        let stored =
            operands.filter(|&value| self.model[value].storage_identity().is_some_and(|place| seen.insert(place)));
        stored.map(|value| stored_bytes(&self.model, value)).sum()
    }
}

fn stored_bytes(model: &Model, value: ValueId) -> i64 {
    // A channel has a scale of 4 bytes and a zero point of 8. A block has a scale of 2.
    let of_scales = types::quantization(&model[value].ty)
        .map_or(0, |by| by.scales.len() * if by.channel_axis().is_some() { 12 } else { 2 });
    let elements =
        model[value].stored().map_or(0, |stored| stored.element_count().saturating_mul(stored.dtype().bits()) / 8);
    (elements + of_scales) as i64
}

fn work(model: &Model, id: NodeId, in_half: bool) -> f64 {
    let node = &model[id];
    // A runtime converts constants once.
    if node.operands().all(|value| model[value].stored().is_some()) {
        return 0.0;
    }
    let is_narrow = |value: ValueId| types::quantization(&model[value].ty).is_some();
    let sizes =
        |&value: &ValueId| model[value].ty.shape.dims().unwrap_or_default().iter().flatten().map(|&size| size as f64);
    let elements: f64 = node.outputs.iter().map(|value| sizes(value).product::<f64>()).sum();
    let mut work = elements * WORK_FOR_AN_ELEMENT;
    if in_half
        || node
            .operands()
            .chain(node.outputs.iter().copied())
            .all(|value| is_narrow(value) || model[value].stored().is_some())
    {
        work *= OTHER_NARROW_WORK;
    }
    if let Some(Role::Layer(layer)) = runtime::role(model, id) {
        let products = layer.multiply_adds(model, id).unwrap_or(0) as f64;
        let factor = if in_half { OTHER_NARROW_WORK } else { 1.0 };
        work += products * if node.operands().any(is_narrow) { INTEGER_LAYER } else { factor };
    }
    work
}
