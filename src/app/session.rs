//! What was open when the window was closed, and what the user had set up in each file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::debugger::SavedDebugger;
use super::graph_view::SavedView;
use super::tab_source::TabSource;
use tensorscope_formats::samples;

/// Besides the open ones.
const MOST_CLOSED_FILES: usize = 20;

#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// From left to right.
    pub tabs: Vec<SavedTab>,
    /// Positions in `tabs`.
    pub front: Option<usize>,
    pub pair: Option<[usize; 2]>,
    /// The newest first. They keep their work for when they are opened again.
    closed: Vec<SavedTab>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct SavedTab {
    pub source: SavedSource,
    #[serde(flatten)]
    pub work: SavedWork,
}

/// All by name, so that it carries over to a file that has changed.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedWork {
    pub view: Option<SavedView>,
    pub debugger: SavedDebugger,
    pub labels: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SavedSource {
    File(String),
    Sample(String),
}

impl SavedSource {
    /// None for pasted text, and for a path that JSON cannot hold.
    pub fn of(source: &TabSource) -> Option<SavedSource> {
        match source {
            TabSource::File(path) => Some(SavedSource::File(path.to_str()?.to_owned())),
            TabSource::Sample(sample) => Some(SavedSource::Sample(sample.name.to_owned())),
            TabSource::Pasted(_) => None,
        }
    }

    pub fn to_source(&self) -> Option<TabSource> {
        match self {
            SavedSource::File(path) => Some(TabSource::File(path.into())),
            SavedSource::Sample(name) => samples::find(name).map(TabSource::Sample),
        }
    }
}

impl Session {
    pub fn work_on(&self, source: &TabSource) -> SavedWork {
        let source = SavedSource::of(source);
        let known = self.tabs.iter().chain(&self.closed).find(|tab| Some(&tab.source) == source.as_ref());
        known.map(|tab| tab.work.clone()).unwrap_or_default()
    }

    /// The tabs that are no longer open join the closed ones.
    pub fn set_tabs(&mut self, tabs: Vec<SavedTab>) {
        let earlier = std::mem::replace(&mut self.tabs, tabs);
        self.add_closed(earlier);
    }

    /// Keeps the work of another window, in the files that this one does not have open.
    pub fn take_in(&mut self, other: Session) {
        self.add_closed([other.tabs, other.closed].concat());
    }

    fn add_closed(&mut self, tabs: Vec<SavedTab>) {
        self.closed.retain(|closed| tabs.iter().all(|newer| newer.source != closed.source));
        self.closed.splice(..0, tabs);
        self.closed.retain(|closed| self.tabs.iter().all(|open| open.source != closed.source));
        self.closed.truncate(MOST_CLOSED_FILES);
    }
}
