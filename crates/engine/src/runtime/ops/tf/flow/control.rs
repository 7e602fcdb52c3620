//! Branches, loops, calls and assertions.

use anyhow::{Context, Result, bail};

use super::nothing;
use crate::runtime::control::by_index;
use crate::runtime::objects::advance_counter;
use crate::runtime::ops::tf::operands::{identity, optional_count, required_dtype, scalar_string};
use crate::runtime::shape::{Site, scalars, single};
use crate::runtime::{Call, Callee, Control, Op, OpTable, Outputs, Role, one};
use tensorscope_core::model::{Attr, ENTRY_FUNCTION, GraphId};
use tensorscope_core::tensor::{DType, Shape, Tensor, text};

/// What a message holds of a longer text.
const MOST_PRINTED_BYTES: usize = 1 << 16;

pub const OPS: OpTable = &[
    Op::control("BatchFunction", Role::Call, call_f),
    Op::control("LegacyCall", Role::Call, call_f),
    Op::control("PartitionedCall", Role::Call, call_f),
    Op::control("StatefulPartitionedCall", Role::Call, call_f),
    Op::control("SymbolicGradient", Role::Call, registered_gradient),
    Op::control("XlaCallModule", Role::Call, call_module),
    Op::control("Case", Role::Branch, case),
    Op::control("StatelessCase", Role::Branch, case),
    Op::control("CaseRegion", Role::Branch, |site| Ok(branches(site, &site.node.regions, by_index))),
    Op::control("If", Role::Branch, branch),
    Op::control("StatelessIf", Role::Branch, branch),
    Op::control("IfRegion", Role::Branch, |site| Ok(branches(site, &site.node.regions, then_or_else))),
    Op::control("For", Role::Loop, |site| Ok(Control::For { body: site.function("body")? })),
    Op::control("While", Role::Loop, repeat),
    Op::control("StatelessWhile", Role::Loop, repeat),
    Op::control("WhileRegion", Role::Loop, repeat),
    Op::new("Assert", assert),
    Op::new("DeviceIndex", device_index).shape(scalars),
    Op::new("FakeParam", fake_parameter),
    Op::new("LoopCond", identity).role(Role::Copy),
    Op::new("PlaceholderWithDefault", identity).shape(|site| single(site.attr("shape")?)).role(Role::Input),
    Op::new("Print", print_data).role(Role::Copy),
    Op::new("PrintV2", print_text),
    Op::new("ToBool", |call| one(Tensor::scalar_bool(truth(call.input(0)?)?))).shape(scalars),
    Op::new("_Retval", |_| nothing()),
];

/// A scalar is true unless it is zero or the empty string; any other tensor is true unless it is empty.
fn truth(condition: &Tensor) -> Result<bool> {
    if condition.rank() > 0 {
        return Ok(!condition.is_empty());
    }
    match condition.strings() {
        Ok(strings) => Ok(strings.iter().any(|string| !string.is_empty())),
        Err(_) => Ok(condition.cast(DType::Bool)?.item::<u8>()? != 0),
    }
}

fn call_f(site: &Site) -> Result<Control> {
    Control::call(site, site.function("f")?)
}

fn call_module(site: &Site) -> Result<Control> {
    let main = site.function(ENTRY_FUNCTION).context("its module could not be opened; the file's warnings say why")?;
    Control::call(site, main)
}

fn then_or_else(condition: &Tensor) -> Result<usize> {
    Ok(usize::from(!truth(condition)?))
}

fn branches(site: &Site, graphs: &[GraphId], choose: fn(&Tensor) -> Result<usize>) -> Control {
    Control::Branch { choose, arms: graphs.iter().map(|&graph| Callee::on_operands(site, graph, 1)).collect() }
}

fn branch(site: &Site) -> Result<Control> {
    Ok(branches(site, &[site.function("then_branch")?, site.function("else_branch")?], then_or_else))
}

fn case(site: &Site) -> Result<Control> {
    Ok(branches(site, &site.functions("branches")?, by_index))
}

/// Chooses among implementations for several devices. One past the listed names stands for any other device.
fn device_index(call: &mut Call) -> Result<Outputs> {
    let names = call.attr::<&[Attr]>("device_names")?;
    one(Tensor::scalar(names.iter().take_while(|name| name.as_str() != Some("CPU")).count() as i32))
}

/// What one branch gives in place of a value that only the other computes. Nothing may read its elements.
fn fake_parameter(call: &mut Call) -> Result<Outputs> {
    let shape = call.attr::<Shape>("shape")?;
    let sizes: Vec<usize> = shape.dims().unwrap_or_default().iter().map(|size| size.unwrap_or(0)).collect();
    one(Tensor::zeros(required_dtype(call, "dtype")?, &sizes)?)
}

fn repeat(site: &Site) -> Result<Control> {
    let condition = site.region_or_function(0, "cond")?;
    Ok(Control::While { condition, body: site.region_or_function(1, "body")?, holds: truth, carried: None })
}

fn registered_gradient(site: &Site) -> Result<Control> {
    let function = &site.model[site.function("f")?];
    let gradient = function.attrs.get("gradient").or(function.attrs.get("tf.gradient"));
    let gradient = gradient.with_context(|| format!("the file holds no gradient function for {:?}", function.name))?;
    Control::call(site, site.resolve_function(gradient)?)
}

fn print(call: &mut Call, text: &[u8]) {
    let ending = if text.len() > MOST_PRINTED_BYTES { "…" } else { "" };
    call.message(format!("{}{ending}", String::from_utf8_lossy(&text[..text.len().min(MOST_PRINTED_BYTES)])));
}

/// The text goes to the run's messages whatever `output_stream` says, since a model may not write files.
fn print_text(call: &mut Call) -> Result<Outputs> {
    let text = scalar_string(call.input(0)?)?;
    print(call, text);
    nothing()
}

/// Passes the first input on, and prints the first elements of each of the others.
fn print_data(call: &mut Call) -> Result<Outputs> {
    if let Some(most_times) = optional_count(call, "first_n")?
        && advance_counter(call, 1)? >= most_times as u64
    {
        return identity(call);
    }
    let most_shown = usize::try_from(call.attr_or("summarize", 3i64)?).unwrap_or(usize::MAX).min(MOST_PRINTED_BYTES);
    let mut line = call.attr_or::<&[u8]>("message", b"")?.to_vec();
    for data in call.inputs_from(1)? {
        line.push(b'[');
        for index in 0..data.len().min(most_shown) {
            line.extend(if index > 0 { " " } else { "" }.bytes());
            match data.strings() {
                Ok(strings) if line.len() <= MOST_PRINTED_BYTES => line.extend(&strings[index]),
                Ok(_) => break,
                Err(_) => line.extend(text::element(data, index).trim_end_matches(".0").bytes()),
            }
        }
        line.extend(if data.len() > most_shown { "...]" } else { "]" }.bytes());
    }
    print(call, &line);
    identity(call)
}

fn assert(call: &mut Call) -> Result<Outputs> {
    if call.input(0)?.item::<u8>()? != 0 {
        return nothing();
    }
    let shown: Vec<String> = call.inputs_from(1)?.iter().map(|data| text::preview(data, 200)).collect();
    bail!("the assertion failed: {}", shown.join(" "))
}
