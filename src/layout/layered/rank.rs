//! Breaks cycles and gives each vertex a rank, keeping edges short.

use super::{NONE, Problem, Role};
use crate::layout::buckets::Buckets;

pub struct Ranking {
    /// `NONE` for a vertex with no connection.
    pub ranks: Vec<u32>,
    pub count: u32,
    /// For each connection, how far the longest path through it falls short of the longest of all.
    /// `NONE` for one that closes a cycle.
    pub slack: Vec<u32>,
}

/// The connections, less those that close a cycle.
struct Acyclic<'a> {
    problem: &'a Problem,
    leaving: Buckets,
    arriving: Buckets,
    /// The connected vertices, each after its sources.
    order: Vec<usize>,
    /// Where each vertex is in `order`.
    positions: Vec<usize>,
}

impl Acyclic<'_> {
    fn new(problem: &Problem) -> Acyclic<'_> {
        let Problem { vertices, connections, .. } = problem;
        let leaving = Buckets::by_key(vertices.len(), connections.iter().map(|connection| connection.from));
        let arriving = Buckets::by_key(vertices.len(), connections.iter().map(|connection| connection.to));
        let order = depth_first_order(problem, &leaving, &arriving);
        let mut positions = vec![0; vertices.len()];
        for (position, &vertex) in order.iter().enumerate() {
            positions[vertex] = position;
        }
        Acyclic { problem, leaving, arriving, order, positions }
    }

    fn is_forward(&self, from: usize, to: usize) -> bool {
        self.positions[from] < self.positions[to]
    }

    fn sources(&self, vertex: usize) -> impl Iterator<Item = usize> {
        let connections = self.arriving[vertex as u32].iter().map(|&index| self.problem.connections[index as usize]);
        connections.map(|connection| connection.from as usize).filter(move |&source| self.is_forward(source, vertex))
    }

    fn targets(&self, vertex: usize) -> impl Iterator<Item = usize> {
        let connections = self.leaving[vertex as u32].iter().map(|&index| self.problem.connections[index as usize]);
        connections.map(|connection| connection.to as usize).filter(move |&target| self.is_forward(vertex, target))
    }
}

pub fn assign(problem: &Problem) -> Ranking {
    let Problem { vertices, connections, .. } = problem;
    let graph = Acyclic::new(problem);
    let has_entries = vertices.iter().any(|vertex| vertex.role == Role::Entry);
    let has_exits = vertices.iter().any(|vertex| vertex.role == Role::Exit);

    // Entries have the first rank to themselves, and exits the last.
    let first = u32::from(has_entries);
    let mut earliest = vec![0; vertices.len()];
    for &vertex in graph.order.iter().filter(|&&vertex| vertices[vertex].role != Role::Entry) {
        earliest[vertex] = graph.sources(vertex).map(|source| earliest[source] + 1).max().unwrap_or(first);
    }
    let mut ranks_below = vec![0; vertices.len()];
    for &vertex in graph.order.iter().rev() {
        ranks_below[vertex] = graph.targets(vertex).map(|target| ranks_below[target] + 1).max().unwrap_or(0);
    }
    let boxes: Vec<usize> = graph.order.iter().copied().filter(|&vertex| !vertices[vertex].role.is_port()).collect();
    let last = boxes.iter().map(|&vertex| earliest[vertex]).max().unwrap_or(0) + u32::from(has_exits);

    let mut ranks = vec![NONE; vertices.len()];
    for &vertex in &graph.order {
        ranks[vertex] = if vertices[vertex].role == Role::Exit { last } else { earliest[vertex] };
    }
    shorten_edges(&graph, &boxes, &mut ranks);

    let slack = connections.iter().map(|connection| {
        let from = connection.from as usize;
        let to = connection.to as usize;
        if graph.is_forward(from, to) { last.saturating_sub(earliest[from] + 1 + ranks_below[to]) } else { NONE }
    });
    Ranking { ranks, count: last + 1, slack: slack.collect() }
}

/// Everything sinks first, so that whole trees of side inputs follow their reader. After that a vertex moves only where
/// no length is lost; moving on ties lets a chain make way for its end.
fn shorten_edges(graph: &Acyclic, boxes: &[usize], ranks: &mut [u32]) {
    for round in 0..3 {
        for &vertex in boxes.iter().rev() {
            if round == 0 || graph.targets(vertex).count() >= graph.sources(vertex).count() {
                ranks[vertex] = graph.targets(vertex).map(|target| ranks[target] - 1).min().unwrap_or(ranks[vertex]);
            }
        }
        for &vertex in boxes {
            if graph.sources(vertex).count() >= graph.targets(vertex).count() {
                ranks[vertex] = graph.sources(vertex).map(|source| ranks[source] + 1).max().unwrap_or(ranks[vertex]);
            }
        }
    }
}

/// The connected vertices, in an order that only connections closing a cycle go against.
fn depth_first_order(problem: &Problem, leaving: &Buckets, arriving: &Buckets) -> Vec<usize> {
    let with_targets = (0..leaving.count()).filter(|&vertex| !leaving[vertex].is_empty());
    let without_sources = with_targets.clone().filter(|&vertex| arriving[vertex].is_empty());
    let mut seen = vec![false; problem.vertices.len()];
    let mut finished = Vec::with_capacity(problem.vertices.len());
    let mut path = Vec::new();
    // Starting at the inputs makes a loop's own back edge the one that is broken.
    for root in without_sources.chain(with_targets) {
        if seen[root as usize] {
            continue;
        }
        seen[root as usize] = true;
        path.push((root, leaving[root].iter()));
        while let Some((vertex, rest)) = path.last_mut() {
            match rest.next().map(|&index| problem.connections[index as usize].to) {
                Some(next) if seen[next as usize] => {}
                Some(next) => {
                    seen[next as usize] = true;
                    path.push((next, leaving[next].iter()));
                }
                None => {
                    finished.push(*vertex as usize);
                    path.pop();
                }
            }
        }
    }
    finished.reverse();
    finished
}
