//! `tensorscope extract`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tensorscope_core::model::Model;
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::text::escape_controls;
use tensorscope_engine::extract::{Cut, Extracted, extract};

use super::feeding::{self, RuntimeArguments};
use super::{saving, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tensorscope extract model.tflite --from layer1.0.act1 --fetch layer2.0.conv1 --out part.tflite
  tensorscope extract model.onnx --fetch encoder.0 --feeds inputs.npz --out part.onnx
  tensorscope extract model.tflite --all-values --out probe.tflite")]
pub struct Arguments {
    /// A tflite, GraphDef, ONNX or MLIR file
    file: PathBuf,
    /// The function, subgraph or signature to take the part from
    #[arg(long, value_name = "NAME")]
    graph: Option<String>,
    /// A value at which the part starts [default: the graph's inputs]
    #[arg(long, value_name = "NAME")]
    from: Vec<String>,
    /// A value at which the part ends [default: the graph's outputs]
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// Make every value of the part an output, to get a dump from a device
    #[arg(long)]
    all_values: bool,
    /// Where to save the part, in the model's own format
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Feed the whole model, and save the part's inputs beside the part
    #[arg(long, value_name = "NAME=VALUE")]
    feed: Vec<String>,
    /// The same from an .npz or .json file
    #[arg(long, value_name = "FILE")]
    feeds: Option<PathBuf>,
    #[command(flatten)]
    runtime: RuntimeArguments,
}

impl Arguments {
    fn has_feeds(&self) -> bool {
        self.feeds.is_some() || !self.feed.is_empty()
    }
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let fed = arguments.feed.iter().flat_map(|flag| feeding::files_of(flag));
    let inputs: Vec<&Path> = fed.chain(arguments.feeds.as_deref()).chain([&*arguments.file]).collect();
    saving::check(&arguments.out, inputs.iter().copied())?;
    if arguments.has_feeds() {
        saving::check(&Extracted::inputs_path(&arguments.out), inputs)?;
    }
    let model = super::open(&arguments.file)?;
    save_part(&model, arguments, out).with_context(|| model.name.clone())
}

fn save_part(model: &Arc<Model>, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let entry = model.find_entry(arguments.graph.as_deref())?;
    let from = arguments.from.iter().map(|name| model.find_feed(entry, name)).collect::<Result<Vec<_>>>()?;
    let mut fetches = arguments.fetch.iter().map(|name| model.find_fetch(entry, name)).collect::<Result<Vec<_>>>()?;
    if fetches.is_empty() {
        fetches = model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
    }
    let cut = Cut { entry, from, fetches, all_values: arguments.all_values };
    let part = terminal::with_progress(|job| extract(model, &cut, job))?;
    for (name, value) in arguments.from.iter().zip(&cut.from) {
        if part.inputs.iter().all(|(_, input)| *input != model.unwrapped_value(*value)) {
            terminal::warning(&format!("the part does not depend on {name:?}"));
        }
    }

    let mut tensors = None;
    if arguments.has_feeds() {
        let settings = arguments.runtime.settings();
        let feeds = feeding::gather(model, entry, arguments.feeds.as_ref(), &arguments.feed, &settings.memory)?;
        tensors = Some(terminal::with_progress(|job| part.run_to_inputs(model, entry.graph, feeds, settings, job))?);
    }
    saving::save(|| part.save(&arguments.out, tensors.as_deref()))?;

    let path = escape_controls(&arguments.out.to_string_lossy()).into_owned();
    writeln!(out, "Saved {path}: {} operations, {}.", part.model.nodes.len(), format_bytes(part.size() as f64))?;
    let beside = Extracted::inputs_path(&arguments.out);
    if tensors.is_some() {
        writeln!(out, "Its inputs are in {}.", escape_controls(&beside.to_string_lossy()))?;
    } else if beside.exists() {
        terminal::warning(&format!("{} does not hold this part's inputs, and is left as it is", beside.display()));
    }
    let inputs = part.inputs.iter().map(|(name, value)| [name.clone(), model[*value].ty.to_string()]);
    Ok(terminal::table(out, "Inputs", inputs)?)
}
