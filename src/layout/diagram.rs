//! A graph as it is shown: wrappers opened, constants folded away, and boxes for what comes in and goes out.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::buckets::Buckets;
use super::groups::Groups;
use super::summary::{self, Totals};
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

impl Subject {
    pub fn node(self) -> Option<NodeId> {
        match self {
            Subject::Node(node) => Some(node),
            _ => None,
        }
    }
}

/// An edge from one item to another.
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
    /// Of each group, where the groups are modules.
    pub module_totals: Vec<Totals>,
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
        let takes_variables = model[graph].kind == GraphKind::Region
            || model[graph].inputs.iter().any(|&input| model[input].ty.dtype == Some(DType::Resource));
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
            module_totals: Vec::new(),
            inputs: Vec::new(),
            leaving: Buckets::default(),
            arriving: Buckets::default(),
            item_of_value: FxHashMap::default(),
            keys: FxHashMap::default(),
        };
        diagram.inputs = diagram.model[graph].inputs.clone();
        if diagram.model[graph].kind == GraphKind::Function {
            diagram.inputs.retain(|input| !diagram.variables.contains_key(input));
        }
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
        diagram.groups = Groups::new(&diagram, job)?;
        if diagram.groups.has_modules() {
            diagram.module_totals = summary::of_groups(&diagram, job)?;
        }
        Ok(diagram)
    }

    /// The stored value behind `value`, if it is shown as a row.
    pub fn folded(&self, value: ValueId) -> Option<ValueId> {
        if self.folds { fold::source(&self.model, &self.flat, value) } else { None }
    }

    /// The variable that every caller passes for the argument `value`; else `value` itself.
    pub fn variable_behind(&self, value: ValueId) -> ValueId {
        self.variables.get(&value).copied().unwrap_or(value)
    }

    /// The constant or variable whose content `value` is, or is a copy, a read or a wider form of.
    pub fn weights_behind(&self, value: ValueId) -> Option<ValueId> {
        let source = self.variable_behind(fold::source(&self.model, &self.flat, value).unwrap_or(value));
        if self.model[source].stored().is_some() { Some(source) } else { None }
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
        let wrapped = self.model.wrapped_region(node).and_then(|region| self.model[region].nodes.first());
        if let Some(item) = self.own_item(node).or_else(|| self.own_item(*wrapped?)) {
            return Some(item);
        }
        let value = self.model[node].outputs.first().copied().or_else(|| self.model[node].operands().next())?;
        self.item_showing_value(value)
    }

    /// The box that `value` comes from, or the first that has it as a row.
    pub fn item_showing_value(&self, value: ValueId) -> Option<u32> {
        let value = self.flat.resolve(value);
        self.source_item(value)
            .or(self.row_holders[value.index()])
            .or_else(|| self.row_holders[self.folded(value)?.index()])
    }

    pub fn links_from(&self, item: u32) -> impl Iterator<Item = Link> {
        self.leaving[item].iter().map(|&index| self.links[index as usize])
    }

    /// The items within `steps` links of `starts`, going one way.
    pub fn reach(&self, starts: &[u32], downstream: bool, steps: usize) -> Vec<bool> {
        let mut reached = vec![false; self.items.len()];
        for &item in starts {
            reached[item as usize] = true;
        }
        let links_of = if downstream { &self.leaving } else { &self.arriving };
        let mut frontier = starts.to_vec();
        for _ in 0..steps {
            if frontier.is_empty() {
                break;
            }
            for &index in std::mem::take(&mut frontier).iter().flat_map(|&item| &links_of[item]) {
                let link = self.links[index as usize];
                let end = if downstream { link.to } else { link.from };
                if !reached[end as usize] {
                    reached[end as usize] = true;
                    frontier.push(end);
                }
            }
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
                if let Subject::Input(_) = subject
                    && let Some(placeholder) = self.model[value].producer()
                {
                    self.item_of_node[placeholder.index()] = Some(item);
                }
            }
        }
        item
    }

    fn find_outputs(&mut self) -> Vec<ValueId> {
        let model = &self.model;
        let graph = &model[self.graph];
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
            outputs.extend(data.filter(|&value| model[value].producer().is_some_and(|node| is_dead_end(model, node))));
            if outputs.len() > MOST_GUESSED_OUTPUTS {
                outputs.clear();
            }
        }
        let mut seen = FxHashSet::default();
        outputs.retain(|&value| seen.insert(value));
        outputs
    }

    fn add_items(&mut self, outputs: &[ValueId]) {
        let model = self.model.clone();
        let mut is_row = vec![false; model.values.len()];
        for &node in &self.flat.nodes {
            let operands = model[node].operands().chain(captured_values(&model, node));
            for operand in operands.filter(|&operand| self.folded(operand).is_some()) {
                is_row[self.flat.resolve(operand).index()] = true;
            }
        }
        for &value in outputs {
            is_row[self.flat.resolve(value).index()] = false;
        }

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
            let Some(item) = self.wrapped_items(wrapper).next() else { continue };
            for token in model[wrapper].operands() {
                self.link(token, item);
            }
        }
    }

    /// The boxes within a wrapper. On control edges the first and the last stand for it.
    fn wrapped_items(&self, wrapper: NodeId) -> impl DoubleEndedIterator<Item = u32> {
        let nodes = self.model.wrapped_region(wrapper).map_or(&[][..], |region| &self.model[region].nodes);
        nodes.iter().filter_map(|&node| self.own_item(node))
    }

    fn link(&mut self, value: ValueId, to: u32) {
        let value = self.flat.resolve(value);
        if let Some(from) = self.find_or_add_source(value) {
            self.links.push(Link { from, to, value: if self.model.is_control(value) { None } else { Some(value) } });
        }
    }

    fn find_or_add_source(&mut self, value: ValueId) -> Option<u32> {
        let model = &self.model;
        if let Some(item) = self.source_item(value).or_else(|| self.wrapped_items(model[value].producer()?).next_back())
        {
            return Some(item);
        }
        let subject = match model[value].origin {
            Origin::Missing => Subject::Missing(value),
            Origin::Stored => Subject::Stored(value),
            _ if model.unwrapped_graph(model[value].graph) != self.graph => Subject::Captured(value),
            Origin::Argument => Subject::Input(value),
            // Its producer is folded away.
            Origin::Node { .. } => return None,
        };
        Some(self.add_item(subject))
    }
}

/// Whether `node` computes something that no other reads.
fn is_dead_end(model: &Model, node: NodeId) -> bool {
    !model[node].inputs.is_empty() && model[node].outputs.iter().all(|&output| model.consumers(output).is_empty())
}

/// The values that the regions of `node` read from outside it.
fn captured_values(model: &Model, node: NodeId) -> Vec<ValueId> {
    if model[node].regions.is_empty() {
        return Vec::new();
    }
    let mut inside = FxHashSet::default();
    let mut read = Vec::new();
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
