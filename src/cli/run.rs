//! `tensorscope run`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::feeding::{self, Precision, RuntimeArguments};
use super::tensors::print_view;
use super::{ensure_printable, saving, terminal};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Entry, Model, ValueId, Vocabulary};
use tensorscope_core::tensor::json::TensorJson;
use tensorscope_core::tensor::{Quantization, Tensor, export};
use tensorscope_engine::feeds;
use tensorscope_engine::runtime::{KernelSet, Message, Messages, Recorder, Request, Session, Settings};

const SLOWEST_SHOWN: usize = 15;

#[derive(clap::Args)]
#[command(after_help = format!("A feed's VALUE is one of:
{}

Examples:
  tensorscope run model.tflite --feed input=@cat.jpg:range=-1..1
  tensorscope run model.pb --feed block1/Relu=random:7 --fetch block2/Relu --out values.npz
  tensorscope run model.mlir --feeds inputs.npz --stop-at-nan --profile", feeds::SYNTAX))]
pub struct Arguments {
    /// A model file or a SavedModel folder
    file: PathBuf,
    /// The function, subgraph or signature to run
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// Give a value, at an input or anywhere else
    #[arg(long, value_name = "NAME=VALUE")]
    feed: Vec<String>,
    /// Read feeds from an .npz or .json file
    #[arg(long, value_name = "FILE")]
    feeds: Option<PathBuf>,
    /// A value to compute [default: the graph's outputs]
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// Print the results in full, as JSON
    #[arg(long)]
    json: bool,
    /// Save the results as .npz, .npy, .csv or .json
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also keep and report every value computed on the way
    #[arg(long)]
    all_values: bool,
    /// Report the time of each operator and node
    #[arg(long)]
    profile: bool,
    /// Fail at the first node where a NaN appears or a finite value overflows
    #[arg(long)]
    stop_at_nan: bool,
    /// With f16, round constants, values and sums as a phone's GPU does, and list what comes near the limit
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    precision: Precision,
    /// Run N times, each from the file's own state, and report each wall time
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// With --repeat, let variables and tables carry over from run to run
    #[arg(long, requires = "repeat")]
    keep_state: bool,
    #[command(flatten)]
    runtime: RuntimeArguments,
}

struct Named<'a> {
    name: String,
    /// For people: with the short name in place of the file's own.
    title: String,
    tensor: &'a Tensor,
    quantization: Option<&'a Arc<Quantization>>,
}

impl<'a> Named<'a> {
    fn new(model: &'a Model, name: String, value: ValueId, tensor: &'a Tensor) -> Named<'a> {
        let title = match name.strip_suffix(model[value].name.as_str()) {
            Some(function) if function.is_empty() || function.ends_with('/') => {
                format!("{function}{}", model.short_name(value))
            }
            _ => name.clone(),
        };
        Named { name, title, tensor, quantization: model[value].ty.quantization.as_ref() }
    }
}

/// What the last run gave, and how long each took.
#[derive(Default)]
struct Runs {
    results: Vec<Tensor>,
    recorder: Recorder,
    run_ms: Vec<f64>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    if let Some(path) = &arguments.out {
        export::FileKind::of(path)?;
        let fed = arguments.feed.iter().flat_map(|flag| feeding::files_of(flag));
        let inputs: Vec<&Path> = fed.chain(arguments.feeds.as_deref()).chain([&*arguments.file]).collect();
        saving::check(path, inputs)?;
    }
    let model = super::open(&arguments.file)?;
    terminal::warn_of_damage(&model);
    run_model(&model, arguments, out).with_context(|| model.name.clone())
}

fn run_model(model: &Arc<Model>, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let entry = model.find_entry(arguments.graph.as_deref())?;
    let settings = Settings { runs_once: arguments.repeat.is_none(), ..arguments.runtime.settings() };
    let feeds = feeding::gather(model, entry, arguments.feeds.as_ref(), &arguments.feed, &settings.memory)?;
    let fetches = fetches(model, entry, arguments)?;
    let request = Request { graph: entry.graph, feeds, fetches: fetches.iter().map(|(_, value)| *value).collect() };
    let kernels = has_kernel_sets(model).then_some(settings.kernels);

    let mut session = Session::new(model.clone(), settings)?;
    session.set_patch(&arguments.precision.patch(model));
    let runs = terminal::with_progress(|job| repeat(&mut session, &request, arguments, job));
    // What a model printed may explain why it failed.
    print_messages(model, session.messages());
    let Runs { results, recorder, run_ms } = runs?;
    if arguments.all_values && recorder.has_dropped_values() {
        terminal::warning("the earliest values were dropped to stay within --memory-limit");
    }

    let named = fetches.iter().zip(&results);
    let outputs: Vec<Named> =
        named.map(|(&(name, value), tensor)| Named::new(model, name.to_owned(), value, tensor)).collect();
    let values = if arguments.all_values { other_values(model, &request, &recorder) } else { Vec::new() };
    if let Some(path) = &arguments.out {
        let tensors: Vec<_> = outputs.iter().chain(&values).map(|named| (named.name.as_str(), named.tensor)).collect();
        saving::save(|| export::save(path, &tensors))?;
    }

    let run_ms = arguments.repeat.map(|_| run_ms);
    let profile = arguments.profile.then(|| profile(model, &recorder));
    if arguments.json {
        ensure_printable(outputs.iter().chain(&values).map(|named| named.tensor.len()))?;
        let messages = session.messages().kept.iter();
        let report = Report {
            outputs: to_json(&outputs),
            values: arguments.all_values.then(|| to_json(&values)),
            run_ms,
            profile,
            kernels: kernels.map(KernelSet::id),
            messages: messages.map(|Message { node, text }| MessageJson { node: &model[*node].name, text }).collect(),
        };
        return super::print_json(out, &report);
    }
    if let Some(kernels) = kernels {
        writeln!(out, "Computed as by {}.", kernels.label())?;
    }
    for Named { title, tensor, quantization, .. } in values.iter().chain(&outputs) {
        print_view(out, title, &Tensor::clone(tensor).into(), *quantization)?;
    }
    print_times(out, profile.unwrap_or_default(), run_ms.unwrap_or_default())
}

fn has_kernel_sets(model: &Model) -> bool {
    model.nodes.iter().any(|node| node.op.vocabulary == Vocabulary::Tflite)
}

fn fetches<'a>(model: &'a Model, entry: Entry, arguments: &'a Arguments) -> Result<Vec<(&'a str, ValueId)>> {
    let mut fetches = Vec::new();
    for name in &arguments.fetch {
        fetches.push((name.as_str(), model.find_fetch(entry, name)?));
    }
    if fetches.is_empty() {
        fetches = model.entry_outputs(entry);
    }
    ensure!(
        !fetches.is_empty() || model[entry.graph].sequential,
        "the graph has no outputs; choose values with --fetch"
    );

    // The file may tell, before the run, that the results are too large to print.
    if arguments.json {
        let declared = fetches.iter().map(|&(_, value)| &model[value]).filter(|value| !value.inferred);
        let shapes = declared.filter_map(|value| value.ty.shape.to_fixed());
        ensure_printable(shapes.map(|shape| shape.into_iter().fold(1, usize::saturating_mul)))?;
    }
    Ok(fetches)
}

fn repeat(session: &mut Session, request: &Request, arguments: &Arguments, job: &Job) -> Result<Runs> {
    job.begin_stage("Running");
    let budget = if arguments.all_values { session.settings().memory.limit() } else { 0 };
    let mut runs = Runs::default();
    for _ in 0..arguments.repeat.unwrap_or(1) {
        if !arguments.keep_state {
            session.reset_state();
        }
        let start = Instant::now();
        runs.recorder = Recorder::new(budget);
        runs.recorder.stop_at_non_finite = arguments.stop_at_nan;
        runs.results = if arguments.all_values || arguments.profile || arguments.stop_at_nan {
            session.run_observed(request, job, &mut runs.recorder)?
        } else {
            session.run(request, job)?
        };
        runs.run_ms.push(milliseconds(start.elapsed()));
    }
    Ok(runs)
}

/// All that was computed and not fetched. A value of a called function goes by that function's name too.
fn other_values<'a>(model: &'a Model, request: &Request, recorder: &'a Recorder) -> Vec<Named<'a>> {
    let fetched: BTreeSet<&ValueId> = request.fetches.iter().collect();
    let mut values = Vec::new();
    for (value, tensor) in recorder.values().filter(|(value, _)| !fetched.contains(value)) {
        let graph = model.unwrapped_graph(model[value].graph);
        let name = &model[value].name;
        let name = if graph == request.graph { name.to_string() } else { format!("{}/{name}", model[graph].name) };
        values.push(Named::new(model, name, value, tensor));
    }
    values
}

fn print_messages(model: &Model, messages: &Messages) {
    for Message { node, text } in &messages.kept {
        terminal::note(&format!("{}: {text}", model.short_name(*node)));
    }
    if messages.left_out > 0 {
        terminal::note(&format!("and {} more messages", messages.left_out));
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

#[derive(Serialize)]
struct Report<'a> {
    outputs: Vec<NamedJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<NamedJson<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_ms: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Vec<NodeTime<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernels: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    messages: Vec<MessageJson<'a>>,
}

#[derive(Serialize)]
struct MessageJson<'a> {
    node: &'a str,
    text: &'a str,
}

#[derive(Serialize)]
struct NamedJson<'a> {
    name: &'a str,
    #[serde(flatten)]
    tensor: TensorJson<'a>,
}

fn to_json<'a>(tensors: &'a [Named]) -> Vec<NamedJson<'a>> {
    tensors.iter().map(|named| NamedJson { name: &named.name, tensor: named.tensor.into() }).collect()
}

#[derive(Serialize)]
struct NodeTime<'a> {
    node: &'a str,
    #[serde(skip)]
    short_name: &'a str,
    op: &'a str,
    ms: f64,
    executions: u64,
}

fn profile<'m>(model: &'m Model, recorder: &Recorder) -> Vec<NodeTime<'m>> {
    let times = recorder.timings().map(|(node, timing)| NodeTime {
        node: &model[node].name,
        short_name: model.short_name(node),
        op: &model[node].op.spelling,
        ms: milliseconds(timing.total),
        executions: timing.executions,
    });
    times.collect()
}

fn print_times(out: &mut dyn Write, mut nodes: Vec<NodeTime>, mut run_ms: Vec<f64>) -> Result<()> {
    let time = |ms: f64| format!("{ms:9.3} ms");
    let mut by_operator: BTreeMap<&str, (f64, u64)> = BTreeMap::new();
    for node in &nodes {
        let (ms, executions) = by_operator.entry(node.op).or_default();
        *ms += node.ms;
        *executions += node.executions;
    }
    let mut operators: Vec<_> = by_operator.into_iter().collect();
    operators.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
    let rows = operators.iter().map(|(op, (ms, executions))| [time(*ms), op.to_string(), format!("×{executions}")]);
    terminal::table(out, "Time by operator (a call includes what it calls)", rows)?;

    nodes.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    let rows =
        nodes.iter().take(SLOWEST_SHOWN).map(|node| [time(node.ms), node.op.to_owned(), node.short_name.to_owned()]);
    terminal::table(out, "Slowest nodes", rows)?;

    run_ms.sort_by(f64::total_cmp);
    if let (Some(&fastest), Some(&slowest)) = (run_ms.first(), run_ms.last()) {
        let rows = [("fastest", fastest), ("median", run_ms[run_ms.len() / 2]), ("slowest", slowest)];
        terminal::table(out, &format!("{} runs", run_ms.len()), rows.map(|(label, ms)| [time(ms), label.to_owned()]))?;
    }
    Ok(())
}
