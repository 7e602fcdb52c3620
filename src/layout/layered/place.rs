//! Places the sites across the flow.
//!
//! Chains are joined into straight columns, and the columns are drawn toward their neighbours as far as those beside
//! them allow. What then lies nearly in line is joined too, the longest path before all, and the columns settle again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::lattice::{Lattice, Segment, Site};
use crate::layout::buckets::Buckets;

const BOX_GAP: i32 = 18;
const EDGE_GAP: i32 = 12;
/// The steps toward short edges, in each of the two stages.
const FEWEST_STEPS: usize = 16;
const STEPS_PER_ROUND: usize = 2;
/// An edge pulls harder the further it leans, up to about this shift.
const SOFTNESS: f64 = 50.0;
const MOMENTUM: f64 = 0.8;
/// The longest path pulls this much harder than other edges.
const MAIN_PULL: f64 = 0.3;
/// The longest path is drawn to the axis this hard, so that a long model does not drift sideways.
const AXIS_PULL: f64 = 0.12;
const GREATEST_DRIFT: i32 = 90;
/// Edges that lean less than this are made straight; on the longest path, twice this.
const SNAP: f64 = 30.0;

/// The coordinate of each site's near side. They are whole numbers.
pub fn across(lattice: &Lattice, rounds: usize) -> Vec<f64> {
    let steps = FEWEST_STEPS.max(STEPS_PER_ROUND * rounds);
    let is_chain = |segment: &Segment| {
        let is_box = |site: u32| lattice.sites[site as usize].is_box;
        let is_alone = lattice.below[segment.upper].len() == 1 && lattice.above[segment.lower].len() == 1;
        is_alone || (!is_box(segment.upper) && segment.slack == super::NONE)
    };
    let centred: Vec<f64> = lattice.sites.iter().map(|site| f64::from(-site.breadth / 2)).collect();
    let rough = settle(lattice, &Columns::align(lattice, &is_chain), &centred, steps);
    let is_nearly_straight = |segment: &Segment| {
        let end = |site: u32, port: i32| rough[site as usize] + f64::from(port);
        let lean = (end(segment.upper, segment.upper_port) - end(segment.lower, segment.lower_port)).abs();
        is_chain(segment) || lean <= if segment.slack == 0 { 2.0 * SNAP } else { SNAP }
    };
    settle(lattice, &Columns::align(lattice, &is_nearly_straight), &rough, steps)
}

/// Shortens the edges between columns by gradient descent from `start`, keeping the columns apart at each step.
fn settle(lattice: &Lattice, columns: &Columns, start: &[f64], steps: usize) -> Vec<f64> {
    let (spacing, count) = (Spacing::new(lattice, columns), columns.heights.len());
    let placed = || {
        (0..start.len()).filter(|&site| columns.of[site] != super::NONE).map(|site| (site, columns.of[site] as usize))
    };
    let mut places = vec![0.0; count];
    for (site, column) in placed() {
        places[column] += (start[site] - f64::from(columns.shifts[site])) / f64::from(columns.heights[column]);
    }
    places = spacing.nearest_feasible(&places);
    let main = lattice.segments.iter().filter(|segment| segment.slack == 0);
    let anchors: Vec<(usize, f64)> = main
        .map(|s| (columns.of[s.upper as usize] as usize, f64::from(columns.shifts[s.upper as usize] + s.upper_port)))
        .collect();

    let pulls = columns.pulls(lattice);
    let mut masses = vec![0.0; count];
    for pull in &pulls {
        [pull.column, pull.other].into_iter().for_each(|column| masses[column as usize] += pull.weight);
    }
    anchors.iter().for_each(|&(column, _)| masses[column] += AXIS_PULL);
    let tension = |lean: f64| lean / (lean * lean + SOFTNESS * SOFTNESS).sqrt();
    let mut previous = places.clone();
    for step in 0..if pulls.is_empty() { 0 } else { steps } {
        let ahead: Vec<f64> = places.iter().zip(&previous).map(|(now, then)| now + MOMENTUM * (now - then)).collect();
        let mut wanted = ahead.clone();
        let stride = 0.6 * SOFTNESS * (1.0 - step as f64 / steps as f64);
        for pull in &pulls {
            let (column, other) = (pull.column as usize, pull.other as usize);
            let lean = ahead[other] + pull.distance - ahead[column];
            let force = stride * pull.weight * tension(lean);
            wanted[column] += force / f64::max(masses[column], 4.0);
            wanted[other] -= force / f64::max(masses[other], 4.0);
        }
        for &(column, port) in &anchors {
            wanted[column] -= stride * AXIS_PULL * tension(ahead[column] + port) / f64::max(masses[column], 4.0);
        }
        previous = std::mem::replace(&mut places, spacing.nearest_feasible(&wanted));
    }
    places.iter_mut().for_each(|place| *place = place.round());
    spacing.push_apart(&mut places);
    let mut across = vec![0.0; start.len()];
    placed().for_each(|(site, column)| across[site] = places[column] + f64::from(columns.shifts[site]));
    across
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
    /// Joins the ends of as many `eligible` segments as can be straight without crossing each other.
    fn align(lattice: &Lattice, eligible: &dyn Fn(&Segment) -> bool) -> Columns {
        let count = lattice.sites.len();
        let mut columns = Columns { of: vec![super::NONE; count], shifts: vec![0; count], heights: Vec::new() };
        let mut positions = vec![0; count];
        let mut candidates: Vec<&Segment> = Vec::new();
        let mut taken = BTreeMap::new();
        let mut first_axes = rustc_hash::FxHashMap::default();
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
            candidates
                .extend(row.iter().flat_map(|&site| lattice.segments_above(site)).filter(|segment| eligible(segment)));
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
                // A frame may be left at another place than it was entered, which adds up along a column.
                let axis = columns.shifts[upper] + segment.upper_port;
                let first_axis = first_axes.entry(columns.of[upper]).or_insert(axis);
                if is_free && (axis - *first_axis).abs() <= GREATEST_DRIFT {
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

    /// The segments between two columns, each wishing to be straight.
    fn pulls(&self, lattice: &Lattice) -> Vec<Tie> {
        let mut pulls = Vec::new();
        for segment in &lattice.segments {
            let (upper, lower) = (segment.upper as usize, segment.lower as usize);
            let distance = f64::from(self.shifts[lower] + segment.lower_port - self.shifts[upper] - segment.upper_port);
            let weight = f64::from(segment.weight) + if segment.slack == 0 { MAIN_PULL } else { 0.0 };
            let pull = Tie { column: self.of[upper], other: self.of[lower], distance, weight };
            if pull.column != pull.other {
                pulls.push(pull);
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
