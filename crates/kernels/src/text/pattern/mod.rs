//! Regular expressions as RE2 matches and rewrites them.

mod syntax;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use regex::bytes::{CaptureLocations, Regex};

use super::{map, quoted};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{Tensor, alloc};

pub struct Pattern(Regex);

impl Pattern {
    /// With `whole`, the pattern matches only a string from its start to its end.
    pub fn new(pattern: &[u8], whole: bool) -> Result<Pattern> {
        Pattern::compile(pattern, whole).with_context(|| format!("the pattern {} is not valid", quoted(pattern)))
    }

    fn compile(pattern: &[u8], whole: bool) -> Result<Pattern> {
        let translated = syntax::translate(str::from_utf8(pattern)?)?;
        let anchored = if whole { format!(r"\A(?:{translated})\z") } else { translated };
        match Regex::new(&anchored) {
            Ok(regex) => Ok(Pattern(regex)),
            // The message's other lines show the translation, which the user has never seen.
            Err(error) => {
                bail!("{}", error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
            }
        }
    }

    pub fn matches(&self, input: &Tensor) -> Result<Tensor> {
        let job = Job::current();
        let found = input.strings()?.iter().map(|text| job.check().map(|()| self.0.is_match(text)));
        Tensor::from_bools(input.shape(), found.collect::<Result<_, _>>()?)
    }

    /// Replaces the first match, or all. In `rewrite`, `\1` is a group and `\\` a backslash.
    pub fn replace(&self, input: &Tensor, rewrite: &[u8], all: bool) -> Result<Tensor> {
        let (pieces, is_whole) = parse_rewrite(rewrite);
        let lacks_group =
            pieces.iter().any(|piece| matches!(piece, Piece::Group(group) if *group >= self.0.captures_len()));
        // RE2 does not fail on a rewrite that it cannot carry out: it leaves the text alone.
        if lacks_group || !(is_whole || all) {
            return map(input, &mut |text| Ok(text.clone()));
        }
        let mut groups = self.0.capture_locations();
        map(input, &mut |text| self.rewritten(text, &pieces, all, &mut groups))
    }

    fn rewritten(&self, text: &Bytes, pieces: &[Piece], all: bool, groups: &mut CaptureLocations) -> Result<Bytes> {
        let mut out = Vec::new();
        let mut at = 0;
        let mut last_end = None;
        let job = Job::current();
        while let Some(found) = self.0.captures_read_at(groups, text, at) {
            job.check()?;
            out.extend_from_slice(&text[at..found.start()]);
            at = found.end();
            // An empty match may not follow another match directly: step over one character instead.
            if found.is_empty() && last_end == Some(at) {
                let Some(next) = text[at..text.len().min(at + 4)].utf8_chunks().next() else { break };
                let step = next.valid().chars().next().map_or(1, char::len_utf8);
                out.extend_from_slice(&text[at..at + step]);
                at += step;
                continue;
            }
            for piece in pieces {
                match *piece {
                    Piece::Text(piece) => out.extend_from_slice(piece),
                    Piece::Group(group) => {
                        out.extend_from_slice(groups.get(group).map_or(&[], |(start, end)| &text[start..end]))
                    }
                }
                alloc::check(out.len(), 1)?;
            }
            last_end = Some(at);
            if !all {
                break;
            }
        }
        if last_end.is_none() {
            return Ok(text.clone());
        }
        out.extend_from_slice(&text[at..]);
        Ok(out.into())
    }
}

enum Piece<'a> {
    Text(&'a [u8]),
    Group(usize),
}

/// The pieces up to the first bad escape, and whether there was none.
fn parse_rewrite(mut rewrite: &[u8]) -> (Vec<Piece<'_>>, bool) {
    let mut pieces = Vec::new();
    while let Some(backslash) = memchr::memchr(b'\\', rewrite) {
        pieces.push(Piece::Text(&rewrite[..backslash]));
        match rewrite.get(backslash + 1) {
            Some(digit @ b'0'..=b'9') => pieces.push(Piece::Group((digit - b'0').into())),
            Some(b'\\') => pieces.push(Piece::Text(b"\\")),
            _ => return (pieces, false),
        }
        rewrite = &rewrite[backslash + 2..];
    }
    pieces.push(Piece::Text(rewrite));
    (pieces, true)
}
