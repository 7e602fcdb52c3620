//! Places the sites across the flow.
//!
//! Chains are joined into straight columns, and the columns are drawn toward their neighbours as far as those beside
//! them allow. What then lies nearly in line is joined too, the longest path before all, and the columns settle again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::NONE;
use super::lattice::{Lattice, Segment};
use super::spacing::{Spacing, Tie};

/// The steps toward short edges, in each of the two stages.
const FEWEST_STEPS: usize = 16;
const STEPS_PER_ROUND: usize = 2;
/// An edge pulls harder the further it leans, up to about this shift.
const SOFTNESS: f64 = 50.0;
const MOMENTUM: f64 = 0.8;
/// The first step moves a column by about this much at most, and later steps by less.
const FIRST_STRIDE: f64 = 0.6 * SOFTNESS;
/// A column with few edges is no lighter than this, or it would overshoot.
const LEAST_MASS: f64 = 4.0;
/// The longest path pulls this much harder than other edges.
const MAIN_PULL: f64 = 0.3;
/// The longest path is drawn to the axis this hard, so that a long model does not drift sideways.
const AXIS_PULL: f64 = 0.12;
/// How far the axis of a column may move from where it began.
const GREATEST_DRIFT: i32 = 90;
/// Edges that lean less than this are made straight; on the longest path, twice this.
const SNAP: f64 = 30.0;

/// The coordinate of each site's near side. They are whole numbers.
pub fn across(lattice: &Lattice, rounds: usize) -> Vec<f64> {
    let steps = FEWEST_STEPS.max(STEPS_PER_ROUND * rounds);
    let centred: Vec<f64> = lattice.sites.iter().map(|site| f64::from(-site.breadth / 2)).collect();
    let chains = Columns::align(lattice, &|segment| is_chain(lattice, segment));
    let rough = settle(lattice, &chains, &centred, steps);
    let columns = Columns::align(lattice, &|segment| is_chain(lattice, segment) || is_nearly_straight(segment, &rough));
    settle(lattice, &columns, &rough, steps)
}

/// Whether the segment is the only one between its ends, or joins two bends.
fn is_chain(lattice: &Lattice, segment: &Segment) -> bool {
    let is_alone = lattice.below[segment.upper].len() == 1 && lattice.above[segment.lower].len() == 1;
    is_alone || (!lattice.sites[segment.upper as usize].is_box && segment.slack == NONE)
}

fn is_nearly_straight(segment: &Segment, across: &[f64]) -> bool {
    let upper = across[segment.upper as usize] + f64::from(segment.upper_port);
    let lower = across[segment.lower as usize] + f64::from(segment.lower_port);
    (upper - lower).abs() <= if segment.slack == 0 { 2.0 * SNAP } else { SNAP }
}

/// Shortens the edges between columns by gradient descent from `start`, keeping the columns apart at each step.
fn settle(lattice: &Lattice, columns: &Columns, start: &[f64], steps: usize) -> Vec<f64> {
    let spacing = Spacing::new(lattice, columns);
    let mut places = vec![0.0; columns.heights.len()];
    for (site, column) in columns.members() {
        places[column] += (start[site] - f64::from(columns.shifts[site])) / f64::from(columns.heights[column]);
    }
    places = spacing.nearest_feasible(&places);

    let forces = Forces::new(lattice, columns);
    if !forces.pulls.is_empty() {
        let mut previous = places.clone();
        for step in 0..steps {
            let ahead: Vec<f64> =
                places.iter().zip(&previous).map(|(now, then)| now + MOMENTUM * (now - then)).collect();
            let wanted = forces.moved(&ahead, FIRST_STRIDE * (1.0 - step as f64 / steps as f64));
            previous = places;
            places = spacing.nearest_feasible(&wanted);
        }
    }
    for place in &mut places {
        *place = place.round();
    }
    spacing.push_apart(&mut places);
    let mut across = vec![0.0; start.len()];
    for (site, column) in columns.members() {
        across[site] = places[column] + f64::from(columns.shifts[site]);
    }
    across
}

/// What moves the columns.
struct Forces {
    /// The segments between two columns, each wishing to be straight.
    pulls: Vec<Tie>,
    /// The ports on the longest path, each as its column and its place in that. They wish to lie on the axis.
    anchors: Vec<(usize, f64)>,
    masses: Vec<f64>,
}

impl Forces {
    fn new(lattice: &Lattice, columns: &Columns) -> Forces {
        let mut forces = Forces { pulls: Vec::new(), anchors: Vec::new(), masses: vec![0.0; columns.heights.len()] };
        for segment in &lattice.segments {
            let column = columns.of[segment.upper as usize];
            let other = columns.of[segment.lower as usize];
            let upper_port = columns.shifts[segment.upper as usize] + segment.upper_port;
            let lower_port = columns.shifts[segment.lower as usize] + segment.lower_port;
            let is_main = segment.slack == 0;
            if is_main {
                forces.anchors.push((column as usize, f64::from(upper_port)));
            }
            if column != other {
                let weight = f64::from(segment.weight) + if is_main { MAIN_PULL } else { 0.0 };
                forces.pulls.push(Tie { column, other, distance: f64::from(lower_port - upper_port), weight });
                forces.masses[column as usize] += weight;
                forces.masses[other as usize] += weight;
            }
        }
        for &(column, _) in &forces.anchors {
            forces.masses[column] += AXIS_PULL;
        }
        for mass in &mut forces.masses {
            *mass = mass.max(LEAST_MASS);
        }
        forces
    }

    /// Where one step takes the columns from `places`, overlapping or not.
    fn moved(&self, places: &[f64], stride: f64) -> Vec<f64> {
        let mut moved = places.to_vec();
        for pull in &self.pulls {
            let column = pull.column as usize;
            let other = pull.other as usize;
            let force = stride * pull.weight * tension(places[other] + pull.distance - places[column]);
            moved[column] += force / self.masses[column];
            moved[other] -= force / self.masses[other];
        }
        for &(column, port) in &self.anchors {
            moved[column] -= stride * AXIS_PULL * tension(places[column] + port) / self.masses[column];
        }
        moved
    }
}

/// From -1 to 1, so that one very long edge cannot outweigh several short ones.
fn tension(lean: f64) -> f64 {
    lean / (lean * lean + SOFTNESS * SOFTNESS).sqrt()
}

/// Sites that move as one, joined by straight segments.
pub struct Columns {
    /// The column of each site.
    pub of: Vec<u32>,
    /// Where each site lies in its column, so that ports line up.
    pub shifts: Vec<i32>,
    /// How many sites each column holds.
    pub heights: Vec<u32>,
}

impl Columns {
    /// Joins the ends of as many `eligible` segments as can be straight without crossing each other.
    fn align(lattice: &Lattice, eligible: &dyn Fn(&Segment) -> bool) -> Columns {
        let count = lattice.sites.len();
        let mut columns = Columns { of: vec![NONE; count], shifts: vec![0; count], heights: Vec::new() };
        let mut positions = vec![0; count];
        let mut candidates: Vec<&Segment> = Vec::new();
        // The segments made straight above this rank, from the position of the upper end to that of the lower.
        let mut taken = BTreeMap::new();
        let mut first_axes = FxHashMap::default();
        // Twice the mean position of each site's neighbours below, so that a fork goes on in its middle branch.
        let mut middles = vec![0i64; count];
        for rank in 0..lattice.rows.count() {
            let row = &lattice.rows[rank];
            for (position, &site) in (0..).zip(row) {
                positions[site as usize] = position;
            }
            let row_above = if rank == 0 { &[] } else { &lattice.rows[rank - 1] };
            for &site in row_above {
                let sum: i64 = lattice.segments_below(site).map(|segment| positions[segment.lower as usize]).sum();
                middles[site as usize] = 2 * sum / lattice.below[site].len().max(1) as i64;
            }
            candidates.clear();
            candidates
                .extend(row.iter().flat_map(|&site| lattice.segments_above(site)).filter(|segment| eligible(segment)));
            candidates.sort_by_key(|segment| {
                let upper = segment.upper as usize;
                let lower = segment.lower as usize;
                let is_long_edge = !lattice.sites[upper].is_box && !lattice.sites[lower].is_box;
                let is_main = segment.slack == 0 && (lattice.sites[upper].is_box || rank == 1);
                let height = columns.heights[columns.of[upper] as usize];
                let off_centre = (2 * positions[lower] - middles[upper]).abs();
                (!is_main, !is_long_edge, segment.slack, Reverse(height), off_centre)
            });
            taken.clear();
            for segment in &candidates {
                let upper = segment.upper as usize;
                let lower = segment.lower as usize;
                let is_free = !meets_any(&taken, positions[upper], positions[lower]);
                // A frame may be left at another place than it was entered, which adds up along a column.
                let axis = columns.shifts[upper] + segment.upper_port;
                let first_axis = first_axes.entry(columns.of[upper]).or_insert(axis);
                if is_free && (axis - *first_axis).abs() <= GREATEST_DRIFT {
                    taken.insert(positions[upper], positions[lower]);
                    columns.of[lower] = columns.of[upper];
                    columns.shifts[lower] = columns.shifts[upper] + segment.upper_port - segment.lower_port;
                    columns.heights[columns.of[lower] as usize] += 1;
                }
            }
            for &site in row {
                if columns.of[site as usize] == NONE {
                    columns.of[site as usize] = columns.heights.len() as u32;
                    columns.heights.push(1);
                }
            }
        }
        columns
    }

    /// Each site that has a rank, with its column.
    fn members(&self) -> impl Iterator<Item = (usize, usize)> {
        self.of.iter().enumerate().filter(|&(_, &column)| column != NONE).map(|(site, &column)| (site, column as usize))
    }
}

/// Whether a segment between two positions crosses one of `taken` or shares an end with it. Those do not cross each
/// other, so only its two neighbours matter.
fn meets_any(taken: &BTreeMap<i64, i64>, from: i64, to: i64) -> bool {
    taken.range(..=from).next_back().is_some_and(|(&start, &end)| start == from || end >= to)
        || taken.range(from..).next().is_some_and(|(_, &end)| end <= to)
}
