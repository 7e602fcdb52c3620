//! Results that are runs of their inputs' elements laid end to end: joining, padding, gathering.

use anyhow::Result;

use super::build;
use tensorscope_core::tensor::{Rearrange, Tensor, alloc};

/// A stretch of a result. `input` indexes the inputs, and `start` and `at` their flat elements.
#[derive(Clone, Copy, Debug)]
pub enum Run {
    Copy { input: usize, start: usize, count: usize },
    Repeat { input: usize, at: usize, count: usize },
}

impl Run {
    pub fn one(input: usize, at: usize) -> Run {
        Run::Repeat { input, at, count: 1 }
    }
}

/// Given the number of a row of the result, emits the runs that make it.
type DescribeRow<'a> = &'a (dyn Fn(usize, &mut dyn FnMut(Run)) + Sync);

/// Builds a tensor of `shape` in rows of `row_length` elements. The runs must lie within the inputs and fill each row.
pub fn assemble(inputs: &[&Tensor], shape: &[usize], row_length: usize, describe: DescribeRow) -> Result<Tensor> {
    struct Assemble<'a> {
        count: usize,
        row_length: usize,
        describe: DescribeRow<'a>,
    }
    impl Rearrange for Assemble<'_> {
        fn run<T: Clone + Default + Send + Sync>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
            build(self.count, self.row_length, 1, &|start, out| {
                for row in start / self.row_length..(start + out.remaining()) / self.row_length {
                    (self.describe)(row, &mut |run| match run {
                        Run::Copy { input, start, count: 1 } => out.push(inputs[input][start].clone()),
                        Run::Copy { input, start, count } => _ = out.copy(&inputs[input][start..][..count]),
                        Run::Repeat { input, at, count } => _ = out.repeat(&inputs[input][at], count),
                    });
                }
            })
        }
    }
    Tensor::rearrange(inputs, shape, &Assemble { count: alloc::element_count(shape)?, row_length, describe })
}

/// The slices of `input` at `rows` along its first axis. It must have one, and the rows must exist.
pub fn take_rows(input: &Tensor, rows: &[usize]) -> Result<Tensor> {
    let slice = &input.shape()[1..];
    let count = slice.iter().product();
    assemble(&[input], &[&[rows.len()], slice].concat(), count, &|row, emit| {
        emit(Run::Copy { input: 0, start: rows[row] * count, count });
    })
}
