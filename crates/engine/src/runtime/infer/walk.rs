//! Carries facts through graphs, calls, branches and loops.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::catalogue::tensorflow::{ArgumentType, signature};
use tensorscope_core::model::{Attr, FlatGraph, GraphId, GraphKind, Model, NodeId, ValueId};
use tensorscope_core::tensor::alloc::HIGHEST_RANK;
use tensorscope_core::tensor::{DType, Shape, ValueType};

use super::fold::fold;
use super::lacks_types;
use crate::runtime::effects::invoked_graphs;
use crate::runtime::ops::{definition, fixed_role};
use crate::runtime::plan::dependencies_first;
use crate::runtime::shape::fact::{Fact, Types};
use crate::runtime::shape::{self, Site, Stop};
use crate::runtime::{Callee, Carried, Control, Op, Role, control};

const DEEPEST_CALL: usize = 32;
/// After this many rounds a loop's values are given up as unknown.
const MOST_ROUNDS: usize = 4;
/// Calls can multiply the work. Beyond this many visits for each node, callees are no longer entered.
const VISITS_PER_NODE: usize = 16;
/// A small model may make as many visits as if it had this many more nodes.
const SPARE_NODES: usize = 4096;
const VISITS_BETWEEN_REPORTS: usize = 4096;

pub struct Findings {
    /// By value: what held in every walk.
    pub types: Vec<Option<Arc<ValueType>>>,
    pub contradictions: BTreeMap<NodeId, String>,
}

type Facts = SmallVec<[Fact; 2]>;

struct Ordered {
    flat: FlatGraph,
    nodes: Vec<NodeId>,
    has_back_edges: bool,
}

struct Walker<'a> {
    model: &'a Model,
    job: &'a Job,
    types: Types,
    facts: Vec<Option<Fact>>,
    findings: Findings,
    orders: FxHashMap<GraphId, Rc<Ordered>>,
    stack: Vec<GraphId>,
    /// What each `Merge` of a v1 loop has been found to give, so far.
    merged: FxHashMap<NodeId, Fact>,
    /// Inside a branch or a loop, a contradiction may lie on a path that never runs.
    conditional_depth: usize,
    visits: usize,
    /// Graphs that some caller could not enter, which must also be walked with nothing assumed.
    skipped: Vec<GraphId>,
}

pub fn walk_model(model: &Model, job: &Job) -> Result<Findings, Cancelled> {
    let mut walker = Walker {
        model,
        job,
        types: Types::default(),
        facts: vec![None; model.values.len()],
        findings: Findings { types: vec![None; model.values.len()], contradictions: BTreeMap::new() },
        orders: FxHashMap::default(),
        stack: Vec::new(),
        merged: FxHashMap::default(),
        conditional_depth: 0,
        visits: 0,
        skipped: Vec::new(),
    };
    let mut is_called = vec![false; model.graphs.len()];
    for node in model.node_ids() {
        for (_, graph) in model.callees(node) {
            is_called[graph.index()] = true;
        }
    }
    let is_entry = |&graph: &GraphId| {
        model[graph].kind != GraphKind::Region && (!is_called[graph.index()] || model.main_graph() == Some(graph))
    };
    walker.skipped = model.graph_ids().rev().filter(is_entry).collect();
    let mut walked = vec![false; model.graphs.len()];
    let mut unreached = model.graph_ids().filter(|&graph| model[graph].kind == GraphKind::Function);
    while let Some(graph) = walker.skipped.pop().or_else(|| unreached.find(|graph| !walker.orders.contains_key(graph)))
    {
        if !std::mem::replace(&mut walked[graph.index()], true) {
            walker.walk(graph, &[])?;
        }
    }
    Ok(walker.findings)
}

impl Walker<'_> {
    fn order(&mut self, graph: GraphId) -> Rc<Ordered> {
        let model = self.model;
        let ordered = self.orders.entry(graph).or_insert_with(|| {
            let flat = FlatGraph::new(model, graph);
            let producers = |node: NodeId| {
                let all = model[node].operands().filter_map(|value| model[flat.resolve(value)].producer());
                all.filter(|&producer| {
                    !is_back_edge(model, producer) && model.unwrapped_graph(model[producer].graph) == graph
                })
            };
            let is_sorted = model[graph].sequential
                || flat.nodes.iter().all(|&node| producers(node).all(|producer| producer < node));
            let mut nodes = flat.nodes.clone();
            if !is_sorted {
                let sorted = dependencies_first(nodes.clone(), |node, before, _| before.extend(producers(node)));
                // In a cycle some facts are missing when they are read, which only leaves more unknown.
                nodes = sorted.unwrap_or(nodes);
            }
            Rc::new(Ordered { has_back_edges: nodes.iter().any(|&node| is_back_edge(model, node)), nodes, flat })
        });
        ordered.clone()
    }

    fn fact(&self, id: ValueId) -> Fact {
        self.facts[id.index()].clone().unwrap_or_else(|| Fact::of(&self.model[id]))
    }

    fn unknown(&mut self) -> Fact {
        self.types.get(None, Shape::UNRANKED).into()
    }

    /// The facts of the graph's results, given those of its first arguments.
    fn walk(&mut self, graph: GraphId, arguments: &[Fact]) -> Result<Facts, Cancelled> {
        let model = self.model;
        let ordered = self.order(graph);
        for value in ordered.nodes.iter().flat_map(|&node| &model[node].outputs).chain(&model[graph].inputs) {
            self.facts[value.index()] = None;
        }
        if model[graph].kind != GraphKind::TopLevel {
            for (index, &input) in model[graph].inputs.iter().enumerate() {
                let fact = arguments.get(index).cloned().unwrap_or_else(|| self.fact(input));
                self.learn(input, fact, None);
            }
        }

        self.stack.push(graph);
        self.conditional_depth += usize::from(ordered.has_back_edges);
        for round in 0.. {
            for &node in &ordered.nodes {
                self.visit(node, &ordered.flat)?;
            }
            if !ordered.has_back_edges || !self.widen_merges(&ordered, round >= MOST_ROUNDS) {
                break;
            }
        }
        self.conditional_depth -= usize::from(ordered.has_back_edges);
        self.stack.pop();

        for &result in ordered.flat.wrappers.iter().flat_map(|&wrapper| &model[wrapper].outputs) {
            self.learn(result, self.fact(ordered.flat.resolve(result)), None);
        }
        let results = model[graph].outputs.iter().filter(|&&value| !model.is_control(value));
        Ok(results.map(|&value| self.fact(ordered.flat.resolve(value))).collect())
    }

    /// Makes each loop's `Merge` allow for what its back edge carries, and says whether any had to change.
    fn widen_merges(&mut self, ordered: &Ordered, give_up: bool) -> bool {
        let model = self.model;
        let mut changed = false;
        for &node in ordered.nodes.iter().filter(|&&node| is_merge(model, node)) {
            let Some(&output) = model[node].outputs.first() else { continue };
            let assumed = self.merged.get(&node).cloned().unwrap_or_else(|| self.fact(output));
            let mut widened = assumed.clone();
            for source in model[node].operands().filter_map(|value| model[ordered.flat.resolve(value)].producer()) {
                if let Some(carried) = carried_value(model, source) {
                    let carried = self.fact(ordered.flat.resolve(carried));
                    widened = self.types.either_fact(&widened, &carried);
                }
            }
            if widened != assumed {
                changed = true;
                let fact = if give_up { self.unknown() } else { widened };
                self.merged.insert(node, fact);
            }
        }
        changed
    }

    fn visit(&mut self, id: NodeId, flat: &FlatGraph) -> Result<(), Cancelled> {
        let model = self.model;
        let node = &model[id];
        self.visits += 1;
        if self.visits.is_multiple_of(VISITS_BETWEEN_REPORTS) {
            self.job.advance(self.visits, model.nodes.len())?;
        }
        let outputs: SmallVec<[ValueId; 2]> =
            node.outputs.iter().copied().filter(|&value| !model.is_control(value)).collect();
        if outputs.first().is_some_and(|&output| model[output].constant().is_some()) {
            return Ok(());
        }
        let op = definition(model, id);
        let role = op.and_then(|op| op.role);
        // The caller has said what a function's argument is.
        if role == Some(Role::Input) && outputs.first().is_some_and(|output| self.facts[output.index()].is_some()) {
            return Ok(());
        }

        let mut values: SmallVec<[Option<ValueId>; 4]> = SmallVec::new();
        for input in &node.inputs {
            let value = input.map(|value| flat.resolve(value));
            let source = value.and_then(|value| model[value].producer());
            // What a back edge carries is added once the loop's body has been walked.
            let is_carried = role == Some(Role::Merge) && source.is_some_and(|source| is_back_edge(model, source));
            if !is_carried && !input.is_some_and(|value| model.is_control(value)) {
                values.push(value);
            }
        }
        let mut inputs: SmallVec<[Fact; 4]> = SmallVec::new();
        for value in &values {
            inputs.push(match value {
                Some(value) => self.fact(*value),
                None => self.unknown(),
            });
        }

        let followed = self.follow(id, role, &inputs, outputs.len())?;
        let facts = match (followed, op) {
            _ if node.damaged => Facts::new(),
            (Some(facts), _) => facts,
            (None, Some(op)) if lacks_types(node) => self.apply_rule(op, id, &values, &inputs),
            (None, _) => Facts::new(),
        };
        let mut facts = facts.into_iter();
        for output in outputs {
            let fact = facts.next().unwrap_or_else(|| model[output].ty.clone().into());
            self.learn(output, fact, Some(id));
        }
        Ok(())
    }

    fn apply_rule(&mut self, op: &'static Op, id: NodeId, values: &[Option<ValueId>], inputs: &[Fact]) -> Facts {
        let site = Site::inferring(self.model, id, inputs);
        let mut facts = Facts::new();
        if let Some(folded) = fold(op, &site, values, inputs) {
            for elements in folded {
                let ty = self.types.get(Some(elements.tensor.dtype()), Shape::fixed(elements.tensor.shape()));
                facts.push(Fact { ty, elements: Some(Rc::new(elements)), held: None });
            }
            return facts;
        }
        let inferred = match (op.shape, op.role) {
            (Some(rule), _) => rule(&site),
            (None, Some(role)) => shape::by_role(role, &site),
            (None, None) => Err(Stop::Unknown),
        };
        let mut shapes = inferred.unwrap_or_else(|stop| {
            if let Stop::Contradiction(message) = stop {
                self.contradict(id, message);
            }
            SmallVec::new()
        });
        shapes.resize(site.output_count(), Shape::UNRANKED);
        for (index, shape) in shapes.into_iter().enumerate() {
            let shape = if shape.rank() > Some(HIGHEST_RANK) { Shape::UNRANKED } else { shape };
            facts.push(self.types.get(result_dtype(op, &site, index), shape).into());
        }
        if op.role == Some(Role::Variable)
            && let Some(handle) = facts.first_mut().filter(|fact| fact.ty.dtype == Some(DType::Resource))
        {
            let shape = site.node.attrs.get("shape").and_then(Attr::as_shape).unwrap_or_default();
            handle.held = Some(self.types.get(site.node.attrs.get("dtype").and_then(Attr::as_dtype), shape));
        }
        facts
    }

    /// The facts of a node that passes values on, or runs other graphs.
    fn follow(
        &mut self,
        id: NodeId,
        role: Option<Role>,
        inputs: &[Fact],
        output_count: usize,
    ) -> Result<Option<Facts>, Cancelled> {
        Ok(match role {
            Some(Role::Copy | Role::Enter | Role::Exit | Role::NextIteration) => Some(inputs.into()),
            Some(Role::Switch | Role::SwitchByIndex) => {
                inputs.first().map(|data| smallvec![data.clone(); output_count])
            }
            Some(Role::Merge) => {
                let options = inputs.iter().chain(self.merged.get(&id)).cloned();
                let chosen = options.reduce(|a, b| self.types.either_fact(&a, &b));
                chosen.map(|chosen| smallvec![chosen, self.types.get(None, Shape::fixed(&[])).into()])
            }
            Some(Role::ReadVariable) => inputs.iter().map(|handle| handle.held.clone().map(Fact::from)).collect(),
            _ if invoked_graphs(self.model, id).next().is_none() => None,
            _ => Some(self.follow_control(id, inputs)?),
        })
    }

    fn follow_control(&mut self, id: NodeId, inputs: &[Fact]) -> Result<Facts, Cancelled> {
        let model = self.model;
        let mut facts = Facts::new();
        match control(model, id) {
            Ok(Control::Call(callees)) => {
                for callee in &callees {
                    facts.extend(self.call(callee.graph, arguments(callee, inputs))?);
                }
            }
            Ok(Control::Branch { arms, .. }) => {
                self.conditional_depth += 1;
                for (index, arm) in arms.iter().enumerate() {
                    let results = self.call(arm.graph, arguments(arm, inputs))?;
                    facts = if index == 0 {
                        results
                    } else {
                        facts.iter().zip(&results).map(|(a, b)| self.types.either_fact(a, b)).collect()
                    };
                }
                self.conditional_depth -= 1;
            }
            Ok(Control::While { condition, body, .. }) if model[body].inputs.len() == inputs.len() => {
                facts = self.repeat(condition, body, inputs)?;
            }
            Ok(Control::Iterate { body, carried, .. }) => facts = self.iterate(body, &carried, inputs)?,
            _ => self.skipped.extend(invoked_graphs(model, id)),
        }
        Ok(facts)
    }

    fn call(&mut self, graph: GraphId, arguments: &[Fact]) -> Result<Facts, Cancelled> {
        let is_affordable = self.visits / VISITS_PER_NODE < self.model.nodes.len() + SPARE_NODES;
        if self.stack.len() >= DEEPEST_CALL || self.stack.contains(&graph) || !is_affordable {
            self.skipped.push(graph);
            return Ok(Facts::new());
        }
        self.walk(graph, arguments)
    }

    /// The facts that hold before every iteration of a loop, and so after it.
    fn repeat(&mut self, condition: GraphId, body: GraphId, inputs: &[Fact]) -> Result<Facts, Cancelled> {
        self.conditional_depth += 1;
        let carried = Carried { operands: 0..inputs.len(), ..Carried::default() };
        let (assumed, _) = self.settle(body, &carried, inputs)?;
        self.call(condition, &assumed)?;
        self.conditional_depth -= 1;
        Ok(assumed)
    }

    /// The facts of the carried values after a loop, and then those of the stacked ones.
    fn iterate(&mut self, body: GraphId, carried: &Carried, inputs: &[Fact]) -> Result<Facts, Cancelled> {
        self.conditional_depth += 1;
        let (mut facts, results) = self.settle(body, carried, inputs)?;
        self.conditional_depth -= 1;
        for (each, &axis) in results.iter().skip(carried.first_result + facts.len()).zip(&carried.stacked) {
            let shape = each.ty.shape.dims().and_then(|dims| {
                let (before, after) = dims.split_at(shape::axis(axis, dims.len() + 1).ok()?);
                Some(Shape::ranked([before, &[None], after].concat()))
            });
            facts.push(self.types.get(each.ty.dtype, shape.unwrap_or_default()).into());
        }
        Ok(facts)
    }

    /// Walks a loop's body until what is assumed of the carried values holds. Gives that, and the body's results.
    fn settle(&mut self, body: GraphId, carried: &Carried, inputs: &[Fact]) -> Result<(Facts, Facts), Cancelled> {
        let mut assumed: Facts = inputs.get(carried.operands.clone()).unwrap_or_default().into();
        let unknown = self.unknown();
        let mut round = 0;
        loop {
            let mut arguments: Facts = smallvec![unknown.clone(); carried.operands.start];
            arguments.extend(assumed.iter().cloned());
            let results = self.call(body, &arguments)?;
            let mut widened = Facts::new();
            for (index, fact) in assumed.iter().enumerate() {
                let either =
                    self.types.either_fact(fact, results.get(carried.first_result + index).unwrap_or(&unknown));
                widened.push(if either != *fact && round >= MOST_ROUNDS { unknown.clone() } else { either });
            }
            if std::mem::replace(&mut assumed, widened) == assumed {
                return Ok((assumed, results));
            }
            round += 1;
        }
    }

    /// Joins `fact` with what the file declares, which wins where the two disagree.
    fn learn(&mut self, id: ValueId, mut fact: Fact, node: Option<NodeId>) {
        let declared = &self.model[id].ty;
        if self.model.is_control(id) {
            return;
        }
        let dtypes_agree = declared.dtype.zip(fact.ty.dtype).is_none_or(|(declared, found)| declared == found);
        let merged = if dtypes_agree { declared.shape.merge(&fact.ty.shape) } else { None };
        match merged {
            Some(shape) => {
                let dtype = declared.dtype.or(fact.ty.dtype);
                if shape != fact.ty.shape || dtype != fact.ty.dtype || !fact.ty.is_plain() {
                    fact.ty = self.types.get(dtype, shape);
                }
            }
            None => {
                if let Some(node) = node {
                    self.contradict(node, format!("the file declares {declared}, but the inputs give {}", fact.ty));
                }
                fact = self.types.get(declared.dtype, declared.shape.clone()).into();
            }
        }
        let found = &mut self.findings.types[id.index()];
        *found = Some(found.as_ref().map_or(fact.ty.clone(), |earlier| self.types.either(earlier, &fact.ty)));
        self.facts[id.index()] = Some(fact);
    }

    fn contradict(&mut self, node: NodeId, message: String) {
        if self.conditional_depth == 0 {
            self.findings.contradictions.entry(node).or_insert(message);
        }
    }
}

fn arguments<'f>(callee: &Callee, inputs: &'f [Fact]) -> &'f [Fact] {
    inputs.get(callee.operands.clone()).unwrap_or_default()
}

fn is_merge(model: &Model, node: NodeId) -> bool {
    fixed_role(model, node) == Some(Role::Merge)
}

fn is_back_edge(model: &Model, node: NodeId) -> bool {
    fixed_role(model, node) == Some(Role::NextIteration)
}

/// The value that `node` takes to the next iteration, if it is a back edge. In MLIR its sink reads that value.
fn carried_value(model: &Model, node: NodeId) -> Option<ValueId> {
    if !is_back_edge(model, node) {
        return None;
    }
    let sink = model[node].outputs.get(1).and_then(|&token| model.consumers(token).first().copied());
    model[sink.unwrap_or(node)].operands().find(|&value| !model.is_control(value))
}

pub fn result_dtype(op: &Op, site: &Site, index: usize) -> Option<DType> {
    let declared = site.model[*site.node.outputs.get(index)?].ty.dtype;
    if declared.is_some() {
        return declared;
    }
    match (op.dtype, site.node.op.tensorflow_name()) {
        (Some(rule), _) => rule(site, index).ok(),
        (None, Some(name)) if index > 0 || !keeps_type(name) => None,
        (None, _) => site.ty(0).ok()?.dtype,
    }
}

/// Whether the first result has the type of the first operand, for a node that leaves out its type attribute.
fn keeps_type(operator: &str) -> bool {
    let first_types =
        signature(operator).and_then(|signature| Some((&signature.inputs.first()?.ty, &signature.outputs.first()?.ty)));
    matches!(first_types, Some((ArgumentType::Attr(input), ArgumentType::Attr(output))) if input == output)
}
