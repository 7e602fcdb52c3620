//! A long GraphDef is cut between its nodes, and parsed on several threads.
//!
//! A cut is only a guess. It was right if the piece before it is flawless, since that then ends at the top level.

use std::sync::atomic::{AtomicUsize, Ordering};

use memchr::memmem;
use rayon::prelude::*;

use super::transcode_range;
use crate::job::{Cancelled, Job};
use crate::model::Diagnostics;
use crate::protobuf::schema::Message;

/// Neither a string nor a comment can hold this, since both end with their line.
const NODE_AT_LINE_START: &[u8] = b"\nnode {";

/// Where the pieces of `text` end. Each but the last has at least `length` bytes.
pub fn cuts(text: &[u8], length: usize) -> Vec<usize> {
    let after = |&cut: &usize| {
        let from = text.len().min(cut + length);
        let found = memmem::find(&text[from..], NODE_AT_LINE_START);
        (cut < text.len()).then(|| found.map_or(text.len(), |offset| from + offset + 1))
    };
    std::iter::successors(Some(0), after).skip(1).collect()
}

/// The wire bytes of the pieces before the first one with a flaw, and the offset in `text` where they end.
pub fn transcode_flawless(
    root: &'static Message,
    text: &[u8],
    cuts: Vec<usize>,
    job: &Job,
) -> Result<(Vec<u8>, usize), Cancelled> {
    let (mut out, mut done) = (Vec::new(), 0);
    if cuts.len() < 2 {
        return Ok((out, done));
    }
    let (parsed, first_flawed) = (AtomicUsize::new(0), AtomicUsize::new(usize::MAX));
    let piece = |index: usize| {
        if index > first_flawed.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let (mut wire, mut diagnostics) = (Vec::new(), Diagnostics::default());
        let range = index.checked_sub(1).map_or(0, |before| cuts[before])..cuts[index];
        transcode_range(root, text, range.clone(), &mut wire, &mut diagnostics, &|_| job.check())?;
        job.advance(parsed.fetch_add(range.len(), Ordering::Relaxed) + range.len(), text.len())?;
        if diagnostics.total() > 0 {
            first_flawed.fetch_min(index, Ordering::Relaxed);
            return Ok(None);
        }
        Ok(Some(wire))
    };
    let pieces: Vec<_> = (0..cuts.len()).into_par_iter().map(piece).collect::<Result<_, Cancelled>>()?;
    out.reserve_exact(pieces.iter().flatten().map(Vec::len).sum());
    for (wire, end) in pieces.into_iter().map_while(|piece| piece).zip(cuts) {
        out.extend_from_slice(&wire);
        done = end;
    }
    Ok((out, done))
}
