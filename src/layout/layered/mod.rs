//! The layered layout of one level: the contents of the graph, or of one open group.
//!
//! It works on plain sizes, with x across the flow and y along it. The steps:
//!
//! 1. `rank` puts each vertex in a row, so that edges point down.
//! 2. `lattice` cuts each long edge into segments, with a bend in every row that it passes.
//! 3. `order` sorts each row so that few segments cross.
//! 4. `place` chooses x, `route` chooses y and draws the edges, and `labels` finds room for their types.
//!
//! A *net* is all the edges of one value. They share one chain of bends, and a net that would still cost too many goes
//! round the drawing in a straight lane. That keeps time and memory near-linear.

mod labels;
mod lanes;
mod lattice;
mod order;
mod place;
mod ports;
mod rank;
mod route;
mod spacing;

use std::ops::Range;

use super::geometry::{Point, Rect, point};
use tensorscope_core::job::{Cancelled, Job};

/// Stands for no index.
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub enum Role {
    #[default]
    Box,
    /// An open group.
    Frame,
    /// Where a value comes in through the near side of the level.
    Entry,
    /// Where a value leaves through the far side.
    Exit,
}

impl Role {
    fn is_port(self) -> bool {
        matches!(self, Role::Entry | Role::Exit)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub struct Vertex {
    pub role: Role,
    /// The size across the flow.
    pub breadth: i32,
    /// The size along the flow.
    pub depth: i32,
    /// Room for labels beyond the breadth.
    pub overhang: i32,
}

impl Vertex {
    fn size(self) -> Point {
        point(self.breadth.into(), self.depth.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Connection {
    /// Shared by the connections that carry one value from one port. They are consecutive.
    pub net: u32,
    pub from: u32,
    /// The distance of the port from the vertex's corner. None leaves the choice to the layout.
    pub from_port: Option<i32>,
    pub to: u32,
    pub to_port: Option<i32>,
    /// The breadth and depth of the net's label, on its first connection.
    pub label: Option<[i32; 2]>,
}

#[derive(Clone, PartialEq, Eq, Hash, Default, Debug)]
pub struct Problem {
    pub vertices: Vec<Vertex>,
    pub connections: Vec<Connection>,
    /// Free room before the first rank and after the last.
    pub padding: [i32; 2],
    pub least_depth: i32,
}

#[derive(Clone, Default, Debug)]
pub struct Route {
    /// A range of the waypoints.
    pub points: Range<u32>,
    /// The part that no other route of the same trunk draws.
    pub drawn: Range<u32>,
}

pub struct Solution {
    pub size: Point,
    /// The corner of each vertex.
    pub corners: Vec<Point>,
    /// One for each connection.
    pub routes: Vec<Route>,
    pub waypoints: Vec<Point>,
    /// The labels that found room.
    pub labels: Vec<PlacedLabel>,
}

pub struct PlacedLabel {
    pub connection: usize,
    pub rect: Rect,
    /// Whether it lies on no edge.
    pub is_clear: bool,
}

/// `rounds` bounds the search for few crossings and short edges.
pub fn solve(problem: &Problem, rounds: usize, job: &Job) -> Result<Solution, Cancelled> {
    let ranking = rank::assign(problem);
    let mut lattice = lattice::Lattice::new(problem, &ranking);
    order::reduce_crossings(&mut lattice, rounds, job)?;
    let across = place::across(&lattice, rounds);
    job.check()?;
    let mut solution = route::draw(problem, &lattice, &across);
    labels::place(problem, &lattice, &mut solution);
    route::frame(problem, &lattice, &mut solution);
    Ok(solution)
}
