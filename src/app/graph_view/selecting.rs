//! The selection, and how things of the model and parts of the drawing stand for each other.

use super::{Event, GraphView, Selection, Target};
use crate::layout::{Diagram, Part, Subject};
use tensorscope_core::model::{NodeId, ValueId};

pub fn item_showing(diagram: &Diagram, target: Target) -> Option<u32> {
    let model = &diagram.model;
    match target {
        Target::Node(node) if model.unwrapped_graph(model[node].graph) != diagram.graph => None,
        Target::Node(node) => diagram.item_showing_node(node),
        Target::Value(value) => diagram.item_showing_value(value),
    }
}

impl GraphView {
    /// Selects without moving the camera.
    pub fn select(&mut self, target: Option<Target>) {
        let nodes = if let Some(Target::Node(node)) = target { vec![node] } else { Vec::new() };
        self.selection = Selection { primary: target, nodes, group: None };
        (self.focus, self.marks) = (target.and_then(|target| self.part_showing(target)), None);
        self.wake();
    }

    /// Selects at the user's wish, which the window hears of.
    pub(super) fn choose(&mut self, target: Option<Target>) {
        self.select(target);
        self.emit(Event::SelectionChanged);
    }

    pub(super) fn reveal_chosen(&mut self, target: Target) {
        self.reveal(target);
        self.emit(Event::SelectionChanged);
    }

    pub(super) fn choose_part(&mut self, part: Part) {
        match part {
            Part::Item(item) => self.choose(Some(self.target_of(item))),
            Part::Group(group) => {
                self.choose(None);
                self.selection.nodes = self.nodes_of(part);
                self.selection.group = Some(self.scene().diagram.groups.path(group));
            }
        }
        self.focus = Some(part);
    }

    /// Adds the nodes of `parts`; with `toggle`, takes them out if all are in already.
    pub(super) fn extend_selection(&mut self, parts: &[Part], toggle: bool) {
        let mut added: Vec<NodeId> = parts.iter().flat_map(|&part| self.nodes_of(part)).collect();
        let mut nodes = std::mem::take(&mut self.selection.nodes);
        nodes.sort_unstable();
        added.sort_unstable();
        let primary = if toggle && added.iter().all(|node| nodes.binary_search(node).is_ok()) {
            nodes.retain(|node| added.binary_search(node).is_err());
            nodes.last().copied()
        } else {
            nodes.extend(&added);
            nodes.sort_unstable();
            nodes.dedup();
            added.last().copied()
        };
        self.choose(primary.map(Target::Node));
        self.selection.nodes = nodes;
    }

    pub(super) fn part_showing(&self, target: Target) -> Option<Part> {
        item_showing(&self.scene().diagram, target).map(Part::Item)
    }

    pub(super) fn target_of(&self, item: u32) -> Target {
        match self.scene().diagram.items[item as usize] {
            Subject::Node(node) => Target::Node(node),
            Subject::Input(value) => self.model[value].producer().map_or(Target::Value(value), Target::Node),
            Subject::Output(value) | Subject::Stored(value) | Subject::Captured(value) | Subject::Missing(value) => {
                Target::Value(value)
            }
        }
    }

    pub(super) fn items_of(&self, part: Part) -> Vec<u32> {
        match part {
            Part::Item(item) => vec![item],
            Part::Group(group) => self.scene().diagram.groups.items_within(group).collect(),
        }
    }

    fn nodes_of(&self, part: Part) -> Vec<NodeId> {
        let node = |item: u32| {
            if let Subject::Node(node) = self.scene().diagram.items[item as usize] { Some(node) } else { None }
        };
        self.items_of(part).into_iter().filter_map(node).collect()
    }

    /// The items that a trace starts from.
    pub(super) fn selected_items(&self) -> Vec<u32> {
        let diagram = &self.scene().diagram;
        match self.focus {
            Some(part) if self.selection.nodes.len() <= 1 => self.items_of(part),
            _ => self.selection.nodes.iter().filter_map(|&node| diagram.own_item(node)).collect(),
        }
    }

    /// The selected node, or the one that makes the selected value.
    pub fn selected_node(&self) -> Option<NodeId> {
        match self.selection.primary? {
            Target::Node(node) => Some(node),
            Target::Value(value) => self.model[self.model.unwrapped_value(value)].producer(),
        }
    }

    /// That of the selected node, value or group.
    pub fn selected_name(&self) -> Option<&str> {
        match self.selection.primary {
            Some(Target::Node(node)) => Some(&self.model[node].name),
            Some(Target::Value(value)) => Some(&self.model[value].name),
            None => self.selection.group.as_deref(),
        }
    }

    /// The selected value, or the selected node's first result.
    pub fn selected_value(&self) -> Option<ValueId> {
        match self.selection.primary? {
            Target::Value(value) => Some(value),
            Target::Node(node) => self.model[node].outputs.iter().copied().find(|&value| !self.model.is_control(value)),
        }
    }
}
