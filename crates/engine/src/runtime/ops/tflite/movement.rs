//! Operators that make, move and select elements without computing.

use anyhow::{Context, Result, bail, ensure};

use super::operands::{activation, axis_input, index_dtype, input_affine, is_quantized, output_affine, size_input};
use crate::runtime::ops::stablehlo::dynamic_update_slice;
use crate::runtime::ops::views::permutation_input;
use crate::runtime::role::{Measure, Operands};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use tensorscope_core::tensor::{DType, Dims, Tensor};
use tensorscope_kernels::array::{self, Band, Mirror, Padding, StridedSlice};
use tensorscope_kernels::math::Binary;
use tensorscope_kernels::quantized::Table;
use tensorscope_kernels::recurrent::Activation;

const MAIN_DIAGONAL: Band = Band { lowest: 0, highest: 0, upper_aligned_right: false, lower_aligned_right: false };

pub const OPS: OpTable = &[
    Op::new("BATCH_TO_SPACE_ND", batch_to_space).role(Role::Move(Operands::One(0))),
    Op::new("BROADCAST_ARGS", broadcast_args),
    Op::new("BROADCAST_TO", |call| one(array::broadcast_to(call.input(0)?, &call.input(1)?.sizes()?)?))
        .role(Role::Broadcast),
    Op::new("CONCATENATION", concatenation).role(Role::Move(Operands::All)),
    Op::new("DEPTH_TO_SPACE", |call| one(array::depth_to_space(call.input(0)?, call.attr("block_size")?)?))
        .role(Role::Move(Operands::One(0))),
    Op::new("DILATE", dilate),
    Op::new("DYNAMIC_UPDATE_SLICE", dynamic_update_slice).role(Role::Move(Operands::AllButLast)),
    Op::new("EXPAND_DIMS", |call| one(array::expand_dims(call.input(0)?, call.input(1)?.item()?)?)).role(Role::Reshape),
    Op::new("FILL", |call| one(array::fill(call.input(1)?, &call.input(0)?.sizes()?)?)),
    Op::new("GATHER", gather).role(Role::Gather { table: 0, indices: 1 }),
    Op::new("GATHER_ND", |call| one(array::gather_nd(call.input(0)?, call.input(1)?)?))
        .role(Role::Gather { table: 0, indices: 1 }),
    Op::new("MATRIX_DIAG", |call| one(array::matrix_diag(call.input(0)?, MAIN_DIAGONAL, [None; 2], None)?)),
    Op::new("MATRIX_SET_DIAG", |call| one(array::matrix_set_diag(call.input(0)?, call.input(1)?, MAIN_DIAGONAL)?)),
    Op::new("MIRROR_PAD", mirror_pad).role(Role::Move(Operands::One(0))),
    Op::new("ONE_HOT", one_hot),
    Op::new("PACK", pack).role(Role::Move(Operands::All)),
    Op::new("PAD", pad).role(Role::Pad),
    Op::new("PADV2", pad).role(Role::Pad),
    Op::new("PSEUDO_INPUT", |call| one(call.input(0)?.clone())).role(Role::Copy),
    Op::new("RANGE", |call| one(array::range(call.input(0)?, call.input(1)?, call.input(2)?)?)),
    Op::new("RANK", |call| one(array::index_tensor(&[call.input(0)?.rank()], &[], index_dtype(call, 0))?))
        .role(Role::Measure(Measure::Rank)),
    Op::new("RESHAPE", reshape).role(Role::Reshape),
    Op::new("REVERSE_SEQUENCE", reverse_sequence).role(Role::Move(Operands::One(0))),
    Op::new("REVERSE_V2", |call| one(array::reverse(call.input(0)?, &listed_axes(call)?)?))
        .role(Role::Move(Operands::One(0))),
    Op::new("SCATTER_ND", scatter_nd),
    Op::new("SELECT", select).role(Role::Select),
    Op::new("SELECT_V2", |call| one(array::select(call.input(0)?, call.input(1)?, call.input(2)?)?)).role(Role::Select),
    Op::new("SHAPE", |call| shape_tensor(call, call.input(0)?.shape())).role(Role::Measure(Measure::Shape)),
    Op::new("SLICE", |call| {
        one(array::slice_signed(call.input(0)?, &call.input(1)?.integers()?, &call.input(2)?.integers()?)?)
    })
    .role(Role::Move(Operands::One(0))),
    Op::new("SPACE_TO_BATCH_ND", space_to_batch),
    Op::new("SPACE_TO_DEPTH", |call| one(array::space_to_depth(call.input(0)?, call.attr("block_size")?)?))
        .role(Role::Move(Operands::One(0))),
    Op::new("SPARSE_TO_DENSE", sparse_to_dense),
    Op::new("SPLIT", split).role(Role::Move(Operands::One(1))),
    Op::new("SPLIT_V", split_v).role(Role::Move(Operands::One(0))),
    Op::new("SQUEEZE", |call| one(array::squeeze(call.input(0)?, &call.attr_or("squeeze_dims", Vec::new())?)?))
        .role(Role::Reshape),
    Op::new("STRIDED_SLICE", strided_slice).role(Role::Move(Operands::One(0))),
    Op::new("TILE", |call| one(array::tile(call.input(0)?, &call.input(1)?.sizes()?)?))
        .role(Role::Move(Operands::One(0))),
    Op::new("TRANSPOSE", |call| one(array::transpose(call.input(0)?, &listed_axes(call)?)?))
        .role(Role::Permutation(None))
        .view(permutation_input),
    Op::new("UNPACK", unpack).role(Role::Move(Operands::One(0))),
    Op::new("WHERE", |call| one(array::nonzero(call.input(0)?)?.cast(call.output_dtype(0).unwrap_or(DType::I64))?)),
    Op::new("ZEROS_LIKE", |call| one(Tensor::zeros(call.input(0)?.dtype(), call.input(0)?.shape())?)),
];

/// The axes of the first input that the second lists.
fn listed_axes(call: &Call) -> Result<Vec<usize>> {
    array::axes(&call.input(1)?.integers()?, call.input(0)?.rank())
}

fn shape_tensor(call: &Call, shape: &[usize]) -> Result<Outputs> {
    one(array::index_tensor(shape, &[shape.len()], index_dtype(call, 0))?)
}

fn broadcast_args(call: &mut Call) -> Result<Outputs> {
    shape_tensor(call, &array::broadcast_shapes(&call.input(0)?.sizes()?, &call.input(1)?.sizes()?)?)
}

fn reshape(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let listed = call.optional_attr::<Vec<i64>>("new_shape")?;
    let sizes = match (call.optional_input(1), listed) {
        (Some(sizes), listed) if sizes.rank() == 1 || listed.is_none() => sizes.integers()?.into_owned(),
        // Old converters wrote the shape of a scalar so.
        (_, Some(sizes)) if sizes == [0] && input.len() == 1 => Vec::new(),
        (_, sizes) => sizes.unwrap_or_default(),
    };
    one(array::reshape(input, &sizes)?)
}

/// The input at `index` in the output's scale.
fn in_output_scale(call: &Call, index: usize) -> Result<Tensor> {
    let input = call.input(index)?;
    if !is_quantized(call, index) || call.input_quantization(index) == call.output_quantization(0) {
        return Ok(input.clone());
    }
    let from = input_affine(call, index)?;
    let to = output_affine(call)?;
    let factor = from.scale * (1.0 / to.scale);
    let offset = -from.zero_point as f32 * factor;
    Table::new(from.dtype, to.dtype, &|stored| to.store((stored as f32 * factor + offset).round() as i32))?.apply(input)
}

fn concatenation(call: &mut Call) -> Result<Outputs> {
    let axis = array::axis(call.attr_or("axis", 0)?, call.input(0)?.rank().max(1))?;
    let inputs = (0..call.input_count()).map(|index| match in_output_scale(call, index)? {
        scalar if scalar.rank() == 0 => scalar.reshaped(&[1]),
        input => Ok(input),
    });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let activation = activation(call)?;
    ensure!(
        activation == Activation::Identity || !is_quantized(call, 0),
        "an activation cannot be fused into this operator"
    );
    one(activation.apply(array::concat(&inputs.iter().collect::<Vec<_>>(), axis)?)?)
}

fn pack(call: &mut Call) -> Result<Outputs> {
    one(array::stack(&call.inputs_from(0)?, array::axis(call.attr_or("axis", 0)?, call.input(0)?.rank() + 1)?)?)
}

/// Checks the number of parts before they are made, since an empty tensor may claim any.
fn expect_outputs(call: &Call, parts: usize) -> Result<()> {
    ensure!(parts == call.output_count(), "there are {parts} parts for {} outputs", call.output_count());
    Ok(())
}

fn unpack(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = array::axis(call.attr_or("axis", 0)?, input.rank())?;
    expect_outputs(call, input.shape()[axis])?;
    Ok(array::unstack(input, axis)?.into())
}

fn split(call: &mut Call) -> Result<Outputs> {
    let input = call.input(1)?;
    let parts = call.attr("num_splits")?;
    expect_outputs(call, parts)?;
    Ok(array::split_evenly(input, axis_input(call, 0, input)?, parts)?.into())
}

fn split_v(call: &mut Call) -> Result<Outputs> {
    let [input, sizes] = call.inputs()?;
    expect_outputs(call, sizes.len())?;
    Ok(array::split_sizes(input, axis_input(call, 2, input)?, &sizes.integers()?)?.into())
}

fn strided_slice(call: &mut Call) -> Result<Outputs> {
    let [input, begin, end, strides] = call.inputs()?;
    let begin = begin.integers()?;
    let mut end = end.integers()?.into_owned();
    if call.attr_or("offset", false)? {
        for (end, &begin) in end.iter_mut().zip(&*begin) {
            *end = end.saturating_add(begin);
        }
    }
    let mask = |key: &str| call.attr_or(key, 0i64);
    let slice = StridedSlice {
        begin: &begin,
        end: &end,
        strides: &strides.integers()?,
        begin_mask: mask("begin_mask")?,
        end_mask: mask("end_mask")?,
        ellipsis_mask: mask("ellipsis_mask")?,
        new_axis_mask: mask("new_axis_mask")?,
        shrink_axis_mask: mask("shrink_axis_mask")?,
    };
    one(array::strided_slice(input, &slice)?)
}

/// Pads with `value`, or with what stands for zero in the output.
fn pad_with(call: &Call, value: Option<&Tensor>, pairs: &[[usize; 2]]) -> Result<Tensor> {
    let input = call.input(0)?;
    let zero = if value.is_none() && is_quantized(call, 0) {
        Some(Tensor::scalar(output_affine(call)?.zero_point).cast(input.dtype())?)
    } else {
        None
    };
    let paddings = pairs.iter().map(|&[low, high]| Padding { low: low as i64, high: high as i64, interior: 0 });
    array::pad(input, value.or(zero.as_ref()), &paddings.collect::<Vec<_>>())
}

fn pad(call: &mut Call) -> Result<Outputs> {
    one(pad_with(call, call.optional_input(2), &array::padding_pairs(call.input(1)?)?)?)
}

fn mirror_pad(call: &mut Call) -> Result<Outputs> {
    let mode = match call.attr("mode")? {
        "REFLECT" => Mirror::Reflect,
        "SYMMETRIC" => Mirror::Symmetric,
        other => bail!("the mode {other} is neither REFLECT nor SYMMETRIC"),
    };
    one(array::mirror_pad(call.input(0)?, &array::padding_pairs(call.input(1)?)?, mode)?)
}

fn dilate(call: &mut Call) -> Result<Outputs> {
    let [input, dilations, value] = call.inputs()?;
    let mut paddings = Vec::new();
    for dilation in dilations.sizes()? {
        paddings.push(Padding { low: 0, high: 0, interior: dilation.checked_sub(1).context("a dilation is zero")? });
    }
    one(array::pad(input, Some(value), &paddings)?)
}

fn space_to_batch(call: &mut Call) -> Result<Outputs> {
    let [input, blocks, paddings] = call.inputs()?;
    let spatial = array::padding_pairs(paddings)?;
    let mut pairs = [&[[0; 2]], &spatial[..]].concat();
    pairs.resize(pairs.len().max(input.rank()), [0; 2]);
    one(array::space_to_batch(&pad_with(call, None, &pairs)?, &blocks.sizes()?, &vec![[0; 2]; spatial.len()])?)
}

fn batch_to_space(call: &mut Call) -> Result<Outputs> {
    let [input, blocks, crops] = call.inputs()?;
    one(array::batch_to_space(input, &blocks.sizes()?, &array::padding_pairs(crops)?)?)
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let [input, indices] = call.inputs()?;
    let batch_dims = match call.attr_or("batch_dims", 0i64)? {
        negative @ ..0 => array::axis(negative, indices.rank())?,
        count => count as usize,
    };
    one(array::gather(input, indices, array::axis(call.attr_or("axis", 0)?, input.rank())?, batch_dims)?)
}

fn scatter_nd(call: &mut Call) -> Result<Outputs> {
    let [indices, updates, shape] = call.inputs()?;
    let combine = if updates.dtype() == DType::Bool { Binary::Or } else { Binary::Add };
    one(array::scatter_nd(&Tensor::zeros(updates.dtype(), &shape.sizes()?)?, indices, updates, Some(combine))?)
}

fn sparse_to_dense(call: &mut Call) -> Result<Outputs> {
    let [indices, shape, values, default] = call.inputs()?;
    one(array::sparse_to_dense(indices, &shape.sizes()?, values, default, false)?)
}

/// A vector of conditions picks whole slices along the first axis.
fn select(call: &mut Call) -> Result<Outputs> {
    let [condition, on_true, on_false] = call.inputs()?;
    let mut shape = Dims::from_slice(condition.shape());
    if condition.rank() == 1 {
        shape.resize(on_true.rank().max(1), 1);
    }
    one(array::select(&condition.reshaped(&shape)?, on_true, on_false)?)
}

fn one_hot(call: &mut Call) -> Result<Outputs> {
    let [indices, _, on, off] = call.inputs()?;
    let axis = array::axis(call.attr_or("axis", -1)?, indices.rank() + 1)?;
    one(array::one_hot(indices, size_input(call, 1)?, &on.reshaped(&[])?, &off.reshaped(&[])?, axis)?)
}

fn reverse_sequence(call: &mut Call) -> Result<Outputs> {
    let [input, lengths] = call.inputs()?;
    one(array::reverse_sequence(input, &lengths.sizes()?, call.attr("seq_dim")?, call.attr_or("batch_dim", 0)?)?)
}
