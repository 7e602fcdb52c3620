//! `tensorscope inspect --node`: one node or stored value, with its tensors.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::inspect::Arguments;
use super::inspect_json;
use super::tensors::{LINE_CHARS, print_view, quantization_text};
use super::terminal::{self, table};
use tensorscope_core::model::{Entry, Model, NodeId, Value, ValueId, catalogue};
use tensorscope_core::tensor::json::TensorJson;
use tensorscope_core::tensor::{Constant, View, export, text};

/// An operand larger than this is not decoded for its preview.
const LARGEST_PREVIEWED: usize = 1 << 20;

pub fn print(model: &Model, entry: Entry, name: &str, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let bare_value = model.find_fetch(entry, name).ok().filter(|&value| model[value].producer().is_none());
    let (node, values) = match bare_value {
        Some(value) => (None, vec![value]),
        None => {
            let node = model.find_node(entry.graph, name)?;
            (Some(node), model[node].outputs.iter().map(|&value| model.unwrapped_value(value)).collect())
        }
    };
    let mut stored: Vec<ValueId> = values.iter().copied().filter(|&value| model[value].stored().is_some()).collect();
    if let Some(node) = node.filter(|_| stored.is_empty()) {
        stored.extend(model[node].operands().map(|value| model.unwrapped_value(value)));
    }
    let tensors: Vec<(&Value, &Constant)> =
        stored.iter().filter_map(|&id| Some((&model[id], model[id].stored()?))).collect();
    let view = |constant: &Constant| View::of_constant(constant)?.sliced(arguments.slice.as_deref().unwrap_or("..."));
    if arguments.slice.is_some() && tensors.is_empty() {
        terminal::warning(&format!("{name:?} holds no tensor to slice; `run --fetch` computes its result"));
    }

    if let Some(path) = &arguments.out {
        ensure!(!tensors.is_empty(), "{name:?} holds no tensor to save; `run --fetch` computes its result");
        let loaded = tensors.iter().map(|(_, constant)| view(constant)?.to_tensor()).collect::<Result<Vec<_>>>()?;
        model.ensure_unchanged()?;
        super::saving::save(|| {
            export::save(path, &tensors.iter().map(|(value, _)| value.name.as_str()).zip(&loaded).collect::<Vec<_>>())
        })?;
    }
    let printable = || {
        let views = tensors.iter().map(|(_, constant)| view(constant)).collect::<Result<Vec<_>>>()?;
        super::ensure_printable(views.iter().map(View::len))?;
        views.iter().map(View::to_tensor).collect::<Result<Vec<_>>>()
    };
    match node {
        Some(_) if arguments.json => {
            let parts = if arguments.slice.is_some() { printable()? } else { Vec::new() };
            let report = inspect_json::report(model, Some(entry), None, node);
            return super::print_json(out, &NodeReport { report, slices: parts.iter().map(Into::into).collect() });
        }
        Some(node) => print_node(model, node, out)?,
        None if arguments.json => {
            let tensor = printable()?.pop();
            let value = inspect_json::value_json(model, values[0]);
            return super::print_json(out, &BareValue { value, tensor: tensor.as_ref().map(TensorJson::from) });
        }
        None => {
            let value = &model[values[0]];
            writeln!(out, "{}  {}", text::escape_controls(&value.name), text::escape_controls(&type_text(value)))?;
            let readers = model.consumers(values[0]).iter().map(|&node| &model[node]);
            table(out, "Read by", readers.map(|node| [node.op.spelling.to_string(), node.name.to_string()]))?;
        }
    }
    for (value, constant) in tensors {
        match view(constant).with_context(|| format!("{:?}", value.name)) {
            Ok(shown) => print_view(out, &value.name, &shown, value.ty.quantization.as_ref())?,
            Err(error) if arguments.slice.is_none() => terminal::warning(&format!("{error:#}")),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[derive(Serialize)]
struct NodeReport<'a, R> {
    #[serde(flatten)]
    report: R,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slices: Vec<TensorJson<'a>>,
}

/// A value that no node produces: an argument, or a tflite constant.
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

fn print_node(model: &Model, id: NodeId, out: &mut dyn Write) -> Result<()> {
    let node = &model[id];
    writeln!(out, "{}", terminal::styled(terminal::BOLD, &text::escape_controls(&node.op.spelling)))?;
    for part in node.name.split(';') {
        writeln!(out, "  {}", text::escape_controls(part))?;
    }
    let line =
        model.source.as_ref().filter(|_| node.span.end > 0).map(|source| source.line_and_column(node.span.start).0);
    let facts = [
        ("graph", Some(model.qualified_name(node.graph))),
        ("source name", node.source_name.as_ref().map(ToString::to_string)),
        ("device", node.device.as_ref().map(ToString::to_string)),
        ("line", line.map(|line| line.to_string())),
    ];
    table(out, "Place", facts.into_iter().filter_map(|(label, fact)| Some([label.to_owned(), fact?])))?;

    let defaults = catalogue::omitted_defaults(node);
    let given = node.attrs.iter().map(|(key, attr)| [key.to_string(), shortened(attr.to_string())]);
    let omitted = defaults.iter().map(|(key, attr)| [key.to_string(), format!("{attr} (default)")]);
    table(out, "Attributes", given.chain(omitted))?;

    let row = |role: Option<_>, index: usize, value: Option<ValueId>| {
        let role = role.map_or(index.to_string(), |role| format!("{role}"));
        let Some(value) = value else { return [role, "(absent)".into(), String::new(), String::new()] };
        let small =
            model[model.unwrapped_value(value)].stored().filter(|stored| stored.element_count() <= LARGEST_PREVIEWED);
        let preview = small.map(|constant| text::preview_constant(constant, LINE_CHARS / 2));
        [role, model[value].name.to_string(), type_text(&model[value]), preview.unwrap_or_default()]
    };
    let inputs =
        node.inputs.iter().enumerate().map(|(index, &value)| row(catalogue::operand_role(node, index), index, value));
    table(out, "Inputs", inputs)?;
    table(out, "Control inputs", node.control_inputs.iter().map(|&node| [model[node].name.to_string()]))?;
    let outputs = node
        .outputs
        .iter()
        .enumerate()
        .map(|(index, &value)| row(catalogue::result_role(node, index), index, Some(value)));
    Ok(table(out, "Outputs", outputs)?)
}
