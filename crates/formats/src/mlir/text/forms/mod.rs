//! Custom syntax that needs more than the fallback to come out as its generic form would.

mod function;
mod hlo;
mod standard;
mod tensorflow;

pub use hlo::convolution_layout;

use super::builder::{self, Kind};
use super::cursor::Parsed;
use super::operation::Draft;
use super::parser::Parser;
use tensorscope_core::model::{Operator, Vocabulary};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// The fallback is all that it needs.
    Plain,
    Module,
    Function,
    /// Its bare words are members of enumerations: `LT`, `slt`.
    Comparison,
    Linalg,
    /// A load or store, whose subscripts name each value once however often they use it.
    AffineAccess,
    /// An IREE operation, in which a value after the arrow only says which operand a result reuses.
    Tied,
    ExecutorGraph,
    /// `tf_executor.island`, and `tfl.control_node`, which is written alike.
    Island,
    /// `Switch`, `Merge` and their kin, which give one type for all results.
    Executor,
    Replicate,
    /// The `tfg` dialect, whose types leave out the control result.
    GraphDialect,
    Hlo,
    Reduce,
    While,
}

impl Form {
    pub fn of(operator: &Operator, kind: Kind) -> Form {
        match builder::split_name(&operator.spelling) {
            _ if kind == Kind::Module => Form::Module,
            _ if kind == Kind::Function => Form::Function,
            ("tf_executor", "graph") => Form::ExecutorGraph,
            ("tf_executor", "island") | ("tfl", "control_node") => Form::Island,
            ("tf_executor", _) if operator.vocabulary == Vocabulary::TensorFlow => Form::Executor,
            ("tfg", _) if operator.vocabulary == Vocabulary::TensorFlow => Form::GraphDialect,
            ("tf_device", "replicate") => Form::Replicate,

            ("stablehlo" | "mhlo", "compare") | ("arith" | "std", "cmpi" | "cmpf") => Form::Comparison,
            ("stablehlo" | "mhlo", "reduce") => Form::Reduce,
            ("stablehlo" | "mhlo", "while") => Form::While,
            ("stablehlo" | "mhlo", _) => Form::Hlo,
            ("affine", "load" | "store" | "vector_load" | "vector_store" | "prefetch") => Form::AffineAccess,
            ("flow" | "stream" | "util" | "hal", _) => Form::Tied,
            ("linalg", _) => Form::Linalg,
            _ => Form::Plain,
        }
    }
}

/// The generic form's names for an operation's positional literals, and for its keywords.
pub type AttributeNames = (&'static [&'static str], &'static [(&'static str, &'static str)]);

pub fn attribute_names(operator: &Operator, local: &str) -> AttributeNames {
    match operator.vocabulary {
        Vocabulary::TensorFlow => tensorflow::attribute_names(local),
        Vocabulary::StableHlo if !operator.name.contains('.') => hlo::attribute_names(local),
        _ => standard::attribute_names(&operator.name, local),
    }
}

impl<'t> Parser<'t> {
    /// Reads what follows the name. A form's own grammar comes first, and the fallback takes the rest.
    pub fn custom_form(&mut self, draft: &mut Draft<'t, '_>) -> Parsed<()> {
        let form = draft.syntax.form;
        match form {
            Form::Function => self.function_signature(draft)?,
            Form::Island => self.island(draft)?,
            Form::Replicate => self.replicated_inputs(draft)?,
            Form::Reduce => self.reduce(draft)?,
            Form::While => self.while_loop(draft)?,
            Form::Linalg => self.linalg_payload(draft),
            _ => {}
        }
        self.fallback(draft);
        match form {
            Form::Function | Form::Module => draft.result_types = None,
            Form::ExecutorGraph | Form::Island | Form::Replicate => self.type_from_terminator(draft),
            Form::Executor | Form::GraphDialect => self.type_executor_results(draft),
            Form::Hlo => {
                if let Err(fault) = hlo::expand_literals(draft) {
                    self.damage(draft, &fault);
                }
            }
            _ => {}
        }
        self.add_unwritten_terminator(draft);
        self.settle_result_types(draft);
        Ok(())
    }
}
