//! Picture files, resampling, colour spaces and the selection of boxes. Images are `[batch, height, width, channels]`.

pub mod colour;
pub mod files;
pub mod jpeg;
mod patches;
mod resize;
mod sample;
mod suppression;
mod warp;

pub use patches::patches;
pub use resize::{Interpolation, Kernel, Sampling, resize, scale_and_translate};
pub use sample::{Curve, Taps, resample, sample};
pub use suppression::{Suppression, intersection_over_union, non_max_suppression};
pub use warp::{Outside, crop_and_resize, project};
