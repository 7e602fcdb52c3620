//! Comparing the two models that stand side by side: the job, the user's corrections, and the linked selection.

mod explanation;
mod findings;
mod pane;
mod plot;

use anyhow::Result;
use eframe::egui::Context;
use findings::{Findings, Measure};
use pane::Page;

use super::document::{Document, TabId};
use super::graph_view::{Overlay, Target};
use super::run::Feed;
use super::task::{Task, discard_any, is_cancellation};
use super::viewer::Subject;
use super::window::Window;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Name, ValueId};
use tensorscope_core::tensor::Tensor;
use tensorscope_engine::compare::{self, Options, Side, Tolerances};

/// Positions in a pair of tabs.
const SOURCE: usize = 0;
const CONVERTED: usize = 1;

pub struct Comparison {
    /// It starts as soon as both models have loaded.
    wanted: bool,
    /// Whether its end takes the user to the first fault, which a repeat must not.
    leads_to_fault: bool,
    task: Option<Task<Findings>>,
    outcome: Option<Result<Findings>>,
    /// How many samples to draw for the inputs that are random.
    draws: usize,
    seed: u64,
    tolerances: Tolerances,
    /// Further samples that the user has put together in the Run pane.
    kept_samples: Vec<Vec<Feed>>,
    /// A converted value and its partner, by name so that they outlive a reload.
    corrections: Vec<(Name, Option<Name>)>,
    /// The converted value whose partner the user is choosing. Meanwhile the canvases are not linked.
    correcting: Option<ValueId>,
    measure: Measure,
    page: Page,
}

impl Default for Comparison {
    fn default() -> Comparison {
        Comparison {
            wanted: false,
            leads_to_fault: false,
            task: None,
            outcome: None,
            draws: 1,
            seed: 0,
            tolerances: Tolerances::default(),
            kept_samples: Vec::new(),
            corrections: Vec::new(),
            correcting: None,
            measure: Measure::Own,
            page: Page::Pairs,
        }
    }
}

impl Comparison {
    pub fn request(&mut self) {
        (self.wanted, self.leads_to_fault) = (true, true);
    }

    /// Drops what was found, and if there was anything, compares again without moving the view.
    pub fn renew(&mut self, ctx: &Context) {
        self.wanted |= self.task.take().is_some() || self.outcome.is_some();
        discard_any(ctx, self.outcome.take());
        self.correcting = None;
    }

    pub fn job(&self) -> Option<&Job> {
        self.task.as_ref().map(Task::job)
    }

    fn findings(&self) -> Option<&Findings> {
        self.outcome.as_ref()?.as_ref().ok()
    }

    pub fn report(&self) -> Option<&compare::Report> {
        self.findings().map(|findings| &findings.report)
    }

    /// Colours one side's canvas, unless the user has asked a run for its colours.
    pub fn paint(&self, side: usize, overlay: &mut Overlay) {
        if let Some(findings) = self.findings() {
            overlay.heat.get_or_insert_with(|| findings.heat(side, self.measure));
            overlay.failing = overlay.failing.or(findings.first_fault(side));
        }
    }

    fn correct(&mut self, ctx: &Context, converted: Name, partner: Option<Name>) {
        self.corrections.retain(|(known, _)| *known != converted);
        self.corrections.push((converted, partner));
        self.renew(ctx);
    }

    /// The work of comparing, for a background thread.
    fn work(&self, documents: [&Document; 2]) -> impl FnOnce(&Job) -> Result<Findings> + Send + use<> {
        let [(a, feeds), (b, _)] = documents.map(|document| {
            let (entry, feeds) = document.debugger.entry_and_chosen_feeds(document.view.graph());
            (Side { model: document.model.clone(), entry }, feeds)
        });
        let drawn = (0..self.draws).map(|draw| feeds.iter().map(|feed| feed.redrawn(draw as u64)).collect());
        let samples: Vec<Vec<Feed>> = drawn.chain(self.kept_samples.iter().cloned()).collect();
        let (seed, tolerances, corrections) = (self.seed, self.tolerances, self.corrections.clone());
        move |job| {
            job.begin_stage("Preparing the inputs");
            let build = |feed: &Feed| -> Result<(ValueId, Tensor)> {
                let feed = Feed { value: a.model.find_feed(a.entry, &feed.name)?, ..feed.clone() };
                Ok((feed.value, feed.build(&a.model)?))
            };
            let samples = samples.iter().map(|feeds| feeds.iter().map(build).collect()).collect::<Result<_>>()?;
            let find = |side: &Side, name: &Name| side.model.find_fetch(side.entry, name).ok();
            let found = corrections.iter().filter_map(|(converted, partner)| {
                Some((find(&b, converted)?, partner.as_ref().and_then(|partner| find(&a, partner))))
            });
            let options = Options { samples, seed, tolerances, corrections: found.collect(), ..Options::default() };
            Ok(Findings::new([&a.model, &b.model], compare::compare(&a, &b, &options, job)?))
        }
    }
}

impl Window {
    pub fn poll_comparison(&mut self) {
        let comparison = &mut self.comparison;
        if let Some(documents) = self.tabs.paired_documents().filter(|_| comparison.wanted) {
            comparison.renew(&self.ctx);
            (comparison.task, comparison.wanted) = (Some(Task::spawn(&self.ctx, comparison.work(documents))), false);
        }
        if let Some(outcome) = Task::take_finished(&mut comparison.task) {
            comparison.outcome = Some(outcome).filter(|outcome| !outcome.as_ref().is_err_and(is_cancellation));
            if std::mem::take(&mut comparison.leads_to_fault) {
                self.go_to_first_fault();
            }
        }
    }

    pub fn go_to_first_fault(&mut self) {
        if let Some(findings) = self.comparison.findings() {
            self.reveal_on_both([SOURCE, CONVERTED].map(|side| findings.first_fault(side).map(Target::Node)));
        }
    }

    /// Selects a target on each canvas, and turns the side panes to the converted one if it has one.
    pub fn reveal_on_both(&mut self, targets: [Option<Target>; 2]) {
        let Some(pair) = self.tabs.shown_pair().filter(|_| targets != [None, None]) else { return };
        for (id, target) in pair.into_iter().zip(targets) {
            self.reveal_in(id, target);
            if target.is_some() {
                self.tabs.activate(id);
            }
        }
    }

    /// Selects the counterpart of the selection on the other canvas.
    pub fn link_selection(&mut self) {
        let (Some(pair), Some(findings)) = (self.tabs.shown_pair(), self.comparison.findings()) else { return };
        if self.comparison.correcting.is_none() {
            let other = usize::from(self.tabs.active_id() == Some(pair[SOURCE]));
            let target = self.selected_pair().map(|index| findings.targets[index][other]);
            self.reveal_in(pair[other], target);
        }
    }

    fn reveal_in(&mut self, id: TabId, target: Option<Target>) {
        match (self.tabs.documents.get_mut(&id), target) {
            (Some(document), Some(target)) => document.view.reveal(target),
            (Some(document), None) => document.view.select(None),
            (None, _) => {}
        }
    }

    /// The index of the report's pair that the selection belongs to.
    fn selected_pair(&self) -> Option<usize> {
        let side = self.tabs.shown_pair()?.iter().position(|&id| Some(id) == self.tabs.active_id())?;
        self.comparison.findings()?.pair_of(side, self.tabs.active()?.selected())
    }

    /// The two tensors of the selected pair.
    pub fn selected_difference(&self) -> Option<[Subject; 2]> {
        let (pair, [source, converted]) =
            (&self.comparison.report()?.pairs[self.selected_pair()?], self.tabs.paired_documents()?);
        let result = if self.comparison.measure == Measure::Own { &pair.own_tensor } else { &pair.b_tensor };
        let mut subjects = [
            Subject::in_model(&source.model, format!("Source: {}", source.model[pair.a].name), pair.a_tensor.clone()),
            Subject::in_model(&converted.model, format!("Converted: {}", converted.model[pair.b].name), result.clone()),
        ];
        // Labels are often packed only into the converted model, and hold for both.
        let label_files = [&source.model.attachments[..], &converted.model.attachments].concat();
        subjects.iter_mut().for_each(|subject| subject.label_files.clone_from(&label_files));
        Some(subjects)
    }
}
