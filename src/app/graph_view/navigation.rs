//! Going from one scene to another: opening groups, entering functions, Back and Forward, and saved views.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Context, Pos2};

use super::camera::{Camera, MARGIN, READABLE_ZOOM};
use super::selecting::item_showing;
use super::{Event, GraphView, Preferences, Target};
use crate::app::task::{self, Task};
use crate::layout::{Block, Diagram, Part, ROOT, Request, Scene, Subject, point};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{FlatGraph, Format, GraphId, GraphKind, Model, NodeId, ValueId};

const LONGEST_HISTORY: usize = 50;
/// How many calls the first view follows, from a graph that only passes its inputs on.
const MOST_FORWARDING_CALLS: usize = 8;

/// Which boxes of a diagram are showing.
#[derive(Clone)]
pub struct Unfolding {
    pub diagram: Arc<Diagram>,
    pub open: Vec<bool>,
    pub only: Option<Vec<bool>>,
}

pub struct Shown {
    pub scene: Arc<Scene>,
    pub unfolding: Unfolding,
}

/// Where the camera goes when a scene appears.
#[derive(Clone, Copy)]
pub enum Arrival {
    /// To the inputs, at a readable zoom.
    Start,
    Fit,
    At(Camera),
    /// A part of the same diagram keeps its corner on screen, and stays under the pointer.
    Pinned {
        part: Part,
        corner: Pos2,
        pointer: Option<Pos2>,
    },
    /// The target keeps its middle on screen.
    Around(Target, Pos2),
    Reveal(Target),
}

#[derive(Clone)]
struct Place {
    trail: Vec<GraphId>,
    /// None opens the graph as for the first time.
    unfolding: Option<Unfolding>,
    arrival: Arrival,
}

/// The way to a place that is not laid out yet.
pub struct Journey {
    to: Place,
    task: Option<Task<Shown>>,
}

impl Journey {
    pub fn job(&self) -> Option<&Job> {
        self.task.as_ref().map(Task::job)
    }
}

#[derive(Default)]
pub struct History {
    back: Vec<Place>,
    forward: Vec<Place>,
}

impl History {
    pub fn can_step(&self, back: bool) -> bool {
        !(if back { &self.back } else { &self.forward }).is_empty()
    }
}

/// Graph, open groups, camera and selection, by name, so that they carry over to a changed file.
pub struct SavedView {
    trail: Vec<String>,
    open: Vec<String>,
    camera: Option<Camera>,
    node: Option<String>,
    value: Option<String>,
}

impl SavedView {
    pub(super) fn selection(&self, model: &Model, graph: GraphId) -> Option<Target> {
        let is_here = |home: GraphId| model.unwrapped_graph(home) == graph;
        let node = self
            .node
            .as_ref()
            .and_then(|name| model.node_ids().find(|&id| model[id].name == name && is_here(model[id].graph)));
        let value = || {
            let name = self.value.as_ref()?;
            model.value_ids().find(|&id| model[id].name == name && is_here(model[id].graph))
        };
        node.map(Target::Node).or_else(|| value().map(Target::Value))
    }
}

/// Tells apart the regions of different nodes, which may share a name.
fn lasting_name(model: &Model, graph: GraphId) -> String {
    let holder = model[graph].parent.map(|parent| &model[parent]);
    let place =
        holder.map(|node| (&model[node.graph].name, &node.name, node.regions.iter().position(|&id| id == graph)));
    match place.filter(|_| model[graph].kind == GraphKind::Region) {
        Some((outer, node, index)) => format!("{outer}/{node}/{}/{}", index.unwrap_or(0), model.qualified_name(graph)),
        None => model.qualified_name(graph),
    }
}

pub fn first_view(
    model: &Arc<Model>,
    preferences: Preferences,
    saved: Option<&SavedView>,
    job: &Job,
) -> Result<(Vec<GraphId>, Shown, Arrival)> {
    let find = |name: &String| model.graph_ids().find(|&graph| lasting_name(model, graph) == *name);
    let restored = saved.and_then(|saved| Some((saved, saved.trail.iter().map(find).collect::<Option<Vec<_>>>()?)));
    let place = match restored.and_then(|(saved, trail)| Some((saved, *trail.last()?, trail))) {
        Some((saved, graph, trail)) => {
            let diagram = Arc::new(Diagram::new(model.clone(), graph, preferences.folding, job)?);
            let unfolding = Unfolding { open: diagram.groups.open_by_path(&saved.open), diagram, only: None };
            Place { trail, unfolding: Some(unfolding), arrival: saved.camera.map_or(Arrival::Start, Arrival::At) }
        }
        None => Place { trail: first_trail(model)?, unfolding: None, arrival: Arrival::Start },
    };
    let shown = lay_out(model, &place, preferences, job)?;
    Ok((place.trail, shown, place.arrival))
}

/// A SavedModel's signature is a call of a call of the network, and the network is what people came to see.
fn first_trail(model: &Model) -> Result<Vec<GraphId>> {
    let entry = model.find_entry(None)?;
    let mut trail = vec![model.unwrapped_graph(entry.graph)];
    let mut results: Vec<_> = model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
    while trail.len() <= MOST_FORWARDING_CALLS && model.format == Format::SavedModel {
        let call_behind = |&value: &ValueId| {
            let producers = std::iter::successors(model[value].producer(), |&node: &NodeId| {
                (model[node].op.name == "Identity").then(|| model[model[node].operands().next()?].producer())?
            });
            producers
                .take(MOST_FORWARDING_CALLS)
                .last()
                .filter(|&node| model[node].op.name.ends_with("PartitionedCall"))
        };
        let call = results
            .first()
            .and_then(call_behind)
            .filter(|&call| results.iter().all(|value| call_behind(value) == Some(call)));
        let is_given =
            |operand: ValueId| model[operand].producer().is_none_or(|node: NodeId| model[node].inputs.is_empty());
        let call = call.filter(|&call| model[call].operands().all(is_given));
        let Some((_, callee)) = call.and_then(|call| model.callees(call).next()) else { break };
        trail.push(callee);
        results.clone_from(&model[callee].outputs);
    }
    Ok(trail)
}

fn lay_out(model: &Arc<Model>, place: &Place, preferences: Preferences, job: &Job) -> Result<Shown, Cancelled> {
    let mut unfolding = match &place.unfolding {
        Some(known) if known.diagram.folds == preferences.folding => known.clone(),
        known => {
            let graph = *place.trail.last().expect("a trail ends at the graph that is shown");
            let diagram = Arc::new(Diagram::new(model.clone(), graph, preferences.folding, job)?);
            let open = match known {
                Some(known) => diagram.groups.open_by_path(&known.diagram.groups.paths_of(&known.open)),
                None => diagram.groups.open_at_first(),
            };
            Unfolding { diagram, open, only: None }
        }
    };
    let Unfolding { diagram, open, only } = &mut unfolding;
    if let Arrival::Reveal(target) = place.arrival
        && let Some(item) = item_showing(diagram, target)
    {
        diagram.groups.ancestry(diagram.groups.of_item[item as usize]).for_each(|group| open[group as usize] = true);
        only.take_if(|only| !only[item as usize]);
    }
    let request = Request { style: preferences.style, open: open.clone(), only: only.clone() };
    Ok(Shown { scene: Arc::new(Scene::new(diagram.clone(), &request, job)?), unfolding })
}

impl GraphView {
    pub fn save(&self) -> SavedView {
        let Unfolding { diagram, open, only } = &self.shown.unfolding;
        let (node, value) = match self.selection.primary {
            Some(Target::Node(node)) => (Some(self.model[node].name.to_string()), None),
            Some(Target::Value(value)) => (None, Some(self.model[value].name.to_string())),
            None => (None, None),
        };
        SavedView {
            trail: self.trail.iter().map(|&graph| lasting_name(&self.model, graph)).collect(),
            open: diagram.groups.paths_of(open),
            camera: (only.is_none() && self.arrival.is_none()).then(|| self.viewport.destination()),
            node,
            value,
        }
    }

    /// Selects `target`, goes to its graph, opens its groups and flies there.
    pub fn reveal(&mut self, target: Target) {
        self.select(Some(target));
        let home = self.model.unwrapped_graph(match target {
            Target::Node(node) => self.model[node].graph,
            Target::Value(value) => self.model[value].graph,
        });
        let arrival = Arrival::Reveal(target);
        let is_own_box = |part: Part| {
            self.scene().block_of(part).is_some_and(|block| self.scene().blocks[block as usize].part == part)
        };
        if self.focus.is_some_and(is_own_box) {
            (self.journey, self.arrival) = (None, Some(arrival));
            if self.scene().style != self.preferences.style || self.scene().diagram.folds != self.preferences.folding {
                self.rearrange(arrival, |_| {});
            }
        } else if home == self.graph() {
            self.rearrange(arrival, |_| {});
        } else {
            self.leave_for(self.trail_to(home), arrival);
        }
    }

    pub fn show_graph(&mut self, graph: GraphId) {
        let graph = self.model.unwrapped_graph(graph);
        if graph != self.graph() {
            self.leave_for(self.trail_to(graph), Arrival::Start);
        }
    }

    /// Goes into a function or region of a node in this graph.
    pub(super) fn enter(&mut self, graph: GraphId) {
        let mut trail = self.trail.clone();
        trail.truncate(trail.iter().position(|&passed| passed == graph).unwrap_or(trail.len()));
        trail.push(graph);
        self.leave_for(trail, Arrival::Start);
    }

    /// Returns to a graph of the trail, as it was left if it was visited.
    pub(super) fn return_to(&mut self, step: usize) {
        let (trail, inner) = (self.trail[..=step].to_vec(), self.trail[step + 1]);
        let visited = self.history.back.iter().rev().find(|place| place.trail == trail).cloned();
        let calls = |&node: &_| self.model.callees(node).any(|(_, callee)| callee == inner);
        let flat = || FlatGraph::new(&self.model, trail[step]).nodes;
        let caller = || flat().into_iter().find(|node| calls(node) || self.model[*node].regions.contains(&inner));
        let arrival = || caller().map_or(Arrival::Start, |node| Arrival::Reveal(Target::Node(node)));
        let place = visited.unwrap_or_else(|| Place { arrival: arrival(), trail: trail.clone(), unfolding: None });
        self.remember();
        self.set_out(place);
    }

    /// The present trail as far as `graph`; else the graphs that enclose it.
    fn trail_to(&self, graph: GraphId) -> Vec<GraphId> {
        if let Some(step) = self.trail.iter().position(|&passed| passed == graph) {
            return self.trail[..=step].to_vec();
        }
        let outer = |&inner: &GraphId| {
            let parent = self.model[inner].parent.filter(|_| self.model[inner].kind == GraphKind::Region);
            Some(self.model.unwrapped_graph(self.model[parent?].graph))
        };
        let mut trail: Vec<GraphId> = std::iter::successors(Some(graph), outer).collect();
        trail.reverse();
        trail
    }

    fn here(&self, arrival: Arrival) -> Place {
        Place { trail: self.trail.clone(), unfolding: Some(self.shown.unfolding.clone()), arrival }
    }

    pub(super) fn remember(&mut self) {
        self.history.forward.clear();
        self.history.back.drain(..self.history.back.len().saturating_sub(LONGEST_HISTORY));
        self.history.back.push(self.here(self.arrival.unwrap_or(Arrival::At(self.viewport.destination()))));
    }

    pub(super) fn step_history(&mut self, back: bool) {
        let here = self.here(Arrival::At(self.viewport.destination()));
        let here = self.journey.as_ref().map_or(here, |journey| journey.to.clone());
        let History { back: past, forward: future } = &mut self.history;
        let (from, onto) = if back { (past, future) } else { (future, past) };
        if let Some(place) = from.pop() {
            onto.push(here);
            self.set_out(place);
        }
    }

    fn leave_for(&mut self, trail: Vec<GraphId>, arrival: Arrival) {
        self.remember();
        self.set_out(Place { trail, unfolding: None, arrival });
    }

    fn set_out(&mut self, to: Place) {
        self.journey = Some(Journey { to, task: None });
        self.wake();
    }

    /// Lays out the present graph again, with other boxes showing.
    pub(super) fn rearrange(&mut self, arrival: Arrival, change: impl FnOnce(&mut Unfolding)) {
        let mut unfolding = self.shown.unfolding.clone();
        change(&mut unfolding);
        self.set_out(Place { trail: self.trail.clone(), unfolding: Some(unfolding), arrival });
    }

    /// Lays out again after a change of preferences, be it here or where the view is going.
    pub(super) fn restyle(&mut self) {
        let place = self.journey.take().map_or_else(|| self.here(self.staying()), |journey| journey.to);
        self.set_out(place);
    }

    /// The arrival that keeps the selection, or else the box nearest to the middle, where it is on screen.
    pub(super) fn staying(&self) -> Arrival {
        let (scene, visible) = (self.scene(), self.viewport.visible());
        let mut nearest: Option<(f64, &Block)> = None;
        scene.block_index.visit(visible, visible.height() / 50.0, &mut |rect, index| {
            let distance = (rect.center() - visible.center()).length();
            if nearest.is_none_or(|(least, _)| distance < least) {
                nearest = Some((distance, &scene.blocks[index as usize]));
            }
            true
        });
        let selected =
            self.focus.and_then(|part| Some((part, scene.rect_of(part)?))).filter(|(_, rect)| visible.encloses(*rect));
        let is_at_start = visible.contains(self.first_block().map_or(visible.center(), |block| block.rect.center()));
        let middle = nearest.map(|(_, block)| (block.part, block.rect)).filter(|_| !is_at_start);
        let around = selected.or(middle).and_then(|(part, rect)| {
            let item = match part {
                Part::Item(item) => item,
                Part::Group(group) => scene.diagram.groups.items_within(group).next()?,
            };
            Some(Arrival::Around(self.target_of(item), self.viewport.lens().pos(rect.center())))
        });
        around.unwrap_or(Arrival::Start)
    }

    pub(super) fn set_group_open(&mut self, group: u32, is_open: bool, pointer: Option<Pos2>) {
        let part = Part::Group(group);
        let Some(rect) = self.scene().rect_of(part).filter(|_| group != ROOT) else { return };
        let arrival = Arrival::Pinned { part, corner: self.viewport.lens().pos(rect.min), pointer };
        self.rearrange(arrival, |unfolding| unfolding.open[group as usize] = is_open);
    }

    /// Starts the layout that was asked for, or takes up the one that is done.
    pub(super) fn travel(&mut self, ctx: &Context) {
        let Some(Journey { to, task }) = &mut self.journey else { return };
        let task = task.get_or_insert_with(|| {
            let (model, place, preferences) = (self.model.clone(), to.clone(), self.preferences);
            Task::spawn(ctx, move |job| Ok(lay_out(&model, &place, preferences, job)?))
        });
        let Some((outcome, journey)) = task.poll().and_then(|outcome| Some((outcome, self.journey.take()?))) else {
            return;
        };
        let shown = match outcome {
            Ok(shown) => shown,
            Err(error) => {
                (self.preferences.style, self.preferences.folding) = (self.scene().style, self.scene().diagram.folds);
                self.failure = (!task::is_cancellation(&error)).then(|| format!("The layout failed: {error:#}"));
                return;
            }
        };
        let old = std::mem::replace(&mut self.shown, shown);
        (self.trail, self.arrival, self.marks, self.failure) = (journey.to.trail, Some(journey.to.arrival), None, None);
        self.tints = None;
        self.canvas.forget_scene();
        // The parts of a diagram mean nothing in the one that a change of folding has put in its place.
        if !journey.to.unfolding.is_some_and(|asked| Arc::ptr_eq(&asked.diagram, &self.shown.scene.diagram)) {
            self.arrival = self
                .arrival
                .map(|arrival| if matches!(arrival, Arrival::Pinned { .. }) { Arrival::Start } else { arrival });
        }
        if !Arc::ptr_eq(&old.scene.diagram, &self.scene().diagram) {
            self.trace = None;
            let kept = self.selection.primary.filter(|&target| self.part_showing(target).is_some());
            if kept.is_none() && self.selection != super::Selection::default() {
                self.emit(Event::SelectionChanged);
            }
            self.select(kept);
        }
        task::discard(ctx, old);
    }

    /// The input that comes first along the flow, or failing that any box.
    fn first_block(&self) -> Option<&Block> {
        let scene = self.scene();
        let order = |block: &&Block| {
            let is_input = matches!(block.part, Part::Item(item) if matches!(scene.diagram.items[item as usize], Subject::Input(_)));
            let is_unread = scene.block_of(block.part).is_none_or(|block| scene.edges_from(block).is_empty());
            (is_unread, !is_input, scene.style.direction.orient(block.rect.min).y as i64)
        };
        scene.blocks.iter().min_by_key(order)
    }

    /// Moves the camera as the last journey asked.
    pub(super) fn arrive(&mut self) {
        let Some(arrival) = self.arrival.take() else { return };
        let scene = self.scene().clone();
        self.viewport.bounds = scene.bounds;
        let rect_of = |target: Target| scene.rect_of(self.part_showing(target)?);
        let (zoom, whole) = (self.viewport.destination().zoom, self.viewport.fitting(scene.bounds));
        match arrival {
            Arrival::Fit => self.viewport.jump(whole),
            Arrival::At(camera) => self.viewport.jump(camera),
            Arrival::Pinned { part, corner, pointer } if let Some(rect) = scene.rect_of(part) => {
                self.viewport.pin(rect.min, corner, zoom);
                match pointer {
                    Some(pointer) => {
                        self.viewport.pin(rect.grown(-4.0).nearest(self.viewport.lens().point(pointer)), pointer, zoom)
                    }
                    None => self.viewport.bring_into_view(rect),
                }
            }
            Arrival::Around(target, pos) if let Some(rect) = rect_of(target) => {
                self.viewport.pin(rect.center(), pos, zoom)
            }
            Arrival::Reveal(target) if let Some(rect) = rect_of(target) => {
                if zoom < READABLE_ZOOM {
                    self.viewport.fly(Camera { center: rect.center(), zoom: 1.0 });
                } else if !self.viewport.visible().grown(-MARGIN).encloses(rect) {
                    self.viewport.fly(Camera { center: rect.center(), zoom });
                }
            }
            _ => {
                let orient = |at| scene.style.direction.orient(at);
                let (size, first) =
                    (orient(self.viewport.size()), self.first_block().map_or(scene.bounds, |block| block.rect));
                let is_narrow = orient(scene.bounds.size()).x + 2.0 * MARGIN < size.x;
                let across = orient(if is_narrow { scene.bounds.center() } else { first.center() }).x;
                let is_near_top = orient(first.min).y < size.y / 2.0;
                let along = if is_near_top { 0.0 } else { orient(first.min).y - MARGIN } + size.y / 2.0 - MARGIN;
                let start = Camera { center: orient(point(across, along)), zoom: 1.0 };
                self.viewport.jump(if whole.zoom >= READABLE_ZOOM { whole } else { start });
            }
        }
    }
}
