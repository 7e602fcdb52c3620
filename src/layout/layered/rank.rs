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

pub fn assign(problem: &Problem) -> Ranking {
    let Problem { vertices, connections, .. } = problem;
    let leaving = Buckets::by_key(vertices.len(), connections.iter().map(|connection| connection.from));
    let arriving = Buckets::by_key(vertices.len(), connections.iter().map(|connection| connection.to));
    let order = depth_first_order(problem, &leaving, &arriving);
    let mut place = vec![0; vertices.len()];
    order.iter().enumerate().for_each(|(index, &vertex)| place[vertex as usize] = index);
    let place = &place;
    let before = |vertex: usize| {
        let sources = arriving[vertex as u32].iter().map(|&index| connections[index as usize].from as usize);
        sources.filter(move |&source| place[source] < place[vertex])
    };
    let after = |vertex: usize| {
        let targets = leaving[vertex as u32].iter().map(|&index| connections[index as usize].to as usize);
        targets.filter(move |&target| place[target] > place[vertex])
    };
    let order = || order.iter().map(|&vertex| vertex as usize);
    let has = |role| vertices.iter().any(|vertex| vertex.role == role);

    let first = u32::from(has(Role::Entry));
    let mut earliest = vec![0; vertices.len()];
    for vertex in order().filter(|&vertex| vertices[vertex].role != Role::Entry) {
        earliest[vertex] = before(vertex).map(|source| earliest[source] + 1).max().unwrap_or(first);
    }
    let mut height = vec![0; vertices.len()];
    for vertex in order().rev() {
        height[vertex] = after(vertex).map(|target| height[target] + 1).max().unwrap_or(0);
    }
    let boxes = || order().filter(|&vertex| !vertices[vertex].role.is_port());
    let last = boxes().map(|vertex| earliest[vertex]).max().unwrap_or(0) + u32::from(has(Role::Exit));

    let mut ranks = vec![NONE; vertices.len()];
    for vertex in order() {
        ranks[vertex] = if vertices[vertex].role == Role::Exit { last } else { earliest[vertex] };
    }
    // Everything sinks first, so that whole trees of side inputs follow their reader. After that a vertex moves only
    // where no length is lost; moving on ties lets a chain make way for its end.
    for round in 0..3 {
        for vertex in boxes().rev().filter(|&vertex| round == 0 || after(vertex).count() >= before(vertex).count()) {
            ranks[vertex] = after(vertex).map(|target| ranks[target] - 1).min().unwrap_or(ranks[vertex]);
        }
        for vertex in boxes().filter(|&vertex| before(vertex).count() >= after(vertex).count()) {
            ranks[vertex] = before(vertex).map(|source| ranks[source] + 1).max().unwrap_or(ranks[vertex]);
        }
    }

    let slack = connections.iter().map(|connection| {
        let (from, to) = (connection.from as usize, connection.to as usize);
        if place[from] < place[to] { last.saturating_sub(earliest[from] + 1 + height[to]) } else { NONE }
    });
    Ranking { ranks, count: last + 1, slack: slack.collect() }
}

/// The connected vertices, in an order that only connections closing a cycle go against.
fn depth_first_order(problem: &Problem, leaving: &Buckets, arriving: &Buckets) -> Vec<u32> {
    let roots = || (0..leaving.count()).filter(|&vertex| !leaving[vertex].is_empty());
    let mut seen = vec![false; problem.vertices.len()];
    let mut finished = Vec::with_capacity(problem.vertices.len());
    let mut path = Vec::new();
    for root in roots().filter(|&vertex| arriving[vertex].is_empty()).chain(roots()) {
        if !std::mem::replace(&mut seen[root as usize], true) {
            path.push((root, leaving[root].iter()));
        }
        while let Some((vertex, rest)) = path.last_mut() {
            match rest.next().map(|&index| problem.connections[index as usize].to) {
                Some(next) if seen[next as usize] => {}
                Some(next) => {
                    seen[next as usize] = true;
                    path.push((next, leaving[next].iter()));
                }
                None => {
                    finished.push(*vertex);
                    path.pop();
                }
            }
        }
    }
    finished.reverse();
    finished
}
