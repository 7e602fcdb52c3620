//! What passes between a graph view and the window around it.

use std::sync::Arc;

use eframe::egui::Color32;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::layout::Style;
use crate::tables::Times;
use tensorscope_core::model::{Entry, NodeId, ValueId};

/// The view's options, which the window keeps between files and launches.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    pub(super) style: Style,
    pub(super) folding: bool,
    pub(super) minimap: bool,
    pub(super) wheel_zooms: bool,
}

impl Default for Preferences {
    fn default() -> Preferences {
        Preferences { style: Style::default(), folding: true, minimap: true, wheel_zooms: false }
    }
}

impl Preferences {
    /// Whether a scene that was laid out under `other` is laid out under these too.
    pub(super) fn lay_out_like(&self, other: &Preferences) -> bool {
        self.style == other.style && self.folding == other.folding
    }
}

/// A thing that can be selected, revealed or acted on.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Target {
    Node(NodeId),
    /// An edge, a folded constant, or an input or output of the graph.
    Value(ValueId),
}

/// What the view reports, or asks the window to do.
#[derive(Clone, PartialEq, Debug)]
pub enum GraphEvent {
    /// The user changed the selection. `GraphView::select` and `reveal` do not report.
    SelectionChanged,
    /// This frame is the first to show a laid-out graph.
    FirstDrawn {
        boxes: usize,
    },
    /// The user has chosen a signature in the outline.
    ChooseEntry(Entry),
    RunTo(ValueId),
    /// Run the nodes of `GraphView::selection`.
    RunSelection,
    SaveSelection,
    ToggleFeed(ValueId),
    ToggleFetch(ValueId),
    ToggleBreakpoint(NodeId),
    ShowTensor(ValueId),
    ShowSource(NodeId),
}

/// What a run or a comparison paints over the graph.
#[derive(Clone, Default)]
pub struct Overlay {
    pub heat: Option<Arc<Heat>>,
    /// Of the last run, for closed groups to show. The view caches by their address.
    pub times: Option<Arc<Times>>,
    pub breakpoints: Vec<NodeId>,
    /// What the user has changed for the next run.
    pub changed: Vec<Target>,
    /// Where a run is paused.
    pub current: Option<NodeId>,
    /// Where a run failed, or a conversion first diverges.
    pub failing: Option<NodeId>,
    /// The values to tag as fed and as fetched.
    pub feeds: Vec<ValueId>,
    pub fetches: Vec<ValueId>,
    /// Of the selected value, tagged or not.
    pub is_selection_fed: bool,
    pub is_selection_fetched: bool,
}

/// A colour and a badge for each node. Keep the `Arc` while nothing changes: the view caches by its address.
#[derive(Clone, Default)]
pub struct Heat {
    pub title: String,
    pub legend: Vec<(Color32, String)>,
    pub nodes: FxHashMap<NodeId, Tint>,
}

#[derive(Clone)]
pub struct Tint {
    pub color: Color32,
    /// About ten characters: `1.2 ms`, `NaN`.
    pub badge: String,
    /// A closed group shows the tint of its heaviest node.
    pub weight: f32,
}

/// Everything that menus and shortcuts can ask of the view.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum ViewCommand {
    Fit,
    FitSelection,
    ZoomIn,
    ZoomOut,
    ActualSize,
    Back,
    Forward,
    /// Opens the selected group, or goes into the selected node's function or region.
    Enter,
    /// Closes the group around the selection, or goes out to the caller.
    Leave,
    ExpandAll,
    CollapseAll,
    ToggleGroups,
    ToggleFolding,
    ToggleDirection,
    ToggleNames,
    ToggleAttributes,
    ToggleEdgeLabels,
    ToggleMinimap,
    /// Makes the plain wheel zoom rather than scroll.
    ToggleWheelZoom,
    Find,
    NextHit,
    PreviousHit,
    TraceAncestors,
    TraceDescendants,
    ShowNeighbourhood,
    /// Ends a trace or a neighbourhood, else the search, else the selection.
    Dismiss,
    WalkUp,
    WalkDown,
    WalkLeft,
    WalkRight,
}
