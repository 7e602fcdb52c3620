//! What the parts of a graph view may read, and what they may ask of it.

use std::sync::Arc;

use eframe::egui::{Id, Pos2};

use super::interface::{GraphEvent, Target, ViewCommand};
use super::marks::DependencyTrace;
use super::navigation::Navigator;
use super::selection::{Selection, innermost_group};
use crate::layout::{Diagram, Direction, Part, ROOT, Scene};
use tensorscope_core::model::{GraphId, Model, ValueId};
use tensorscope_engine::runtime::{self, Control};

/// A part pushes these, and the view carries them out when the part has been drawn.
pub enum ViewRequest {
    Command(ViewCommand),
    Select(Option<Target>),
    SelectPart(Part),
    /// A folded constant, by its row in the box `part`.
    SelectRow {
        value: ValueId,
        part: Option<Part>,
    },
    ExtendSelection {
        parts: Vec<Part>,
        toggle: bool,
    },
    Reveal(Target),
    /// As `Reveal`, where a value has several boxes and this one is meant.
    RevealItem(u32),
    /// Selects a group and fits it on the canvas.
    FitGroup(u32),
    ToggleGroup {
        group: u32,
        pointer: Option<Pos2>,
    },
    Enter(GraphId),
    ShowGraph(GraphId),
    /// Goes back to this step of the breadcrumb.
    ReturnTo(usize),
    HitsChanged,
    SetFailure(Option<String>),
    Report(GraphEvent),
}

#[derive(Clone, Copy)]
pub struct ViewContext<'a> {
    pub id: Id,
    pub navigator: &'a Navigator,
    pub selection: &'a Selection,
    pub trace: Option<&'a DependencyTrace>,
    pub has_query: bool,
    pub has_hits: bool,
}

impl<'a> ViewContext<'a> {
    pub fn model(&self) -> &'a Arc<Model> {
        &self.diagram().model
    }

    pub fn scene(&self) -> &'a Arc<Scene> {
        self.navigator.scene()
    }

    pub fn diagram(&self) -> &'a Arc<Diagram> {
        &self.scene().diagram
    }

    pub fn is_enabled(&self, command: ViewCommand) -> bool {
        use ViewCommand::*;
        let selected = self.selection.part;
        match command {
            Back => self.navigator.can_go_back(),
            Forward => self.navigator.can_go_forward(),
            Enter => matches!(selected, Some(Part::Group(_))) || self.selected_body().is_some(),
            Leave => self.group_to_close().is_some() || self.navigator.trail().len() > 1,
            ExpandAll | CollapseAll => self.diagram().groups.all.len() > 1 && self.navigator.preferences.style.groups,
            NextHit | PreviousHit => self.has_hits,
            FitSelection | TraceAncestors | TraceDescendants | ShowNeighbourhood => selected.is_some(),
            Dismiss => {
                let is_narrowed = self.trace.is_some() || self.navigator.shows_neighbourhood();
                is_narrowed || self.has_query || *self.selection != Selection::default()
            }
            Fit | ZoomIn | ZoomOut | ActualSize | Find | WalkUp | WalkDown | WalkLeft | WalkRight | ToggleGroups
            | ToggleFolding | ToggleDirection | ToggleNames | ToggleAttributes | ToggleEdgeLabels | ToggleMinimap
            | ToggleWheelZoom => true,
        }
    }

    /// Whether `command` is a switch, and on.
    pub fn is_checked(&self, command: ViewCommand) -> bool {
        use ViewCommand::*;
        let preferences = &self.navigator.preferences;
        match command {
            ToggleGroups => preferences.style.groups,
            ToggleFolding => preferences.folding,
            ToggleDirection => preferences.style.direction == Direction::Right,
            ToggleNames => preferences.style.names,
            ToggleAttributes => preferences.style.attributes,
            ToggleEdgeLabels => preferences.style.edge_labels,
            ToggleMinimap => preferences.minimap,
            ToggleWheelZoom => preferences.wheel_zooms,
            Fit | FitSelection | ZoomIn | ZoomOut | ActualSize | Back | Forward | Enter | Leave | ExpandAll
            | CollapseAll | Find | NextHit | PreviousHit | TraceAncestors | TraceDescendants | ShowNeighbourhood
            | Dismiss | WalkUp | WalkDown | WalkLeft | WalkRight => false,
        }
    }

    /// A loop's body rather than its condition; else the first function or region.
    pub fn selected_body(&self) -> Option<GraphId> {
        let Some(Target::Node(node)) = self.selection.primary else { return None };
        let model = self.model();
        if model.wrapped_region(node).is_some() {
            return None;
        }
        if let Ok(Control::While { body, .. } | Control::For { body }) = runtime::control(model, node) {
            return Some(body);
        }
        model.callees(node).map(|(_, callee)| callee).chain(model[node].regions.iter().copied()).next()
    }

    /// The innermost open group that is, or holds, the selection.
    pub fn group_to_close(&self) -> Option<u32> {
        let start = innermost_group(self.diagram(), self.selection.part?);
        self.diagram().groups.ancestry(start).find(|&group| group != ROOT && self.scene().frame_of(group).is_some())
    }
}

pub fn graph_title(model: &Model, graph: GraphId) -> String {
    let name = model.qualified_name(graph);
    if name.is_empty() { "graph".to_owned() } else { name }
}
