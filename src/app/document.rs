//! One open model with its view and its debugger, and the reading of it in the background. Panes only read it.

use std::sync::Arc;

use anyhow::Result;

use eframe::egui::Context;

use super::debugger::Debugger;
use super::graph_view::{GraphView, Preferences, SavedView};
use super::tab_source::TabSource;
use super::task::Task;
use super::watch::{Stamp, Watch};
use crate::layout::summary;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::samples::Sample;

/// What is selected on the canvas.
#[derive(Clone, Copy, Default)]
pub struct Selected {
    pub node: Option<NodeId>,
    pub value: Option<ValueId>,
}

pub struct Document {
    pub source: TabSource,
    pub model: Arc<Model>,
    pub view: GraphView,
    pub debugger: Debugger,

    pub parameters: usize,
    pub watch: Option<Watch>,
    /// The file is gone, or its new content cannot be read.
    pub is_stale: bool,
}

impl Document {
    /// Reads and lays out a model. It needs no window yet, so it can begin while that starts.
    pub fn load(
        ctx: &Context,
        source: TabSource,
        preferences: Preferences,
        saved: Option<SavedView>,
    ) -> Task<Document> {
        let watching = ctx.clone();
        Task::spawn(ctx, move |job| {
            let (model, watch) = read(&watching, &source, job)?;
            // The index of readers is built on first use, which must not fall to the UI thread.
            _ = model.value_ids().next().map(|value| model.consumers(value));

            let mut debugger = Debugger::new(model.clone())?;
            if let TabSource::Sample(Sample { picture: Some(picture), .. }) = source {
                debugger.feed_picture(picture)?;
            }
            Ok(Document {
                view: GraphView::new(model.clone(), preferences, saved.as_ref(), job)?,

                parameters: summary::parameters(&model) as usize,
                is_stale: false,
                source,
                model,
                debugger,
                watch,
            })
        })
    }

    /// The selected node and value; each stands in for the other.
    pub fn selected(&self) -> Selected {
        let selection = self.view.selection();
        Selected { node: selection.node(&self.model), value: selection.value(&self.model) }
    }

    pub fn selected_name(&self) -> Option<&str> {
        self.view.selection().name(&self.model)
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

fn read(ctx: &Context, source: &TabSource, job: &Job) -> Result<(Arc<Model>, Option<Watch>)> {
    let bytes = match source {
        TabSource::File(path) => {
            let stamp = Stamp::of(path);
            return Ok((load(ModelSource::Path(path), job)?, Some(Watch::start(ctx, path.clone(), stamp))));
        }
        TabSource::Sample(sample) => sample.bytes.into(),
        TabSource::Pasted(text) => text.clone(),
    };
    Ok((load(ModelSource::Bytes { name: &source.name(), bytes }, job)?, None))
}
