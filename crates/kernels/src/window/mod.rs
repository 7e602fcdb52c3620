//! Where the elements lie that StableHLO's windowed and indexed operators combine. What combines them is the caller's.

mod indexing;
mod network;
mod sliding;

pub use indexing::{Indexing, Placement};
pub use network::sort_positions;
pub use sliding::Window;
