//! Places the sites across the flow.
//!
//! Sites are first joined into straight columns: long edges before all, then the longest path. The columns are then
//! drawn toward their neighbours as far as the columns beside them allow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lattice::{Lattice, Segment, Site};
use crate::layout::buckets::Buckets;

const BOX_GAP: i32 = 22;
const EDGE_GAP: i32 = 14;
const RELAXATIONS: usize = 24;
const SETTLINGS: usize = 6;

/// The coordinate of each site's near side. They are whole numbers.
pub fn across(lattice: &Lattice) -> Vec<f64> {
    let columns = Columns::align(lattice);
    let spacing = Spacing::new(lattice, &columns);
    let count = columns.heights.len();
    let pulls = Ties::new(count, columns.pulls(lattice));

    let mut places = spacing.nearest_feasible(&vec![0.0; count]);
    for _ in 0..RELAXATIONS {
        let wanted = (0..count).map(|column| {
            let (mut moment, mut weight) = (0.0, 0.0);
            for pull in pulls.of(column) {
                moment += (places[pull.other as usize] + pull.distance - places[column]) * pull.weight;
                weight += pull.weight;
            }
            places[column] + if weight > 0.0 { 0.7 * moment / weight } else { 0.0 }
        });
        places = spacing.nearest_feasible(&wanted.collect::<Vec<_>>());
    }
    places.iter_mut().for_each(|place| *place = place.round());
    spacing.push_apart(&mut places);

    let mut wishes: Vec<(f64, f64)> = Vec::new();
    for round in 0..SETTLINGS {
        for step in 0..count {
            let column = spacing.order[if round % 2 == 0 { step } else { count - 1 - step }] as usize;
            wishes.clear();
            wishes.extend(pulls.of(column).map(|pull| (places[pull.other as usize] + pull.distance, pull.weight)));
            if let Some(wanted) = weighted_median(&mut wishes) {
                places[column] = wanted.min(spacing.most(column, &places)).max(spacing.least(column, &places));
            }
        }
    }
    columns
        .of
        .iter()
        .zip(&columns.shifts)
        .map(|(&column, &shift)| places.get(column as usize).unwrap_or(&0.0) + f64::from(shift))
        .collect()
}

/// Midway between the two middle wishes, if there are two.
fn weighted_median(wishes: &mut [(f64, f64)]) -> Option<f64> {
    wishes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = wishes.iter().map(|wish| wish.1).sum::<f64>() / 2.0;
    let middle = wishes.iter().position(|wish| {
        rest -= wish.1;
        rest <= 0.0
    })?;
    let next = wishes.get(middle + usize::from(rest == 0.0))?;
    Some(((wishes[middle].0 + next.0) / 2.0).round())
}

struct Columns {
    /// The column of each site.
    of: Vec<u32>,
    /// Where each site lies in its column, so that ports line up.
    shifts: Vec<i32>,
    /// How many sites each column holds.
    heights: Vec<u32>,
}

impl Columns {
    fn align(lattice: &Lattice) -> Columns {
        let count = lattice.sites.len();
        let mut columns = Columns { of: vec![super::NONE; count], shifts: vec![0; count], heights: Vec::new() };
        let mut positions = vec![0; count];
        let mut candidates: Vec<&Segment> = Vec::new();
        let mut taken = BTreeMap::new();
        // Twice the mean position of each site's neighbours below, so that a fork goes on in its middle branch.
        let mut middles = vec![0i64; count];
        for rank in 0..lattice.rows.count() {
            let row = &lattice.rows[rank];
            row.iter().enumerate().for_each(|(position, &site)| positions[site as usize] = position as i64);
            for &site in rank.checked_sub(1).map_or(&[][..], |previous| &lattice.rows[previous]) {
                let sum: i64 = lattice.segments_below(site).map(|segment| positions[segment.lower as usize]).sum();
                middles[site as usize] = 2 * sum / lattice.below[site].len().max(1) as i64;
            }
            candidates.clear();
            candidates.extend(row.iter().flat_map(|&site| lattice.segments_above(site)));
            candidates.sort_by_key(|segment| {
                let (upper, lower) = (segment.upper as usize, segment.lower as usize);
                let is_long_edge = !lattice.sites[upper].is_box && !lattice.sites[lower].is_box;
                let is_main = segment.slack == 0 && (lattice.sites[upper].is_box || rank == 1);
                let height = columns.heights[columns.of[upper] as usize];
                let off_centre = (2 * positions[lower] - middles[upper]).abs();
                (!is_main, !is_long_edge, segment.slack, Reverse(height), off_centre)
            });
            taken.clear();
            for segment in &candidates {
                let (upper, lower) = (segment.upper as usize, segment.lower as usize);
                let (from, to) = (positions[upper], positions[lower]);
                let is_free = taken.range(..=from).next_back().is_none_or(|(&start, &end)| start < from && end < to)
                    && taken.range(from..).next().is_none_or(|(_, &end)| end > to);
                if is_free {
                    taken.insert(from, to);
                    columns.of[lower] = columns.of[upper];
                    columns.shifts[lower] = columns.shifts[upper] + segment.upper_port - segment.lower_port;
                    columns.heights[columns.of[lower] as usize] += 1;
                }
            }
            for &site in row {
                if columns.of[site as usize] == super::NONE {
                    columns.of[site as usize] = columns.heights.len() as u32;
                    columns.heights.push(1);
                }
            }
        }
        columns
    }

    /// Both ends of each segment between two columns, each wishing to lie straight over the other.
    fn pulls(&self, lattice: &Lattice) -> Vec<Tie> {
        let mut pulls = Vec::new();
        for segment in &lattice.segments {
            let (upper, lower) = (segment.upper as usize, segment.lower as usize);
            let distance = f64::from(self.shifts[lower] + segment.lower_port - self.shifts[upper] - segment.upper_port);
            let pull = Tie { column: self.of[upper], other: self.of[lower], distance, weight: segment.weight.into() };
            if pull.column != pull.other {
                pulls.extend([pull, pull.reversed()]);
            }
        }
        pulls
    }
}

/// Relates the place of `column` to that of `other` plus `distance`.
#[derive(Clone, Copy)]
struct Tie {
    column: u32,
    other: u32,
    distance: f64,
    weight: f64,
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
struct Spacing {
    lower_bounds: Ties,
    upper_bounds: Ties,
    /// The columns, each after all that lie before it. There is such an order, because no two columns cross.
    order: Vec<u32>,
}

impl Spacing {
    fn new(lattice: &Lattice, columns: &Columns) -> Spacing {
        let gap = |a: Site, b: Site| if a.is_box && b.is_box { BOX_GAP } else { EDGE_GAP };
        let mut bounds = Vec::new();
        for pair in (0..lattice.rows.count()).flat_map(|rank| lattice.rows[rank].windows(2)) {
            let (a, b) = (pair[0] as usize, pair[1] as usize);
            let end = columns.shifts[a] + lattice.sites[a].breadth + gap(lattice.sites[a], lattice.sites[b]);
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

    fn push_apart(&self, places: &mut [f64]) {
        for column in self.order.iter().map(|&column| column as usize) {
            places[column] = places[column].max(self.least(column, places));
        }
    }

    /// The mean of pushing overlaps to one side and to the other, which keeps every distance as both do.
    fn nearest_feasible(&self, wanted: &[f64]) -> Vec<f64> {
        let (mut high, mut low) = (wanted.to_vec(), wanted.to_vec());
        self.push_apart(&mut high);
        for column in self.order.iter().rev().map(|&column| column as usize) {
            low[column] = low[column].min(self.most(column, &low));
        }
        high.iter().zip(low).map(|(high, low)| (high + low) / 2.0).collect()
    }
}
