//! Places the ranks along the flow and routes the connections.
//!
//! An edge moves sideways only where no box is in the way, which is mostly the gap between two ranks, and runs
//! straight through a rank.

use rustc_hash::FxHashMap;

use super::lattice::{Course, Lattice};
use super::ports::{END, Hop, Hops, START};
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
/// How far through its gap a bus lies.
const BUS_LEVEL: f64 = 0.6;
/// How far below its source an edge turns toward a lane, and how far above its target it comes back.
const LANE_EXIT: f64 = 9.0;
const LANE_APPROACH: f64 = 15.0;
/// Between vertices that have no connection.
const LOOSE_GAP: f64 = 22.0;

pub fn draw(problem: &Problem, lattice: &Lattice, across: &[f64]) -> Solution {
    let hops = Hops::new(problem, lattice, across, &lanes::assign(problem, lattice, across));
    let mut router = Router { problem, lattice, across, hops, starts: Vec::new(), ends: Vec::new(), depth: 0.0 };
    router.place_ranks();
    let corners = (0..problem.vertices.len()).map(|vertex| router.corner(vertex)).collect();
    let mut waypoints = Vec::new();
    let mut routes = Vec::with_capacity(problem.connections.len());
    for (index, share) in router.shares().into_iter().enumerate() {
        routes.push(router.route(index, share, &mut waypoints));
    }
    Solution { size: point(0.0, router.depth), corners, routes, waypoints, labels: Vec::new() }
}

/// Moves the drawing to the origin, adds the vertices that have no connection, and leads the exits to the far side.
pub fn frame(problem: &Problem, lattice: &Lattice, solution: &mut Solution) {
    let mut extent = Rect::around(&solution.waypoints);
    for ((vertex, &corner), site) in problem.vertices.iter().zip(&solution.corners).zip(&lattice.sites) {
        if site.rank != NONE {
            extent = extent.union(Rect::new(corner, vertex.size()));
        }
    }
    for label in &solution.labels {
        extent = extent.union(label.rect);
    }
    if extent != Rect::NOTHING {
        for point in solution.corners.iter_mut().chain(&mut solution.waypoints) {
            point.x -= extent.min.x;
        }
        for label in &mut solution.labels {
            label.rect = label.rect.moved(point(-extent.min.x, 0.0));
        }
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
    let loose = (0..problem.vertices.len()).filter(|&index| lattice.sites[index].rank == NONE);
    let loose: Vec<(usize, Point)> = loose.map(|index| (index, problem.vertices[index].size())).collect();
    let area: f64 = loose.iter().map(|(_, size)| (size.x + LOOSE_GAP) * (size.y + LOOSE_GAP)).sum();
    let shelf_length = 1.2 * area.sqrt();
    let left = if problem.connections.is_empty() { 0.0 } else { solution.size.x + 2.0 * LOOSE_GAP };
    let mut next = point(left, problem.padding[0].into());
    let mut shelf_end = next.y;
    for (index, size) in loose {
        if next.x > left && next.x + size.x > left + shelf_length {
            next = point(left, shelf_end + LOOSE_GAP);
        }
        solution.corners[index] = next;
        shelf_end = shelf_end.max(next.y + size.y);
        solution.size.x = solution.size.x.max(next.x + size.x);
        solution.size.y = solution.size.y.max(shelf_end + f64::from(problem.padding[1]));
        next.x += size.x + LOOSE_GAP;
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

/// Where a connection runs: through the ranks, or in a lane on one side.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Middle,
    Forward,
    Backward,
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
        let Problem { vertices, connections, padding, .. } = self.problem;
        let lattice = self.lattice;
        let turning_room = if lattice.courses.contains(&Course::Return) { PORT_GAP } else { 0.0 };
        let has_lanes = lattice.courses.iter().any(|course| !matches!(course, Course::Chain { .. }));
        let mut label_room = vec![0.0; lattice.rows.count() as usize];
        for &connection in connections {
            if let Some([_, depth]) = connection.label {
                let (rank, _) = lattice.ranks(connection);
                label_room[rank] = f64::max(label_room[rank], f64::from(depth) + LABEL_MARGINS);
            }
        }
        let mut next = f64::from(padding[0]) + turning_room;
        for rank in 0..lattice.rows.count() {
            let depths =
                lattice.rows[rank].iter().filter_map(|&site| vertices.get(site as usize)).map(|vertex| vertex.depth);
            self.starts.push(next);
            next += f64::from(depths.max().unwrap_or(0));
            self.ends.push(next);
            if rank + 1 < lattice.rows.count() {
                next += self.gap_below(rank, label_room[rank as usize], has_lanes);
            }
        }
        self.depth = next + turning_room + f64::from(padding[1]);
    }

    fn gap_below(&self, rank: u32, mut label_room: f64, has_lanes: bool) -> f64 {
        let hops = self.lattice.rows[rank].iter().flat_map(|&site| &self.lattice.below[site]);
        let shift =
            hops.map(|&hop| self.hops.all[hop as usize].ends).map(|[from, to]| (to - from).abs()).fold(0.0, f64::max);
        let is_straight = shift == 0.0 && !has_lanes;
        let gap = if !self.holds_boxes(rank) || !self.holds_boxes(rank + 1) {
            if is_straight { 0.0 } else { PORT_GAP }
        } else if is_straight && label_room == 0.0 && self.leaves_only_frames(rank) {
            IDLE_GAP
        } else {
            GAP
        };
        if !self.holds_boxes(rank + 1) {
            // Above the exits a label may reach into the frame's padding.
            label_room -= f64::from(self.problem.padding[1]) + LEAD;
        }
        (gap + GAP_GROWTH * (shift - FREE_SHIFT).max(0.0)).min(GREATEST_GAP).max(label_room).round()
    }

    fn holds_boxes(&self, rank: u32) -> bool {
        self.lattice.rows[rank].iter().any(|&site| self.lattice.sites[site as usize].is_box)
    }

    /// A vertex with no rank is placed later.
    fn corner(&self, vertex: usize) -> Point {
        let rank = self.lattice.sites[vertex].rank;
        point(self.across[vertex], self.starts.get(rank as usize).copied().unwrap_or_default())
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
        let mut shares = vec![Share::Whole; self.problem.connections.len()];
        self.share_trunks(&mut shares);
        self.share_buses(&mut shares);
        shares
    }

    fn share_trunks(&self, shares: &mut [Share]) {
        let mut sorted = Vec::new();
        for net in self.lattice.nets.iter().filter(|net| net.len() > 1) {
            sorted.clear();
            sorted.extend(net.clone());
            sorted.sort_by_key(|&index| (self.side(index), self.reach(index)));
            for trunk in sorted.chunk_by(|&a, &b| self.side(a) == self.side(b)) {
                for &index in &trunk[..trunk.len() - 1] {
                    shares[index] = match self.side(index) {
                        Side::Middle if self.reach(index) == 1 => Share::Whole,
                        Side::Middle => Share::LastHop,
                        Side::Forward | Side::Backward => Share::Drop,
                    };
                }
            }
        }
    }

    /// The two outermost connections of a bus draw it between them.
    fn share_buses(&self, shares: &mut [Share]) {
        // The connections of each bus, by its gap, the end that they share and its place.
        let mut buses: FxHashMap<(usize, usize, u64), Vec<usize>> = FxHashMap::default();
        for (index, &connection) in self.problem.connections.iter().enumerate() {
            let hop = self.last_hop(index);
            let Some(end) = hop.on_bus.iter().position(|&on_bus| on_bus) else { continue };
            let is_whole = shares[index] == Share::Whole;
            let draws_trunk = is_whole && self.reach(index) > 1;
            let may_share = if end == START { !draws_trunk } else { is_whole };
            if may_share && self.side(index) == Side::Middle {
                let (_, target_rank) = self.lattice.ranks(connection);
                buses.entry((target_rank, end, hop.ends[end].to_bits())).or_default().push(index);
            }
        }
        for ((_, end, _), mut bus) in buses {
            bus.sort_by(|&a, &b| self.last_hop(a).ends[1 - end].total_cmp(&self.last_hop(b).ends[1 - end]));
            if let [_, inner @ .., _] = &bus[..] {
                for &index in inner {
                    shares[index] = if end == END { Share::Feed } else { Share::Drop };
                }
            }
        }
    }

    fn side(&self, connection: usize) -> Side {
        match self.lattice.courses[connection] {
            Course::Chain { .. } => Side::Middle,
            Course::Lane => Side::Forward,
            Course::Return => Side::Backward,
        }
    }

    /// How many ranks lie between its ends.
    fn reach(&self, connection: usize) -> usize {
        let (from, to) = self.lattice.ranks(self.problem.connections[connection]);
        from.abs_diff(to)
    }

    fn last_hop(&self, connection: usize) -> Hop {
        let [_, last] = self.hops.of_connection[connection];
        self.hops.all[last]
    }

    /// Where a hop from `site` can begin to lean: right below it, unless it would pass over its neighbour.
    fn hop_start(&self, site: u32, [from, to]: [f64; 2]) -> f64 {
        let sites = &self.lattice.sites;
        let rank = sites[site as usize].rank;
        let row = &self.lattice.rows[rank];
        let first_met = row.partition_point(|&other| {
            self.across[other as usize] + f64::from(sites[other as usize].breadth) + BRANCH < from.min(to)
        });
        let mut met =
            row[first_met..].iter().take_while(|&&other| self.across[other as usize] - BRANCH <= from.max(to));
        if met.any(|&other| other != site) {
            return self.ends[rank as usize];
        }
        let depth = self.problem.vertices.get(site as usize).map_or(0, |vertex| vertex.depth);
        self.starts[rank as usize] + f64::from(depth)
    }

    fn route(&self, index: usize, share: Share, points: &mut Vec<Point>) -> Route {
        let connection = self.problem.connections[index];
        let source = self.problem.vertices[connection.from as usize];
        let (from, to) = self.lattice.ranks(connection);
        let [first_hop, last_hop] = self.hops.of_connection[index].map(|hop| self.hops.all[hop]);
        let departure = first_hop.ends[START];
        let [approach, arrival] = last_hop.ends;

        let top = if source.role == Role::Entry { 0.0 } else { self.starts[from] + f64::from(source.depth) };
        let mut path = Path::starting_at(points, point(departure, top));
        if let Course::Chain { first_bend, last_segment } = self.lattice.courses[index] {
            for (bend, rank) in (first_bend..).zip(from..to - 1) {
                self.add_hop(&mut path, self.lattice.above[bend][0], rank, None);
            }
            self.add_hop(&mut path, last_segment, to - 1, Some(share));
        } else {
            let leaving = self.ends[from] + LANE_EXIT;
            let arriving = self.starts[to] - LANE_APPROACH;
            path.add(departure, leaving);
            path.add(approach, leaving);
            if share == Share::Drop {
                path.drawn_from = path.add(approach, branch_point(arriving, leaving));
            }
            path.add(approach, arriving);
            path.add(arrival, arriving);
        }
        let is_exit = self.problem.vertices[connection.to as usize].role == Role::Exit;
        let last = path.add(arrival, if is_exit { self.depth } else { self.starts[to] });
        Route { points: path.first..last + 1, drawn: path.drawn_from..path.drawn_to.unwrap_or(last) + 1 }
    }

    /// Crosses the gap below `rank`. Only a connection's last hop has a `share`.
    fn add_hop(&self, path: &mut Path, segment: u32, rank: usize, share: Option<Share>) {
        let hop = self.hops.all[segment as usize];
        let [start, end] = hop.ends;
        if share == Some(Share::LastHop) {
            path.drawn_from = path.add(start, self.starts[rank]);
        }
        if start == end {
            return;
        }
        if hop.on_bus == [false; 2] {
            path.add(start, self.hop_start(self.lattice.segments[segment as usize].upper, hop.ends));
            path.add(end, self.starts[rank + 1] - if share.is_some() { LEAD } else { 0.0 });
            return;
        }
        let bus = (self.ends[rank] + BUS_LEVEL * (self.starts[rank + 1] - self.ends[rank])).round();
        path.add(start, bus);
        match share {
            Some(Share::Drop) => path.drawn_from = path.add(branch_point(end, start), bus),
            Some(Share::Feed) => path.drawn_to = Some(path.add(branch_point(start, end), bus)),
            _ => {}
        }
        path.add(end, bus);
        path.add(end, self.starts[rank + 1] - LEAD);
    }
}

/// A little way from `corner` along the trunk that goes to `other`.
fn branch_point(corner: f64, other: f64) -> f64 {
    corner + (other - corner).clamp(-BRANCH, BRANCH)
}

/// A route while it is appended to the level's waypoints.
struct Path<'a> {
    points: &'a mut Vec<Point>,
    first: u32,
    drawn_from: u32,
    drawn_to: Option<u32>,
}

impl Path<'_> {
    fn starting_at(points: &mut Vec<Point>, start: Point) -> Path<'_> {
        let first = points.len() as u32;
        points.push(start);
        Path { points, first, drawn_from: first, drawn_to: None }
    }

    /// Gives the index of the point.
    fn add(&mut self, x: f64, y: f64) -> u32 {
        if self.points.last() != Some(&point(x, y)) {
            self.points.push(point(x, y));
        }
        self.points.len() as u32 - 1
    }
}
