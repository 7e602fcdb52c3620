//! A graph as it is shown: wrappers opened, constants folded away, and boxes for what comes in and goes out.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::buckets::Buckets;
use super::groups::Groups;
use super::{fold, variables};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{FlatGraph, GraphId, GraphKind, Model, Name, NodeId, Origin, ValueId};
use tensorscope_core::tensor::DType;

/// A GraphDef declares no outputs. With more unread values than this, they are not the model's results.
const MOST_GUESSED_OUTPUTS: usize = 8;

/// What a box stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Subject {
    Node(NodeId),
    Input(ValueId),
    Output(ValueId),
    /// A constant or variable that has no node.
    Stored(ValueId),
    /// A value of an enclosing graph.
    Captured(ValueId),
    /// A value that nothing produces.
    Missing(ValueId),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub from: u32,
    pub to: u32,
    /// None for a control edge.
    pub value: Option<ValueId>,
}

/// Its boxes are called items, and are numbered.
pub struct Diagram {
    pub model: Arc<Model>,
    pub graph: GraphId,
    pub folds: bool,
    pub flat: FlatGraph,
    pub items: Vec<Subject>,
    pub links: Vec<Link>,
    pub groups: Groups,
    /// The graph's inputs, less the variables that a function's callers pass: those are its weights.
    pub inputs: Vec<ValueId>,
    leaving: Buckets,
    arriving: Buckets,
    item_of_node: Vec<Option<u32>>,
    /// The items of values that no node's box produces.
    item_of_value: FxHashMap<ValueId, u32>,
    /// For each value, the first item that has it as a row.
    row_holders: Vec<Option<u32>>,
    /// What signatures call inputs and outputs.
    keys: FxHashMap<Subject, Name>,
    /// The variables that callers pass for arguments.
    variables: FxHashMap<ValueId, ValueId>,
}

impl Diagram {
    pub fn new(model: Arc<Model>, graph: GraphId, folds: bool, job: &Job) -> Result<Diagram, Cancelled> {
        job.begin_stage("Grouping");
        let is_resource = |&input: &ValueId| model[input].ty.dtype == Some(DType::Resource);
        let takes_variables = model[graph].kind == GraphKind::Region || model[graph].inputs.iter().any(is_resource);
        let mut diagram = Diagram {
            variables: if takes_variables { variables::behind_arguments(&model) } else { FxHashMap::default() },
            flat: FlatGraph::new(&model, graph),
            item_of_node: vec![None; model.nodes.len()],
            row_holders: vec![None; model.values.len()],
            model,
            graph,
            folds,
            items: Vec::new(),
            links: Vec::new(),
            groups: Groups::default(),
            inputs: Vec::new(),
            leaving: Buckets::default(),
            arriving: Buckets::default(),
            item_of_value: FxHashMap::default(),
            keys: FxHashMap::default(),
        };
        let shown = &diagram.model[graph];
        let is_input = |input: &ValueId| shown.kind != GraphKind::Function || !diagram.variables.contains_key(input);
        diagram.inputs = shown.inputs.iter().copied().filter(is_input).collect();
        let outputs = diagram.find_outputs();
        diagram.add_items(&outputs);
        job.advance(1, 3)?;
        diagram.add_links();
        for value in outputs {
            let item = diagram.add_item(Subject::Output(value));
            diagram.link(value, item);
        }
        diagram.leaving = Buckets::by_key(diagram.items.len(), diagram.links.iter().map(|link| link.from));
        diagram.arriving = Buckets::by_key(diagram.items.len(), diagram.links.iter().map(|link| link.to));
        job.advance(2, 3)?;
        diagram.groups = Groups::new(&diagram.model, graph, &diagram.items);
        Ok(diagram)
    }

    /// The stored value behind `value`, if it is shown as a row.
    pub fn folded(&self, value: ValueId) -> Option<ValueId> {
        self.folds.then(|| fold::source(&self.model, &self.flat, value))?
    }

    /// The variable that every caller passes for the argument `value`; else `value` itself.
    pub fn variable_behind(&self, value: ValueId) -> ValueId {
        self.variables.get(&value).copied().unwrap_or(value)
    }

    /// The constant or variable whose content `value` is, or is a copy, a read or a wider form of.
    pub fn weights_behind(&self, value: ValueId) -> Option<ValueId> {
        let source = self.variable_behind(fold::source(&self.model, &self.flat, value).unwrap_or(value));
        self.model[source].stored().map(|_| source)
    }

    pub fn key(&self, subject: Subject) -> Option<&Name> {
        self.keys.get(&subject)
    }

    /// The node's own box; none if it is folded or belongs to another graph.
    pub fn own_item(&self, node: NodeId) -> Option<u32> {
        self.item_of_node[node.index()]
    }

    /// The box that shows `node`: its own, that of what it wraps or returns, or that of a reader with it as a row.
    pub fn item_showing_node(&self, node: NodeId) -> Option<u32> {
        let wrapped = || self.own_item(*self.model[self.model.wrapped_region(node)?].nodes.first()?);
        let mut values = self.model[node].outputs.iter().copied().chain(self.model[node].operands());
        self.own_item(node).or_else(wrapped).or_else(|| self.item_showing_value(values.next()?))
    }

    /// The box that `value` comes from, or the first that has it as a row.
    pub fn item_showing_value(&self, value: ValueId) -> Option<u32> {
        let value = self.flat.resolve(value);
        let reader = |value: ValueId| self.row_holders[value.index()];
        self.source_item(value).or_else(|| reader(value)).or_else(|| reader(self.folded(value)?))
    }

    /// The items within `steps` links of `starts`, going one way.
    pub fn reach(&self, starts: &[u32], downstream: bool, steps: usize) -> Vec<bool> {
        let mut reached = vec![false; self.items.len()];
        starts.iter().for_each(|&item| reached[item as usize] = true);
        let (mut frontier, mut next) = (starts.to_vec(), Vec::new());
        for _ in 0..steps {
            for &item in &frontier {
                let indices = if downstream { &self.leaving[item] } else { &self.arriving[item] };
                let links = indices.iter().map(|&index| self.links[index as usize]);
                let ends = links.map(|link| if downstream { link.to } else { link.from });
                next.extend(ends.filter(|&end| !std::mem::replace(&mut reached[end as usize], true)));
            }
            if next.is_empty() {
                break;
            }
            std::mem::swap(&mut frontier, &mut next);
            next.clear();
        }
        reached
    }

    fn source_item(&self, value: ValueId) -> Option<u32> {
        let produced = self.model[value].producer().and_then(|node| self.own_item(node));
        produced.or_else(|| self.item_of_value.get(&value).copied())
    }

    fn add_item(&mut self, subject: Subject) -> u32 {
        let item = self.items.len() as u32;
        self.items.push(subject);
        match subject {
            Subject::Node(node) => self.item_of_node[node.index()] = Some(item),
            Subject::Output(_) => {}
            Subject::Input(value) | Subject::Stored(value) | Subject::Captured(value) | Subject::Missing(value) => {
                self.item_of_value.insert(value, item);
                if let (Subject::Input(_), Some(placeholder)) = (subject, self.model[value].producer()) {
                    self.item_of_node[placeholder.index()] = Some(item);
                }
            }
        }
        item
    }

    fn find_outputs(&mut self) -> Vec<ValueId> {
        let (model, graph) = (&self.model, &self.model[self.graph]);
        let mut outputs = Vec::new();
        for signature in model.signatures.iter().filter(|signature| signature.graph == self.graph) {
            self.keys.extend(signature.inputs.iter().map(|(key, value)| (Subject::Input(*value), key.clone())));
            self.keys.extend(signature.outputs.iter().map(|(key, value)| (Subject::Output(*value), key.clone())));
            outputs.extend(signature.outputs.iter().map(|(_, value)| *value));
        }
        let data = graph.outputs.iter().copied().filter(|&value| !model.is_control(value));
        if graph.kind != GraphKind::TopLevel {
            outputs.extend(data);
        } else if outputs.is_empty() {
            let is_read = |&output: &ValueId| !model.consumers(output).is_empty();
            let is_end = |node: NodeId| !model[node].inputs.is_empty() && !model[node].outputs.iter().any(is_read);
            outputs.extend(data.filter(|&value| model[value].producer().is_some_and(is_end)));
            outputs.truncate(if outputs.len() > MOST_GUESSED_OUTPUTS { 0 } else { outputs.len() });
        }
        let mut seen = FxHashSet::default();
        outputs.retain(|&value| seen.insert(value));
        outputs
    }

    fn add_items(&mut self, outputs: &[ValueId]) {
        let model = self.model.clone();
        let mut is_row = vec![false; model.values.len()];
        for &node in self.flat.nodes.iter().filter(|_| self.folds) {
            let operands = model[node].operands().chain(captured_values(&model, node));
            for operand in operands.filter(|&operand| self.folded(operand).is_some()) {
                is_row[self.flat.resolve(operand).index()] = true;
            }
        }
        outputs.iter().for_each(|&value| is_row[self.flat.resolve(value).index()] = false);

        for &value in &model[self.graph].inputs {
            let is_plain = model[value].producer().is_none_or(|placeholder| model[placeholder].inputs.is_empty());
            if is_plain && !is_row[value.index()] && self.source_item(value).is_none() {
                self.add_item(Subject::Input(value));
            }
        }
        for index in 0..self.flat.nodes.len() {
            let node = self.flat.nodes[index];
            let is_folded = model[node].outputs.first().is_some_and(|value| is_row[value.index()]);
            if !is_folded && self.own_item(node).is_none() {
                self.add_item(Subject::Node(node));
            }
        }
    }

    fn add_links(&mut self) {
        let model = self.model.clone();
        for item in 0..self.items.len() as u32 {
            let Subject::Node(node) = self.items[item as usize] else { continue };
            for value in model[node].operands().chain(captured_values(&model, node)) {
                match self.folded(value) {
                    Some(source) => {
                        self.row_holders[self.flat.resolve(value).index()].get_or_insert(item);
                        self.row_holders[source.index()].get_or_insert(item);
                    }
                    None => self.link(value, item),
                }
            }
            let sources = model[node].control_inputs.iter().filter_map(|source| self.item_of_node[source.index()]);
            self.links.extend(sources.map(|from| Link { from, to: item, value: None }));
        }
        for index in 0..self.flat.wrappers.len() {
            let wrapper = self.flat.wrappers[index];
            if let Some(item) = self.wrapped_item(wrapper, false) {
                model[wrapper].operands().for_each(|token| self.link(token, item));
            }
        }
    }

    /// The first or the last box within a wrapper, which stands for it on control edges.
    fn wrapped_item(&self, wrapper: NodeId, last: bool) -> Option<u32> {
        let nodes = &self.model[self.model.wrapped_region(wrapper)?].nodes;
        let mut items = nodes.iter().filter_map(|&node| self.own_item(node));
        if last { items.next_back() } else { items.next() }
    }

    fn link(&mut self, value: ValueId, to: u32) {
        let value = self.flat.resolve(value);
        let (model, is_control) = (&self.model, self.model.is_control(value));
        let is_outside = || model.unwrapped_graph(model[value].graph) != self.graph;
        let from = self.source_item(value).or_else(|| self.wrapped_item(model[value].producer()?, true));
        let subject = || match model[value].origin {
            Origin::Missing => Some(Subject::Missing(value)),
            Origin::Stored => Some(Subject::Stored(value)),
            _ if is_outside() => Some(Subject::Captured(value)),
            Origin::Argument => Some(Subject::Input(value)),
            Origin::Node { .. } => None,
        };
        let unseen = if from.is_none() { subject() } else { None };
        if let Some(from) = from.or_else(|| Some(self.add_item(unseen?))) {
            self.links.push(Link { from, to, value: (!is_control).then_some(value) });
        }
    }
}

/// The values that the regions of `node` read from outside it.
fn captured_values(model: &Model, node: NodeId) -> Vec<ValueId> {
    if model[node].regions.is_empty() {
        return Vec::new();
    }
    let (mut inside, mut read) = (FxHashSet::default(), Vec::new());
    let mut pending = model[node].regions.to_vec();
    while let Some(region) = pending.pop() {
        if model[region].kind == GraphKind::Region && inside.insert(region) {
            for inner in model[region].nodes.iter().map(|&inner| &model[inner]) {
                read.extend(inner.operands());
                pending.extend(&inner.regions);
            }
        }
    }
    read.retain(|&value| !inside.contains(&model[value].graph));
    read
}
