//! Measuring strings, taking parts of them, and changing their case.

use anyhow::{Context, Result, ensure};

use super::{generate, map, quoted, trim};
use crate::array;
use tensorscope_core::tensor::Tensor;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Byte,
    /// Begins at each byte that does not continue a UTF-8 sequence.
    Character,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Lower,
    Upper,
}

fn begins_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

pub fn lengths(input: &Tensor, unit: Unit) -> Result<Tensor> {
    let length = |text: &[u8]| match unit {
        Unit::Byte => text.len(),
        Unit::Character => text.iter().filter(|&&byte| begins_character(byte)).count(),
    };
    Tensor::new(input.shape(), input.strings()?.iter().map(|text| length(text) as i32).collect())
}

pub fn strip(input: &Tensor) -> Result<Tensor> {
    map(input, &mut |text| Ok(text.slice_ref(trim(text))))
}

/// Without `unicode`, only ASCII letters change.
pub fn change_case(input: &Tensor, case: Case, unicode: bool) -> Result<Tensor> {
    map(input, &mut |text| {
        Ok(match (case, unicode) {
            (Case::Lower, false) => text.to_ascii_lowercase().into(),
            (Case::Upper, false) => text.to_ascii_uppercase().into(),
            (Case::Lower, true) => String::from_utf8_lossy(text).to_lowercase().into(),
            (Case::Upper, true) => String::from_utf8_lossy(text).to_uppercase().into(),
        })
    })
}

/// A negative start counts from the end. A negative length means the rest in bytes, but nothing in characters.
pub fn substrings(input: &Tensor, starts: &Tensor, lengths: &Tensor, unit: Unit) -> Result<Tensor> {
    ensure!(
        starts.shape() == lengths.shape(),
        "the positions are {}, but the lengths {}",
        starts.summary(),
        lengths.summary()
    );
    let shape = array::broadcast_shapes(input.shape(), starts.shape())?;
    let input = array::broadcast_to(input, &shape)?;
    let starts = array::broadcast_to(starts, &shape)?;
    let lengths = array::broadcast_to(lengths, &shape)?;
    let strings = input.strings()?;
    let starts = starts.integers()?;
    let lengths = lengths.integers()?;
    generate(&shape, &mut |index| {
        let text = &strings[index];
        let start = starts[index];
        let length = lengths[index];
        let part = substring(text, start, length, unit);
        Ok(text.slice_ref(part.with_context(|| format!("the position {start} lies outside {}", quoted(text)))?))
    })
}

fn substring(text: &[u8], start: i64, length: i64, unit: Unit) -> Option<&[u8]> {
    // The offsets at which units begin, and the end.
    fn boundaries(text: &[u8], unit: Unit) -> impl DoubleEndedIterator<Item = usize> {
        (0..=text.len())
            .filter(move |&at| unit == Unit::Byte || at == 0 || text.get(at).is_none_or(|&byte| begins_character(byte)))
    }
    // TensorFlow cannot count characters from the end with a negative length.
    if unit != Unit::Byte && start < 0 && length < 0 {
        return None;
    }
    let steps = usize::try_from(start.unsigned_abs()).ok()?;
    let first = if start < 0 { boundaries(text, unit).nth_back(steps) } else { boundaries(text, unit).nth(steps) };
    let rest = &text[first?..];
    let length = usize::try_from(length).unwrap_or(if unit == Unit::Byte { usize::MAX } else { 0 });
    Some(&rest[..boundaries(rest, unit).nth(length).unwrap_or(rest.len())])
}
