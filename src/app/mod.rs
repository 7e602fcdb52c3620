//! The window. Its thread only draws: loading, layout, statistics, runs and comparisons are background jobs.

mod fallback_fonts;
mod file_dialog;
mod graph_view;
mod icons;
mod task;
mod theme;
mod viewer;
mod widgets;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};

pub struct Launch {
    /// Two files open side by side.
    pub files: Vec<PathBuf>,
    /// A built-in sample to open, by name.
    pub sample: Option<String>,
    /// Where to append one JSON line for each frame.
    pub timings: Option<PathBuf>,
    pub process_start: Instant,
}

/// Opens the window and returns when it is closed.
pub fn run(_launch: Launch) -> Result<()> {
    bail!("the window is not built yet")
}
