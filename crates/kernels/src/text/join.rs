//! Putting strings together: across tensors, along axes, by segment, and as n-grams.

use std::iter::repeat_n;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use super::{Strings, generate, joined};
use crate::array::{self, Ragged};
use tensorscope_core::tensor::{Tensor, alloc};

/// Joins the inputs element by element. Each is a scalar, or has the shape of the others.
pub fn join(inputs: &[&Tensor], separator: &[u8]) -> Result<Tensor> {
    let shape = inputs.iter().map(|input| input.shape()).find(|shape| !shape.is_empty()).unwrap_or_default();
    let mut columns = Vec::new();
    for input in inputs {
        ensure!(input.rank() == 0 || input.shape() == shape, "{} does not have the shape {shape:?}", input.summary());
        columns.push(input.strings()?);
    }
    generate(shape, &mut |index| joined(columns.iter().map(|column| &column[index.min(column.len() - 1)]), separator))
}

/// Joins along each of the distinct `axes` in turn, so the first of them varies fastest within a result.
pub fn reduce_join(input: &Tensor, axes: &[usize], keep_dims: bool, separator: &[u8]) -> Result<Tensor> {
    let kept = (0..input.rank()).filter(|axis| !axes.contains(axis));
    let order: Vec<usize> = kept.chain(axes.iter().rev().copied()).collect();
    ensure!(order.len() == input.rank(), "an axis is given twice in {axes:?}");
    let arranged = array::transpose(input, &order)?;
    let strings = arranged.strings()?;
    let group = axes.iter().map(|&axis| input.shape()[axis]).product::<usize>();
    let shape = crate::math::reduced_shape(input, axes, keep_dims)?;
    generate(&shape, &mut |index| joined(strings[index * group..][..group].iter(), separator))
}

/// Joins the rows that have the same id. Empty strings before the first other one get no separator.
pub fn segment_join(input: &Tensor, ids: &Tensor, segments: usize, separator: &[u8]) -> Result<Tensor> {
    let row_shape = input.shape().strip_prefix(ids.shape());
    let row_shape =
        row_shape.with_context(|| format!("{} does not number the rows of {}", ids.summary(), input.summary()))?;
    let strings = input.strings()?;
    let row_length = row_shape.iter().product::<usize>();
    let mut members = alloc::filled(&[segments], Vec::new())?;
    for (row, &id) in ids.integers()?.iter().enumerate() {
        let segment = usize::try_from(id).ok().and_then(|id| members.get_mut(id));
        segment.with_context(|| format!("the segment {id} is not one of the {segments}"))?.push(row);
    }
    generate(&[&[segments], row_shape].concat(), &mut |index| {
        let parts = members[index / row_length].iter().map(|row| &strings[row * row_length + index % row_length]);
        joined(parts.skip_while(|part| part.is_empty()), separator)
    })
}

pub struct NGrams<'a> {
    pub widths: &'a [usize],
    pub separator: &'a [u8],
    pub pads: [&'a [u8]; 2],
    /// How many pads lie on each side of a row; never more than one fewer than the n-gram's width.
    pub most_pads: usize,
    /// A row that is too short for any width gives one n-gram of all its tokens.
    pub keep_short_rows: bool,
}

/// The n-grams of each row of tokens.
pub fn ngrams(rows: &Ragged, options: &NGrams) -> Result<Ragged> {
    ensure!(!options.widths.contains(&0), "an n-gram cannot have the width 0");
    let tokens = rows.values.strings()?;
    let mut grams = Strings::new();
    let mut splits = vec![0];
    for ends in rows.splits[0].windows(2) {
        let row = &tokens[ends[0]..ends[1]];
        let before = grams.len();
        // With no tokens at all, not even the pads form n-grams.
        if !tokens.is_empty() {
            for &width in options.widths {
                add_ngrams(row, width, options, &mut grams)?;
            }
        }
        if options.keep_short_rows && grams.len() == before && !row.is_empty() {
            let width = options.most_pads.checked_mul(2).and_then(|pads| pads.checked_add(row.len()));
            add_ngrams(row, width.context("keeping short rows needs a fixed number of pads")?, options, &mut grams)?;
        }
        splits.push(grams.len());
    }
    Ragged::new(vec![splits], &grams.into_vector()?)
}

fn add_ngrams(row: &[Bytes], width: usize, options: &NGrams, grams: &mut Strings) -> Result<()> {
    let pads = options.most_pads.min(width - 1);
    alloc::check(pads, size_of::<Bytes>())?;
    for start in 0..(row.len() + 2 * pads + 1).saturating_sub(width) {
        let left = pads.saturating_sub(start);
        let inside = &row[start.saturating_sub(pads).min(row.len())..(start + width - pads).min(row.len())];
        let parts = repeat_n(options.pads[0], left).chain(inside.iter().map(|token| &token[..]));
        grams.push(joined(parts.chain(repeat_n(options.pads[1], width - left - inside.len())), options.separator)?)?;
    }
    Ok(())
}
