//! The Compare pane.

use eframe::egui::Ui;

use super::action::Action;
use super::graph_view::Overlay;
use super::viewer::Subject;
use super::widgets;
use super::window::Window;
use crate::job::Job;

#[derive(Default)]
pub struct Comparison {
    pub wanted: bool,
}

impl Comparison {
    pub fn clear(&mut self) {}
    pub fn renew(&mut self) {}
    pub fn has_fault(&self) -> bool {
        false
    }
    pub fn job(&self) -> Option<&Job> {
        None
    }
    pub fn paint(&self, _side: usize, _overlay: &mut Overlay) {}
}

impl Window {
    pub fn poll_comparison(&mut self) {}
    pub fn go_to_first_fault(&mut self) {}
    pub fn link_selection(&mut self) {}
    pub fn selected_difference(&self) -> Option<[Subject; 2]> {
        None
    }
    pub fn show_comparison(&mut self, ui: &mut Ui, _actions: &mut Vec<Action>) {
        widgets::empty_state(ui, "Nothing to compare", "Open a source model and its conversion.");
    }
}
