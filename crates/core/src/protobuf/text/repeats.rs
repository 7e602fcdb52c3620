//! Most of a graph's text is the same few attributes, again and again. Each is parsed once, and then copied.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::Parser;
use crate::protobuf::schema;

/// An attribute's end is not known before it is parsed, so it is looked up by this many of its first bytes.
const KEY_LENGTH: usize = 32;
const LONGEST_REMEMBERED: usize = 512;
const BUCKETS: usize = 64;
const BUCKET_SIZE: usize = 6;

#[derive(Default)]
pub struct Repeats<'a> {
    /// In each, the attribute that was used last comes first.
    buckets: Vec<Vec<Attribute<'a>>>,
    /// The attribute that is being parsed, because it was not found.
    open: Option<Opening>,
}

struct Attribute<'a> {
    text: &'a [u8],
    wire: Vec<u8>,
    /// How many messages were around it, which counts towards the limit on nesting.
    depth: usize,
}

struct Opening {
    bucket: usize,
    text_start: usize,
    wire_start: usize,
    diagnostics: usize,
}

impl Parser<'_> {
    /// Moves past the node's next field, if that is an attribute that was seen before.
    #[inline]
    pub(super) fn repeat_attr(&mut self) -> bool {
        let (rest, depth) = (&self.lexer.text[self.lexer.at..], self.outer.len());
        let Some(key) = rest.first_chunk::<KEY_LENGTH>().filter(|key| key.starts_with(b"attr {")) else { return false };
        self.repeats.buckets.resize_with(BUCKETS, Vec::new);
        let bucket = FxBuildHasher.hash_one(key) as usize % BUCKETS;
        let known = &mut self.repeats.buckets[bucket];
        let Some(found) = known.iter().position(|attr| attr.depth == depth && rest.starts_with(attr.text)) else {
            let (text_start, wire_start, diagnostics) = (self.lexer.at, self.out.len(), self.diagnostics.total());
            self.repeats.open = Some(Opening { bucket, text_start, wire_start, diagnostics });
            return false;
        };
        known.swap(0, found);
        self.out.extend_from_slice(&known[0].wire);
        self.lexer.at += known[0].text.len();
        self.last_closed = Some((&schema::ATTR_ENTRY, self.out.len()));
        true
    }

    /// Keeps the field of a node that `range` spells, if it is the open attribute and nothing was wrong with it.
    pub(super) fn remember_attr(&mut self, range: Range<usize>) {
        let Some(open) = self.repeats.open.take() else { return };
        let is_flawless = open.diagnostics == self.diagnostics.total();
        if open.text_start != range.start || range.len() > LONGEST_REMEMBERED || !is_flawless {
            return;
        }
        // A newcomer takes the last place, so that constants that occur once do not push out the others.
        let known = &mut self.repeats.buckets[open.bucket];
        let mut wire = known.drain(known.len().min(BUCKET_SIZE - 1)..).next().map_or(Vec::new(), |last| last.wire);
        self.out[open.wire_start..].clone_into(&mut wire);
        known.push(Attribute { text: &self.lexer.text[range], wire, depth: self.outer.len() });
    }
}
