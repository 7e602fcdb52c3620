//! What is shown of a graph, where it goes, and its SVG. Knows nothing of egui, and of execution only
//! operators' roles.
//!
//! A [`Diagram`] is a graph with its constants folded and its groups found. A [`Scene`] is a diagram laid out, with
//! some of the groups open. [`paint`] draws the parts of a scene on any surface, so the window and exports agree.

mod arrange;
mod buckets;
mod card;
mod colouring;
mod diagram;
pub mod export;
mod fold;
mod geometry;
mod groups;
mod index;
mod layered;
mod measure;
pub mod paint;
mod palette;
mod scene;
mod scopes;
pub mod summary;
pub mod svg;
pub mod system_fonts;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod untangle;
mod variables;

pub use card::{Card, RowTarget, operator_title, repeat_note};
pub use colouring::Colouring;
pub use diagram::{Diagram, Subject};
pub use geometry::{Direction, Point, Rect, point, smooth};
pub use groups::ROOT;
pub use measure::{Font, clipped, elide, without_ligatures};
pub use palette::{Color, Palette, rgb};
pub use scene::{Block, Part, Request, Scene, Style};
