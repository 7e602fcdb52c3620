//! The search field and the list of its hits.

use eframe::egui::{Align2, Key, Margin, Modifiers, Popup, PopupCloseBehavior, Rect, ScrollArea, Sense, Ui, vec2};

use super::context::{ViewContext, ViewRequest, graph_title};
use super::finder::{self, SearchHit};
use super::interface::Target;
use crate::app::icons::Icon;
use crate::app::task::Task;
use crate::app::theme::{self, space};
use crate::app::widgets::{self, paint_line, paint_swatch};
use crate::layout::{elide, operator_title};
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::tensor::text::grouped;

/// A field of this width holds the whole hint.
const WIDE_FIELD: f32 = 150.0;
const LIST_WIDTH: f32 = 440.0;
const HIT_HEIGHT: f32 = 38.0;
const VISIBLE_HITS: usize = 9;

#[derive(Default)]
pub struct SearchBox {
    query: String,
    task: Option<Task<Vec<SearchHit>>>,
    pub hits: Vec<SearchHit>,
    /// The hit that is marked in the list.
    cursor: usize,
    /// Whether the hit at the cursor has been shown, so that the next step goes past it.
    has_visited: bool,
    /// Enter was pressed before the hits were known.
    goes_when_found: bool,
    is_list_open: bool,
    pub wants_focus: bool,
}

impl SearchBox {
    pub fn has_query(&self) -> bool {
        !self.query.is_empty()
    }

    pub fn show(&mut self, ui: &mut Ui, width: f32, view: ViewContext<'_>, requests: &mut Vec<ViewRequest>) {
        let id = view.id.with("search");
        if std::mem::take(&mut self.wants_focus) {
            widgets::focus_with_all_selected(ui, id, &self.query);
        }
        let has_focus = ui.memory(|memory| memory.has_focus(id));
        let pressed = |key: Key| has_focus && ui.input_mut(|input| input.consume_key(Modifiers::NONE, key));
        let step = isize::from(pressed(Key::ArrowDown)) - isize::from(pressed(Key::ArrowUp));
        self.cursor = self.cursor.saturating_add_signed(step).min(self.hits.len().saturating_sub(1));

        let margin = Margin { left: 24, right: 6, top: 4, bottom: 4 };
        let hint = if width < WIDE_FIELD { "Search" } else { "Search the graph" };
        let field = ui.add(widgets::text_field(&mut self.query, hint).margin(margin).id(id).desired_width(width));
        let icon = Rect::from_center_size(field.rect.left_center() + vec2(13.0, 0.0), vec2(13.0, 13.0));
        Icon::Search.paint(ui.painter(), icon, theme::palette(ui).faint);
        if field.changed() {
            self.start_search(ui, view, requests);
        }
        if field.lost_focus() && ui.input_mut(|input| input.consume_key(Modifiers::NONE, Key::Enter)) {
            self.goes_when_found = self.task.is_some();
            self.is_list_open = false;
            if !self.goes_when_found {
                requests.extend(self.visit(self.cursor).map(ViewRequest::Reveal));
            }
        }
        self.is_list_open |= field.has_focus();
        let list =
            Popup::from_response(&field).open(self.is_list_open).close_behavior(PopupCloseBehavior::IgnoreClicks);
        let list = list
            .gap(space::S)
            .width(LIST_WIDTH)
            .show(|ui| self.show_hits(ui, view, step != 0 || field.changed(), requests));
        let is_in_use = list.is_some_and(|list| list.response.contains_pointer())
            && !ui.input(|input| input.key_pressed(Key::Escape));
        self.is_list_open &= field.has_focus() || is_in_use;
    }

    fn start_search(&mut self, ui: &Ui, view: ViewContext<'_>, requests: &mut Vec<ViewRequest>) {
        self.cursor = 0;
        if self.query.trim().is_empty() {
            self.task = None;
            self.hits.clear();
            requests.push(ViewRequest::HitsChanged);
            return;
        }
        let model = view.model().clone();
        let query = self.query.clone();
        let near = view.diagram().graph;
        self.task = Some(Task::spawn(ui.ctx(), move |job| finder::find(&model, &query, near, job)));
    }

    pub fn poll(&mut self, requests: &mut Vec<ViewRequest>) {
        let Some(outcome) = Task::take_finished(&mut self.task) else { return };
        let failure = outcome.as_ref().err().map(|error| format!("The search failed: {error:#}"));
        requests.extend([ViewRequest::SetFailure(failure), ViewRequest::HitsChanged]);
        self.hits = outcome.unwrap_or_default();
        self.cursor = 0;
        self.has_visited = false;
        if std::mem::take(&mut self.goes_when_found) {
            requests.extend(self.visit(0).map(ViewRequest::Reveal));
        }
    }

    /// Goes to the next or the previous hit, around the ends.
    pub fn step(&mut self, forward: bool) -> Option<Target> {
        let count = self.hits.len();
        let step = if forward { usize::from(self.has_visited) } else { count.checked_sub(1)? };
        self.visit((self.cursor + step).checked_rem(count)?)
    }

    fn visit(&mut self, index: usize) -> Option<Target> {
        let target = self.hits.get(index)?.target;
        self.cursor = index;
        self.has_visited = true;
        Some(target)
    }

    fn show_hits(&mut self, ui: &mut Ui, view: ViewContext<'_>, follows_cursor: bool, requests: &mut Vec<ViewRequest>) {
        ui.set_width(LIST_WIDTH);
        let count = self.hits.len();
        let status = if self.query.trim().is_empty() {
            finder::HINT.to_owned()
        } else if count > 0 {
            format!("{} of {}", grouped(self.cursor + 1), grouped(count))
        } else if self.task.is_some() {
            "Searching…".to_owned()
        } else {
            "Nothing matches".to_owned()
        };
        ui.label(widgets::muted(ui, status).font(theme::small()));
        ui.spacing_mut().item_spacing.y = 0.0;
        let height = HIT_HEIGHT * count.min(VISIBLE_HITS) as f32;
        let mut list = ScrollArea::vertical().min_scrolled_height(height).max_height(height);
        if follows_cursor {
            list = list.vertical_scroll_offset(HIT_HEIGHT * self.cursor.saturating_sub(VISIBLE_HITS / 2) as f32);
        }
        list.show_rows(ui, HIT_HEIGHT, count, |ui, rows| {
            for index in rows {
                if self.show_hit(ui, view, index) {
                    requests.extend(self.visit(index).map(ViewRequest::Reveal));
                    self.is_list_open = false;
                }
            }
        });
    }

    /// Says whether it was clicked.
    fn show_hit(&self, ui: &mut Ui, view: ViewContext<'_>, index: usize) -> bool {
        let model = view.model();
        let hit = &self.hits[index];
        let colors = theme::palette(ui);
        let (title, name, category, graph) = match hit.target {
            Target::Node(id) => {
                let node = &model[id];
                (operator_title(node), model.short_name(id), catalogue::category(&node.op), node.graph)
            }
            Target::Value(value) if model[value].stored().is_some() => {
                ("Constant", model.short_name(value), Category::Constant, model[value].graph)
            }
            Target::Value(value) => ("Input", model.short_name(value), Category::Input, model[value].graph),
        };
        let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), HIT_HEIGHT), Sense::click());
        widgets::paint_highlight(ui, &response, index == self.cursor);
        let (upper, lower) = rect.shrink2(vec2(space::M, space::XS)).split_top_bottom_at_fraction(0.5);
        let upper = upper.with_min_x(paint_swatch(ui, upper, category));
        let graph = model.unwrapped_graph(graph);
        let elsewhere = (graph != view.diagram().graph).then(|| format!("in {}", graph_title(model, graph)));
        let note = hit.reason.as_ref().map(ToString::to_string).or(elsewhere).unwrap_or_default();
        let taken = paint_line(ui, upper, Align2::LEFT_CENTER, title, theme::semibold(12.5), colors.text).rect;
        paint_line(
            ui,
            upper.with_min_x(taken.right() + space::L),
            Align2::RIGHT_CENTER,
            &note,
            theme::small(),
            colors.muted,
        );
        paint_line(
            ui,
            lower.with_min_x(upper.left()),
            Align2::LEFT_CENTER,
            &elide(name, 66),
            theme::small(),
            colors.muted,
        );
        response.clicked()
    }
}
