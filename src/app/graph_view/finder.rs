//! Searches all graphs of a model by name, operator, attribute, shape and string constant.
//!
//! Every word of a query must occur somewhere in a node. Only if that finds nothing are names matched fuzzily,
//! for the letters of any short word are scattered through most long names.

use std::cmp::Reverse;
use std::fmt::Write;

use anyhow::Result;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use regex::bytes::{Regex, RegexBuilder};

use super::Target;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, GraphId, Model, Name, Node, ValueId};
use tensorscope_core::tensor::{DType, text};

/// A larger table of strings is not decoded for a search.
const MOST_STRINGS: usize = 1 << 20;
const LONGEST_REASON: usize = 60;
pub const HINT: &str = "Search by name, operator, attribute, shape (1x224) or string.\n\
                        Narrow a word with name: op: attr: shape: text:";

#[derive(Clone, Debug)]
pub struct Hit {
    pub target: Target,
    /// What matched, where that is neither the name nor the operator.
    pub reason: Option<Name>,
    score: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Name,
    Operator,
    Attribute,
    Shape,
    Text,
}

struct Word {
    /// None for any.
    field: Option<Field>,
    text: String,
    pattern: Regex,
    /// The word with `×` between its sizes, if it could be a type or a shape.
    shape: Option<String>,
}

impl Word {
    fn parse(word: &str) -> Result<Word> {
        let prefixes = [
            ("name:", Field::Name),
            ("op:", Field::Operator),
            ("attr:", Field::Attribute),
            ("shape:", Field::Shape),
            ("text:", Field::Text),
        ];
        let narrowed = prefixes.iter().find_map(|&(prefix, field)| Some((Some(field), word.strip_prefix(prefix)?)));
        let (field, text) = narrowed.unwrap_or((None, word));
        let sizes = text.rsplit('[').next().unwrap_or(text);
        let is_sizes = sizes.chars().all(|c| c.is_ascii_digit() || "x×,?]".contains(c));
        let shape = match is_sizes {
            true => Some(text[..text.len() - sizes.len()].to_owned() + &sizes.replace(['x', ','], "×")),
            false => DType::from_name(text).map(|dtype| format!("{dtype}[")),
        };
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?;
        Ok(Word { field, text: text.to_owned(), pattern, shape })
    }

    fn wants(&self, field: Field) -> bool {
        self.field.is_none_or(|wanted| wanted == field)
    }

    fn occurs_in(&self, text: &str) -> bool {
        self.pattern.is_match(text.as_bytes())
    }

    fn score_name(&self, name: &str) -> Option<u32> {
        let leaf = || name.rsplit('/').next().unwrap_or(name);
        (self.wants(Field::Name) && self.occurs_in(name)).then(|| match name.strip_suffix(":0").unwrap_or(name) {
            bare if bare == self.text || name == self.text => 100,
            _ if leaf().eq_ignore_ascii_case(&self.text) => 60,
            _ => 40,
        })
    }

    fn score_node(&self, model: &Model, node: &Node, scratch: &mut String) -> Option<(u32, Option<Name>)> {
        let results = || node.outputs.iter().map(|&value| &model[value]);
        let names = [&node.name].into_iter().chain(&node.source_name);
        let names = names.chain(results().flat_map(|value| std::iter::once(&value.name).chain(&value.aliases)));
        let operator = (self.wants(Field::Operator) && self.occurs_in(&node.op.spelling))
            .then(|| if node.op.name.eq_ignore_ascii_case(&self.text) { 70 } else { 50 });
        if let Some(score) = names.filter_map(|name| self.score_name(name)).chain(operator).max() {
            return Some((score, None));
        }
        let mut attributes =
            node.attrs.iter().filter(|(_, attr)| self.wants(Field::Attribute) && !matches!(attr, Attr::Tensor(_)));
        let reason = node.outputs.iter().find_map(|&value| self.match_value(model, value, scratch)).or_else(|| {
            attributes.find_map(|(key, attr)| {
                scratch.clear();
                write!(scratch, "{key}={attr}").ok()?;
                let bare = || scratch.replace(['"', ' '], "");
                (self.occurs_in(scratch) || (self.text.contains(['=', ',']) && self.occurs_in(&bare())))
                    .then(|| crate::layout::elide(scratch, LONGEST_REASON))
            })
        });
        Some((20, Some(reason?)))
    }

    fn match_value(&self, model: &Model, value: ValueId, scratch: &mut String) -> Option<Name> {
        if let Some(shape) = self.shape.as_ref().filter(|_| self.wants(Field::Shape)) {
            scratch.clear();
            write!(scratch, "{}", model[value].ty).ok()?;
            // Sizes match whole: 12 is not in 112.
            let joins =
                |a: Option<char>, b: Option<char>| [a, b].iter().all(|c| c.is_some_and(|c| c.is_ascii_alphanumeric()));
            let is_whole = |(at, _): (usize, &str)| {
                !joins(scratch[..at].chars().next_back(), shape.chars().next())
                    && !joins(shape.chars().next_back(), scratch[at + shape.len()..].chars().next())
            };
            if scratch.match_indices(shape.as_str()).any(is_whole) {
                return Some(scratch.as_str().into());
            }
        }
        let stored =
            model[value].stored().filter(|stored| self.wants(Field::Text) && stored.dtype() == DType::String)?;
        let strings = stored
            .splat_element()
            .cloned()
            .or_else(|| (stored.element_count() <= MOST_STRINGS).then(|| stored.load().ok())?)?;
        let found = strings.strings().ok()?.iter().find(|string| self.pattern.is_match(string))?;
        Some(text::quote_within(found, LONGEST_REASON).into())
    }
}

/// The best first; among equals, those of the graph `near`, then in the file's order.
pub fn find(model: &Model, query: &str, near: GraphId, job: &Job) -> Result<Vec<Hit>> {
    let words = query.split_whitespace().map(Word::parse).collect::<Result<Vec<_>>>()?;
    let mut scratch = String::new();
    let mut hits = collect(model, near, job, &mut |target| {
        words.iter().try_fold((0, None), |(total, reason): (u32, Option<Name>), word| {
            let (score, why) = match target {
                Target::Node(node) => word.score_node(model, &model[node], &mut scratch)?,
                Target::Value(value) => {
                    let names = std::iter::once(&model[value].name).chain(&model[value].aliases);
                    let by_name = names.filter_map(|name| word.score_name(name)).max().map(|score| (score - 1, None));
                    by_name.or_else(|| Some((19, Some(word.match_value(model, value, &mut scratch)?))))?
                }
            };
            Some((total + score, reason.or(why)))
        })
    })?;
    if hits.is_empty() && words.iter().all(|word| word.field.is_none()) {
        let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut letters) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
        hits = collect(model, near, job, &mut |target| {
            scratch.clear();
            match target {
                Target::Node(node) => scratch.extend([model[node].scoped_name(), " ", &model[node].op.spelling]),
                Target::Value(value) => scratch.push_str(&model[value].name),
            }
            Some((pattern.score(Utf32Str::new(&scratch, &mut letters), &mut matcher)?, None))
        })?;
        let best = hits.first().map_or(0, |hit| hit.score);
        hits.retain(|hit| hit.score >= best - best / 5);
    }
    Ok(hits)
}

type Score<'a> = &'a mut dyn FnMut(Target) -> Option<(u32, Option<Name>)>;

fn collect(model: &Model, near: GraphId, job: &Job, score: Score<'_>) -> Result<Vec<Hit>> {
    let has_no_box = |node| model.wrapped_region(node).is_some() || model[model[node].graph].terminator == Some(node);
    let nodes = model.node_ids().filter(|&node| !has_no_box(node)).map(|node| (Target::Node(node), model[node].graph));
    let values = model.value_ids().filter(|&value| model[value].producer().is_none());
    let mut hits = Vec::new();
    for (target, graph) in nodes.chain(values.map(|value| (Target::Value(value), model[value].graph))) {
        job.check()?;
        if let Some((score, reason)) = score(target) {
            hits.push(Hit { target, reason, score: 2 * score + u32::from(model.unwrapped_graph(graph) == near) });
        }
    }
    hits.sort_by_key(|hit| Reverse(hit.score));
    Ok(hits)
}
