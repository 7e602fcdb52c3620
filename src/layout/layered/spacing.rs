//! Keeps the columns of a layout from overlapping.

use super::lattice::Lattice;
use super::place::Columns;
use crate::layout::buckets::Buckets;

const BOX_GAP: i32 = 18;
const EDGE_GAP: i32 = 12;

/// Relates the place of `column` to that of `other` plus `distance`.
#[derive(Clone, Copy)]
pub struct Tie {
    pub column: u32,
    pub other: u32,
    pub distance: f64,
    pub weight: f64,
}

impl Tie {
    fn reversed(self) -> Tie {
        Tie { column: self.other, other: self.column, distance: -self.distance, ..self }
    }
}

struct Ties {
    ties: Vec<Tie>,
    by_column: Buckets,
}

impl Ties {
    fn new(columns: usize, ties: Vec<Tie>) -> Ties {
        Ties { by_column: Buckets::by_key(columns, ties.iter().map(|tie| tie.column)), ties }
    }

    fn of(&self, column: usize) -> impl Iterator<Item = &Tie> {
        self.by_column[column as u32].iter().map(|&index| &self.ties[index as usize])
    }
}

/// The least distances between columns that lie side by side in some rank.
pub struct Spacing {
    lower_bounds: Ties,
    upper_bounds: Ties,
    /// The columns, each after all that lie before it. There is such an order, because no two columns cross.
    order: Vec<u32>,
}

impl Spacing {
    pub fn new(lattice: &Lattice, columns: &Columns) -> Spacing {
        let mut bounds = Vec::new();
        for pair in (0..lattice.rows.count()).flat_map(|rank| lattice.rows[rank].windows(2)) {
            let a = pair[0] as usize;
            let b = pair[1] as usize;
            let gap = if lattice.sites[a].is_box && lattice.sites[b].is_box { BOX_GAP } else { EDGE_GAP };
            let end = columns.shifts[a] + lattice.sites[a].breadth + gap;
            let distance = f64::from(end - columns.shifts[b]);
            bounds.push(Tie { column: columns.of[b], other: columns.of[a], distance, weight: 0.0 });
        }
        let count = columns.heights.len();
        let upper_bounds = Ties::new(count, bounds.iter().map(|bound| bound.reversed()).collect());
        let lower_bounds = Ties::new(count, bounds);

        let mut waiting: Vec<usize> = (0..count as u32).map(|column| lower_bounds.by_column[column].len()).collect();
        let mut order: Vec<u32> = (0..count as u32).filter(|&column| waiting[column as usize] == 0).collect();
        for done in 0..count {
            for bound in upper_bounds.of(order[done] as usize) {
                waiting[bound.other as usize] -= 1;
                if waiting[bound.other as usize] == 0 {
                    order.push(bound.other);
                }
            }
        }
        Spacing { lower_bounds, upper_bounds, order }
    }

    fn least(&self, column: usize, places: &[f64]) -> f64 {
        self.lower_bounds.of(column).map(|tie| places[tie.other as usize] + tie.distance).fold(f64::MIN, f64::max)
    }

    fn most(&self, column: usize, places: &[f64]) -> f64 {
        self.upper_bounds.of(column).map(|tie| places[tie.other as usize] + tie.distance).fold(f64::MAX, f64::min)
    }

    pub fn push_apart(&self, places: &mut [f64]) {
        for column in self.order.iter().map(|&column| column as usize) {
            places[column] = places[column].max(self.least(column, places));
        }
    }

    /// The mean of pushing overlaps to one side and to the other, which keeps every distance as both do.
    pub fn nearest_feasible(&self, wanted: &[f64]) -> Vec<f64> {
        let mut high = wanted.to_vec();
        self.push_apart(&mut high);
        let mut low = wanted.to_vec();
        for column in self.order.iter().rev().map(|&column| column as usize) {
            low[column] = low[column].min(self.most(column, &low));
        }
        high.iter().zip(low).map(|(high, low)| (high + low) / 2.0).collect()
    }
}
