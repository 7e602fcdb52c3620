//! Operators that rearrange elements by their positions alone.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::operands::{axis_of, integer_list, many, mirror_mode, scalar, size_list, with_slice};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::tensor::Tensor;
use tensorscope_kernels::array::{self, Padding};
use tensorscope_kernels::math::{self, Unary};

pub const OPS: OpTable = &[
    ("Transpose", |call| one(transposed(call)?)),
    ("ConjugateTranspose", conjugate_transpose),
    ("Reverse", reverse_by_flags),
    ("ReverseV2", reverse),
    ("ReverseSequence", reverse_sequence),
    ("Roll", roll),
    ("Tile", |call| one(array::tile(call.input(0)?, &size_list(call.input(1)?)?)?)),
    ("Slice", slice),
    ("StridedSlice", |call| one(with_slice(call, &|slice| array::strided_slice(call.input(0)?, slice))?)),
    ("StridedSliceGrad", strided_slice_grad),
    ("TensorStridedSliceUpdate", |call| {
        one(with_slice(call, &|slice| array::assign_strided_slice(call.input(0)?, slice, call.input(4)?))?)
    }),
    ("Concat", |call| concat(&call.inputs_from(1)?, call.input(0)?)),
    ("ConcatV2", |call| {
        let inputs = call.inputs_from(0)?;
        let (axis, parts) = inputs.split_last().context("the axis is missing")?;
        concat(parts, axis)
    }),
    ("ParallelConcat", |call| one(array::concat(&call.inputs_from(0)?, 0)?)),
    ("Pack", pack),
    ("Unpack", unpack),
    ("Split", split),
    ("SplitV", split_by_sizes),
    ("Pad", pad),
    ("PadV2", pad),
    ("MirrorPad", mirror_pad),
    ("SpaceToDepth", |call| in_data_format(call, array::space_to_depth)),
    ("DepthToSpace", |call| in_data_format(call, array::depth_to_space)),
    ("SpaceToBatch", |call| square_blocks(call, array::space_to_batch)),
    ("BatchToSpace", |call| square_blocks(call, array::batch_to_space)),
    ("SpaceToBatchND", |call| blocks(call, array::space_to_batch)),
    ("BatchToSpaceND", |call| blocks(call, array::batch_to_space)),
];

fn transposed(call: &Call) -> Result<Tensor> {
    let [input, permutation] = call.inputs()?;
    array::transpose(input, &array::axes(&integer_list(permutation)?, input.rank())?)
}

fn conjugate_transpose(call: &mut Call) -> Result<Outputs> {
    let result = transposed(call)?;
    one(if result.dtype().is_complex() { math::unary(Unary::Conj, &result)? } else { result })
}

fn reverse(call: &mut Call) -> Result<Outputs> {
    let [input, axes] = call.inputs()?;
    one(array::reverse(input, &array::axes(&integer_list(axes)?, input.rank())?)?)
}

fn reverse_by_flags(call: &mut Call) -> Result<Outputs> {
    let [input, flags] = call.inputs()?;
    ensure!(flags.shape() == [input.rank()], "the flags {} do not suit {}", flags.summary(), input.summary());
    let flags = flags.elements::<u8>()?;
    one(array::reverse(input, &(0..flags.len()).filter(|&axis| flags[axis] != 0).collect::<Vec<_>>())?)
}

fn reverse_sequence(call: &mut Call) -> Result<Outputs> {
    let [input, lengths] = call.inputs()?;
    one(array::reverse_sequence(input, &size_list(lengths)?, call.attr("seq_dim")?, call.attr_or("batch_dim", 0)?)?)
}

fn roll(call: &mut Call) -> Result<Outputs> {
    let [input, shifts, axes] = call.inputs()?;
    ensure!(shifts.shape() == axes.shape(), "the shifts {} do not suit the axes {}", shifts.summary(), axes.summary());
    let mut totals = vec![0; input.rank()];
    for (shift, axis) in integer_list(shifts)?.into_iter().zip(array::axes(&axes.integers()?, input.rank())?) {
        let size = input.shape()[axis].max(1) as i64;
        totals[axis] = (totals[axis] - size + shift.rem_euclid(size)).rem_euclid(size);
    }
    one(array::roll(input, &totals)?)
}

fn slice(call: &mut Call) -> Result<Outputs> {
    let [input, begin, sizes] = call.inputs()?;
    one(array::slice_signed(input, &integer_list(begin)?, &integer_list(sizes)?)?)
}

fn strided_slice_grad(call: &mut Call) -> Result<Outputs> {
    let gradient = call.input(4)?;
    let zeros = Tensor::zeros(gradient.dtype(), &size_list(call.input(0)?)?)?;
    one(with_slice(call, &|slice| array::assign_strided_slice(&zeros, slice, gradient))?)
}

fn concat(parts: &[&Tensor], axis: &Tensor) -> Result<Outputs> {
    one(array::concat(parts, axis_of(parts.first().context("there is nothing to concatenate")?, axis)?)?)
}

fn pack(call: &mut Call) -> Result<Outputs> {
    let axis = array::axis(call.attr_or("axis", 0)?, call.input(0)?.rank() + 1)?;
    one(array::stack(&call.inputs_from(0)?, axis)?)
}

fn unpack(call: &mut Call) -> Result<Outputs> {
    let (input, count) = (call.input(0)?, call.attr_or("num", call.output_count())?);
    let axis = array::axis(call.attr_or("axis", 0)?, input.rank())?;
    ensure!(input.shape()[axis] == count, "the axis {axis} of {} does not have {count} slices", input.summary());
    many(array::unstack(input, axis)?)
}

fn split(call: &mut Call) -> Result<Outputs> {
    let [axis, input] = call.inputs()?;
    many(array::split_evenly(input, axis_of(input, axis)?, call.attr_or("num_split", call.output_count())?)?)
}

fn split_by_sizes(call: &mut Call) -> Result<Outputs> {
    let ([input, sizes, axis], count) = (call.inputs()?, call.attr_or("num_split", call.output_count())?);
    ensure!(sizes.len() == count, "there are {} sizes for {count} parts", sizes.len());
    many(array::split_sizes(input, axis_of(input, axis)?, &integer_list(sizes)?)?)
}

fn pad(call: &mut Call) -> Result<Outputs> {
    let [input, paddings] = call.inputs()?;
    let paddings: Vec<Padding> = array::padding_pairs(paddings)?.into_iter().map(Padding::from).collect();
    one(array::pad(input, call.optional_input(2).map(scalar).transpose()?, &paddings)?)
}

fn mirror_pad(call: &mut Call) -> Result<Outputs> {
    one(array::mirror_pad(call.input(0)?, &array::padding_pairs(call.input(1)?)?, mirror_mode(call)?)?)
}

fn in_data_format(call: &Call, kernel: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Outputs> {
    let (input, block) = (call.input(0)?, call.attr("block_size")?);
    one(match call.attr_or("data_format", "NHWC")? {
        "NHWC" => kernel(input, block)?,
        "NCHW" => array::transpose(&kernel(&array::transpose(input, &[0, 2, 3, 1])?, block)?, &[0, 3, 1, 2])?,
        other => bail!("the data format {other:?} is not supported"),
    })
}

type BlockKernel = fn(&Tensor, &[usize], &[[usize; 2]]) -> Result<Tensor>;

fn square_blocks(call: &Call, kernel: BlockKernel) -> Result<Outputs> {
    let [input, edges] = call.inputs()?;
    input.dims::<4>()?;
    one(kernel(input, &[call.attr("block_size")?; 2], &array::padding_pairs(edges)?)?)
}

fn blocks(call: &Call, kernel: BlockKernel) -> Result<Outputs> {
    let [input, blocks, edges] = call.inputs()?;
    one(kernel(input, &size_list(blocks)?, &array::padding_pairs(edges)?)?)
}
