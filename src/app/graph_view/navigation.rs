//! Going from one scene to another: opening groups, entering functions, Back and Forward.
//!
//! A new scene is laid out in the background, and the old one stays in use until then. A method that takes `camera`
//! notes it in the history, as where Back returns to.

use std::sync::Arc;

use anyhow::Result;
use eframe::egui::Context;

use super::camera::Camera;
use super::camera_goal::CameraGoal;
use super::first_view::{SavedView, first_trail, lasting_name};
use super::interface::{Preferences, Target};
use super::selection::{item_showing, part_showing};
use crate::app::task::{self, Task};
use crate::layout::{Diagram, Request, Scene};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{FlatGraph, GraphId, GraphKind, Model, NodeId};

const LONGEST_HISTORY: usize = 50;

/// Which boxes of a diagram are showing.
#[derive(Clone)]
pub struct Expansion {
    diagram: Arc<Diagram>,
    /// For each group.
    pub open: Vec<bool>,
    /// For each item, while only a neighbourhood is shown.
    pub only: Option<Vec<bool>>,
}

struct LaidOut {
    scene: Arc<Scene>,
    expansion: Expansion,
}

#[derive(Clone)]
struct Location {
    trail: Vec<GraphId>,
    /// None opens the graph as for the first time.
    expansion: Option<Expansion>,
    goal: CameraGoal,
}

struct PendingLayout {
    location: Location,
    /// Started by the next frame.
    task: Option<Task<LaidOut>>,
}

/// What a finished layout has changed.
pub enum SceneChange {
    /// Other boxes of the same diagram are showing.
    Rearranged,
    NewDiagram,
}

pub struct Navigator {
    model: Arc<Model>,
    pub preferences: Preferences,
    /// The graphs by which the user came here; the last is on the canvas.
    trail: Vec<GraphId>,
    current: LaidOut,
    pending: Option<PendingLayout>,
    /// Where the camera is to go in the next frame, when the size of the canvas is known.
    goal: Option<CameraGoal>,
    back: Vec<Location>,
    forward: Vec<Location>,
    /// Why the last layout or search failed.
    pub failure: Option<String>,
}

impl Navigator {
    pub fn new(model: Arc<Model>, preferences: Preferences, saved: Option<&SavedView>, job: &Job) -> Result<Navigator> {
        let location = if let Some(saved) = saved
            && let Some(trail) = saved.trail_in(&model)
            && let Some(&graph) = trail.last()
        {
            let diagram = Arc::new(Diagram::new(model.clone(), graph, preferences.folding, job)?);
            let expansion = Expansion { open: diagram.groups.open_by_path(&saved.open), diagram, only: None };
            Location { trail, expansion: Some(expansion), goal: saved.camera.map_or(CameraGoal::Start, CameraGoal::At) }
        } else {
            Location { trail: first_trail(&model)?, expansion: None, goal: CameraGoal::Start }
        };
        Ok(Navigator {
            current: lay_out(&model, &location, preferences, job)?,
            model,
            preferences,
            trail: location.trail,
            pending: None,
            goal: Some(location.goal),
            back: Vec::new(),
            forward: Vec::new(),
            failure: None,
        })
    }

    pub fn scene(&self) -> &Arc<Scene> {
        &self.current.scene
    }

    pub fn trail(&self) -> &[GraphId] {
        &self.trail
    }

    pub fn shows_neighbourhood(&self) -> bool {
        self.current.expansion.only.is_some()
    }

    pub fn can_go_back(&self) -> bool {
        !self.back.is_empty()
    }

    pub fn can_go_forward(&self) -> bool {
        !self.forward.is_empty()
    }

    /// The layout in progress.
    pub fn job(&self) -> Option<&Job> {
        self.pending.as_ref()?.task.as_ref().map(Task::job)
    }

    pub fn take_goal(&mut self) -> Option<CameraGoal> {
        self.goal.take()
    }

    pub fn save(&self, camera: Camera, selected: Option<Target>) -> SavedView {
        let Expansion { diagram, open, only } = &self.current.expansion;
        let camera = match self.goal {
            None => Some(camera),
            // A tab that has not been in front yet still has its restored camera ahead of it.
            Some(CameraGoal::At(restored)) => Some(restored),
            Some(_) => None,
        };
        let mut saved = SavedView {
            trail: self.trail.iter().map(|&graph| lasting_name(&self.model, graph)).collect(),
            open: diagram.groups.paths_of(open),
            // A neighbourhood is not restored, and its camera would mean nothing in the whole graph.
            camera: if only.is_some() { None } else { camera },
            node: None,
            value: None,
        };
        match selected {
            Some(Target::Node(node)) => saved.node = Some(self.model[node].name.to_string()),
            Some(Target::Value(value)) => saved.value = Some(self.model[value].name.to_string()),
            None => {}
        }
        saved
    }

    /// Goes to the graph of `target`, opens its groups and flies there.
    pub fn reveal(&mut self, target: Target, camera: Camera) {
        let home = self.model.unwrapped_graph(match target {
            Target::Node(node) => self.model[node].graph,
            Target::Value(value) => self.model[value].graph,
        });
        let goal = CameraGoal::Reveal(target);
        let scene = self.scene();
        let has_own_box = part_showing(&scene.diagram, target)
            .is_some_and(|part| scene.block_of(part).is_some_and(|block| scene.blocks[block as usize].part == part));
        let is_up_to_date = scene.style == self.preferences.style && scene.diagram.folds == self.preferences.folding;
        if has_own_box && is_up_to_date {
            self.pending = None;
            self.goal = Some(goal);
        } else if has_own_box || home == scene.diagram.graph {
            self.request(self.here(goal));
        } else {
            self.leave_for(self.trail_to(home), goal, camera);
        }
    }

    pub fn show_graph(&mut self, graph: GraphId, camera: Camera) {
        let graph = self.model.unwrapped_graph(graph);
        if graph != self.scene().diagram.graph {
            self.leave_for(self.trail_to(graph), CameraGoal::Start, camera);
        }
    }

    /// Goes into a function or region of a node in this graph.
    pub fn enter(&mut self, graph: GraphId, camera: Camera) {
        // A recursive function would otherwise lengthen the trail for ever.
        let mut trail: Vec<GraphId> = self.trail.iter().copied().take_while(|&passed| passed != graph).collect();
        trail.push(graph);
        self.leave_for(trail, CameraGoal::Start, camera);
    }

    /// Returns to a graph of the trail, as it was left if it was visited.
    pub fn return_to(&mut self, step: usize, camera: Camera) {
        let trail = self.trail[..=step].to_vec();
        let location = match self.back.iter().rev().find(|location| location.trail == trail) {
            Some(visited) => visited.clone(),
            None => {
                let caller = caller_of(&self.model, self.trail[step + 1], self.trail[step]);
                let goal = caller.map_or(CameraGoal::Start, |node| CameraGoal::Reveal(Target::Node(node)));
                Location { trail, expansion: None, goal }
            }
        };
        self.remember(camera);
        self.request(location);
    }

    /// Makes the present view the one that Back returns to.
    pub fn remember(&mut self, camera: Camera) {
        self.forward.clear();
        self.back.drain(..self.back.len().saturating_sub(LONGEST_HISTORY));
        self.back.push(self.here(self.goal.unwrap_or(CameraGoal::At(camera))));
    }

    pub fn go_back(&mut self, camera: Camera) {
        if let Some(location) = self.back.pop() {
            self.forward.push(self.destination(CameraGoal::At(camera)));
            self.request(location);
        }
    }

    pub fn go_forward(&mut self, camera: Camera) {
        if let Some(location) = self.forward.pop() {
            self.back.push(self.destination(CameraGoal::At(camera)));
            self.request(location);
        }
    }

    /// Lays out the present graph again, with other boxes showing.
    pub fn rearrange(&mut self, goal: CameraGoal, change: impl FnOnce(&mut Expansion)) {
        let mut expansion = self.current.expansion.clone();
        change(&mut expansion);
        self.request(Location { trail: self.trail.clone(), expansion: Some(expansion), goal });
    }

    /// Lays out again after a change of preferences, be it here or where the view is going.
    pub fn restyle(&mut self, goal: CameraGoal) {
        self.request(self.destination(goal));
    }

    /// Starts the layout that was asked for, or takes up the one that is done.
    pub fn poll(&mut self, ctx: &Context) -> Option<SceneChange> {
        let PendingLayout { location, task } = self.pending.as_mut()?;
        let task = task.get_or_insert_with(|| {
            let model = self.model.clone();
            let location = location.clone();
            let preferences = self.preferences;
            Task::spawn(ctx, move |job| Ok(lay_out(&model, &location, preferences, job)?))
        });
        let outcome = task.poll()?;
        let location = self.pending.take()?.location;
        match outcome {
            Ok(laid_out) => Some(self.show(ctx, location, laid_out)),
            Err(error) => {
                self.preferences.style = self.scene().style;
                self.preferences.folding = self.scene().diagram.folds;
                self.failure = (!task::is_cancellation(&error)).then(|| format!("The layout failed: {error:#}"));
                None
            }
        }
    }

    fn show(&mut self, ctx: &Context, location: Location, laid_out: LaidOut) -> SceneChange {
        let diagram = &laid_out.scene.diagram;
        let is_same_diagram = Arc::ptr_eq(&self.scene().diagram, diagram);
        let is_asked_diagram = location.expansion.is_some_and(|asked| Arc::ptr_eq(&asked.diagram, diagram));
        self.goal = Some(match location.goal {
            // The parts of a diagram mean nothing in the one that a change of folding has put in its place.
            CameraGoal::Pinned { .. } if !is_asked_diagram => CameraGoal::Start,
            goal => goal,
        });
        self.trail = location.trail;
        self.failure = None;
        task::discard(ctx, std::mem::replace(&mut self.current, laid_out));
        if is_same_diagram { SceneChange::Rearranged } else { SceneChange::NewDiagram }
    }

    /// The present trail as far as `graph`; else the graphs that enclose it.
    fn trail_to(&self, mut graph: GraphId) -> Vec<GraphId> {
        if let Some(step) = self.trail.iter().position(|&passed| passed == graph) {
            return self.trail[..=step].to_vec();
        }
        let mut trail = vec![graph];
        while self.model[graph].kind == GraphKind::Region
            && let Some(parent) = self.model[graph].parent
        {
            graph = self.model.unwrapped_graph(self.model[parent].graph);
            trail.push(graph);
        }
        trail.reverse();
        trail
    }

    fn here(&self, goal: CameraGoal) -> Location {
        Location { trail: self.trail.clone(), expansion: Some(self.current.expansion.clone()), goal }
    }

    /// Where the view is going; if nowhere, the present location with `goal`.
    fn destination(&self, goal: CameraGoal) -> Location {
        match &self.pending {
            Some(pending) => pending.location.clone(),
            None => self.here(goal),
        }
    }

    fn leave_for(&mut self, trail: Vec<GraphId>, goal: CameraGoal, camera: Camera) {
        self.remember(camera);
        self.request(Location { trail, expansion: None, goal });
    }

    fn request(&mut self, location: Location) {
        self.pending = Some(PendingLayout { location, task: None });
    }
}

/// The node of `outer` that calls or holds `inner`.
fn caller_of(model: &Model, inner: GraphId, outer: GraphId) -> Option<NodeId> {
    FlatGraph::new(model, outer)
        .nodes
        .into_iter()
        .find(|&node| model[node].regions.contains(&inner) || model.callees(node).any(|(_, callee)| callee == inner))
}

fn lay_out(model: &Arc<Model>, location: &Location, preferences: Preferences, job: &Job) -> Result<LaidOut, Cancelled> {
    let mut expansion = match &location.expansion {
        Some(known) if known.diagram.folds == preferences.folding => known.clone(),
        known => {
            let graph = *location.trail.last().expect("a trail ends at the graph that is shown");
            let diagram = Arc::new(Diagram::new(model.clone(), graph, preferences.folding, job)?);
            let open = match known {
                Some(known) => diagram.groups.open_by_path(&known.diagram.groups.paths_of(&known.open)),
                None => diagram.groups.open_at_first(),
            };
            Expansion { diagram, open, only: None }
        }
    };
    let Expansion { diagram, open, only } = &mut expansion;
    if let CameraGoal::Reveal(target) = location.goal
        && let Some(item) = item_showing(diagram, target)
    {
        for group in diagram.groups.ancestry(diagram.groups.of_item[item as usize]) {
            open[group as usize] = true;
        }
        only.take_if(|only| !only[item as usize]);
    }
    let request = Request { style: preferences.style, open: open.clone(), only: only.clone() };
    Ok(LaidOut { scene: Arc::new(Scene::new(diagram.clone(), &request, job)?), expansion })
}
