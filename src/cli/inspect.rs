//! `tensorscope inspect`: the choice between its forms, and the summary.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;

use super::terminal::{self, table};
use super::{Outcome, inspect_json, inspect_node, inspect_table};
use crate::tables::{self, RowSubject, Times};
use tensorscope_core::model::{Entry, GraphKind, Model, Name, Severity, ValueId};
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::export::FileKind;
use tensorscope_core::tensor::text::{escape_controls, grouped};
use tensorscope_engine::runtime;

const MOST_ROWS: usize = 40;
const MOST_WEIGHTS: usize = 5;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("part").args(["node", "table"]))]
#[command(after_help = "\
Examples:
  tensorscope inspect model.tflite
  tensorscope inspect saved_model_folder --graph serving_default --json
  tensorscope inspect model.tflite --table weights --out weights.csv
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
    /// Print one table whole
    #[arg(long, value_name = "KIND")]
    pub table: Option<inspect_table::Kind>,
    /// Take this NumPy slice of the node's tensor
    #[arg(long, value_name = "INDEX", requires = "node", allow_hyphen_values = true)]
    pub slice: Option<String>,
    /// Save the node's tensors as .npy, .npz, .csv or .json, or the table as .csv
    #[arg(long, value_name = "FILE", requires = "part")]
    pub out: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<Outcome> {
    if let Some(path) = &arguments.out {
        if arguments.table.is_some() {
            inspect_table::check_target(path)?;
        } else {
            FileKind::of(path)?;
        }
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

fn print(model: &Arc<Model>, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let entry = match &arguments.graph {
        Some(name) => Some(model.find_entry(Some(name))?),
        None => model.find_entry(None).ok(),
    };
    if let Some(name) = &arguments.node {
        return inspect_node::print(model, entry.context("the file holds no graph")?, name, arguments, out);
    }
    if let Some(kind) = arguments.table {
        return inspect_table::run(model, entry.context("the file holds no graph")?, kind, arguments, out);
    }
    if arguments.json {
        let only = if arguments.graph.is_some() { entry.map(|entry| entry.graph) } else { None };
        return super::print_json(out, &inspect_json::report(model, entry, only, None));
    }
    print_file(model, out)?;
    entry.map_or(Ok(()), |entry| print_entry(model, entry, out))
}

/// Why `entry` cannot run from its inputs to its outputs, if it cannot.
pub fn obstacle(model: &Model, entry: Entry) -> Option<String> {
    let inputs: Vec<ValueId> = model.entry_inputs(entry).into_iter().map(|(_, value)| value).collect();
    let outputs: Vec<ValueId> = model.entry_outputs(entry).into_iter().map(|(_, value)| value).collect();
    let needs = runtime::needs(model, entry.graph, &inputs, &outputs);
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

/// What holds for the file as a whole.
fn print_file(model: &Model, out: &mut dyn Write) -> Result<()> {
    let mut seen = FxHashSet::default();
    let mut elements = 0usize;
    let mut bits = 0.0;
    for value in &model.values {
        if let Some(stored) = value.stored()
            && seen.insert(value.storage_identity())
        {
            elements = elements.saturating_add(stored.element_count());
            bits += stored.element_count() as f64 * stored.dtype().bits() as f64;
        }
    }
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

    let passes = terminal::with_progress(|job| tables::passes(model, job))?;
    if passes.is_empty() {
        table(out, "Graphs", limited(graph_rows(model)))?;
    } else {
        inspect_table::print_section(out, "Passes", &tables::passes_table(&passes), MOST_ROWS)?;
    }
    let signatures = model.signatures.iter().map(|signature| {
        let ends = format!("({}) -> ({})", keys_text(model, &signature.inputs), keys_text(model, &signature.outputs));
        [signature.name.to_string(), ends]
    });
    Ok(table(out, "Signatures", limited(signatures.collect()))?)
}

fn graph_rows(model: &Model) -> Vec<[String; 3]> {
    let graphs = model.graph_ids().filter(|&graph| model[graph].kind != GraphKind::Region);
    let rows = graphs.map(|graph| {
        let label = model.modules.get(model[graph].module as usize).map(|module| module.label.to_string());
        [model.qualified_name(graph), format!("{} nodes", grouped(model[graph].nodes.len())), label.unwrap_or_default()]
    });
    rows.collect()
}

fn keys_text(model: &Model, ends: &[(Name, ValueId)]) -> String {
    let ends: Vec<(&str, ValueId)> = ends.iter().map(|(key, value)| (key.as_str(), *value)).collect();
    tables::families(model, &ends).into_iter().map(|family| family.title).collect::<Vec<_>>().join(", ")
}

/// Inputs or outputs with their types. Those that are numbered alike share a row.
fn end_rows(model: &Model, ends: &[(&str, ValueId)]) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    for family in tables::families(model, ends) {
        let types: Vec<String> =
            family.members.iter().map(|&end| inspect_node::type_text(&model[ends[end].1])).collect();
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for ty in &types {
            *counts.entry(ty).or_default() += 1;
        }
        let counted: Vec<String> = counts.iter().map(|(ty, count)| format!("{count} of {ty}")).collect();
        rows.push([family.title, if let [only] = &types[..] { only.clone() } else { counted.join(", ") }]);
    }
    limited(rows)
}

fn operator_rows(model: &Model) -> Vec<[String; 2]> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for node in &model.nodes {
        *counts.entry(&node.op.spelling).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    limited(counts.into_iter().map(|(operator, count)| [operator.to_owned(), grouped(count)]).collect())
}

/// The modules that the window shows side by side at first.
fn print_modules(model: &Arc<Model>, entry: Entry, out: &mut dyn Write) -> Result<()> {
    if model[entry.graph].nodes.first().is_none_or(|&node| model.hierarchy().scope_of(node).is_none()) {
        return Ok(());
    }
    let outermost = terminal::with_progress(|job| {
        let diagram = inspect_table::diagram(model, entry, job)?;
        let mut modules = tables::by_module(&diagram, &Times::default(), job)?;
        modules
            .rows
            .retain(|row| matches!(row.subject, Some(RowSubject::Group(group)) if diagram.groups[group].depth == 1));
        anyhow::Ok(modules)
    })?;
    Ok(inspect_table::print_section(out, "Modules", &outermost, MOST_ROWS)?)
}

/// The graph or signature that would run.
fn print_entry(model: &Arc<Model>, entry: Entry, out: &mut dyn Write) -> Result<()> {
    let name = model.signature(entry).map_or(&model[entry.graph].name, |signature| &signature.name);
    table(out, &format!("Inputs of {name}"), end_rows(model, &model.entry_inputs(entry)))?;
    table(out, &format!("Outputs of {name}"), end_rows(model, &model.entry_outputs(entry)))?;
    print_modules(model, entry, out)?;
    inspect_table::print_section(out, "Largest weights", &tables::weights(model), MOST_WEIGHTS)?;
    table(out, "Operators", operator_rows(model))?;
    let verdict = match obstacle(model, entry) {
        None => format!("{}: every operator on the path is supported", terminal::styled(terminal::GOOD, "Can run")),
        Some(why) => format!("{}: {}", terminal::styled(terminal::CAUTION, "Cannot run"), escape_controls(&why)),
    };
    Ok(writeln!(out, "\n{verdict}")?)
}
