//! The selection, and how things of the model and parts of the drawing stand for each other.

use super::interface::Target;
use crate::layout::{Diagram, Part, Subject};
use tensorscope_core::model::{Model, NodeId, ValueId};

#[derive(Clone, Default, PartialEq, Debug)]
pub struct Selection {
    /// What the side pane describes. None while a group, or nothing, is selected.
    pub primary: Option<Target>,
    /// Every selected node: the primary one, those added with Shift, or a group's contents.
    pub nodes: Vec<NodeId>,
    /// The path of the selected group.
    pub group: Option<String>,
    /// The box or group that shows the selection.
    pub part: Option<Part>,
}

impl Selection {
    pub(super) fn of_target(diagram: &Diagram, target: Option<Target>) -> Selection {
        let nodes = if let Some(Target::Node(node)) = target { vec![node] } else { Vec::new() };
        let part = target.and_then(|target| part_showing(diagram, target));
        Selection { primary: target, nodes, group: None, part }
    }

    pub(super) fn of_part(diagram: &Diagram, part: Part) -> Selection {
        match part {
            Part::Item(item) => {
                Selection { part: Some(part), ..Selection::of_target(diagram, Some(target_of(diagram, item))) }
            }
            Part::Group(group) => Selection {
                primary: None,
                nodes: nodes_of(diagram, part),
                group: Some(diagram.groups.path(group)),
                part: Some(part),
            },
        }
    }

    /// Adds the nodes of `parts`; with `toggle`, takes them out if all are in already.
    pub(super) fn extended(&self, diagram: &Diagram, parts: &[Part], toggle: bool) -> Selection {
        let mut added: Vec<NodeId> = parts.iter().flat_map(|&part| nodes_of(diagram, part)).collect();
        let mut nodes = self.nodes.clone();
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
        Selection { nodes, ..Selection::of_target(diagram, primary.map(Target::Node)) }
    }

    /// The items that a trace starts from.
    pub(super) fn items(&self, diagram: &Diagram) -> Vec<u32> {
        match self.part {
            Some(part) if self.nodes.len() <= 1 => items_of(diagram, part),
            _ => self.nodes.iter().filter_map(|&node| diagram.own_item(node)).collect(),
        }
    }

    /// The selected node, or the one that makes the selected value.
    pub fn node(&self, model: &Model) -> Option<NodeId> {
        match self.primary? {
            Target::Node(node) => Some(node),
            Target::Value(value) => model[model.unwrapped_value(value)].producer(),
        }
    }

    /// The selected value, or the selected node's first result.
    pub fn value(&self, model: &Model) -> Option<ValueId> {
        match self.primary? {
            Target::Value(value) => Some(value),
            Target::Node(node) => model[node].outputs.iter().copied().find(|&value| !model.is_control(value)),
        }
    }

    /// That of the selected node, value or group.
    pub fn name<'a>(&'a self, model: &'a Model) -> Option<&'a str> {
        match self.primary {
            Some(Target::Node(node)) => Some(model.short_name(node)),
            Some(Target::Value(value)) => Some(model.short_name(value)),
            None => self.group.as_deref(),
        }
    }
}

pub fn item_showing(diagram: &Diagram, target: Target) -> Option<u32> {
    let model = &diagram.model;
    match target {
        Target::Node(node) if model.unwrapped_graph(model[node].graph) != diagram.graph => None,
        Target::Node(node) => diagram.item_showing_node(node),
        Target::Value(value) => diagram.item_showing_value(value),
    }
}

pub fn part_showing(diagram: &Diagram, target: Target) -> Option<Part> {
    item_showing(diagram, target).map(Part::Item)
}

pub fn target_of(diagram: &Diagram, item: u32) -> Target {
    match diagram.items[item as usize] {
        Subject::Node(node) => Target::Node(node),
        Subject::Input(value) => diagram.model[value].producer().map_or(Target::Value(value), Target::Node),
        Subject::Output(value) | Subject::Stored(value) | Subject::Captured(value) | Subject::Missing(value) => {
            Target::Value(value)
        }
    }
}

pub fn items_of(diagram: &Diagram, part: Part) -> Vec<u32> {
    match part {
        Part::Item(item) => vec![item],
        Part::Group(group) => diagram.groups.items_within(group).collect(),
    }
}

/// The group that `part` is, or else lies in.
pub fn innermost_group(diagram: &Diagram, part: Part) -> u32 {
    match part {
        Part::Item(item) => diagram.groups.of_item[item as usize],
        Part::Group(group) => group,
    }
}

fn nodes_of(diagram: &Diagram, part: Part) -> Vec<NodeId> {
    let mut nodes = Vec::new();
    for item in items_of(diagram, part) {
        if let Subject::Node(node) = diagram.items[item as usize] {
            nodes.push(node);
        }
    }
    nodes
}
