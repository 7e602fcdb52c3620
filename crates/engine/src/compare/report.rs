//! What a comparison finds.

use std::ops::AddAssign;
use std::sync::Arc;

use tensorscope_core::model::{Name, NodeId, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::distance::Errors;

use super::blame::Findings;
use super::structure::Structure;
use super::{Feeds, Notes};
use crate::runtime::{Frame, KernelSet, Patch};

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    /// The limit that the outputs were held to.
    pub max_error: f64,
    /// In A's order.
    pub outputs: Vec<Output>,
    /// Earliest first. There is at least one if the models diverge.
    pub faults: Vec<Fault>,
    /// B's inputs and the results of its operations, in the order of execution, on one sample.
    pub rows: Vec<Row>,
    pub coverage: Coverage,
    pub samples: usize,
    /// The first of the notes that keeps some output from being compared.
    pub obstacle: Option<String>,
    /// What could not be run or paired, and what was assumed.
    pub notes: Vec<String>,
    pub structure: Structure,
    /// The set of LiteRT's kernels that ran, if a model has its operators.
    pub kernels: Option<KernelSet>,
}

impl Report {
    /// Gives the verdict. The structure is left empty.
    pub(super) fn new(
        findings: Findings,
        outputs: Vec<Output>,
        max_error: f64,
        samples: usize,
        notes: Notes,
    ) -> Report {
        let Findings { rows, faults, coverage } = findings;
        let is_within = outputs.iter().all(|output| output.error <= max_error);
        let verdict = if !faults.is_empty() {
            Verdict::Diverges
        } else if notes.obstacle.is_none() && is_within && !outputs.is_empty() {
            Verdict::Match
        } else {
            Verdict::Inconclusive
        };
        Report {
            verdict,
            max_error,
            coverage: Coverage { outputs_compared: outputs.len(), ..coverage },
            outputs,
            faults,
            rows,
            samples,
            obstacle: notes.obstacle,
            notes: notes.all,
            structure: Structure::default(),
            kernels: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Verdict {
    /// All outputs were compared and are within the limit, and no operation is at fault.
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

/// What the conversion does to one output, over all samples.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its name in A.
    pub key: String,
    pub a: ValueId,
    pub b: ValueId,
    pub method: Method,
    /// What is held against `max_error`: the error of the worst part in the worst sample, or the share of the
    /// integers that differ.
    pub error: f64,
    pub mean_error: f64,
    /// The least of any sample.
    pub cosine: f64,
    pub max_abs: f64,
    /// For scores, in how many rows the top class is the source's.
    pub top_class: Option<Share>,
    /// The name of the sample with the greatest error.
    pub worst_sample: String,
    /// What the figures do not say: another shape, other NaNs, or a part that is far worse than the whole.
    pub remark: Option<String>,
}

impl Output {
    /// Before any sample.
    pub(super) fn new(key: &str, a: ValueId, b: ValueId, method: Method) -> Output {
        Output {
            key: key.to_owned(),
            a,
            b,
            method,
            error: 0.0,
            mean_error: 0.0,
            cosine: 1.0,
            max_abs: 0.0,
            top_class: None,
            worst_sample: String::new(),
            remark: None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Share {
    pub part: usize,
    pub whole: usize,
}

impl Share {
    pub fn ratio(self) -> f64 {
        self.part as f64 / self.whole.max(1) as f64
    }
}

impl AddAssign for Share {
    fn add_assign(&mut self, other: Share) {
        self.part += other.part;
        self.whole += other.whole;
    }
}

/// How a pair was found.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Method {
    Name,
    /// The values agree.
    Values,
    /// The values disagree, but the two stand in the same place in their graphs.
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

/// One value of the converted model, B, in one call or iteration.
#[derive(Clone, Debug)]
pub struct Row {
    pub b: ValueId,
    pub frame: Frame,
    /// The place of its operation in the order of execution; 0 for an input.
    pub depth: usize,
    pub is_output: bool,
    pub at_fault: bool,
    /// Whether it has a partner, or leads to a value that agrees with one.
    pub judged: bool,
    pub pair: Option<Pair>,
}

/// The value of the source, A, that a value of B stands for.
#[derive(Clone, Debug)]
pub struct Pair {
    pub a: ValueId,
    pub method: Method,
    /// With B running on its own.
    pub accumulated: Errors,
    /// With B's operation given the source's inputs.
    pub own: Errors,
    /// The relative error that the operation's types and scales explain.
    pub noise: f64,
    /// The operations of A that B's one operation does the work of.
    pub covers: Vec<NodeId>,
    /// Kept on request, as far as the memory limit allows.
    pub tensors: Option<Tensors>,
}

impl Pair {
    /// Keeps the tensors, in the order of their fields, if they fit into `room`.
    pub(super) fn keep(&mut self, [a, b, recomputed]: [&Tensor; 3], is_wrong: bool, room: &mut usize) {
        let bytes = a.memory_size() + b.memory_size() + recomputed.memory_size();
        // The last of the room is kept for the faults, whose tensors are those that people open.
        let reserve = if is_wrong { 0 } else { 4 * bytes };
        if bytes + reserve < *room {
            *room -= bytes;
            self.tensors = Some(Tensors { a: a.clone(), b: b.clone(), recomputed: recomputed.clone() });
        }
    }
}

/// Real values, all in B's shape.
#[derive(Clone, Debug)]
pub struct Tensors {
    pub a: Tensor,
    /// What B really computes.
    pub b: Tensor,
    /// What B's operation gives from the source's inputs. If B is a recording, what A's gives from the recorded ones.
    pub recomputed: Tensor,
}

/// An operation of B that is itself wrong, or that destroys what an output needs.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// As the file spells it. If B is a recording, it is A's.
    pub operator: Name,
    /// None where B is a recording, or where its output is an input or a constant.
    pub node: Option<NodeId>,
    pub b: ValueId,
    pub a: Option<ValueId>,
    /// Where it first shows.
    pub frame: Frame,
    pub depth: usize,
    /// In how many calls or iterations it shows.
    pub occurrences: usize,
    /// A sentence on how far off the operation is.
    pub symptom: String,
    pub reason: Option<Reason>,
    /// The error that this fault alone causes in the worst output. It is measured for faults of precision.
    pub effect: Option<f64>,
    /// Operations just before it whose results have no partner, so that the fault could lie in them instead.
    pub unpaired_before: Vec<NodeId>,
    /// The sample that shows it, where there are several.
    pub sample: Option<String>,
    /// What B was fed in that sample. If B is a recording, what A was.
    pub feeds: Arc<Feeds>,
}

impl Fault {
    pub(super) fn new(kind: Kind, operator: &str, b: ValueId, symptom: String) -> Fault {
        Fault {
            kind,
            operator: operator.into(),
            node: None,
            b,
            a: None,
            frame: Frame::default(),
            depth: 0,
            occurrences: 1,
            symptom,
            reason: None,
            effect: None,
            unpaired_before: Vec::new(),
            sample: None,
            feeds: Arc::default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Kind {
    /// In real numbers, the operation computes something else.
    Logic,
    /// The operation is right, but its range or its type destroys information.
    Precision,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Logic => "logic",
            Kind::Precision => "precision",
        }
    }
}

/// Why an operation is at fault. It is given only if it passed a test.
#[derive(Clone, Debug)]
pub struct Reason {
    pub cause: Cause,
    /// The cause in words, with its evidence.
    pub text: String,
    /// The change of B that made the operation agree. Its tensors are real numbers, also in a quantized model.
    pub patch: Option<Patch>,
}

impl Reason {
    pub(super) fn new(cause: Cause, text: String) -> Reason {
        Reason { cause, text, patch: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Cause {
    Attribute,
    Operator,
    OperandOrder,
    Axis,
    Epsilon,
    Constant,
    MissingBias,
    WeightOrder,
    WeightScale,
    FactorAxis,
    LeftOut,
    Shape,
    SwappedOutputs,
    Control,
    Kernel,
    LostMask,
    Overflow,
    Underflow,
    Saturation,
    CoarseStep,
    RoundedWeights,
    RoundedInside,
}

impl Cause {
    /// The spelling in JSON.
    pub fn id(self) -> &'static str {
        match self {
            Cause::Attribute => "attribute",
            Cause::Operator => "operator",
            Cause::OperandOrder => "operand_order",
            Cause::Axis => "axis",
            Cause::Epsilon => "epsilon",
            Cause::Constant => "constant",
            Cause::MissingBias => "missing_bias",
            Cause::WeightOrder => "weight_order",
            Cause::WeightScale => "weight_scale",
            Cause::FactorAxis => "factor_axis",
            Cause::LeftOut => "left_out",
            Cause::Shape => "shape",
            Cause::SwappedOutputs => "swapped_outputs",
            Cause::Control => "control",
            Cause::Kernel => "kernel",
            Cause::LostMask => "lost_mask",
            Cause::Overflow => "overflow",
            Cause::Underflow => "underflow",
            Cause::Saturation => "saturation",
            Cause::CoarseStep => "coarse_step",
            Cause::RoundedWeights => "rounded_weights",
            Cause::RoundedInside => "rounded_inside",
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Coverage {
    /// The operations of B between its inputs and outputs, apart from those that only prepare constants.
    pub operations: usize,
    /// Those whose result has a partner.
    pub paired: usize,
    /// Those that are paired, or that lead to a value that agrees.
    pub judged: usize,
    pub outputs: usize,
    pub outputs_compared: usize,
}
