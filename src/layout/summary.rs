//! Operator counts, parameters, bytes and multiply-adds, in all and by group. It reads types only, and no weight.

use rustc_hash::{FxHashMap, FxHashSet};

use super::diagram::{Diagram, Subject};
use super::fold;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::model::{Attr, FlatGraph, GraphId, Model, Name, Node, NodeId, ValueId};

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
    fn add(&mut self, other: Totals) {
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
        let mut counter = Counter {
            diagram,
            bodies: FxHashMap::default(),
            weighed: FxHashSet::default(),
            operators: FxHashMap::default(),
            called: 0,
        };
        let mut totals = counter.count(&mut diagram.groups.members(group).iter().copied(), job)?;
        let mut groups = Vec::new();
        for child in diagram.groups.children(group) {
            let inner = counter.count(&mut diagram.groups.items_within(child), job)?;
            totals.add(inner);
            groups.push((child, inner));
        }
        let operators =
            counter.operators.into_iter().map(|(name, (category, totals))| (name.clone(), category, totals));
        let mut operators: Vec<_> = operators.collect();
        operators.sort_by(|a, b| b.2.operations.cmp(&a.2.operations).then_with(|| a.0.cmp(&b.0)));
        Ok(Summary { totals, operators, groups })
    }
}

struct Counter<'a> {
    diagram: &'a Diagram,
    bodies: FxHashMap<GraphId, FlatGraph>,
    /// Each stored tensor by its identity, for a variable is one weight in however many functions it appears.
    weighed: FxHashSet<Option<usize>>,
    operators: FxHashMap<&'a Name, (Category, Totals)>,
    called: usize,
}

impl Counter<'_> {
    fn count(&mut self, items: &mut dyn Iterator<Item = u32>, job: &Job) -> Result<Totals, Cancelled> {
        let (diagram, mut totals) = (self.diagram, Totals::default());
        let model = &*diagram.model;
        let mut pending: Vec<(NodeId, GraphId, u32)> = Vec::new();
        for item in items {
            job.check()?;
            let Subject::Node(node) = diagram.items[item as usize] else { continue };
            pending.push((node, diagram.graph, 0));
            while let Some((id, graph, depth)) = pending.pop() {
                let (node, mut own) = (&model[id], Totals { operations: 1, ..Totals::default() });
                let flat = self.bodies.get(&graph).unwrap_or(&diagram.flat);
                let sources = node.operands().map(|operand| fold::source(model, flat, operand).unwrap_or(operand));
                for value in sources.chain(node.outputs.iter().copied()) {
                    own.add(weigh(model, diagram.variable_behind(value), &mut self.weighed));
                }
                let entry = self.operators.entry(&node.op.spelling);
                let (category, of_operator) =
                    entry.or_insert_with(|| (catalogue::category(&node.op), Totals::default()));
                match multiply_adds(model, node) {
                    Some(count) => own.multiply_adds = count,
                    None => own.uncounted = usize::from(*category == Category::Layer && !only_adds_or_copies(node)),
                }
                for body in model.callees(id).map(|(_, callee)| callee).chain(node.regions.iter().copied()) {
                    if depth == DEEPEST_CALL || self.called > MOST_CALLED_OPERATIONS {
                        own.uncounted = 1;
                        break;
                    }
                    let flat = self.bodies.entry(body).or_insert_with(|| FlatGraph::new(model, body));
                    let is_folded =
                        |node: NodeId| model[node].outputs.first().and_then(|&value| fold::source(model, flat, value));
                    pending.extend(
                        flat.nodes
                            .iter()
                            .filter(|&&node| is_folded(node).is_none())
                            .map(|&node| (node, body, depth + 1)),
                    );
                    self.called += flat.nodes.len();
                }
                of_operator.add(own);
                totals.add(own);
            }
        }
        Ok(totals)
    }
}

/// Those of the whole file, whichever graph holds them.
pub fn parameters(model: &Model) -> u64 {
    let mut weighed = FxHashSet::default();
    model.value_ids().map(|value| weigh(model, value, &mut weighed).parameters).fold(0, u64::saturating_add)
}

fn weigh(model: &Model, value: ValueId, weighed: &mut FxHashSet<Option<usize>>) -> Totals {
    let Some(stored) = model[value].stored().filter(|_| weighed.insert(model[value].storage_identity())) else {
        return Totals::default();
    };
    let (count, dtype) = (stored.element_count() as u64, stored.dtype());
    let is_weight = !stored.shape().is_empty() && (dtype.is_float() || model[value].ty.quantization.is_some());
    let bytes = if dtype.is_plain() { count.saturating_mul(dtype.bits() as u64).div_ceil(8) } else { 0 };
    Totals { parameters: if is_weight { count } else { 0 }, bytes, ..Totals::default() }
}

fn only_adds_or_copies(layer: &Node) -> bool {
    ["BiasAdd", "LOOKUP"].iter().any(|word| layer.op.name.contains(word))
}

/// Each element of one tensor meets some axes of another.
fn multiply_adds(model: &Model, node: &Node) -> Option<u64> {
    let dims = |value: ValueId| model[value].ty.shape.dims();
    let operand = |index: usize| dims((*node.inputs.get(index)?)?);
    let product = |sizes: &[Option<usize>]| sizes.iter().try_fold(1u64, |all, size| all.checked_mul((*size)? as u64));
    let elements = |sizes: &[Option<usize>]| product(sizes.strip_prefix(&[None]).unwrap_or(sizes));
    let result = || elements(dims(*node.outputs.first()?)?);
    let all_but = |sizes: &[Option<usize>], axis: usize| {
        product(sizes.get(..axis)?)?.checked_mul(product(sizes.get(axis + 1..)?)?)
    };
    let from_end = |sizes: &[Option<usize>], back: usize| Some(sizes[sizes.len().checked_sub(back)?]? as u64);
    let flag = |key: &str| node.attrs.get(key).and_then(Attr::as_bool) == Some(true);
    let field = |key: &str, field: &str| node.attrs.get(key)?.as_dict()?.get(field);
    let (count, each) = match node.op.name.as_str() {
        "Conv2D" | "Conv3D" | "_FusedConv2D" | "CONV_3D" => (result()?, product(operand(1)?.split_last()?.1)?),
        "CONV_2D" => (result()?, all_but(operand(1)?, 0)?),
        "DepthwiseConv2dNative" => (result()?, product(operand(1)?.get(..2)?)?),
        "DEPTHWISE_CONV_2D" => (result()?, product(operand(1)?.get(1..3)?)?),
        "Conv2DBackpropInput" | "Conv3DBackpropInputV2" | "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE" => {
            (elements(operand(2)?)?, product(operand(1)?.split_last()?.1)?)
        }
        "FULLY_CONNECTED" => (result()?, from_end(operand(1)?, 1)?),
        "MatMul" | "_FusedMatMul" | "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" | "BATCH_MATMUL" => {
            (result()?, from_end(operand(0)?, if flag("transpose_a") || flag("adj_x") { 2 } else { 1 })?)
        }
        "dot" => (result()?, from_end(operand(0)?, 1)?),
        "dot_general" => {
            let (left, axes) = (operand(0)?, field("dot_dimension_numbers", "lhs_contracting_dimensions")?.as_ints()?);
            let sizes: Option<Vec<_>> =
                axes.iter().map(|&axis| left.get(usize::try_from(axis).ok()?).copied()).collect();
            (result()?, product(&sizes?)?)
        }
        "convolution" => {
            let axis = field("dimension_numbers", "kernel_output_feature_dimension")?.as_int()?;
            (result()?, all_but(operand(1)?, usize::try_from(axis).ok()?)?)
        }
        _ => return None,
    };
    count.checked_mul(each)
}

/// `3.5 M`, to three digits.
pub fn abbreviated(count: u64) -> String {
    let units = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")];
    match units.iter().find(|unit| count as f64 >= unit.0 * 0.9995) {
        Some((size, unit)) => tensorscope_core::tensor::text::rounded(count as f64 / size, 3) + unit,
        None => count.to_string(),
    }
}
