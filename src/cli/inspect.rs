//! `tensorscope inspect`: the choice between its forms, and the summary.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::terminal::{self, table};
use super::{Outcome, inspect_json, inspect_node};
use tensorscope_core::model::{Entry, GraphKind, Model, Severity, ValueId};
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::export::FileKind;
use tensorscope_core::tensor::text::{escape_controls, grouped};
use tensorscope_engine::runtime;

const MOST_ROWS: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tensorscope inspect model.tflite
  tensorscope inspect saved_model_folder --graph serving_default --json
  tensorscope inspect model.pb --node conv1/weights --slice '0, 0, :, :4'
  tensorscope inspect model.pb --node vocabulary --out vocabulary.csv")]
pub struct Arguments {
    /// A model file or a SavedModel folder
    pub file: PathBuf,
    /// Print every graph, node and diagnostic as JSON
    #[arg(long)]
    pub json: bool,
    /// Show this function, subgraph or signature alone
    #[arg(long, value_name = "NAME")]
    pub graph: Option<String>,
    /// Show one node or stored value, with its attributes and tensors
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// Take this NumPy slice of the node's tensor
    #[arg(long, value_name = "INDEX", requires = "node", allow_hyphen_values = true)]
    pub slice: Option<String>,
    /// Save the node's tensors as .npy, .npz, .csv or .json
    #[arg(long, value_name = "FILE", requires = "node")]
    pub out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<Outcome> {
    if let Some(path) = &arguments.out {
        FileKind::of(path)?;
        super::saving::check(path, [&*arguments.file])?;
    }
    let model = super::open(&arguments.file)?;
    terminal::report_diagnostics(&model, Severity::Error, terminal::error);
    if !arguments.json {
        terminal::report_diagnostics(&model, Severity::Warning, terminal::warning);
    }
    print(&model, arguments, out).with_context(|| model.name.clone())?;
    Ok(if model.diagnostics.has_errors() { Outcome::Failed } else { Outcome::Done })
}

fn print(model: &Model, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let entry = match &arguments.graph {
        Some(name) => Some(model.find_entry(Some(name))?),
        None => model.find_entry(None).ok(),
    };
    match &arguments.node {
        Some(name) => inspect_node::print(model, entry.context("the file holds no graph")?, name, arguments, out),
        None if arguments.json => {
            let only = entry.filter(|_| arguments.graph.is_some()).map(|entry| entry.graph);
            super::print_json(out, &inspect_json::report(model, entry, only, None))
        }
        None => print_summary(model, entry, out),
    }
}

/// Why `entry` cannot run from its inputs to its outputs, if it cannot.
pub fn obstacle(model: &Model, entry: Entry) -> Option<String> {
    let ids = |values: Vec<(&str, ValueId)>| values.into_iter().map(|(_, value)| value).collect::<Vec<_>>();
    let needs = runtime::needs(model, entry.graph, &ids(model.entry_inputs(entry)), &ids(model.entry_outputs(entry)));
    needs.and_then(|needs| needs.check(model)).err().map(|error| format!("{error:#}"))
}

fn limited<const N: usize>(mut rows: Vec<[String; N]>) -> Vec<[String; N]> {
    if rows.len() > MOST_ROWS {
        let more = format!("… and {} more", grouped(rows.len() - MOST_ROWS));
        rows.truncate(MOST_ROWS);
        rows.push(std::array::from_fn(|column| if column == 0 { more.clone() } else { String::new() }));
    }
    rows
}

fn print_summary(model: &Model, entry: Option<Entry>, out: &mut dyn Write) -> Result<()> {
    let mut seen = rustc_hash::FxHashSet::default();
    let stored =
        model.values.iter().filter_map(|value| value.stored().filter(|_| seen.insert(value.storage_identity())));
    let (elements, bits) = stored.fold((0usize, 0.0), |(elements, bits), stored| {
        let count = stored.element_count();
        (elements.saturating_add(count), bits + count as f64 * stored.dtype().bits() as f64)
    });
    writeln!(
        out,
        "{}: {}, {} nodes, {} stored elements ({})",
        terminal::styled(terminal::BOLD, &escape_controls(&model.name)),
        model.format.label(),
        grouped(model.nodes.len()),
        grouped(elements),
        format_bytes(bits / 8.0)
    )?;
    let facts = model.metadata.iter().map(|(key, attr)| [key.to_string(), inspect_node::shortened(attr.to_string())]);
    table(out, "Metadata", limited(facts.collect()))?;
    let files = model.attachments.iter().map(|file| [file.name.to_string(), format_bytes(file.bytes.len() as f64)]);
    table(out, "Attached files", limited(files.collect()))?;

    let graphs = model.graph_ids().filter(|&graph| model[graph].kind != GraphKind::Region).map(|graph| {
        let label = model.modules.get(model[graph].module as usize).map(|module| module.label.to_string());
        [model.qualified_name(graph), format!("{} nodes", grouped(model[graph].nodes.len())), label.unwrap_or_default()]
    });
    table(out, "Graphs", limited(graphs.collect()))?;
    let signatures = model.signatures.iter().map(|signature| {
        let keys = |ends: &[(_, ValueId)]| ends.iter().map(|(key, _)| format!("{key}")).collect::<Vec<_>>().join(", ");
        [signature.name.to_string(), format!("({}) -> ({})", keys(&signature.inputs), keys(&signature.outputs))]
    });
    table(out, "Signatures", limited(signatures.collect()))?;

    let Some(entry) = entry else { return Ok(()) };
    let name = model.signature(entry).map_or(&model[entry.graph].name, |signature| &signature.name);
    for (what, ends) in [("Inputs", model.entry_inputs(entry)), ("Outputs", model.entry_outputs(entry))] {
        let rows = ends.into_iter().map(|(key, value)| [key.to_owned(), inspect_node::type_text(&model[value])]);
        table(out, &format!("{what} of {name}"), limited(rows.collect()))?;
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    model.nodes.iter().for_each(|node| *counts.entry(&node.op.spelling).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    table(out, "Operators", limited(counts.iter().map(|(op, count)| [op.to_string(), grouped(*count)]).collect()))?;

    match obstacle(model, entry) {
        None => {
            writeln!(out, "\n{}: every operator on the path is supported", terminal::styled(terminal::GOOD, "Can run"))?
        }
        Some(why) => {
            writeln!(out, "\n{}: {}", terminal::styled(terminal::CAUTION, "Cannot run"), escape_controls(&why))?
        }
    }
    Ok(())
}
