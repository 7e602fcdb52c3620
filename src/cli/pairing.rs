//! The flags that `diff` and `advise` share: the graphs of two models, their samples, and the limit of error.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tensorscope_core::tensor::alloc::Allowance;
use tensorscope_engine::compare::{Options, Sample, Side};
use tensorscope_engine::runtime::Settings;
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::recording;

use super::feeding::{self, Precision, RuntimeArguments};
use super::terminal;

#[derive(clap::Args)]
pub struct PairArguments {
    /// The function, subgraph or signature of both models
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// That of the first alone; N:NAME picks from chunk N of a pass dump
    #[arg(long, value_name = "NAME")]
    graph_a: Option<String>,
    /// That of the second alone
    #[arg(long, value_name = "NAME")]
    graph_b: Option<String>,
    /// Give a value of the first model, as for `run`; an input that is not given is seeded
    #[arg(long, value_name = "NAME=VALUE")]
    feed: Vec<String>,
    /// Take a sample from an .npz or .json file or a picture, or one from each such file in a folder.
    /// A picture's options may follow a colon
    #[arg(long, value_name = "FILE|FOLDER")]
    feeds: Vec<PathBuf>,
    /// How many samples to try when no --feeds are given
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "feeds")]
    samples: u16,
    /// The seed of the inputs that are not given
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// An output with a larger relative error is never a match
    /// [default: 0.01; 0.1 with narrow floats; 0.15 with quantization]
    #[arg(long, value_name = "X", value_parser = share)]
    max_error: Option<f64>,
    /// Run the second model in this precision; f16 is what a phone's GPU does
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    precision: Precision,
    #[command(flatten)]
    runtime: RuntimeArguments,
}

/// `0.05` or `5%`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let parsed = match text.strip_suffix('%') {
        Some(percentage) => percentage.parse().map(|value: f64| value / 100.0),
        None => text.parse(),
    };
    parsed.ok().filter(|value| *value >= 0.0).ok_or("expected a number of zero or more")
}

impl PairArguments {
    pub fn open(&self, a: &Path, b: &Path) -> Result<(Side, Side, Options)> {
        let a = open(a, self.graph_a.as_ref().or(self.graph.as_ref()))?;
        let b = open(b, self.graph_b.as_ref().or(self.graph.as_ref()))?;
        let settings = self.runtime.settings();
        // The limit then holds for feeds and for the comparison's own tensors too.
        Allowance::new(settings.memory.clone()).adopt();
        let fed = if a.is_recording() { &b } else { &a };
        let mut options = Options {
            samples: samples(self, fed, &settings).with_context(|| fed.model.name.clone())?,
            seed: self.seed,
            in_half: self.precision == Precision::F16,
            settings,
            ..Options::default()
        };
        options.limits.max_error = self.max_error;
        Ok((a, b, options))
    }

    /// The files and folders that the feeds come from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let flagged = self.feed.iter().flat_map(|flag| feeding::files_of(flag));
        flagged.chain(self.feeds.iter().map(|path| with_options(path).0))
    }
}

/// Splits off a picture's options. A colon may also be part of the path.
fn with_options(path: &Path) -> (&Path, &str) {
    match path.to_str().and_then(|text| text.rsplit_once(':')) {
        Some((file, options)) if options.contains('=') && !path.exists() => (Path::new(file), options),
        _ => (path, ""),
    }
}

fn open(path: &Path, graph: Option<&String>) -> Result<Side> {
    if recording::is_at(path) {
        let model = terminal::with_progress(|job| load(ModelSource::Recording(path), job))?;
        terminal::warn_of_damage(&model);
        return Ok(Side { entry: model.find_entry(None)?, model });
    }
    let model = super::open(path)?;
    terminal::warn_of_damage(&model);
    let entry = model.find_entry(graph.map(String::as_str)).with_context(|| model.name.clone())?;
    Ok(Side { model, entry })
}

fn samples(arguments: &PairArguments, a: &Side, settings: &Settings) -> Result<Vec<Sample>> {
    let flagged = feeding::gather(&a.model, a.entry, None, &arguments.feed, &settings.memory)?;
    let mut samples = Vec::new();
    if arguments.feeds.is_empty() {
        samples.extend((1..=arguments.samples.max(1)).map(|number| Sample::of(format!("sample {number}"), Vec::new())));
    }
    for path in &arguments.feeds {
        let (path, options) = with_options(path);
        samples.extend(Sample::all_in(path, a, options)?);
    }
    Ok(samples.into_iter().map(|sample| sample.with(flagged.clone())).collect())
}
