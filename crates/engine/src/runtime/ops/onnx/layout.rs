//! Transposing, repeating, joining and splitting.

pub const OPS: OpTable = &[
    Op::new("Concat", concat).role(Role::Move(Operands::All)).shape(concat_shape),
    Op::new("DepthToSpace", depth_to_space).role(MOVE).shape(depth_to_space_shape),
    Op::new("Expand", expand)
        .role(Role::Broadcast)
        .shape(|site| ranked(shape::broadcast(site.dims(0)?, &site.sizes(1)?)?)),
    Op::new("ReverseSequence", reverse_sequence).role(MOVE).shape(unchanged),
    Op::new("SpaceToDepth", space_to_depth).role(MOVE).shape(space_to_depth_shape),
    Op::new("Split", split).role(MOVE).shape(split_shape),
    Op::new("Tile", |call| one(array::tile(call.input(0)?, &call.input(1)?.sizes()?)?)).role(MOVE).shape(tile_shape),
    Op::new("Transpose", transpose).role(Role::Permutation(None)).view(permutation).shape(transpose_shape),
];

pub const MOVE: Role = Role::Move(Operands::One(0));

fn concat(call: &mut Call) -> Result<Outputs> {
    one(array::concat(&call.inputs_from(0)?, axis_attr(call.node, 1, call.input(0)?.rank())?)?)
}

fn concat_shape(site: &Site) -> Inferred {
    joined_shape(site, 0..site.input_count())
}

/// The shape of the inputs at `positions`, joined along the node's axis.
pub fn joined_shape(site: &Site, positions: impl Iterator<Item = usize> + Clone) -> Inferred {
    let rank = known(positions.clone().find_map(|index| site.rank(index).ok()))?;
    let axis = axis_attr(site.node, 1, rank)?;
    let mut dims = vec![None; rank];
    dims[axis] = Some(0);
    for index in positions {
        for (position, size) in site.dims_of_rank(index, rank)?.into_iter().enumerate() {
            dims[position] = if position == axis {
                shape::plus(dims[position], size)
            } else {
                shape::same(dims[position], size, "the joined sizes")?
            };
        }
    }
    ranked(dims)
}

/// The side of a block, and whether its elements are neighbours among the channels.
fn block(node: &Node) -> Result<(usize, bool)> {
    let side = attr_or(node, "blocksize", 0usize)?;
    ensure!((1..1 << 16).contains(&side), "the block size {side} is out of range");
    match attr_or(node, "mode", "DCR")? {
        "DCR" => Ok((side, false)),
        "CRD" => Ok((side, true)),
        other => bail!("the mode {other:?} is unknown"),
    }
}

fn depth_to_space(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [batch, depth, height, width] = input.dims()?;
    let (side, blocks_last) = block(call.node)?;
    let channels = depth / (side * side);
    let moved = if blocks_last {
        array::transpose(&input.reshaped(&[batch, channels, side, side, height, width])?, &[0, 1, 4, 2, 5, 3])?
    } else {
        array::transpose(&input.reshaped(&[batch, side, side, channels, height, width])?, &[0, 3, 4, 1, 5, 2])?
    };
    one(moved.reshaped(&[batch, channels, height * side, width * side])?)
}

fn depth_to_space_shape(site: &Site) -> Inferred {
    let dims = site.dims_of_rank(0, 4)?;
    let (side, _) = block(site.node)?;
    let channels = dims[1].map(|depth| depth / (side * side));
    ranked([dims[0], channels, shape::times(dims[2], Some(side)), shape::times(dims[3], Some(side))])
}

fn space_to_depth(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let [batch, channels, height, width] = input.dims()?;
    let (side, blocks_last) = block(call.node)?;
    let blocks = input.reshaped(&[batch, channels, height / side, side, width / side, side])?;
    let order = if blocks_last { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    one(array::transpose(&blocks, &order)?.reshaped(&[batch, channels * side * side, height / side, width / side])?)
}

fn space_to_depth_shape(site: &Site) -> Inferred {
    let dims = site.dims_of_rank(0, 4)?;
    let (side, _) = block(site.node)?;
    let depth = shape::times(dims[1], Some(side * side));
    ranked([dims[0], depth, dims[2].map(|height| height / side), dims[3].map(|width| width / side)])
}

fn expand(call: &mut Call) -> Result<Outputs> {
    let [input, sizes] = call.inputs()?;
    one(array::broadcast_to(input, &array::broadcast_shapes(input.shape(), &sizes.sizes()?)?)?)
}

fn reverse_sequence(call: &mut Call) -> Result<Outputs> {
    let [input, lengths] = call.inputs()?;
    one(array::reverse_sequence(
        input,
        &lengths.sizes()?,
        call.attr_or("time_axis", 0)?,
        call.attr_or("batch_axis", 1)?,
    )?)
}

/// Parts of one size, but for the last, which takes what is left.
fn equal_parts(size: usize, count: usize) -> Vec<i64> {
    let each = size.div_ceil(count.max(1));
    (0..count).map(|part| each.min(size.saturating_sub(part * each)) as i64).collect()
}

fn split(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let axis = axis_attr(call.node, 0, input.rank())?;
    let sizes = match ints_of(call, "split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => sizes,
        None => equal_parts(input.shape()[axis], part_count(&call.site())?),
    };
    many(array::split_sizes(input, axis, &sizes)?)
}

fn part_count(site: &Site) -> Result<usize> {
    let count = attr_or(site.node, "num_outputs", site.output_count())?;
    ensure!(count == site.output_count(), "it is to give {count} parts, but has {} results", site.output_count());
    Ok(count)
}

fn split_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let axis = axis_attr(site.node, 0, dims.len())?;
    let sizes = match (known_ints_of(site, "split", 1), dims[axis]) {
        (Ok(Some(sizes)), _) if !sizes.is_empty() => sizes,
        (Ok(_), Some(size)) => equal_parts(size, part_count(site)?),
        _ => vec![-1; site.output_count()],
    };
    let part = |size: i64| Shape::ranked([&dims[..axis], &[size.try_into().ok()], &dims[axis + 1..]].concat());
    Ok(sizes.into_iter().map(part).collect())
}

fn tile_shape(site: &Site) -> Inferred {
    let repeats = site.sizes(1)?;
    ranked(site.dims_of_rank(0, repeats.len())?.into_iter().zip(repeats).map(|(size, count)| shape::times(size, count)))
}

fn order(node: &Node, rank: usize) -> Result<Vec<usize>> {
    let listed = attr_or(node, "perm", (0..rank as i64).rev().collect::<Vec<_>>())?;
    ensure!(listed.len() == rank, "the permutation {listed:?} does not suit rank {rank}");
    array::axes(&listed, rank)
}

fn transpose(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    // Tied weights are transposed once, so an aligned copy of them is not worth keeping.
    let input = &if input.is_copied_when_read() { input.flat_slice(0, input.shape())? } else { input.clone() };
    one(array::transpose(input, &order(call.node, input.rank())?)?)
}

fn known_order(site: &Site) -> Inferred<Vec<usize>> {
    let rank = site.rank(0).or_else(|_| site.attr::<Vec<i64>>("perm").map(|order| order.len()))?;
    Ok(order(site.node, rank)?)
}

fn permutation(site: &Site) -> Inferred<Role> {
    Ok(Role::Permutation(Axes::new(known_order(site)?)))
}

fn transpose_shape(site: &Site) -> Inferred {
    let order = known_order(site)?;
    let dims = site.dims_of_rank(0, order.len())?;
    ranked(order.into_iter().map(|axis| dims[axis]))
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::model::Node;
use tensorscope_core::tensor::Shape;
use tensorscope_kernels::array;

use super::operands::{attr_or, axis_attr, ints_of, known_ints_of, many};
use crate::runtime::role::{Axes, Operands};
use crate::runtime::shape::{self, Inferred, Site, known, ranked, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
