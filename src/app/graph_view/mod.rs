//! The graph as the user explores it: canvas, minimap, breadcrumb, outline and search.
//! PUBLIC FACE ONLY: bodies follow. Types are in interface.rs.

mod interface;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{self, Ui};
pub use interface::{Command, Event, Heat, Overlay, Selection, Target, Tint};

use crate::job::Job;
use crate::model::{GraphId, Model, NodeId};

/// The font family of headers. The window registers `fonts::SEMIBOLD` under `FontFamily::Name(SEMIBOLD_FAMILY)`,
/// and puts `fonts::REGULAR` first in `Proportional`.
pub const SEMIBOLD_FAMILY: &str = "semibold";

/// The view's options, which the window keeps between files and launches.
#[derive(Clone, Copy, PartialEq, Default, Debug, serde::Serialize, serde::Deserialize)]
pub struct Preferences {}

/// Graph, open groups, camera and selection, by name.
#[derive(Clone, Default, Debug, serde::Serialize, serde::Deserialize)]
pub struct SavedView {}

/// The view of one model. It is `Send`, and follows `ui.visuals().dark_mode`.
pub struct GraphView {
    model: Arc<Model>,
    selection: Selection,
}

impl GraphView {
    /// Lays out the first view. Call it on the loading thread; it needs no window.
    pub fn new(
        model: Arc<Model>,
        _preferences: Preferences,
        _saved: Option<&SavedView>,
        _job: &Job,
    ) -> Result<GraphView> {
        Ok(GraphView { model, selection: Selection::default() })
    }
    /// Fills `ui` with breadcrumb, canvas, minimap and legend. Reads no keys: the window sends `Command`s.
    pub fn show(&mut self, _ui: &mut Ui, _overlay: &Overlay) {}
    /// Graphs, signatures, inputs, outputs and groups; has its own scroll area.
    pub fn show_outline(&mut self, _ui: &mut Ui) {}
    /// A text field `width` wide, with its results in a popup. `Command::Find` focuses it.
    pub fn show_search(&mut self, _ui: &mut Ui, _width: f32) {}
    /// Operator counts, parameters, bytes and multiply-adds of the selected group, else of the shown graph.
    /// Has no scroll area of its own.
    pub fn show_summary(&mut self, _ui: &mut Ui) {}
    /// What happened since the last call. Call once a frame, after the `show` methods.
    pub fn take_events(&mut self) -> Vec<Event> {
        Vec::new()
    }

    pub fn apply(&mut self, _command: Command) {}
    pub fn is_enabled(&self, _command: Command) -> bool {
        true
    }
    /// The state of a command that is a switch.
    pub fn is_checked(&self, _command: Command) -> Option<bool> {
        None
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }
    /// Selects without moving the camera.
    pub fn select(&mut self, _target: Option<Target>) {}
    /// Selects, goes to its graph, opens its groups and flies there.
    pub fn reveal(&mut self, _target: Target) {}
    /// The graph on the canvas; never the region of a wrapper.
    pub fn graph(&self) -> GraphId {
        GraphId::from_index(0)
    }
    pub fn show_graph(&mut self, _graph: GraphId) {}
    /// Where `target` was drawn in the last frame, if on screen: for tests that click.
    pub fn screen_rect(&self, _target: Target) -> Option<egui::Rect> {
        None
    }
    /// The layout, search or summary in progress, for the status bar.
    pub fn job(&self) -> Option<&Job> {
        None
    }

    pub fn preferences(&self) -> Preferences {
        Preferences {}
    }
    pub fn save(&self) -> SavedView {
        SavedView {}
    }
    /// Work for a background thread that writes the shown graph as SVG or PNG, by the ending of `path`.
    pub fn export(&self, _path: PathBuf, _dark: bool) -> impl FnOnce() -> Result<()> + Send + use<> {
        || Ok(())
    }
}

/// What the mouse does on the canvas, for the sheet of shortcuts: (gesture, effect).
pub const GESTURES: &[(&str, &str)] = &[];
