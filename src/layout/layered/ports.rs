//! Where edges leave and enter boxes: each as near to its other end as the box and the other edges allow.

use super::lattice::{Course, Lattice};
use super::{NONE, Problem};
use crate::layout::buckets::Buckets;

const SPACING: f64 = 12.0;
/// Keeps ports off the rounded corners.
const INSET: f64 = 11.0;
/// More edges than this on one side of a box share a port and a straight bus.
const MOST_CURVES: usize = 16;

/// The ends of a hop.
const START: usize = 0;
const END: usize = 1;

/// The part of an edge that crosses one gap between ranks.
#[derive(Clone, Copy)]
pub struct Hop {
    /// Where it starts and ends across the flow.
    pub ends: [f64; 2],
    /// For each end, the box along which it may slide, or `NONE`.
    boxes: [u32; 2],
    /// For each end, whether it joins a bus.
    pub on_bus: [bool; 2],
}

pub struct Hops {
    /// First one for each segment of the lattice, then those to and from lanes.
    pub all: Vec<Hop>,
    /// The first and the last hop of each connection.
    pub of_connection: Vec<[usize; 2]>,
}

impl Hops {
    pub fn new(problem: &Problem, lattice: &Lattice, across: &[f64], lanes: &[Option<f64>]) -> Hops {
        let at = |site: u32, port: i32| across[site as usize] + f64::from(port);
        let hop = |ends: [f64; 2]| Hop { ends, boxes: [NONE; 2], on_bus: [false; 2] };
        let all = lattice.segments.iter().map(|s| hop([at(s.upper, s.upper_port), at(s.lower, s.lower_port)]));
        let mut hops = Hops { all: all.collect(), of_connection: Vec::new() };
        for net in &lattice.nets {
            let mut to_lanes = [None; 2];
            for index in net.clone() {
                let connection = problem.connections[index];
                let port = |vertex: u32, port: Option<i32>| {
                    at(vertex, port.unwrap_or(problem.vertices[vertex as usize].breadth / 2))
                };
                let mut add = |ends| {
                    hops.all.push(hop(ends));
                    hops.all.len() - 1
                };
                let (from, to) = lattice.ranks(connection);
                let [first, last] = match (lattice.courses[index], lanes[index].unwrap_or_default()) {
                    (Course::Chain { last_segment, .. }, _) if to - from == 1 => [last_segment as usize; 2],
                    (Course::Chain { first_bend, last_segment }, _) => {
                        [lattice.above[first_bend][0] as usize, last_segment as usize]
                    }
                    (course, lane) => {
                        let shared = &mut to_lanes[usize::from(course == Course::Lane)];
                        let first =
                            *shared.get_or_insert_with(|| add([port(connection.from, connection.from_port), lane]));
                        [first, add([lane, port(connection.to, connection.to_port)])]
                    }
                };
                hops.all[first].boxes[START] = connection.from_port.map_or(connection.from, |_| NONE);
                hops.all[last].boxes[END] = connection.to_port.map_or(connection.to, |_| NONE);
                hops.of_connection.push([first, last]);
            }
        }
        hops.slide(problem, across);
        hops.find_fixed_buses(lattice);
        hops
    }

    fn slide(&mut self, problem: &Problem, across: &[f64]) {
        let reach = |vertex: u32| {
            let (near, breadth) = (*across.get(vertex as usize)?, f64::from(problem.vertices[vertex as usize].breadth));
            Some((near + INSET.min(breadth / 2.0), near + breadth - INSET.min(breadth / 2.0)))
        };
        let mut sides =
            [START, END].map(|end| Buckets::by_key(problem.vertices.len(), self.all.iter().map(|hop| hop.boxes[end])));
        for (end, side) in sides.iter_mut().enumerate() {
            for vertex in 0..side.count() {
                side[vertex].sort_by(|&a, &b| {
                    self.all[a as usize].ends[1 - end].total_cmp(&self.all[b as usize].ends[1 - end])
                });
                for &hop in side[vertex].iter().filter(|_| side[vertex].len() > MOST_CURVES) {
                    (self.all[hop as usize].on_bus[end], self.all[hop as usize].boxes[end]) = (true, NONE);
                }
            }
        }
        for hop in self.all.iter_mut().filter(|hop| hop.on_bus == [false; 2]) {
            let nearest =
                |end: usize, x: f64| reach(hop.boxes[end]).map_or(hop.ends[end], |(least, most)| x.clamp(least, most));
            let start = nearest(START, nearest(END, ((hop.ends[START] + hop.ends[END]) / 2.0).round()));
            hop.ends = [start, nearest(END, start)];
        }
        for (end, side) in sides.iter().enumerate() {
            for vertex in (0..side.count()).filter(|&vertex| (2..=MOST_CURVES).contains(&side[vertex].len())) {
                let Some((mut least, mut most)) = reach(vertex) else { continue };
                let spacing = SPACING.min((most - least) / side[vertex].len() as f64).floor();
                for &hop in &side[vertex] {
                    let port = &mut self.all[hop as usize].ends[end];
                    *port = port.max(least);
                    least = *port + spacing;
                }
                for &hop in side[vertex].iter().rev() {
                    let port = &mut self.all[hop as usize].ends[end];
                    *port = port.min(most);
                    most = *port - spacing;
                }
            }
        }
    }

    /// A bend or an entry can have many readers too.
    fn find_fixed_buses(&mut self, lattice: &Lattice) {
        for site in (0..lattice.below.count()).filter(|&site| lattice.below[site].len() > MOST_CURVES) {
            lattice.below[site].iter().for_each(|&hop| self.all[hop as usize].on_bus[START] = true);
        }
    }
}
