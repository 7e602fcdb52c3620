//! The window. Its thread only draws: loading, layout, statistics, runs and comparisons are background jobs.
//!
//! A pane keeps its own state, reads a `Document`, and pushes `Action`s, which `window` carries out.
//! Each group of modules below uses only its own and those above it, and there are no cycles.

// Parts that know nothing of the open models.
mod fallback_fonts;
mod file_dialog;
mod grid;
mod icons;
mod keyboard;
mod notices;
mod table;
mod task;
mod theme;
mod timings;
mod watch;
mod widgets;

// The views of a graph and of a tensor.
mod graph_view;
mod viewer;

// What is open, and what can be asked for.
mod action;
mod command;
mod debugger;
mod document;
mod labels;
mod passes;
mod saving;
mod session;
mod settings;
mod tab_source;
mod tabs;

// Panes.
mod comparison;
mod details;
mod help;
mod passes_pane;
mod problems_pane;
mod recording_list;
mod run_pane;
mod source_pane;
mod tables_pane;
mod welcome;

// The window around them.
mod dock;
mod launch;
mod status_bar;
mod top_bar;
mod window;
mod workspace;

#[cfg(test)]
mod tests;

pub use launch::{Launch, run};

/// The program's name, as titles show it.
const NAME: &str = "tensorscope";
