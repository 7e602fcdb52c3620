//! What a box says, and the size that it needs: a heading, rows of folded constants, and a fused activation.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::diagram::{Diagram, Subject};
use super::fold;
use super::geometry::{Point, point};
use super::measure::{Font, clipped, elide};
use super::scene::Style;
use super::summary::abbreviated;
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::model::{Attr, Content, GraphId, Model, Name, Node, NodeId, ScopeId, Value, ValueId};
use tensorscope_core::tensor::{DType, Shape, text};
use tensorscope_engine::runtime::{Role, role};

pub const HEADING_HEIGHT: f64 = 24.0;
pub const ROW_HEIGHT: f64 = 15.0;
/// Above the first row and below the last.
pub const ROW_MARGIN: f64 = 3.0;
pub const FOOTER_HEIGHT: f64 = 18.0;
pub const PADDING: f64 = 9.0;
/// The room of the arrow in a group's heading.
pub const CHEVRON_WIDTH: f64 = 13.0;
/// Kept free in a closed group's heading, so that a run does not move the boxes.
const TIME_WIDTH: f64 = 50.0;
const COLUMN_GAP: f64 = 10.0;
const LEAST_WIDTH: f64 = 56.0;

const MOST_ROWS: usize = 8;
const MOST_ATTRIBUTE_ROWS: usize = 16;
const GROUP_ROWS: usize = 3;
const LONGEST_TITLE: usize = 36;
const LONGEST_KEY: usize = 22;
const LONGEST_TEXT: usize = 30;

/// The attributes that say what an operation does, and so are shown even when the others are not.
#[rustfmt::skip]
const TELLING_ATTRIBUTES: &[&str] = &[
    "separator", "pattern", "rewrite", "num_buckets", "dense_keys", "sparse_keys", "template", "equation", "DstT",
    "comparison_direction", "call_target_name", "frame_name", "sym_name", "axis", "dimension", "permutation", "perm", "to",
];

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Look {
    Operator(Category),
    /// An input or output.
    Terminal,
    /// Something that is not here: missing from the file, or in an enclosing graph.
    Ghost {
        is_fault: bool,
    },
    Group,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum RowTarget {
    /// A folded constant.
    Value(ValueId),
    /// A function or region to go into.
    Graph(GraphId),
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Name,
    pub text: Name,
    pub target: Option<RowTarget>,
}

#[derive(Clone, Debug)]
pub struct Card {
    pub look: Look,
    pub title: Name,
    pub rows: Vec<Row>,
    pub footer: Option<Name>,
}

impl Row {
    fn plain(key: impl Into<Name>, text: impl Into<Name>) -> Row {
        Row { key: key.into(), text: text.into(), target: None }
    }

    fn width(&self) -> f64 {
        let gap = if self.key.is_empty() || self.text.is_empty() { 0.0 } else { COLUMN_GAP };
        Font::Body.width(&self.key) + gap + Font::Body.width(&self.text)
    }
}

impl Card {
    fn new(look: Look, title: &str) -> Card {
        Card { look, title: elide(title, LONGEST_TITLE), rows: Vec::new(), footer: None }
    }

    pub fn of_item(diagram: &Diagram, item: u32, style: Style) -> Card {
        let subject = diagram.items[item as usize];
        match subject {
            Subject::Node(node) => Card::of_node(diagram, item, node, style),
            Subject::Input(value) | Subject::Output(value) => {
                Card::new(Look::Terminal, value_title(diagram, subject, value))
            }
            Subject::Captured(value) => {
                Card::new(Look::Ghost { is_fault: false }, value_title(diagram, subject, value))
            }
            Subject::Missing(value) => {
                Card::new(Look::Ghost { is_fault: true }, &format!("missing {}", value_title(diagram, subject, value)))
            }
            Subject::Stored(value) => Card {
                rows: vec![Row::plain("", describe_stored(&diagram.model, value, value))],
                ..Card::new(Look::Operator(Category::Constant), value_title(diagram, subject, value))
            },
        }
    }

    fn of_node(diagram: &Diagram, item: u32, id: NodeId, style: Style) -> Card {
        let model = &*diagram.model;
        let node = &model[id];
        let mut card = Card::new(Look::Operator(category(model, id)), operator_title(node));
        if style.names || card.look == Look::Operator(Category::Input) {
            card.rows.push(Row::plain(elide(model.short_name(id), LONGEST_TITLE), ""));
        } else if let Some(module) = unframed_module(diagram, item, id) {
            card.rows.push(Row::plain("", elide(module, LONGEST_TITLE)));
        }
        if let Some(&value) = node.outputs.first().filter(|&&value| model[value].stored().is_some()) {
            card.rows.push(Row::plain("", describe_stored(model, value, value)));
        }
        card.add_constants(diagram, node);
        card.add_attributes(node, style.attributes);
        card.add_bodies(model, id);
        let activation =
            node.attrs.get("fused_activation_function").or(node.attrs.get("activation")).and_then(Attr::as_str);
        card.footer = activation.filter(|&name| name != "NONE").map(|name| elide(name, LONGEST_KEY));
        if node.damaged {
            card.rows.push(Row::plain("partly unreadable", ""));
        }
        card
    }

    fn add_constants(&mut self, diagram: &Diagram, node: &Node) {
        let model = &*diagram.model;
        let operands = node.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, (*input)?)));
        let folded = operands.filter_map(|(index, value)| Some((index, value, diagram.folded(value)?)));
        let mut constants = folded.filter(|&(_, _, source)| !fold::is_absent(model, source));
        for (index, value, source) in constants.by_ref().take(MOST_ROWS) {
            let key = catalogue::operand_role(node, index).unwrap_or_else(|| format!("input {index}").into());
            let text = describe_stored(model, diagram.variable_behind(source), value);
            self.rows.push(Row { key: elide(&key, LONGEST_KEY), text, target: Some(RowTarget::Value(source)) });
        }
        self.add_remainder(constants.count());
    }

    fn add_attributes(&mut self, node: &Node, shows_all: bool) {
        let mut attributes = node.attrs.iter().filter(|(key, attr)| {
            if shows_all {
                !key.starts_with('_') && !matches!(attr, Attr::Tensor(_) | Attr::Function(_))
            } else {
                TELLING_ATTRIBUTES.contains(&key.as_str()) && attr.as_list().is_none_or(|list| !list.is_empty())
            }
        });
        for (key, attr) in attributes.by_ref().take(MOST_ATTRIBUTE_ROWS) {
            let text = elide(&clipped(attr, LONGEST_TEXT), LONGEST_TEXT + 1);
            self.rows.push(Row::plain(elide(key, LONGEST_KEY), format!("= {text}")));
        }
        self.add_remainder(attributes.count());
    }

    fn add_bodies(&mut self, model: &Model, id: NodeId) {
        let node = &model[id];
        let callees = model.callees(id).enumerate().map(|(index, (key, callee))| match node.attrs.get(key) {
            Some(Attr::List(_)) => (elide(&format!("{key}[{index}]"), LONGEST_KEY), callee),
            _ => (elide(key, LONGEST_KEY), callee),
        });
        let regions = node.regions.iter().enumerate().map(|(index, &region)| (region_key(model, id, index), region));
        let mut bodies = callees.chain(regions);
        for (key, graph) in bodies.by_ref().take(MOST_ROWS) {
            // A composite's title already says what its function does.
            let row = if composite_name(node).is_some() {
                Row::plain("decomposition", count_operations(model, graph))
            } else {
                Row::plain(key, describe_body(model, id, graph))
            };
            self.rows.push(Row {
                text: format!("{} ›", row.text).into(),
                target: Some(RowTarget::Graph(graph)),
                ..row
            });
        }
        self.add_remainder(bodies.count());
    }

    fn add_remainder(&mut self, count: usize) {
        if count > 0 {
            self.rows.push(Row::plain(format!("{} more", text::grouped(count)), ""));
        }
    }

    /// A closed module gives its class and its size, and any other closed group its weightiest operators.
    pub fn of_group(diagram: &Diagram, index: u32) -> Card {
        let group = &diagram.groups[index];
        let rows = match group.module {
            Some(module) => module_rows(diagram, index, module),
            None => operator_rows(diagram, index),
        };
        let mut footer = format!("{} ops", text::grouped(group.size as usize));
        footer.extend(group.repeat.map(|repeat| format!("  ·  {}", repeat_note(repeat))));
        Card { rows, footer: Some(footer.into()), ..Card::new(Look::Group, &group.name) }
    }

    /// Whole numbers, and even ones, so that the middle is whole too.
    pub fn size(&self) -> Point {
        let extra = match self.look {
            Look::Operator(_) => 0.0,
            Look::Terminal | Look::Ghost { .. } => 8.0,
            Look::Group => CHEVRON_WIDTH + TIME_WIDTH,
        };
        let widths = self.rows.iter().map(Row::width).chain(self.footer.iter().map(|footer| Font::Badge.width(footer)));
        let width = widths.fold(Font::Title.width(&self.title) + extra, f64::max) + 2.0 * PADDING;
        let rows = if self.rows.is_empty() { 0.0 } else { ROW_HEIGHT * self.rows.len() as f64 + 2.0 * ROW_MARGIN };
        let height = HEADING_HEIGHT + rows + if self.footer.is_some() { FOOTER_HEIGHT } else { 0.0 };
        point((width.max(LEAST_WIDTH) / 2.0).ceil(), (height / 2.0).ceil()) * 2.0
    }

    /// How far from the top a row begins and ends.
    pub fn row_span(index: usize) -> [f64; 2] {
        [index, index + 1].map(|index| HEADING_HEIGHT + ROW_MARGIN + ROW_HEIGHT * index as f64)
    }

    /// The row at this distance from the top.
    pub fn row_at(&self, y: f64) -> Option<&Row> {
        let place = (y - HEADING_HEIGHT - ROW_MARGIN) / ROW_HEIGHT;
        if place < 0.0 { None } else { self.rows.get(place as usize) }
    }
}

/// The kind of work that a node does. An operator that the catalogue lacks is known by its role.
pub fn category(model: &Model, node: NodeId) -> Category {
    let listed = catalogue::category(&model[node].op);
    if listed != Category::Other {
        return listed;
    }
    match role(model, node) {
        Some(Role::Layer(_)) => Category::Layer,
        Some(Role::Normalize) => Category::Normalization,
        Some(Role::Pool(_)) => Category::Pooling,
        Some(Role::Softmax { .. }) => Category::Activation,
        Some(Role::Elementwise(_) | Role::Reduce(..) | Role::ArgExtreme(_)) => Category::Math,
        Some(Role::Quantize | Role::Dequantize | Role::FakeQuantize) => Category::Quantization,
        Some(Role::Call | Role::Branch | Role::Loop) => Category::Control,
        Some(role) if role.moved_operands().is_some() => Category::Shape,
        _ => Category::Other,
    }
}

/// The operator as the file spells it, or a composite's own name.
pub fn operator_title(node: &Node) -> &str {
    composite_name(node).unwrap_or(&node.op.spelling)
}

/// `rms_norm`, without the namespace before it.
fn composite_name(node: &Node) -> Option<&str> {
    node.attrs.iter().find(|(key, attr)| key.starts_with("decomposition") && attr.as_function().is_some())?;
    node.attrs.get("name")?.as_str()?.rsplit('.').find(|word| !word.is_empty())
}

/// A signature's key, else a name that says more than MLIR's number, else the value's own.
fn value_title(diagram: &Diagram, subject: Subject, value: ValueId) -> &str {
    let mut name = diagram.model.short_name(value);
    if let Some(key) = diagram.key(subject) {
        name = key;
    } else if name.starts_with('%') {
        name = diagram.model[value].aliases.iter().find(|alias| !alias.starts_with('#')).unwrap_or(name);
    }
    name.strip_suffix(":0").unwrap_or(name)
}

/// The path to the node's module from the group that it is drawn in, if the module is too small for a frame.
fn unframed_module(diagram: &Diagram, item: u32, node: NodeId) -> Option<&str> {
    let hierarchy = diagram.model.hierarchy();
    let path = &hierarchy[hierarchy.scope_of(node)?].path;
    let around = diagram.groups[diagram.groups.of_item[item as usize]].module?;
    let rest = path.strip_prefix(hierarchy[around].path.as_str())?.trim_start_matches('.');
    if rest.is_empty() { None } else { Some(rest) }
}

fn module_rows(diagram: &Diagram, group: u32, module: ScopeId) -> Vec<Row> {
    let totals = diagram.module_totals[group as usize];
    let mut rows = vec![Row::plain("", elide(&diagram.model.hierarchy()[module].class, LONGEST_TITLE))];
    for (key, count) in [("parameters", totals.parameters), ("multiply-adds", totals.multiply_adds)] {
        if count > 0 {
            rows.push(Row::plain(key, abbreviated(count)));
        }
    }
    rows
}

/// Layers come first and operators that only move elements last; among equals, the most frequent.
fn operator_rows(diagram: &Diagram, group: u32) -> Vec<Row> {
    let mut counts: FxHashMap<&str, (usize, NodeId)> = FxHashMap::default();
    for id in diagram.groups.items_within(group).filter_map(|item| diagram.items[item as usize].node()) {
        counts.entry(operator_title(&diagram.model[id])).or_insert((0, id)).0 += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_cached_key(|&(title, (count, node))| {
        let category = category(&diagram.model, node);
        (category != Category::Layer, category == Category::Shape, Reverse(count), title)
    });
    counts.truncate(GROUP_ROWS);
    counts
        .into_iter()
        .map(|(title, (count, _))| Row::plain(elide(title, LONGEST_TITLE), text::grouped(count)))
        .collect()
}

pub fn repeat_note((place, count): (u32, u32)) -> String {
    format!("{place} of {} alike", text::grouped(count as usize))
}

/// The heading of an open group.
pub fn frame_title(diagram: &Diagram, group: u32) -> Name {
    elide(&diagram.groups[group].name, LONGEST_TITLE)
}

/// The label of an edge. `~` marks a type that was inferred and is not in the file.
fn type_label(model: &Model, value: ValueId) -> Option<Name> {
    let label = format!("{}{}", if model[value].inferred { "~" } else { "" }, model[value].ty);
    // A type of which nothing is known is written as a question mark.
    if label.ends_with('?') { None } else { Some(elide(&label, LONGEST_TITLE)) }
}

/// The label of each of a box's `values`. Of more than `most`, only the first of each type has one, with their count.
pub fn type_labels(model: &Model, values: &[ValueId], most: usize) -> Vec<Option<Name>> {
    let mut labels: Vec<Option<Name>> = values.iter().map(|&value| type_label(model, value)).collect();
    if labels.len() <= most {
        return labels;
    }
    // Each label with the position of its first value, and its count.
    let mut kinds: Vec<(Name, usize, usize)> = Vec::new();
    for (position, label) in labels.iter_mut().enumerate() {
        let Some(label) = label.take() else { continue };
        if let Some((_, _, count)) = kinds.iter_mut().find(|(known, ..)| *known == label) {
            *count += 1;
        } else if kinds.len() < most {
            kinds.push((label, position, 1));
        }
    }
    for (label, first, count) in kinds {
        labels[first] = Some(if count > 1 { format!("{} of {label}", text::grouped(count)).into() } else { label });
    }
    labels
}

/// A few values themselves, else the shape. `read` is the form in which the operation gets `source`.
fn describe_stored(model: &Model, source: ValueId, read: ValueId) -> Name {
    if let Some(values) = few_values(&model[source]) {
        return format!("= {values}").into();
    }
    let description = match &model[source].content {
        Content::Constant(constant) | Content::Variable(constant) => {
            let shape = describe_shape(Some(constant.dtype()), &Shape::fixed(constant.shape()));
            match constant.splat_element() {
                Some(element) => format!("{shape} of {}", text::element_within(element, 0, LONGEST_KEY)),
                None => shape,
            }
        }
        Content::None => match &model[read].ty {
            ty if ty.shape.rank().is_some() && ty.dtype != Some(DType::Resource) => describe_shape(ty.dtype, &ty.shape),
            _ => model[source].name.strip_suffix(":0").unwrap_or(&model[source].name).to_owned(),
        },
    };
    elide(&description, LONGEST_TITLE)
}

/// A small constant written out, in real values.
fn few_values(value: &Value) -> Option<String> {
    let Content::Constant(constant) = &value.content else { return None };
    let count = constant.element_count();
    match &value.ty.quantization {
        None if count <= if constant.dtype().is_float() { 3 } else { 8 } => {
            Some(text::preview_constant(constant, LONGEST_TEXT))
        }
        Some(quantization) if count == 1 => {
            let real = quantization.dequantize(&constant.load().ok()?).ok()?;
            Some(text::rounded(*real.values::<f64>().ok()?.first()?, 4))
        }
        _ => None,
    }
}

fn describe_shape(dtype: Option<DType>, shape: &Shape) -> String {
    let name = dtype.map_or("?", DType::name);
    match shape.rank() {
        Some(0) => format!("{name} scalar"),
        // One size alone would be taken for the value.
        Some(1) => format!("{name}[{shape}]"),
        _ if dtype.is_none_or(|dtype| dtype == DType::F32) => shape.to_string(),
        _ => format!("{name} {shape}"),
    }
}

fn region_key(model: &Model, node: NodeId, index: usize) -> Name {
    // ONNX holds each in an attribute, in any order.
    let name = &model[model[node].regions[index]].name;
    if let Some((key, _)) =
        model[node].attrs.iter().find(|(_, attr)| matches!(attr, Attr::Opaque(held) if held == name))
    {
        return elide(key, LONGEST_KEY);
    }
    match (model[node].regions.len(), role(model, node)) {
        (1, _) => "body".into(),
        (2, Some(Role::Loop)) => ["cond", "body"][index].into(),
        (2, Some(Role::Branch)) if !chooses_by_index(model, node) => ["then", "else"][index].into(),
        _ => format!("region {index}").into(),
    }
}

fn chooses_by_index(model: &Model, branch: NodeId) -> bool {
    model[branch].operands().next().and_then(|selector| model[selector].ty.dtype).is_some_and(DType::is_integer)
}

/// A function's name, a region's one operation, or how many it has.
fn describe_body(model: &Model, node: NodeId, graph: GraphId) -> Name {
    let body = &model[graph];
    if body.parent != Some(node) {
        return elide(&body.name, LONGEST_TEXT);
    }
    let mut operations = body.nodes.iter().filter(|&&inner| Some(inner) != body.terminator);
    match (operations.next(), operations.next()) {
        (Some(&only), None) => elide(&model[only].op.spelling, LONGEST_TEXT),
        _ => count_operations(model, graph),
    }
}

fn count_operations(model: &Model, graph: GraphId) -> Name {
    let count = model[graph].nodes.len().saturating_sub(usize::from(model[graph].terminator.is_some()));
    format!("{} ops", text::grouped(count)).into()
}
