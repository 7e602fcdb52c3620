//! Data movement, written once over the element size.
//!
//! Three primitives carry the rest: a strided `View`, `assemble` for results made of runs, and `overwrite`.

mod assemble;
mod blocks;
mod broadcast;
mod diagonal;
mod distance;
mod gather;
mod generate;
mod join;
mod layout;
mod output;
mod pad;
mod ragged;
mod scatter;
mod search;
mod sets;
mod shape;
mod slice;
mod sparse;
#[cfg(test)]
mod tests;
mod view;

pub use assemble::{Run, assemble, take_rows};
pub use blocks::{batch_to_space, depth_to_space, space_to_batch, space_to_depth};
pub use broadcast::{Pairwise, broadcast_in_dim, broadcast_shapes, broadcast_to, fill, select, zip};
pub use diagonal::{Band, band_part, matrix_diag, matrix_diag_part, matrix_set_diag};
pub use distance::edit_distances;
pub use gather::{gather, gather_nd, reverse_sequence};
pub use generate::{iota, one_hot, range};
pub use join::{concat, split, split_evenly, split_sizes, stack, unstack};
pub use layout::{reverse, tile, transpose};
pub use output::{BLOCK, Writer, build};
pub use pad::{Mirror, Padding, mirror_pad, pad, padding_pairs, roll};
pub use ragged::{Ragged, splits_of_lengths, splits_of_rows};
pub use scatter::{overwrite, scatter_nd, scatter_rows, sparse_to_dense};
pub use search::{nonzero, row_keys, unique};
pub use sets::{SetOperation, combine_sets, set_sizes};
pub use shape::{
    axes, axis, bitcast, checked_index, expand_dims, index_tensor, reshape, resolve_shape, split_at_axis, squeeze,
    strides,
};
pub use slice::{
    StridedSlice, assign_strided_slice, slice, slice_signed, slice_with_steps, strided_slice, update_slice,
};
pub use sparse::Sparse;
pub use view::View;
