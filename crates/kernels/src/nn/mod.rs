//! Matrix products, convolutions, pooling and normalizations. Channels come last, and any rank is accepted.
//!
//! Each result is a function of the inputs and the processor's instruction set, never of the number of threads.

pub mod audio;
mod blockwise;
mod depthwise;
mod einsum;
mod filter;
mod finish;
mod geometry;
mod hadamard;
mod integer;
mod matmul;
mod normalize;
mod panels;
mod pooling;
mod product;
mod requantize;
mod stored;
#[cfg(test)]
mod tests;
mod transposed;
pub mod unordered;
mod wide;
mod winograd;

pub use blockwise::BlockFilter;
pub use einsum::einsum;
pub use filter::{Epilogue, Filter, Layout, Operation};
pub use geometry::{Axis, Padding, Step, Windows};
pub use hadamard::hadamard;
pub use matmul::{integer_matmul, matmul, transpose_matrices};
pub use normalize::{channel_moments, l2_normalize, local_response_normalize, log_softmax, scale_channels, softmax};
pub use pooling::{Pooling, pool};
pub use requantize::{Requantizer, Rescale, Rounding, VectorLoop};
