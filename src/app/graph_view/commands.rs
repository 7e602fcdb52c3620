//! What each command does.

use super::camera::{Camera, READABLE_ZOOM};
use super::marks::Trace;
use super::navigation::Arrival;
use super::{Command, GraphView, Preferences, Selection, Target};
use crate::layout::{Direction, Part, Point, ROOT, Rect, point};
use tensorscope_core::model::GraphId;

const ZOOM_STEP: f64 = 1.4;
/// A neighbourhood reaches this many edges each way.
const NEIGHBOURHOOD_STEPS: usize = 3;

/// The preference that a command switches, and whether it changes the layout.
fn switch(preferences: &mut Preferences, command: Command) -> Option<(&mut bool, bool)> {
    Some(match command {
        Command::ToggleGroups => (&mut preferences.style.groups, true),
        Command::ToggleFolding => (&mut preferences.folding, true),
        Command::ToggleNames => (&mut preferences.style.names, true),
        Command::ToggleAttributes => (&mut preferences.style.attributes, true),
        Command::ToggleEdgeLabels => (&mut preferences.style.edge_labels, true),
        Command::ToggleMinimap => (&mut preferences.minimap, false),
        Command::ToggleWheelZoom => (&mut preferences.wheel_zooms, false),
        _ => return None,
    })
}

impl GraphView {
    pub fn apply(&mut self, command: Command) {
        if !self.is_enabled(command) {
            return;
        }
        self.wake();
        let camera = self.viewport.destination();
        match command {
            Command::Fit => self.viewport.fly(self.viewport.fitting(self.scene().bounds)),
            Command::FitSelection => self.fit_selection(),
            Command::ZoomIn => self.viewport.fly(Camera { zoom: camera.zoom * ZOOM_STEP, ..camera }),
            Command::ZoomOut => self.viewport.fly(Camera { zoom: camera.zoom / ZOOM_STEP, ..camera }),
            Command::ActualSize => self.viewport.fly(Camera { zoom: 1.0, ..camera }),
            Command::Back | Command::Forward => self.step_history(command == Command::Back),
            Command::Enter => match (self.focus, self.selected_body()) {
                (Some(Part::Group(group)), _) => {
                    self.set_group_open(group, self.scene().frame_of(group).is_none(), None)
                }
                (_, Some(body)) => self.enter(body),
                _ => {}
            },
            Command::Leave => match self.group_to_close() {
                Some(group) => {
                    self.choose_part(Part::Group(group));
                    self.set_group_open(group, false, None);
                }
                None => self.return_to(self.trail.len() - 2),
            },
            Command::ExpandAll | Command::CollapseAll => {
                self.rearrange(self.staying(), |unfolding| unfolding.open.fill(command == Command::ExpandAll));
            }
            Command::ToggleDirection => {
                let direction = &mut self.preferences.style.direction;
                *direction = if *direction == Direction::Down { Direction::Right } else { Direction::Down };
                self.restyle();
            }
            Command::ToggleGroups
            | Command::ToggleFolding
            | Command::ToggleNames
            | Command::ToggleAttributes
            | Command::ToggleEdgeLabels
            | Command::ToggleMinimap
            | Command::ToggleWheelZoom => {
                if let Some((setting, changes_layout)) = switch(&mut self.preferences, command) {
                    *setting = !*setting;
                    if changes_layout {
                        self.restyle();
                    }
                }
            }
            Command::Find => self.search.wants_focus = true,
            Command::NextHit | Command::PreviousHit => self.step_hit(command == Command::NextHit),
            Command::TraceAncestors | Command::TraceDescendants => {
                let downstream = command == Command::TraceDescendants;
                let items = self.scene().diagram.reach(&self.selected_items(), downstream, usize::MAX);
                let count = items.iter().filter(|&&reached| reached).count();
                (self.trace, self.marks) = (Some(Trace { downstream, items, count }), None);
            }
            Command::ShowNeighbourhood => {
                let (diagram, starts) = (&self.scene().diagram, self.selected_items());
                let [above, below] =
                    [false, true].map(|downstream| diagram.reach(&starts, downstream, NEIGHBOURHOOD_STEPS));
                let only = above.iter().zip(below).map(|(&above, below)| above || below).collect();
                self.remember();
                self.rearrange(Arrival::Fit, |unfolding| unfolding.only = Some(only));
            }
            Command::Dismiss => self.dismiss(),
            Command::WalkUp => self.walk(point(0.0, -1.0)),
            Command::WalkDown => self.walk(point(0.0, 1.0)),
            Command::WalkLeft => self.walk(point(-1.0, 0.0)),
            Command::WalkRight => self.walk(point(1.0, 0.0)),
        }
    }

    pub fn is_enabled(&self, command: Command) -> bool {
        let has_groups = self.scene().diagram.groups.all.len() > 1;
        match command {
            Command::Back | Command::Forward => self.history.can_step(command == Command::Back),
            Command::Enter => matches!(self.focus, Some(Part::Group(_))) || self.selected_body().is_some(),
            Command::Leave => self.group_to_close().is_some() || self.trail.len() > 1,
            Command::ExpandAll | Command::CollapseAll => has_groups && self.preferences.style.groups,
            Command::NextHit | Command::PreviousHit => !self.search.hits.is_empty(),
            Command::FitSelection
            | Command::TraceAncestors
            | Command::TraceDescendants
            | Command::ShowNeighbourhood => self.focus.is_some(),
            Command::Dismiss => {
                let is_narrowed = self.trace.is_some() || self.shown.unfolding.only.is_some();
                is_narrowed || self.search.is_active() || self.selection != Selection::default()
            }
            _ => true,
        }
    }

    /// The state of a command that is a switch.
    pub fn is_checked(&self, command: Command) -> Option<bool> {
        match command {
            Command::ToggleDirection => Some(self.preferences.style.direction == Direction::Right),
            _ => switch(&mut self.preferences(), command).map(|(setting, _)| *setting),
        }
    }

    /// A loop's body rather than its condition; else the first function or region.
    pub(super) fn selected_body(&self) -> Option<GraphId> {
        let Some(Target::Node(node)) = self.selection.primary else { return None };
        let is_loop = self.model[node].op.name.to_lowercase().contains("while");
        let callee = self.model.callees(node).min_by_key(|(key, _)| !key.contains("body")).map(|(_, callee)| callee);
        let regions = self.model[node].regions.iter().copied().filter(|_| self.model.wrapped_region(node).is_none());
        callee.or_else(|| regions.take(1 + usize::from(is_loop)).last())
    }

    /// The innermost open group that is, or holds, the selection.
    pub(super) fn group_to_close(&self) -> Option<u32> {
        let groups = &self.scene().diagram.groups;
        let start = match self.focus? {
            Part::Item(item) => groups.of_item[item as usize],
            Part::Group(group) => group,
        };
        groups.ancestry(start).find(|&group| group != ROOT && self.scene().frame_of(group).is_some())
    }

    fn fit_selection(&mut self) {
        let parts = self.selected_items().into_iter().map(Part::Item).chain(self.focus);
        if let Some(bounds) = parts.filter_map(|part| self.scene().rect_of(part)).reduce(Rect::union) {
            self.viewport.fly(self.viewport.fitting(bounds));
        }
    }

    pub(super) fn dismiss(&mut self) {
        if self.trace.take().is_some() {
            self.marks = None;
        } else if self.shown.unfolding.only.is_some() {
            let arrival = self.selection.primary.map_or(Arrival::Start, Arrival::Reveal);
            self.remember();
            self.rearrange(arrival, |unfolding| unfolding.only = None);
        } else if self.search.is_active() {
            self.clear_search();
        } else {
            self.choose(None);
        }
    }

    /// Along the flow, follows the edge that strays least. Across it, goes to the nearest box on that side.
    fn walk(&mut self, heading: Point) {
        let (scene, visible) = (self.scene().clone(), self.viewport.visible());
        let orient = |at| scene.style.direction.orient(at);
        let heading = orient(heading);
        let within_frame = |part: Part| scene.block_of(Part::Item(*self.items_of(part).first()?));
        let current = self.focus.and_then(|part| scene.block_of(part).or_else(|| within_frame(part)));
        let from = current.map_or(visible.center(), |block| scene.blocks[block as usize].rect.center());
        let offset = |block: u32| orient(scene.blocks[block as usize].rect.center() - from);
        let wires = |indices: &[u32]| indices.iter().map(|&wire| &scene.wires[wire as usize]).collect::<Vec<_>>();
        let around = |area: Rect| {
            let mut blocks = Vec::new();
            scene.block_index.visit(area, area.height().min(area.width()) / 100.0, &mut |_, block| {
                blocks.push(block);
                true
            });
            blocks
        };
        let candidates: Vec<u32> = match current {
            Some(block) if heading.y > 0.0 => {
                wires(scene.edges_from(block)).iter().filter_map(|wire| wire.target).collect()
            }
            Some(block) if heading.y < 0.0 => wires(scene.edges_to(block)).iter().map(|wire| wire.source).collect(),
            Some(_) => {
                let reach = orient(point(3000.0, 150.0));
                let beside = around(Rect { min: from - reach, max: from + reach });
                beside.into_iter().filter(|&block| offset(block).x * heading.x > 20.0).collect()
            }
            None => around(visible),
        };
        let stray =
            |block: u32| offset(block).x.abs() + offset(block).y.abs() * if heading.y == 0.0 { 3.0 } else { 1.0 };
        let others = candidates.into_iter().filter(|&block| Some(block) != current);
        if let Some(next) =
            others.min_by(|&a, &b| stray(a).total_cmp(&stray(b))).map(|next| &scene.blocks[next as usize])
        {
            self.choose_part(next.part);
            match self.viewport.destination().zoom < READABLE_ZOOM / 2.0 {
                true => self.viewport.fly(Camera { center: next.rect.center(), zoom: 1.0 }),
                false => self.viewport.bring_into_view(next.rect),
            }
        }
    }
}
