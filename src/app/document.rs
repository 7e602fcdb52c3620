//! One open model with its view and its debugger, and the reading of it in the background. Panes only read it.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::Context;

use super::debugger::Debugger;
use super::graph_view::{GraphView, Overlay, Preferences};
use super::labels::LabelFile;
use super::passes::{PassList, PassStep};
use super::session::SavedWork;
use super::tab_source::TabSource;
use super::task::{Background, Task};
use super::viewer::{Owner, TensorSubject};
use super::watch::{Stamp, Watch};
use crate::layout::summary;
use crate::tables::{self, Pass};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attachment, Format, GraphId, Model, NodeId, ValueId, Vocabulary};
use tensorscope_core::tensor::Constant;
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::recording;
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
    pub labels: Option<LabelFile>,
    /// Started only for a dump of passes.
    pub passes: Background<PassList>,
    pub has_tflite_operators: bool,
    pub parameters: usize,
    pub watch: Option<Watch>,
    /// The file is gone, or its new content cannot be read.
    pub is_stale: bool,
    /// The view's outermost graph when the debugger last followed it.
    followed: GraphId,
}

impl Document {
    /// Reads and lays out a model. It needs no window yet, so it can begin while that starts.
    pub fn load(ctx: &Context, source: TabSource, preferences: Preferences, work: SavedWork) -> Task<Document> {
        let repainting = ctx.clone();
        Task::spawn(ctx, move |job| {
            let (model, watch) = read(&repainting, &source, job)?;
            // The index of readers is built on first use, which must not fall to the UI thread.
            _ = model.value_ids().next().map(|value| model.consumers(value));

            let mut debugger = Debugger::new(model.clone())?;
            debugger.restore(&work.debugger);
            if let TabSource::Sample(Sample { picture: Some(picture), .. }) = source {
                debugger.offer_picture(picture)?;
            }
            let mut passes = Background::default();
            if tables::is_pass_dump(&model) {
                let model = model.clone();
                passes.start(&repainting, move |job| PassList::of(&model, job));
            }
            let view = GraphView::new(model.clone(), preferences, work.view.as_ref(), job)?;
            Ok(Document {
                labels: work.labels.and_then(|path| LabelFile::read(&path).ok()),
                has_tflite_operators: model.nodes.iter().any(|node| node.op.vocabulary == Vocabulary::Tflite),
                parameters: summary::parameters(&model) as usize,
                is_stale: false,
                followed: view.outermost_graph(),
                source,
                model,
                view,
                debugger,
                passes,
                watch,
            })
        })
    }

    pub fn save(&self) -> SavedWork {
        let labels = self.labels.as_ref().and_then(|labels| labels.path.to_str()).map(Into::into);
        SavedWork { view: Some(self.view.save()), debugger: self.debugger.save(), labels }
    }

    /// When the user goes to the graph of another signature, or of another pass, that is what runs next.
    pub fn follow_view(&mut self) {
        let graph = self.view.outermost_graph();
        if std::mem::replace(&mut self.followed, graph) == graph {
            return;
        }
        let is_main = self.model.modules[self.model[graph].module as usize].main == Some(graph);
        if is_main || self.model.signatures.iter().any(|signature| signature.graph == graph) {
            self.debugger.move_to(graph);
        }
    }

    /// What runs and passes paint over the canvas. The graph's ends are marked only when `with_ends`.
    pub fn overlay(&self, with_ends: bool) -> Overlay {
        let mut overlay = self.debugger.overlay(with_ends, self.selected().value);
        overlay.heat = overlay.heat.or_else(|| Some(self.passes.value()?.heat.clone()));
        overlay
    }

    pub fn is_recording(&self) -> bool {
        self.model.format == Format::Recording
    }

    pub fn is_pass_dump(&self) -> bool {
        self.passes.was_started()
    }

    pub fn shown_module(&self) -> u32 {
        self.model[self.view.graph()].module
    }

    pub fn pass_at(&self, step: PassStep) -> Option<&Pass> {
        self.passes.value()?.neighbour(self.shown_module(), step)
    }

    /// `constant` as the tensor of `value`, with all that the Tensor pane can say about it.
    pub fn subject(&self, value: ValueId, constant: Constant) -> TensorSubject {
        let mut subject = TensorSubject::of_value(&self.model, value, constant);
        if let Some(labels) = &self.labels {
            subject.label_files.insert(0, Attachment { name: "labels.txt".into(), bytes: labels.bytes.clone() });
        }
        if self.debugger.can_change(value) {
            subject.owner = Some(Owner { model: Arc::downgrade(&self.model), value });
        }
        subject.note = self.debugger.note(value);
        if subject.note.is_some() {
            subject.history = self.debugger.history(value).cloned();
        }
        subject
    }

    /// A name to suggest for a file that is made from this model.
    pub fn file_name_with(&self, ending: &str) -> String {
        Path::new(&self.model.name).with_extension(ending).to_string_lossy().into_owned()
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
            let source = if recording::is_at(path) { ModelSource::Recording(path) } else { ModelSource::Path(path) };
            return Ok((load(source, job)?, Some(Watch::start(ctx, path.clone(), stamp))));
        }
        TabSource::Sample(sample) => sample.bytes.into(),
        TabSource::Pasted(text) => text.clone(),
    };
    Ok((load(ModelSource::Bytes { name: &source.name(), bytes }, job)?, None))
}
