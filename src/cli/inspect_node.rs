//! `tensorscope inspect --node`: one node or stored value, with its tensors.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::inspect::Arguments;
use super::inspect_json;
use super::tensors::{LINE_CHARS, print_view, quantization_text};
use super::terminal::{self, table};
use tensorscope_core::model::{Entry, Model, Name, NodeId, Value, ValueId, catalogue};
use tensorscope_core::tensor::json::TensorJson;
use tensorscope_core::tensor::{Constant, Tensor, View, export, text};

/// An operand larger than this is not decoded for its preview.
const LARGEST_PREVIEWED: usize = 1 << 20;

/// What `--node` names.
#[derive(Clone, Copy)]
enum Subject {
    Node(NodeId),
    /// A value that no node produces: an argument, or a tflite constant.
    Value(ValueId),
}

pub fn print(model: &Model, entry: Entry, name: &str, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let subject = match model.find_fetch(entry, name) {
        Ok(value) if model[value].producer().is_none() => Subject::Value(value),
        _ => Subject::Node(model.find_node(entry.graph, name)?),
    };
    let tensors = Tensors { model, stored: stored_values(model, subject), slice: arguments.slice.as_deref() };
    if tensors.slice.is_some() && tensors.stored.is_empty() {
        terminal::warning(&format!("{name:?} holds no tensor to slice; `run --fetch` computes its result"));
    }
    if let Some(path) = &arguments.out {
        ensure!(!tensors.stored.is_empty(), "{name:?} holds no tensor to save; `run --fetch` computes its result");
        tensors.save(path)?;
    }
    if arguments.json {
        return print_json(model, entry, subject, &tensors, out);
    }
    match subject {
        Subject::Node(node) => print_node(model, node, out)?,
        Subject::Value(value) => print_value(model, value, out)?,
    }
    tensors.print(out)
}

/// The subject's own tensors, or else those that it reads.
fn stored_values(model: &Model, subject: Subject) -> Vec<(ValueId, &Constant)> {
    let with_content = |value: ValueId| {
        let value = model.unwrapped_value(value);
        Some((value, model[value].stored()?))
    };
    match subject {
        Subject::Value(value) => Vec::from_iter(with_content(value)),
        Subject::Node(node) => {
            let own: Vec<_> = model[node].outputs.iter().copied().filter_map(with_content).collect();
            if own.is_empty() { model[node].operands().filter_map(with_content).collect() } else { own }
        }
    }
}

/// Stored values, and the slice to take of each.
struct Tensors<'a> {
    model: &'a Model,
    stored: Vec<(ValueId, &'a Constant)>,
    slice: Option<&'a str>,
}

impl Tensors<'_> {
    fn view(&self, constant: &Constant) -> Result<View> {
        View::of_constant(constant)?.sliced(self.slice.unwrap_or("..."))
    }

    fn views(&self) -> Result<Vec<View>> {
        self.stored.iter().map(|(_, constant)| self.view(constant)).collect()
    }

    fn save(&self, path: &Path) -> Result<()> {
        let loaded = self.views()?.iter().map(View::to_tensor).collect::<Result<Vec<_>>>()?;
        self.model.ensure_unchanged()?;
        let names = self.stored.iter().map(|&(value, _)| self.model[value].name.as_str());
        super::saving::save(|| export::save(path, &names.zip(&loaded).collect::<Vec<_>>()))
    }

    fn load_for_json(&self) -> Result<Vec<Tensor>> {
        let views = self.views()?;
        super::ensure_printable(views.iter().map(View::len))?;
        views.iter().map(View::to_tensor).collect()
    }

    fn print(&self, out: &mut dyn Write) -> Result<()> {
        for &(value, constant) in &self.stored {
            let name = self.model.short_name(value);
            match self.view(constant).with_context(|| format!("{name:?}")) {
                Ok(view) => print_view(out, name, &view, self.model[value].ty.quantization.as_ref())?,
                // A tensor that cannot be decoded is no reason to fail, unless a part of it was asked for.
                Err(error) if self.slice.is_none() => terminal::warning(&format!("{error:#}")),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn print_json(model: &Model, entry: Entry, subject: Subject, tensors: &Tensors, out: &mut dyn Write) -> Result<()> {
    match subject {
        Subject::Node(node) => {
            let slices = if tensors.slice.is_some() { tensors.load_for_json()? } else { Vec::new() };
            let report = inspect_json::report(model, Some(entry), None, Some(node));
            super::print_json(out, &NodeReport { report, slices: slices.iter().map(Into::into).collect() })
        }
        Subject::Value(value) => {
            let tensor = tensors.load_for_json()?.pop();
            let value = inspect_json::value_json(model, value);
            super::print_json(out, &BareValue { value, tensor: tensor.as_ref().map(TensorJson::from) })
        }
    }
}

#[derive(Serialize)]
struct NodeReport<'a, R> {
    #[serde(flatten)]
    report: R,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slices: Vec<TensorJson<'a>>,
}

#[derive(Serialize)]
struct BareValue<'a> {
    value: inspect_json::ValueJson<'a>,
    tensor: Option<TensorJson<'a>>,
}

pub fn shortened(mut line: String) -> String {
    if let Some((end, _)) = line.char_indices().nth(2 * LINE_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}

pub fn type_text(value: &Value) -> String {
    let mut described = value.ty.to_string();
    if let Some(quantization) = &value.ty.quantization {
        described += &format!(", {}", quantization_text(quantization));
    }
    if value.inferred { described + " (inferred)" } else { described }
}

fn print_value(model: &Model, value: ValueId, out: &mut dyn Write) -> Result<()> {
    let name = text::escape_controls(model.short_name(value));
    writeln!(out, "{name}  {}", text::escape_controls(&type_text(&model[value])))?;
    print_full_name(&model[value].name, model.short_name(value), out)?;
    let readers = model.consumers(value).iter();
    let rows = readers.map(|&node| [model[node].op.spelling.to_string(), model.short_name(node).to_string()]);
    Ok(table(out, "Read by", rows)?)
}

/// One line for each operation that was fused.
fn print_full_name(full: &str, short: &str, out: &mut dyn Write) -> Result<()> {
    if full != short {
        table(out, "Name in the file", full.split(';').filter(|part| !part.is_empty()).map(|part| [part.to_owned()]))?;
    }
    Ok(())
}

fn print_node(model: &Model, id: NodeId, out: &mut dyn Write) -> Result<()> {
    let node = &model[id];
    writeln!(out, "{}", terminal::styled(terminal::BOLD, &text::escape_controls(&node.op.spelling)))?;
    writeln!(out, "  {}", text::escape_controls(model.short_name(id)))?;
    print_full_name(&node.name, model.short_name(id), out)?;
    table(out, "Place", place_rows(model, id).into_iter().map(|(label, fact)| [label.to_owned(), fact]))?;

    let defaults = catalogue::omitted_defaults(node);
    let given = node.attrs.iter().map(|(key, attr)| [key.to_string(), shortened(attr.to_string())]);
    let omitted = defaults.iter().map(|(key, attr)| [key.to_string(), format!("{attr} (default)")]);
    table(out, "Attributes", given.chain(omitted))?;

    let inputs = node.inputs.iter().enumerate();
    table(
        out,
        "Inputs",
        inputs.map(|(index, &value)| value_row(model, catalogue::operand_role(node, index), index, value)),
    )?;
    table(out, "Control inputs", node.control_inputs.iter().map(|&node| [model.short_name(node).to_string()]))?;
    let outputs = node.outputs.iter().enumerate();
    let rows = outputs.map(|(index, &value)| value_row(model, catalogue::result_role(node, index), index, Some(value)));
    Ok(table(out, "Outputs", rows)?)
}

fn place_rows(model: &Model, id: NodeId) -> Vec<(&'static str, String)> {
    let node = &model[id];
    let mut rows = vec![("graph", model.qualified_name(node.graph))];
    if let Some(scope) = model.hierarchy().scope_of(id) {
        let module = &model.hierarchy()[scope];
        rows.push(("module", format!("{} ({})", module.path, module.class).trim_start().to_owned()));
    }
    rows.extend(node.source_name.as_ref().map(|name| ("source name", name.to_string())));
    rows.extend(node.device.as_ref().map(|device| ("device", device.to_string())));
    if let Some(source) = &model.source
        && node.span.end > 0
    {
        let (line, _) = source.line_and_column(node.span.start);
        rows.push(("line", line.to_string()));
    }
    rows
}

fn value_row(model: &Model, role: Option<Name>, index: usize, value: Option<ValueId>) -> [String; 4] {
    let role = role.map_or(index.to_string(), |role| role.to_string());
    let Some(value) = value else { return [role, "(absent)".into(), String::new(), String::new()] };
    let small =
        model[model.unwrapped_value(value)].stored().filter(|stored| stored.element_count() <= LARGEST_PREVIEWED);
    let preview = small.map(|constant| text::preview_constant(constant, LINE_CHARS / 2));
    [role, model.short_name(value).to_string(), type_text(&model[value]), preview.unwrap_or_default()]
}
