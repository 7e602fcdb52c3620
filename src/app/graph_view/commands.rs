//! Carries out what menus, keys and the view's own parts ask for.

use eframe::egui::Pos2;

use super::GraphView;
use super::camera::{Camera, READABLE_ZOOM};
use super::camera_goal::CameraGoal;
use super::context::ViewRequest;
use super::interface::{GraphEvent, Preferences, Target, ViewCommand};
use super::marks::DependencyTrace;
use super::selection::{Selection, target_of};
use super::walk;
use crate::layout::{Direction, Part, Point, ROOT, Rect, Subject, point};

const ZOOM_STEP: f64 = 1.4;
/// A neighbourhood reaches this many edges each way.
const NEIGHBOURHOOD_STEPS: usize = 3;

impl GraphView {
    pub fn apply(&mut self, command: ViewCommand) {
        if !self.is_enabled(command) {
            return;
        }
        self.wake();
        let camera = self.viewport.destination();
        match command {
            ViewCommand::Fit => self.viewport.fly(self.viewport.fitting(self.scene().bounds)),
            ViewCommand::FitSelection => self.fit_selection(),
            ViewCommand::ZoomIn => self.viewport.fly(Camera { zoom: camera.zoom * ZOOM_STEP, ..camera }),
            ViewCommand::ZoomOut => self.viewport.fly(Camera { zoom: camera.zoom / ZOOM_STEP, ..camera }),
            ViewCommand::ActualSize => self.viewport.fly(Camera { zoom: 1.0, ..camera }),
            ViewCommand::Back => self.navigator.go_back(camera),
            ViewCommand::Forward => self.navigator.go_forward(camera),
            ViewCommand::Enter => {
                if let Some(Part::Group(group)) = self.selection.part {
                    self.toggle_group(group, None);
                } else if let Some(body) = self.context().selected_body() {
                    self.navigator.enter(body, camera);
                }
            }
            ViewCommand::Leave => match self.context().group_to_close() {
                Some(group) => {
                    self.choose_part(Part::Group(group));
                    self.toggle_group(group, None);
                }
                None => self.navigator.return_to(self.navigator.trail().len() - 2, camera),
            },
            ViewCommand::ExpandAll => self.navigator.rearrange(self.staying(), |shown| shown.open.fill(true)),
            ViewCommand::CollapseAll => self.navigator.rearrange(self.staying(), |shown| shown.open.fill(false)),
            ViewCommand::ToggleDirection => self.change_preferences(|preferences| {
                preferences.style.direction = match preferences.style.direction {
                    Direction::Down => Direction::Right,
                    Direction::Right => Direction::Down,
                };
            }),
            ViewCommand::ToggleGroups => self.change_preferences(|preferences| preferences.style.groups ^= true),
            ViewCommand::ToggleFolding => self.change_preferences(|preferences| preferences.folding ^= true),
            ViewCommand::ToggleNames => self.change_preferences(|preferences| preferences.style.names ^= true),
            ViewCommand::ToggleAttributes => {
                self.change_preferences(|preferences| preferences.style.attributes ^= true)
            }
            ViewCommand::ToggleEdgeLabels => {
                self.change_preferences(|preferences| preferences.style.edge_labels ^= true)
            }
            ViewCommand::ToggleMinimap => self.change_preferences(|preferences| preferences.minimap ^= true),
            ViewCommand::ToggleWheelZoom => self.change_preferences(|preferences| preferences.wheel_zooms ^= true),
            ViewCommand::Find => self.search.wants_focus = true,
            ViewCommand::NextHit | ViewCommand::PreviousHit => {
                if let Some(target) = self.search.step(command == ViewCommand::NextHit) {
                    self.handle(ViewRequest::Reveal(target));
                }
            }
            ViewCommand::TraceAncestors => self.start_trace(false),
            ViewCommand::TraceDescendants => self.start_trace(true),
            ViewCommand::ShowNeighbourhood => self.show_neighbourhood(),
            ViewCommand::Dismiss => self.dismiss(),
            ViewCommand::WalkUp => self.walk(point(0.0, -1.0)),
            ViewCommand::WalkDown => self.walk(point(0.0, 1.0)),
            ViewCommand::WalkLeft => self.walk(point(-1.0, 0.0)),
            ViewCommand::WalkRight => self.walk(point(1.0, 0.0)),
        }
    }

    /// Selects a group of the diagram on the canvas, and fits it there.
    pub fn fit_group(&mut self, group: u32) {
        self.choose_part(Part::Group(group));
        self.fit_selection();
    }

    pub(super) fn handle_all(&mut self, requests: Vec<ViewRequest>) {
        for request in requests {
            self.handle(request);
        }
    }

    fn handle(&mut self, request: ViewRequest) {
        let camera = self.viewport.destination();
        let diagram = self.diagram().clone();
        match request {
            ViewRequest::Command(command) => self.apply(command),
            ViewRequest::Select(target) => self.choose(Selection::of_target(&diagram, target)),
            ViewRequest::SelectPart(part) => self.choose_part(part),
            ViewRequest::SelectRow { value, part } => {
                self.choose(Selection { part, ..Selection::of_target(&diagram, Some(Target::Value(value))) })
            }
            ViewRequest::ExtendSelection { parts, toggle } => {
                self.choose(self.selection.extended(&diagram, &parts, toggle))
            }
            ViewRequest::Reveal(target) => {
                self.reveal(target);
                self.events.push(GraphEvent::SelectionChanged);
            }
            ViewRequest::RevealItem(item) => {
                self.handle(ViewRequest::Reveal(target_of(&diagram, item)));
                if let Subject::Output(_) = diagram.items[item as usize] {
                    self.selection.part = Some(Part::Item(item));
                }
            }
            ViewRequest::FitGroup(group) => self.fit_group(group),
            ViewRequest::ToggleGroup { group, pointer } => self.toggle_group(group, pointer),
            ViewRequest::Enter(graph) => self.navigator.enter(graph, camera),
            ViewRequest::ShowGraph(graph) => self.navigator.show_graph(graph, camera),
            ViewRequest::ReturnTo(step) => self.navigator.return_to(step, camera),
            ViewRequest::HitsChanged => self.marks = None,
            ViewRequest::SetFailure(failure) => self.navigator.failure = failure,
            ViewRequest::Report(event) => self.events.push(event),
        }
        self.wake();
    }

    /// Selects at the user's wish, which the window hears of.
    fn choose(&mut self, selection: Selection) {
        self.selection = selection;
        self.marks = None;
        self.events.push(GraphEvent::SelectionChanged);
        self.wake();
    }

    fn choose_part(&mut self, part: Part) {
        self.choose(Selection::of_part(self.diagram(), part));
    }

    fn staying(&self) -> CameraGoal {
        CameraGoal::staying(self.scene(), &self.viewport, self.selection.part)
    }

    fn change_preferences(&mut self, change: impl FnOnce(&mut Preferences)) {
        let before = self.navigator.preferences;
        change(&mut self.navigator.preferences);
        if !self.navigator.preferences.lay_out_like(&before) {
            self.navigator.restyle(self.staying());
        }
    }

    fn toggle_group(&mut self, group: u32, pointer: Option<Pos2>) {
        let part = Part::Group(group);
        if group != ROOT
            && let Some(rect) = self.scene().rect_of(part)
        {
            let was_closed = self.scene().frame_of(group).is_none();
            let goal = CameraGoal::Pinned { part, corner: self.viewport.transform().pos(rect.min), pointer };
            self.navigator.rearrange(goal, |shown| shown.open[group as usize] = was_closed);
        }
    }

    fn fit_selection(&mut self) {
        let parts = self.selection.items(self.diagram()).into_iter().map(Part::Item).chain(self.selection.part);
        if let Some(bounds) = parts.filter_map(|part| self.scene().rect_of(part)).reduce(Rect::union) {
            self.viewport.fly(self.viewport.fitting(bounds));
        }
    }

    fn start_trace(&mut self, downstream: bool) {
        let items = self.diagram().reach(&self.selection.items(self.diagram()), downstream, usize::MAX);
        let count = items.iter().filter(|&&reached| reached).count();
        self.trace = Some(DependencyTrace { downstream, items, count });
        self.marks = None;
    }

    fn show_neighbourhood(&mut self) {
        let starts = self.selection.items(self.diagram());
        let above = self.diagram().reach(&starts, false, NEIGHBOURHOOD_STEPS);
        let below = self.diagram().reach(&starts, true, NEIGHBOURHOOD_STEPS);
        let only = above.into_iter().zip(below).map(|(above, below)| above || below).collect();
        self.navigator.remember(self.viewport.destination());
        self.navigator.rearrange(CameraGoal::Fit, |shown| shown.only = Some(only));
    }

    fn dismiss(&mut self) {
        self.marks = None;
        if self.trace.is_some() {
            self.trace = None;
        } else if self.navigator.shows_neighbourhood() {
            let goal = self.selection.primary.map_or(CameraGoal::Start, CameraGoal::Reveal);
            self.navigator.remember(self.viewport.destination());
            self.navigator.rearrange(goal, |shown| shown.only = None);
        } else if self.search.has_query() {
            self.search = Default::default();
        } else {
            self.choose(Selection::default());
        }
    }

    fn walk(&mut self, heading: Point) {
        let scene = self.scene().clone();
        let Some(next) = walk::next_block(&scene, self.selection.part, self.viewport.visible(), heading) else {
            return;
        };
        self.choose_part(next.part);
        if self.viewport.destination().zoom < READABLE_ZOOM / 2.0 {
            self.viewport.fly(Camera { center: next.rect.center(), zoom: 1.0 });
        } else {
            self.viewport.bring_into_view(next.rect);
        }
    }
}
