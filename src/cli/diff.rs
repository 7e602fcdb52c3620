//! `tensorscope diff`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tensorscope_core::model::ValueId;
use tensorscope_engine::advice::Advisor;
use tensorscope_engine::compare::{self, Limits, Options, Report, Side, Verdict};

use super::pairing::{PairArguments, share};
use super::{Outcome, diff_json, diff_text, saving, terminal};
use crate::report::{self, Page};

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 the models match, 1 they diverge, 2 their outputs could not all be compared.

Examples:
  tensorscope diff saved_model model.tflite
  tensorscope diff model.pb model_int8.tflite --feed input=@cat.jpg:range=-1..1
  tensorscope diff float.tflite int8.tflite --feeds photos:range=imagenet --max-error 0.05
  tensorscope diff float.tflite int4.tflite --graph decode --feeds first.npz --feeds second.npz --json
  tensorscope diff model.tflite model.tflite --precision f16 --report half.html
  tensorscope diff modules.npz model.tflite
  tensorscope diff model.tflite from_the_phone.npz
  tensorscope diff dump.mlir dump.mlir --graph-a 3:main --graph-b 4:main")]
pub struct Arguments {
    /// The source model, or a recording of its modules: an .npz or .safetensors file, or a folder of arrays
    a: PathBuf,
    /// The converted model, or a dump of the tensors that a device computed for A
    b: PathBuf,
    #[command(flatten)]
    pair_of_models: PairArguments,
    /// Pair a value of B with one of A; with nothing after =, leave it unpaired
    #[arg(long, value_name = "B=A")]
    pair: Vec<String>,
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
    /// Also write the report as one page, with advice if precision is lost
    #[arg(long, value_name = "OUT.html")]
    report: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<Outcome> {
    if let Some(path) = &arguments.report {
        saving::check(path, arguments.pair_of_models.files().chain([&*arguments.a, &*arguments.b]))?;
    }
    let (a, b, mut options) = arguments.pair_of_models.open(&arguments.a, &arguments.b)?;
    options.limits.tolerance = arguments.tolerance;
    options.limits.noise_factor = arguments.noise_factor;
    options.limits.saturation = arguments.saturation;
    options.corrections = arguments.pair.iter().map(|flag| correction(flag, &a, &b)).collect::<Result<_>>()?;
    let report = terminal::with_progress(|job| compare::compare(&a, &b, &options, job))?;

    if arguments.json {
        super::print_json(out, &diff_json::report(&a.model, &b.model, &report))?;
    } else {
        diff_text::print(&a.model, &b.model, &report, arguments.all, out)?;
        if report.calls_for_advice(&a.model, &b.model) {
            writeln!(
                out,
                "\n`tensorscope advise`, on the same models and samples, finds what to keep at more precision."
            )?;
        }
    }
    out.flush()?;
    if let Some(path) = &arguments.report {
        save_page(&a, &b, &options, &report, path)?;
    }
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

fn save_page(a: &Side, b: &Side, options: &Options, report: &Report, path: &Path) -> Result<()> {
    let mut advice = None;
    if report.calls_for_advice(&a.model, &b.model) {
        match terminal::with_progress(|job| Advisor::new(a, b, options, job)?.advise(job)) {
            Ok(found) => advice = Some(found),
            Err(error) => terminal::warning(&format!("the page has no advice: {error:#}")),
        }
    }
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let page = Page { a: &a.model, b: &b.model, report, advice: advice.as_ref(), arguments: words };
    saving::save(|| report::write(&page, path))
}

fn correction(flag: &str, a: &Side, b: &Side) -> Result<(ValueId, Option<ValueId>)> {
    let find =
        |side: &Side, name: &str| side.model.find_fetch(side.entry, name).with_context(|| side.model.name.clone());
    match flag.split_once('=').with_context(|| format!("--pair {flag:?} must be B=A"))? {
        (converted, "") => Ok((find(b, converted)?, None)),
        (converted, source) => Ok((find(b, converted)?, Some(find(a, source)?))),
    }
}
