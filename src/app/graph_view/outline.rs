//! The outline: a model's graphs, and the inputs, outputs, groups and nodes of the one on the canvas.

use std::ops::Range;
use std::sync::Arc;

use eframe::egui::{Align2, Rect, Response, ScrollArea, Sense, Ui, Vec2, WidgetInfo, WidgetType, pos2, vec2};
use rustc_hash::FxHashSet;

use super::chrome::graph_title;
use super::{Command, GraphView, Target};
use crate::app::icons::Icon;
use crate::app::keyboard;
use crate::app::theme::{self, space};
use crate::app::widgets::{self, paint_line};
use crate::layout::{Card, Diagram, Part, ROOT, Subject, elide};
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::model::{GraphId, GraphKind};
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
enum Row {
    Heading { section: Section, count: usize, is_open: bool },
    Graph(GraphId),
    Signature(usize),
    Part { part: Part, depth: u32 },
}

impl Row {
    /// Stays the same while the list scrolls and sections open, so that the row keeps the keyboard's focus.
    fn key(self) -> Row {
        match self {
            Row::Heading { section, .. } => Row::Heading { section, count: 0, is_open: false },
            row => row,
        }
    }
}

#[derive(Default)]
pub struct State {
    /// The diagram that `rows` and `open` are about.
    diagram: Option<Arc<Diagram>>,
    /// Empty when they must be listed again.
    rows: Vec<Row>,
    open: FxHashSet<u32>,
    /// The sections that the user has opened or closed.
    flipped: FxHashSet<Section>,
    /// The selection that the list has been scrolled to.
    followed: Option<Part>,
    on_screen: Range<usize>,
}

/// A category's colour at the left of `rect`. Gives where text may begin.
pub fn paint_swatch(ui: &Ui, rect: Rect, category: Category) -> f32 {
    let color = theme::category_color(ui, category);
    ui.painter().rect_filled(
        Rect::from_center_size(pos2(rect.left() + 7.0, rect.center().y), Vec2::splat(8.0)),
        2.0,
        color,
    );
    rect.left() + 18.0
}

fn paint_icon(ui: &Ui, rect: Rect, icon: Icon) -> f32 {
    let place = Rect::from_center_size(pos2(rect.left() + 7.0, rect.center().y), Vec2::splat(13.0));
    icon.paint(ui.painter(), place, theme::palette(ui).muted);
    rect.left() + 18.0
}

fn chevron(is_open: bool) -> Icon {
    if is_open { Icon::ChevronDown } else { Icon::ChevronRight }
}

fn flip<T: std::hash::Hash + Eq>(set: &mut FxHashSet<T>, member: T) {
    if !set.remove(&member) {
        set.insert(member);
    }
}

impl GraphView {
    pub fn show_outline(&mut self, ui: &mut Ui) {
        let diagram = self.scene().diagram.clone();
        if !self.outline.diagram.as_ref().is_some_and(|listed| Arc::ptr_eq(listed, &diagram)) {
            let flipped = std::mem::take(&mut self.outline.flipped);
            self.outline = State { diagram: Some(diagram.clone()), flipped, ..State::default() };
        }
        let newly_selected = self.focus.filter(|_| self.outline.followed != self.focus);
        self.outline.followed = self.focus;
        if let Some(part) = newly_selected {
            let around = match part {
                Part::Item(item) => diagram.groups.of_item[item as usize],
                Part::Group(group) => diagram.groups[group].parent,
            };
            if diagram.groups.ancestry(around).filter(|&group| self.outline.open.insert(group)).count() > 0 {
                self.outline.rows.clear();
            }
        }
        if self.outline.rows.is_empty() {
            self.outline.rows = self.list_rows(&diagram);
        }
        let mut list = ScrollArea::vertical().id_salt(self.id.with("outline")).auto_shrink(false);
        let is_selected = |row: &Row| matches!(*row, Row::Part { part, .. } if Some(part) == newly_selected);
        let position = newly_selected.and_then(|_| self.outline.rows.iter().position(is_selected));
        if let Some(position) = position.filter(|position| !self.outline.on_screen.contains(position)) {
            list = list.vertical_scroll_offset((position as f32 * ROW_HEIGHT - ui.available_height() / 2.0).max(0.0));
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        list.show_rows(ui, ROW_HEIGHT, self.outline.rows.len(), |ui, range| {
            self.outline.on_screen = range.start..range.end.saturating_sub(2);
            // A click empties the list.
            let rows = self.outline.rows[range].to_vec();
            keyboard::following_focus(ui, &mut |ui| rows.iter().for_each(|&row| self.show_row(ui, &diagram, row)));
        });
    }

    fn list_rows(&self, diagram: &Diagram) -> Vec<Row> {
        let (model, groups) = (&self.model, &diagram.groups);
        let graphs: Vec<Row> =
            model.graph_ids().filter(|&id| model[id].kind != GraphKind::Region).map(Row::Graph).collect();
        let items = |wanted: fn(&Subject) -> bool| {
            let found = groups.members(ROOT).iter().filter(|&&item| wanted(&diagram.items[item as usize]));
            found.map(|&item| Row::Part { part: Part::Item(item), depth: 0 }).collect::<Vec<_>>()
        };
        let sections = [
            (Section::Signatures, (0..model.signatures.len()).map(Row::Signature).collect()),
            (Section::Graphs, if graphs.len() > 1 { graphs } else { Vec::new() }),
            (Section::Inputs, items(|item| matches!(item, Subject::Input(_) | Subject::Captured(_)))),
            (Section::Outputs, items(|item| matches!(item, Subject::Output(_)))),
        ];
        let mut rows = Vec::new();
        for (section, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
            let is_open = (entries.len() <= LONG_SECTION) != self.outline.flipped.contains(&section);
            rows.push(Row::Heading { section, count: entries.len(), is_open });
            rows.extend(entries.into_iter().filter(|_| is_open));
        }
        let is_node = |item: u32| matches!(diagram.items[item as usize], Subject::Node(_));
        let count = (0..diagram.items.len() as u32).filter(|&item| is_node(item)).count();
        let is_open = !self.outline.flipped.contains(&Section::Operations);
        rows.push(Row::Heading { section: Section::Operations, count, is_open });

        let contents = |group: u32| {
            let members =
                groups.members(group).iter().filter(|&&item| is_node(item)).map(|&item| (item, Part::Item(item)));
            let inner = groups
                .children(group)
                .filter_map(|child| Some((groups.items_within(child).next()?, Part::Group(child))));
            let mut parts: Vec<(u32, Part)> = members.chain(inner).collect();
            parts.sort_by_key(|&(first, _)| first);
            parts.into_iter().rev().map(move |(_, part)| (part, groups[group].depth))
        };
        let mut pending: Vec<(Part, u32)> = if is_open { contents(ROOT).collect() } else { Vec::new() };
        while let Some((part, depth)) = pending.pop() {
            rows.push(Row::Part { part, depth });
            if let Part::Group(group) = part
                && self.outline.open.contains(&group)
            {
                pending.extend(contents(group));
            }
        }
        rows
    }

    fn show_row(&mut self, ui: &mut Ui, diagram: &Diagram, row: Row) {
        let (model, colors) = (self.model.clone(), theme::palette(ui));
        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), ROW_HEIGHT));
        let response = ui.interact(rect, self.id.with(row.key()), Sense::click());
        let (is_selected, depth) = match row {
            Row::Graph(graph) => (graph == self.graph(), 1),
            Row::Part { part, depth } => (self.focus == Some(part), depth + 1),
            Row::Signature(_) => (false, 1),
            Row::Heading { .. } => (false, 0),
        };
        widgets::paint_highlight(ui, &response, is_selected);
        let line = rect
            .shrink2(vec2(space::M, 0.0))
            .with_min_x(rect.left() + space::XS + INDENT * depth.saturating_sub(1) as f32);
        let (start, title, note) = match row {
            Row::Heading { section, count, is_open } => {
                (paint_icon(ui, line, chevron(is_open)), section.title().to_owned(), grouped(count))
            }
            Row::Graph(graph) => {
                (paint_icon(ui, line, Icon::Graph), graph_title(&model, graph), grouped(model[graph].nodes.len()))
            }
            Row::Signature(index) => {
                (paint_icon(ui, line, Icon::Target), model.signatures[index].name.to_string(), String::new())
            }
            Row::Part { part: Part::Group(index), .. } => {
                let (group, icon) = (&diagram.groups[index], chevron(self.outline.open.contains(&index)));
                (paint_icon(ui, line, icon), group.name.to_string(), grouped(group.size as usize))
            }
            Row::Part { part: Part::Item(item), .. } => match diagram.items[item as usize] {
                Subject::Node(node) => {
                    // A scope that is not drawn as a group says more than the last part of the name.
                    let path = model[node]
                        .scoped_name()
                        .split(';')
                        .next()
                        .filter(|_| depth == 1)
                        .unwrap_or(model.short_name(node));
                    let (mut parts, operator) = (path.rsplit('/'), &model[node].op);
                    let (leaf, groups) = (parts.next().unwrap_or_default(), &diagram.groups);
                    let note =
                        parts.next().filter(|scope| !groups[groups.of_item[item as usize]].name.ends_with(scope));
                    let note = note.unwrap_or(if leaf == operator.spelling { "" } else { leaf });
                    (
                        paint_swatch(ui, line, catalogue::category(operator)),
                        operator.spelling.to_string(),
                        note.to_owned(),
                    )
                }
                Subject::Input(value)
                | Subject::Output(value)
                | Subject::Stored(value)
                | Subject::Captured(value)
                | Subject::Missing(value) => {
                    let title = Card::of_item(diagram, item, self.preferences.style).title;
                    (paint_swatch(ui, line, Category::Input), title.to_string(), model[value].ty.to_string())
                }
            },
        };
        response.widget_info(|| WidgetInfo::selected(WidgetType::SelectableLabel, true, is_selected, &title));
        let (font, ink) = if depth == 0 { (theme::semibold(12.0), colors.muted) } else { (theme::body(), colors.text) };
        let is_count = !matches!(row, Row::Part { part: Part::Item(_), .. });
        let room = Rect::from_x_y_ranges(start..=line.right() - if is_count { 34.0 } else { 0.0 }, line.y_range());
        // The names of functions and scopes often differ only at their ends.
        let shown = elide(&title, if is_count { (room.width() / LETTER_WIDTH) as usize } else { 200 });
        let taken = paint_line(ui, room, Align2::LEFT_CENTER, &shown, font, ink).rect;
        paint_line(
            ui,
            line.with_min_x(taken.right() + space::M),
            Align2::RIGHT_CENTER,
            &note,
            theme::small(),
            colors.faint,
        );
        let response = response.on_hover_text(elide(format!("{title}  {note}").trim_end(), 200).as_str());
        if response.clicked() {
            self.click_row(row, &response, start);
        }
    }

    fn click_row(&mut self, row: Row, response: &Response, text_start: f32) {
        match row {
            Row::Heading { section, .. } => flip(&mut self.outline.flipped, section),
            Row::Graph(graph) => self.show_graph(graph),
            Row::Signature(index) => {
                let signature = &self.model.signatures[index];
                match signature.inputs.first().or(signature.outputs.first()) {
                    Some(&(_, value)) => self.reveal_chosen(Target::Value(value)),
                    None => self.show_graph(signature.graph),
                }
            }
            Row::Part { part: Part::Group(group), .. } => {
                let on_chevron = response.interact_pointer_pos().is_some_and(|pos| pos.x < text_start);
                if on_chevron || self.focus == Some(Part::Group(group)) || !self.outline.open.contains(&group) {
                    flip(&mut self.outline.open, group);
                }
                if !on_chevron {
                    self.choose_part(Part::Group(group));
                    self.apply(Command::FitSelection);
                }
            }
            Row::Part { part: Part::Item(item), .. } => {
                self.reveal_chosen(self.target_of(item));
                if let Subject::Output(_) = self.scene().diagram.items[item as usize] {
                    self.focus = Some(Part::Item(item));
                }
            }
        }
        self.outline.rows.clear();
        self.wake();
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
