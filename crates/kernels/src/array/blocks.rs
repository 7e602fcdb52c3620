//! Moving blocks of an image into its channels or its batch, and back. Channels come last.

use anyhow::{Result, ensure};

use super::{Padding, pad, transpose};
use tensorscope_core::tensor::{Dims, Tensor, alloc};

fn divide(size: usize, block: usize) -> Result<usize> {
    ensure!(block > 0 && size.is_multiple_of(block), "a size of {size} cannot be divided into blocks of {block}");
    Ok(size / block)
}

pub fn space_to_depth(input: &Tensor, block: usize) -> Result<Tensor> {
    let [batch, height, width, depth] = input.dims()?;
    let rows = divide(height, block)?;
    let columns = divide(width, block)?;
    let moved = transpose(&input.reshaped(&[batch, rows, block, columns, block, depth])?, &[0, 1, 3, 2, 4, 5])?;
    moved.reshaped(&[batch, rows, columns, block * block * depth])
}

pub fn depth_to_space(input: &Tensor, block: usize) -> Result<Tensor> {
    let [batch, rows, columns, depth] = input.dims()?;
    let depth = divide(depth, block.saturating_mul(block))?;
    let moved = transpose(&input.reshaped(&[batch, rows, columns, block, block, depth])?, &[0, 1, 3, 2, 4, 5])?;
    moved.reshaped(&[batch, rows * block, columns * block, depth])
}

/// The paddings of all axes, from those of the spatial ones. A `sign` of -1 makes them crops.
fn spatial_paddings(input: &Tensor, blocks: &[usize], edges: &[[usize; 2]], sign: i64) -> Result<Vec<Padding>> {
    ensure!(
        blocks.len() < input.rank() && edges.len() == blocks.len() && !blocks.contains(&0),
        "the blocks {blocks:?} and the edges {edges:?} do not suit {}",
        input.summary()
    );
    let mut paddings = vec![Padding::default(); input.rank()];
    for (padding, &pair) in paddings[1..].iter_mut().zip(edges) {
        let Padding { low, high, interior } = pair.into();
        *padding = Padding { low: low * sign, high: high * sign, interior };
    }
    Ok(paddings)
}

/// `blocks` and `paddings` belong to the axes that follow the batch.
pub fn space_to_batch(input: &Tensor, blocks: &[usize], paddings: &[[usize; 2]]) -> Result<Tensor> {
    let padded = pad(input, None, &spatial_paddings(input, blocks, paddings, 1)?)?;
    let spatial = blocks.len();
    let mut shape = Dims::from_slice(padded.shape());
    // Each spatial axis becomes two, the blocks and the places within one. The places then go before the batch.
    let mut split = Dims::from_slice(&shape[..1]);
    for (size, &block) in shape[1..].iter_mut().zip(blocks) {
        *size = divide(*size, block)?;
        split.extend([*size, block]);
    }
    split.push(shape[spatial + 1..].iter().product());
    let within_blocks = (0..spatial).map(|axis| 2 * axis + 2);
    let order: Dims = within_blocks.chain([0]).chain((0..=spatial).map(|axis| 2 * axis + 1)).collect();
    let moved = transpose(&padded.reshaped(&split)?, &order)?;
    shape[0] = moved.shape()[..=spatial].iter().product();
    moved.reshaped(&shape)
}

pub fn batch_to_space(input: &Tensor, blocks: &[usize], crops: &[[usize; 2]]) -> Result<Tensor> {
    let crops = spatial_paddings(input, blocks, crops, -1)?;
    let spatial = blocks.len();
    let mut shape = Dims::from_slice(input.shape());
    shape[0] = divide(shape[0], alloc::element_count(blocks)?)?;
    let split = [blocks, &shape[..=spatial], &[shape[spatial + 1..].iter().product()]].concat();
    let interleaved = (0..spatial).flat_map(|axis| [spatial + 1 + axis, axis]);
    let order: Dims = [spatial].into_iter().chain(interleaved).chain([2 * spatial + 1]).collect();
    let moved = transpose(&input.reshaped(&split)?, &order)?;
    for (size, block) in shape[1..].iter_mut().zip(blocks) {
        *size *= block;
    }
    pad(&moved.reshaped(&shape)?, None, &crops)
}
