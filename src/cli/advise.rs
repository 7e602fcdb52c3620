//! `tensorscope advise`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;
use tensorscope_core::job::Job;
use tensorscope_core::model::Model;
use tensorscope_core::tensor::export::write_atomically;
use tensorscope_core::tensor::json::FloatJson;
use tensorscope_core::tensor::text::escape_controls;
use tensorscope_engine::advice::{Advice, Advisor, signed_bytes};
use tensorscope_engine::compare::{counted, percent};

use super::pairing::PairArguments;
use super::{saving, terminal};

const MOST_CHANGES: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tensorscope advise float.tflite int8.tflite --feeds samples --out mended.tflite
  tensorscope advise float.tflite int4.tflite --feeds photos:range=imagenet --max-error 10% --recipe recipe.json
  tensorscope advise model.tflite model.tflite --precision f16")]
pub struct Arguments {
    /// The float model that was quantized
    float: PathBuf,
    /// The quantized tflite model
    quantized: PathBuf,
    #[command(flatten)]
    pair_of_models: PairArguments,
    /// Write the quantized model with the changes made
    #[arg(long, value_name = "FILE.tflite")]
    out: Option<PathBuf>,
    /// Write the changes as a recipe for ai-edge-quantizer
    #[arg(long, value_name = "FILE.json")]
    recipe: Option<PathBuf>,
    /// List every change
    #[arg(long)]
    all: bool,
    /// Print the advice as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let targets: Vec<&Path> = arguments.out.iter().chain(&arguments.recipe).map(PathBuf::as_path).collect();
    for target in &targets {
        saving::check(target, arguments.pair_of_models.files().chain([&*arguments.float, &*arguments.quantized]))?;
    }
    if let [model, recipe] = targets[..] {
        ensure!(saving::real_path(model)? != saving::real_path(recipe)?, "--out and --recipe name the same file");
    }
    let (float, quantized, options) = arguments.pair_of_models.open(&arguments.float, &arguments.quantized)?;
    ensure!(
        targets.is_empty() || !options.in_half,
        "neither a tflite file nor a recipe can say what a GPU is to keep in f32"
    );
    let advisor = terminal::with_progress(|job| Advisor::new(&float, &quantized, &options, job))?;
    let advice = terminal::with_progress(|job| advisor.advise(job))?;
    if arguments.json {
        super::print_json(out, &json(&quantized.model, &advice))?;
    } else {
        print(&quantized.model, &advice, arguments.all, out)?;
    }
    out.flush()?;
    saving::save(|| {
        if let Some(path) = &arguments.out {
            let bytes = advisor.mended_model(&advice.changes, &Job::current())?;
            write_atomically(path, |file| Ok(file.write_all(&bytes)?))?;
        }
        if let Some(path) = &arguments.recipe {
            let text = advisor.recipe(&advice.changes)?;
            write_atomically(path, |file| Ok(file.write_all(text.as_bytes())?))?;
        }
        Ok(())
    })?;
    if !arguments.json {
        for target in &targets {
            writeln!(out, "Saved {}.", escape_controls(&target.to_string_lossy()))?;
        }
    }
    Ok(())
}

fn print(quantized: &Model, advice: &Advice, all: bool, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{}", advice.conclusion())?;
    if !advice.changes.is_empty() {
        writeln!(out, "It takes {}.", advice.after.price())?;
        let shown = if all { advice.changes.len() } else { MOST_CHANGES };
        let mut rows = vec![["to", "error without", "bytes", "operators", "where"].map(String::from)];
        rows.extend(advice.changes.iter().take(shown).map(|change| {
            let worth = percent(change.error_without);
            let bytes = signed_bytes(change.extra_bytes);
            [change.level.name().into(), worth, bytes, change.operators(quantized), change.title(quantized)]
        }));
        terminal::table(out, &format!("Changes, measured on {}", counted(advice.samples, "sample")), rows)?;
        if advice.changes.len() > shown {
            writeln!(out, "\n--all lists the other {}.", advice.changes.len() - shown)?;
        }
    }
    Ok(terminal::table(out, "Notes", advice.notes.iter().map(|note| [note.clone()]))?)
}

#[derive(Serialize)]
struct AdviceJson<'a> {
    conclusion: String,
    reached: bool,
    max_error: FloatJson<f64>,
    error: FloatJson<f64>,
    error_after: FloatJson<f64>,
    judged_error: FloatJson<f64>,
    judged_error_after: FloatJson<f64>,
    extra_bytes: i64,
    arithmetic: FloatJson<f64>,
    arithmetic_after: FloatJson<f64>,
    changes: Vec<ChangeJson<'a>>,
    groups: Vec<GroupJson>,
    samples: usize,
    notes: &'a [String],
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    b: &'a str,
    op: &'a str,
    to: &'static str,
    /// A position in `groups`.
    group: usize,
}

#[derive(Serialize)]
struct GroupJson {
    extra_bytes: i64,
    error_without: FloatJson<f64>,
}

fn json<'a>(quantized: &'a Model, advice: &'a Advice) -> AdviceJson<'a> {
    let mut changes = Vec::new();
    let mut groups = Vec::new();
    for (group, change) in advice.changes.iter().enumerate() {
        for node in change.nodes.iter().map(|&node| &quantized[node]) {
            changes.push(ChangeJson { b: &node.name, op: &node.op.spelling, to: change.level.name(), group });
        }
        groups.push(GroupJson { extra_bytes: change.extra_bytes, error_without: FloatJson(change.error_without) });
    }
    AdviceJson {
        conclusion: advice.conclusion(),
        reached: advice.is_reached(),
        max_error: FloatJson(advice.max_error),
        error: FloatJson(advice.before.error.whole),
        error_after: FloatJson(advice.after.error.whole),
        judged_error: FloatJson(advice.before.error.judged),
        judged_error_after: FloatJson(advice.after.error.judged),
        extra_bytes: advice.after.extra_bytes,
        arithmetic: FloatJson(advice.before.arithmetic),
        arithmetic_after: FloatJson(advice.after.arithmetic),
        changes,
        groups,
        samples: advice.samples,
        notes: &advice.notes,
    }
}
