//! One open model with everything that belongs to its tab, and the reading of it in the background.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use eframe::egui::Context;

use super::graph_view::{GraphView, Preferences, SavedView};
use super::problems_pane::ProblemsPane;
use super::run::{Debugger, Selected};
use super::source_pane::SourcePane;
use super::task::Task;
use super::watch::{Stamp, Watch};
use crate::layout::summary;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::samples::Sample;

/// Tabs stand in the order of their ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct TabId(pub u64);

#[derive(Clone)]
pub enum Origin {
    File(PathBuf),
    Sample(&'static Sample),
    Pasted(Bytes),
}

impl Origin {
    pub fn file(path: &Path) -> Origin {
        Origin::File(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    pub fn name(&self) -> String {
        match self {
            Origin::File(path) => path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned(),
            Origin::Sample(sample) => sample.file_name.to_owned(),
            Origin::Pasted(_) => "Pasted text".to_owned(),
        }
    }

    pub fn description(&self) -> String {
        match self {
            Origin::File(path) => path.display().to_string(),
            Origin::Sample(sample) => sample.description.to_owned(),
            Origin::Pasted(_) => "From the clipboard".to_owned(),
        }
    }

    pub fn is_same(&self, other: &Origin) -> bool {
        match (self, other) {
            (Origin::File(own), Origin::File(other)) => own == other,
            (Origin::Sample(own), Origin::Sample(other)) => own.name == other.name,
            _ => false,
        }
    }
}

pub struct Document {
    pub origin: Origin,
    pub model: Arc<Model>,
    pub view: GraphView,
    pub debugger: Debugger,
    pub source: SourcePane,
    pub problems: ProblemsPane,
    pub parameters: usize,
    pub watch: Option<Watch>,
    /// The file is gone, or its new content cannot be read.
    pub is_stale: bool,
}

impl Document {
    /// Reads and lays out a model. It needs no window yet, so it can begin while that starts.
    pub fn load(ctx: &Context, origin: Origin, preferences: Preferences, saved: Option<SavedView>) -> Task<Document> {
        let watching = ctx.clone();
        Task::spawn(ctx, move |job| {
            let (model, watch) = read(&watching, &origin, job)?;
            // The index of readers is built on first use, which must not fall to the UI thread.
            _ = model.value_ids().next().map(|value| model.consumers(value));
            let mut debugger = Debugger::new(model.clone())?;
            if let Origin::Sample(Sample { picture: Some(picture), .. }) = origin {
                debugger.feed_picture(picture)?;
            }
            Ok(Document {
                view: GraphView::new(model.clone(), preferences, saved.as_ref(), job)?,
                source: SourcePane::default(),
                problems: ProblemsPane::new(&model),
                parameters: summary::parameters(&model) as usize,
                is_stale: false,
                origin,
                model,
                debugger,
                watch,
            })
        })
    }

    /// The selected node and value; each stands in for the other.
    pub fn selected(&self) -> Selected {
        Selected { node: self.view.selected_node(), value: self.view.selected_value() }
    }

    /// The largest constant or variable that the selected node reads.
    pub fn selected_weights(&self) -> Option<ValueId> {
        let operands = self.model[self.selected().node?].operands();
        let weights = operands.filter_map(|value| self.view.diagram().weights_behind(value));
        let sized = weights.filter_map(|value| Some((self.model[value].stored()?.element_count(), value)));
        sized.max().map(|(_, value)| value)
    }

    pub fn job(&self) -> Option<&Job> {
        self.debugger.job().or(self.view.job())
    }
}

fn read(ctx: &Context, origin: &Origin, job: &Job) -> Result<(Arc<Model>, Option<Watch>)> {
    Ok(match origin {
        Origin::File(path) => {
            let stamp = Stamp::of(path);
            (load(ModelSource::Path(path), job)?, Some(Watch::start(ctx, path.clone(), stamp)))
        }
        Origin::Sample(sample) => {
            (load(ModelSource::Bytes { name: sample.file_name, bytes: sample.bytes.into() }, job)?, None)
        }
        Origin::Pasted(text) => (load(ModelSource::Bytes { name: &origin.name(), bytes: text.clone() }, job)?, None),
    })
}
