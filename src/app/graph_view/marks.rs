//! What stands out in a scene: the selection and its neighbours, a trace, search hits and the overlay's tints.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::colors::{FADE, from_egui};
use super::finder::SearchHit;
use super::interface::{Heat, Overlay, Target, Tint};
use super::selection::{Selection, part_showing, target_of};
use crate::layout::{Color, Colouring, Palette, Part, Scene, paint};
use crate::tables::{self, Times};
use tensorscope_core::model::{NodeId, ValueId};

/// With more edges than this, those of the selection share their trunks like any others.
const MOST_WHOLE_WIRES: usize = 200;
const MOST_MARKERS: usize = 50_000;

pub struct DependencyTrace {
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

/// The overlay's colours and times, block by block.
pub struct Tints {
    heat: Option<Arc<Heat>>,
    times: Option<Arc<Times>>,
    pub colouring: Colouring,
}

impl Tints {
    pub fn new(scene: &Scene, Overlay { heat, times, .. }: &Overlay) -> Tints {
        let mut colouring = Colouring::default();
        if let Some(heat) = heat {
            colouring.title.clone_from(&heat.title);
            colouring.legend = heat.legend.iter().map(|(color, text)| (from_egui(*color), text.clone())).collect();
            for (block, (node, tint)) in heaviest_nodes(scene, heat) {
                // A closed group's heading has its whole time, which that of its slowest node would contradict.
                let time = times.as_ref().and_then(|times| times.get(&node)).map(|&time| tables::duration_text(time));
                let is_group = matches!(scene.blocks[block as usize].part, Part::Group(_));
                let badge = if is_group && time.as_ref() == Some(&tint.badge) { "" } else { &tint.badge };
                colouring.tints.insert(block, (from_egui(tint.color), badge.to_owned()));
            }
        }
        if let Some(times) = times
            && scene.diagram.groups.all.len() > 1
        {
            let of_groups = tables::time_of_groups(&scene.diagram, times);
            for (index, block) in (0..).zip(&scene.blocks) {
                if let Part::Group(group) = block.part
                    && !of_groups[group as usize].is_zero()
                {
                    colouring.times.insert(index, tables::duration_text(of_groups[group as usize]));
                }
            }
        }
        Tints { heat: heat.clone(), times: times.clone(), colouring }
    }

    pub fn are_of(&self, overlay: &Overlay) -> bool {
        self.heat.as_ref().map(Arc::as_ptr) == overlay.heat.as_ref().map(Arc::as_ptr)
            && self.times.as_ref().map(Arc::as_ptr) == overlay.times.as_ref().map(Arc::as_ptr)
    }

    pub fn color(&self, block: u32) -> Option<Color> {
        self.colouring.tints.get(&block).map(|&(color, _)| color)
    }
}

/// For each block, the node whose tint it takes: its own, or a closed group's heaviest.
fn heaviest_nodes<'a>(scene: &Scene, heat: &'a Heat) -> FxHashMap<u32, (NodeId, &'a Tint)> {
    let mut heaviest = FxHashMap::default();
    for (&node, tint) in &heat.nodes {
        let Some(block) = scene.diagram.own_item(node).and_then(|item| scene.block_of(Part::Item(item))) else {
            continue;
        };
        let (holder, held) = *heaviest.entry(block).or_insert((node, tint));
        // Among equals the first node wins, whatever the order of the map.
        if tint.weight.total_cmp(&held.weight).then(holder.cmp(&node)).is_gt() {
            heaviest.insert(block, (node, tint));
        }
    }
    heaviest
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
    pub fn new(
        scene: &Scene,
        selection: &Selection,
        trace: Option<&DependencyTrace>,
        hits: &[SearchHit],
        tints: Arc<Tints>,
    ) -> Marks {
        let mut marks = Marks {
            blocks: vec![Mark::default(); scene.blocks.len()],
            wires: vec![Mark::default(); scene.wires.len()],
            whole_wires: Vec::new(),
            row: None,
            tints,
            hits: Vec::new(),
            selected: Vec::new(),
        };
        marks.relate_selection(scene, selection);
        if marks.whole_wires.len() > MOST_WHOLE_WIRES {
            marks.whole_wires.clear();
        }
        marks.whole_wires.sort_unstable();
        if let Some(trace) = trace {
            marks.fade_all_but(scene, trace);
        }
        for block in hits.iter().filter_map(|hit| block_showing(scene, hit.target)) {
            marks.blocks[block as usize].is_hit = true;
        }
        for (block, mark) in (0..).zip(&marks.blocks) {
            if mark.is_hit {
                marks.hits.push(block);
            }
            if mark.relation == Relation::Selected {
                marks.selected.push(block);
            }
        }
        marks
    }

    /// The blocks that must be seen from any distance: hits, then (`true`) the selection. Of very many, a sample.
    pub fn markers(&self) -> impl Iterator<Item = (bool, &u32)> {
        [(false, &self.hits), (true, &self.selected)].into_iter().flat_map(|(is_selection, blocks)| {
            blocks.iter().step_by(blocks.len() / MOST_MARKERS + 1).map(move |block| (is_selection, block))
        })
    }

    /// The one colour of a block that is too small for more.
    pub fn far_color(&self, scene: &Scene, block: u32, palette: &Palette) -> Color {
        let mark = self.blocks[block as usize];
        let color =
            self.tints.color(block).unwrap_or_else(|| paint::block_color(&scene.blocks[block as usize], palette));
        if mark.is_faded { color.mixed(palette.background, FADE) } else { color }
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
        if *known != Relation::Selected {
            *known = relation;
        }
    }

    fn relate_neighbours(&mut self, scene: &Scene, block: u32) {
        for &wire in scene.edges_to(block) {
            self.relate_edge(scene, wire, Relation::Producer);
            self.relate_block(scene.wires[wire as usize].source, Relation::Producer);
        }
        for &wire in scene.edges_from(block) {
            self.relate_edge(scene, wire, Relation::Consumer);
            if let Some(end) = scene.wires[wire as usize].target {
                self.relate_block(end, Relation::Consumer);
            }
        }
    }

    fn fade_all_but(&mut self, scene: &Scene, trace: &DependencyTrace) {
        for mark in self.blocks.iter_mut().chain(&mut self.wires) {
            mark.is_faded = true;
        }
        let reached = (0..).zip(&trace.items).filter(|&(_, &reached)| reached);
        for block in reached.filter_map(|(item, _)| scene.block_of(Part::Item(item))) {
            self.blocks[block as usize].is_faded = false;
        }
        for (last, wire) in (0..).zip(&scene.wires) {
            let Some(target) = wire.target else { continue };
            if !self.blocks[wire.source as usize].is_faded && !self.blocks[target as usize].is_faded {
                for wire in scene.upstream(last) {
                    self.wires[wire as usize].is_faded = false;
                }
            }
        }
    }

    fn relate_selection(&mut self, scene: &Scene, selection: &Selection) {
        let diagram = &scene.diagram;
        let selected_block = selection.part.and_then(|part| scene.block_of(part));
        match selection.primary {
            Some(Target::Value(value)) => {
                self.relate_value(scene, diagram.flat.resolve(value));
                if let Some(block) = selected_block
                    && let Part::Item(item) = scene.blocks[block as usize].part
                    && let Target::Value(_) = target_of(diagram, item)
                {
                    self.relate_block(block, Relation::Selected);
                }
            }
            // A constant that is folded into its reader.
            Some(Target::Node(node)) if selection.nodes.len() == 1 && diagram.own_item(node).is_none() => {
                self.row = selection.value(&diagram.model).and_then(|value| diagram.folded(value));
                if let Some(block) = selected_block {
                    self.relate_block(block, Relation::Consumer);
                }
            }
            Some(Target::Node(_)) if selection.nodes.len() > 1 => {
                for block in selection.nodes.iter().filter_map(|&node| block_showing(scene, Target::Node(node))) {
                    self.relate_block(block, Relation::Selected);
                }
            }
            Some(Target::Node(_)) | None => {
                if let Some(block) = selected_block {
                    self.relate_block(block, Relation::Selected);
                    self.relate_neighbours(scene, block);
                }
            }
        }
    }

    fn relate_value(&mut self, scene: &Scene, value: ValueId) {
        self.row = scene.diagram.folded(value);
        for (index, wire) in (0..).zip(&scene.wires).filter(|(_, wire)| wire.value == Some(value)) {
            self.relate_edge(scene, index, Relation::Selected);
            self.relate_block(wire.source, Relation::Producer);
            if let Some(end) = wire.target {
                self.relate_block(end, Relation::Consumer);
            }
        }
    }
}

fn block_showing(scene: &Scene, target: Target) -> Option<u32> {
    scene.block_of(part_showing(&scene.diagram, target)?)
}
