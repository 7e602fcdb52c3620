//! Prefix beam search over the scores of connectionist temporal classification. All scores are logarithms.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::math::log_add_exp;
use tensorscope_core::job::Job;
use tensorscope_core::tensor::alloc;

const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// The probability of a sequence of labels, by how its alignments end.
#[derive(Clone, Copy)]
struct Score {
    blank: f64,
    label: f64,
    total: f64,
}

impl Score {
    const NONE: Score = Score { blank: IMPOSSIBLE, label: IMPOSSIBLE, total: IMPOSSIBLE };

    fn new(blank: f64, label: f64) -> Score {
        Score { blank, label, total: log_add_exp(blank, label) }
    }
}

/// A sequence of labels, as a node of a tree.
#[derive(Clone, Copy)]
struct Prefix {
    /// The prefix that it extends, and by which label. The empty one has none.
    origin: Option<(usize, usize)>,
    /// Before the current step, and after it. `NONE` outside the beam.
    before: Score,
    after: Score,
}

impl Prefix {
    /// The part of the probability that `label` can follow as a new label: a repeat needs a blank in between.
    fn open_to(&self, label: usize) -> f64 {
        if self.origin.is_some_and(|(_, last)| last == label) { self.before.blank } else { self.before.total }
    }
}

struct Search {
    prefixes: Vec<Prefix>,
    by_origin: FxHashMap<(usize, usize), usize>,
    /// Indices of prefixes, the best first.
    beam: Vec<usize>,
    width: usize,
}

impl Search {
    fn admits(&self, total: f64) -> bool {
        let worst = self.beam.get(self.width - 1).map_or(IMPOSSIBLE, |&worst| self.prefixes[worst].after.total);
        total > worst
    }

    /// Takes a step in which the prefixes of the beam stay as they are.
    fn stay(&mut self, blank: f64, labels: &[f64]) {
        for &index in &self.beam {
            self.prefixes[index].before = self.prefixes[index].after;
        }
        for &index in &self.beam {
            let Prefix { origin, before, .. } = self.prefixes[index];
            let label = origin.map_or(IMPOSSIBLE, |(parent, label)| {
                let parent = &self.prefixes[parent];
                let arriving = if parent.after.total > IMPOSSIBLE { parent.open_to(label) } else { IMPOSSIBLE };
                log_add_exp(before.label, arriving) + labels[label]
            });
            self.prefixes[index].after = Score::new(before.total + blank, label);
        }
        self.beam.sort_by(|&a, &b| self.prefixes[b].after.total.total_cmp(&self.prefixes[a].after.total));
    }

    /// Offers the beam one prefix with one more label, unless it is there already.
    fn extend(&mut self, parent: usize, label: usize, label_score: f64) {
        let known = self.by_origin.get(&(parent, label)).copied();
        if known.is_some_and(|known| self.prefixes[known].after.total > IMPOSSIBLE) {
            return;
        }
        let after = Score::new(IMPOSSIBLE, self.prefixes[parent].open_to(label) + label_score);
        if !self.admits(after.total) {
            // As in TensorFlow, one that was pushed out during this step is then not extended either.
            if let Some(known) = known {
                self.prefixes[known].before = Score::NONE;
            }
            return;
        }
        let index = known.unwrap_or_else(|| {
            self.by_origin.insert((parent, label), self.prefixes.len());
            self.prefixes.push(Prefix { origin: Some((parent, label)), before: Score::NONE, after });
            self.prefixes.len() - 1
        });
        self.prefixes[index].after = after;
        let place = self.beam.partition_point(|&other| self.prefixes[other].after.total >= after.total);
        self.beam.insert(place, index);
        for dropped in self.beam.drain(self.width.min(self.beam.len())..) {
            self.prefixes[dropped].after = Score::NONE;
        }
    }

    fn labels(&self, index: usize) -> Vec<i64> {
        let origins = std::iter::successors(self.prefixes[index].origin, |&(parent, _)| self.prefixes[parent].origin);
        let mut labels: Vec<i64> = origins.map(|(_, label)| label as i64).collect();
        labels.reverse();
        labels
    }
}

/// Up to `count` of the likeliest sequences, each with its score. A step has a score for each class, the blank last.
pub fn beam_search<'a>(
    steps: impl Iterator<Item = &'a [f64]>,
    width: usize,
    count: usize,
) -> Result<Vec<(Vec<i64>, f64)>> {
    ensure!(width > 0, "the beam has no width");
    let empty = Prefix { origin: None, before: Score::NONE, after: Score::new(0.0, IMPOSSIBLE) };
    let mut search = Search { prefixes: vec![empty], by_origin: FxHashMap::default(), beam: vec![0], width };
    let job = Job::current();
    for (&blank, labels) in steps.filter_map(<[f64]>::split_last) {
        let parents = search.beam.clone();
        search.stay(blank, labels);
        for parent in parents {
            job.check()?;
            // Twice over, for `by_origin`.
            alloc::check(search.prefixes.len() + labels.len(), 2 * size_of::<Prefix>())?;
            if search.admits(search.prefixes[parent].before.total) {
                for (label, &score) in labels.iter().enumerate() {
                    search.extend(parent, label, score);
                }
            }
        }
    }
    let best = search.beam.iter().take(count);
    Ok(best.map(|&index| (search.labels(index), search.prefixes[index].after.total)).collect())
}
