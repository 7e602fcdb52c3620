//! Resampling, colour spaces and the selection of boxes. Images are `[batch, height, width, channels]`.

mod resize;
mod suppression;

pub use resize::{Interpolation, Sampling, resize};
pub use suppression::{Suppression, intersection_over_union, non_max_suppression};
