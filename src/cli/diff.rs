//! `tensorscope diff`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::feeding::{self, RuntimeArguments};
use super::terminal::{self, table};
use super::{Outcome, diff_json};
use tensorscope_core::model::{Entry, Model, NodeId};
use tensorscope_core::tensor::text::{escape_controls, rounded};
use tensorscope_engine::compare::{self, Options, Pair, Report, Side, Tolerances, Verdict, percent};

const MOST_FAULTS_SHOWN: usize = 5;
const MOST_ROWS: usize = 12;

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 the models match, 1 they diverge, 2 their outputs could not all be compared.

Examples:
  tensorscope diff saved_model model.tflite
  tensorscope diff model.pb model_int8.tflite --feed input=@cat.jpg:range=-1..1
  tensorscope diff model.pb model.tflite --feeds first.npz --feeds second.npz --json
  tensorscope diff dump.mlir dump.mlir --graph-a 3:main --graph-b 4:main")]
pub struct Arguments {
    /// The source model
    a: PathBuf,
    /// The converted model
    b: PathBuf,
    /// The function, subgraph or signature of A; N:NAME picks from chunk N of a pass dump
    #[arg(long, value_name = "NAME")]
    graph_a: Option<String>,
    /// The same for B
    #[arg(long, value_name = "NAME")]
    graph_b: Option<String>,
    /// Give a value of A, as for `run`; an input that is not given is seeded
    #[arg(long, value_name = "NAME=VALUE")]
    feed: Vec<String>,
    /// Read feeds from an .npz or .json file; each file is one sample
    #[arg(long, value_name = "FILE")]
    feeds: Vec<PathBuf>,
    /// How many samples to try when no --feeds file is given
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "feeds")]
    samples: u16,
    /// The seed of the inputs that are not given
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Pair a value of B with one of A; with nothing after =, leave it unpaired
    #[arg(long, value_name = "B=A")]
    pair: Vec<String>,
    /// An operation's own relative error up to this is never a fault
    #[arg(long, value_name = "X", default_value_t = Tolerances::default().relative, value_parser = tolerance)]
    tolerance: f64,
    /// How many times the noise of its types an operation's own error may be
    #[arg(long, value_name = "X", default_value_t = Tolerances::default().noise_factor, value_parser = tolerance)]
    noise_factor: f64,
    /// The relative error that clipping to a quantized range may cause
    #[arg(long, value_name = "X", default_value_t = Tolerances::default().saturation, value_parser = tolerance)]
    saturation: f64,
    /// List every pair and every structural difference
    #[arg(long)]
    all: bool,
    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    runtime: RuntimeArguments,
}

fn tolerance(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|value: &f64| *value >= 0.0).ok_or("expected a number of zero or more".into())
}

fn open(path: &Path, graph: Option<&str>) -> Result<(Arc<Model>, Entry)> {
    let model = super::open(path)?;
    terminal::warn_of_damage(&model);
    let entry = model.find_entry(graph).with_context(|| model.name.clone())?;
    Ok((model, entry))
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<Outcome> {
    let (a, a_entry) = open(&arguments.a, arguments.graph_a.as_deref())?;
    let (b, b_entry) = open(&arguments.b, arguments.graph_b.as_deref())?;
    let files: Vec<Option<&PathBuf>> = match arguments.feeds.is_empty() {
        true => vec![None; arguments.samples.into()],
        false => arguments.feeds.iter().map(Some).collect(),
    };
    let samples = files
        .into_iter()
        .map(|file| feeding::gather(&a, a_entry, file, &arguments.feed, &arguments.runtime.settings().memory))
        .collect::<Result<_>>();
    let correction = |flag: &String| {
        let (converted, source) = flag.split_once('=').with_context(|| format!("--pair {flag:?} must be B=A"))?;
        let source = (!source.is_empty()).then(|| a.find_fetch(a_entry, source).with_context(|| a.name.clone()));
        Ok((b.find_fetch(b_entry, converted).with_context(|| b.name.clone())?, source.transpose()?))
    };
    let options = Options {
        samples: samples.with_context(|| a.name.clone())?,
        seed: arguments.seed,
        tolerances: Tolerances {
            relative: arguments.tolerance,
            noise_factor: arguments.noise_factor,
            saturation: arguments.saturation,
        },
        corrections: arguments.pair.iter().map(correction).collect::<Result<_>>()?,
        settings: arguments.runtime.settings(),
    };
    let (a, b) = (Side { model: a, entry: a_entry }, Side { model: b, entry: b_entry });
    let report = terminal::with_progress(|job| compare::compare(&a, &b, &options, job))?;

    if arguments.json {
        super::print_json(out, &diff_json::report(&a.model, &b.model, &report))?;
    } else {
        print_report(&a.model, &b.model, &report, arguments.all, out)?;
    }
    out.flush()?;
    Ok(match report.verdict {
        Verdict::Match => Outcome::Done,
        Verdict::Diverges => Outcome::Diverges,
        Verdict::Inconclusive => {
            terminal::error(&format!(
                "the outputs could not all be compared: {}",
                report.notes.last().map_or("there are none", String::as_str)
            ));
            Outcome::Failed
        }
    })
}

fn print_report(a: &Model, b: &Model, report: &Report, all: bool, out: &mut dyn Write) -> Result<()> {
    let headline = match report.verdict {
        Verdict::Match => terminal::styled(terminal::GOOD, "Match"),
        Verdict::Diverges => terminal::styled(terminal::BAD, "Diverges"),
        Verdict::Inconclusive => terminal::styled(terminal::CAUTION, "Inconclusive"),
    };
    writeln!(out, "{headline}: {} against {}", escape_controls(&b.name), escape_controls(&a.name))?;
    let coverage = report.coverage;
    writeln!(
        out,
        "Compared {} of {} outputs and {} of {} operations ({} paired directly), on {} {}.",
        coverage.outputs_compared,
        coverage.outputs,
        coverage.judged,
        coverage.operations,
        coverage.paired,
        report.samples,
        if report.samples == 1 { "sample" } else { "samples" }
    )?;

    let described = |model: &Model, node: NodeId| format!("{} {}", model[node].op.spelling, model[node].name);
    let shown_faults = if all { usize::MAX } else { MOST_FAULTS_SHOWN };
    for (number, fault) in report.faults.iter().enumerate().take(shown_faults) {
        let mut lines = vec![format!("B: {}", b[fault.b].name)];
        lines.extend(fault.a.map(|partner| format!("A: {}", a[partner].name)));
        lines.extend(fault.reasons.iter().cloned());
        lines.extend(
            fault
                .unpaired_before
                .iter()
                .map(|&node| format!("The fault could also lie in {}, which has no partner.", described(b, node))),
        );
        let heading = format!(
            "Fault {} of {}: {}, operation {}",
            number + 1,
            report.faults.len(),
            b[fault.node].op.spelling,
            fault.depth
        );
        table(out, &heading, lines.into_iter().map(|line| [line]))?;
    }

    let row = |pair: &Pair| {
        [
            percent(pair.accumulated.relative),
            rounded(pair.accumulated.max_abs, 3),
            format!("{:.5}", pair.accumulated.cosine),
            if pair.accumulated.relative == 0.0 {
                "exact".into()
            } else {
                format!("{:.1} dB", pair.accumulated.snr_db())
            },
            percent(pair.own.relative),
            percent(pair.noise),
            pair.method.name().to_owned(),
            format!("{}{}", if pair.at_fault { "FAULT " } else { "" }, b[pair.b].name),
            a[pair.a].name.to_string(),
        ]
    };
    let header = ["error", "largest", "cosine", "SNR", "own", "noise", "paired by", "B", "A"].map(String::from);
    let listed: Vec<_> = report.pairs.iter().filter(|pair| all || pair.is_output).map(row).collect();
    table(
        out,
        if all { "Pairs" } else { "Outputs" },
        (!listed.is_empty()).then_some(header).into_iter().chain(listed),
    )?;

    if all || report.verdict == Verdict::Inconclusive {
        let (structure, most) = (&report.structure, if all { usize::MAX } else { MOST_ROWS });
        let counts = structure
            .operator_counts
            .iter()
            .map(|(op, in_a, in_b)| [op.clone(), format!("{in_a} in A"), format!("{in_b} in B")]);
        table(out, "Operator counts", counts.take(most))?;
        let changes = structure.changes.iter().map(|change| [described(b, change.b), change.description.clone()]);
        table(out, &format!("Changed ({})", structure.changes.len()), changes.take(most))?;
        let operators =
            |nodes: &[NodeId]| nodes.iter().map(|&node| a[node].op.name.as_str()).collect::<Vec<_>>().join(" + ");
        let fused = structure.fused.iter().map(|(node, members)| [operators(members), described(b, *node)]);
        table(out, &format!("Fused ({})", structure.fused.len()), fused.take(most))?;
        for (what, model, nodes) in [("Only in A", a, &structure.removed), ("Only in B", b, &structure.added)] {
            table(
                out,
                &format!("{what} ({})", nodes.len()),
                nodes.iter().take(most).map(|&node| [described(model, node)]),
            )?;
        }
    }
    Ok(table(out, "Notes", report.notes.iter().map(|note| [note.clone()]))?)
}
