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
use smallvec::{SmallVec, smallvec};

use super::interface::Target;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, GraphId, Model, Name, Node, NodeId, ValueId};
use tensorscope_core::tensor::{DType, text};

/// A larger table of strings is not decoded for a search.
const MOST_STRINGS: usize = 1 << 20;
const LONGEST_REASON: usize = 60;
pub const HINT: &str = "Search by name, operator, attribute, shape (1x224) or string.\n\
                        Narrow a word with name: op: attr: shape: text:";

#[derive(Clone, Debug)]
pub struct SearchHit {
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
        let shape = if is_sizes {
            Some(text[..text.len() - sizes.len()].to_owned() + &sizes.replace(['x', ','], "×"))
        } else {
            DType::from_name(text).map(|dtype| format!("{dtype}["))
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
        if !self.wants(Field::Name) || !self.occurs_in(name) {
            return None;
        }
        let leaf = name.rsplit('/').next().unwrap_or(name);
        if name == self.text || name.strip_suffix(":0") == Some(&self.text) {
            Some(100)
        } else if leaf.eq_ignore_ascii_case(&self.text) {
            Some(60)
        } else if name.contains(';') {
            // A converter's long name also lists the modules beside the node's own.
            Some(30)
        } else {
            Some(40)
        }
    }

    fn score_node(&self, model: &Model, id: NodeId, scratch: &mut String) -> Option<(u32, Option<Name>)> {
        let node = &model[id];
        let mut names: SmallVec<[&Name; 8]> = smallvec![model.short_name(id), &node.name, node.scoped_name()];
        for &value in &node.outputs {
            names.push(model.short_name(value));
            names.push(&model[value].name);
            names.extend(&model[value].aliases);
        }
        let operator = (self.wants(Field::Operator) && self.occurs_in(&node.op.spelling))
            .then(|| if node.op.name.eq_ignore_ascii_case(&self.text) { 70 } else { 50 });
        if let Some(score) = names.into_iter().filter_map(|name| self.score_name(name)).chain(operator).max() {
            return Some((score, None));
        }
        let by_value = node.outputs.iter().find_map(|&value| self.match_value(model, value, scratch));
        let reason = by_value.or_else(|| self.match_attribute(node, scratch))?;
        Some((20, Some(reason)))
    }

    /// A value scores one less than a node would, so that the node comes first.
    fn score_value(&self, model: &Model, value: ValueId, scratch: &mut String) -> Option<(u32, Option<Name>)> {
        let names = [model.short_name(value), &model[value].name].into_iter().chain(&model[value].aliases);
        match names.filter_map(|name| self.score_name(name)).max() {
            Some(score) => Some((score - 1, None)),
            None => Some((19, Some(self.match_value(model, value, scratch)?))),
        }
    }

    fn match_attribute(&self, node: &Node, scratch: &mut String) -> Option<Name> {
        if !self.wants(Field::Attribute) {
            return None;
        }
        for (key, attr) in node.attrs.iter().filter(|(_, attr)| !matches!(attr, Attr::Tensor(_))) {
            scratch.clear();
            write!(scratch, "{key}={attr}").ok()?;
            // A word cannot hold the spaces of `strides=[1, 2]`, and nobody types the quotes of `padding="SAME"`.
            let is_compound = self.text.contains(['=', ',']);
            if self.occurs_in(scratch) || (is_compound && self.occurs_in(&scratch.replace(['"', ' '], ""))) {
                return Some(crate::layout::elide(scratch, LONGEST_REASON));
            }
        }
        None
    }

    fn match_value(&self, model: &Model, value: ValueId, scratch: &mut String) -> Option<Name> {
        if self.wants(Field::Shape)
            && let Some(shape) = &self.shape
        {
            scratch.clear();
            write!(scratch, "{}", model[value].ty).ok()?;
            if contains_whole(scratch, shape) {
                return Some(scratch.as_str().into());
            }
        }
        let stored = model[value].stored()?;
        if !self.wants(Field::Text) || stored.dtype() != DType::String {
            return None;
        }
        let strings = match stored.splat_element() {
            Some(element) => element.clone(),
            None if stored.element_count() <= MOST_STRINGS => stored.load().ok()?,
            None => return None,
        };
        let found = strings.strings().ok()?.iter().find(|string| self.pattern.is_match(string))?;
        Some(text::quote_within(found, LONGEST_REASON).into())
    }
}

/// Whether `part` occurs in `text` with its sizes whole: 12 is not in 112.
fn contains_whole(text: &str, part: &str) -> bool {
    fn is_word(letter: char) -> bool {
        letter.is_ascii_alphanumeric()
    }
    text.match_indices(part).any(|(at, _)| {
        let joins_before = text[..at].ends_with(is_word) && part.starts_with(is_word);
        let joins_after = part.ends_with(is_word) && text[at + part.len()..].starts_with(is_word);
        !joins_before && !joins_after
    })
}

/// The best first; among equals, those of the graph `near`, then in the file's order.
pub fn find(model: &Model, query: &str, near: GraphId, job: &Job) -> Result<Vec<SearchHit>> {
    let words =
        query.split_whitespace().map(|word| Word::parse(as_short_name(model, word))).collect::<Result<Vec<_>>>()?;
    let mut scratch = String::new();
    let mut hits = collect(model, near, job, &mut |target| {
        let mut total = 0;
        let mut reason = None;
        for word in &words {
            let (score, why) = match target {
                Target::Node(node) => word.score_node(model, node, &mut scratch)?,
                Target::Value(value) => word.score_value(model, value, &mut scratch)?,
            };
            total += score;
            reason = reason.or(why);
        }
        Some((total, reason))
    })?;
    if hits.is_empty() && words.iter().all(|word| word.field.is_none()) {
        let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
        let mut letters = Vec::new();
        hits = collect(model, near, job, &mut |target| {
            scratch.clear();
            match target {
                Target::Node(node) => scratch.extend([model.short_name(node), " ", &model[node].op.spelling]),
                Target::Value(value) => scratch.push_str(model.short_name(value)),
            }
            Some((pattern.score(Utf32Str::new(&scratch, &mut letters), &mut matcher)?, None))
        })?;
        let best = hits.first().map_or(0, |hit| hit.score);
        hits.retain(|hit| hit.score >= best - best / 5);
    }
    Ok(hits)
}

/// PyTorch's own path to a module holds the names of lists, which short names lack.
fn as_short_name<'a>(model: &'a Model, word: &'a str) -> &'a str {
    match model.find_scope(word) {
        Ok(Some(module)) if word.contains('.') => &model.hierarchy()[module].path,
        _ => word,
    }
}

type Score<'a> = &'a mut dyn FnMut(Target) -> Option<(u32, Option<Name>)>;

fn collect(model: &Model, near: GraphId, job: &Job, score: Score<'_>) -> Result<Vec<SearchHit>> {
    let has_no_box = |node| model.wrapped_region(node).is_some() || model[model[node].graph].terminator == Some(node);
    let nodes = model.node_ids().filter(|&node| !has_no_box(node)).map(|node| (Target::Node(node), model[node].graph));
    let values = model.value_ids().filter(|&value| model[value].producer().is_none());
    let mut hits = Vec::new();
    for (target, graph) in nodes.chain(values.map(|value| (Target::Value(value), model[value].graph))) {
        job.check()?;
        if let Some((score, reason)) = score(target) {
            hits.push(SearchHit { target, reason, score: 2 * score + u32::from(model.unwrapped_graph(graph) == near) });
        }
    }
    hits.sort_by_key(|hit| Reverse(hit.score));
    Ok(hits)
}
