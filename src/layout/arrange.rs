//! Lays out nested groups. Each open group is a level with a layered layout of its own, solved before the level
//! around it, where it is one large vertex with a port for each value that crosses its frame.
//!
//! A net is all the edges of one value. It has one wire into each frame, however many readers lie inside.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::card::{self, Card};
use super::diagram::Diagram;
use super::geometry::{Direction, Point, Rect, point};
use super::groups::ROOT;
use super::layered::{self, Connection, PlacedLabel, Problem, Role, Route, Solution, Vertex};
use super::measure::Font;
use super::paint::{FRAME_HEADING_HEIGHT, frame_heading_width};
use super::scene::{Block, Frame, Label, Part, Request, Scene, Wire};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Name, ValueId};

const FRAME_PADDING: f64 = 12.0;
/// From the top of a frame to its contents.
const HEADING_ROOM: f64 = FRAME_HEADING_HEIGHT + 2.0;
const LABEL_HEIGHT: f64 = 13.0;
/// How far a label may reach into the gap between its box and the next.
const LABEL_OVERLAP: f64 = 6.0;
/// A box with more outputs than this has room only for a label on each type; a closed group's then run as one edge.
const MOST_LABELS: usize = 4;

/// Rounds of crossing reduction times vertices: what one scene may cost.
const ORDERING_BUDGET: usize = 100_000;
const FEWEST_ROUNDS: usize = 4;
const MOST_ROUNDS: usize = 64;

/// The scene without its indices.
pub fn arrange(diagram: Arc<Diagram>, request: &Request, job: &Job) -> Result<Scene, Cancelled> {
    let scene = Scene {
        style: request.style,
        bounds: Rect::default(),
        blocks: Vec::new(),
        labels: Vec::new(),
        frames: Vec::new(),
        wires: Vec::new(),
        block_index: Default::default(),
        frame_index: Default::default(),
        wire_index: Default::default(),
        label_index: Default::default(),
        waypoints: Vec::new(),
        block_of_item: vec![None; diagram.items.len()],
        leaving: Default::default(),
        arriving: Default::default(),
        diagram,
    };
    let mut arranger = Arranger { scene, levels: vec![Level::default()], seats: Vec::new(), net: 0 };
    arranger.add_blocks(request, job)?;
    arranger.add_edges();
    let solved = arranger.solve(job)?;
    Ok(arranger.finish(&solved))
}

/// Across and along the flow.
fn label_size(text: &str, direction: Direction) -> Point {
    direction.orient(point(Font::Small.width(text), LABEL_HEIGHT))
}

/// A vertex of a level.
#[derive(Clone, Copy, Default)]
struct Seat {
    level: usize,
    vertex: u32,
}

#[derive(Clone, Copy)]
enum Port {
    Free,
    At(i32),
    /// Wherever this entry or exit of an inner level comes to lie.
    Of(Seat),
}

/// An edge between two blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    source: u32,
    value: Option<ValueId>,
    target: u32,
}

/// Where the items of a group are shown.
#[derive(Clone, Copy)]
enum Home {
    Level(usize),
    Closed { group: u32, level: usize },
}

/// A wire of a level, before it has a route.
struct Strand {
    net: u32,
    from: (u32, Port),
    to: (u32, Port),
    wire: u32,
}

#[derive(Default)]
struct Level {
    group: u32,
    depth: u32,
    /// Its frame, in the level around it.
    seat: Seat,
    vertices: Vec<Vertex>,
    strands: Vec<Strand>,
    /// Each with the first strand of its net.
    labels: Vec<(usize, Name)>,
    /// The last net that reached this level, and where it comes from here.
    supply: Option<Supply>,
}

impl Level {
    fn is_framed(&self) -> bool {
        self.group != ROOT
    }

    fn is_reached_by(&self, net: u32) -> bool {
        self.supply.is_some_and(|supply| supply.net == net)
    }
}

#[derive(Clone, Copy)]
struct Supply {
    net: u32,
    from: (u32, Port),
    feeder: Option<u32>,
}

struct Solved {
    solution: Rc<Solution>,
    /// From the frame's near side to its contents.
    inset: f64,
    size: Point,
}

struct Arranger {
    scene: Scene,
    /// Each before those inside it. The first is the graph itself.
    levels: Vec<Level>,
    /// Of each block.
    seats: Vec<Seat>,
    /// The net whose edges are being added.
    net: u32,
}

impl Arranger {
    fn add_vertex(&mut self, level: usize, vertex: Vertex) -> Seat {
        self.levels[level].vertices.push(vertex);
        Seat { level, vertex: self.levels[level].vertices.len() as u32 - 1 }
    }

    fn add_block(&mut self, level: usize, part: Part, card: Card) -> u32 {
        let rect = Rect::new(Point::default(), card.size());
        self.scene.blocks.push(Block { part, rect, card });
        let seat = self.add_vertex(level, Vertex::default());
        self.seats.push(seat);
        self.seats.len() as u32 - 1
    }

    fn add_blocks(&mut self, request: &Request, job: &Job) -> Result<(), Cancelled> {
        let diagram = self.scene.diagram.clone();
        let mut homes = vec![Home::Level(0)];
        for (group, details) in (0..).zip(&diagram.groups.all).skip(1) {
            if !request.style.groups || request.only.is_some() {
                homes.push(Home::Level(0));
                continue;
            }
            homes.push(match homes[details.parent as usize] {
                Home::Level(outer) if request.open[group as usize] => {
                    let seat = self.add_vertex(outer, Vertex::default());
                    self.levels.push(Level { group, depth: details.depth, seat, ..Level::default() });
                    Home::Level(self.levels.len() - 1)
                }
                Home::Level(level) => Home::Closed { group, level },
                closed => closed,
            });
        }
        let mut block_of_group = vec![None; homes.len()];
        for (item, &group) in (0..).zip(&diagram.groups.of_item) {
            if item % 4096 == 0 {
                job.advance(item as usize, 2 * diagram.items.len())?;
            }
            if request.only.as_ref().is_some_and(|only| !only[item as usize]) {
                continue;
            }
            self.scene.block_of_item[item as usize] = Some(match homes[group as usize] {
                Home::Level(level) => {
                    self.add_block(level, Part::Item(item), Card::of_item(&diagram, item, request.style))
                }
                Home::Closed { group, level } => *block_of_group[group as usize]
                    .get_or_insert_with(|| self.add_block(level, Part::Group(group), Card::of_group(&diagram, group))),
            });
        }
        Ok(())
    }

    fn add_edges(&mut self) {
        let Scene { diagram, block_of_item, blocks, .. } = &self.scene;
        let mut edges = Vec::with_capacity(diagram.links.len());
        for link in &diagram.links {
            let Some(source) = block_of_item[link.from as usize] else { continue };
            let Some(target) = block_of_item[link.to as usize] else { continue };
            let is_inside_closed_group = source == target && matches!(blocks[source as usize].part, Part::Group(_));
            if !is_inside_closed_group {
                edges.push(Edge { source, value: link.value, target });
            }
        }
        edges.sort_unstable();
        edges.dedup();

        let mut rest = &mut edges[..];
        for block in 0..self.seats.len() as u32 {
            let count = rest.iter().take_while(|edge| edge.source == block).count();
            let (own, others) = rest.split_at_mut(count);
            self.add_edges_from(block, own);
            rest = others;
        }
    }

    fn add_edges_from(&mut self, block: u32, edges: &mut [Edge]) {
        let labels = self.label_and_bundle(block, edges);
        let direction = self.scene.style.direction;
        let widest = labels.iter().flatten().map(|text| label_size(text, direction).x).fold(0.0, f64::max);
        // Several outputs that leave a frame side by side need room for their labels between them.
        let exit_room = if (2..=MOST_LABELS).contains(&labels.len()) { widest as i32 } else { 0 };
        self.size_vertex(block, widest);
        let seat = self.seats[block as usize];
        let mut labels = labels.into_iter();
        for same_value in edges.chunk_by(|a, b| a.value == b.value) {
            self.net += 1;
            let level = &mut self.levels[seat.level];
            level.supply = Some(Supply { net: self.net, from: (seat.vertex, Port::Free), feeder: None });
            if same_value[0].value.is_some()
                && let Some(text) = labels.next().flatten()
            {
                level.labels.push((level.strands.len(), text));
            }
            for same_target in same_value.chunk_by(|a, b| a.target == b.target) {
                self.add_edge(same_target[0], exit_room);
            }
        }
    }

    /// The label of each value that leaves `block`. Too many values from a closed group all become the first.
    fn label_and_bundle(&self, block: u32, edges: &mut [Edge]) -> Vec<Option<Name>> {
        let mut values: Vec<ValueId> = edges.iter().filter_map(|edge| edge.value).collect();
        values.dedup();
        let is_bundle = values.len() > MOST_LABELS && matches!(self.scene.blocks[block as usize].part, Part::Group(_));
        if is_bundle {
            for value in edges.iter_mut().filter_map(|edge| edge.value.as_mut()) {
                *value = values[0];
            }
            edges.sort_unstable();
        }
        if !self.scene.style.edge_labels {
            Vec::new()
        } else if is_bundle {
            vec![Some(format!("{} values", values.len()).into())]
        } else {
            card::type_labels(&self.scene.diagram.model, &values, MOST_LABELS)
        }
    }

    /// Sizes a block's vertex, with room beside it for the label of a straight edge.
    fn size_vertex(&mut self, block: u32, label_breadth: f64) {
        let seat = self.seats[block as usize];
        let size = self.scene.style.direction.orient(self.scene.blocks[block as usize].rect.size());
        let overhang = (label_breadth - size.x / 2.0 - LABEL_OVERLAP).max(0.0);
        self.levels[seat.level].vertices[seat.vertex as usize] =
            Vertex { role: Role::Box, breadth: size.x as i32, depth: size.y as i32, overhang: overhang as i32 };
    }

    /// Leads the net out of the source's frames and into the target's, reusing the wires that it has already.
    fn add_edge(&mut self, edge: Edge, exit_room: i32) {
        let net = self.net;
        let start = self.seats[edge.source as usize];
        let end = self.seats[edge.target as usize];
        // Both ends climb until they are in one level.
        let mut up = start.level;
        let mut down = end.level;
        let mut entered = Vec::new();
        while up != down {
            if self.levels[up].depth < self.levels[down].depth {
                entered.push(down);
                down = self.levels[down].seat.level;
                continue;
            }
            let frame = self.levels[up].seat;
            if !self.levels[frame.level].is_reached_by(net) {
                let overhang = if up == start.level { exit_room } else { 0 };
                let exit = self.add_vertex(up, Vertex { role: Role::Exit, overhang, ..Vertex::default() });
                let feeder = Some(self.add_wire(edge, exit, Port::At(0), None));
                self.levels[frame.level].supply = Some(Supply { net, from: (frame.vertex, Port::Of(exit)), feeder });
            }
            up = frame.level;
        }
        for level in entered.into_iter().rev() {
            if !self.levels[level].is_reached_by(net) {
                let entry = self.add_vertex(level, Vertex { role: Role::Entry, ..Vertex::default() });
                let feeder = Some(self.add_wire(edge, self.levels[level].seat, Port::Of(entry), None));
                self.levels[level].supply = Some(Supply { net, from: (entry.vertex, Port::At(0)), feeder });
            }
        }
        self.add_wire(edge, end, Port::Free, Some(edge.target));
    }

    /// Joins `to` to where the net comes from in its level. `target` is the block there, if the edge ends.
    fn add_wire(&mut self, edge: Edge, to: Seat, port: Port, target: Option<u32>) -> u32 {
        let level = &mut self.levels[to.level];
        let Supply { net, from, feeder } = level.supply.expect("a net reaches a level before it leaves it");
        let wire = self.scene.wires.len() as u32;
        self.scene.wires.push(Wire { route: Route::default(), feeder, value: edge.value, source: edge.source, target });
        level.strands.push(Strand { net, from, to: (to.vertex, port), wire });
        wire
    }

    /// Solves the levels, innermost first. Repeated blocks pose the same problem, which is solved once.
    fn solve(&mut self, job: &Job) -> Result<Vec<Solved>, Cancelled> {
        let count = self.levels.len();
        let rounds = (ORDERING_BUDGET / self.seats.len().max(1)).clamp(FEWEST_ROUNDS, MOST_ROUNDS);
        let mut known: FxHashMap<Problem, Rc<Solution>> = FxHashMap::default();
        let mut solved: Vec<Solved> = Vec::with_capacity(count);
        for index in (0..count).rev() {
            job.advance(count + solved.len(), 2 * count)?;
            let problem = self.pose(index, &solved);
            let solution = match known.get(&problem) {
                Some(solution) => solution.clone(),
                None => Rc::new(layered::solve(&problem, rounds, job)?),
            };
            if self.levels[index].is_framed() {
                solved.push(self.put_in_frame(index, &problem, solution.clone()));
                known.insert(problem, solution);
            } else {
                solved.push(Solved { size: solution.size, inset: 0.0, solution });
            }
        }
        solved.reverse();
        Ok(solved)
    }

    /// The problem of a level. `solved` holds the levels after it, the last first.
    fn pose(&mut self, index: usize, solved: &[Solved]) -> Problem {
        let last_level = self.levels.len() - 1;
        let place = |port: Port| match port {
            Port::Free => None,
            Port::At(place) => Some(place),
            Port::Of(seat) => {
                let inner = &solved[last_level - seat.level];
                Some((inner.inset + inner.solution.corners[seat.vertex as usize].x) as i32)
            }
        };
        let direction = self.scene.style.direction;
        let level = &mut self.levels[index];
        let mut problem = Problem { vertices: std::mem::take(&mut level.vertices), ..Problem::default() };
        // Nets are numbered anew in each level, so that equal levels give equal problems.
        for (net, strands) in (0..).zip(level.strands.chunk_by(|a, b| a.net == b.net)) {
            problem.connections.extend(strands.iter().map(|&Strand { from, to, .. }| Connection {
                net,
                from: from.0,
                from_port: place(from.1),
                to: to.0,
                to_port: place(to.1),
                label: None,
            }));
        }
        for (strand, text) in &level.labels {
            let size = label_size(text, direction);
            problem.connections[*strand].label = Some([size.x as i32, size.y as i32]);
        }
        if level.is_framed() {
            match direction {
                Direction::Down => problem.padding = [HEADING_ROOM as i32, 8],
                Direction::Right => {
                    problem.padding = [FRAME_PADDING as i32 + 4, FRAME_PADDING as i32];
                    problem.least_depth = frame_heading_width(&self.scene.diagram, level.group) as i32;
                }
            }
        }
        problem
    }

    /// Sizes the vertex that a solved level is in the level around it.
    fn put_in_frame(&mut self, index: usize, problem: &Problem, solution: Rc<Solution>) -> Solved {
        let Level { group, seat, .. } = self.levels[index];
        let heading = frame_heading_width(&self.scene.diagram, group);
        let entries = problem.vertices.iter().zip(&solution.corners).filter(|(vertex, _)| vertex.role == Role::Entry);
        let first_entry = entries.map(|(_, corner)| corner.x).fold(f64::MAX, f64::min);
        let (inset, least_breadth) = match self.scene.style.direction {
            // No edge may come in through the title.
            Direction::Down => (FRAME_PADDING.max(heading - first_entry), heading),
            Direction::Right => (HEADING_ROOM, 0.0),
        };
        let size = point((inset + solution.size.x + FRAME_PADDING).max(least_breadth), solution.size.y);
        self.levels[seat.level].vertices[seat.vertex as usize] =
            Vertex { role: Role::Frame, breadth: size.x as i32, depth: size.y as i32, overhang: 0 };
        Solved { solution, inset, size }
    }

    /// Moves each level's solution to its place in the scene, outermost first.
    fn finish(self, solved: &[Solved]) -> Scene {
        let Arranger { mut scene, levels, seats, .. } = self;
        let direction = scene.style.direction;
        let mut origins: Vec<Point> = Vec::with_capacity(levels.len());
        for (level, Solved { solution, inset, size }) in levels.iter().zip(solved) {
            let mut frame_corner = Point::default();
            if level.is_framed() {
                frame_corner = corner_of(level.seat, &origins, solved);
                let rect = Rect::new(direction.orient(frame_corner), direction.orient(*size));
                scene.frames.push(Frame { group: level.group, rect });
            } else {
                scene.bounds = Rect::new(frame_corner, direction.orient(*size));
            }
            let origin = frame_corner + point(*inset, 0.0);
            origins.push(origin);
            let base = scene.waypoints.len() as u32;
            scene.waypoints.extend(solution.waypoints.iter().map(|&waypoint| direction.orient(origin + waypoint)));
            for &PlacedLabel { connection, rect, is_clear } in &solution.labels {
                let (_, text) = &level.labels[level.labels.partition_point(|&(strand, _)| strand < connection)];
                scene.labels.push(Label {
                    rect: Rect { min: direction.orient(origin + rect.min), max: direction.orient(origin + rect.max) },
                    text: text.clone(),
                    wire: level.strands[connection].wire,
                    plate: if is_clear { None } else { Some(level.depth) },
                });
            }
            for (strand, Route { points, drawn }) in level.strands.iter().zip(&solution.routes) {
                scene.wires[strand.wire as usize].route = Route {
                    points: base + points.start..base + points.end,
                    drawn: base + drawn.start..base + drawn.end,
                };
            }
        }
        for (block, seat) in scene.blocks.iter_mut().zip(seats) {
            block.rect = block.rect.moved(direction.orient(corner_of(seat, &origins, solved)));
        }
        scene
    }
}

fn corner_of(seat: Seat, origins: &[Point], solved: &[Solved]) -> Point {
    origins[seat.level] + solved[seat.level].solution.corners[seat.vertex as usize]
}
