//! Lays out nested groups. Each open group is a level with a layered layout of its own, solved before the level
//! around it, where it is one large vertex with a port for each value that crosses its frame.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::card::{self, Card};
use super::diagram::Diagram;
use super::geometry::{Direction, Point, Rect, point};
use super::groups::ROOT;
use super::layered::{self, Connection, Problem, Role, Route, Solution, Vertex};
use super::measure::Font;
use super::paint::{FRAME_HEADING_HEIGHT, frame_heading_width};
use super::scene::{Block, Frame, Label, Part, Request, Scene, Wire};
use tensorscope_core::job::{Cancelled, Job};
use tensorscope_core::model::{Name, ValueId};

const FRAME_PADDING: f64 = 12.0;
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
    let mut arranger = Arranger { scene, levels: vec![Level::default()], seats: Vec::new() };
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
        #[derive(Clone, Copy)]
        enum Home {
            Level(usize),
            /// In this closed group, which lies in this level.
            Closed(u32, usize),
        }
        let diagram = self.scene.diagram.clone();
        let mut homes = vec![Home::Level(0)];
        for (group, details) in (0..).zip(&diagram.groups.all).skip(1) {
            homes.push(match homes[details.parent as usize] {
                _ if !request.style.groups || request.only.is_some() => Home::Level(0),
                Home::Level(outer) if request.open[group as usize] => {
                    let seat = self.add_vertex(outer, Vertex::default());
                    self.levels.push(Level { group, depth: details.depth, seat, ..Level::default() });
                    Home::Level(self.levels.len() - 1)
                }
                Home::Level(outer) => Home::Closed(group, outer),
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
                Home::Closed(group, level) => *block_of_group[group as usize]
                    .get_or_insert_with(|| self.add_block(level, Part::Group(group), Card::of_group(&diagram, group))),
            });
        }
        Ok(())
    }

    fn add_edges(&mut self) {
        let Scene { diagram, block_of_item, blocks, .. } = &self.scene;
        let ends = diagram.links.iter().filter_map(|link| {
            let (from, to) = (block_of_item[link.from as usize]?, block_of_item[link.to as usize]?);
            (from != to || matches!(blocks[from as usize].part, Part::Item(_))).then_some((from, link.value, to))
        });
        let mut edges: Vec<(u32, Option<ValueId>, u32)> = ends.collect();
        edges.sort_unstable();
        edges.dedup();

        let (mut rest, mut net) = (&mut edges[..], 0);
        for block in 0..self.seats.len() as u32 {
            let count = rest.iter().take_while(|edge| edge.0 == block).count();
            let (own, others) = rest.split_at_mut(count);
            rest = others;
            let mut values: Vec<ValueId> = own.iter().filter_map(|edge| edge.1).collect();
            values.dedup();
            let is_bundle =
                values.len() > MOST_LABELS && matches!(self.scene.blocks[block as usize].part, Part::Group(_));
            let Scene { style, diagram, .. } = &self.scene;
            let labels: Vec<Option<Name>> = if is_bundle {
                own.iter_mut().for_each(|edge| edge.1 = edge.1.and(Some(values[0])));
                own.sort_unstable();
                vec![style.edge_labels.then(|| format!("{} values", values.len()).into())]
            } else if style.edge_labels {
                card::type_labels(&diagram.model, &values, MOST_LABELS)
            } else {
                Vec::new()
            };
            let widest = labels.iter().flatten().map(|text| label_size(text, style.direction).x).fold(0.0, f64::max);
            // Several outputs that leave a frame side by side need room for their labels between them.
            let exit_room = if (2..=MOST_LABELS).contains(&labels.len()) { widest as i32 } else { 0 };
            self.size_vertex(block, widest);
            let mut labels = labels.into_iter();
            for edges in own.chunk_by(|a, b| a.1 == b.1) {
                let seat = self.seats[block as usize];
                let level = &mut self.levels[seat.level];
                level.supply = Some(Supply { net, from: (seat.vertex, Port::Free), feeder: None });
                level.labels.extend(edges[0].1.and_then(|_| labels.next()?).map(|text| (level.strands.len(), text)));
                for same_target in edges.chunk_by(|a, b| a.2 == b.2) {
                    self.add_edge(net, exit_room, same_target[0]);
                }
                net += 1;
            }
        }
    }

    /// Sizes a block's vertex, with room beside it for the label of a straight edge.
    fn size_vertex(&mut self, block: u32, label_breadth: f64) {
        let (direction, seat) = (self.scene.style.direction, self.seats[block as usize]);
        let size = direction.orient(self.scene.blocks[block as usize].rect.size());
        let overhang = (label_breadth - size.x / 2.0 - LABEL_OVERLAP).max(0.0);
        self.levels[seat.level].vertices[seat.vertex as usize] =
            Vertex { role: Role::Box, breadth: size.x as i32, depth: size.y as i32, overhang: overhang as i32 };
    }

    /// Leads the net out of the source's frames and into the target's, reusing the wires that it has already.
    fn add_edge(&mut self, net: u32, exit_room: i32, (source, value, target): (u32, Option<ValueId>, u32)) {
        let add_wire = |this: &mut Arranger, level: usize, to: (u32, Port), target: Option<u32>| {
            let supply = this.levels[level].supply.expect("a net reaches a level before it leaves it");
            let wire = this.scene.wires.len() as u32;
            this.scene.wires.push(Wire { route: Route::default(), feeder: supply.feeder, value, source, target });
            this.levels[level].strands.push(Strand { net, from: supply.from, to, wire });
            Some(wire)
        };
        let is_reached = |level: &Level| level.supply.is_some_and(|supply| supply.net == net);
        let end = self.seats[target as usize];
        let (mut up, mut down, mut entered) = (self.seats[source as usize].level, end.level, Vec::new());
        while up != down {
            if self.levels[up].depth < self.levels[down].depth {
                entered.push(down);
                down = self.levels[down].seat.level;
                continue;
            }
            let frame = self.levels[up].seat;
            if !is_reached(&self.levels[frame.level]) {
                let overhang = if up == self.seats[source as usize].level { exit_room } else { 0 };
                let exit = self.add_vertex(up, Vertex { role: Role::Exit, overhang, ..Vertex::default() });
                let feeder = add_wire(self, up, (exit.vertex, Port::At(0)), None);
                self.levels[frame.level].supply = Some(Supply { net, from: (frame.vertex, Port::Of(exit)), feeder });
            }
            up = frame.level;
        }
        for level in entered.into_iter().rev() {
            if !is_reached(&self.levels[level]) {
                let frame = self.levels[level].seat;
                let entry = self.add_vertex(level, Vertex { role: Role::Entry, ..Vertex::default() });
                let feeder = add_wire(self, frame.level, (frame.vertex, Port::Of(entry)), None);
                self.levels[level].supply = Some(Supply { net, from: (entry.vertex, Port::At(0)), feeder });
            }
        }
        add_wire(self, end.level, (end.vertex, Port::Free), Some(target));
    }

    /// Solves the levels, innermost first. Repeated blocks pose the same problem, which is solved once.
    fn solve(&mut self, job: &Job) -> Result<Vec<Solved>, Cancelled> {
        let count = self.levels.len();
        let rounds = (ORDERING_BUDGET / self.seats.len().max(1)).clamp(FEWEST_ROUNDS, MOST_ROUNDS);
        let mut known: FxHashMap<Problem, Rc<Solution>> = FxHashMap::default();
        let mut solved: Vec<Solved> = Vec::with_capacity(count);
        for index in (0..count).rev() {
            job.advance(count + solved.len(), 2 * count)?;
            let place = |port: Port| match port {
                Port::Free => None,
                Port::At(place) => Some(place),
                Port::Of(seat) => {
                    let inner = &solved[count - 1 - seat.level];
                    Some((inner.inset + inner.solution.corners[seat.vertex as usize].x) as i32)
                }
            };
            let level = &mut self.levels[index];
            let mut nets = level.strands.chunk_by(|a, b| a.net == b.net).zip(0..);
            let connections = nets.by_ref().flat_map(|(strands, net)| {
                strands.iter().map(move |&Strand { from, to, .. }| Connection {
                    net,
                    from: from.0,
                    from_port: place(from.1),
                    label: None,
                    to: to.0,
                    to_port: place(to.1),
                })
            });
            let (direction, is_framed) = (self.scene.style.direction, level.group != ROOT);
            let heading = if is_framed { frame_heading_width(&self.scene.diagram, level.group) } else { 0.0 };
            let (padding, least_depth) = match direction {
                _ if !is_framed => ([0.0; 2], 0.0),
                Direction::Down => ([FRAME_HEADING_HEIGHT + 2.0, 8.0], 0.0),
                Direction::Right => ([FRAME_PADDING + 4.0, FRAME_PADDING], heading),
            };
            let mut problem = Problem {
                connections: connections.collect(),
                vertices: std::mem::take(&mut level.vertices),
                padding: padding.map(|padding| padding as i32),
                least_depth: least_depth as i32,
            };
            for (strand, text) in &level.labels {
                let size = label_size(text, direction);
                problem.connections[*strand].label = Some([size.x as i32, size.y as i32]);
            }
            let solution = match known.get(&problem) {
                Some(solution) => solution.clone(),
                None => Rc::new(layered::solve(&problem, rounds, job)?),
            };
            let entries =
                problem.vertices.iter().zip(&solution.corners).filter(|(vertex, _)| vertex.role == Role::Entry);
            let first_entry = entries.map(|(_, corner)| corner.x).fold(f64::MAX, f64::min);
            // No edge may come in through the title.
            let (inset, least_breadth) = match direction {
                _ if !is_framed => (0.0, 0.0),
                Direction::Down => (FRAME_PADDING.max(heading - first_entry), heading),
                Direction::Right => (FRAME_HEADING_HEIGHT + 2.0, 0.0),
            };
            let margin = if is_framed { FRAME_PADDING } else { 0.0 };
            let size = point((inset + solution.size.x + margin).max(least_breadth), solution.size.y);
            if is_framed {
                let (seat, frame) = (
                    level.seat,
                    Vertex { role: Role::Frame, breadth: size.x as i32, depth: size.y as i32, overhang: 0 },
                );
                self.levels[seat.level].vertices[seat.vertex as usize] = frame;
                known.insert(problem, solution.clone());
            }
            solved.push(Solved { solution, inset, size });
        }
        solved.reverse();
        Ok(solved)
    }

    fn finish(self, solved: &[Solved]) -> Scene {
        let Arranger { mut scene, levels, seats } = self;
        let direction = scene.style.direction;
        let mut origins: Vec<Point> = Vec::with_capacity(levels.len());
        let corner = |origins: &[Point], seat: Seat| {
            origins[seat.level] + solved[seat.level].solution.corners[seat.vertex as usize]
        };
        for (level, Solved { solution, inset, size }) in levels.iter().zip(solved) {
            let frame_corner = if level.group == ROOT { Point::default() } else { corner(&origins, level.seat) };
            let rect = Rect::new(direction.orient(frame_corner), direction.orient(*size));
            match level.group {
                ROOT => scene.bounds = rect,
                group => scene.frames.push(Frame { group, rect }),
            }
            let (origin, base) = (frame_corner + point(*inset, 0.0), scene.waypoints.len() as u32);
            origins.push(origin);
            scene.waypoints.extend(solution.waypoints.iter().map(|&waypoint| direction.orient(origin + waypoint)));
            for &(strand, rect, is_clear) in &solution.labels {
                let text = level.labels[level.labels.partition_point(|label| label.0 < strand)].1.clone();
                let rect = Rect { min: direction.orient(origin + rect.min), max: direction.orient(origin + rect.max) };
                let plate = (!is_clear).then_some(level.depth);
                scene.labels.push(Label { rect, text, wire: level.strands[strand].wire, plate });
            }
            for (strand, Route { points, drawn }) in level.strands.iter().zip(&solution.routes) {
                scene.wires[strand.wire as usize].route = Route {
                    points: base + points.start..base + points.end,
                    drawn: base + drawn.start..base + drawn.end,
                };
            }
        }
        for (block, seat) in scene.blocks.iter_mut().zip(seats) {
            block.rect = block.rect.moved(direction.orient(corner(&origins, seat)));
        }
        scene
    }
}
