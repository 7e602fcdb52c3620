//! A part of a model, saved as a model of its own. Each operation is copied from the file as it stands there.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustc_hash::FxHashSet;
use tensorscope_core::model::{Format, GraphId, Model, Name, NodeId, Origin, Span, ValueId};

use crate::{graphdef, mlir, onnx, tflite};

pub struct Part {
    /// The function or top level that it comes from.
    pub function: GraphId,
    /// Where its nodes lie: the function itself, or the executor graph that is all of that function.
    pub graph: GraphId,
    /// In the file's order. The producers of its constants are among them.
    pub nodes: BTreeSet<NodeId>,
    /// Each with its key. They are those that the nodes read.
    pub inputs: Vec<(Name, ValueId)>,
    pub outputs: Vec<(Name, ValueId)>,
}

impl Part {
    /// `wanted` and the producers of `outputs`, with all that they depend on as far back as `inputs`.
    pub fn new(
        model: &Model,
        function: GraphId,
        wanted: &[NodeId],
        inputs: &[(Name, ValueId)],
        outputs: &[(Name, ValueId)],
    ) -> Result<Part> {
        let graph = match model[function].nodes[..] {
            [only, last] if model[function].terminator == Some(last) => model.wrapped_region(only).unwrap_or(function),
            _ => function,
        };
        let mut part = Part { function, graph, nodes: BTreeSet::new(), inputs: Vec::new(), outputs: Vec::new() };
        part.inputs = part.lift_all(model, inputs)?;
        part.outputs = part.lift_all(model, outputs)?;

        let given: FxHashSet<ValueId> = part.inputs.iter().map(|&(_, value)| value).collect();
        let mut read = FxHashSet::default();
        let mut values: Vec<ValueId> = part.outputs.iter().map(|&(_, value)| value).collect();
        let mut nodes: Vec<NodeId> = wanted.iter().filter_map(|&node| part.holder(model, node)).collect();
        while !(values.is_empty() && nodes.is_empty()) {
            for value in values.drain(..) {
                if read.insert(value) && !given.contains(&value) {
                    ensure!(
                        model[value].origin != Origin::Argument || part.is_nested(model, model[value].graph),
                        "the part would need {:?}, which is not among its inputs",
                        model[value].name
                    );
                    nodes.extend(model[value].producer().filter(|&node| model[node].graph == graph));
                }
            }
            while let Some(node) = nodes.pop() {
                if part.nodes.insert(node) {
                    values.extend(nested_nodes(model, node).into_iter().flat_map(|inner| model[inner].operands()));
                    // A node that is fed stays in the file as a placeholder, and others can wait for that.
                    let is_fed = |node: &NodeId| model[*node].outputs.iter().any(|value| given.contains(value));
                    nodes.extend(model[node].control_inputs.iter().filter(|node| !is_fed(node)));
                }
            }
        }
        part.inputs.retain(|(_, value)| read.contains(value));
        for &(_, value) in &part.inputs {
            ensure!(
                model[value].producer().is_none_or(|node| !part.nodes.contains(&node)),
                "{:?} cannot be an input, since the part needs its operation for another result; start from all of them",
                model[value].name
            );
        }
        Ok(part)
    }

    /// The node of the part's graph that is `node`, or holds it in a region.
    fn holder(&self, model: &Model, node: NodeId) -> Option<NodeId> {
        let mut around = std::iter::successors(Some(node), |&node| model[model[node].graph].parent);
        around.find(|&node| model[node].graph == self.graph)
    }

    fn is_nested(&self, model: &Model, graph: GraphId) -> bool {
        model[graph].parent.is_some_and(|parent| self.holder(model, parent).is_some())
    }

    fn lift_all(&self, model: &Model, ends: &[(Name, ValueId)]) -> Result<Vec<(Name, ValueId)>> {
        let mut seen = FxHashSet::default();
        let mut lifted = Vec::new();
        for (key, value) in ends {
            let hidden = || format!("{:?} lies inside a region that does not yield it", model[*value].name);
            let value = self.lift(model, *value).with_context(hidden)?;
            if seen.insert((key, value)) {
                lifted.push((key.clone(), value));
            }
        }
        Ok(lifted)
    }

    /// The name under which the part's graph knows `value`: an island's result, for what lies in the island.
    fn lift(&self, model: &Model, value: ValueId) -> Option<ValueId> {
        let mut value = model.unwrapped_value(value);
        while self.is_nested(model, model[value].graph) {
            let region = &model[model[value].graph];
            let wrapper = region.parent.filter(|&parent| model.wrapped_region(parent).is_some())?;
            value = *model[wrapper].outputs.get(region.outputs.iter().position(|&yielded| yielded == value)?)?;
        }
        Some(value)
    }

    /// The file, in pieces to be written one after the other.
    pub fn write(&self, model: &Model) -> Result<Vec<Bytes>> {
        ensure!(!model.diagnostics.has_errors(), "the file is damaged, so a part of it could not be trusted");
        match model.format {
            Format::Tflite => tflite::write_part(model, self),
            Format::GraphDef => graphdef::write_part(model, self),
            Format::Mlir => mlir::text::write_part(model, self),
            Format::Onnx => onnx::write_part(model, self),
            Format::SavedModel => bail!("a part of a SavedModel cannot be saved; freeze it into a GraphDef first"),
            Format::Recording => bail!("a recording has no operations"),
        }
    }
}

/// `node`, and all that lies in its regions.
pub(crate) fn nested_nodes(model: &Model, node: NodeId) -> Vec<NodeId> {
    let mut nodes = vec![node];
    let mut done = 0;
    while let Some(&node) = nodes.get(done) {
        nodes.extend(model[node].regions.iter().flat_map(|&region| &model[region].nodes));
        done += 1;
    }
    nodes
}

/// The text within `whole`, with each of the spans replaced. They are in order, and apart.
pub(crate) fn spliced(text: &Bytes, whole: Span, replacements: Vec<(Span, Bytes)>) -> Vec<Bytes> {
    let mut pieces = Vec::new();
    let mut done = whole.start;
    for (span, replacement) in replacements {
        pieces.push(text.slice(done..span.start.max(done)));
        done = span.end.max(done);
        if replacement.is_empty() {
            done = whole.end - text[done..whole.end].trim_ascii_start().len();
        }
        pieces.push(replacement);
    }
    pieces.push(text.slice(done..whole.end));
    pieces
}
