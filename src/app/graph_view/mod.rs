//! The graph as the user explores it: canvas, minimap, breadcrumb, outline and search.
//!
//! Each part has its own state, reads a `ViewContext` and pushes `ViewRequest`s, which `commands` carries out.

mod camera;
mod camera_goal;
mod canvas;
mod chrome;
mod colors;
mod commands;
mod context;
mod far_view;
mod finder;
mod first_view;
mod hit;
mod interface;
mod legend;
mod marks;
mod menu;
mod minimap;
mod navigation;
mod near_view;
mod outline;
mod run_marks;
mod search_box;
mod selection;
mod surface;
#[cfg(test)]
mod tests;
mod walk;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Context, Id, Rect, Ui, UiBuilder};
pub use first_view::{SavedView, lasting_name};
pub use interface::{GraphEvent, Heat, Overlay, Preferences, Target, Tint, ViewCommand};
pub use selection::Selection;

use self::camera::Viewport;
use self::canvas::Canvas;
use self::context::ViewContext;
use self::marks::{DependencyTrace, Marks, Tints};
use self::navigation::{Navigator, SceneChange};
use self::outline::Outline;
use self::search_box::SearchBox;
use crate::layout::{Diagram, Palette, Scene, export};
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
    id: Id,
    /// Known once the view has been shown.
    egui: Option<Context>,
    navigator: Navigator,
    viewport: Viewport,
    selection: Selection,
    trace: Option<DependencyTrace>,
    /// Derived from the scene, selection, trace, search and overlay; none when one of them has changed.
    marks: Option<Arc<Marks>>,
    /// The part of the marks that outlasts a change of selection; none in a new scene.
    tints: Option<Arc<Tints>>,
    canvas: Canvas,
    outline: Outline,
    search: SearchBox,
    events: Vec<GraphEvent>,
}

/// The view's context. It borrows only the fields that it reads, so that a part can be borrowed mutably beside it.
macro_rules! context_of {
    ($view:expr) => {
        ViewContext {
            id: $view.id,
            navigator: &$view.navigator,
            selection: &$view.selection,
            trace: $view.trace.as_ref(),
            has_query: $view.search.has_query(),
            has_hits: !$view.search.hits.is_empty(),
        }
    };
}

impl GraphView {
    /// Lays out the first view. It needs no window, so it belongs on the loading thread.
    pub fn new(model: Arc<Model>, preferences: Preferences, saved: Option<&SavedView>, job: &Job) -> Result<GraphView> {
        let navigator = Navigator::new(model, preferences, saved, job)?;
        let diagram = &navigator.scene().diagram;
        let selected = saved.and_then(|saved| saved.selection_in(&diagram.model, diagram.graph));
        Ok(GraphView {
            id: Id::new("graph view"),
            egui: None,
            selection: Selection::of_target(diagram, selected),
            navigator,
            viewport: Viewport::default(),
            trace: None,
            marks: None,
            tints: None,
            canvas: Canvas::default(),
            outline: Outline::default(),
            search: SearchBox::default(),
            events: Vec::new(),
        })
    }

    /// Fills `ui` with breadcrumb, canvas, minimap and legend. It reads no keys: the window sends commands.
    pub fn show(&mut self, ui: &mut Ui, overlay: &Overlay) {
        self.egui.get_or_insert_with(|| ui.ctx().clone());
        self.poll_search();
        self.poll_layout(ui.ctx());
        let whole = ui.available_rect_before_wrap();
        let (bar, mut area) = whole.split_top_bottom_at_y((whole.top() + chrome::BAR_HEIGHT).min(whole.bottom()));
        let mut requests = Vec::new();
        chrome::show_breadcrumb(ui, bar, self.context(), &mut requests);
        self.handle_all(requests);
        if let Some(heat) = overlay.heat.as_ref().filter(|heat| !heat.legend.is_empty()) {
            area.max.y -= legend::HEIGHT;
            legend::show(ui, whole.with_min_y(area.max.y), heat);
        }
        if area.is_positive() {
            self.show_canvas(ui, area, overlay);
        }
        ui.advance_cursor_after_rect(whole);
    }

    fn show_canvas(&mut self, ui: &mut Ui, area: Rect, overlay: &Overlay) {
        let ui = &mut ui.new_child(UiBuilder::new().id(self.id.with("canvas")).max_rect(area));
        ui.shrink_clip_rect(area);
        self.viewport.resize(area);
        if let Some(goal) = self.navigator.take_goal() {
            goal.move_camera(self.navigator.scene(), &mut self.viewport);
        }
        let marks = self.current_marks(overlay);
        let mut requests = Vec::new();
        let response = self.canvas.show(ui, context_of!(self), &mut self.viewport, &marks, overlay, &mut requests);
        // The menu acts on the selection, which a right click has just made.
        self.handle_all(std::mem::take(&mut requests));
        response.context_menu(|ui| menu::show_context_menu(ui, self.context(), overlay, &mut requests));
        chrome::show_controls(ui, self.context(), &self.viewport, &mut requests);
        self.handle_all(requests);
    }

    pub fn show_outline(&mut self, ui: &mut Ui) {
        let mut requests = Vec::new();
        self.outline.show(ui, context_of!(self), &mut requests);
        self.handle_all(requests);
    }

    /// A text field, with its hits in a popup.
    pub fn show_search(&mut self, ui: &mut Ui, width: f32) {
        self.poll_search();
        let context = context_of!(self);
        let mut requests = Vec::new();
        self.search.show(ui, width, context, &mut requests);
        self.handle_all(requests);
    }

    fn poll_search(&mut self) {
        let mut requests = Vec::new();
        self.search.poll(&mut requests);
        self.handle_all(requests);
    }

    fn poll_layout(&mut self, ctx: &Context) {
        let Some(change) = self.navigator.poll(ctx) else { return };
        self.marks = None;
        self.tints = None;
        self.canvas.forget_scene();
        if let SceneChange::NewDiagram = change {
            self.trace = None;
            let kept =
                self.selection.primary.filter(|&target| selection::item_showing(self.diagram(), target).is_some());
            if kept.is_none() && self.selection != Selection::default() {
                self.events.push(GraphEvent::SelectionChanged);
            }
            self.select(kept);
        }
    }

    /// Computed again only after a change, so that caches can tell by the address.
    fn current_marks(&mut self, overlay: &Overlay) -> Arc<Marks> {
        if self.tints.take_if(|tints| !tints.are_of(overlay)).is_some() {
            self.marks = None;
        }
        let scene = self.navigator.scene();
        let tints = self.tints.get_or_insert_with(|| Arc::new(Tints::new(scene, overlay)));
        let marks = self.marks.get_or_insert_with(|| {
            Arc::new(Marks::new(scene, &self.selection, self.trace.as_ref(), &self.search.hits, tints.clone()))
        });
        marks.clone()
    }

    /// Selects without moving the camera.
    pub fn select(&mut self, target: Option<Target>) {
        self.selection = Selection::of_target(self.diagram(), target);
        self.marks = None;
        self.wake();
    }

    /// Selects `target`, goes to its graph, opens its groups and flies there.
    pub fn reveal(&mut self, target: Target) {
        self.select(Some(target));
        self.navigator.reveal(target, self.viewport.destination());
    }

    pub fn show_graph(&mut self, graph: GraphId) {
        self.navigator.show_graph(graph, self.viewport.destination());
        self.wake();
    }

    pub fn save(&self) -> SavedView {
        self.navigator.save(self.viewport.destination(), self.selection.primary)
    }

    pub fn is_enabled(&self, command: ViewCommand) -> bool {
        self.context().is_enabled(command)
    }

    pub fn is_checked(&self, command: ViewCommand) -> bool {
        self.context().is_checked(command)
    }

    /// Tells this view from others on screen.
    pub fn set_id(&mut self, id: Id) {
        self.id = id;
    }

    /// What happened since the last call.
    pub fn take_events(&mut self) -> Vec<GraphEvent> {
        std::mem::take(&mut self.events)
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The graph on the canvas; never the region of a wrapper.
    pub fn graph(&self) -> GraphId {
        self.scene().diagram.graph
    }

    /// The graph from which the user has gone into the one on the canvas.
    pub fn outermost_graph(&self) -> GraphId {
        self.navigator.trail()[0]
    }

    pub fn diagram(&self) -> &Arc<Diagram> {
        &self.scene().diagram
    }

    /// Where `target` was drawn in the last frame, if on screen.
    #[cfg(test)]
    pub fn screen_rect(&self, target: Target) -> Option<Rect> {
        let rect = self.viewport.transform().rect(camera_goal::rect_of(self.scene(), target)?);
        rect.intersects(self.viewport.area).then_some(rect)
    }

    /// The layout in progress.
    pub fn job(&self) -> Option<&Job> {
        self.navigator.job()
    }

    pub fn preferences(&self) -> Preferences {
        self.navigator.preferences
    }

    /// Work for a background thread that writes the graph as it is shown, as SVG or PNG by the ending of a path.
    pub fn export(&self, dark: bool) -> impl FnOnce(&Path) -> Result<()> + Send + use<> {
        let scene = self.scene().clone();
        let tints = self.tints.clone().unwrap_or_else(|| Arc::new(Tints::new(&scene, &Overlay::default())));
        move |path| export::write(&scene, &Palette::new(dark), &tints.colouring, path)
    }

    fn scene(&self) -> &Arc<Scene> {
        self.navigator.scene()
    }

    fn context(&self) -> ViewContext<'_> {
        context_of!(self)
    }

    /// Asks for a frame, for a change that may have come after the canvas was drawn.
    fn wake(&self) {
        if let Some(ctx) = &self.egui {
            ctx.request_repaint();
        }
    }
}
