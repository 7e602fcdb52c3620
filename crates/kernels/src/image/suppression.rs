//! Greedy non-maximum suppression, hard or soft.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use anyhow::Result;

use tensorscope_core::job::Job;

#[derive(Clone, Copy, Debug)]
pub struct Suppression {
    pub most_selected: usize,
    /// A box that overlaps a selected one by more is dropped.
    pub overlap_threshold: f32,
    /// Only higher scores count.
    pub score_threshold: f32,
    /// If positive, an overlap lowers a box's score by `exp(-overlap² / 2σ)`.
    pub sigma: f32,
}

/// A box is two opposite corners, `[y, x, y, x]`, in either order.
pub fn intersection_over_union(a: &[f32; 4], b: &[f32; 4]) -> f32 {
    let ordered = |[y0, x0, y1, x1]: [f32; 4]| [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)];
    let [a, b] = [*a, *b].map(ordered);
    let area_a = (a[2] - a[0]) * (a[3] - a[1]);
    let area_b = (b[2] - b[0]) * (b[3] - b[1]);
    let shared = (a[2].min(b[2]) - a[0].max(b[0])).max(0.0) * (a[3].min(b[3]) - a[1].max(b[1])).max(0.0);
    if area_a <= 0.0 || area_b <= 0.0 { 0.0 } else { shared / (area_a + area_b - shared) }
}

/// A score that is not NaN.
#[derive(Clone, Copy, PartialEq)]
struct Score(f32);

impl Eq for Score {}

impl Ord for Score {
    fn cmp(&self, other: &Score) -> Ordering {
        self.0.partial_cmp(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Score) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The selected indices with their scores, best first; of equal scores the lower index comes first.
/// `overlap` is given a candidate and a selected box.
pub fn non_max_suppression(
    scores: &[f32],
    overlap: &dyn Fn(usize, usize) -> f32,
    settings: &Suppression,
) -> Result<Vec<(usize, f32)>> {
    let &Suppression { most_selected, overlap_threshold, score_threshold, sigma } = settings;
    let candidates = scores.iter().enumerate().filter(|(_, score)| **score > score_threshold);
    // With each candidate, how many of the selected boxes have already lowered its score.
    let mut queue: BinaryHeap<_> = candidates.map(|(index, &score)| (Score(score), Reverse(index), 0)).collect();
    let mut selected = Vec::<(usize, f32)>::new();
    let job = Job::current();
    'candidates: while selected.len() < most_selected
        && let Some((Score(before), Reverse(index), applied)) = queue.pop()
    {
        job.check()?;
        let mut score = before;
        for &(other, _) in selected[applied..].iter().rev() {
            let overlap = overlap(index, other);
            if overlap > overlap_threshold {
                continue 'candidates;
            }
            if sigma > 0.0 {
                score *= (-0.5 / sigma * overlap * overlap).exp();
            }
        }
        if score == before {
            selected.push((index, score));
        } else if score > score_threshold {
            queue.push((Score(score), Reverse(index), selected.len()));
        }
    }
    Ok(selected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_boxes_are_dropped_or_demoted() {
        let boxes = [[0.0, 0.0, 1.0, 2.0], [1.0, 2.0, 0.0, 1.0], [5.0, 5.0, 6.0, 6.0]];
        let overlap = |a: usize, b: usize| intersection_over_union(&boxes[a], &boxes[b]);
        let select = |overlap_threshold, sigma| {
            let settings = Suppression { most_selected: 9, overlap_threshold, score_threshold: 0.0, sigma };
            non_max_suppression(&[0.9, 0.8, 0.5], &overlap, &settings).unwrap()
        };
        assert_eq!(select(0.5, 0.0), [(0, 0.9), (1, 0.8), (2, 0.5)]);
        assert_eq!(select(0.4, 0.0), [(0, 0.9), (2, 0.5)]);
        assert_eq!(select(1.0, 0.125), [(0, 0.9), (2, 0.5), (1, 0.8 * (-1f32).exp())]);
    }
}
