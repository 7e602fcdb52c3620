//! From the scores of connectionist temporal classification (CTC), `[steps, batch, classes]`, to sparse labels.

use anyhow::{Result, ensure};

use crate::runtime::ops::tf::operands::{by_part, many};
use crate::runtime::{Call, Op, OpTable, Outputs};
use tensorscope_core::tensor::{DType, Tensor, alloc};
use tensorscope_kernels::array::{self, Ragged};
use tensorscope_kernels::math::{self, Extreme};
use tensorscope_kernels::{nn, text};

pub const OPS: OpTable = &[Op::new("CTCBeamSearchDecoder", beam_search), Op::new("CTCGreedyDecoder", greedy)];

/// The number of steps that count in each sequence of the batch.
fn lengths(call: &Call) -> Result<Vec<usize>> {
    let [scores, lengths] = call.inputs()?;
    let [steps, batch, _] = scores.dims()?;
    let lengths = lengths.sizes()?;
    let fits = lengths.len() == batch && lengths.iter().all(|&length| length <= steps);
    ensure!(fits, "the sequence lengths do not fit {}", scores.summary());
    Ok(lengths)
}

fn sparse_labels(rows: &[Vec<i64>]) -> Result<[Tensor; 3]> {
    let splits = array::splits_of_lengths(rows.iter().map(Vec::len));
    Ragged::new(vec![splits], &Tensor::vector(rows.concat()))?.to_sparse()
}

/// Takes the best class of each step, and also gives each sequence's negated score.
fn greedy(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let lengths = lengths(call)?;
    let [_, batch, classes] = input.dims()?;
    let blank = array::axis(call.attr_or("blank_index", -1)?, classes)? as i64;
    let best = math::arg_extreme(Extreme::Max, input, 2)?;
    let best = best.integers()?;
    let scores = input.values::<f64>()?;
    let mut rows = Vec::new();
    let mut costs = Vec::new();
    for (item, &length) in lengths.iter().enumerate() {
        let positions = || (0..length).map(|step| step * batch + item);
        costs.push(positions().fold(0.0, |cost, at| cost - scores[at * classes + best[at] as usize]));
        let mut labels: Vec<i64> = positions().map(|at| best[at]).collect();
        if call.attr_or("merge_repeated", false)? {
            labels.dedup();
        }
        labels.retain(|&label| label != blank);
        rows.push(labels);
    }
    many(sparse_labels(&rows)?.into_iter().chain([Tensor::new(&[batch, 1], costs)?.cast(input.dtype())?]))
}

/// Gives a sparse tensor for each of the best paths, and their log-probabilities.
fn beam_search(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let lengths = lengths(call)?;
    let [_, batch, classes] = input.dims()?;
    let width = call.attr::<usize>("beam_width")?;
    let count = call.output_count() / 3;
    ensure!(classes > 0, "{} has no class for the blank", input.summary());
    let logarithms = nn::log_softmax(&input.cast(DType::F64)?)?;
    let logarithms = logarithms.elements::<f64>()?;
    let mut ranked_rows = alloc::filled(&[count], Vec::new())?;
    let mut scores = Vec::new();
    for (item, &length) in lengths.iter().enumerate() {
        let steps = (0..length).map(|step| &logarithms[(step * batch + item) * classes..][..classes]);
        let paths = text::beam_search(steps, width, count)?;
        ensure!(paths.len() == count, "sequence {item} has {} paths in its beam, not {count}", paths.len());
        for (rows, (mut labels, score)) in ranked_rows.iter_mut().zip(paths) {
            // Unlike the greedy decoder's, this also merges labels that a blank separates.
            if call.attr_or("merge_repeated", true)? {
                labels.dedup();
            }
            rows.push(labels);
            scores.push(score);
        }
    }
    let paths = ranked_rows.iter().map(|rows| sparse_labels(rows)).collect::<Result<Vec<_>>>()?;
    many(by_part(&paths).chain([Tensor::new(&[batch, count], scores)?.cast(input.dtype())?]))
}
