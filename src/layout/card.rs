//! What a box says, and the size that it needs: a heading, rows of folded constants, and a fused activation.

use super::diagram::{Diagram, Subject};
use super::geometry::{Point, point};
use super::groups::scoped_path;
use super::measure::{Font, clipped, elide};
use super::scene::Style;
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::model::{Attr, Content, GraphId, Model, Name, NodeId, ValueId};
use tensorscope_core::tensor::{Constant, DType, Shape, text};

pub const HEADING_HEIGHT: f64 = 24.0;
pub const ROW_HEIGHT: f64 = 15.0;
/// Above the first row and below the last.
pub const ROW_MARGIN: f64 = 3.0;
pub const FOOTER_HEIGHT: f64 = 18.0;
pub const PADDING: f64 = 9.0;
/// The room of the arrow in a group's heading.
pub const CHEVRON_WIDTH: f64 = 13.0;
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
    "comparison_direction", "call_target_name", "frame_name", "sym_name", "axis", "dimension", "permutation",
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
}

impl Card {
    fn new(look: Look, title: &str) -> Card {
        Card { look, title: elide(title, LONGEST_TITLE), rows: Vec::new(), footer: None }
    }

    pub fn of_item(diagram: &Diagram, item: u32, style: Style) -> Card {
        let (model, subject) = (&*diagram.model, diagram.items[item as usize]);
        let name = |value: ValueId| {
            let given = || model[value].aliases.iter().find(|alias| !alias.starts_with('#'));
            let own = &model[value].name;
            let name = diagram.key(subject).or_else(|| given().filter(|_| own.starts_with('%'))).unwrap_or(own);
            name.strip_suffix(":0").unwrap_or(name)
        };
        match subject {
            Subject::Node(node) => Card::of_node(diagram, node, style),
            Subject::Input(value) | Subject::Output(value) => Card::new(Look::Terminal, name(value)),
            Subject::Captured(value) => Card::new(Look::Ghost { is_fault: false }, name(value)),
            Subject::Missing(value) => Card::new(Look::Ghost { is_fault: true }, &format!("missing {}", name(value))),
            Subject::Stored(value) => Card {
                rows: vec![Row::plain("", describe_stored(model, value, value))],
                ..Card::new(Look::Operator(Category::Constant), name(value))
            },
        }
    }

    fn of_node(diagram: &Diagram, id: NodeId, style: Style) -> Card {
        let (model, node) = (&*diagram.model, &diagram.model[id]);
        let mut card = Card::new(Look::Operator(catalogue::category(&node.op)), &node.op.spelling);
        if style.names || card.look == Look::Operator(Category::Input) {
            card.rows.push(Row::plain(elide(scoped_path(model, id), LONGEST_TITLE), ""));
        }
        if let Some(&value) = node.outputs.first().filter(|&&value| model[value].stored().is_some()) {
            card.rows.push(Row::plain("", describe_stored(model, value, value)));
        }
        let operands = || node.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, (*input)?)));
        let folded = || operands().filter_map(|(index, value)| Some((index, value, diagram.folded(value)?)));
        let is_present =
            |source: ValueId| model[source].producer().is_none_or(|node| model[node].op.name != "NO_VALUE");
        let mut constants = folded().filter(|&(_, _, source)| is_present(source));
        for (index, value, source) in constants.by_ref().take(MOST_ROWS) {
            let role = catalogue::operand_role(node, index).unwrap_or_else(|| format!("input {index}").into());
            let text = describe_stored(model, diagram.variable_behind(source), value);
            card.rows.push(Row { key: elide(&role, LONGEST_KEY), text, target: Some(RowTarget::Value(source)) });
        }
        card.add_remainder(constants.count());

        let is_shown = |key: &str, attr: &Attr| match style.attributes {
            true => !key.starts_with('_') && !matches!(attr, Attr::Tensor(_) | Attr::Function(_)),
            false => TELLING_ATTRIBUTES.contains(&key) && attr.as_list().is_none_or(|list| !list.is_empty()),
        };
        let mut attributes = node.attrs.iter().filter(|(key, attr)| is_shown(key, attr));
        for (key, attr) in attributes.by_ref().take(MOST_ATTRIBUTE_ROWS) {
            let text = elide(&clipped(attr, LONGEST_TEXT), LONGEST_TEXT + 1);
            card.rows.push(Row::plain(elide(key, LONGEST_KEY), format!("= {text}")));
        }
        card.add_remainder(attributes.count());

        let regions = node.regions.iter().map(|&region| (region_key(model, id, region), region));
        let callees = model.callees(id).zip(0..).map(|((key, callee), index)| match node.attrs.get(key) {
            Some(Attr::List(_)) => (elide(&format!("{key}[{index}]"), LONGEST_KEY), callee),
            _ => (elide(key, LONGEST_KEY), callee),
        });
        let mut bodies = callees.chain(regions);
        for (key, graph) in bodies.by_ref().take(MOST_ROWS) {
            card.rows.push(Row { key, text: describe_body(model, id, graph), target: Some(RowTarget::Graph(graph)) });
        }
        card.add_remainder(bodies.count());

        let activation = node.attrs.get("fused_activation_function").and_then(Attr::as_str);
        card.footer = activation.filter(|&name| name != "NONE").map(|name| elide(name, LONGEST_KEY));
        if node.damaged {
            card.rows.push(Row::plain("partly unreadable", ""));
        }
        card
    }

    fn add_remainder(&mut self, count: usize) {
        if count > 0 {
            self.rows.push(Row::plain(format!("{} more", text::grouped(count)), ""));
        }
    }

    /// A closed group lists its weightiest operators.
    pub fn of_group(diagram: &Diagram, group: u32) -> Card {
        let model = &*diagram.model;
        let mut counts = rustc_hash::FxHashMap::default();
        for item in diagram.groups.items_within(group) {
            if let Subject::Node(node) = diagram.items[item as usize] {
                counts.entry(model[node].op.spelling.as_str()).or_insert((0, &model[node].op)).0 += 1;
            }
        }
        let mut counts: Vec<_> = counts.into_values().collect();
        counts.sort_by_cached_key(|&(count, op)| {
            let category = catalogue::category(op);
            (category != Category::Layer, category == Category::Shape, std::cmp::Reverse(count), &op.spelling)
        });
        let rows = counts.iter().take(GROUP_ROWS);
        let rows = rows.map(|(count, op)| Row::plain(elide(&op.spelling, LONGEST_TITLE), text::grouped(*count)));
        let group = &diagram.groups[group];
        let mut footer = format!("{} ops", text::grouped(group.size as usize));
        footer.extend(group.repeat.map(|repeat| format!("  ·  {}", repeat_note(repeat))));
        Card { rows: rows.collect(), footer: Some(footer.into()), ..Card::new(Look::Group, &group.name) }
    }

    /// Whole numbers, and even ones, so that the middle is whole too.
    pub fn size(&self) -> Point {
        let extra = match self.look {
            Look::Operator(_) => 0.0,
            Look::Terminal | Look::Ghost { .. } => 8.0,
            Look::Group => CHEVRON_WIDTH,
        };
        let row_width = |row: &Row| {
            let gap = if row.key.is_empty() || row.text.is_empty() { 0.0 } else { COLUMN_GAP };
            Font::Body.width(&row.key) + gap + Font::Body.width(&row.text)
        };
        let widths = self.rows.iter().map(row_width).chain(self.footer.iter().map(|footer| Font::Badge.width(footer)));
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
        self.rows.get(place as usize).filter(|_| place >= 0.0)
    }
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
    (!label.ends_with('?')).then(|| elide(&label, LONGEST_TITLE))
}

/// The label of each of a box's `values`. Of more than `most`, only the first of each type has one, with their count.
pub fn type_labels(model: &Model, values: &[ValueId], most: usize) -> Vec<Option<Name>> {
    let mut labels: Vec<Option<Name>> = values.iter().map(|&value| type_label(model, value)).collect();
    if labels.len() > most {
        // Each with the position of its first value.
        let mut kinds: Vec<(Name, usize, usize)> = Vec::new();
        for (position, label) in labels.iter_mut().enumerate().filter_map(|(at, label)| Some((at, label.take()?))) {
            match kinds.iter().position(|(known, ..)| *known == label) {
                Some(kind) => kinds[kind].2 += 1,
                None if kinds.len() < most => kinds.push((label, position, 1)),
                None => {}
            }
        }
        for (label, first, count) in kinds {
            labels[first] = Some(if count > 1 { format!("{} of {label}", text::grouped(count)).into() } else { label });
        }
    }
    labels
}

/// A few values themselves, else the shape. `read` is the form in which the operation gets `source`.
fn describe_stored(model: &Model, source: ValueId, read: ValueId) -> Name {
    let is_small = |constant: &Constant| {
        let most = if constant.dtype().is_float() { 3 } else { 8 };
        constant.element_count() <= most && model[source].ty.quantization.is_none()
    };
    let shaped = |dtype: Option<DType>, shape: &Shape| match (shape.rank(), dtype.map_or("?", DType::name)) {
        (Some(0), name) => format!("{name} scalar"),
        // One size alone would be taken for the value.
        (Some(1), name) => format!("{name}[{shape}]"),
        _ if dtype.is_none_or(|dtype| dtype == DType::F32) => shape.to_string(),
        (_, name) => format!("{name} {shape}"),
    };
    let description = match &model[source].content {
        Content::Constant(constant) if is_small(constant) => {
            return format!("= {}", text::preview_constant(constant, LONGEST_TEXT)).into();
        }
        Content::Constant(constant) | Content::Variable(constant) => {
            let shape = shaped(Some(constant.dtype()), &Shape::fixed(constant.shape()));
            let splat = constant.splat_element().map(|element| text::element_within(element, 0, LONGEST_KEY));
            splat.map_or(shape.clone(), |element| format!("{shape} of {element}"))
        }
        Content::None => match &model[read].ty {
            ty if ty.shape.rank().is_some() && ty.dtype != Some(DType::Resource) => shaped(ty.dtype, &ty.shape),
            _ => model[source].name.strip_suffix(":0").unwrap_or(&model[source].name).to_owned(),
        },
    };
    elide(&description, LONGEST_TITLE)
}

fn region_key(model: &Model, node: NodeId, region: GraphId) -> Name {
    let (regions, operator) = (&model[node].regions, model[node].op.name.to_lowercase());
    let index = regions.iter().position(|&other| other == region).unwrap_or(0);
    match (regions.len(), operator.rsplit('.').next().unwrap_or_default()) {
        (1, _) => "body".into(),
        (2, "while" | "whileregion") => ["cond", "body"][index].into(),
        (2, "if" | "ifregion") => ["then", "else"][index].into(),
        _ => format!("region {index}").into(),
    }
}

/// A function's name, a region's one operation, or how many it has.
fn describe_body(model: &Model, node: NodeId, graph: GraphId) -> Name {
    let body = &model[graph];
    let mut operations = body.nodes.iter().filter(|&&inner| Some(inner) != body.terminator);
    let text = match (body.parent == Some(node)).then(|| (operations.next(), operations.count())) {
        None => elide(&body.name, LONGEST_TEXT),
        Some((Some(&only), 0)) => elide(&model[only].op.spelling, LONGEST_TEXT),
        Some((first, rest)) => format!("{} ops", text::grouped(first.iter().count() + rest)).into(),
    };
    format!("{text} ›").into()
}
