//! What an operation's name tells: its vocabulary, its kind, and the roles of its regions.

use std::sync::Arc;

use tensorscope_core::model::{Operator, Vocabulary};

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

/// The names that dialects give their constant operations.
const CONSTANTS: &[&str] = &[
    "Const",
    "HostConst",
    "Constant",
    "constant",
    "const",
    "const_shape",
    "pseudo_const",
    "pseudo_qconst",
    "vtensor.literal",
    "tensor.literal",
    "mlir.constant",
    "unfoldable_constant",
];

/// The operations of which the builder makes more than a node.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Module,
    Function,
    Constant,
    TfliteCustom,
    Ordinary,
}

impl Kind {
    pub fn of(spelling: &str) -> Kind {
        match split_name(spelling) {
            ("builtin" | "", "module") => Kind::Module,
            (_, "func") | ("transform", "named_sequence") => Kind::Function,
            ("tfl", "custom") => Kind::TfliteCustom,
            ("torch", local) if local.starts_with("constant.") => Kind::Constant,
            (_, local) if CONSTANTS.contains(&local) => Kind::Constant,
            _ => Kind::Ordinary,
        }
    }

    /// Whether its regions see no value from outside.
    pub fn is_isolated(self) -> bool {
        matches!(self, Kind::Function | Kind::Module)
    }
}

/// The dialect, and the name within it. That of a `vhlo` operation loses its version.
pub fn split_name(spelling: &str) -> (&str, &str) {
    let (dialect, local) = spelling.split_once('.').unwrap_or(("", spelling));
    match local.rsplit_once("_v") {
        Some((unversioned, _)) if dialect == "vhlo" => (dialect, unversioned),
        _ => (dialect, local),
    }
}

pub fn operator(spelling: &str) -> Arc<Operator> {
    let (dialect, local) = split_name(spelling);
    let (vocabulary, name) = match (dialect, local) {
        ("std" | "vhlo", "call") => (Vocabulary::Other, "func.call"),
        ("tfg", "func" | "graph" | "return") | ("vhlo", "func") | ("tfl", "yield" | "control_node") => {
            (Vocabulary::Other, spelling)
        }
        ("tf" | "_tf" | "tfg", _) => (Vocabulary::TensorFlow, local),
        ("tf_executor", "SwitchN") => (Vocabulary::TensorFlow, "_SwitchN"),
        ("tf_executor", _) if EXECUTOR_OPERATORS.contains(&local) => (Vocabulary::TensorFlow, local),
        ("tfl", "basic_lstm") => (Vocabulary::Tflite, "LSTM"),
        ("tfl", _) => return Operator::new(spelling, Vocabulary::Tflite, &local.to_ascii_uppercase()),
        ("stablehlo" | "mhlo" | "vhlo", _) => (Vocabulary::StableHlo, local),
        ("chlo", _) => (Vocabulary::StableHlo, spelling),
        _ => (Vocabulary::Other, spelling),
    };
    Operator::new(spelling, vocabulary, name)
}

pub fn is_terminator(name: &str) -> bool {
    name == "scf.condition"
        || name.split('.').any(|part| matches!(part, "return" | "yield" | "fetch" | "terminator" | "Return" | "Yield"))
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
