//! Arguments and printing. Each command is a thin layer over the code that the window calls too.

mod advise;
mod diff;
mod diff_json;
mod diff_text;
mod extract;
mod feeding;
mod inspect;
mod inspect_json;
mod inspect_node;
mod inspect_table;
mod ops;
mod pairing;
mod render;
mod run;
mod saving;
mod tensors;
mod terminal;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{CommandFactory, Parser, Subcommand};

use tensorscope_core::model::Model;
use tensorscope_engine::{ModelSource, load};
use tensorscope_formats::samples;

const EXAMPLES: &str = "\
Examples:
  tensorscope model.tflite                       open the window
  tensorscope --sample shapes                    open a built-in sample
  tensorscope inspect model.pb                   summarize a model
  tensorscope run model.pb --feed x=@cat.png     run it
  tensorscope diff model.pb model.tflite         find where a conversion went wrong
  tensorscope advise float.tflite int8.tflite    find what to keep in float
  tensorscope render model.mlir --out graph.svg  draw it

In the commands, FILE may be sample:NAME.
Exit status: 0 done, 1 diff found a divergence, 2 the job could not be done.";

const OUTPUT_BUFFER_BYTES: usize = 1 << 16;
/// More elements than this make hundreds of megabytes of text, from what may be one line of a model.
const MOST_JSON_ELEMENTS: usize = 1 << 25;

#[derive(Parser)]
#[command(name = "tensorscope", version, about, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Models to open in the window; two open side by side
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Open a built-in sample
    #[arg(long, value_name = "NAME")]
    sample: Option<String>,
    /// Append one JSON line for each frame of the window to this file
    #[arg(long, value_name = "OUT.jsonl")]
    timings: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Summarize a model, list its graph as JSON, or show one node and its tensors
    Inspect(inspect::Arguments),
    /// Run a model, or any part of it, on the CPU
    Run(run::Arguments),
    /// Find the first operation at which a converted model departs from its source
    Diff(diff::Arguments),
    /// Find what a quantized model should keep in float, and write the mended model
    Advise(advise::Arguments),
    /// Save a part of a model as a model of its own
    Extract(extract::Arguments),
    /// Draw a graph as SVG, PNG or JSON geometry
    Render(render::Arguments),
    /// List the operators that can run
    Ops(ops::Arguments),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

/// How a command ended, if it could print its result.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Done = 0,
    Diverges = 1,
    /// The reason has been printed already.
    Failed = 2,
}

/// Runs the program on the process's arguments.
pub fn main() -> ExitCode {
    let process_start = Instant::now();
    let mut out = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, terminal::StandardOutput::default());
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => dispatch(arguments, process_start, &mut out),
        Err(misuse) if misuse.use_stderr() => misuse.exit(),
        Err(help) => print_help(&help, &mut out),
    };
    let outcome = outcome.and_then(|outcome| Ok(out.flush().map(|()| outcome)?));
    let outcome = outcome.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        Outcome::Failed
    });
    ExitCode::from(outcome as u8)
}

fn print_help(help: &clap::Error, out: &mut dyn Write) -> Result<Outcome> {
    if terminal::shows_colour(&io::stdout()) {
        write!(out, "{}", help.render().ansi())?;
    } else {
        write!(out, "{}", help.render())?;
    }
    Ok(Outcome::Done)
}

fn dispatch(arguments: Arguments, process_start: Instant, out: &mut dyn Write) -> Result<Outcome> {
    match &arguments.command {
        None => {
            arguments.files.first().map_or(Ok(()), |first| refuse_misspelt_command(first))?;
            open_window(arguments, process_start)?;
        }
        Some(Command::Inspect(arguments)) => return inspect::run(arguments, out),
        Some(Command::Run(arguments)) => run::run(arguments, out)?,
        Some(Command::Diff(arguments)) => return diff::run(arguments, out),
        Some(Command::Advise(arguments)) => advise::run(arguments, out)?,
        Some(Command::Extract(arguments)) => extract::run(arguments, out)?,
        Some(Command::Render(arguments)) => render::run(arguments)?,
        Some(Command::Ops(arguments)) => ops::run(arguments, out)?,
        Some(Command::Completions { shell }) => {
            // The generator panics if its writer fails, so it gets one that cannot.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "tensorscope", &mut script);
            out.write_all(&script)?;
        }
        Some(Command::Manual { folder }) => clap_mangen::generate_to(Arguments::command(), folder)
            .with_context(|| format!("cannot write into {}", folder.display()))?,
    }
    Ok(Outcome::Done)
}

/// Any word that is no command counts as a file, so a slip of the finger would open the window.
fn refuse_misspelt_command(word: &Path) -> Result<()> {
    const MOST_SLIPS: usize = 2;
    let Some(text) = word.to_str().filter(|text| !text.contains(['.', '/']) && !word.exists()) else { return Ok(()) };
    let program = Arguments::command();
    let commands = program.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name);
    match commands.map(|name| (strsim::damerau_levenshtein(text, name), name)).min() {
        Some((..=MOST_SLIPS, name)) => {
            bail!("there is no command or file called {text:?}; the nearest command: {name}")
        }
        _ => Ok(()),
    }
}

#[cfg(feature = "window")]
fn open_window(Arguments { files, sample, timings, .. }: Arguments, process_start: Instant) -> Result<()> {
    sample.as_deref().map(find_sample).transpose()?;
    crate::app::run(crate::app::Launch { files, sample, timings, process_start })
}

#[cfg(not(feature = "window"))]
fn open_window(_: Arguments, _: Instant) -> Result<()> {
    Err(anyhow!("this build has no window; the commands that --help lists work without one"))
}

fn find_sample(name: &str) -> Result<&'static samples::Sample> {
    samples::find(name).ok_or_else(|| {
        let names: Vec<&str> = samples::ALL.iter().map(|sample| sample.name).collect();
        anyhow!("there is no sample called {name:?}; the samples are {}", names.join(", "))
    })
}

/// Opens a file, a folder or `sample:NAME`, with a progress bar if that takes long.
fn open(path: &Path) -> Result<Arc<Model>> {
    let source = match path.to_str().and_then(|text| text.strip_prefix("sample:")) {
        Some(name) if !path.exists() => {
            let sample = find_sample(name)?;
            ModelSource::Bytes { name: sample.file_name, bytes: sample.bytes.into() }
        }
        _ => ModelSource::Path(path),
    };
    terminal::with_progress(|job| load(source, job))
}

fn ensure_printable(element_counts: impl IntoIterator<Item = usize>) -> Result<()> {
    let total = element_counts.into_iter().fold(0, usize::saturating_add);
    ensure!(
        total <= MOST_JSON_ELEMENTS,
        "the results have {total} elements, and --json prints at most {MOST_JSON_ELEMENTS}; save them with --out instead"
    );
    Ok(())
}

fn print_json(out: &mut dyn Write, value: &impl serde::Serialize) -> Result<()> {
    // Buffering here keeps the serializer's many small writes off the dynamic writer.
    let mut out = io::BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, out);
    tensorscope_core::tensor::json::write(&mut out, value)?;
    writeln!(out)?;
    Ok(out.flush()?)
}
