//! Reads MLIR text of any dialect and age.
//!
//! The generic form is read by its grammar. Custom syntax goes through `fallback`, which needs no knowledge of the
//! dialect; `forms` adds what the common dialects need to come out as their generic form would.

mod attributes;
mod boundary;
mod chunks;

mod cursor;
mod dialect_attributes;
mod elements;
mod fallback;
mod forms;
mod locations;
mod operation;
mod parser;
mod part;
mod quantized;
mod regions;

mod scope;

mod syntax;
#[cfg(test)]
mod tests;
mod types;

use anyhow::Result;
use bytes::Bytes;
use chunks::Chunk;
pub use chunks::{begins_like, looks_like};
use cursor::Cursor;
pub(super) use dialect_attributes::demangled;
pub(crate) use part::write_part;

use super::{DEEPEST_ATTRIBUTE, DEEPEST_REGION, builder};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, Model, Module, SourceText};

/// How deep the brackets of a type or literal may nest.
const DEEPEST_BRACKET: usize = 256;
/// How many results a file may claim (`%0:1000`) beyond one for each of its bytes.
const SPARE_RESULTS: usize = 1 << 16;
/// How many items a file's aliases may expand to, beyond four for each of its bytes.
const SPARE_ALIAS_ITEMS: usize = 1 << 18;

/// Fails only if cancelled: whatever is wrong with the text becomes a diagnostic.
pub fn read(bytes: &Bytes, job: &Job) -> Result<Model> {
    job.begin_stage("Reading MLIR");
    let chunks = chunks::split(bytes);
    let has_only_markers = chunks.len() > 1 && chunks.iter().all(|chunk| chunk.label.is_empty());
    let model = read_chunks(bytes, chunks, job)?;
    if has_only_markers && model.diagnostics.has_errors() {
        // In a file that is not meant to be split, a marker is a comment like any other, and may lie inside a module.
        let whole = read_chunks(bytes, vec![Chunk::whole(bytes)], job)?;
        if !whole.diagnostics.has_errors() {
            return Ok(whole);
        }
    }
    Ok(model)
}

/// One attribute or type alone, as bytecode holds those that have no binary form.
pub(super) fn attribute(text: &Bytes) -> Option<Attr> {
    read_whole(text, |parser| parser.attribute())
}

pub(super) fn value_type(text: &Bytes) -> Option<types::Type> {
    read_whole(text, |parser| parser.value_type())
}

fn read_whole<T>(text: &Bytes, read: fn(&mut parser::Parser) -> cursor::Parsed<T>) -> Option<T> {
    let job = Job::default();
    let mut parser = parser::Parser::new(text, &job);
    parser.cursor = Cursor::new(text, 0);
    let value = read(&mut parser).ok()?;
    parser.cursor.at_end().then_some(value)
}

fn read_chunks(bytes: &Bytes, chunks: Vec<Chunk>, job: &Job) -> Result<Model> {
    let mut parser = parser::Parser::new(bytes, job);
    parser.model.reserve(expected_operations(bytes));
    for chunk in chunks {
        parser.chunk(chunk);
        job.check()?;
    }
    let mut model = parser.model;
    if model.modules.is_empty() {
        let main = builder::begin_chunk(&mut model);
        model.modules.push(Module { main: Some(main), ..Module::default() });
    }
    model.source = Some(SourceText::new(bytes.clone()));
    Ok(model)
}

/// Judged by the lines of the text's beginning. Lists that have their size from the start need not be moved.
fn expected_operations(text: &[u8]) -> usize {
    const SAMPLE: usize = 1 << 20;
    const SHORTEST_USUAL_LINE: usize = 32;
    let sample = &text[..text.len().min(SAMPLE)];
    let lines = memchr::memchr_iter(b'\n', sample).count().min(sample.len() / SHORTEST_USUAL_LINE);
    // Shorthands stand for several operations, and room that stays unused costs no memory.
    (lines + lines / 2).saturating_mul(text.len().div_ceil(SAMPLE))
}
