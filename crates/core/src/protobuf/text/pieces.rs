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
    let mut cuts = Vec::new();
    let mut cut = 0;
    while cut < text.len() {
        let from = text.len().min(cut + length);
        cut = memmem::find(&text[from..], NODE_AT_LINE_START).map_or(text.len(), |offset| from + offset + 1);
        cuts.push(cut);
    }
    cuts
}

/// The wire bytes of the pieces before the first one with a flaw, and the offset in `text` where they end.
pub fn transcode_flawless(
    root: &'static Message,
    text: &[u8],
    cuts: Vec<usize>,
    job: &Job,
) -> Result<(Vec<u8>, usize), Cancelled> {
    if cuts.len() < 2 {
        return Ok((Vec::new(), 0));
    }
    let bytes_parsed = AtomicUsize::new(0);
    let first_flawed = AtomicUsize::new(usize::MAX);
    let pieces = (0..cuts.len()).into_par_iter().map(|index| {
        if index > first_flawed.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let start = if index == 0 { 0 } else { cuts[index - 1] };
        let length = cuts[index] - start;
        let mut wire = Vec::new();
        let mut diagnostics = Diagnostics::default();
        transcode_range(root, text, start..cuts[index], &mut wire, &mut diagnostics, &|_| job.check())?;
        job.advance(bytes_parsed.fetch_add(length, Ordering::Relaxed) + length, text.len())?;
        if diagnostics.total() > 0 {
            first_flawed.fetch_min(index, Ordering::Relaxed);
            return Ok(None);
        }
        Ok(Some(wire))
    });
    let pieces: Vec<Option<Vec<u8>>> = pieces.collect::<Result<_, Cancelled>>()?;
    let mut out = Vec::with_capacity(pieces.iter().flatten().map(Vec::len).sum());
    let mut done = 0;
    for (piece, end) in pieces.into_iter().zip(cuts) {
        let Some(wire) = piece else { break };
        out.extend_from_slice(&wire);
        done = end;
    }
    Ok((out, done))
}
