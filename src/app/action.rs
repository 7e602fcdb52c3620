//! What panes, menus and keys ask for. The window carries it out once the frame is drawn.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::Command;
use super::debugger::SetupEdit;
use super::graph_view::{GraphEvent, Target};
use super::tab_source::TabId;
use super::viewer::TensorSubject;
use tensorscope_core::job::Job;
use tensorscope_core::model::{GraphId, ValueId};
use tensorscope_formats::samples::Sample;

/// An action that names no tab is about the one in front.
pub enum Action {
    Command(Command),
    OpenPath(PathBuf),
    OpenSample(&'static Sample),
    Activate(TabId),
    Close(TabId),
    Pair([TabId; 2]),
    Reveal(Target),
    /// Selects a group of the diagram on the canvas, and fits it there.
    FitGroup(u32),
    ShowGraph(GraphId),
    ShowSubject(TensorSubject),
    /// Flags the line of the model's text that holds this byte.
    ShowOffset(usize),
    /// A target for the source's canvas, and one for the converted model's.
    RevealOnBoth([Option<Target>; 2]),
    Graph(GraphEvent),
    Edit(SetupEdit),
    ChooseFile(FilePurpose),
}

/// What the window does with the path that a file dialog gives.
pub enum FilePurpose {
    OpenModel,
    Export(Export),
    Feed(ValueId),
    NamedFeeds,
    Labels,
    /// A folder of samples to compare on.
    Samples,
}

/// A file to write in the background, once the user has said where.
pub struct Export {
    /// As in "Cannot export the graph".
    pub what: &'static str,
    pub file_name: String,
    pub write: Box<WriteFile>,
}

type WriteFile = dyn FnOnce(&Path, &Job) -> Result<()> + Send;
