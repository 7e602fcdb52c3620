//! Breakpoints, and the conditions under which they pause a run.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;

use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::stats::Statistics;
use tensorscope_core::tensor::{Tensor, View};

pub const CONDITION_HINT: &str = "Empty pauses each time. Or write one of:\n\
    3, or count >= 3: from the node's third execution on\n\
    iteration == 5: in one iteration of the loop around it, counted from 0\n\
    max > 100, min < 0, mean <= 0.5: when its output is so\n\
    nan, inf: when its output holds one";

#[derive(Clone, Default)]
pub struct Breakpoint {
    /// As the user wrote it.
    pub text: String,
    /// None pauses each time. So does a text that cannot be read, since a missed pause is the greater harm.
    condition: Option<Condition>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
struct Condition {
    quantity: Quantity,
    relation: Relation,
    bound: f64,
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Quantity {
    Count,
    Iteration,
    Min,
    Max,
    Mean,
    Nans,
    Infinities,
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Relation {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

impl Breakpoint {
    pub fn new(text: String) -> Breakpoint {
        match Condition::parse(text.trim()) {
            Ok(condition) => Breakpoint { text, condition, error: None },
            Err(error) => Breakpoint { text, condition: None, error: Some(error.to_string()) },
        }
    }

    /// `count` includes the execution that is about to begin.
    pub fn pauses_before(&self, count: u64, iteration: Option<u64>) -> bool {
        let Some(condition) = self.condition else { return true };
        match condition.quantity {
            Quantity::Count => condition.holds_for(count as f64),
            Quantity::Iteration => iteration.is_some_and(|iteration| condition.holds_for(iteration as f64)),
            Quantity::Min | Quantity::Max | Quantity::Mean | Quantity::Nans | Quantity::Infinities => false,
        }
    }

    /// Whether any of a node's `outputs` meets the condition, in real values.
    pub fn pauses_after(&self, model: &Model, outputs: &[(ValueId, Tensor)], job: &Job) -> Result<bool> {
        let Some(condition) = self.condition else { return Ok(false) };
        let figure: fn(&Statistics) -> Option<f64> = match condition.quantity {
            Quantity::Count | Quantity::Iteration => return Ok(false),
            Quantity::Min => |statistics| Some(statistics.range()?.0),
            Quantity::Max => |statistics| Some(statistics.range()?.1),
            Quantity::Mean => |statistics| Some(statistics.mean),
            Quantity::Nans => |statistics| Some(statistics.nans as f64),
            Quantity::Infinities => |statistics| Some(statistics.infinities as f64),
        };
        for (value, tensor) in outputs.iter().filter(|(_, tensor)| tensor.dtype().is_plain()) {
            let mut view = View::from(tensor.clone());
            if let Some(quantization) = &model[*value].ty.quantization
                && tensor.dtype().is_integer()
            {
                view = view.dequantized(quantization.clone())?;
            }
            if figure(&Statistics::of_view(&view, None, job)?).is_some_and(|figure| condition.holds_for(figure)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Condition {
    fn parse(text: &str) -> Result<Option<Condition>> {
        static COMPARISON: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^([a-z]+)\s*(<=|>=|==|!=|<|>|=)\s*(\S+)$").expect("the pattern is valid"));
        let text = match text.to_lowercase() {
            text if text.is_empty() => return Ok(None),
            text if text == "nan" || text == "inf" => format!("{text} > 0"),
            text if text.parse::<u64>().is_ok() => format!("count >= {text}"),
            text => text,
        };
        let (_, [quantity, relation, bound]) =
            COMPARISON.captures(&text).context("write a count such as 3, or a test such as max > 100")?.extract();
        let quantity = match quantity {
            "count" => Quantity::Count,
            "iteration" => Quantity::Iteration,
            "min" => Quantity::Min,
            "max" => Quantity::Max,
            "mean" => Quantity::Mean,
            "nan" => Quantity::Nans,
            "inf" => Quantity::Infinities,
            other => bail!("{other:?} is none of count, iteration, min, max and mean"),
        };
        let relation = match relation {
            "<" => Relation::Less,
            "<=" => Relation::AtMost,
            "!=" => Relation::Unequal,
            ">=" => Relation::AtLeast,
            ">" => Relation::Greater,
            _ => Relation::Equal,
        };
        let bound = bound.parse().ok().with_context(|| format!("{bound:?} is not a number"))?;
        Ok(Some(Condition { quantity, relation, bound }))
    }

    fn holds_for(self, figure: f64) -> bool {
        match self.relation {
            Relation::Less => figure < self.bound,
            Relation::AtMost => figure <= self.bound,
            Relation::Equal => figure == self.bound,
            Relation::Unequal => figure != self.bound,
            Relation::AtLeast => figure >= self.bound,
            Relation::Greater => figure > self.bound,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_or_an_iteration_chooses_the_executions() {
        let cases = [
            ("", [true, true, true]),
            ("2", [false, true, true]),
            ("count==2", [false, true, false]),
            ("Iteration = 2", [false, false, true]),
            ("max > 0", [false, false, false]),
            ("size > 3", [true, true, true]),
        ];
        for (text, expected) in cases {
            let breakpoint = Breakpoint::new(text.to_owned());
            assert_eq!([0, 1, 2].map(|turn| breakpoint.pauses_before(turn + 1, Some(turn))), expected, "{text}");
            assert_eq!(breakpoint.error.is_some(), text.starts_with("size"), "{text}");
        }
    }
}
