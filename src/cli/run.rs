//! `tensorscope run`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::feeding::{self, RuntimeArguments};
use super::tensors::print_view;
use super::{ensure_printable, terminal};
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::json::TensorJson;
use tensorscope_core::tensor::{Quantization, Tensor, export};
use tensorscope_engine::feeds;
use tensorscope_engine::runtime::{Recorder, Request, Session};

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
    /// Fail at the first node that computes a NaN or an infinity
    #[arg(long)]
    stop_at_nan: bool,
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
    tensor: &'a Tensor,
    quantization: Option<&'a Arc<Quantization>>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    arguments.out.as_deref().map(export::FileKind::of).transpose()?;
    let model = super::open(&arguments.file)?;
    terminal::warn_of_damage(&model);
    let name = model.name.clone();
    run_model(model, arguments, out).context(name)
}

fn run_model(model: Arc<Model>, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let entry = model.find_entry(arguments.graph.as_deref())?;
    let feeds = feeding::gather(&model, entry, arguments.feeds.as_ref(), &arguments.feed)?;
    let fetches: Vec<(&str, ValueId)> = match arguments.fetch.is_empty() {
        true => model.entry_outputs(entry),
        false => arguments
            .fetch
            .iter()
            .map(|name| Ok((name.as_str(), model.find_fetch(entry, name)?)))
            .collect::<Result<_>>()?,
    };
    let request = Request { graph: entry.graph, feeds, fetches: fetches.iter().map(|(_, value)| *value).collect() };
    ensure!(
        !fetches.is_empty() || model[entry.graph].sequential,
        "the graph has no outputs; choose values with --fetch"
    );

    if arguments.json {
        let declared = request.fetches.iter().filter_map(|&value| model[value].ty.shape.to_fixed());
        ensure_printable(declared.map(|shape| shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size))))?;
    }

    let settings = arguments.runtime.settings();
    let budget = if arguments.all_values { settings.memory.limit() } else { 0 };
    let mut session = Session::new(model.clone(), settings)?;
    let (mut results, mut recorder, mut run_ms) = (Vec::new(), Recorder::default(), Vec::new());
    terminal::with_progress(|job| {
        job.begin_stage("Running");
        for _ in 0..arguments.repeat.unwrap_or(1) {
            if !arguments.keep_state {
                session.reset_state();
            }
            let start = Instant::now();
            recorder = Recorder::new(budget);
            recorder.stop_at_non_finite = arguments.stop_at_nan;
            results = match arguments.all_values || arguments.profile || arguments.stop_at_nan {
                true => session.run_observed(&request, job, &mut recorder)?,
                false => session.run(&request, job)?,
            };
            run_ms.push(milliseconds(start.elapsed()));
        }
        anyhow::Ok(())
    })?;
    if arguments.all_values && recorder.has_dropped_values() {
        terminal::warning("the earliest values were dropped to stay within --memory-limit");
    }

    let named = |name: String, value: ValueId, tensor| Named {
        name,
        tensor,
        quantization: model[value].ty.quantization.as_ref(),
    };
    let outputs: Vec<Named> =
        fetches.iter().zip(&results).map(|(&(name, value), tensor)| named(name.to_owned(), value, tensor)).collect();
    let kept = recorder.values().filter(|(value, _)| arguments.all_values && !request.fetches.contains(value));
    let values: Vec<Named> = kept
        .map(|(value, tensor)| match model.unwrapped_graph(model[value].graph) {
            graph if graph == entry.graph => named(model[value].name.to_string(), value, tensor),
            graph => named(format!("{}/{}", model[graph].name, model[value].name), value, tensor),
        })
        .collect();

    if let Some(path) = &arguments.out {
        let tensors: Vec<_> = outputs.iter().chain(&values).map(|named| (named.name.as_str(), named.tensor)).collect();
        export::save(path, &tensors)?;
    }
    let run_ms = arguments.repeat.map(|_| run_ms);
    let profile = arguments.profile.then(|| profile(&model, &recorder));
    if arguments.json {
        ensure_printable(outputs.iter().chain(&values).map(|named| named.tensor.len()))?;
        let values = arguments.all_values.then(|| to_json(&values));
        super::print_json(out, &Report { outputs: to_json(&outputs), values, run_ms, profile })?;
    } else {
        for Named { name, tensor, quantization } in values.iter().chain(&outputs) {
            print_view(out, name, &Tensor::clone(tensor).into(), *quantization)?;
        }
        print_times(out, profile.unwrap_or_default(), run_ms.unwrap_or_default())?;
    }
    Ok(())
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
    op: &'a str,
    ms: f64,
    executions: u64,
}

fn profile<'m>(model: &'m Model, recorder: &Recorder) -> Vec<NodeTime<'m>> {
    let times = recorder.timings().map(|(node, timing)| NodeTime {
        node: &model[node].name,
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
        (*ms, *executions) = (*ms + node.ms, *executions + node.executions);
    }
    let mut operators: Vec<_> = by_operator.into_iter().collect();
    operators.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
    let rows = operators.iter().map(|(op, (ms, executions))| [time(*ms), op.to_string(), format!("×{executions}")]);
    terminal::table(out, "Time by operator (a call includes what it calls)", rows)?;

    nodes.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    let rows = nodes.iter().take(SLOWEST_SHOWN).map(|node| [time(node.ms), node.op.to_owned(), node.node.to_owned()]);
    terminal::table(out, "Slowest nodes", rows)?;

    run_ms.sort_by(f64::total_cmp);
    if let (Some(&fastest), Some(&slowest)) = (run_ms.first(), run_ms.last()) {
        let rows = [("fastest", fastest), ("median", run_ms[run_ms.len() / 2]), ("slowest", slowest)];
        terminal::table(out, &format!("{} runs", run_ms.len()), rows.map(|(label, ms)| [time(ms), label.to_owned()]))?;
    }
    Ok(())
}
