//! Operator counts, parameters, bytes and multiply-adds, in all and by group. It reads types only, and no weight.

use rustc_hash::{FxHashMap, FxHashSet};

use super::card::{category, operator_title};
use super::diagram::Diagram;
use super::fold;
use super::groups::ROOT;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::catalogue::Category;
use tensorscope_core::model::{FlatGraph, GraphId, Model, Name, NodeId, ValueId};
use tensorscope_core::tensor::text::rounded;
use tensorscope_engine::runtime::{Role, role};

/// Calls are followed this deep and for this many operations, which ends recursion and exponential nests.
const DEEPEST_CALL: u32 = 64;
const MOST_CALLED_OPERATIONS: usize = 5_000_000;

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Totals {
    /// Without folded constants. A function counts once for each call, and a loop's body once.
    pub operations: usize,
    /// The elements of float and quantized constants and variables, scalars aside.
    pub parameters: u64,
    /// The size of all constants and variables, strings aside.
    pub bytes: u64,
    /// Those of convolutions and matrix products, for a batch of one where its size is open.
    pub multiply_adds: u64,
    /// The operations whose multiply-adds are missing from that, for want of a shape or a formula.
    pub uncounted: usize,
}

impl Totals {
    pub fn add(&mut self, other: Totals) {
        self.operations += other.operations;
        self.parameters = self.parameters.saturating_add(other.parameters);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.multiply_adds = self.multiply_adds.saturating_add(other.multiply_adds);
        self.uncounted += other.uncounted;
    }
}

pub struct Summary {
    pub totals: Totals,
    /// The most frequent first.
    pub operators: Vec<(Name, Category, Totals)>,
    /// The groups directly inside. A shared weight counts for its first reader.
    pub groups: Vec<(u32, Totals)>,
}

impl Summary {
    pub fn new(diagram: &Diagram, group: u32, job: &Job) -> Result<Summary, Cancelled> {
        let mut counter = Counter::new(diagram, job);
        let mut totals = counter.count_items(diagram.groups.members(group).iter().copied())?;
        let mut groups = Vec::new();
        for child in diagram.groups.children(group) {
            let inner = counter.count_items(diagram.groups.items_within(child))?;
            totals.add(inner);
            groups.push((child, inner));
        }
        let mut operators: Vec<_> = counter
            .operators
            .into_iter()
            .map(|(name, (category, totals))| (Name::new(name), category, totals))
            .collect();
        operators.sort_by(|a, b| b.2.operations.cmp(&a.2.operations).then_with(|| a.0.cmp(&b.0)));
        Ok(Summary { totals, operators, groups })
    }
}

/// The totals of each item, with all that it calls. A shared weight counts for its first reader.
pub fn of_items(diagram: &Diagram, job: &Job) -> Result<Vec<Totals>, Cancelled> {
    let mut counter = Counter::new(diagram, job);
    (0..diagram.items.len() as u32).map(|item| counter.count_item(item)).collect()
}

/// The same for each group, with those inside it.
pub fn of_groups(diagram: &Diagram, job: &Job) -> Result<Vec<Totals>, Cancelled> {
    let groups = &diagram.groups;
    let mut totals = vec![Totals::default(); groups.all.len()];
    for (own, &innermost) in of_items(diagram, job)?.into_iter().zip(&groups.of_item) {
        for group in groups.ancestry(innermost).chain([ROOT]) {
            totals[group as usize].add(own);
        }
    }
    Ok(totals)
}

struct Counter<'a> {
    diagram: &'a Diagram,
    job: &'a Job,
    bodies: FxHashMap<GraphId, FlatGraph>,
    /// Each stored tensor by its identity, for a variable is one weight in however many functions it appears.
    weighed: FxHashSet<Option<usize>>,
    operators: FxHashMap<&'a str, (Category, Totals)>,
    called: usize,
}

/// A node that is still to be counted, in the function or region `graph`, so many calls deep.
struct Visit {
    node: NodeId,
    graph: GraphId,
    depth: u32,
}

impl<'a> Counter<'a> {
    fn new(diagram: &'a Diagram, job: &'a Job) -> Counter<'a> {
        Counter {
            diagram,
            job,
            bodies: FxHashMap::default(),
            weighed: FxHashSet::default(),
            operators: FxHashMap::default(),
            called: 0,
        }
    }

    fn count_items(&mut self, items: impl Iterator<Item = u32>) -> Result<Totals, Cancelled> {
        let mut totals = Totals::default();
        for item in items {
            totals.add(self.count_item(item)?);
        }
        Ok(totals)
    }

    fn count_item(&mut self, item: u32) -> Result<Totals, Cancelled> {
        let diagram = self.diagram;
        let mut totals = Totals::default();
        let first = diagram.items[item as usize].node().map(|node| Visit { node, graph: diagram.graph, depth: 0 });
        let mut pending = Vec::from_iter(first);
        while let Some(visit) = pending.pop() {
            self.job.check()?;
            let node = &diagram.model[visit.node];
            let mut own = self.count_node(&visit);
            if !self.follow_calls(&visit, &mut pending) {
                own.uncounted = 1;
            }
            let of_operator = self.operators.entry(operator_title(node));
            of_operator.or_insert_with(|| (category(&diagram.model, visit.node), Totals::default())).1.add(own);
            totals.add(own);
        }
        Ok(totals)
    }

    /// Without what it calls.
    fn count_node(&mut self, visit: &Visit) -> Totals {
        let model = &*self.diagram.model;
        let node = &model[visit.node];
        let mut own = Totals { operations: 1, ..Totals::default() };
        let flat = self.bodies.get(&visit.graph).unwrap_or(&self.diagram.flat);
        let sources = node.operands().map(|operand| fold::source(model, flat, operand).unwrap_or(operand));
        for value in sources.chain(node.outputs.iter().copied()) {
            own.add(weigh(model, self.diagram.variable_behind(value), &mut self.weighed));
        }
        match multiply_adds(model, visit.node) {
            Some(count) => own.multiply_adds = count,
            None => own.uncounted = 1,
        }
        own
    }

    /// Adds the operations of the node's functions and regions to `pending`. False if a limit left some out.
    fn follow_calls(&mut self, visit: &Visit, pending: &mut Vec<Visit>) -> bool {
        let model = &*self.diagram.model;
        let callees = model.callees(visit.node).map(|(_, callee)| callee);
        for graph in callees.chain(model[visit.node].regions.iter().copied()) {
            if visit.depth == DEEPEST_CALL || self.called > MOST_CALLED_OPERATIONS {
                return false;
            }
            let flat = self.bodies.entry(graph).or_insert_with(|| FlatGraph::new(model, graph));
            for &node in &flat.nodes {
                if model[node].outputs.first().and_then(|&value| fold::source(model, flat, value)).is_none() {
                    pending.push(Visit { node, graph, depth: visit.depth + 1 });
                }
            }
            self.called += flat.nodes.len();
        }
        true
    }
}

/// Those of the whole file, whichever graph holds them.
pub fn parameters(model: &Model) -> u64 {
    let mut weighed = FxHashSet::default();
    model.value_ids().map(|value| weigh(model, value, &mut weighed).parameters).fold(0, u64::saturating_add)
}

/// The parameters and bytes of `value`, if it is stored and was not `weighed` before.
pub fn weigh(model: &Model, value: ValueId, weighed: &mut FxHashSet<Option<usize>>) -> Totals {
    let Some(stored) = model[value].stored() else { return Totals::default() };
    if !weighed.insert(model[value].storage_identity()) {
        return Totals::default();
    }
    let count = stored.element_count() as u64;
    let dtype = stored.dtype();
    // ONNX may gather from a table of 8-bit weights, and only give the scale to what it has gathered.
    let is_narrow_table = dtype.is_integer() && dtype.bits() <= 8 && stored.shape().len() > 1;
    let is_real = dtype.is_float() || model[value].ty.quantization.is_some() || is_narrow_table;
    let is_weight = is_real && !stored.shape().is_empty();
    let bytes = if dtype.is_plain() { count.saturating_mul(dtype.bits() as u64).div_ceil(8) } else { 0 };
    Totals { parameters: if is_weight { count } else { 0 }, bytes, ..Totals::default() }
}

/// None for a layer that has no formula, such as an LSTM, or whose shapes are unknown.
fn multiply_adds(model: &Model, node: NodeId) -> Option<u64> {
    match role(model, node) {
        Some(Role::Layer(layer)) => layer.multiply_adds(model, node),
        None if category(model, node) == Category::Layer => None,
        _ => Some(0),
    }
}

/// `3.5 M`, to three digits.
pub fn abbreviated(count: u64) -> String {
    let units = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")];
    // A count that rounds up to a thousand takes the next unit.
    match units.iter().find(|(size, _)| count as f64 >= size * 0.9995) {
        Some((size, unit)) => rounded(count as f64 / size, 3) + unit,
        None => count.to_string(),
    }
}
