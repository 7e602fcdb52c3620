//! `tensorscope diff`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tensorscope_core::model::ValueId;
use tensorscope_core::tensor::alloc::Allowance;
use tensorscope_engine::compare::{self, Limits, Options, Sample, Side, Verdict};
use tensorscope_engine::runtime::Settings;
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::recording;

use super::feeding::{self, RuntimeArguments};
use super::{Outcome, diff_json, diff_text, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 the models match, 1 they diverge, 2 their outputs could not all be compared.

Examples:
  tensorscope diff saved_model model.tflite
  tensorscope diff model.pb model_int8.tflite --feed input=@cat.jpg:range=-1..1
  tensorscope diff float.tflite int8.tflite --feeds photos:range=imagenet --max-error 0.05
  tensorscope diff float.tflite int4.tflite --graph decode --feeds first.npz --feeds second.npz --json
  tensorscope diff modules.npz model.tflite
  tensorscope diff model.tflite from_the_phone.npz
  tensorscope diff dump.mlir dump.mlir --graph-a 3:main --graph-b 4:main")]
pub struct Arguments {
    /// The source model, or a recording of its modules: an .npz or .safetensors file, or a folder of arrays
    a: PathBuf,
    /// The converted model, or a dump of the tensors that a device computed for A
    b: PathBuf,
    /// The function, subgraph or signature of both models
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// That of A alone; N:NAME picks from chunk N of a pass dump
    #[arg(long, value_name = "NAME")]
    graph_a: Option<String>,
    /// That of B alone
    #[arg(long, value_name = "NAME")]
    graph_b: Option<String>,
    /// Give a value of A, as for `run`; an input that is not given is seeded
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
    /// Pair a value of B with one of A; with nothing after =, leave it unpaired
    #[arg(long, value_name = "B=A")]
    pair: Vec<String>,
    /// An output with a larger relative error is never a match
    /// [default: 0.01; 0.1 with narrow floats; 0.15 with quantization]
    #[arg(long, value_name = "X", value_parser = share)]
    max_error: Option<f64>,
    /// An operation's own relative error up to this is never a fault
    #[arg(long, value_name = "X", default_value_t = Limits::default().tolerance, value_parser = share)]
    tolerance: f64,
    /// How many times the noise of its types an operation's own error may be
    #[arg(long, value_name = "X", default_value_t = Limits::default().noise_factor, value_parser = share)]
    noise_factor: f64,
    /// The relative error that clipping to a quantized range may cause
    #[arg(long, value_name = "X", default_value_t = Limits::default().saturation, value_parser = share)]
    saturation: f64,
    /// List every fault, every operation and every structural difference
    #[arg(long)]
    all: bool,
    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    runtime: RuntimeArguments,
}

/// `0.05` or `5%`.
fn share(text: &str) -> Result<f64, &'static str> {
    let parsed = match text.strip_suffix('%') {
        Some(percentage) => percentage.parse().map(|value: f64| value / 100.0),
        None => text.parse(),
    };
    parsed.ok().filter(|value| *value >= 0.0).ok_or("expected a number of zero or more")
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<Outcome> {
    let a = open(&arguments.a, arguments.graph_a.as_ref().or(arguments.graph.as_ref()))?;
    let b = open(&arguments.b, arguments.graph_b.as_ref().or(arguments.graph.as_ref()))?;
    let settings = arguments.runtime.settings();
    let mut limits = Limits::default();
    limits.max_error = arguments.max_error;
    limits.tolerance = arguments.tolerance;
    limits.noise_factor = arguments.noise_factor;
    limits.saturation = arguments.saturation;
    let fed = if a.is_recording() { &b } else { &a };
    let options = Options {
        samples: samples(arguments, fed, &settings).with_context(|| fed.model.name.clone())?,
        seed: arguments.seed,
        limits,
        corrections: arguments.pair.iter().map(|flag| correction(flag, &a, &b)).collect::<Result<_>>()?,
        settings,
        ..Options::default()
    };
    // The limit then holds for feeds and for the comparison's own tensors too.
    Allowance::new(options.settings.memory.clone()).adopt();
    let report = terminal::with_progress(|job| compare::compare(&a, &b, &options, job))?;

    if arguments.json {
        super::print_json(out, &diff_json::report(&a.model, &b.model, &report))?;
    } else {
        diff_text::print(&a.model, &b.model, &report, arguments.all, out)?;
    }
    out.flush()?;
    Ok(match report.verdict {
        Verdict::Match => Outcome::Done,
        Verdict::Diverges => Outcome::Diverges,
        Verdict::Inconclusive => {
            let cause = report.obstacle.as_deref().unwrap_or("there are none");
            terminal::error(&format!("the outputs could not all be compared: {cause}"));
            Outcome::Failed
        }
    })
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

fn samples(arguments: &Arguments, a: &Side, settings: &Settings) -> Result<Vec<Sample>> {
    let flagged = feeding::gather(&a.model, a.entry, None, &arguments.feed, &settings.memory)?;
    let mut samples = Vec::new();
    if arguments.feeds.is_empty() {
        samples.extend((1..=arguments.samples.max(1)).map(|number| Sample::of(format!("sample {number}"), Vec::new())));
    }
    for path in &arguments.feeds {
        // A colon may be part of the path.
        let split = path.to_str().and_then(|text| text.rsplit_once(':'));
        samples.extend(match split.filter(|(_, options)| options.contains('=') && !path.exists()) {
            Some((path, options)) => Sample::all_in(Path::new(path), a, options)?,
            None => Sample::all_in(path, a, "")?,
        });
    }
    Ok(samples.into_iter().map(|sample| sample.with(flagged.clone())).collect())
}

fn correction(flag: &str, a: &Side, b: &Side) -> Result<(ValueId, Option<ValueId>)> {
    let find =
        |side: &Side, name: &str| side.model.find_fetch(side.entry, name).with_context(|| side.model.name.clone());
    match flag.split_once('=').with_context(|| format!("--pair {flag:?} must be B=A"))? {
        (converted, "") => Ok((find(b, converted)?, None)),
        (converted, source) => Ok((find(b, converted)?, Some(find(a, source)?))),
    }
}
