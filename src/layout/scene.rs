//! A diagram laid out: boxes, the frames of open groups, wires and labels, each where it is drawn.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::buckets::Buckets;
use super::card::Card;
use super::diagram::Diagram;
use super::geometry::{Direction, Point, Rect};
use super::index::SpatialIndex;
use super::layered::Route;
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Name, ValueId};

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Style {
    pub direction: Direction,
    pub groups: bool,
    pub names: bool,
    /// All attributes, and not only the telling ones.
    pub attributes: bool,
    pub edge_labels: bool,
}

impl Default for Style {
    fn default() -> Style {
        Style { direction: Direction::Down, groups: true, names: false, attributes: false, edge_labels: true }
    }
}

#[derive(Clone, PartialEq)]
pub struct Request {
    pub style: Style,
    /// For each group.
    pub open: Vec<bool>,
    /// For each item, whether it is shown. No groups are drawn around such an excerpt.
    pub only: Option<Vec<bool>>,
}

/// A part of a diagram.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Part {
    Item(u32),
    Group(u32),
}

/// A box: an item, or a closed group.
pub struct Block {
    pub part: Part,
    pub rect: Rect,
    pub card: Card,
}

/// The type of a value, beside one of its wires.
pub struct Label {
    pub rect: Rect,
    pub text: Name,
    pub wire: u32,
    /// If it had to lie on an edge, the depth of the group whose colour goes behind it.
    pub plate: Option<u32>,
}

/// An open group.
pub struct Frame {
    pub group: u32,
    pub rect: Rect,
}

/// The part of an edge that lies directly in one frame. The wires of a value form a tree.
pub struct Wire {
    pub route: Route,
    /// The wire that ends where this one begins.
    pub feeder: Option<u32>,
    /// None for a control edge.
    pub value: Option<ValueId>,
    /// The block that the edge comes from.
    pub source: u32,
    /// The block at which this wire ends, if it ends at one.
    pub target: Option<u32>,
}

pub struct Scene {
    pub diagram: Arc<Diagram>,
    pub style: Style,
    pub bounds: Rect,
    pub blocks: Vec<Block>,
    pub labels: Vec<Label>,
    /// In the order of their groups, so each before those inside it.
    pub frames: Vec<Frame>,
    pub wires: Vec<Wire>,
    pub block_index: SpatialIndex,
    pub frame_index: SpatialIndex,
    pub wire_index: SpatialIndex,
    pub label_index: SpatialIndex,
    pub(super) waypoints: Vec<Point>,
    /// The block of each item: its own or a closed group's.
    pub(super) block_of_item: Vec<Option<u32>>,
    pub(super) leaving: Buckets,
    pub(super) arriving: Buckets,
}

impl Scene {
    pub fn new(diagram: Arc<Diagram>, request: &Request, job: &Job) -> Result<Scene, Cancelled> {
        job.begin_stage("Laying out");
        let mut scene = super::arrange::arrange(diagram, request, job)?;
        scene.block_index = SpatialIndex::new(scene.blocks.iter().map(|block| block.rect));
        scene.label_index = SpatialIndex::new(scene.labels.iter().map(|label| label.rect));
        scene.frame_index = SpatialIndex::new(scene.frames.iter().map(|frame| frame.rect));
        scene.wire_index = SpatialIndex::new(scene.wires.iter().map(|wire| Rect::around(scene.drawn(wire))));
        // Only the last wire of an edge has a target, and a key out of range leaves the others out.
        let sources = scene.wires.iter().map(|wire| if wire.target.is_some() { wire.source } else { u32::MAX });
        let targets = scene.wires.iter().map(|wire| wire.target.unwrap_or(u32::MAX));
        scene.leaving = Buckets::by_key(scene.blocks.len(), sources);
        scene.arriving = Buckets::by_key(scene.blocks.len(), targets);
        Ok(scene)
    }

    /// The waypoints of a wire.
    pub fn route(&self, wire: &Wire) -> &[Point] {
        &self.waypoints[wire.route.points.start as usize..wire.route.points.end as usize]
    }

    /// The waypoints of a wire, less a trunk that another draws.
    pub fn drawn(&self, wire: &Wire) -> &[Point] {
        &self.waypoints[wire.route.drawn.start as usize..wire.route.drawn.end as usize]
    }

    /// `wire` and those that lead to it, against the flow.
    pub fn upstream(&self, wire: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(wire), |&wire| self.wires[wire as usize].feeder)
    }

    /// The last wire of each edge that leaves `block`.
    pub fn edges_from(&self, block: u32) -> &[u32] {
        &self.leaving[block]
    }

    pub fn edges_to(&self, block: u32) -> &[u32] {
        &self.arriving[block]
    }

    pub fn frame_of(&self, group: u32) -> Option<&Frame> {
        self.frames.get(self.frames.binary_search_by_key(&group, |frame| frame.group).ok()?)
    }

    /// The block that is `part`, or hides it. An open group has none.
    pub fn block_of(&self, part: Part) -> Option<u32> {
        match part {
            Part::Item(item) => self.block_of_item[item as usize],
            Part::Group(group) => {
                let block = self.block_of_item[self.diagram.groups.items_within(group).next()? as usize]?;
                match self.blocks[block as usize].part {
                    // A later group lies inside this one, which is then open.
                    Part::Group(closed) if closed <= group => Some(block),
                    _ => None,
                }
            }
        }
    }

    pub fn rect_of(&self, part: Part) -> Option<Rect> {
        if let Part::Group(group) = part
            && let Some(frame) = self.frame_of(group)
        {
            return Some(frame.rect);
        }
        Some(self.blocks[self.block_of(part)? as usize].rect)
    }
}
