//! Pairs the inputs and the outputs of two models, and carries feeds from one to the other.

use anyhow::{Context, Result};

use super::measure::Errors;
use super::trace::{Trace, to_real, to_stored};
use super::{Method, Side, names};
use crate::feeds;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::{DType, Shape, Tensor, ValueType};
use tensorscope_kernels::array;

/// The most ways of pairing nameless inputs that are tried.
const MOST_INPUT_ORDERS: usize = 24;

/// For each fed value of A, the value of B that is given the same.
pub type InputPairs = Vec<(Option<ValueId>, Method)>;

/// The keys, names and aliases of an input or output, without those that an exporter made up.
fn telling_names(side: &Side, id: ValueId) -> Vec<&str> {
    let (model, value) = (&*side.model, &side.model[id]);
    let signatures = model.signatures.iter().filter(|signature| signature.graph == side.entry.graph);
    let keys = signatures.flat_map(|signature| signature.inputs.iter().chain(&signature.outputs));
    let all = keys.filter(|(_, value)| *value == id).map(|(key, _)| key).chain([&value.name]).chain(&value.aliases);
    all.map(|name| names::bare(name)).filter(|name| !names::is_generic(name)).collect()
}

fn share_a_name(a: &Side, from: ValueId, b: &Side, to: ValueId) -> bool {
    let wanted = telling_names(a, from);
    telling_names(b, to).iter().any(|name| wanted.contains(name))
}

/// A feed converts only to a type of the same kind.
#[derive(PartialEq)]
enum Kind {
    Real,
    Integer,
    Bool,
    Other,
}

fn kind(ty: &ValueType) -> Option<Kind> {
    Some(match ty.dtype? {
        dtype if dtype.is_float() || ty.quantization.is_some() => Kind::Real,
        dtype if dtype.is_integer() => Kind::Integer,
        DType::Bool => Kind::Bool,
        _ => Kind::Other,
    })
}

/// The order of axes that turns a tensor of `from` into one of `to` by moving its channels to the other end.
fn channel_move(from: &Shape, to: &Shape) -> Option<Vec<usize>> {
    let (dims, rank) = (from.dims()?, from.rank().filter(|&rank| rank >= 3)?);
    let channels_last = [0].into_iter().chain(2..rank).chain([1]).collect::<Vec<_>>();
    let channels_first = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    let fits = |order: &Vec<usize>| Shape::ranked(order.iter().map(|&axis| dims[axis])).merge(to).is_some();
    [channels_last, channels_first].into_iter().find(fits)
}

/// The ways to pair `fed` with B's inputs, likeliest first. Names settle what they can, and types narrow the rest.
pub fn input_orders(a: &Side, b: &Side, fed: &[ValueId]) -> Vec<InputPairs> {
    let inputs: Vec<ValueId> = b.model.entry_inputs(b.entry).into_iter().map(|(_, value)| value).collect();
    let is_input = |value: ValueId| a.model.entry_inputs(a.entry).iter().any(|(_, input)| *input == value);
    let by_name = |&from: &ValueId| match is_input(from) {
        true => inputs.iter().copied().find(|&to| share_a_name(a, from, b, to)),
        false => b
            .model
            .value_ids()
            .rfind(|&to| names::are_related(&a.model, from, &b.model, to) && b.model[to].stored().is_none()),
    };
    let mut orders: Vec<InputPairs> = vec![fed.iter().map(|from| (by_name(from), Method::Name)).collect()];
    for (position, &from) in fed.iter().enumerate().filter(|(_, from)| is_input(**from)) {
        let source = &a.model[from].ty;
        let fits = |to: &ValueId| {
            let target = &b.model[*to].ty;
            kind(source).zip(kind(target)).is_none_or(|(a, b)| a == b)
                && (source.shape.merge(&target.shape).is_some() || channel_move(&source.shape, &target.shape).is_some())
        };
        let choices = |order: InputPairs| {
            let is_free = |input: &ValueId| order.iter().all(|(taken, _)| *taken != Some(*input));
            let may_take =
                |input: &ValueId| order[position].0.is_none() && is_free(input) && (fits(input) || inputs.len() == 1);
            let with = |input: ValueId| {
                [&order[..position], &[(Some(input), Method::Position)], &order[position + 1..]].concat()
            };
            let extended: Vec<InputPairs> = inputs.iter().copied().filter(may_take).map(with).collect();
            if extended.is_empty() { vec![order] } else { extended }
        };
        orders = orders.into_iter().flat_map(choices).take(MOST_INPUT_ORDERS).collect();
    }
    orders
}

/// Seeded values for an input of A that suit its partner too: within a quantized range, and of a fixed size.
pub fn seeded(source: &ValueType, target: Option<&ValueType>, seed: u64) -> Result<Tensor> {
    let shape = target.and_then(|target| source.shape.merge(&target.shape)).unwrap_or_else(|| source.shape.clone());
    let model_type =
        target.filter(|target| target.quantization.is_some() && kind(source) == kind(target)).unwrap_or(source);
    let ty = ValueType { shape, ..model_type.clone() };
    to_stored(&to_real(&feeds::random(&ty, seed)?, &ty), source)
}

/// The real values of a feed of A, in the layout of B's value `to`.
pub fn carry(real: &Tensor, b: &Model, to: ValueId) -> Result<Tensor> {
    let target = &b[to].ty;
    match channel_move(&Shape::fixed(real.shape()), &target.shape) {
        _ if target.shape.accepts(real.shape()) => Ok(real.clone()),
        Some(order) => array::transpose(real, &order),
        None => (target.shape.to_fixed().and_then(|shape| real.reshaped(&shape).ok()))
            .with_context(|| format!("{} does not fit {:?}, which is {target}", real.summary(), b[to].name)),
    }
}

/// An output of A and one of B, by their positions, that could stand for each other.
struct OutputPair {
    from: usize,
    to: usize,
    method: Method,
    distance: f64,
}

/// For each output of B, the position of the output of A that it stands for.
/// Converters reorder outputs, so where names do not tell, the nearest values do.
pub fn pair_outputs(a: &Side, a_trace: &Trace, b: &Side, b_trace: &Trace) -> Vec<Option<(usize, Method)>> {
    let (sources, targets) = (a.model.entry_outputs(a.entry), b.model.entry_outputs(b.entry));
    let mut options = Vec::new();
    for (to, &(_, target)) in targets.iter().enumerate() {
        for (from, &(_, source)) in sources.iter().enumerate() {
            let Some((expected, got)) = a_trace.outputs[from].zip(b_trace.outputs[to]) else { continue };
            let distance = Errors::if_comparable(a_trace.real(expected), b_trace.real(got));
            let method = match (share_a_name(a, source, b, target), distance) {
                (true, _) => Method::Name,
                (_, None) if sources.len() != targets.len() || from != to => continue,
                _ if sources.len() == 1 || distance.is_none() => Method::Position,
                _ => Method::Values,
            };
            let distance = distance.map_or(f64::INFINITY, |errors| errors.relative);
            options.push(OutputPair { from, to, method, distance });
        }
    }
    options.sort_by(|x, y| {
        let by_name = (y.method == Method::Name).cmp(&(x.method == Method::Name));
        by_name.then(x.distance.total_cmp(&y.distance)).then(x.from.abs_diff(x.to).cmp(&y.from.abs_diff(y.to)))
    });
    let (mut paired, mut is_taken) = (vec![None; targets.len()], vec![false; sources.len()]);
    for OutputPair { from, to, method, .. } in options {
        if paired[to].is_none() && !std::mem::replace(&mut is_taken[from], true) {
            paired[to] = Some((from, method));
        }
    }
    paired
}
