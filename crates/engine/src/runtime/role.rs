//! What a node means, in terms that all vocabularies share. A role is a view of the node, not a lowering of it.
//!
//! Shapes, multiply-adds, folding and the comparison are written over roles, so that they need no operator's name.

use std::fmt;
use std::ops::Range;

use tensorscope_core::model::{Model, NodeId, ValueId};
pub use tensorscope_kernels::math::{Binary, Comparison, Extreme, Reduction, Unary};
pub use tensorscope_kernels::nn::Pooling;

use super::ops;
use super::shape::{Dim, Site};

/// A number that counts operands is a position in `Node::inputs`. Unless a role says otherwise, its data is operand 0.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Role {
    /// Stands for a value that is fed.
    Input,
    Constant,
    /// Gives a variable, or a handle to one.
    Variable,
    ReadVariable,
    /// Sets the variable at operand 0.
    Assign,

    /// Each result is the operand at the same position.
    Copy,
    /// The same elements in the same order, under another shape.
    Reshape,
    /// For each axis of the result, the operand's axis. None if it is computed by the run.
    Permutation(Option<Axes>),
    /// Repeats elements along new or stretched axes.
    Broadcast,
    /// Slices, joins or rearranges the elements of some operands; the others say where.
    Move(Operands),
    Gather {
        table: usize,
        indices: usize,
    },
    /// Surrounds the data with zeros or with a given value.
    Pad,
    /// Takes operand 1 where operand 0 holds, and operand 2 elsewhere.
    Select,
    /// Reads nothing but its operands' shapes.
    Measure(Measure),

    /// The same numbers in another element type.
    Cast,
    /// The same real numbers, rounded to a quantized type. The operand may be quantized too.
    Quantize,
    Dequantize,
    /// Quantizes by the operand's own range. The results are the integers, their scale and their zero point.
    DynamicQuantize,
    /// Rounds floats as quantizing them would.
    FakeQuantize,

    Elementwise(Function),
    /// None for what the run computes, or what a region defines.
    Reduce(Option<Reduction>, Option<Axes>),
    /// The position of the greatest or the least element.
    ArgExtreme(Extreme),
    Softmax {
        log: bool,
    },
    /// Scales the data by statistics, stored or its own.
    Normalize,
    Pool(Pooling),
    Resize {
        nearest: bool,
    },
    Layer(Layer),

    /// Runs other graphs once; `control` says which, here and for the next two.
    Call,
    Branch,
    Loop,

    /// Computes nothing; others wait for it.
    Join,
    /// Like `Join`, but alive even if its inputs are dead.
    Trigger,
    /// Hands operand 0 to the result that the boolean operand 1 chooses. The other result is dead.
    Switch,
    /// The same, by an index.
    SwitchByIndex,
    /// Hands on the operand that is alive.
    Merge,
    /// Into a v1 loop, out of it, and on to its next iteration.
    Enter,
    Exit,
    NextIteration,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operands {
    One(usize),
    All,
    AllButFirst,
    AllButLast,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Measure {
    Shape,
    /// The sizes of the axes from the first to the second.
    Sizes(usize, usize),
    Size,
    Rank,
}

/// What gives each element of a result from the same element of the operands, after broadcasting.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Function {
    Unary(Unary),
    Binary(Binary),
    Compare(Comparison),
    /// Adds a vector along the axis of the channels.
    BiasAdd,
    Other,
}

/// A convolution or a matrix product. The "weights" need not be constant.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Layer {
    pub input: usize,
    pub weights: usize,
    /// Where the operator takes a bias. The node may leave it out.
    pub bias: Option<usize>,
    /// The axis of the result that numbers the channels.
    pub channel_axis: usize,
    /// The axis of the weights that numbers the result's channels.
    pub output_axis: usize,
    /// The axes of the weights that are summed over: the window's, and that of the input's channels.
    pub summed: Axes,
    /// The spatial axes of the weights.
    pub window: Axes,
    /// Each element of the input is spread over a window of the result, instead of the other way round.
    pub transposed: bool,
}

const MOST_AXES: usize = 15;

/// A short list of axes.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Axes {
    len: u8,
    axes: [u8; MOST_AXES],
}

impl Axes {
    /// None if there are too many.
    pub fn new(axes: impl IntoIterator<Item = usize>) -> Option<Axes> {
        let mut list = Axes::default();
        for axis in axes {
            *list.axes.get_mut(usize::from(list.len))? = axis.try_into().ok()?;
            list.len += 1;
        }
        Some(list)
    }

    /// For the tables of operators.
    pub const fn fixed(axes: &[u8]) -> Axes {
        let mut list = Axes { len: axes.len() as u8, axes: [0; MOST_AXES] };
        list.axes.split_at_mut(axes.len()).0.copy_from_slice(axes);
        list
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.axes[..usize::from(self.len)].iter().map(|&axis| usize::from(axis))
    }
}

impl fmt::Debug for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Operands {
    /// The positions, among `count` operands.
    pub fn among(self, count: usize) -> Range<usize> {
        match self {
            Operands::One(index) => index..index + 1,
            Operands::All => 0..count,
            Operands::AllButFirst => 1..count,
            Operands::AllButLast => 0..count.saturating_sub(1),
        }
    }
}

impl Role {
    pub const fn unary(function: Unary) -> Role {
        Role::Elementwise(Function::Unary(function))
    }

    pub const fn binary(function: Binary) -> Role {
        Role::Elementwise(Function::Binary(function))
    }

    /// The operands whose elements the results hold unchanged, if the node only moves elements.
    pub fn moved_operands(self) -> Option<Operands> {
        match self {
            Role::Copy => Some(Operands::All),
            Role::Reshape | Role::Permutation(_) | Role::Broadcast => Some(Operands::One(0)),
            Role::Gather { table, .. } => Some(Operands::One(table)),
            Role::Move(operands) => Some(operands),
            _ => None,
        }
    }
}

impl Layer {
    /// The usual convolution: input, weights `[spatial.., inputs, outputs]`, and no bias.
    pub fn outputs_last(rank: usize, channel_axis: usize) -> Option<Layer> {
        let output_axis = rank.checked_sub(1)?;
        Some(Layer {
            input: 0,
            weights: 1,
            bias: None,
            channel_axis,
            output_axis,
            summed: Axes::new(0..output_axis)?,
            window: Axes::new(0..output_axis.checked_sub(1)?)?,
            transposed: false,
        })
    }

    /// The product of operand 0 and the matrices in operand 1, which has `rank` axes. The result has `result_rank`.
    pub fn matrices(rank: usize, outputs_first: bool, result_rank: usize) -> Option<Layer> {
        let rows = rank.checked_sub(2)?;
        let columns = rows + 1;
        Some(Layer {
            input: 0,
            weights: 1,
            bias: None,
            channel_axis: result_rank.checked_sub(1)?,
            output_axis: if outputs_first { rows } else { columns },
            summed: Axes::new([if outputs_first { columns } else { rows }])?,
            window: Axes::default(),
            transposed: false,
        })
    }

    /// The multiply-adds of `node`, for a batch of one where its size is open. None if another size is unknown.
    pub fn multiply_adds(&self, model: &Model, node: NodeId) -> Option<u64> {
        let node = &model[node];
        let operand = |index: usize| model[(*node.inputs.get(index)?)?].ty.shape.dims();
        let weights = operand(self.weights)?;
        let mut axes: Vec<usize> = self.summed.iter().collect();
        let mut elements = model[*node.outputs.first()?].ty.shape.dims();
        if self.transposed {
            axes = self.window.iter().chain([self.output_axis]).collect();
            elements = operand(self.input);
        }
        let elements = elements?.strip_prefix(&[None]).or(elements)?;
        let each = axes.into_iter().map(|axis| *weights.get(axis)?);
        elements.iter().copied().chain(each).try_fold(1u64, |count, size: Dim| count.checked_mul(size? as u64))
    }
}

/// The role of `node`, if its operator has one.
pub fn role(model: &Model, node: NodeId) -> Option<Role> {
    ops::definition(model, node)?.role_at(&Site::declared(model, node))
}

/// The operands of `node` that are present and are no scales or zero points, each with its position.
pub fn data_operands(model: &Model, node: NodeId) -> impl Iterator<Item = (usize, ValueId)> {
    let op = ops::definition(model, node);
    let present = model[node].inputs.iter().enumerate().filter_map(|(position, &value)| Some((position, value?)));
    present.filter(move |&(position, _)| op.is_none_or(|op| !(op.is_scale)(position)))
}
