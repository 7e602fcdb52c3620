//! Kernels on strings: cutting, joining, matching, hashing, and conversion from and to other things.
//!
//! A string is any bytes. Where characters are counted, the text is taken as UTF-8.

mod beam;
mod binary;
mod cross;
mod csv;
mod edit;
pub mod example;
mod hash;
mod join;
mod number;
mod pattern;
mod script;
mod split;
mod summary;
mod unicode;

use anyhow::Result;
pub use beam::beam_search;
pub use binary::{Compression, decode_base64, decode_padded_raw, decode_raw, decompress, encode_base64};
use bytes::Bytes;
pub use cross::{Crossing, cross};
pub use csv::{CsvDialect, decode_csv};
pub use edit::{Case, Unit, change_case, lengths, strip, substrings};
pub use hash::{StringHash, fingerprint_rows, hash_buckets};
pub use join::{NGrams, join, ngrams, reduce_join, segment_join};
pub use number::{Fill, Notation, NumberFormat, as_string, to_number};
pub use pattern::Pattern;
pub use script::scripts;
pub use split::{Splitter, split};
pub use summary::summarize;
pub use unicode::{Encoding, OnError, Repair, decode_text, encode_text, transcode};

use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Tensor, alloc};

/// Collects strings within the memory limit, and stops when the job is cancelled.
struct Strings {
    strings: Vec<Bytes>,
    bytes: usize,
    job: Job,
}

impl Strings {
    fn new() -> Strings {
        Strings { strings: Vec::new(), bytes: 0, job: Job::current() }
    }

    /// Fails at once if `count` strings cannot fit.
    fn with_capacity(count: usize) -> Result<Strings> {
        Ok(Strings { strings: alloc::with_capacity(count)?, ..Strings::new() })
    }

    fn len(&self) -> usize {
        self.strings.len()
    }

    fn push(&mut self, string: Bytes) -> Result<()> {
        self.bytes += size_of::<Bytes>() + string.len();
        alloc::check(self.bytes, 1)?;
        self.strings.push(string);
        Ok(self.job.check()?)
    }

    fn into_tensor(self, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_strings(shape, self.strings)
    }

    fn into_vector(self) -> Result<Tensor> {
        Tensor::from_strings(&[self.strings.len()], self.strings)
    }
}

/// A tensor of `shape` whose strings `make` gives, by their flat index.
fn generate(shape: &[usize], make: &mut dyn FnMut(usize) -> Result<Bytes>) -> Result<Tensor> {
    let count = alloc::element_count(shape)?;
    let mut strings = Strings::with_capacity(count)?;
    for index in 0..count {
        strings.push(make(index)?)?;
    }
    strings.into_tensor(shape)
}

fn map(input: &Tensor, change: &mut dyn FnMut(&Bytes) -> Result<Bytes>) -> Result<Tensor> {
    let strings = input.strings()?;
    generate(input.shape(), &mut |index| change(&strings[index]))
}

/// `parts` with `separator` between them.
fn joined<T: AsRef<[u8]>>(parts: impl Iterator<Item = T> + Clone, separator: &[u8]) -> Result<Bytes> {
    let length =
        parts.clone().fold(0usize, |length, part| length.saturating_add(part.as_ref().len() + separator.len()));
    let mut whole = alloc::with_capacity(length)?;
    for (index, part) in parts.enumerate() {
        whole.extend_from_slice(if index > 0 { separator } else { &[] });
        whole.extend_from_slice(part.as_ref());
    }
    Ok(whole.into())
}

/// The C locale's blanks, which unlike Rust's include the vertical tab.
fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_blank(byte)).count()..]
}

fn trim(text: &[u8]) -> &[u8] {
    let text = trim_start(text);
    &text[..text.len() - text.iter().rev().take_while(|&&byte| is_blank(byte)).count()]
}

/// A string for a message.
fn quoted(text: &[u8]) -> String {
    tensorscope_core::tensor::text::quote_within(text, 60)
}
