//! What a run, a comparison or a pass adds to the boxes of a scene.

use rustc_hash::FxHashMap;

use super::palette::Color;

#[derive(Default)]
pub struct Colouring {
    /// Of the legend.
    pub title: String,
    pub legend: Vec<(Color, String)>,
    /// By block: the colour of its heading, and a badge that may be empty.
    pub tints: FxHashMap<u32, (Color, String)>,
    /// By block: how long a closed group took.
    pub times: FxHashMap<u32, String>,
}
