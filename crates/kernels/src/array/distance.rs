//! The Levenshtein distance between the rows of two sparse tensors.

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::{Sparse, row_keys};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::view::ravel;
use tensorscope_core::tensor::{Tensor, alloc};

/// As `row_keys` gives it: a NaN has none, and equals nothing.
type Key<'a> = &'a Option<Bytes>;

fn levenshtein(from: &[Key], to: &[Key]) -> Result<usize> {
    // The distances from the part of `from` that has been read to each beginning of `to`.
    let mut distances: Vec<usize> = (0..=to.len()).collect();
    let job = Job::current();
    for (read, item) in from.iter().enumerate() {
        job.check()?;
        let mut diagonal = std::mem::replace(&mut distances[0], read + 1);
        for (at, other) in to.iter().enumerate() {
            let replaced = diagonal + usize::from(item.is_none() || item != other);
            diagonal = distances[at + 1];
            distances[at + 1] = replaced.min(diagonal + 1).min(distances[at] + 1);
        }
    }
    Ok(distances[to.len()])
}

/// An `f32` for each row that either shape has. With `normalize` it is divided by the length of the truth.
pub fn edit_distances(guesses: &Sparse, truths: &Sparse, normalize: bool) -> Result<Tensor> {
    ensure!(
        guesses.shape.len() == truths.shape.len() && guesses.values.dtype() == truths.values.dtype(),
        "the two sides differ in rank or type"
    );
    let guess_rows = guesses.rows()?;
    let truth_rows = truths.rows()?;
    let guess_keys = row_keys(&guesses.values)?;
    let truth_keys = row_keys(&truths.values)?;
    let outer_rank = guesses.shape.len() - 1;
    let shape: Vec<usize> = (0..outer_rank).map(|axis| guesses.shape[axis].max(truths.shape[axis])).collect();
    let mut distances = alloc::filled(&shape, 0f32)?;
    for &row in guess_rows.keys().chain(truth_rows.keys().filter(|row| !guess_rows.contains_key(*row))) {
        let guess: Vec<Key> = guess_rows.get(row).into_iter().flatten().map(|&entry| &guess_keys[entry]).collect();
        let truth: Vec<Key> = truth_rows.get(row).into_iter().flatten().map(|&entry| &truth_keys[entry]).collect();
        let divisor = if normalize { truth.len() } else { 1 };
        distances[ravel(row, &shape)] = levenshtein(&guess, &truth)? as f32 / divisor as f32;
    }
    Tensor::new(&shape, distances)
}
