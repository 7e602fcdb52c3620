//! What a comparison finds.

use super::measure::Errors;
use super::structure::Structure;
use tensorscope_core::model::{NodeId, ValueId};
use tensorscope_core::tensor::Tensor;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Verdict {
    /// All outputs were compared, and differ only by the noise that the types explain.
    Match,
    Diverges,
    /// No fault was found, but some output could not be compared.
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Match => "match",
            Verdict::Diverges => "diverges",
            Verdict::Inconclusive => "inconclusive",
        }
    }
}

/// How a pair was found.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Method {
    Name,
    /// The values agree.
    Values,
    /// The values disagree, but the source's value makes the following operations agree again.
    Structure,
    /// By their places among the inputs or outputs.
    Position,
    User,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Method::Name => "name",
            Method::Values => "values",
            Method::Structure => "structure",
            Method::Position => "position",
            Method::User => "user",
        }
    }
}

/// A value of the source, A, and the value of the converted model, B, that stands for it.
#[derive(Clone, Debug)]
pub struct Pair {
    pub a: ValueId,
    pub b: ValueId,
    pub method: Method,
    /// The place of B's operation in the order of execution; 0 for an input.
    pub depth: usize,
    pub is_output: bool,
    pub at_fault: bool,
    /// With B running on its own.
    pub accumulated: Errors,
    /// With B's operation given the source's inputs.
    pub own: Errors,
    /// The relative error that the operation's types and scales explain.
    pub noise: f64,
    /// The operations of A that B's one operation does the work of.
    pub covers: Vec<NodeId>,
    /// Real values, all three in B's shape: A's, B's on its own, and B's from the source's inputs.
    pub a_tensor: Tensor,
    pub b_tensor: Tensor,
    pub own_tensor: Tensor,
}

/// An operation of B that is itself wrong.
#[derive(Clone, Debug)]
pub struct Fault {
    pub node: NodeId,
    pub b: ValueId,
    pub a: Option<ValueId>,
    pub depth: usize,
    /// Sentences with their evidence. The first says how far off it is; others say why, where that could be shown.
    pub reasons: Vec<String>,
    /// Operations just before it whose results have no partner, so that the fault could lie in them instead.
    pub unpaired_before: Vec<NodeId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Coverage {
    /// The operations of B between its inputs and outputs, apart from those that only prepare constants.
    pub operations: usize,
    /// Those whose result has a partner.
    pub paired: usize,
    /// Those that are paired, or that a later pair vouches for.
    pub judged: usize,
    pub outputs: usize,
    pub outputs_compared: usize,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    /// In B's order of execution. With several samples, each pair is that of its worst one.
    pub pairs: Vec<Pair>,
    /// Earliest first.
    pub faults: Vec<Fault>,
    pub coverage: Coverage,
    pub samples: usize,
    /// What could not be run or paired, and what was assumed.
    pub notes: Vec<String>,
    pub structure: Structure,
}
