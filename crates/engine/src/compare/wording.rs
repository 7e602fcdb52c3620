//! The report in words and groups, the same for the terminal and the window.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use tensorscope_core::model::{Format, Model, ValueId};
use tensorscope_core::tensor::text::rounded;

use super::{Cause, Fault, Kind, Output, Report, Share, Verdict};

/// Fewer like outputs than this are listed one by one.
const LEAST_FOLDED: usize = 5;

/// A share as a percentage of two or three digits.
pub fn percent(share: f64) -> String {
    if !share.is_finite() {
        return "∞".into();
    }
    if share > 0.0 && share < 1e-5 {
        return "<0.001%".into();
    }
    format!("{}%", rounded(share * 100.0, if share < 0.1 { 2 } else { 3 }))
}

/// `1 sample`, `3 samples`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Outputs whose names differ only in their numbers, or a single output.
pub struct OutputGroup<'r> {
    /// `logits`, or `kv_cache_k_* (worst of 30)`.
    pub label: String,
    pub worst: &'r Output,
}

impl Report {
    /// What the verdict means, in a sentence or two.
    pub fn conclusion(&self) -> String {
        let limit = percent(self.max_error);
        let wrong = self.faults.iter().filter(|fault| fault.kind == Kind::Logic).count();
        let lossy = self.faults.len() - wrong;
        let is_beyond = self.outputs.iter().any(|output| output.error > self.max_error);
        match self.verdict {
            Verdict::Match => format!("No operation is wrong, and every output is within the limit of {limit}."),
            Verdict::Inconclusive => "No fault was found, but not every output could be compared.".into(),
            Verdict::Diverges if wrong > 0 => {
                let mut text = match wrong {
                    1 => "One operation is wrong: it does not compute what the source does.".into(),
                    _ => format!("{wrong} operations are wrong: they do not compute what the source does."),
                };
                if lossy > 0 {
                    text += &format!(" Precision is lost in {} besides.", counted(lossy, "place"));
                }
                text
            }
            Verdict::Diverges if is_beyond => {
                format!("No operation is wrong, but so much precision is lost that an output is beyond {limit}.")
            }
            Verdict::Diverges => format!(
                "No operation is wrong, and the outputs are within {limit} on this data. But precision is lost: a \
                 type destroys values that the outputs depend on."
            ),
        }
    }

    /// How much was compared, in a sentence.
    pub fn extent(&self) -> String {
        let coverage = self.coverage;
        format!(
            "Compared {} of {} and {} of {} ({} paired directly){}.",
            coverage.outputs_compared,
            counted(coverage.outputs, "output"),
            coverage.judged,
            counted(coverage.operations, "operation"),
            coverage.paired,
            self.kernels.map(|kernels| format!(", with {}", kernels.label())).unwrap_or_default()
        )
    }

    /// Whether more precision is all that the converted model needs, and advice can be given for these two.
    pub fn calls_for_advice(&self, a: &Model, b: &Model) -> bool {
        let is_beyond = self.outputs.iter().any(|output| output.error > self.max_error);
        let mut reasons = self.faults.iter().flat_map(|fault| &fault.reason);
        let is_harmed = is_beyond || reasons.any(|reason| reason.cause == Cause::LostMask);
        a.format != Format::Recording
            && b.format == Format::Tflite
            && is_harmed
            && !self.faults.is_empty()
            && self.faults.iter().all(|fault| fault.kind == Kind::Precision)
    }

    pub fn output_groups(&self) -> Vec<OutputGroup<'_>> {
        let mut groups = Vec::new();
        for (pattern, members) in group_by(&self.outputs, |output| without_numbers(&output.key)) {
            if members.len() < LEAST_FOLDED {
                groups.extend(members.iter().map(|output| OutputGroup { label: output.key.clone(), worst: output }));
            } else if let Some(worst) = members.iter().max_by(|a, b| a.error.total_cmp(&b.error)) {
                groups.push(OutputGroup { label: format!("{pattern} (worst of {})", members.len()), worst });
            }
        }
        groups
    }

    /// Faults of one operator with one cause, together. Those of logic come first and in the order of execution,
    /// then those of precision by their effect.
    pub fn fault_groups(&self) -> Vec<Vec<&Fault>> {
        let mut ranked: Vec<&Fault> = self.faults.iter().collect();
        let effect = |fault: &Fault| if fault.kind == Kind::Logic { 0.0 } else { fault.effect.unwrap_or(0.0) };
        ranked.sort_by(|x, y| x.kind.cmp(&y.kind).then(effect(y).total_cmp(&effect(x))));
        group_by(ranked, |fault| Likeness::of(fault)).into_iter().map(|(_, members)| members).collect()
    }
}

/// What faults with one cause have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Likeness<'m> {
    kind: Kind,
    cause: Option<Cause>,
    operator: &'m str,
    /// Which attribute or operator it is.
    detail: String,
    /// A fault with no known cause is like no other.
    unexplained: Option<ValueId>,
}

impl<'m> Likeness<'m> {
    fn of(fault: &'m Fault) -> Likeness<'m> {
        let detail = match &fault.reason {
            Some(reason) if matches!(reason.cause, Cause::Attribute | Cause::Operator) => {
                reason.text.split(". ").next().unwrap_or_default().to_owned()
            }
            _ => String::new(),
        };
        Likeness {
            kind: fault.kind,
            cause: fault.reason.as_ref().map(|reason| reason.cause),
            operator: &fault.operator,
            detail,
            unexplained: fault.reason.is_none().then_some(fault.b),
        }
    }
}

impl Fault {
    /// How far off it is, why, where it shows, and what it does to the outputs.
    pub fn sentences(&self, b: &Model) -> Vec<String> {
        let mut sentences = vec![self.symptom.clone()];
        sentences.extend(self.reason.iter().map(|reason| reason.text.clone()));
        let iterations = self.frame.describe_iterations(b);
        if !iterations.is_empty() {
            sentences
                .push(format!("It first shows in {iterations}, and {} in all.", counted(self.occurrences, "time")));
        } else if self.occurrences > 1 {
            sentences.push(format!("It shows in {} calls.", self.occurrences));
        }
        if let Some(effect) = self.effect {
            sentences.push(format!("This alone puts an output off by {}.", percent(effect)));
        }
        sentences.extend(self.sample.iter().map(|name| format!("Seen on {name}.")));
        sentences
    }
}

impl Output {
    /// What the figures do not say, among `samples`.
    pub fn remarks(&self, samples: usize) -> String {
        let mut remarks = Vec::from_iter(self.remark.clone());
        if samples > 1 && self.error > 0.0 {
            remarks.push(format!("worst on {}; {} on average", self.worst_sample, percent(self.mean_error)));
        }
        remarks.join("; ")
    }
}

impl Share {
    /// `3 of 4`.
    pub fn text(self) -> String {
        format!("{} of {}", self.part, self.whole)
    }
}

/// Each run of digits becomes `*`.
fn without_numbers(text: &str) -> String {
    let mut pattern = String::new();
    for letter in text.chars() {
        if !letter.is_ascii_digit() {
            pattern.push(letter);
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}

/// The groups come in the order of their first members.
fn group_by<T, K: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(K, Vec<T>)> {
    let mut places = FxHashMap::default();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let key = key(&item);
        let place = *places.entry(key.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push(item);
    }
    groups
}
