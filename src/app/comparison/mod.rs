//! Comparing the two models that stand side by side: the job, the user's corrections, and the linked selection.

mod explanation;
mod findings;
mod pane;
mod plot;

use anyhow::Result;
use eframe::egui::Context;
use findings::{Findings, Measure};
use pane::Page;

use super::debugger::Feed;
use super::document::Document;
use super::graph_view::{Overlay, Target};
use super::tab_source::TabId;
use super::tabs::Tabs;

use super::task::{Task, discard_any, is_cancellation};
use super::viewer::TensorSubject;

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
        self.wanted = true;
        self.leads_to_fault = true;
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
        let seed = self.seed;
        let tolerances = self.tolerances;
        let corrections = self.corrections.clone();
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

impl Comparison {
    /// Starts the comparison that is wanted, and collects the one that has ended. Gives the fault to go to, if any.
    pub fn poll(&mut self, ctx: &Context, documents: Option<[&Document; 2]>) -> Option<[Option<Target>; 2]> {
        if self.wanted
            && let Some(documents) = documents
        {
            self.renew(ctx);
            self.task = Some(Task::spawn(ctx, self.work(documents)));
            self.wanted = false;
        }
        let outcome = Task::take_finished(&mut self.task)?;
        self.outcome = if outcome.as_ref().is_err_and(is_cancellation) { None } else { Some(outcome) };
        std::mem::take(&mut self.leads_to_fault).then(|| self.first_fault())
    }

    pub fn has_fault(&self) -> bool {
        self.report().is_some_and(|report| !report.faults.is_empty())
    }

    /// On the source's canvas, and on the converted model's.
    pub fn first_fault(&self) -> [Option<Target>; 2] {
        [SOURCE, CONVERTED].map(|side| self.findings()?.first_fault(side).map(Target::Node))
    }

    /// While the canvases are linked: the tab that is not in front, and what to select there.
    pub fn counterpart(&self, tabs: &Tabs) -> Option<(TabId, Option<Target>)> {
        if self.correcting.is_some() {
            return None;
        }
        let findings = self.findings()?;
        let other = 1 - tabs.side_of(tabs.active_id()?)?;
        Some((tabs.pair?[other], self.selected_pair(tabs).map(|index| findings.targets[index][other])))
    }

    /// The index of the report's pair that the selection belongs to.
    fn selected_pair(&self, tabs: &Tabs) -> Option<usize> {
        self.findings()?.pair_of(tabs.side_of(tabs.active_id()?)?, tabs.active()?.selected())
    }

    /// The two tensors of the selected pair.
    pub fn selected_tensors(&self, tabs: &Tabs) -> Option<[TensorSubject; 2]> {
        let pair = &self.report()?.pairs[self.selected_pair(tabs)?];
        let [source, converted] = tabs.paired_documents()?;
        let result = if self.measure == Measure::Own { &pair.own_tensor } else { &pair.b_tensor };
        let mut subjects = [
            TensorSubject::in_model(
                &source.model,
                format!("Source: {}", source.model[pair.a].name),
                pair.a_tensor.clone(),
            ),
            TensorSubject::in_model(
                &converted.model,
                format!("Converted: {}", converted.model[pair.b].name),
                result.clone(),
            ),
        ];
        // Labels are often packed only into the converted model, and hold for both.
        let label_files = [&source.model.attachments[..], &converted.model.attachments].concat();
        for subject in subjects.iter_mut() {
            subject.label_files.clone_from(&label_files);
        }
        Some(subjects)
    }
}
