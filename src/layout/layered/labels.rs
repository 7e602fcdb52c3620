//! Finds room for each net's label beside one of its edges, near the source.
//!
//! A label never meets a box or another label. Where it cannot keep clear of all edges it lies on the fewest.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lattice::Lattice;
use super::{NONE, Problem, Route, Solution};
use crate::layout::geometry::{Direction, Point, Rect, point, smooth};
use crate::layout::index::SpatialIndex;

/// Between a label and its own edge.
const OFFSET: f64 = 5.0;
/// Between a label and anything else.
const CLEARANCE: f64 = 2.0;
/// How far along the flow from the source a label is tried, in order of preference.
const DISTANCES: [f64; 9] = [15.0, 5.0, 24.0, 31.0, 45.0, 60.0, 80.0, 105.0, 135.0];
/// Curves are cut into fewer pieces than they are drawn with.
const DETAIL: f64 = 0.5;
const MOST_EDGES_TRIED: usize = 6;
/// The side of a cell in the grid of placed labels. It is larger than any label.
const CELL: f64 = 512.0;
/// A label on more pieces of edges than this would hide too much.
const MOST_COVERED: usize = 24;

pub fn place(problem: &Problem, lattice: &Lattice, solution: &mut Solution) {
    if problem.connections.iter().all(|connection| connection.label.is_none()) {
        return;
    }
    let line = |range: &std::ops::Range<u32>| {
        smooth(&solution.waypoints[range.start as usize..range.end as usize], Direction::Down, DETAIL)
    };
    let boxes = problem
        .vertices
        .iter()
        .zip(&solution.corners)
        .zip(&lattice.sites)
        .filter(|(_, site)| site.is_box && site.rank != NONE);
    let mut obstacles: Vec<Rect> = boxes
        .map(|((vertex, &corner), _)| Rect::new(corner, point(vertex.breadth.into(), vertex.depth.into())))
        .collect();
    let box_count = obstacles.len() as u32;
    for Route { drawn, .. } in &solution.routes {
        obstacles.extend(line(drawn).windows(2).map(Rect::around));
    }
    let mut room =
        Room { obstacles: SpatialIndex::new(obstacles.into_iter()), box_count, placed: FxHashMap::default() };

    let mut labels = Vec::new();
    for net in &lattice.nets {
        let Some([breadth, depth]) = problem.connections[net.start].label.map(|size| size.map(f64::from)) else {
            continue;
        };
        let mut lines: Vec<Vec<Point>> =
            net.clone().take(MOST_EDGES_TRIED).map(|index| line(&solution.routes[index].points)).collect();
        lines.sort_by_key(Vec::len);
        let mut best: Option<(usize, Rect)> = None;
        'search: for (distance, is_after) in
            DISTANCES.into_iter().flat_map(|distance| [(distance, true), (distance, false)])
        {
            for line in &lines {
                let top = line[0].y + distance;
                let Some((least, most)) =
                    extent_between(line, top, top + depth).filter(|_| top + depth < solution.size.y)
                else {
                    continue;
                };
                let x = if is_after { (most + OFFSET).ceil() } else { (least - OFFSET - breadth).floor() };
                let rect = Rect::new(point(x, top), point(breadth, depth));
                if let Some(covered) = room.covered(rect).filter(|&covered| best.is_none_or(|best| covered < best.0)) {
                    best = Some((covered, rect));
                    if covered == 0 {
                        break 'search;
                    }
                }
            }
        }
        if let Some((covered, rect)) = best {
            room.placed.entry(cell(rect.min)).or_default().push(rect);
            labels.push((net.start, rect, covered == 0));
        }
    }
    solution.labels = labels;
}

/// How far across the flow the first stretch of `line` reaches between two depths, if it passes both.
fn extent_between(line: &[Point], top: f64, bottom: f64) -> Option<(f64, f64)> {
    let crossing = |y: f64| {
        let pair = line.windows(2).find(|pair| pair[0].y <= y && y < pair[1].y)?;
        Some(pair[0].lerp(pair[1], (y - pair[0].y) / (pair[1].y - pair[0].y)).x)
    };
    // Beside a slanting edge the label touches it with a corner; a level one would carry it far from its port.
    let (upper, lower) = (crossing(top)?, crossing(bottom)?);
    let is_steep = (upper - lower).abs() < 4.0 * (bottom - top);
    Some(if is_steep { (upper.min(lower), upper.max(lower)) } else { (line[0].x, line[0].x) })
}

fn cell(at: Point) -> (i64, i64) {
    ((at.x / CELL).floor() as i64, (at.y / CELL).floor() as i64)
}

struct Room {
    /// The boxes, then the pieces of all edges.
    obstacles: SpatialIndex,
    box_count: u32,
    placed: FxHashMap<(i64, i64), SmallVec<[Rect; 4]>>,
}

impl Room {
    /// How many pieces of edges a label there would lie on; none if it cannot be there.
    fn covered(&self, label: Rect) -> Option<usize> {
        let area = label.grown(CLEARANCE);
        let (first, last) = (cell(area.min - point(CELL, CELL)), cell(area.max));
        let cells = (first.0..=last.0).flat_map(|x| (first.1..=last.1).map(move |y| (x, y)));
        if cells.filter_map(|cell| self.placed.get(&cell)).flatten().any(|other| other.intersects(area)) {
            return None;
        }
        let met = self.obstacles.find(area, MOST_COVERED)?;
        met.first().is_none_or(|&first| first >= self.box_count).then_some(met.len())
    }
}
