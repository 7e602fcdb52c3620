//! Carries facts through graphs, calls, branches and loops.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::fact::{Elements, Fact, LARGEST_FOLDED, Types};
use super::fold::fold;
use super::site::{Site, Stop, rule};
use crate::runtime::effects::invoked_graphs;
use crate::runtime::ops::plain_callee;
use crate::runtime::plan::dependencies_first;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::catalogue::tensorflow::{ArgumentType, signature};
use tensorscope_core::model::{Attr, FlatGraph, GraphId, GraphKind, Model, Node, NodeId, ValueId};
use tensorscope_core::tensor::alloc::HIGHEST_RANK;
use tensorscope_core::tensor::{Shape, ValueType};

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
    for node in model.node_ids().filter(|_| model.graphs.len() > 1) {
        model.callees(node).for_each(|(_, graph)| is_called[graph.index()] = true);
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
                    !is_back_edge(&model[producer]) && model.unwrapped_graph(model[producer].graph) == graph
                })
            };
            let is_sorted = model[graph].sequential
                || flat.nodes.iter().all(|&node| producers(node).all(|producer| producer < node));
            let sorted = (!is_sorted)
                .then(|| dependencies_first(flat.nodes.clone(), |node, before, _| before.extend(producers(node))));
            // In a cycle some facts are missing when they are read, which only leaves more unknown.
            let nodes = sorted.and_then(Result::ok).unwrap_or_else(|| flat.nodes.clone());
            Rc::new(Ordered { has_back_edges: nodes.iter().any(|&node| is_back_edge(&model[node])), nodes, flat })
        });
        ordered.clone()
    }

    fn fact(&self, id: ValueId) -> Fact {
        if let Some(fact) = &self.facts[id.index()] {
            return fact.clone();
        }
        let value = &self.model[id];
        let small = value
            .constant()
            .filter(|constant| constant.element_count() <= LARGEST_FOLDED && constant.dtype().is_plain());
        let elements = small.and_then(|constant| constant.load().ok()).map(|tensor| Rc::new(Elements::known(tensor)));
        Fact { ty: value.ty.clone(), elements, held: None }
    }

    /// The facts of the graph's results, given those of its first arguments.
    fn walk(&mut self, graph: GraphId, arguments: &[Fact]) -> Result<Facts, Cancelled> {
        let (model, ordered) = (self.model, self.order(graph));
        let outputs = || ordered.nodes.iter().flat_map(|&node| &model[node].outputs);
        outputs().chain(&model[graph].inputs).for_each(|value| self.facts[value.index()] = None);
        for (index, &input) in
            model[graph].inputs.iter().enumerate().filter(|_| model[graph].kind != GraphKind::TopLevel)
        {
            let fact = arguments.get(index).cloned().unwrap_or_else(|| self.fact(input));
            self.learn(input, fact, None);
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
        let (model, mut changed) = (self.model, false);
        for &node in ordered.nodes.iter().filter(|&&node| is_merge(&model[node])) {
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
                self.merged.insert(node, if give_up { self.types.get(None, Shape::UNRANKED).into() } else { widened });
            }
        }
        changed
    }

    fn visit(&mut self, id: NodeId, flat: &FlatGraph) -> Result<(), Cancelled> {
        let (model, node) = (self.model, &self.model[id]);
        self.visits += 1;
        if self.visits.is_multiple_of(VISITS_BETWEEN_REPORTS) {
            self.job.advance(self.visits, model.nodes.len())?;
        }
        let outputs: SmallVec<[ValueId; 2]> =
            node.outputs.iter().copied().filter(|&value| !model.is_control(value)).collect();
        if outputs.first().is_some_and(|&output| model[output].constant().is_some()) || node.op.name == "_Arg" {
            return Ok(());
        }
        let data = node.operands().filter(|&value| !model.is_control(value)).map(|value| flat.resolve(value));
        let is_forward = |&value: &ValueId| {
            !is_merge(node) || !model[value].producer().is_some_and(|source| is_back_edge(&model[source]))
        };
        let values: SmallVec<[ValueId; 4]> = data.filter(is_forward).collect();
        let inputs: SmallVec<[Fact; 4]> = values.iter().map(|&value| self.fact(value)).collect();

        let mut facts = match self.follow(id, &inputs, outputs.len())? {
            _ if node.damaged => Facts::new(),
            Some(facts) => facts,
            None => self.apply_rule(id, &values, &inputs, outputs.len()),
        }
        .into_iter();
        for output in outputs {
            let fact = facts.next().unwrap_or_else(|| model[output].ty.clone().into());
            self.learn(output, fact, Some(id));
        }
        Ok(())
    }

    fn apply_rule(&mut self, id: NodeId, values: &[ValueId], inputs: &[Fact], output_count: usize) -> Facts {
        let node = &self.model[id];
        let Some(name) = node.op.tensorflow_name() else { return Facts::new() };
        if let Some(folded) = fold(self.model, id, values, inputs) {
            let to_fact = |elements: Elements| Fact {
                ty: self.types.get(Some(elements.tensor.dtype()), Shape::fixed(elements.tensor.shape())),
                elements: Some(Rc::new(elements)),
                held: None,
            };
            return folded.into_iter().map(to_fact).collect();
        }
        let shapes = match rule(name).map_or(Err(Stop::Unknown), |rule| rule(&Site { node, inputs, output_count })) {
            Ok(shapes) => shapes,
            Err(Stop::Unknown) => smallvec![Shape::UNRANKED],
            Err(Stop::Contradiction(message)) => {
                self.contradict(id, message);
                smallvec![Shape::UNRANKED]
            }
        };
        let dtype = |index: usize| {
            let declared = self.model[*node.outputs.get(index)?].ty.dtype;
            declared.or_else(|| inputs.first()?.ty.dtype.filter(|_| index == 0 && keeps_type(name)))
        };
        let possible = |shape: Shape| if shape.rank() > Some(HIGHEST_RANK) { Shape::UNRANKED } else { shape };
        let mut facts: Facts = shapes
            .into_iter()
            .map(possible)
            .enumerate()
            .map(|(index, shape)| self.types.get(dtype(index), shape).into())
            .collect();
        if let ("VarHandleOp", Some(handle)) = (name, facts.first_mut()) {
            let shape = node.attrs.get("shape").and_then(Attr::as_shape).unwrap_or_default();
            handle.held = Some(self.types.get(node.attrs.get("dtype").and_then(Attr::as_dtype), shape));
        }
        facts
    }

    /// The facts of a node that passes values on, or runs other graphs.
    fn follow(&mut self, id: NodeId, inputs: &[Fact], output_count: usize) -> Result<Option<Facts>, Cancelled> {
        let (model, node) = (self.model, &self.model[id]);
        let first = || inputs.first().cloned();
        let graphs: SmallVec<[GraphId; 2]> =
            if model.graphs.len() > 1 { invoked_graphs(model, id).collect() } else { smallvec![] };
        let named = |key: &str| model.callees(id).find(|(name, _)| *name == key).map(|(_, graph)| graph);
        let loop_graphs =
            || named("cond").zip(named("body")).or_else(|| Some((*node.regions.first()?, *node.regions.get(1)?)));
        Ok(match node.op.name.as_str() {
            "Identity" | "IdentityN" | "Snapshot" | "StopGradient" | "PreventGradient" | "Print" | "LoopCond"
            | "Enter" | "RefEnter" | "Exit" | "RefExit" | "NextIteration" | "RefNextIteration" => Some(inputs.into()),
            "Switch" | "RefSwitch" | "_SwitchN" => first().map(|data| smallvec![data; output_count]),
            "Merge" | "RefMerge" => {
                let options = inputs.iter().chain(self.merged.get(&id)).cloned();
                let chosen = options.reduce(|a, b| self.types.either_fact(&a, &b));
                chosen.map(|chosen| smallvec![chosen, self.types.get(None, Shape::fixed(&[])).into()])
            }
            "ReadVariableOp" => first().and_then(|handle| handle.held).map(|held| smallvec![held.into()]),
            _ if graphs.is_empty() => None,
            "While" | "StatelessWhile" | "WhileRegion"
                if loop_graphs().is_some_and(|(_, body)| model[body].inputs.len() == inputs.len()) =>
            {
                loop_graphs().map(|(condition, body)| self.repeat(condition, body, inputs)).transpose()?
            }
            "If" | "StatelessIf" | "IfRegion" | "Case" | "StatelessCase" | "CaseRegion" => {
                self.conditional_depth += 1;
                let branches = graphs.iter().map(|&graph| self.call(graph, inputs.get(1..).unwrap_or_default()));
                let branches = branches.collect::<Result<Vec<Facts>, _>>()?;
                self.conditional_depth -= 1;
                branches
                    .into_iter()
                    .reduce(|a, b| a.iter().zip(&b).map(|(a, b)| self.types.either_fact(a, b)).collect())
            }
            _ if let Some(callee) = plain_callee(model, id) => Some(self.call(callee, inputs)?),
            _ => {
                self.skipped.extend(graphs);
                Some(Facts::new())
            }
        })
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
        let mut assumed: Facts = inputs.into();
        self.conditional_depth += 1;
        for round in 0.. {
            let carried = self.call(body, &assumed)?;
            let unknown = Fact::from(self.types.get(None, Shape::UNRANKED));
            let widen = |(index, fact): (usize, &Fact)| match self
                .types
                .either_fact(fact, carried.get(index).unwrap_or(&unknown))
            {
                widened if widened != *fact && round >= MOST_ROUNDS => unknown.clone(),
                widened => widened,
            };
            let widened: Facts = assumed.iter().enumerate().map(widen).collect();
            if std::mem::replace(&mut assumed, widened) == assumed {
                break;
            }
        }
        self.call(condition, &assumed)?;
        self.conditional_depth -= 1;
        Ok(assumed)
    }

    /// Joins `fact` with what the file declares, which wins where the two disagree.
    fn learn(&mut self, id: ValueId, mut fact: Fact, node: Option<NodeId>) {
        let declared = &self.model[id].ty;
        if self.model.is_control(id) {
            return;
        }
        let dtypes_agree = declared.dtype.zip(fact.ty.dtype).is_none_or(|(declared, found)| declared == found);
        match declared.shape.merge(&fact.ty.shape).filter(|_| dtypes_agree) {
            Some(shape)
                if shape == fact.ty.shape
                    && declared.dtype.or(fact.ty.dtype) == fact.ty.dtype
                    && fact.ty.spelling.is_none()
                    && fact.ty.quantization.is_none() => {}
            Some(shape) => fact.ty = self.types.get(declared.dtype.or(fact.ty.dtype), shape),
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

fn is_merge(node: &Node) -> bool {
    matches!(node.op.name.as_str(), "Merge" | "RefMerge")
}

fn is_back_edge(node: &Node) -> bool {
    matches!(node.op.name.as_str(), "NextIteration" | "RefNextIteration" | "NextIteration.Source")
}

/// The value that the back edge `node` takes to the next iteration.
fn carried_value(model: &Model, node: NodeId) -> Option<ValueId> {
    let sink = model[node].outputs.get(1).and_then(|&token| model.consumers(token).first().copied());
    is_back_edge(&model[node])
        .then(|| model[sink.unwrap_or(node)].operands().find(|&value| !model.is_control(value)))?
}

/// Whether the first result has the type of the first operand, for a node that leaves out its type attribute.
fn keeps_type(operator: &str) -> bool {
    let first_types =
        signature(operator).and_then(|signature| Some((&signature.inputs.first()?.ty, &signature.outputs.first()?.ty)));
    matches!(first_types, Some((ArgumentType::Attr(input), ArgumentType::Attr(output))) if input == output)
}
