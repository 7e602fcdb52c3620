//! Cutting strings into tokens.

use anyhow::Result;

use super::{Strings, is_blank, trim_start};
use crate::array::Ragged;
use tensorscope_core::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum Splitter<'a> {
    /// Each byte is a token.
    Bytes,
    /// At any one of these bytes. An empty string has no tokens.
    AnyOf { delimiters: &'a [u8], skip_empty: bool },
    /// At the whole separator, at most so many times. An empty string is one empty token.
    Separator { separator: &'a [u8], most_cuts: usize },
    /// At runs of blanks, at most so many times.
    Blanks { most_cuts: usize },
}

/// A row of tokens for each string of a vector.
pub fn split(input: &Tensor, splitter: Splitter) -> Result<Ragged> {
    input.dims::<1>()?;
    let mut tokens = Strings::new();
    let mut splits = vec![0];
    for text in input.strings()? {
        cut(text, splitter, &mut |token| tokens.push(text.slice_ref(token)))?;
        splits.push(tokens.len());
    }
    Ragged::new(vec![splits], &tokens.into_vector()?)
}

fn cut(text: &[u8], splitter: Splitter, emit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    match splitter {
        Splitter::Separator { most_cuts: 0, .. } | Splitter::Blanks { most_cuts: 0 } => emit(text),
        Splitter::Bytes => {
            for byte in text.chunks(1) {
                emit(byte)?;
            }
            Ok(())
        }
        Splitter::AnyOf { .. } if text.is_empty() => Ok(()),
        Splitter::AnyOf { delimiters, skip_empty } => {
            for token in text.split(|byte| delimiters.contains(byte)) {
                if !(skip_empty && token.is_empty()) {
                    emit(token)?;
                }
            }
            Ok(())
        }
        Splitter::Separator { separator, most_cuts } => {
            let mut start = 0;
            for found in memchr::memmem::find_iter(text, separator).take(most_cuts) {
                emit(&text[start..found])?;
                start = found + separator.len();
            }
            emit(&text[start..])
        }
        Splitter::Blanks { most_cuts } => {
            let mut rest = trim_start(text);
            for _ in 0..most_cuts {
                if rest.is_empty() {
                    return Ok(());
                }
                let (token, after) = rest.split_at(rest.iter().take_while(|&&byte| !is_blank(byte)).count());
                emit(token)?;
                rest = trim_start(after);
            }
            emit(rest)
        }
    }
}
