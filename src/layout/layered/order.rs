//! Orders the sites of each rank so that few segments cross.
//!
//! Barycentre sweeps and swaps of neighbours improve an order, and fresh starts find others. A model is long and
//! thin, so one attempt is seldom the best everywhere: the best order takes over each stretch that beats its own.

use std::cmp::Ordering;

use super::lattice::Lattice;
use crate::layout::buckets::Buckets;
use tensorscope_core::job::{Cancelled, Job};

const SWEEPS_PER_START: usize = 4;
const SWAP_PASSES: usize = 4;
/// Two sites with more pairs of segments than this are left to the sweeps.
const MOST_PAIRS_WEIGHED: usize = 400;
/// How many steps of a key lie between neighbouring sites; ports fall in between.
const KEY_STEP: i64 = 1024;

pub fn reduce_crossings(lattice: &mut Lattice, rounds: usize, job: &Job) -> Result<(), Cancelled> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut attempt = Order::new(lattice);
    attempt.restart(true, None);
    let mut best = attempt.rows.clone();
    let mut best_crossings = attempt.crossings();
    for round in 0..rounds {
        if best_crossings.iter().all(|&count| count == 0) {
            break;
        }
        job.check()?;
        let start = round / SWEEPS_PER_START;
        let sweep = round % SWEEPS_PER_START;
        if sweep == 0 && start > 0 {
            attempt.restart(start.is_multiple_of(2), Some(&mut random));
        }
        attempt.sweep((start + sweep).is_multiple_of(2));
        attempt.swap_neighbours(sweep % 2 == 1);
        adopt_better_stretches(&mut best, &mut best_crossings, &attempt.rows, &attempt.crossings());
    }
    lattice.rows = best;
    Ok(())
}

/// Between two ranks on which both orders agree, either can be taken without regard to the rest.
fn adopt_better_stretches(best: &mut Buckets, best_crossings: &mut [u64], rows: &Buckets, crossings: &[u64]) {
    let mut start = 0;
    for end in 1..rows.count() {
        if end + 1 < rows.count() && best[end] != rows[end] {
            continue;
        }
        let gaps = start as usize..end as usize;
        if crossings[gaps.clone()].iter().sum::<u64>() < best_crossings[gaps.clone()].iter().sum() {
            for rank in start..=end {
                best[rank].copy_from_slice(&rows[rank]);
            }
            best_crossings[gaps.clone()].copy_from_slice(&crossings[gaps]);
        }
        start = end;
    }
}

struct Order<'a> {
    lattice: &'a Lattice,
    rows: Buckets,
    /// Where each site is in its row.
    positions: Vec<u32>,
    /// For each segment, how far across its upper and its lower site it ends, in steps of a key.
    ports: Vec<[i64; 2]>,
}

/// How far across its site a port lies, in steps of a key.
fn port_key(lattice: &Lattice, site: u32, port: i32) -> i64 {
    match lattice.sites[site as usize].breadth {
        0 => KEY_STEP / 2,
        breadth => i64::from(port) * (KEY_STEP - 1) / i64::from(breadth),
    }
}

impl Order<'_> {
    fn new(lattice: &Lattice) -> Order<'_> {
        let ports = lattice.segments.iter().map(|segment| {
            [port_key(lattice, segment.upper, segment.upper_port), port_key(lattice, segment.lower, segment.lower_port)]
        });
        Order { lattice, rows: lattice.rows.clone(), positions: vec![0; lattice.sites.len()], ports: ports.collect() }
    }

    /// Where a segment ends in its upper or its lower row.
    fn key(&self, segment: u32, upper: bool) -> i64 {
        let ends = &self.lattice.segments[segment as usize];
        let site = if upper { ends.upper } else { ends.lower };
        i64::from(self.positions[site as usize]) * KEY_STEP + self.ports[segment as usize][usize::from(!upper)]
    }

    fn weight(&self, segment: u32) -> i64 {
        self.lattice.segments[segment as usize].weight.into()
    }

    /// Orders by a depth-first walk, which draws a tree without crossings.
    fn restart(&mut self, upward: bool, mut random: Option<&mut fastrand::Rng>) {
        let lattice = self.lattice;
        let mut filled = vec![0; self.rows.count() as usize];
        let mut seen = vec![false; lattice.sites.len()];
        let mut pending = Vec::new();
        for step in 0..self.rows.count() {
            pending.extend(lattice.rows[if upward { self.rows.count() - 1 - step } else { step }].iter().rev());
            // The sites from here on were added last, and are not yet shuffled.
            let mut fresh = 0;
            loop {
                if let Some(random) = &mut random {
                    random.shuffle(&mut pending[fresh..]);
                }
                let Some(site): Option<u32> = pending.pop() else { break };
                fresh = pending.len();
                if std::mem::replace(&mut seen[site as usize], true) {
                    continue;
                }
                let rank = lattice.sites[site as usize].rank;
                self.positions[site as usize] = filled[rank as usize];
                self.rows[rank][filled[rank as usize] as usize] = site;
                filled[rank as usize] += 1;
                if upward {
                    pending.extend(lattice.segments_above(site).rev().map(|segment| segment.upper));
                } else {
                    pending.extend(lattice.segments_below(site).rev().map(|segment| segment.lower));
                }
            }
        }
    }

    /// Sorts each row by the mean place of its neighbours in the row before. A site with none keeps its place.
    fn sweep(&mut self, downward: bool) {
        let toward = if downward { &self.lattice.above } else { &self.lattice.below };
        let mut sorted: Vec<(f64, u32)> = Vec::new();
        for step in 1..self.rows.count() {
            let rank = if downward { step } else { self.rows.count() - 1 - step };
            sorted.clear();
            for &site in self.rows[rank].iter().filter(|&&site| !toward[site].is_empty()) {
                let moment: i64 = toward[site].iter().map(|&s| self.key(s, downward) * self.weight(s)).sum();
                let weight: i64 = toward[site].iter().map(|&s| self.weight(s)).sum();
                sorted.push((moment as f64 / weight as f64, site));
            }
            sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
            let movable = self.rows[rank].iter_mut().enumerate().filter(|(_, site)| !toward[**site].is_empty());
            for ((position, slot), &(_, site)) in movable.zip(&sorted) {
                *slot = site;
                self.positions[site as usize] = position as u32;
            }
        }
    }

    /// Swapping `on_ties` as well moves a crossing along, to where it may be undone.
    fn swap_neighbours(&mut self, on_ties: bool) {
        for _ in 0..SWAP_PASSES {
            let mut improved = false;
            for rank in 0..self.rows.count() {
                for position in 1..self.rows[rank].len() {
                    let left = self.rows[rank][position - 1];
                    let right = self.rows[rank][position];
                    let (kept, swapped) = self.crossings_between(left, right);
                    if swapped < kept || (on_ties && kept > 0 && swapped == kept) {
                        self.rows[rank].swap(position - 1, position);
                        self.positions.swap(left as usize, right as usize);
                        improved |= swapped < kept;
                    }
                }
            }
            if !improved {
                break;
            }
        }
    }

    /// The crossings among the segments of two neighbours: as they are, and if they changed places.
    fn crossings_between(&self, left: u32, right: u32) -> (i64, i64) {
        let mut kept = 0;
        let mut swapped = 0;
        for (side, upper) in [(&self.lattice.above, true), (&self.lattice.below, false)] {
            if side[left].len() * side[right].len() > MOST_PAIRS_WEIGHED {
                return (0, 0);
            }
            for &a in &side[left] {
                for &b in &side[right] {
                    match self.key(a, upper).cmp(&self.key(b, upper)) {
                        Ordering::Greater => kept += self.weight(a) * self.weight(b),
                        Ordering::Less => swapped += self.weight(a) * self.weight(b),
                        Ordering::Equal => {}
                    }
                }
            }
        }
        (kept, swapped)
    }

    /// The crossings below each rank.
    fn crossings(&self) -> Vec<u64> {
        let mut counter = CrossingCounter::default();
        let mut counts = Vec::with_capacity(self.rows.count() as usize);
        for rank in 0..self.rows.count() {
            let segments = self.rows[rank].iter().flat_map(|&site| &self.lattice.below[site]);
            counts
                .push(counter.count(segments.map(|&s| (self.key(s, true), self.key(s, false), self.weight(s) as u64))));
        }
        // All levels number their ports alike, so ports out of order will cross on their way to the next frame.
        let last = self.rows.count() - 1;
        for (rank, gap) in [(0, 0), (last, last.saturating_sub(1))] {
            let reversed = self.rows[rank].windows(2).filter(|pair| pair[0] > pair[1]);
            counts[gap as usize] += reversed.filter(|pair| !self.lattice.sites[pair[0] as usize].is_box).count() as u64;
        }
        counts
    }
}

/// Counts the crossings between two rows. It keeps its buffers, since a long model has many short rows.
#[derive(Default)]
struct CrossingCounter {
    segments: Vec<(i64, i64, u64)>,
    lower_keys: Vec<i64>,
    /// A Fenwick tree of the weights so far, by the place of their lower ends.
    tree: Vec<u64>,
}

impl CrossingCounter {
    /// A segment is its upper key, its lower key and its weight. Taken in the order of their upper ends, each crosses
    /// the earlier ones whose lower end lies beyond its own.
    fn count(&mut self, segments: impl Iterator<Item = (i64, i64, u64)>) -> u64 {
        self.segments.clear();
        self.segments.extend(segments);
        self.segments.sort_unstable();
        self.lower_keys.clear();
        self.lower_keys.extend(self.segments.iter().map(|&(_, lower, _)| lower));
        self.lower_keys.sort_unstable();
        self.tree.clear();
        self.tree.resize(self.segments.len() + 1, 0);
        let mut total = 0;
        let mut crossings = 0;
        for &(_, lower, weight) in &self.segments {
            let slot = self.lower_keys.partition_point(|&key| key <= lower);
            crossings += weight * (total - sum_up_to(&self.tree, slot));
            total += weight;
            add_at(&mut self.tree, slot, weight);
        }
        crossings
    }
}

fn sum_up_to(tree: &[u64], mut slot: usize) -> u64 {
    let mut sum = 0;
    while slot > 0 {
        sum += tree[slot];
        slot &= slot - 1;
    }
    sum
}

fn add_at(tree: &mut [u64], mut slot: usize, weight: u64) {
    while slot < tree.len() {
        tree[slot] += weight;
        slot += slot & slot.wrapping_neg();
    }
}
