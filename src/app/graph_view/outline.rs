//! The outline: a model's graphs, and the inputs, outputs, groups and nodes of the one on the canvas.

use std::ops::Range;
use std::sync::Arc;

use eframe::egui::{Align2, Color32, Rect, Response, ScrollArea, Sense, Ui, Vec2, WidgetInfo, WidgetType, pos2, vec2};
use rustc_hash::FxHashSet;

use super::context::{ViewContext, ViewRequest, graph_title};
use super::interface::{GraphEvent, Target};
use crate::app::icons::Icon;
use crate::app::keyboard;
use crate::app::theme::{self, space};
use crate::app::widgets::{self, paint_line, paint_swatch};
use crate::layout::{Card, Diagram, Part, ROOT, Subject, elide, operator_title};
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::model::{Entry, GraphId, GraphKind, NodeId};
use tensorscope_core::tensor::text::grouped;

const ROW_HEIGHT: f32 = 22.0;
const INDENT: f32 = 12.0;
/// A little more than that of an average letter.
const LETTER_WIDTH: f32 = 7.2;
/// A section with more entries than this begins closed, so that it does not push the others away.
const LONG_SECTION: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
enum Section {
    Graphs,
    Signatures,
    Inputs,
    Outputs,
    Operations,
}

#[derive(Clone, Copy, PartialEq, Hash, Debug)]
enum OutlineRow {
    Heading { section: Section, count: usize, is_open: bool },
    Graph(GraphId),
    Signature(usize),
    Part { part: Part, depth: u32 },
}

impl OutlineRow {
    /// Stays the same while the list scrolls and sections open, so that the row keeps the keyboard's focus.
    fn key(self) -> OutlineRow {
        match self {
            OutlineRow::Heading { section, .. } => OutlineRow::Heading { section, count: 0, is_open: false },
            row => row,
        }
    }
}

#[derive(Default)]
pub struct Outline {
    /// The diagram that `rows` and `open` are about.
    diagram: Option<Arc<Diagram>>,
    /// Empty when they must be listed again.
    rows: Vec<OutlineRow>,
    open: FxHashSet<u32>,
    /// The sections that the user has opened or closed.
    flipped: FxHashSet<Section>,
    /// The selection that the list has been scrolled to.
    followed: Option<Part>,
    on_screen: Range<usize>,
}

/// Gives where text may begin.
fn paint_icon(ui: &Ui, rect: Rect, icon: Icon) -> f32 {
    let place = Rect::from_center_size(pos2(rect.left() + 7.0, rect.center().y), Vec2::splat(13.0));
    icon.paint(ui.painter(), place, theme::palette(ui).muted);
    rect.left() + 18.0
}

/// With the gap before it, and no less than a line of text needs to be drawn at all.
fn note_width(ui: &Ui, note: &str) -> f32 {
    if note.is_empty() {
        return 0.0;
    }
    let text = ui.painter().layout_no_wrap(widgets::shortened(note, 40), theme::small(), Color32::PLACEHOLDER);
    (text.size().x + space::S).max(space::XL) + space::M
}

fn chevron(is_open: bool) -> Icon {
    if is_open { Icon::ChevronDown } else { Icon::ChevronRight }
}

fn flip<T: std::hash::Hash + Eq>(set: &mut FxHashSet<T>, member: T) {
    if !set.remove(&member) {
        set.insert(member);
    }
}

impl Outline {
    pub fn show(&mut self, ui: &mut Ui, view: ViewContext<'_>, requests: &mut Vec<ViewRequest>) {
        let diagram = view.diagram();
        if !self.diagram.as_ref().is_some_and(|listed| Arc::ptr_eq(listed, diagram)) {
            let flipped = std::mem::take(&mut self.flipped);
            *self = Outline { diagram: Some(diagram.clone()), flipped, ..Outline::default() };
        }
        let newly_selected = if self.followed == view.selection.part { None } else { view.selection.part };
        self.followed = view.selection.part;
        if let Some(part) = newly_selected {
            self.open_groups_around(diagram, part);
        }
        if self.rows.is_empty() {
            self.rows = self.list_rows(diagram);
        }
        let mut list = ScrollArea::vertical().id_salt(view.id.with("outline")).auto_shrink(false);
        if let Some(position) = newly_selected.and_then(|part| self.position_of(part))
            && !self.on_screen.contains(&position)
        {
            list = list.vertical_scroll_offset((position as f32 * ROW_HEIGHT - ui.available_height() / 2.0).max(0.0));
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        list.show_rows(ui, ROW_HEIGHT, self.rows.len(), |ui, range| {
            self.on_screen = range.start..range.end.saturating_sub(2);
            // A click empties the list.
            let rows = self.rows[range].to_vec();
            keyboard::following_focus(ui, &mut |ui| {
                for &row in &rows {
                    self.show_row(ui, view, row, requests);
                }
            });
        });
    }

    fn open_groups_around(&mut self, diagram: &Diagram, part: Part) {
        let around = match part {
            Part::Item(item) => diagram.groups.of_item[item as usize],
            Part::Group(group) => diagram.groups[group].parent,
        };
        for group in diagram.groups.ancestry(around) {
            if self.open.insert(group) {
                self.rows.clear();
            }
        }
    }

    fn position_of(&self, wanted: Part) -> Option<usize> {
        self.rows.iter().position(|row| matches!(*row, OutlineRow::Part { part, .. } if part == wanted))
    }

    fn list_rows(&self, diagram: &Diagram) -> Vec<OutlineRow> {
        let model = &diagram.model;
        let graphs: Vec<OutlineRow> =
            model.graph_ids().filter(|&id| model[id].kind != GraphKind::Region).map(OutlineRow::Graph).collect();

        let sections = [
            (Section::Signatures, (0..model.signatures.len()).map(OutlineRow::Signature).collect()),
            (Section::Graphs, if graphs.len() > 1 { graphs } else { Vec::new() }),
            (Section::Inputs, top_level_rows(diagram, |item| matches!(item, Subject::Input(_) | Subject::Captured(_)))),
            (Section::Outputs, top_level_rows(diagram, |item| matches!(item, Subject::Output(_)))),
        ];
        let mut rows = Vec::new();
        for (section, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
            let is_open = (entries.len() <= LONG_SECTION) != self.flipped.contains(&section);
            rows.push(OutlineRow::Heading { section, count: entries.len(), is_open });
            if is_open {
                rows.extend(entries);
            }
        }
        let count = diagram.items.iter().filter(|item| matches!(item, Subject::Node(_))).count();
        let is_open = !self.flipped.contains(&Section::Operations);
        rows.push(OutlineRow::Heading { section: Section::Operations, count, is_open });

        let mut pending = if is_open { contents_last_first(diagram, ROOT) } else { Vec::new() };
        while let Some((part, depth)) = pending.pop() {
            rows.push(OutlineRow::Part { part, depth });
            if let Part::Group(group) = part
                && self.open.contains(&group)
            {
                pending.extend(contents_last_first(diagram, group));
            }
        }
        rows
    }

    fn show_row(&mut self, ui: &mut Ui, view: ViewContext<'_>, row: OutlineRow, requests: &mut Vec<ViewRequest>) {
        let model = view.model();
        let diagram = view.diagram();
        let colors = theme::palette(ui);
        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ROW_HEIGHT));
        let response = ui.interact(rect, view.id.with(row.key()), Sense::click());
        let (is_selected, depth) = match row {
            OutlineRow::Graph(graph) => (graph == diagram.graph, 1),
            OutlineRow::Part { part, depth } => (view.selection.part == Some(part), depth + 1),
            OutlineRow::Signature(index) => (is_the_one_shown(diagram, index), 1),
            OutlineRow::Heading { .. } => (false, 0),
        };
        widgets::paint_highlight(ui, &response, is_selected);
        let line = rect
            .shrink2(vec2(space::M, 0.0))
            .with_min_x(rect.left() + space::XS + INDENT * depth.saturating_sub(1) as f32);
        let (start, title, note) = match row {
            OutlineRow::Heading { section, count, is_open } => {
                (paint_icon(ui, line, chevron(is_open)), section.title().to_owned(), grouped(count))
            }
            OutlineRow::Graph(graph) => {
                (paint_icon(ui, line, Icon::Graph), graph_title(model, graph), grouped(model[graph].nodes.len()))
            }
            OutlineRow::Signature(index) => {
                (paint_icon(ui, line, Icon::Target), model.signatures[index].name.to_string(), String::new())
            }
            OutlineRow::Part { part: Part::Group(index), .. } => {
                let group = &diagram.groups[index];
                let icon = chevron(self.open.contains(&index));
                (paint_icon(ui, line, icon), group.name.to_string(), grouped(group.size as usize))
            }
            OutlineRow::Part { part: Part::Item(item), .. } => match diagram.items[item as usize] {
                Subject::Node(node) => {
                    let operator = &model[node].op;
                    let note = node_note(diagram, item, node);
                    (
                        paint_swatch(ui, line, catalogue::category(operator)),
                        operator_title(&model[node]).to_owned(),
                        note.to_owned(),
                    )
                }
                Subject::Input(value)
                | Subject::Output(value)
                | Subject::Stored(value)
                | Subject::Captured(value)
                | Subject::Missing(value) => {
                    let title = Card::of_item(diagram, item, view.navigator.preferences.style).title;
                    (paint_swatch(ui, line, Category::Input), title.to_string(), model[value].ty.to_string())
                }
            },
        };
        response.widget_info(|| WidgetInfo::selected(WidgetType::SelectableLabel, true, is_selected, &title));
        let (font, ink) = if depth == 0 { (theme::semibold(12.0), colors.muted) } else { (theme::body(), colors.text) };
        let line = line.with_min_x(start);
        let reserved = match row {
            // A module's name says more than the end of its operator's.
            OutlineRow::Part { part: Part::Item(item), .. } if diagram.items[item as usize].node().is_some() => {
                note_width(ui, &note).min(line.width() / 2.5)
            }
            OutlineRow::Part { part: Part::Item(_), .. } => 0.0,
            _ => note_width(ui, &note),
        };
        let room = line.with_max_x(line.right() - reserved);
        // The names of functions and scopes often differ only at their ends.
        let is_item = matches!(row, OutlineRow::Part { part: Part::Item(_), .. });
        let shown = elide(&title, if is_item { 200 } else { (room.width() / LETTER_WIDTH) as usize });
        let taken = paint_line(ui, room, Align2::LEFT_CENTER, &shown, font, ink).rect;
        let rest = line.with_min_x(taken.right() + space::M);
        let note_end = widgets::end_that_fits(ui, &note, &theme::small(), rest.width());
        paint_line(ui, rest, Align2::RIGHT_CENTER, &note_end, theme::small(), colors.faint);
        let response = response.on_hover_text(elide(format!("{title}  {note}").trim_end(), 200).as_str());
        if response.clicked() {
            self.click_row(view, row, &response, start, requests);
        }
    }

    fn click_row(
        &mut self,
        view: ViewContext<'_>,
        row: OutlineRow,
        response: &Response,
        text_start: f32,
        requests: &mut Vec<ViewRequest>,
    ) {
        match row {
            OutlineRow::Heading { section, .. } => flip(&mut self.flipped, section),
            OutlineRow::Graph(graph) => requests.push(ViewRequest::ShowGraph(graph)),
            OutlineRow::Signature(index) => {
                let signature = &view.model().signatures[index];
                let entry = Entry { graph: signature.graph, signature: Some(index) };
                requests.push(ViewRequest::Report(GraphEvent::ChooseEntry(entry)));
                requests.push(match signature.inputs.first().or(signature.outputs.first()) {
                    Some(&(_, value)) => ViewRequest::Reveal(Target::Value(value)),
                    None => ViewRequest::ShowGraph(signature.graph),
                });
            }
            OutlineRow::Part { part: Part::Group(group), .. } => {
                let on_chevron = response.interact_pointer_pos().is_some_and(|pos| pos.x < text_start);
                if on_chevron || view.selection.part == Some(Part::Group(group)) || !self.open.contains(&group) {
                    flip(&mut self.open, group);
                }
                if !on_chevron {
                    requests.push(ViewRequest::FitGroup(group));
                }
            }
            OutlineRow::Part { part: Part::Item(item), .. } => requests.push(ViewRequest::RevealItem(item)),
        }
        self.rows.clear();
        response.ctx.request_repaint();
    }
}

/// Whether the canvas shows this signature's graph, among others that it could show.
fn is_the_one_shown(Diagram { model, graph, .. }: &Diagram, signature: usize) -> bool {
    model.signatures.len() > 1
        && model.signatures[signature].graph == *graph
        && model[*graph].kind == GraphKind::Function
}

fn top_level_rows(diagram: &Diagram, wanted: fn(&Subject) -> bool) -> Vec<OutlineRow> {
    let found = diagram.groups.members(ROOT).iter().filter(|&&item| wanted(&diagram.items[item as usize]));
    found.map(|&item| OutlineRow::Part { part: Part::Item(item), depth: 0 }).collect()
}

/// The nodes and groups directly in `group`, each with its depth, in the order for a stack.
fn contents_last_first(diagram: &Diagram, group: u32) -> Vec<(Part, u32)> {
    let groups = &diagram.groups;
    let nodes = groups.members(group).iter().filter(|&&item| matches!(diagram.items[item as usize], Subject::Node(_)));
    let mut parts: Vec<(u32, Part)> = nodes.map(|&item| (item, Part::Item(item))).collect();
    for child in groups.children(group) {
        if let Some(first) = groups.items_within(child).next() {
            parts.push((first, Part::Group(child)));
        }
    }
    parts.sort_by_key(|&(first, _)| first);
    parts.into_iter().rev().map(|(_, part)| (part, groups[group].depth)).collect()
}

/// The part of a node's name to show beside its operator. A scope that is not drawn as a group says most.
fn node_note(diagram: &Diagram, item: u32, node: NodeId) -> &str {
    let model = &diagram.model;
    let group = &diagram.groups[diagram.groups.of_item[item as usize]];
    let hierarchy = model.hierarchy();
    if let Some((module, around)) = hierarchy.scope_of(node).zip(group.module) {
        let path = &hierarchy[module].path;
        return path.strip_prefix(hierarchy[around].path.as_str()).unwrap_or(path).trim_start_matches('.');
    }
    let mut parts = model.short_name(node).rsplit('/');
    let leaf = parts.next().unwrap_or_default();
    match parts.next() {
        Some(scope) if !group.name.ends_with(scope) => scope,
        _ if leaf == model[node].op.spelling => "",
        _ => leaf,
    }
}

impl Section {
    fn title(self) -> &'static str {
        match self {
            Section::Graphs => "Graphs",
            Section::Signatures => "Signatures",
            Section::Inputs => "Inputs",
            Section::Outputs => "Outputs",
            Section::Operations => "Operations",
        }
    }
}
