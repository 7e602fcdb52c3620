//! The ranked graph with its long edges cut into segments that each join two neighbouring ranks.

use std::ops::Range;

use super::rank::Ranking;
use super::{Connection, NONE, Problem};
use crate::layout::buckets::Buckets;

/// A net that spans more ranks than this takes a lane.
const LONGEST_CHAIN: u32 = 256;
/// So does one with more than `MANY_READERS` over more than this.
const LONGEST_BUSY_CHAIN: u32 = 24;
const MANY_READERS: usize = 12;
/// The bends allowed for each vertex and connection. The longest nets beyond that take lanes.
const BENDS_PER_ELEMENT: usize = 8;
const FREE_BENDS: usize = 8000;

/// A vertex of the problem, or after those a bend.
#[derive(Clone, Copy)]
pub struct Site {
    pub rank: u32,
    /// The room that it takes across the flow.
    pub breadth: i32,
    pub is_box: bool,
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub upper: u32,
    pub upper_port: i32,
    pub lower: u32,
    pub lower_port: i32,
    /// How many connections run along it.
    pub weight: u32,
    /// That of the connection which it ends: 0 on the longest path. `NONE` for one that ends at a bend.
    pub slack: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Course {
    /// Through the ranks. The bends that it passes are consecutive sites.
    Chain { first_bend: u32, last_segment: u32 },
    /// Forward, beside the drawing.
    Lane,
    /// Backward, on the other side.
    Return,
}

pub struct Lattice {
    pub sites: Vec<Site>,
    pub segments: Vec<Segment>,
    /// The sites of each rank, in order across the flow.
    pub rows: Buckets,
    /// The segments that arrive at each site.
    pub above: Buckets,
    /// The segments that leave each site.
    pub below: Buckets,
    /// One for each connection.
    pub courses: Vec<Course>,
    /// The connections of each net.
    pub nets: Vec<Range<usize>>,
}

impl Lattice {
    pub fn new(problem: &Problem, ranking: &Ranking) -> Lattice {
        let Problem { vertices, connections, .. } = problem;
        let sites = vertices.iter().zip(&ranking.ranks).map(|(vertex, &rank)| Site {
            rank,
            breadth: vertex.breadth + vertex.overhang,
            is_box: !vertex.role.is_port(),
        });
        let mut lattice = Lattice {
            sites: sites.collect(),
            segments: Vec::with_capacity(connections.len()),
            rows: Buckets::default(),
            above: Buckets::default(),
            below: Buckets::default(),
            courses: Vec::with_capacity(connections.len()),
            nets: Vec::new(),
        };
        let mut nets: Vec<Range<usize>> = Vec::new();
        let mut reaches = Vec::new();
        for net in connections.chunk_by(|a, b| a.net == b.net) {
            let start = nets.last().map_or(0, |previous| previous.end);
            nets.push(start..start + net.len());
            reaches.push(net.iter().map(|&connection| lattice.span(connection)).max().unwrap_or(0));
        }
        let budget = FREE_BENDS + BENDS_PER_ELEMENT * (vertices.len() + connections.len());
        let longest = longest_affordable(&reaches, budget);
        for (net, &reach) in nets.iter().zip(&reaches) {
            let takes_lane = reach > longest || (reach > LONGEST_BUSY_CHAIN && net.len() > MANY_READERS);
            lattice.add_net(problem, ranking, net.clone(), if takes_lane { 1 } else { reach });
        }
        let Lattice { sites, segments, .. } = &lattice;
        Lattice {
            rows: Buckets::by_key(ranking.count as usize, sites.iter().map(|site| site.rank)),
            above: Buckets::by_key(sites.len(), segments.iter().map(|segment| segment.lower)),
            below: Buckets::by_key(sites.len(), segments.iter().map(|segment| segment.upper)),
            nets,
            ..lattice
        }
    }

    /// Adds the net's chain, which crosses `hops` gaps between ranks. A connection that goes further takes a lane.
    fn add_net(&mut self, problem: &Problem, ranking: &Ranking, net: Range<usize>, hops: u32) {
        let source = problem.connections[net.start];
        let source_port = source.from_port.unwrap_or(problem.vertices[source.from as usize].breadth / 2);
        let first_bend = self.sites.len() as u32;
        let upper_end = |hop: u32| if hop == 0 { (source.from, source_port) } else { (first_bend + hop - 1, 0) };
        // How many connections leave the chain in each gap.
        let mut ending = vec![0; hops as usize];
        for index in net {
            let connection = problem.connections[index];
            let span = self.span(connection);
            if span == 0 {
                self.courses.push(Course::Return);
            } else if span > hops {
                self.courses.push(Course::Lane);
            } else {
                let (upper, upper_port) = upper_end(span - 1);
                let lower = connection.to;
                let lower_port = connection.to_port.unwrap_or(problem.vertices[lower as usize].breadth / 2);
                let slack = ranking.slack[index];
                self.courses.push(Course::Chain { first_bend, last_segment: self.segments.len() as u32 });
                self.segments.push(Segment { upper, upper_port, lower, lower_port, weight: 1, slack });
                ending[span as usize - 1] += 1;
            }
        }
        let mut weight: u32 = ending.iter().sum();
        for hop in 0..hops.saturating_sub(1) {
            weight -= ending[hop as usize];
            let (upper, upper_port) = upper_end(hop);
            let lower = first_bend + hop;
            self.segments.push(Segment { upper, upper_port, lower, lower_port: 0, weight, slack: NONE });
            self.sites.push(Site { rank: self.sites[source.from as usize].rank + hop + 1, breadth: 0, is_box: false });
        }
    }

    /// How many ranks a connection goes down; 0 if it goes back.
    fn span(&self, connection: Connection) -> u32 {
        let (from, to) = self.ranks(connection);
        to.saturating_sub(from) as u32
    }

    /// Those of a connection's source and target.
    pub fn ranks(&self, connection: Connection) -> (usize, usize) {
        (self.sites[connection.from as usize].rank as usize, self.sites[connection.to as usize].rank as usize)
    }

    pub fn segments_above(&self, site: u32) -> impl DoubleEndedIterator<Item = &Segment> {
        self.above[site].iter().map(|&index| &self.segments[index as usize])
    }

    pub fn segments_below(&self, site: u32) -> impl DoubleEndedIterator<Item = &Segment> {
        self.below[site].iter().map(|&index| &self.segments[index as usize])
    }
}

/// The greatest reach such that all nets up to it need no more than `budget` bends.
fn longest_affordable(reaches: &[u32], budget: usize) -> u32 {
    let mut bends = [0; LONGEST_CHAIN as usize + 1];
    for &reach in reaches.iter().filter(|reach| (2..=LONGEST_CHAIN).contains(reach)) {
        bends[reach as usize] += reach as usize - 1;
    }
    let mut spent = 0;
    for (reach, needed) in (0..).zip(bends) {
        spent += needed;
        if spent > budget {
            return reach - 1;
        }
    }
    LONGEST_CHAIN
}
