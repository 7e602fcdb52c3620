//! Straight lanes beside the drawing: for very long edges on one side, and for those that go back on the other.

use super::lattice::{Course, Lattice};
use super::{NONE, Problem};

const LANE_SPACING: f64 = 16.0;

/// The lane of each connection that takes one. Shorter lanes lie further in, so that nested ones do not cross.
pub fn assign(problem: &Problem, lattice: &Lattice, across: &[f64]) -> Vec<Option<f64>> {
    let mut lanes = vec![None; lattice.courses.len()];
    for (course, side) in [(Course::Lane, 1.0), (Course::Return, -1.0)] {
        let mut wanted: Vec<Lane> =
            (0..lattice.nets.len()).filter_map(|net| Lane::of(problem, lattice, net, course)).collect();
        if wanted.is_empty() {
            continue;
        }
        wanted.sort_by_key(|lane| lane.last_rank - lane.first_rank);
        let mut skyline = Skyline::new(lattice.rows.count() as usize);
        for (site, &x) in lattice.sites.iter().zip(across).filter(|(site, _)| site.rank != NONE) {
            let rank = site.rank as usize;
            skyline.raise(rank, rank, (side * x).max(side * (x + f64::from(site.breadth))));
        }
        for lane in wanted {
            let place = skyline.highest(lane.first_rank, lane.last_rank) + LANE_SPACING;
            skyline.raise(lane.first_rank, lane.last_rank, place);
            for index in lane.connections {
                lanes[index] = Some(side * place);
            }
        }
    }
    lanes
}

/// The connections of one net that take one course, and the ranks that they pass.
struct Lane {
    connections: Vec<usize>,
    first_rank: usize,
    last_rank: usize,
}

impl Lane {
    fn of(problem: &Problem, lattice: &Lattice, net: usize, course: Course) -> Option<Lane> {
        let connections: Vec<usize> =
            lattice.nets[net].clone().filter(|&index| lattice.courses[index] == course).collect();
        let ranks = connections.iter().flat_map(|&index| <[usize; 2]>::from(lattice.ranks(problem.connections[index])));
        Some(Lane { first_rank: ranks.clone().min()?, last_rank: ranks.max()?, connections })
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
        let mut parts = Vec::new();
        let mut low = ends[0];
        let mut high = ends[1] + 1;
        while low < high {
            if low % 2 == 1 {
                parts.push(low);
            }
            if high % 2 == 1 {
                parts.push(high - 1);
            }
            low = low.div_ceil(2);
            high /= 2;
        }
        (parts, ends.into_iter().flat_map(|end| (0..=end.ilog2()).map(move |level| end >> level)))
    }

    fn raise(&mut self, first: usize, last: usize, height: f64) {
        let (parts, holders) = self.cells(first, last);
        for &cell in &parts {
            self.floors[cell] = self.floors[cell].max(height);
        }
        for cell in holders.chain(parts) {
            self.peaks[cell] = self.peaks[cell].max(height);
        }
    }

    fn highest(&self, first: usize, last: usize) -> f64 {
        let (parts, holders) = self.cells(first, last);
        parts.iter().map(|&cell| self.peaks[cell]).chain(holders.map(|cell| self.floors[cell])).fold(f64::MIN, f64::max)
    }
}
