//! Operators that rearrange elements by their positions alone.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::operands::{axis_of, integer_list, many, mirror_mode, scalar, size_list, with_slice};
use crate::runtime::ops::tf::shapes::{channel_axis, with_axis};
use crate::runtime::ops::views::permutation_input;
use crate::runtime::role::Operands;
use crate::runtime::shape::{
    Dim, Inferred, Site, axis, contradiction, known, plus, product, ranked, same, single, times, unchanged,
};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use smallvec::smallvec;
use tensorscope_core::tensor::Shape;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::slice::span;
use tensorscope_kernels::array::{self, Padding};
use tensorscope_kernels::math::{self, Unary};

pub const OPS: OpTable = &[
    Op::new("Transpose", |call| one(transposed(call)?))
        .shape(transpose_shape)
        .role(Role::Permutation(None))
        .view(permutation_input),
    Op::new("ConjugateTranspose", conjugate_transpose).shape(transpose_shape),
    Op::new("Reverse", reverse_by_flags).shape(unchanged).role(Role::Move(Operands::One(0))),
    Op::new("ReverseV2", reverse).shape(unchanged).role(Role::Move(Operands::One(0))),
    Op::new("ReverseSequence", reverse_sequence).shape(unchanged).role(Role::Move(Operands::One(0))),
    Op::new("Roll", roll).shape(unchanged).role(Role::Move(Operands::One(0))),
    Op::new("Tile", |call| one(array::tile(call.input(0)?, &size_list(call.input(1)?)?)?))
        .shape(tile_shape)
        .role(Role::Move(Operands::One(0))),
    Op::new("Slice", slice).shape(slice_shape).role(Role::Move(Operands::One(0))),
    Op::new("StridedSlice", |call| one(with_slice(call, &|slice| array::strided_slice(call.input(0)?, slice))?))
        .shape(strided_slice_shape)
        .role(Role::Move(Operands::One(0))),
    Op::new("StridedSliceGrad", strided_slice_grad).shape(|site| ranked(site.sizes(0)?)),
    Op::new("TensorStridedSliceUpdate", |call| {
        one(with_slice(call, &|slice| array::assign_strided_slice(call.input(0)?, slice, call.input(4)?))?)
    })
    .shape(unchanged),
    Op::new("Concat", |call| concat(&call.inputs_from(1)?, call.input(0)?))
        .shape(|site| concat_shape(site, 1..site.input_count(), 0))
        .role(Role::Move(Operands::AllButFirst)),
    Op::new("ConcatV2", |call| {
        let inputs = call.inputs_from(0)?;
        let (axis, parts) = inputs.split_last().context("the axis is missing")?;
        concat(parts, axis)
    })
    .shape(concat_v2_shape)
    .role(Role::Move(Operands::AllButLast)),
    Op::new("ParallelConcat", |call| one(array::concat(&call.inputs_from(0)?, 0)?))
        .shape(|site| single(site.attr("shape")?)),
    Op::new("Pack", pack).shape(pack_shape).role(Role::Move(Operands::All)),
    Op::new("Unpack", unpack).shape(unpack_shape).role(Role::Move(Operands::One(0))),
    Op::new("Split", split).shape(split_shape).role(Role::Move(Operands::One(1))),
    Op::new("SplitV", split_by_sizes).shape(split_by_sizes_shape).role(Role::Move(Operands::One(0))),
    Op::new("Pad", pad).shape(pad_shape).role(Role::Pad),
    Op::new("PadV2", pad).shape(pad_shape).role(Role::Pad),
    Op::new("MirrorPad", mirror_pad).shape(pad_shape).role(Role::Move(Operands::One(0))),
    Op::new("SpaceToDepth", |call| in_data_format(call, array::space_to_depth))
        .shape(|site| depth_blocks_shape(site, true))
        .role(Role::Move(Operands::One(0))),
    Op::new("DepthToSpace", |call| in_data_format(call, array::depth_to_space))
        .shape(|site| depth_blocks_shape(site, false))
        .role(Role::Move(Operands::One(0))),
    Op::new("SpaceToBatch", |call| square_blocks(call, array::space_to_batch)).shape(space_to_batch_shape),
    Op::new("BatchToSpace", |call| square_blocks(call, array::batch_to_space))
        .shape(batch_to_space_shape)
        .role(Role::Move(Operands::One(0))),
    Op::new("SpaceToBatchND", |call| blocks(call, array::space_to_batch))
        .shape(|site| batch_blocks_shape(site, site.sizes(1)?, site.sizes(2)?, true)),
    Op::new("BatchToSpaceND", |call| blocks(call, array::batch_to_space))
        .shape(|site| batch_blocks_shape(site, site.sizes(1)?, site.sizes(2)?, false))
        .role(Role::Move(Operands::One(0))),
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
        // An axis may be named twice. Subtracting the size first keeps the sum from overflowing.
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
    let input = call.input(0)?;
    let count = call.attr_or("num", call.output_count())?;
    let axis = array::axis(call.attr_or("axis", 0)?, input.rank())?;
    ensure!(input.shape()[axis] == count, "the axis {axis} of {} does not have {count} slices", input.summary());
    many(array::unstack(input, axis)?)
}

fn split(call: &mut Call) -> Result<Outputs> {
    let [axis, input] = call.inputs()?;
    many(array::split_evenly(input, axis_of(input, axis)?, call.attr_or("num_split", call.output_count())?)?)
}

fn split_by_sizes(call: &mut Call) -> Result<Outputs> {
    let [input, sizes, axis] = call.inputs()?;
    let count = call.attr_or("num_split", call.output_count())?;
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
    let input = call.input(0)?;
    let block = call.attr("block_size")?;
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

fn transpose_shape(site: &Site) -> Inferred {
    let order = site.partial_ints(1)?;
    let dims = site.dims_of_rank(0, order.len())?;
    let size = |from: Option<i64>| from.map_or(Ok(None), |from| Ok(dims[axis(from, dims.len())?]));
    ranked(order.into_iter().map(size).collect::<Inferred<Vec<_>>>()?)
}

fn tile_shape(site: &Site) -> Inferred {
    let multiples = site.sizes(1)?;
    ranked(
        site.dims_of_rank(0, multiples.len())?.into_iter().zip(multiples).map(|(dim, multiple)| times(dim, multiple)),
    )
}

fn slice_shape(site: &Site) -> Inferred {
    let starts = site.sizes(1)?;
    let sizes = site.partial_ints(2)?;
    let dims = site.dims_of_rank(0, sizes.len())?;
    let size = |(axis, size): (usize, Option<i64>)| match size? {
        -1 => dims[axis]?.checked_sub((*starts.get(axis)?)?),
        size => size.try_into().ok(),
    };
    ranked(sizes.into_iter().enumerate().map(size))
}

fn strided_slice_shape(site: &Site) -> Inferred {
    let begins = site.partial_ints(1)?;
    let ends = site.partial_ints(2)?;
    let strides = site.partial_ints(3)?;
    let mask = |key| site.attr_or(key, 0i64);
    let begin_mask = mask("begin_mask")?;
    let end_mask = mask("end_mask")?;
    let ellipsis_mask = mask("ellipsis_mask")?;
    let new_axis_mask = mask("new_axis_mask")?;
    let shrink_mask = mask("shrink_axis_mask")?;
    let has = |mask: i64, entry: usize| entry < 64 && (mask >> entry) & 1 == 1;
    let indexed = (0..begins.len()).filter(|&entry| !has(ellipsis_mask | new_axis_mask, entry)).count();
    let spanned = known(site.dims(0)?.len().checked_sub(indexed))?;

    let mut dims = site.dims(0)?.iter().copied();
    let mut result = Vec::new();
    for (entry, ((begin, end), stride)) in begins.into_iter().zip(ends).zip(strides).enumerate() {
        if has(ellipsis_mask, entry) {
            result.extend(dims.by_ref().take(spanned));
        } else if has(new_axis_mask, entry) {
            result.push(Some(1));
        } else if has(shrink_mask, entry) {
            known(dims.next())?;
        } else {
            let dim = known(dims.next())?;
            // A masked bound is known to be absent.
            let bound = |mask, given: Option<i64>| if has(mask, entry) { Some(None) } else { given.map(Some) };
            let sliced = |size| span(size, bound(begin_mask, begin)?, bound(end_mask, end)?, stride?);
            result.push(dim.and_then(sliced).map(|(_, length)| length));
        }
    }
    ranked(result.into_iter().chain(dims))
}

fn concat_shape(site: &Site, parts: std::ops::Range<usize>, axis_input: usize) -> Inferred {
    let rank = known(parts.clone().find_map(|part| site.shape(part).ok()?.rank()))?;
    let Ok(joined) = site.int(axis_input) else { return ranked(vec![None; rank]) };
    if rank == 0 {
        return known(None);
    }
    let joined = axis(joined, rank)?;
    let mut dims = vec![None; rank];
    dims[joined] = Some(0);
    for part in parts {
        for (axis, size) in site.dims_of_rank(part, rank)?.into_iter().enumerate() {
            dims[axis] =
                if axis == joined { plus(dims[axis], size) } else { same(dims[axis], size, "the parts' sizes")? };
        }
    }
    ranked(dims)
}

fn concat_v2_shape(site: &Site) -> Inferred {
    concat_shape(site, 0..known(site.input_count().checked_sub(1))?, site.input_count() - 1)
}

fn pack_shape(site: &Site) -> Inferred {
    with_axis(known(site.common_shape(0)?.dims())?, site.attr_or("axis", 0)?, Some(site.input_count()))
}

fn unpack_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let removed = dims.remove(axis(site.attr_or("axis", 0)?, dims.len())?);
    same(removed, Some(site.output_count()), "the axis's size and the number of results")?;
    site.all(Shape::ranked(dims))
}

fn split_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(1)?.to_vec();
    let axis = axis(site.int(0)?, dims.len())?;
    let parts = site.output_count().max(1);
    if let Some(size) = dims[axis].filter(|size| size % parts != 0) {
        return contradiction(format!("{size} does not split into {parts} equal parts"));
    }
    dims[axis] = dims[axis].map(|size| size / parts);
    site.all(Shape::ranked(dims))
}

fn split_by_sizes_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let sizes = site.sizes(1)?;
    let axis = axis(site.int(2)?, dims.len())?;
    let taken = sizes.iter().filter(|size| size.is_some()).copied().fold(Some(0), plus);
    let is_only_open = sizes.iter().filter(|size| size.is_none()).count() == 1;
    let rest = match dims[axis].zip(taken) {
        Some((whole, taken)) if is_only_open => whole.checked_sub(taken),
        _ => None,
    };
    let part = |size: Dim| {
        Shape::ranked(dims.iter().enumerate().map(|(index, &dim)| if index == axis { size.or(rest) } else { dim }))
    };
    Ok(sizes.into_iter().map(part).collect())
}

fn pad_shape(site: &Site) -> Inferred {
    let paddings = site.sizes(1)?;
    let dims = site.dims_of_rank(0, paddings.len() / 2)?;
    ranked(dims.into_iter().zip(paddings.chunks_exact(2)).map(|(dim, pair)| plus(dim, plus(pair[0], pair[1]))))
}

fn depth_blocks_shape(site: &Site, to_depth: bool) -> Inferred {
    let channels = channel_axis(site, 4)?;
    let block = site.attr::<usize>("block_size")?;
    let mut dims = site.dims_of_rank(0, 4)?;
    for (axis, dim) in dims.iter_mut().enumerate().skip(1) {
        let factor = if axis == channels { block.checked_mul(block) } else { Some(block) };
        let grows = (axis == channels) == to_depth;
        *dim = if grows {
            times(*dim, factor)
        } else {
            dim.zip(factor).and_then(|(size, factor)| size.checked_div(factor))
        };
    }
    ranked(dims)
}

fn space_to_batch_shape(site: &Site) -> Inferred {
    batch_blocks_shape(site, vec![Some(site.attr("block_size")?); 2], site.sizes(1)?, true)
}

fn batch_to_space_shape(site: &Site) -> Inferred {
    batch_blocks_shape(site, vec![Some(site.attr("block_size")?); 2], site.sizes(1)?, false)
}

fn batch_blocks_shape(site: &Site, blocks: Vec<Dim>, margins: Vec<Dim>, to_batch: bool) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let (batch, spatial) = known(dims.split_first_mut())?;
    *batch = if to_batch {
        times(*batch, product(&blocks))
    } else {
        batch.zip(product(&blocks)).and_then(|(a, b)| a.checked_div(b))
    };
    for ((dim, block), pair) in spatial.iter_mut().zip(blocks).zip(margins.chunks_exact(2)) {
        let margin = plus(pair[0], pair[1]);
        *dim = if to_batch {
            plus(*dim, margin).zip(block).and_then(|(padded, block)| padded.checked_div(block))
        } else {
            times(*dim, block).zip(margin).and_then(|(whole, margin)| whole.checked_sub(margin))
        };
    }
    Ok(smallvec![Shape::ranked(dims)])
}
