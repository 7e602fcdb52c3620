//! The search field and the list of its hits.

use eframe::egui::text::{CCursor, CCursorRange};
use eframe::egui::{
    Align2, Key, Margin, Modifiers, Popup, PopupCloseBehavior, Rect, ScrollArea, Sense, TextEdit, Ui, vec2,
};

use super::chrome::graph_title;
use super::finder::{self, Hit};
use super::outline::paint_swatch;
use super::{GraphView, Target};
use crate::app::icons::Icon;
use crate::app::task::Task;
use crate::app::theme::{self, space};
use crate::app::widgets::{self, paint_line};
use crate::layout::elide;
use tensorscope_core::model::catalogue::{self, Category};
use tensorscope_core::tensor::text::grouped;

/// A field of this width holds the whole hint.
const WIDE_FIELD: f32 = 150.0;
const LIST_WIDTH: f32 = 440.0;
const HIT_HEIGHT: f32 = 38.0;
const VISIBLE_HITS: usize = 9;

#[derive(Default)]
pub struct State {
    query: String,
    task: Option<Task<Vec<Hit>>>,
    pub hits: Vec<Hit>,
    /// The hit that is marked in the list.
    cursor: usize,
    /// Whether the hit at the cursor has been shown, so that the next step goes past it.
    has_visited: bool,
    /// Enter was pressed before the hits were known.
    goes_when_found: bool,
    is_list_open: bool,
    pub wants_focus: bool,
}

impl State {
    pub fn is_active(&self) -> bool {
        !self.query.is_empty()
    }
}

impl GraphView {
    /// A text field, with its hits in a popup.
    pub fn show_search(&mut self, ui: &mut Ui, width: f32) {
        self.poll_search();
        let id = self.id.with("search");
        if std::mem::take(&mut self.search.wants_focus) {
            ui.memory_mut(|memory| memory.request_focus(id));
            let mut state = TextEdit::load_state(ui.ctx(), id).unwrap_or_default();
            let all = CCursorRange::two(CCursor::new(0), CCursor::new(self.search.query.chars().count()));
            state.cursor.set_char_range(Some(all));
            state.store(ui.ctx(), id);
        }
        let has_focus = ui.memory(|memory| memory.has_focus(id));
        let pressed = |key: Key| has_focus && ui.input_mut(|input| input.consume_key(Modifiers::NONE, key));
        let step = isize::from(pressed(Key::ArrowDown)) - isize::from(pressed(Key::ArrowUp));
        self.search.cursor =
            self.search.cursor.saturating_add_signed(step).min(self.search.hits.len().saturating_sub(1));

        let margin = Margin { left: 24, right: 6, top: 4, bottom: 4 };
        let hint = if width < WIDE_FIELD { "Search" } else { "Search the graph" };
        let field =
            ui.add(widgets::text_field(&mut self.search.query, hint).margin(margin).id(id).desired_width(width));
        let icon = Rect::from_center_size(field.rect.left_center() + vec2(13.0, 0.0), vec2(13.0, 13.0));
        Icon::Search.paint(ui.painter(), icon, theme::palette(ui).faint);
        if field.changed() {
            self.start_search(ui);
        }
        if field.lost_focus() && ui.input_mut(|input| input.consume_key(Modifiers::NONE, Key::Enter)) {
            self.search.goes_when_found = self.search.task.is_some();
            self.search.is_list_open = false;
            if !self.search.goes_when_found {
                self.visit_hit(self.search.cursor);
            }
        }
        self.search.is_list_open |= field.has_focus();
        let list = Popup::from_response(&field)
            .open(self.search.is_list_open)
            .close_behavior(PopupCloseBehavior::IgnoreClicks);
        let list = list.gap(space::S).width(LIST_WIDTH).show(|ui| self.show_hits(ui, step != 0 || field.changed()));
        let is_in_use = list.is_some_and(|list| list.response.contains_pointer())
            && !ui.input(|input| input.key_pressed(Key::Escape));
        self.search.is_list_open &= field.has_focus() || is_in_use;
    }

    fn start_search(&mut self, ui: &Ui) {
        let (model, query, near) = (self.model.clone(), self.search.query.clone(), self.graph());
        self.search.cursor = 0;
        if query.trim().is_empty() {
            (self.search.task, self.search.hits, self.marks) = (None, Vec::new(), None);
        } else {
            self.search.task = Some(Task::spawn(ui.ctx(), move |job| finder::find(&model, &query, near, job)));
        }
    }

    pub(super) fn poll_search(&mut self) {
        let Some(outcome) = Task::take_finished(&mut self.search.task) else { return };
        self.failure = outcome.as_ref().err().map(|error| format!("The search failed: {error:#}"));
        (self.search.hits, self.search.cursor, self.search.has_visited) = (outcome.unwrap_or_default(), 0, false);
        self.marks = None;
        self.wake();
        if std::mem::take(&mut self.search.goes_when_found) {
            self.visit_hit(0);
        }
    }

    pub(super) fn clear_search(&mut self) {
        (self.search, self.marks) = (State::default(), None);
    }

    pub(super) fn step_hit(&mut self, forward: bool) {
        let count = self.search.hits.len();
        let step = if forward { usize::from(self.search.has_visited) } else { count - 1 };
        self.visit_hit((self.search.cursor + step) % count);
    }

    fn visit_hit(&mut self, index: usize) {
        if let Some(target) = self.search.hits.get(index).map(|hit| hit.target) {
            (self.search.cursor, self.search.has_visited) = (index, true);
            self.reveal_chosen(target);
        }
    }

    fn show_hits(&mut self, ui: &mut Ui, follows_cursor: bool) {
        ui.set_width(LIST_WIDTH);
        let count = self.search.hits.len();
        let status = match count {
            _ if self.search.query.trim().is_empty() => finder::HINT.to_owned(),
            0 if self.search.task.is_some() => "Searching…".to_owned(),
            0 => "Nothing matches".to_owned(),
            _ => format!("{} of {}", grouped(self.search.cursor + 1), grouped(count)),
        };
        ui.label(widgets::muted(ui, status).font(theme::small()));
        ui.spacing_mut().item_spacing.y = 0.0;
        let height = HIT_HEIGHT * count.min(VISIBLE_HITS) as f32;
        let mut list = ScrollArea::vertical().min_scrolled_height(height).max_height(height);
        if follows_cursor {
            list = list.vertical_scroll_offset(HIT_HEIGHT * self.search.cursor.saturating_sub(VISIBLE_HITS / 2) as f32);
        }
        let clicked =
            list.show_rows(ui, HIT_HEIGHT, count, |ui, rows| rows.filter(|&index| self.show_hit(ui, index)).last());
        if let Some(index) = clicked.inner {
            self.visit_hit(index);
            self.search.is_list_open = false;
        }
    }

    /// Says whether it was clicked.
    fn show_hit(&self, ui: &mut Ui, index: usize) -> bool {
        let (model, hit, colors) = (&*self.model, &self.search.hits[index], theme::palette(ui));
        let (title, name, category, graph) = match hit.target {
            Target::Node(node) => {
                let node = &model[node];
                (node.op.spelling.as_str(), node.scoped_name(), catalogue::category(&node.op), node.graph)
            }
            Target::Value(value) if model[value].stored().is_some() => {
                ("Constant", &model[value].name, Category::Constant, model[value].graph)
            }
            Target::Value(value) => ("Input", &model[value].name, Category::Input, model[value].graph),
        };
        let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), HIT_HEIGHT), Sense::click());
        widgets::paint_highlight(ui, &response, index == self.search.cursor);
        let (upper, lower) = rect.shrink2(vec2(space::M, space::XS)).split_top_bottom_at_fraction(0.5);
        let upper = upper.with_min_x(paint_swatch(ui, upper, category));
        let graph = model.unwrapped_graph(graph);
        let elsewhere = (graph != self.graph()).then(|| format!("in {}", graph_title(model, graph)));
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
