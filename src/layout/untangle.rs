//! Cuts groups apart where edges would have to run backward between them.
//!
//! If a value leaves a group and something made from it comes back, the group cannot lie both above and below what is
//! between. A *unit* is a group or a single box in one level. Units that are on no such cycle stay whole.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::buckets::Buckets;

/// The boxes of one level, numbered in the file's order.
pub struct Level {
    /// The unit of each box.
    pub units: Vec<u32>,
    /// For each unit, whether to cut it before any other.
    pub is_cut_first: Vec<bool>,
    /// From box to box.
    pub edges: Vec<(u32, u32)>,
}

/// The part of each box. A part lies within one unit, and only the graph's own loops make cycles among parts.
pub fn parts(level: &Level) -> Vec<u32> {
    let edges = edges_on_cycles(level);
    if edges.is_empty() {
        return level.units.clone();
    }
    Schedule::new(level, &edges).run()
}

/// The edges within and between the units of each cycle of units.
fn edges_on_cycles(level: &Level) -> Vec<(u32, u32)> {
    let unit = |item: u32| level.units[item as usize];
    let between_units = level.edges.iter().map(|&(from, to)| (unit(from), unit(to))).filter(|(from, to)| from != to);
    let mut cycle_of = vec![None; level.is_cut_first.len()];
    for (cycle, units) in kosaraju_scc(&DiGraph::<(), ()>::from_edges(between_units)).iter().enumerate() {
        if units.len() > 1 {
            for unit in units {
                cycle_of[unit.index()] = Some(cycle);
            }
        }
    }
    let cycle = |item: u32| cycle_of[unit(item) as usize];
    level.edges.iter().copied().filter(|&(from, to)| cycle(from).is_some() && cycle(from) == cycle(to)).collect()
}

/// Takes the boxes in an order that follows the edges, and stays in one unit for as long as it can. Each stay is a part.
struct Schedule<'a> {
    level: &'a Level,
    edges: &'a [(u32, u32)],
    leaving: Buckets,
    members: Buckets,
    parts: Vec<Option<u32>>,
    /// For each box, the edges to it from boxes that are not yet taken.
    waiting: Vec<u32>,
    /// For each unit, those of them that come from other units.
    waiting_outside: Vec<u32>,
    /// The units that wait for no other, and so can be taken to their end.
    free_units: Vec<u32>,
    /// The boxes that wait for nothing: those of each unit, and all of them in the order in which to cut at them.
    ready: Vec<Vec<u32>>,
    cuts: BinaryHeap<(bool, Reverse<u32>)>,
}

impl<'a> Schedule<'a> {
    fn new(level: &'a Level, edges: &'a [(u32, u32)]) -> Schedule<'a> {
        let unit_count = level.is_cut_first.len();
        let mut schedule = Schedule {
            level,
            edges,
            leaving: Buckets::by_key(level.units.len(), edges.iter().map(|&(from, _)| from)),
            members: Buckets::by_key(unit_count, level.units.iter().copied()),
            parts: vec![None; level.units.len()],
            waiting: vec![0; level.units.len()],
            waiting_outside: vec![0; unit_count],
            free_units: Vec::new(),
            ready: vec![Vec::new(); unit_count],
            cuts: BinaryHeap::new(),
        };
        for &(from, to) in edges {
            let unit = schedule.unit(to);
            schedule.waiting[to as usize] += 1;
            schedule.waiting_outside[unit] += u32::from(unit != schedule.unit(from));
        }
        schedule.free_units =
            (0..unit_count as u32).filter(|&unit| schedule.waiting_outside[unit as usize] == 0).collect();
        for item in 0..level.units.len() as u32 {
            if schedule.waiting[item as usize] == 0 {
                schedule.make_ready(item);
            }
        }
        schedule
    }

    fn unit(&self, item: u32) -> usize {
        self.level.units[item as usize] as usize
    }

    fn make_ready(&mut self, item: u32) {
        let unit = self.unit(item);
        self.ready[unit].push(item);
        self.cuts.push((self.level.is_cut_first[unit], Reverse(item)));
    }

    fn run(mut self) -> Vec<u32> {
        let mut in_file_order = 0..self.parts.len() as u32;
        for part in 0.. {
            if let Some(unit) = self.free_units.pop() {
                self.ready[unit as usize] = self.members[unit].to_vec();
                self.take_ready(unit as usize, part);
            } else if let Some((_, Reverse(item))) = self.cuts.pop() {
                if self.parts[item as usize].is_none() {
                    self.take_ready(self.unit(item), part);
                }
            } else if let Some(item) = in_file_order.find(|&item| self.parts[item as usize].is_none()) {
                // All that is left waits on a loop of the graph itself, which has a backward edge however it is drawn.
                self.make_ready(item);
            } else {
                break;
            }
        }
        self.parts.into_iter().flatten().collect()
    }

    /// Takes the boxes of `unit` that are ready, and those that become so.
    fn take_ready(&mut self, unit: usize, part: u32) {
        while let Some(item) = self.ready[unit].pop() {
            if self.parts[item as usize].is_some() {
                continue;
            }
            self.parts[item as usize] = Some(part);
            for index in 0..self.leaving[item].len() {
                let (_, reader) = self.edges[self.leaving[item][index] as usize];
                self.release(reader, unit);
            }
        }
    }

    /// Counts off one edge from `source_unit` to `reader`.
    fn release(&mut self, reader: u32, source_unit: usize) {
        self.waiting[reader as usize] -= 1;
        if self.waiting[reader as usize] == 0 {
            self.make_ready(reader);
        }
        let unit = self.unit(reader);
        if unit != source_unit {
            self.waiting_outside[unit] -= 1;
            if self.waiting_outside[unit] == 0 {
                self.free_units.push(unit as u32);
            }
        }
    }
}
