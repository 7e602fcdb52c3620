//! Finds room for each net's label beside one of its edges, near the source.
//!
//! A label never meets a box or another label. Where it cannot keep clear of all edges it lies on the fewest.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lattice::Lattice;
use super::{NONE, PlacedLabel, Problem, Solution};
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
    let mut room = Room::new(problem, lattice, solution);
    for net in &lattice.nets {
        let Some([breadth, depth]) = problem.connections[net.start].label else { continue };
        let routes = solution.routes[net.clone()].iter().take(MOST_EDGES_TRIED);
        let mut lines: Vec<Vec<Point>> = routes.map(|route| polyline(solution, &route.points)).collect();
        // The straightest edge has the fewest points.
        lines.sort_by_key(Vec::len);
        if let Some((covered, rect)) = room.best_place(&lines, point(breadth.into(), depth.into()), solution.size.y) {
            room.placed.entry(cell(rect.min)).or_default().push(rect);
            solution.labels.push(PlacedLabel { connection: net.start, rect, is_clear: covered == 0 });
        }
    }
}

fn polyline(solution: &Solution, waypoints: &Range<u32>) -> Vec<Point> {
    smooth(&solution.waypoints[waypoints.start as usize..waypoints.end as usize], Direction::Down, DETAIL)
}

/// How far across the flow the first stretch of `line` reaches between two depths, if it passes both.
fn extent_between(line: &[Point], top: f64, bottom: f64) -> Option<(f64, f64)> {
    let upper = crossing(line, top)?;
    let lower = crossing(line, bottom)?;
    // Beside a slanting edge the label touches it with a corner; a level one would carry it far from its port.
    let is_steep = (upper - lower).abs() < 4.0 * (bottom - top);
    Some(if is_steep { (upper.min(lower), upper.max(lower)) } else { (line[0].x, line[0].x) })
}

/// Where across the flow `line` first passes the depth `y`.
fn crossing(line: &[Point], y: f64) -> Option<f64> {
    let pair = line.windows(2).find(|pair| pair[0].y <= y && y < pair[1].y)?;
    Some(pair[0].lerp(pair[1], (y - pair[0].y) / (pair[1].y - pair[0].y)).x)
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
    fn new(problem: &Problem, lattice: &Lattice, solution: &Solution) -> Room {
        let mut obstacles = Vec::new();
        for ((vertex, &corner), site) in problem.vertices.iter().zip(&solution.corners).zip(&lattice.sites) {
            if site.is_box && site.rank != NONE {
                obstacles.push(Rect::new(corner, vertex.size()));
            }
        }
        let box_count = obstacles.len() as u32;
        for route in &solution.routes {
            obstacles.extend(polyline(solution, &route.drawn).windows(2).map(Rect::around));
        }
        Room { obstacles: SpatialIndex::new(obstacles.into_iter()), box_count, placed: FxHashMap::default() }
    }

    /// The place beside one of `lines`, and before the depth `limit`, that covers the fewest edges, with their count.
    fn best_place(&self, lines: &[Vec<Point>], size: Point, limit: f64) -> Option<(usize, Rect)> {
        let mut best: Option<(usize, Rect)> = None;
        for (distance, is_after) in DISTANCES.into_iter().flat_map(|distance| [(distance, true), (distance, false)]) {
            for line in lines {
                let top = line[0].y + distance;
                if top + size.y >= limit {
                    continue;
                }
                let Some((least, most)) = extent_between(line, top, top + size.y) else { continue };
                let x = if is_after { (most + OFFSET).ceil() } else { (least - OFFSET - size.x).floor() };
                let rect = Rect::new(point(x, top), size);
                match self.covered(rect) {
                    Some(0) => return Some((0, rect)),
                    Some(covered) if best.is_none_or(|(fewest, _)| covered < fewest) => best = Some((covered, rect)),
                    _ => {}
                }
            }
        }
        best
    }

    /// How many pieces of edges a label there would lie on; none if it cannot be there.
    fn covered(&self, label: Rect) -> Option<usize> {
        let area = label.grown(CLEARANCE);
        // A label is filed under its corner, which may lie in the cell before.
        let first = cell(area.min - point(CELL, CELL));
        let last = cell(area.max);
        let cells = (first.0..=last.0).flat_map(|x| (first.1..=last.1).map(move |y| (x, y)));
        if cells.filter_map(|cell| self.placed.get(&cell)).flatten().any(|other| other.intersects(area)) {
            return None;
        }
        let met = self.obstacles.find(area, MOST_COVERED)?;
        let meets_box = met.first().is_some_and(|&obstacle| obstacle < self.box_count);
        if meets_box { None } else { Some(met.len()) }
    }
}
