//! Places the ranks along the flow and routes the connections.
//!
//! An edge moves sideways only in the gap between two ranks, and runs straight through a rank, so it meets no box.

use super::lattice::{Course, Lattice};
use super::{NONE, Problem, Role, Route, Solution};
use crate::layout::buckets::Buckets;
use crate::layout::geometry::{Point, Rect, point};

const LEAST_GAP: f64 = 22.0;
const GREATEST_GAP: f64 = 90.0;
/// How much deeper a gap gets for each unit that an edge moves sideways in it.
const GAP_GROWTH: f64 = 0.07;
/// The straight end of an edge, which holds the arrowhead.
const LEAD: f64 = 5.0;
const PORT_SPACING: f64 = 14.0;
const LANE_SPACING: f64 = 16.0;
/// More edges than this from or to one place share a straight bus.
const MOST_CURVES: usize = 16;
/// Where a branch leaves its trunk: far enough from the corner to be rounded like it.
const BRANCH: f64 = 16.0;
const LOOSE_GAP: f64 = 22.0;

pub fn finish(problem: &Problem, lattice: &Lattice, across: &[f64]) -> Solution {
    let mut router = Router { problem, lattice, across, starts: Vec::new(), ends: Vec::new(), depth: 0.0 };
    router.place_ranks();
    let lanes = router.lanes();
    let mut plans: Vec<Plan> = lanes.iter().enumerate().map(|(index, &lane)| router.plan(index, lane)).collect();
    router.share_trunks(&mut plans);
    router.spread_arrivals(&mut plans);

    let corner = |(site, &x): (&super::lattice::Site, &f64)| {
        point(x, router.starts.get(site.rank as usize).copied().unwrap_or_default())
    };
    let corners = lattice.sites.iter().zip(across).take(problem.vertices.len()).map(corner).collect();
    let mut solution = Solution { size: point(0.0, router.depth), corners, routes: Vec::new(), waypoints: Vec::new() };
    for (index, plan) in plans.iter().enumerate() {
        solution.routes.push(router.route(index, plan, &mut solution.waypoints));
    }

    let placed = lattice.sites.iter().zip(across).filter(|(site, _)| site.rank != NONE);
    let extent = placed.map(|(site, &x)| Rect::new(point(x, 0.0), point(site.breadth.into(), 0.0)));
    let extent = extent.fold(Rect::around(&solution.waypoints), Rect::union);
    if extent != Rect::NOTHING {
        solution.corners.iter_mut().chain(&mut solution.waypoints).for_each(|point| point.x -= extent.min.x);
        solution.size.x = extent.width();
    }
    shelve_loose_vertices(problem, lattice, &mut solution);
    solution.size.y = solution.size.y.max(problem.least_depth.into());
    for (connection, route) in problem.connections.iter().zip(&solution.routes) {
        if problem.vertices[connection.to as usize].role == Role::Exit {
            solution.waypoints[route.points.end as usize - 1].y = solution.size.y;
        }
    }
    solution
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

struct Plan {
    /// Where it runs before its last hop.
    approach: f64,
    arrival: f64,
    /// Whether the last hop has right angles.
    on_bus: bool,
    share: Share,
}

struct Router<'a> {
    problem: &'a Problem,
    lattice: &'a Lattice,
    across: &'a [f64],
    /// Where each rank begins and ends along the flow.
    starts: Vec<f64>,
    ends: Vec<f64>,
    depth: f64,
}

impl Router<'_> {
    fn ranks(&self, index: usize) -> (usize, usize) {
        let connection = self.problem.connections[index];
        let rank = |vertex: u32| self.lattice.sites[vertex as usize].rank as usize;
        (rank(connection.from), rank(connection.to))
    }

    fn at(&self, site: u32, port: i32) -> f64 {
        self.across[site as usize] + f64::from(port)
    }

    fn place_ranks(&mut self) {
        let (Problem { vertices, padding, .. }, lattice) = (self.problem, self.lattice);
        let turning_room = if lattice.courses.contains(&Course::Return) { LEAST_GAP } else { 0.0 };
        let has_lanes = lattice.courses.iter().any(|course| !matches!(course, Course::Chain { .. }));
        let holds_boxes = |rank: u32| lattice.rows[rank].iter().any(|&site| lattice.sites[site as usize].is_box);
        let mut next = f64::from(padding[0]) + turning_room;
        for rank in 0..lattice.rows.count() {
            let row = &lattice.rows[rank];
            let depths = row.iter().filter_map(|&site| vertices.get(site as usize)).map(|v| v.depth + v.stem);
            self.starts.push(next);
            next += f64::from(depths.max().unwrap_or(0));
            self.ends.push(next);
            if rank + 1 < lattice.rows.count() {
                let segments = row.iter().flat_map(|&site| lattice.segments_below(site));
                let shifts = segments.map(|s| (self.at(s.upper, s.upper_port) - self.at(s.lower, s.lower_port)).abs());
                let shift = shifts.fold(0.0, f64::max);
                let is_idle = shift == 0.0 && !has_lanes && !(holds_boxes(rank) && holds_boxes(rank + 1));
                next += if is_idle { 0.0 } else { (LEAST_GAP + GAP_GROWTH * shift).min(GREATEST_GAP).round() };
            }
        }
        self.depth = next + turning_room + f64::from(padding[1]);
    }

    /// The lane of each connection that takes one. Shorter lanes lie further in, so that nested ones do not cross.
    fn lanes(&self) -> Vec<Option<f64>> {
        let lattice = self.lattice;
        let mut lanes = vec![None; lattice.courses.len()];
        for (course, side) in [(Course::Lane, 1.0), (Course::Return, -1.0)] {
            let members = |net: usize| lattice.nets[net].clone().filter(move |&index| lattice.courses[index] == course);
            let extent = |net: usize| {
                let spans = members(net).map(|index| self.ranks(index)).map(|(a, b)| (a.min(b), a.max(b)));
                Some((spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?, net))
            };
            let mut wanted: Vec<_> = (0..lattice.nets.len()).filter_map(extent).collect();
            if wanted.is_empty() {
                continue;
            }
            wanted.sort_by_key(|&((first, last), _)| last - first);
            let mut skyline = Skyline::new(lattice.rows.count() as usize);
            for (site, &x) in lattice.sites.iter().zip(self.across).filter(|(site, _)| site.rank != NONE) {
                let rank = site.rank as usize;
                skyline.raise(rank, rank, (side * x).max(side * (x + f64::from(site.breadth))));
            }
            for ((first, last), net) in wanted {
                let lane = skyline.highest(first, last) + LANE_SPACING;
                skyline.raise(first, last, lane);
                members(net).for_each(|index| lanes[index] = Some(side * lane));
            }
        }
        lanes
    }

    fn plan(&self, index: usize, lane: Option<f64>) -> Plan {
        let connection = self.problem.connections[index];
        let (from, to) = self.ranks(index);
        let approach = match self.lattice.courses[index] {
            Course::Chain { first_bend } if to - from > 1 => self.at(first_bend + (to - from - 2) as u32, 0),
            _ => lane.unwrap_or(self.at(connection.from, connection.from_port)),
        };
        let port = connection.to_port.unwrap_or(self.problem.vertices[connection.to as usize].breadth / 2);
        Plan { approach, arrival: self.at(connection.to, port), on_bus: false, share: Share::Whole }
    }

    /// Lets the connection that goes furthest draw a trunk, and the others only their branches.
    fn share_trunks(&self, plans: &mut [Plan]) {
        let courses = &self.lattice.courses;
        let mut sorted = Vec::new();
        for net in self.lattice.nets.iter().filter(|net| net.len() > 1) {
            let side = |index: usize| (courses[index] == Course::Lane, courses[index] == Course::Return);
            let reach = |index: usize| self.ranks(index).0.abs_diff(self.ranks(index).1);
            sorted.clear();
            sorted.extend(net.clone());
            sorted.sort_by(|&a, &b| {
                (side(a), reach(a)).cmp(&(side(b), reach(b))).then(plans[a].arrival.total_cmp(&plans[b].arrival))
            });
            for trunk in sorted.chunk_by(|&a, &b| side(a) == side(b)) {
                let is_chain = side(trunk[0]) == (false, false);
                for &index in &trunk[..trunk.len() - 1] {
                    plans[index].share = match is_chain {
                        true if reach(index) == 1 => Share::Whole,
                        true => Share::LastHop,
                        false => Share::Drop,
                    };
                }
                let buses = trunk.chunk_by(|&a, &b| reach(a) == reach(b));
                for bus in buses.filter(|bus| is_chain && bus.len() > MOST_CURVES) {
                    bus.iter().for_each(|&index| plans[index].on_bus = true);
                    bus[1..bus.len() - 1].iter().for_each(|&index| plans[index].share = Share::Drop);
                }
            }
        }
    }

    /// Gives the edges that arrive at one box a port each, in the order in which they come, or else a bus.
    fn spread_arrivals(&self, plans: &mut [Plan]) {
        let Problem { vertices, connections, .. } = self.problem;
        let targets = connections.iter().map(|connection| connection.to_port.map_or(connection.to, |_| NONE));
        let mut arriving = Buckets::by_key(vertices.len(), targets);
        for vertex in 0..arriving.count() {
            let arrivals = &mut arriving[vertex];
            if arrivals.len() < 2 {
                continue;
            }
            arrivals.sort_by(|&a, &b| plans[a as usize].approach.total_cmp(&plans[b as usize].approach));
            let arrivals = || arrivals.iter().map(|&index| index as usize);
            let count = arrivals().len();
            if count > MOST_CURVES {
                let is_plain = |index: usize| matches!(self.lattice.courses[index], Course::Chain { .. });
                let feeds: Vec<usize> =
                    arrivals().filter(|&index| is_plain(index) && plans[index].share == Share::Whole).collect();
                arrivals().for_each(|index| plans[index].on_bus = true);
                feeds.iter().skip(1).rev().skip(1).for_each(|&index| plans[index].share = Share::Feed);
                continue;
            }
            let straight = arrivals().position(|index| plans[index].approach == plans[index].arrival);
            let middle = straight.map_or((count - 1) as f64 / 2.0, |position| position as f64);
            let room = (f64::from(vertices[vertex as usize].breadth) / 2.0 - 8.0).max(0.0);
            let spacing = PORT_SPACING.min(room / middle.max((count - 1) as f64 - middle));
            for (position, index) in arrivals().enumerate() {
                plans[index].arrival += ((position as f64 - middle) * spacing).round();
            }
        }
    }

    fn route(&self, index: usize, plan: &Plan, points: &mut Vec<Point>) -> Route {
        let connection = self.problem.connections[index];
        let (source, (from, to)) = (self.problem.vertices[connection.from as usize], self.ranks(index));
        let first = points.len() as u32;
        let mut add = |x: f64, y: f64| {
            if points.len() as u32 == first || points.last() != Some(&point(x, y)) {
                points.push(point(x, y));
            }
            points.len() as u32 - 1
        };
        let toward = |from: f64, to: f64| from + (to - from).clamp(-BRANCH, BRANCH);
        let mut x = self.at(connection.from, connection.from_port);
        add(x, if source.role == Role::Entry { 0.0 } else { self.starts[from] + f64::from(source.depth) });

        let (mut drawn_from, mut drawn_to) = (first, None);
        if let Course::Chain { first_bend } = self.lattice.courses[index] {
            for (bend, rank) in (first_bend..).zip(from..to - 1) {
                if self.at(bend, 0) != x {
                    add(x, self.ends[rank]);
                    x = self.at(bend, 0);
                    add(x, self.starts[rank + 1]);
                }
            }
            let (start, end) = (self.ends[to - 1], self.starts[to] - LEAD);
            if plan.share == Share::LastHop || (x != plan.arrival && !plan.on_bus) {
                let hop = add(x, start);
                drawn_from = if plan.share == Share::LastHop { hop } else { first };
            }
            if x != plan.arrival && plan.on_bus {
                let bus = ((start + end) / 2.0).round();
                add(x, bus);
                match plan.share {
                    Share::Drop => drawn_from = add(toward(plan.arrival, x), bus),
                    Share::Feed => drawn_to = Some(add(toward(x, plan.arrival), bus)),
                    Share::Whole | Share::LastHop => {}
                }
                add(plan.arrival, bus);
            } else if x != plan.arrival {
                add(plan.arrival, end.max(start + 1.0));
            }
        } else {
            let (leaving, arriving) = (self.ends[from] + 5.0, self.starts[to] - 13.0);
            add(x, leaving);
            add(plan.approach, leaving);
            if plan.share == Share::Drop {
                drawn_from = add(plan.approach, toward(arriving, leaving));
            }
            add(plan.approach, arriving);
            add(plan.arrival, arriving);
        }
        let is_exit = self.problem.vertices[connection.to as usize].role == Role::Exit;
        let last = add(plan.arrival, if is_exit { self.depth } else { self.starts[to] });
        Route { points: first..last + 1, drawn: drawn_from..drawn_to.unwrap_or(last) + 1 }
    }
}

/// The furthest extent of the drawing at each rank, as a segment tree that can be raised over a range.
struct Skyline {
    /// For each cell, the greatest height anywhere in it.
    peaks: Vec<f64>,
    /// For each cell, a height that it has everywhere.
    floors: Vec<f64>,
}

impl Skyline {
    fn new(ranks: usize) -> Skyline {
        let cells = vec![f64::MIN; 2 * ranks.next_power_of_two()];
        Skyline { peaks: cells.clone(), floors: cells }
    }

    /// The cells that make up the range, and those that hold either of its ends.
    fn cells(&self, first: usize, last: usize) -> (Vec<usize>, impl Iterator<Item = usize> + use<>) {
        let ends = [first, last].map(|rank| rank + self.peaks.len() / 2);
        let (mut parts, mut low, mut high) = (Vec::new(), ends[0], ends[1] + 1);
        while low < high {
            parts.extend((low % 2 == 1).then_some(low));
            parts.extend((high % 2 == 1).then_some(high - 1));
            (low, high) = (low.div_ceil(2), high / 2);
        }
        (parts, ends.into_iter().flat_map(|end| (0..=end.ilog2()).map(move |level| end >> level)))
    }

    fn raise(&mut self, first: usize, last: usize, height: f64) {
        let (parts, holders) = self.cells(first, last);
        parts.iter().for_each(|&cell| self.floors[cell] = self.floors[cell].max(height));
        holders.chain(parts).for_each(|cell| self.peaks[cell] = self.peaks[cell].max(height));
    }

    fn highest(&self, first: usize, last: usize) -> f64 {
        let (parts, holders) = self.cells(first, last);
        parts.iter().map(|&cell| self.peaks[cell]).chain(holders.map(|cell| self.floors[cell])).fold(f64::MIN, f64::max)
    }
}
