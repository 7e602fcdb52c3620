//! What the user chooses about a comparison: its samples and its limits.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use eframe::egui::{Button, DragValue, Grid, Ui};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Model, Name};
use tensorscope_engine::compare::{Feeds, Limits, Options, Sample, Side};
use tensorscope_engine::runtime::KernelSet;

use super::{CONVERTED, SOURCE};
use crate::app::action::{Action, FilePurpose};
use crate::app::debugger::Feed;
use crate::app::document::Document;
use crate::app::tab_source::TabSource;
use crate::app::widgets::{self, counted};

/// What the field for the limit starts with.
const FIRST_MAX_ERROR: f64 = 0.1;

#[derive(Clone, Default)]
pub struct Inputs {
    /// Each file in it is a sample.
    pub folder: Option<PathBuf>,
    /// How its pictures are scaled: `range=imagenet`.
    picture_options: String,
    /// How many samples to draw, beyond the first, for the inputs that are random.
    pub further_draws: usize,
    seed: u64,
    limits: Limits,
    in_half: bool,
    /// Further samples that the user has put together in the Run pane.
    kept_samples: Vec<Vec<Feed>>,
    /// A converted value and its partner, by name so that they outlive a reload.
    pub corrections: Vec<(Name, Option<Name>)>,
}

/// All that a comparison ran with.
#[derive(Clone)]
pub struct Setup {
    pub sides: [Side; 2],
    pub options: Options,
    /// Those of the command that does the same, and the inputs that they cannot give.
    pub arguments: Vec<String>,
    pub set_in_the_window: Vec<Name>,
}

impl Setup {
    pub fn models(&self) -> [&Arc<Model>; 2] {
        self.sides.each_ref().map(|side| &side.model)
    }

    /// The side whose operations are judged: the converted one, unless that is a dump.
    pub fn judged_side(&self) -> usize {
        if self.sides[CONVERTED].is_recording() { SOURCE } else { CONVERTED }
    }
}

/// The side that is fed: the source, unless that is a recording.
fn fed_side(documents: [&Document; 2]) -> usize {
    if documents[SOURCE].is_recording() { CONVERTED } else { SOURCE }
}

fn chosen_feeds(document: &Document) -> (Side, Vec<Feed>) {
    let (entry, feeds) = document.debugger.entry_and_chosen_feeds(document.view.graph());
    (Side { model: document.model.clone(), entry }, feeds)
}

fn build(side: &Side, feeds: &[Feed]) -> Result<Feeds> {
    let mut built = Feeds::new();
    for feed in feeds {
        let feed = Feed { value: side.model.find_feed(side.entry, &feed.name)?, ..feed.clone() };
        built.push((feed.value, feed.build(&side.model)?));
    }
    Ok(built)
}

impl Inputs {
    /// Gives the work of reading the samples, for a background thread.
    pub fn prepare(&self, documents: [&Document; 2]) -> impl FnOnce(&Job) -> Result<Setup> + Send + use<> {
        let sides = documents.map(|document| chosen_feeds(document).0);
        let (fed, feeds) = chosen_feeds(documents[fed_side(documents)]);
        let judged = if documents[CONVERTED].is_recording() { SOURCE } else { CONVERTED };
        let settings = documents[judged].debugger.options.settings();
        let mut inputs = self.clone();
        if documents[CONVERTED].is_recording() {
            inputs.in_half = false;
            inputs.corrections.clear();
        }
        let arguments = inputs.arguments(documents, &sides, settings.kernels);
        move |job| {
            job.begin_stage("Preparing the inputs");
            let find = |side: usize, name: &Name| sides[side].model.find_fetch(sides[side].entry, name).ok();
            let corrections = inputs.corrections.iter().filter_map(|(converted, partner)| {
                Some((find(CONVERTED, converted)?, partner.as_ref().and_then(|partner| find(SOURCE, partner))))
            });
            let options = Options {
                samples: inputs.samples(&fed, &feeds)?,
                seed: inputs.seed,
                limits: inputs.limits,
                corrections: corrections.collect(),
                settings,
                in_half: inputs.in_half,
                keeps_tensors: true,
            };
            let in_window = feeds.iter().chain(inputs.kept_samples.iter().flatten());
            let set_in_the_window = in_window.map(|feed| feed.name.clone()).collect();
            Ok(Setup { sides, options, arguments, set_in_the_window })
        }
    }

    fn samples(&self, fed: &Side, feeds: &[Feed]) -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        if let Some(folder) = &self.folder {
            let chosen = build(fed, feeds)?;
            let files = Sample::all_in(folder, fed, self.picture_options.trim())?;
            samples.extend(files.into_iter().map(|sample| sample.or(chosen.clone())));
        } else {
            for draw in 0..=self.further_draws {
                let drawn: Vec<Feed> = feeds.iter().map(|feed| feed.redrawn(draw as u64)).collect();
                samples.push(Sample::of(format!("sample {}", draw + 1), build(fed, &drawn)?));
            }
        }
        for (index, kept) in self.kept_samples.iter().enumerate() {
            samples.push(Sample::of(format!("kept sample {}", index + 1), build(fed, kept)?));
        }
        Ok(samples)
    }

    fn arguments(&self, documents: [&Document; 2], sides: &[Side; 2], kernels: KernelSet) -> Vec<String> {
        let mut words = vec!["diff".to_owned()];
        words.extend(documents.map(|document| match &document.source {
            TabSource::Sample(sample) => format!("sample:{}", sample.name),
            source => source.name_among(documents.iter().map(|document| &document.source)),
        }));
        let mut add = |flag: &str, value: String| words.extend([flag.to_owned(), value]);
        for (flag, Side { model, entry }) in ["--graph-a", "--graph-b"].into_iter().zip(sides) {
            if model.find_entry(None).is_ok_and(|usual| usual.graph != entry.graph) {
                add(flag, model.signature(*entry).map_or(&model[entry.graph].name, |known| &known.name).to_string());
            }
        }
        if let Some(folder) = &self.folder {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            let options = self.picture_options.trim();
            add("--feeds", if options.is_empty() { name.into() } else { format!("{name}:{options}") });
        } else if self.further_draws > 0 {
            add("--samples", (self.further_draws + 1).to_string());
        }
        for (converted, partner) in &self.corrections {
            add("--pair", format!("{converted}={}", partner.as_deref().unwrap_or_default()));
        }
        let usual = Limits::default();
        let limits = &self.limits;
        for (flag, value, is_usual) in [
            ("--seed", self.seed.to_string(), self.seed == 0),
            ("--max-error", limits.max_error.unwrap_or_default().to_string(), limits.max_error.is_none()),
            ("--tolerance", limits.tolerance.to_string(), limits.tolerance == usual.tolerance),
            ("--noise-factor", limits.noise_factor.to_string(), limits.noise_factor == usual.noise_factor),
            ("--saturation", limits.saturation.to_string(), limits.saturation == usual.saturation),
            ("--kernels", kernels.id().into(), kernels == KernelSet::Default),
            ("--precision", "f16".into(), !self.in_half),
        ] {
            if !is_usual {
                add(flag, value);
            }
        }
        words
    }

    pub fn show(&mut self, ui: &mut Ui, documents: [&Document; 2], actions: &mut Vec<Action>) {
        self.show_samples(ui, chosen_feeds(documents[fed_side(documents)]).1, actions);
        ui.separator();
        if !documents[CONVERTED].is_recording() {
            widgets::checkbox(ui, &mut self.in_half, "Run the converted model in f16, as a phone's GPU does");
        }
        ui.horizontal(|ui| {
            let mut is_chosen = self.limits.max_error.is_some();
            if widgets::checkbox(ui, &mut is_chosen, "Set the largest error of an output").changed() {
                self.limits.max_error = is_chosen.then_some(FIRST_MAX_ERROR);
            }
            if let Some(max_error) = &mut self.limits.max_error {
                ui.add(DragValue::new(max_error).range(0.0..=10.0).speed(1e-3));
            }
        });
        let limits = &mut self.limits;
        Grid::new("limits").show(ui, |ui| {
            for (label, field) in [
                ("Further random samples", DragValue::new(&mut self.further_draws).range(0..=63).speed(0.1)),
                ("Seed", DragValue::new(&mut self.seed).speed(0.1)),
                ("Own error that always passes", DragValue::new(&mut limits.tolerance).range(0.0..=1.0).speed(1e-4)),
                ("Times the expected noise", DragValue::new(&mut limits.noise_factor).range(1.0..=100.0).speed(0.05)),
                ("Error from clipping", DragValue::new(&mut limits.saturation).range(0.0..=1.0).speed(1e-3)),
            ] {
                ui.label(label);
                ui.add(field);
                ui.end_row();
            }
        });
    }

    fn show_samples(&mut self, ui: &mut Ui, feeds: Vec<Feed>, actions: &mut Vec<Action>) {
        if let Some(folder) = &self.folder {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            ui.label(format!("The samples are the files in {}.", widgets::shortened(&name, 40)));
            ui.add(widgets::text_field(&mut self.picture_options, "Options for pictures, such as range=imagenet"));
            if ui.link("Forget the folder").clicked() {
                self.folder = None;
            }
        } else {
            let chosen = counted(feeds.len(), "input");
            ui.label(widgets::muted(ui, format!("The Run pane sets {chosen}; any others are made up.")));
        }
        if ui.button("Take samples from a folder…").clicked() {
            actions.push(Action::ChooseFile(FilePurpose::Samples));
            ui.close();
        }
        if ui.add_enabled(!feeds.is_empty(), Button::new("Keep the Run pane's feeds as one more sample")).clicked() {
            self.kept_samples.push(feeds);
        }
        if !self.kept_samples.is_empty()
            && ui.link(format!("Forget the {}", counted(self.kept_samples.len(), "kept sample"))).clicked()
        {
            self.kept_samples.clear();
        }
    }
}
