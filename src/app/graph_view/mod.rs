//! The graph as the user explores it: canvas, minimap, breadcrumb, outline and search.
//!
//! A view shows one [`Scene`] at a time. Whatever needs another (opening a group, going into a function) is laid out
//! in the background by `navigation`, and the old scene stays in use until then.

mod camera;
mod canvas;
mod chrome;
mod commands;
mod far_view;
mod finder;
mod interface;
mod marks;
mod menu;
mod minimap;
mod navigation;
mod near_view;
mod outline;
mod run_marks;
mod search_box;
mod selecting;
mod summary_pane;
mod surface;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Context, Id, Ui};
pub use interface::{Command, Event, Heat, Overlay, Preferences, Selection, Target, Tint};
pub use navigation::SavedView;

use self::camera::Viewport;
use self::marks::{Marks, Tints, Trace};
use self::navigation::{Arrival, History, Journey, Shown};
use crate::layout::{Diagram, Palette, Part, Scene, export};
use tensorscope_core::job::Job;
use tensorscope_core::model::{GraphId, Model};

/// What the mouse does on the canvas, for the sheet of shortcuts: gesture and effect.
pub const GESTURES: &[(&str, &str)] = &[
    ("Drag, wheel or two fingers", "Pan"),
    ("Ctrl+wheel or pinch", "Zoom"),
    ("Click", "Select a node, an edge or a constant's row"),
    ("Shift+click, Shift+drag", "Select several nodes"),
    ("Double-click", "Open a group or a function"),
    ("Right-click", "Run, feed, fetch, trace"),
];

/// The view of one model. It follows the theme of the `Ui` that it is shown in.
pub struct GraphView {
    model: Arc<Model>,
    id: Id,
    /// Known once the view has been shown.
    context: Option<Context>,
    preferences: Preferences,
    /// The graphs by which the user came here; the last is on the canvas.
    trail: Vec<GraphId>,
    shown: Shown,
    journey: Option<Journey>,
    /// Where the camera is to go in the next frame, when the size of the canvas is known.
    arrival: Option<Arrival>,
    history: History,
    /// Why the last layout failed.
    failure: Option<String>,
    viewport: Viewport,
    selection: Selection,
    /// The box or group that shows the selection.
    focus: Option<Part>,
    trace: Option<Trace>,
    /// Derived from the scene, selection, trace, search and overlay; none when one of them has changed.
    marks: Option<Arc<Marks>>,
    /// The part of the marks that outlasts a change of selection; none in a new scene.
    tints: Option<Arc<Tints>>,
    canvas: canvas::State,
    outline: outline::State,
    search: search_box::State,
    summary: summary_pane::State,
    events: Vec<Event>,
}

impl GraphView {
    /// Lays out the first view. It needs no window, so it belongs on the loading thread.
    pub fn new(model: Arc<Model>, preferences: Preferences, saved: Option<&SavedView>, job: &Job) -> Result<GraphView> {
        let (trail, shown, arrival) = navigation::first_view(&model, preferences, saved, job)?;
        let mut view = GraphView {
            model,
            id: Id::new("graph view"),
            context: None,
            preferences,
            trail,
            shown,
            journey: None,
            arrival: Some(arrival),
            history: History::default(),
            failure: None,
            viewport: Viewport::default(),
            selection: Selection::default(),
            focus: None,
            trace: None,
            marks: None,
            tints: None,
            canvas: canvas::State::default(),
            outline: outline::State::default(),
            search: search_box::State::default(),
            summary: summary_pane::State::default(),
            events: Vec::new(),
        };
        view.select(saved.and_then(|saved| saved.selection(&view.model, view.graph())));
        Ok(view)
    }

    /// Fills `ui` with breadcrumb, canvas, minimap and legend. It reads no keys: the window sends commands.
    pub fn show(&mut self, ui: &mut Ui, overlay: &Overlay) {
        self.context.get_or_insert_with(|| ui.ctx().clone());
        self.poll_search();
        self.travel(ui.ctx());
        let (bar, canvas) = {
            let whole = ui.available_rect_before_wrap();
            whole.split_top_bottom_at_y((whole.top() + chrome::BAR_HEIGHT).min(whole.bottom()))
        };
        self.show_breadcrumb(ui, bar);
        self.show_canvas(ui, canvas, overlay);
        ui.advance_cursor_after_rect(bar.union(canvas));
    }

    /// Tells this view from others on screen. egui keeps some state for each id for ever, so ids should be reused.
    pub fn set_id(&mut self, id: Id) {
        self.id = id;
    }

    /// What happened since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The graph on the canvas; never the region of a wrapper.
    pub fn graph(&self) -> GraphId {
        self.scene().diagram.graph
    }

    pub fn diagram(&self) -> &Arc<Diagram> {
        &self.scene().diagram
    }

    /// Where `target` was drawn in the last frame, if on screen.
    #[cfg(test)]
    pub fn screen_rect(&self, target: Target) -> Option<eframe::egui::Rect> {
        let rect = self.viewport.lens().rect(self.scene().rect_of(self.part_showing(target)?)?);
        rect.intersects(self.viewport.area).then_some(rect)
    }

    /// The layout in progress.
    pub fn job(&self) -> Option<&Job> {
        self.journey.as_ref()?.job()
    }

    pub fn preferences(&self) -> Preferences {
        self.preferences
    }

    /// Work for a background thread that writes the shown graph as SVG or PNG, by the ending of `path`.
    pub fn export(&self, path: PathBuf, dark: bool) -> impl FnOnce() -> Result<()> + Send + use<> {
        let scene = self.scene().clone();
        move || export::write(&scene, &Palette::new(dark), &crate::layout::Colouring::default(), &path)
    }

    fn scene(&self) -> &Arc<Scene> {
        &self.shown.scene
    }

    /// Asks for a frame, for a change that may have come after the canvas was drawn.
    fn wake(&self) {
        self.context.iter().for_each(Context::request_repaint);
    }

    fn emit(&mut self, event: Event) {
        self.events.push(event);
        self.wake();
    }
}
