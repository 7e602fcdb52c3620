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
pub const START: usize = 0;
pub const END: usize = 1;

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
        let mut hops = Hops { all: Vec::with_capacity(lattice.segments.len()), of_connection: Vec::new() };
        for segment in &lattice.segments {
            let start = across[segment.upper as usize] + f64::from(segment.upper_port);
            let end = across[segment.lower as usize] + f64::from(segment.lower_port);
            hops.add([start, end]);
        }
        for net in &lattice.nets {
            // The connections of a net share the hop into the lane on each side.
            let mut into_lanes = [None; 2];
            for index in net.clone() {
                let connection = problem.connections[index];
                let (from, to) = lattice.ranks(connection);
                let [first, last] = match lattice.courses[index] {
                    Course::Chain { last_segment, .. } if to - from == 1 => [last_segment as usize; 2],
                    Course::Chain { first_bend, last_segment } => {
                        [lattice.above[first_bend][0] as usize, last_segment as usize]
                    }
                    course => {
                        let lane = lanes[index].unwrap_or_default();
                        let start = port_place(problem, across, connection.from, connection.from_port);
                        let end = port_place(problem, across, connection.to, connection.to_port);
                        let shared = &mut into_lanes[usize::from(course == Course::Lane)];
                        let first = *shared.get_or_insert_with(|| hops.add([start, lane]));
                        [first, hops.add([lane, end])]
                    }
                };
                hops.all[first].boxes[START] = if connection.from_port.is_none() { connection.from } else { NONE };
                hops.all[last].boxes[END] = if connection.to_port.is_none() { connection.to } else { NONE };
                hops.of_connection.push([first, last]);
            }
        }
        hops.slide(problem, across);
        hops.find_fixed_buses(lattice);
        hops
    }

    fn add(&mut self, ends: [f64; 2]) -> usize {
        self.all.push(Hop { ends, boxes: [NONE; 2], on_bus: [false; 2] });
        self.all.len() - 1
    }

    fn slide(&mut self, problem: &Problem, across: &[f64]) {
        let sides = [START, END].map(|end| self.sort_along_boxes(problem, end));
        for hop in self.all.iter_mut().filter(|hop| hop.on_bus == [false; 2]) {
            let nearest = |end: usize, x: f64| match port_range(problem, across, hop.boxes[end]) {
                Some((least, most)) => x.clamp(least, most),
                None => hop.ends[end],
            };
            let middle = ((hop.ends[START] + hop.ends[END]) / 2.0).round();
            let start = nearest(START, nearest(END, middle));
            hop.ends = [start, nearest(END, start)];
        }
        for (end, side) in sides.iter().enumerate() {
            for vertex in (0..side.count()).filter(|&vertex| (2..=MOST_CURVES).contains(&side[vertex].len())) {
                if let Some(range) = port_range(problem, across, vertex) {
                    self.spread(&side[vertex], end, range);
                }
            }
        }
    }

    /// For each box, the hops whose `end` may slide along it, in the order of their other ends. Too many join a bus.
    fn sort_along_boxes(&mut self, problem: &Problem, end: usize) -> Buckets {
        let mut side = Buckets::by_key(problem.vertices.len(), self.all.iter().map(|hop| hop.boxes[end]));
        for vertex in 0..side.count() {
            side[vertex]
                .sort_by(|&a, &b| self.all[a as usize].ends[1 - end].total_cmp(&self.all[b as usize].ends[1 - end]));
            if side[vertex].len() > MOST_CURVES {
                for &hop in &side[vertex] {
                    self.all[hop as usize].on_bus[end] = true;
                    self.all[hop as usize].boxes[end] = NONE;
                }
            }
        }
        side
    }

    /// Pushes the ports of one side of a box apart: forward, and then back from its far corner.
    fn spread(&mut self, hops: &[u32], end: usize, (mut least, mut most): (f64, f64)) {
        let spacing = SPACING.min((most - least) / hops.len() as f64).floor();
        for &hop in hops {
            let port = &mut self.all[hop as usize].ends[end];
            *port = port.max(least);
            least = *port + spacing;
        }
        for &hop in hops.iter().rev() {
            let port = &mut self.all[hop as usize].ends[end];
            *port = port.min(most);
            most = *port - spacing;
        }
    }

    /// A bend or an entry can have many readers too.
    fn find_fixed_buses(&mut self, lattice: &Lattice) {
        for site in (0..lattice.below.count()).filter(|&site| lattice.below[site].len() > MOST_CURVES) {
            for &hop in &lattice.below[site] {
                self.all[hop as usize].on_bus[START] = true;
            }
        }
    }
}

/// A free port starts in the middle of its vertex.
fn port_place(problem: &Problem, across: &[f64], vertex: u32, port: Option<i32>) -> f64 {
    across[vertex as usize] + f64::from(port.unwrap_or(problem.vertices[vertex as usize].breadth / 2))
}

/// Where the ports of a box may lie, unless it is `NONE`.
fn port_range(problem: &Problem, across: &[f64], vertex: u32) -> Option<(f64, f64)> {
    let near = *across.get(vertex as usize)?;
    let breadth = f64::from(problem.vertices[vertex as usize].breadth);
    let inset = INSET.min(breadth / 2.0);
    Some((near + inset, near + breadth - inset))
}
