//! What an operation's name tells: its vocabulary, and how its custom syntax is to be read.

use std::sync::Arc;

use super::forms::{self, Form};
use tensorscope_core::model::{Operator, Vocabulary};

/// Dialects whose regions hold their own operations without the prefix.
const SELF_PREFIXING: &[&str] = &["pdl", "transform", "emitc", "irdl", "tfg", "async", "vhlo"];

const EXECUTOR_OPERATORS: &[&str] = &[
    "Switch",
    "_SwitchN",
    "Merge",
    "Enter",
    "Exit",
    "LoopCond",
    "ControlTrigger",
    "NextIteration.Source",
    "NextIteration.Sink",
];

pub struct Syntax {
    pub operator: Arc<Operator>,
    pub form: Form,
    /// The generic form's names for the literals that custom syntax gives by position.
    pub positional: &'static [&'static str],
    /// Keywords of custom syntax, with the generic form's names for them.
    pub renames: &'static [(&'static str, &'static str)],
    /// The dialect of operations in its regions that leave theirs out, unless that is `func`.
    pub inner_dialect: &'static str,
    pub is_constant: bool,
}

impl Syntax {
    pub fn new(spelling: &str) -> Syntax {
        let (dialect, local) = spelling.split_once('.').unwrap_or(("", spelling));
        let local = match local.rsplit_once("_v") {
            Some((unversioned, _)) if dialect == "vhlo" => unversioned,
            _ => local,
        };
        let operator = operator(spelling, dialect, local);
        let form = Form::of(&operator, dialect, local);
        let is_constant = matches!(
            local,
            "Const"
                | "HostConst"
                | "Constant"
                | "constant"
                | "const"
                | "const_shape"
                | "pseudo_const"
                | "pseudo_qconst"
                | "vtensor.literal"
                | "tensor.literal"
                | "mlir.constant"
                | "unfoldable_constant"
        ) || dialect == "torch" && local.starts_with("constant.");
        let (positional, renames) = forms::attribute_names(&operator, local);
        Syntax {
            operator,
            form,
            positional: if is_constant && positional.is_empty() { &["value"] } else { positional },
            renames,
            inner_dialect: SELF_PREFIXING.iter().copied().find(|&known| known == dialect).unwrap_or(""),
            is_constant,
        }
    }

    /// Whether its regions see no value from outside.
    pub fn is_isolated(&self) -> bool {
        matches!(self.form, Form::Function | Form::Module)
    }
}

pub fn is_terminator(name: &str) -> bool {
    let ends_region = |part: &str| matches!(part, "return" | "yield" | "fetch" | "terminator" | "Return" | "Yield");
    name == "scf.condition" || name.split('.').any(ends_region)
}

fn operator(spelling: &str, dialect: &str, local: &str) -> Arc<Operator> {
    let named = |vocabulary, name: &str| Operator::new(spelling, vocabulary, name);
    match (dialect, local) {
        ("std" | "vhlo", "call") => named(Vocabulary::Other, "func.call"),
        ("tfg", "func" | "graph" | "return") | ("vhlo", "func") | ("tfl", "yield" | "control_node") => {
            named(Vocabulary::Other, spelling)
        }
        ("tf" | "_tf" | "tfg", _) => named(Vocabulary::TensorFlow, local),
        ("tf_executor", "SwitchN") => named(Vocabulary::TensorFlow, "_SwitchN"),
        ("tf_executor", _) if EXECUTOR_OPERATORS.contains(&local) => named(Vocabulary::TensorFlow, local),
        ("tfl", "basic_lstm") => named(Vocabulary::Tflite, "LSTM"),
        ("tfl", _) => named(Vocabulary::Tflite, &local.to_ascii_uppercase()),
        ("stablehlo" | "mhlo" | "vhlo", _) => named(Vocabulary::StableHlo, local),
        ("chlo", _) => named(Vocabulary::StableHlo, spelling),
        _ => named(Vocabulary::Other, spelling),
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

/// What the region at `index` of `count` is for.
pub fn region_role(operator: &Operator, index: usize, count: usize) -> String {
    let local = operator.name.rsplit('.').next().unwrap_or_default();
    let roles: &[&str] = match local {
        "while" | "WHILE" | "WhileRegion" => &["cond", "body"],
        "if" | "IF" | "IfRegion" | "If" => &["then", "else"],
        "select_and_scatter" => &["select", "scatter"],
        "sort" => &["comparator"],
        "scatter" => &["update"],
        "reduce" | "reduce_window" => &["reducer"],
        "case" | "CaseRegion" => return format!("branch {index}"),
        _ if count == 1 => &[if operator.is_wrapper() { local } else { "body" }],
        _ => &[],
    };
    roles.get(index).map_or_else(|| format!("region {index}"), |&role| role.to_owned())
}
