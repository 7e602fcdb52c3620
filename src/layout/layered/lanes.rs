//! Straight lanes beside the drawing: for very long edges on one side, and for those that go back on the other.

use super::lattice::{Course, Lattice};
use super::{NONE, Problem};

const LANE_SPACING: f64 = 16.0;

/// The lane of each connection that takes one. Shorter lanes lie further in, so that nested ones do not cross.
pub fn assign(problem: &Problem, lattice: &Lattice, across: &[f64]) -> Vec<Option<f64>> {
    let mut lanes = vec![None; lattice.courses.len()];
    for (course, side) in [(Course::Lane, 1.0), (Course::Return, -1.0)] {
        let members = |net: usize| lattice.nets[net].clone().filter(move |&index| lattice.courses[index] == course);
        let extent = |net: usize| {
            let spans =
                members(net).map(|index| lattice.ranks(problem.connections[index])).map(|(a, b)| (a.min(b), a.max(b)));
            Some((spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?, net))
        };
        let mut wanted: Vec<_> = (0..lattice.nets.len()).filter_map(extent).collect();
        if wanted.is_empty() {
            continue;
        }
        wanted.sort_by_key(|&((first, last), _)| last - first);
        let mut skyline = Skyline::new(lattice.rows.count() as usize);
        for (site, &x) in lattice.sites.iter().zip(across).filter(|(site, _)| site.rank != NONE) {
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
