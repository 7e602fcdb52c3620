//! What stands out in a scene: the selection and its neighbours, a trace, search hits and the overlay's tints.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::surface::from_egui;
use super::{GraphView, Heat, Target, Tint};
use crate::layout::{Color, Palette, Part, Scene, paint};
use tensorscope_core::model::{NodeId, ValueId};

/// With more edges than this, those of the selection share their trunks like any others.
const MOST_WHOLE_WIRES: usize = 200;
const MOST_BEACONS: usize = 50_000;

pub struct Trace {
    pub downstream: bool,
    /// For each item, whether it was reached.
    pub items: Vec<bool>,
    pub count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub enum Relation {
    #[default]
    None,
    Producer,
    Consumer,
    Selected,
}

impl Relation {
    pub fn color(self, palette: &Palette) -> Option<Color> {
        match self {
            Relation::None => None,
            Relation::Producer => Some(palette.producer),
            Relation::Consumer => Some(palette.consumer),
            Relation::Selected => Some(palette.selection),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub relation: Relation,
    pub is_hit: bool,
    /// Outside the trace.
    pub is_faded: bool,
}

/// The overlay's colours, block by block.
pub struct Tints {
    heat: Option<Arc<Heat>>,
    /// For each block, the node whose tint it takes: its own, or a closed group's heaviest.
    nodes: FxHashMap<u32, NodeId>,
}

impl Tints {
    fn new(scene: &Scene, heat: Option<&Arc<Heat>>) -> Tints {
        let mut heaviest = FxHashMap::default();
        for (&node, tint) in heat.iter().flat_map(|heat| &heat.nodes) {
            let Some(block) = scene.diagram.own_item(node).and_then(|item| scene.block_of(Part::Item(item))) else {
                continue;
            };
            let (holder, weight) = heaviest.entry(block).or_insert((node, tint.weight));
            if tint.weight.total_cmp(weight).then(Ord::cmp(&*holder, &node)).is_gt() {
                (*holder, *weight) = (node, tint.weight);
            }
        }
        Tints { heat: heat.cloned(), nodes: heaviest.into_iter().map(|(block, (node, _))| (block, node)).collect() }
    }

    fn are_of(&self, heat: Option<&Arc<Heat>>) -> bool {
        self.heat.as_ref().map(Arc::as_ptr) == heat.map(Arc::as_ptr)
    }

    pub fn get(&self, block: u32) -> Option<&Tint> {
        self.heat.as_ref()?.nodes.get(self.nodes.get(&block)?)
    }
}

pub struct Marks {
    pub blocks: Vec<Mark>,
    pub wires: Vec<Mark>,
    /// The wires that are drawn with their trunks, in order.
    pub whole_wires: Vec<u32>,
    /// The constant whose rows are selected.
    pub row: Option<ValueId>,
    pub tints: Arc<Tints>,
    hits: Vec<u32>,
    selected: Vec<u32>,
}

impl Marks {
    /// The blocks that must be seen from any distance: hits, then (`true`) the selection. Of very many, a sample.
    pub fn beacons(&self) -> impl Iterator<Item = (bool, &u32)> {
        [(false, &self.hits), (true, &self.selected)].into_iter().flat_map(|(is_selection, blocks)| {
            blocks.iter().step_by(blocks.len() / MOST_BEACONS + 1).map(move |block| (is_selection, block))
        })
    }

    /// The one colour of a block that is too small for more.
    pub fn far_color(&self, scene: &Scene, block: u32, palette: &Palette) -> Color {
        let mark = self.blocks[block as usize];
        let tint = self.tints.get(block).map(|tint| from_egui(tint.color));
        let color = tint.unwrap_or_else(|| paint::block_color(&scene.blocks[block as usize], palette));
        if mark.is_faded { color.mixed(palette.background, super::surface::FADE) } else { color }
    }

    /// Marks the edge that ends with the wire `last`.
    fn relate_edge(&mut self, scene: &Scene, last: u32, relation: Relation) {
        for wire in scene.upstream(last) {
            if std::mem::replace(&mut self.wires[wire as usize].relation, relation) == Relation::None {
                self.whole_wires.push(wire);
            }
        }
    }

    fn relate_block(&mut self, block: u32, relation: Relation) {
        let known = &mut self.blocks[block as usize].relation;
        *known = if *known == Relation::Selected { *known } else { relation };
    }

    fn relate_neighbours(&mut self, scene: &Scene, block: u32) {
        for &wire in scene.edges_to(block) {
            self.relate_edge(scene, wire, Relation::Producer);
            self.relate_block(scene.wires[wire as usize].source, Relation::Producer);
        }
        for &wire in scene.edges_from(block) {
            self.relate_edge(scene, wire, Relation::Consumer);
            scene.wires[wire as usize].target.into_iter().for_each(|end| self.relate_block(end, Relation::Consumer));
        }
    }

    fn fade_all_but(&mut self, scene: &Scene, trace: &Trace) {
        self.blocks.iter_mut().chain(&mut self.wires).for_each(|mark| mark.is_faded = true);
        let reached = (0..).zip(&trace.items).filter(|&(_, &reached)| reached);
        for block in reached.filter_map(|(item, _)| scene.block_of(Part::Item(item))) {
            self.blocks[block as usize].is_faded = false;
        }
        let is_lit = |block: u32| !self.blocks[block as usize].is_faded;
        for (last, _) in
            (0..).zip(&scene.wires).filter(|(_, wire)| is_lit(wire.source) && wire.target.is_some_and(is_lit))
        {
            scene.upstream(last).for_each(|wire| self.wires[wire as usize].is_faded = false);
        }
    }
}

impl GraphView {
    /// Computed again only after a change, so that caches can tell by the address.
    pub(super) fn current_marks(&mut self, heat: Option<&Arc<Heat>>) -> Arc<Marks> {
        let tints = self.tints.take().filter(|tints| tints.are_of(heat));
        let tints = tints.unwrap_or_else(|| Arc::new(Tints::new(self.scene(), heat)));
        self.tints = Some(tints.clone());
        let marks = self.marks.take().filter(|marks| Arc::ptr_eq(&marks.tints, &tints));
        let marks = marks.unwrap_or_else(|| Arc::new(self.find_marks(tints)));
        self.marks.insert(marks).clone()
    }

    fn find_marks(&self, tints: Arc<Tints>) -> Marks {
        let scene = self.scene();
        let block_of = |target: Target| scene.block_of(self.part_showing(target)?);
        let mut marks = Marks {
            blocks: vec![Mark::default(); scene.blocks.len()],
            wires: vec![Mark::default(); scene.wires.len()],
            whole_wires: Vec::new(),
            row: None,
            tints,
            hits: Vec::new(),
            selected: Vec::new(),
        };
        let focused = self.focus.and_then(|part| scene.block_of(part));
        match self.selection.primary {
            Some(Target::Value(value)) => {
                let value = scene.diagram.flat.resolve(value);
                marks.row = scene.diagram.folded(value);
                for (index, wire) in (0..).zip(&scene.wires).filter(|(_, wire)| wire.value == Some(value)) {
                    marks.relate_edge(scene, index, Relation::Selected);
                    marks.relate_block(wire.source, Relation::Producer);
                    wire.target.into_iter().for_each(|end| marks.relate_block(end, Relation::Consumer));
                }
                if let Some(block) = focused
                    && let Part::Item(item) = scene.blocks[block as usize].part
                    && let Target::Value(_) = self.target_of(item)
                {
                    marks.relate_block(block, Relation::Selected);
                }
            }
            Some(Target::Node(node)) if self.selection.nodes.len() == 1 && scene.diagram.own_item(node).is_none() => {
                marks.row = self.selected_value().and_then(|value| scene.diagram.folded(value));
                focused.into_iter().for_each(|block| marks.relate_block(block, Relation::Consumer));
            }
            Some(Target::Node(_)) if self.selection.nodes.len() > 1 => {
                let blocks = self.selection.nodes.iter().filter_map(|&node| block_of(Target::Node(node)));
                blocks.for_each(|block| marks.relate_block(block, Relation::Selected));
            }
            _ => focused.into_iter().for_each(|block| {
                marks.relate_block(block, Relation::Selected);
                marks.relate_neighbours(scene, block);
            }),
        }
        if marks.whole_wires.len() > MOST_WHOLE_WIRES {
            marks.whole_wires.clear();
        }
        marks.whole_wires.sort_unstable();

        self.trace.iter().for_each(|trace| marks.fade_all_but(scene, trace));
        for block in self.search.hits.iter().filter_map(|hit| block_of(hit.target)) {
            marks.blocks[block as usize].is_hit = true;
        }
        for (block, mark) in (0..).zip(&marks.blocks) {
            marks.hits.extend(mark.is_hit.then_some(block));
            marks.selected.extend((mark.relation == Relation::Selected).then_some(block));
        }
        marks
    }
}
