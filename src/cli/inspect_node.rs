//! `tensorscope inspect --node`, and how a tensor is shown in a terminal.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::inspect::Arguments;
use super::inspect_json;
use super::terminal::{self, table};
use crate::job::Job;
use crate::model::{Entry, Model, NodeId, Value, ValueId, catalogue};
use crate::tensor::json::TensorJson;
use crate::tensor::stats::Statistics;
use crate::tensor::{Constant, DType, Granularity, Quantization, Shape, Tensor, ValueType, View, export, text};

const LINE_CHARS: usize = 100;
const MOST_STRINGS: usize = 20;
/// A tensor with no more elements than this is shown whole, and needs no statistics.
const SHORT: usize = 8;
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

    if let Some(path) = &arguments.out {
        ensure!(!tensors.is_empty(), "{name:?} holds no tensor to save; `run --fetch` computes its result");
        let loaded = tensors.iter().map(|(_, constant)| view(constant)?.to_tensor()).collect::<Result<Vec<_>>>()?;
        model.ensure_unchanged()?;
        export::save(path, &tensors.iter().map(|(value, _)| value.name.as_str()).zip(&loaded).collect::<Vec<_>>())?;
    }
    match node {
        Some(_) if arguments.json => {
            return super::print_json(out, &inspect_json::report(model, Some(entry), None, node));
        }
        Some(node) => print_node(model, node, out)?,
        None if arguments.json => {
            let tensor = tensors.first().map(|(_, constant)| view(constant)?.to_tensor()).transpose()?;
            let value = inspect_json::value_json(model, values[0]);
            return super::print_json(out, &BareValue { value, tensor: tensor.as_ref().map(TensorJson::from) });
        }
        None => {
            let value = &model[values[0]];
            writeln!(out, "{}  {}", text::escape_controls(&value.name), text::escape_controls(&type_text(value)))?;
            table(
                out,
                "Read by",
                model
                    .consumers(values[0])
                    .iter()
                    .map(|&node| [model[node].op.spelling.to_string(), model[node].name.to_string()]),
            )?;
        }
    }
    for (value, constant) in tensors {
        let quantization = value.ty.quantization.as_ref();
        match view(constant).with_context(|| format!("{:?}", value.name)) {
            Ok(shown) => {
                let real = quantization.and_then(|quantization| {
                    let whole = View::of_constant(constant).ok()?.dequantized(quantization.clone()).ok()?;
                    Some((whole.sliced(arguments.slice.as_deref().unwrap_or("...")).ok()?, &**quantization))
                });
                print_view(out, &value.name, &shown, real)?;
            }
            Err(error) if arguments.slice.is_none() => terminal::warning(&format!("{error:#}")),
            Err(error) => return Err(error),
        }
    }
    Ok(())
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

fn quantization_text(quantization: &Quantization) -> String {
    let count = quantization.scales.len();
    match (&quantization.scales[..], &quantization.zero_points[..], &quantization.granularity) {
        ([scale], [zero_point], _) => format!("scale {}, zero point {zero_point}", text::rounded(*scale, 7)),
        (.., Granularity::Axis(axis)) => format!("{count} scales along axis {axis}"),
        _ => format!("{count} scales, one for each block"),
    }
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

pub fn print_tensor(
    out: &mut dyn Write,
    name: &str,
    tensor: &Tensor,
    quantization: Option<&Quantization>,
) -> Result<()> {
    let view = View::from(tensor.clone());
    let real =
        quantization.and_then(|quantization| Some((view.dequantized(quantization.clone().into()).ok()?, quantization)));
    print_view(out, name, &view, real)
}

fn values_text(view: &View) -> String {
    view.to_literal(2 * LINE_CHARS).unwrap_or_else(|| {
        let first: Vec<String> = (0..view.len().min(SHORT)).map(|position| view.text(position, LINE_CHARS)).collect();
        format!("[{}, …]", first.join(", "))
    })
}

/// `real` is the same elements dequantized.
fn print_view(out: &mut dyn Write, name: &str, view: &View, real: Option<(View, &Quantization)>) -> Result<()> {
    let mut rows: Vec<(String, String)> = Vec::new();
    if view.dtype() == DType::String && !view.is_empty() {
        rows.extend((0..view.len().min(MOST_STRINGS)).map(|position| {
            let length = view.string(position).map_or(0, |bytes| bytes.len());
            (view.place(position), format!("{}  ({length} bytes)", view.text(position, LINE_CHARS)))
        }));
        rows.extend(
            (view.len() > MOST_STRINGS)
                .then(|| ("…".into(), format!("{} more", text::grouped(view.len() - MOST_STRINGS)))),
        );
    } else {
        rows.push((if real.is_some() { "stored" } else { "values" }.into(), values_text(view)));
    }
    if let Some((real, quantization)) = &real {
        rows.push(("real".into(), values_text(real)));
        rows.push(("quantization".into(), quantization_text(quantization)));
    }
    if view.dtype().is_plain() && view.len() > SHORT {
        let statistics = Statistics::of_view(view, None, &Job::default())?;
        rows.extend(statistics.rows().into_iter().map(|(label, figure)| (label.to_lowercase(), figure)));
        if let Some((low, high)) = real.and_then(|(_, quantization)| statistics.at_limits(quantization.storage_range)) {
            rows.push((
                "at the limits".into(),
                format!("{} low, {} high", statistics.share(low), statistics.share(high)),
            ));
        }
        rows.push(("histogram".into(), statistics.histogram.sparkline(40)));
    }
    let heading = format!("{name}  {}", ValueType::tensor(view.dtype(), Shape::fixed(&view.shape())));
    Ok(table(out, &heading, rows.into_iter().map(<[String; 2]>::from))?)
}
