//! How the custom syntax of an operation is to be read, which its name tells.

use std::sync::Arc;

use super::builder::{self, Kind};
use super::forms::{self, Form};
use tensorscope_core::model::Operator;

/// Dialects whose regions hold their own operations without the prefix.
const SELF_PREFIXING: &[&str] = &["pdl", "transform", "emitc", "irdl", "tfg", "async", "vhlo"];

pub struct Syntax {
    pub operator: Arc<Operator>,
    pub kind: Kind,
    pub form: Form,
    /// The generic form's names for the literals that custom syntax gives by position.
    pub positional: &'static [&'static str],
    /// Keywords of custom syntax, with the generic form's names for them.
    pub renames: &'static [(&'static str, &'static str)],
    /// The dialect of operations in its regions that leave theirs out, unless that is `func`.
    pub inner_dialect: &'static str,
}

impl Syntax {
    pub fn new(spelling: &str) -> Syntax {
        let (dialect, local) = builder::split_name(spelling);
        let operator = builder::operator(spelling);
        let kind = Kind::of(spelling);
        let (positional, renames) = forms::attribute_names(&operator, local);
        Syntax {
            form: Form::of(&operator, kind),
            operator,
            kind,
            positional: if kind == Kind::Constant && positional.is_empty() { &["value"] } else { positional },
            renames,
            inner_dialect: SELF_PREFIXING.iter().copied().find(|&known| known == dialect).unwrap_or(""),
        }
    }
}

/// The full name of an operation that is written without its dialect.
pub fn qualified(word: &str, inner_dialect: &str) -> String {
    let dialect = match word {
        _ if word.contains('.') => return word.to_owned(),
        "module" | "unrealized_conversion_cast" => "builtin",
        _ if !inner_dialect.is_empty() => inner_dialect,
        "cfgfunc" | "mlfunc" | "extfunc" => return "func.func".to_owned(),
        "func" | "return" | "call" | "call_indirect" => "func",
        _ => "std",
    };
    format!("{dialect}.{word}")
}
