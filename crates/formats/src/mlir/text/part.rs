//! Saves a part of an MLIR function. It takes that function's place, and the text around it stays as it is.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_core::job::Job;
use tensorscope_core::model::{GraphId, GraphKind, Model, Name, Span, ValueId};

use super::types::Type;
use super::{chunks, parser};
use crate::part::{Part, nested_nodes, spliced};

pub fn write_part(model: &Model, part: &Part) -> Result<Vec<Bytes>> {
    let source =
        model.source.as_ref().context("a part of MLIR bytecode cannot be saved; print it as text first")?.bytes();
    let function = model[part.function].parent.filter(|&node| model[node].op.spelling.ends_with("func"));
    let function = &model[function.context("only a part of a `func.func` can be saved")?];
    ensure!(model[part.function].blocks.len() <= 1, "the function has several blocks");

    let called = called_functions(model, part);
    ensure!(!called.contains(&part.function), "the part calls the function that it comes from");
    let is_main_taken = called.iter().any(|&graph| model[graph].name == "main");
    // Before 2022, the operation had no dialect.
    let keyword = if source[function.span.start..].starts_with(b"func ") { "func" } else { "func.func" };
    let head = format!("{keyword} @{}", if is_main_taken { "part" } else { "main" });

    let mut replacements = vec![(function.span, function_text(model, part, source, &head)?.into())];
    for &node in &model[function.graph].nodes {
        let is_unused = |graph: &GraphId| {
            model[*graph].kind == GraphKind::Function && *graph != part.function && !called.contains(graph)
        };
        if model[node].regions.iter().any(is_unused) {
            replacements.push((model[node].span, Bytes::new()));
        }
    }
    replacements.sort_by_key(|(span, _)| span.start);
    let chunks = chunks::split(source);
    let chunk =
        chunks.iter().find(|chunk| chunk.range.start <= function.span.start && function.span.end <= chunk.range.end);
    let holds_all = model.modules.len() == 1;
    let range = chunk.filter(|_| !holds_all).map_or(0..source.len(), |chunk| chunk.range.clone());
    Ok(spliced(source, Span { start: range.start, end: range.end }, replacements))
}

fn called_functions(model: &Model, part: &Part) -> FxHashSet<GraphId> {
    let mut called = FxHashSet::default();
    // Operations beside the functions, such as a session's initializer, name some too.
    let module = model[part.function].parent.map(|function| model[function].graph);
    let beside = module.iter().flat_map(|&module| &model[module].nodes).filter(|&&node| model[node].regions.is_empty());
    let mut pending: Vec<_> = part.nodes.iter().chain(beside).copied().collect();
    while let Some(node) = pending.pop() {
        for inner in nested_nodes(model, node) {
            for (_, callee) in model.callees(inner) {
                if called.insert(callee) {
                    pending.extend(&model[callee].nodes);
                }
            }
        }
    }
    called
}

fn function_text(model: &Model, part: &Part, source: &Bytes, head: &str) -> Result<Vec<u8>> {
    let spellings = Spellings::read(source);
    // One of several results, `%5#1`, is no name for an argument.
    let mut new_names = FxHashMap::default();
    let mut arguments = Vec::new();
    for &(_, value) in &part.inputs {
        let name = &model[value].name;
        if name.contains('#') {
            new_names.insert(name.as_bytes(), format!("%result_{}", name[1..].replace('#', "_")));
        }
        arguments.push(format!("{}: {}", new_name(name, &new_names), spellings.of(value)?));
    }
    let types: Vec<String> = part.outputs.iter().map(|&(_, value)| spellings.of(value)).collect::<Result<_>>()?;
    let types = types.join(", ");
    let results: Vec<&str> = part.outputs.iter().map(|&(_, value)| new_name(&model[value].name, &new_names)).collect();
    let mut results = results.join(", ");

    let mut text = format!("{head}({}) -> ({types}) {{\n", arguments.join(", ")).into_bytes();
    let count = part.outputs.len();
    let is_in_executor = part.graph != part.function;
    if is_in_executor {
        text.extend(format!("  %part:{count} = tf_executor.graph {{\n").bytes());
    }
    for &node in &part.nodes {
        let Span { start, end } = model[node].span;
        text.extend(b"    ");
        push_renamed(&mut text, &source[start..end], &new_names);
        text.push(b'\n');
    }
    if is_in_executor {
        text.extend(format!("    tf_executor.fetch {results} : {types}\n  }}\n").bytes());
        results = (0..count).map(|index| format!("%part#{index}")).collect::<Vec<_>>().join(", ");
    }
    text.extend(format!("    return {results} : {types}\n  }}").bytes());
    Ok(text)
}

fn new_name<'a>(name: &'a Name, new_names: &'a FxHashMap<&[u8], String>) -> &'a str {
    new_names.get(name.as_bytes()).map_or(name, String::as_str)
}

fn push_renamed(out: &mut Vec<u8>, mut text: &[u8], new_names: &FxHashMap<&[u8], String>) {
    while let Some(start) = memchr::memchr2(b'%', b'"', text) {
        let rest = &text[start + 1..];
        let length = if text[start] == b'"' {
            let mut is_escaped = false;
            rest.iter()
                .position(|&byte| {
                    let ends = byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    ends
                })
                .map(|quote| quote + 1)
        } else {
            rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"_$.-#".contains(byte))
        };
        let end = start + 1 + length.unwrap_or(rest.len());
        out.extend(&text[..start]);
        out.extend(new_names.get(&text[start..end]).map_or(&text[start..end], String::as_bytes));
        text = &text[end..];
    }
    out.extend(text);
}

/// How the file writes each type. A model does not keep that, and knows more of shapes than its file, so the text is
/// read once more.
struct Spellings {
    model: Model,
    types: Vec<(String, Type)>,
}

impl Spellings {
    fn read(source: &Bytes) -> Spellings {
        let job = Job::default();
        let mut parser = parser::Parser::new(source, &job);
        let mut types = Vec::new();
        for chunk in chunks::split(source) {
            parser.chunk(chunk);
            types.extend(
                parser.types.spellings().map(|(text, ty)| (String::from_utf8_lossy(text).into_owned(), ty.clone())),
            );
        }
        types.sort_by(|(a, _), (b, _)| b.cmp(a));
        Spellings { model: parser.model, types }
    }

    fn of(&self, value: ValueId) -> Result<String> {
        let value = self.model.values.get(value.index()).context("the text reads differently the second time")?;
        let same = self.types.iter().find(|(_, ty)| Arc::ptr_eq(ty, &value.ty));
        let found = same.or_else(|| self.types.iter().find(|(_, ty)| *ty == value.ty));
        Ok(found.with_context(|| format!("the file does not write the type of {}", value.name))?.0.clone())
    }
}
