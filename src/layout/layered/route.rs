//! Places the ranks along the flow and routes the connections.
//!
//! An edge moves sideways only where no box is in the way, which is mostly the gap between two ranks, and runs
//! straight through a rank.

use rustc_hash::FxHashMap;

use super::lattice::{Course, Lattice, Site};
use super::ports::Hops;
use super::{NONE, Problem, Role, Route, Solution, lanes};
use crate::layout::geometry::{Point, Rect, point};

/// Between ranks.
const GAP: f64 = 50.0;
/// Between a rank and the ports of its frame, where edges move sideways.
const PORT_GAP: f64 = 26.0;
/// Between a rank and a frame's side, or a frame in the next rank, where all edges are straight.
const IDLE_GAP: f64 = 22.0;
/// A gap in which an edge moves further than this grows by a share of the rest, so that edges can be told apart.
const FREE_SHIFT: f64 = 600.0;
const GAP_GROWTH: f64 = 0.06;
const GREATEST_GAP: f64 = 130.0;
/// The straight end of an edge, which holds the arrowhead.
const LEAD: f64 = 5.0;
/// Where a branch leaves its trunk: far enough from the corner to be rounded like it.
const BRANCH: f64 = 16.0;
/// The room that a label needs along the flow, beyond its own depth.
const LABEL_MARGINS: f64 = 20.0;
const LOOSE_GAP: f64 = 22.0;

pub fn draw(problem: &Problem, lattice: &Lattice, across: &[f64]) -> Solution {
    let hops = Hops::new(problem, lattice, across, &lanes::assign(problem, lattice, across));
    let mut router = Router { problem, lattice, across, hops, starts: Vec::new(), ends: Vec::new(), depth: 0.0 };
    router.place_ranks();
    let corner =
        |(site, &x): (&Site, &f64)| point(x, router.starts.get(site.rank as usize).copied().unwrap_or_default());
    let corners = lattice.sites.iter().zip(across).take(problem.vertices.len()).map(corner).collect();
    let (mut waypoints, shares) = (Vec::new(), router.shares());
    let routes = shares.iter().enumerate().map(|(index, &share)| router.route(index, share, &mut waypoints)).collect();
    Solution { size: point(0.0, router.depth), corners, routes, waypoints, labels: Vec::new() }
}

/// Moves the drawing to the origin, adds the vertices that have no connection, and leads the exits to the far side.
pub fn frame(problem: &Problem, lattice: &Lattice, solution: &mut Solution) {
    let placed =
        problem.vertices.iter().zip(&solution.corners).zip(&lattice.sites).filter(|(_, site)| site.rank != NONE);
    let boxes = placed.map(|((vertex, &corner), _)| Rect::new(corner, point(vertex.breadth.into(), 0.0)));
    let extent =
        boxes.chain(solution.labels.iter().map(|label| label.1)).fold(Rect::around(&solution.waypoints), Rect::union);
    if extent != Rect::NOTHING {
        let labels = solution.labels.iter_mut().flat_map(|label| [&mut label.1.min, &mut label.1.max]);
        solution
            .corners
            .iter_mut()
            .chain(&mut solution.waypoints)
            .chain(labels)
            .for_each(|point| point.x -= extent.min.x);
        solution.size.x = extent.width();
    }
    shelve_loose_vertices(problem, lattice, solution);
    solution.size.y = solution.size.y.max(problem.least_depth.into());
    for (connection, route) in problem.connections.iter().zip(&solution.routes) {
        if problem.vertices[connection.to as usize].role == Role::Exit {
            solution.waypoints[route.points.end as usize - 1].y = solution.size.y;
        }
    }
}

/// Vertices with no connection go on shelves beside the rest, so that thousands make a block and not a line.
fn shelve_loose_vertices(problem: &Problem, lattice: &Lattice, solution: &mut Solution) {
    let loose = || (0..problem.vertices.len()).filter(|&index| lattice.sites[index].rank == NONE);
    let size = |index: usize| point(problem.vertices[index].breadth.into(), problem.vertices[index].depth.into());
    let area: f64 = loose().map(|index| (size(index).x + LOOSE_GAP) * (size(index).y + LOOSE_GAP)).sum();
    let left = if problem.connections.is_empty() { 0.0 } else { solution.size.x + 2.0 * LOOSE_GAP };
    let mut next = point(left, problem.padding[0].into());
    let mut shelf_end = next.y;
    for index in loose() {
        if next.x > left && next.x + size(index).x > left + 1.2 * area.sqrt() {
            next = point(left, shelf_end + LOOSE_GAP);
        }
        solution.corners[index] = next;
        shelf_end = shelf_end.max(next.y + size(index).y);
        solution.size.x = solution.size.x.max(next.x + size(index).x);
        solution.size.y = solution.size.y.max(shelf_end + f64::from(problem.padding[1]));
        next.x += size(index).x + LOOSE_GAP;
    }
}

/// The part of its route that a connection draws.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    Whole,
    /// From the start of its last hop.
    LastHop,
    /// From its bus or lane down to its target.
    Drop,
    /// From its source into the bus.
    Feed,
}

struct Router<'a> {
    problem: &'a Problem,
    lattice: &'a Lattice,
    across: &'a [f64],
    hops: Hops,
    /// Where each rank begins and ends along the flow.
    starts: Vec<f64>,
    ends: Vec<f64>,
    depth: f64,
}

impl Router<'_> {
    fn place_ranks(&mut self) {
        let (Problem { vertices, connections, padding, .. }, lattice) = (self.problem, self.lattice);
        let turning_room = if lattice.courses.contains(&Course::Return) { PORT_GAP } else { 0.0 };
        let has_lanes = lattice.courses.iter().any(|course| !matches!(course, Course::Chain { .. }));
        let mut label_room = vec![0.0; lattice.rows.count() as usize];
        for (connection, [_, depth]) in
            connections.iter().filter_map(|&connection| Some((connection, connection.label?)))
        {
            let room = &mut label_room[lattice.ranks(connection).0];
            *room = f64::max(*room, f64::from(depth) + LABEL_MARGINS);
        }
        let holds_boxes = |rank: u32| lattice.rows[rank].iter().any(|&site| lattice.sites[site as usize].is_box);
        let mut next = f64::from(padding[0]) + turning_room;
        for rank in 0..lattice.rows.count() {
            let row = &lattice.rows[rank];
            let depths = row.iter().filter_map(|&site| vertices.get(site as usize)).map(|vertex| vertex.depth);
            self.starts.push(next);
            next += f64::from(depths.max().unwrap_or(0));
            self.ends.push(next);
            if rank + 1 == lattice.rows.count() {
                break;
            }
            let hops = row.iter().flat_map(|&site| &lattice.below[site]).map(|&hop| self.hops.all[hop as usize].ends);
            let (shift, label_room) =
                (hops.map(|[from, to]| (to - from).abs()).fold(0.0, f64::max), label_room[rank as usize]);
            let gap = match (holds_boxes(rank) && holds_boxes(rank + 1), shift == 0.0 && !has_lanes) {
                (true, true) if label_room == 0.0 && self.leaves_only_frames(rank) => IDLE_GAP,
                (true, _) => GAP,
                (false, true) => 0.0,
                (false, false) => PORT_GAP,
            };
            let label_room = if holds_boxes(rank + 1) { label_room } else { label_room - f64::from(padding[1]) - LEAD };
            next += (gap + GAP_GROWTH * (shift - FREE_SHIFT).max(0.0)).min(GREATEST_GAP).max(label_room).round();
        }
        self.depth = next + turning_room + f64::from(padding[1]);
    }

    /// Whether all edges below `rank` come out of frames, which have left room for their labels inside.
    fn leaves_only_frames(&self, rank: u32) -> bool {
        self.lattice.rows[rank]
            .iter()
            .filter_map(|&site| self.problem.vertices.get(site as usize))
            .all(|vertex| vertex.role == Role::Frame)
    }

    /// The connection that goes furthest draws a trunk or a bus, and the others only their branches.
    fn shares(&self) -> Vec<Share> {
        let (connections, courses) = (&self.problem.connections, &self.lattice.courses);
        let mut shares = vec![Share::Whole; connections.len()];
        let side = |index: usize| (courses[index] == Course::Lane, courses[index] == Course::Return);
        let reach = |index: usize| {
            let (from, to) = self.lattice.ranks(connections[index]);
            from.abs_diff(to)
        };
        let mut sorted = Vec::new();
        for net in self.lattice.nets.iter().filter(|net| net.len() > 1) {
            sorted.clear();
            sorted.extend(net.clone());
            sorted.sort_by_key(|&index| (side(index), reach(index)));
            for trunk in sorted.chunk_by(|&a, &b| side(a) == side(b)) {
                for &index in &trunk[..trunk.len() - 1] {
                    shares[index] = match courses[index] {
                        Course::Chain { .. } if reach(index) == 1 => Share::Whole,
                        Course::Chain { .. } => Share::LastHop,
                        Course::Lane | Course::Return => Share::Drop,
                    };
                }
            }
        }
        // The connections of each bus, by its gap, the end that they share and its place.
        let mut buses: FxHashMap<(usize, usize, u64), Vec<usize>> = FxHashMap::default();
        let last_hop = |index: usize| self.hops.all[self.hops.of_connection[index][1]];
        for index in (0..connections.len()).filter(|&index| side(index) == (false, false)) {
            let is_trunk = reach(index) > 1 && shares[index] == Share::Whole;
            let shared = last_hop(index).on_bus.iter().position(|&on_bus| on_bus);
            if let Some(end) = shared.filter(|&end| if end == 0 { !is_trunk } else { shares[index] == Share::Whole }) {
                let key = (self.lattice.ranks(connections[index]).1, end, last_hop(index).ends[end].to_bits());
                buses.entry(key).or_default().push(index);
            }
        }
        for ((_, end, _), mut bus) in buses {
            bus.sort_by(|&a, &b| last_hop(a).ends[1 - end].total_cmp(&last_hop(b).ends[1 - end]));
            bus.iter().skip(1).rev().skip(1).for_each(|&index| shares[index] = [Share::Drop, Share::Feed][end]);
        }
        shares
    }

    /// Where a hop from `site` can begin to lean: right below it, unless it would pass over its neighbour.
    fn hop_start(&self, site: u32, [from, to]: [f64; 2]) -> f64 {
        let (rank, sites) = (self.lattice.sites[site as usize].rank, &self.lattice.sites);
        let row = &self.lattice.rows[rank];
        let far_side = |other: u32| self.across[other as usize] + f64::from(sites[other as usize].breadth);
        let first_met = row.partition_point(|&other| far_side(other) + BRANCH < from.min(to));
        let mut met =
            row[first_met..].iter().take_while(|&&other| self.across[other as usize] - BRANCH <= from.max(to));
        let depth = self.problem.vertices.get(site as usize).map_or(0, |vertex| vertex.depth);
        if met.all(|&other| other == site) {
            self.starts[rank as usize] + f64::from(depth)
        } else {
            self.ends[rank as usize]
        }
    }

    fn route(&self, index: usize, share: Share, points: &mut Vec<Point>) -> Route {
        let (connection, lattice) = (self.problem.connections[index], self.lattice);
        let (source, (from, to)) = (self.problem.vertices[connection.from as usize], lattice.ranks(connection));
        let [first_hop, last_hop] = self.hops.of_connection[index].map(|hop| self.hops.all[hop]);
        let first = points.len() as u32;
        let mut add = |x: f64, y: f64| {
            if points.len() as u32 == first || points.last() != Some(&point(x, y)) {
                points.push(point(x, y));
            }
            points.len() as u32 - 1
        };
        let toward = |from: f64, to: f64| from + (to - from).clamp(-BRANCH, BRANCH);
        add(
            first_hop.ends[0],
            if source.role == Role::Entry { 0.0 } else { self.starts[from] + f64::from(source.depth) },
        );

        let (mut drawn_from, mut drawn_to) = (first, None);
        let [approach, arrival] = last_hop.ends;
        if let Course::Chain { first_bend, last_segment } = lattice.courses[index] {
            let trunk = (first_bend..).take(to - from - 1).map(|bend| lattice.above[bend][0]);
            for (segment, rank) in trunk.chain([last_segment]).zip(from..) {
                let (hop, is_last) = (self.hops.all[segment as usize], segment == last_segment);
                let [start, end] = hop.ends;
                if is_last && share == Share::LastHop {
                    drawn_from = add(start, self.starts[rank]);
                }
                if start == end {
                    continue;
                }
                if hop.on_bus == [false; 2] {
                    add(start, self.hop_start(lattice.segments[segment as usize].upper, hop.ends));
                    add(end, self.starts[rank + 1] - if is_last { LEAD } else { 0.0 });
                    continue;
                }
                let bus = (self.ends[rank] + 0.6 * (self.starts[rank + 1] - self.ends[rank])).round();
                add(start, bus);
                match share {
                    Share::Drop if is_last => drawn_from = add(toward(end, start), bus),
                    Share::Feed if is_last => drawn_to = Some(add(toward(start, end), bus)),
                    _ => {}
                }
                add(end, bus);
                add(end, self.starts[rank + 1] - LEAD);
            }
        } else {
            let (leaving, arriving) = (self.ends[from] + 9.0, self.starts[to] - 15.0);
            add(first_hop.ends[0], leaving);
            add(approach, leaving);
            if share == Share::Drop {
                drawn_from = add(approach, toward(arriving, leaving));
            }
            add(approach, arriving);
            add(arrival, arriving);
        }
        let is_exit = self.problem.vertices[connection.to as usize].role == Role::Exit;
        let last = add(arrival, if is_exit { self.depth } else { self.starts[to] });
        Route { points: first..last + 1, drawn: drawn_from..drawn_to.unwrap_or(last) + 1 }
    }
}
