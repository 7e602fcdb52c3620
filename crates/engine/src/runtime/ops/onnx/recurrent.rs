//! Recurrent layers. Their gates lie side by side in one matrix, and each may have another activation.

pub const OPS: OpTable = &[
    Op::new("GRU", |call| unroll(call, Kind::Gru)).shape(recurrent_shape),
    Op::new("LSTM", |call| unroll(call, Kind::Lstm)).shape(recurrent_shape),
    Op::new("RNN", |call| unroll(call, Kind::Plain)).shape(recurrent_shape),
    Op::new("com.microsoft.DynamicQuantizeLSTM", |call| unroll(call, Kind::Lstm))
        .shape(recurrent_shape)
        .scales(|index| index >= INPUT.scales),
];

/// The positions of a matrix among the inputs, and of what describes it if it holds integers.
#[derive(Clone, Copy)]
struct MatrixInputs {
    weights: usize,
    scales: usize,
    zero_points: usize,
}

const INPUT: MatrixInputs = MatrixInputs { weights: 1, scales: 8, zero_points: 9 };
const RECURRENT: MatrixInputs = MatrixInputs { weights: 2, scales: 10, zero_points: 11 };
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const INITIAL_HIDDEN: usize = 5;
const INITIAL_CELL: usize = 6;
const PEEPHOLES: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Gru,
    Lstm,
}

impl Kind {
    fn gates(self) -> usize {
        match self {
            Kind::Plain => 1,
            Kind::Gru => 3,
            Kind::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Kind::Plain => &["Tanh"],
            Kind::Gru => &["Sigmoid", "Tanh"],
            Kind::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

struct Matrix {
    filter: Filter,
    /// Of integer weights, for which the input is quantized on the fly.
    scales: Option<Tensor>,
}

impl Matrix {
    fn apply(&self, input: &Tensor, bias: &Tensor) -> Result<Tensor> {
        let Some(scales) = &self.scales else {
            return self.filter.apply(
                input,
                Operation::FullyConnected,
                &Epilogue { bias: Some(bias), ..Epilogue::NONE },
            );
        };
        let [bytes, scale, zero_point] = quantize_dynamically(input)?;
        let sums = self.filter.integer_sums(&bytes, &[zero_point.item()?], Operation::FullyConnected)?;
        real_product(&sums, &scale, scales, Some(bias))
    }
}

/// The packed matrices of one direction.
struct Weights {
    input: Matrix,
    /// One for each gate.
    recurrent: Vec<Matrix>,
}

struct Cell<'a> {
    kind: Kind,
    weights: &'a Weights,
    /// One for each gate.
    recurrent_biases: Vec<Tensor>,
    /// For the input, output and forget gates.
    peepholes: Option<Vec<Tensor>>,
    activations: &'a [Activation<'a>],
    clip: Option<f32>,
    resets_after_product: bool,
    couples_gates: bool,
}

impl Cell<'_> {
    fn activate(&self, function: usize, sums: &Tensor) -> Result<Tensor> {
        match self.clip {
            Some(limit) => self.activations[function].apply(&math::unary(Unary::Clamp(-limit, limit), sums)?),
            None => self.activations[function].apply(sums),
        }
    }

    fn recurrent(&self, gate: usize, hidden: &Tensor) -> Result<Tensor> {
        self.weights.recurrent[gate].apply(hidden, &self.recurrent_biases[gate])
    }

    /// The next states. `inputs` is what the step's input adds to each gate.
    fn step(&self, inputs: &[Tensor], states: &[Tensor]) -> Result<Vec<Tensor>> {
        let hidden = &states[0];
        let sums = |gate: usize| add(&inputs[gate], &self.recurrent(gate, hidden)?);
        let complement = |gate: &Tensor| sub(&number(1.0, gate)?, gate);
        match self.kind {
            Kind::Plain => Ok(vec![self.activate(0, &sums(0)?)?]),
            Kind::Gru => {
                let update = self.activate(0, &sums(0)?)?;
                let reset = self.activate(0, &sums(1)?)?;
                let remembered = if self.resets_after_product {
                    mul(&reset, &self.recurrent(2, hidden)?)?
                } else {
                    self.recurrent(2, &mul(&reset, hidden)?)?
                };
                let candidate = self.activate(1, &add(&inputs[2], &remembered)?)?;
                Ok(vec![add(&mul(&complement(&update)?, &candidate)?, &mul(&update, hidden)?)?])
            }
            Kind::Lstm => {
                let gate = |gate: usize, cell: &Tensor| {
                    let peephole = self.peepholes.as_ref().map(|weights| mul(&weights[gate], cell)).transpose()?;
                    self.activate(0, &biased(sums(gate)?, peephole.as_ref())?)
                };
                let input = gate(0, &states[1])?;
                let forget = if self.couples_gates { complement(&input)? } else { gate(2, &states[1])? };
                let cell = add(&mul(&forget, &states[1])?, &mul(&input, &self.activate(1, &sums(3)?)?)?)?;
                Ok(vec![mul(&gate(1, &cell)?, &self.activations[2].apply(&cell)?)?, cell])
            }
        }
    }
}

/// For each direction, whether it goes backwards.
fn directions(node: &Node) -> Result<&'static [bool]> {
    match attr_or(node, "direction", "forward")? {
        "forward" => Ok(&[false]),
        "reverse" => Ok(&[true]),
        "bidirectional" => Ok(&[false, true]),
        other => bail!("the direction {other:?} is unknown"),
    }
}

/// Those of each direction in turn. Only the functions that have parameters take any from the lists.
fn activations<'a>(call: &Call<'a>, kind: Kind, directions: usize) -> Result<Vec<Activation<'a>>> {
    let mut names = kind.default_activations().repeat(directions);
    if let Some(listed) = call.optional_attr::<&[Attr]>("activations")?.filter(|listed| !listed.is_empty()) {
        ensure!(listed.len() >= names.len(), "expected {} activations, got {}", names.len(), listed.len());
        names = listed.iter().map(|name| name.as_str().unwrap_or_default()).collect();
    }
    let mut alphas = call.attr_or("activation_alpha", Vec::<f64>::new())?.into_iter();
    let mut betas = call.attr_or("activation_beta", Vec::<f64>::new())?.into_iter();
    let activation = |name: &'a str| match name.to_ascii_lowercase().as_str() {
        "affine" | "hardsigmoid" | "scaledtanh" => Activation { name, alpha: alphas.next(), beta: betas.next() },
        "elu" | "leakyrelu" | "thresholdedrelu" => Activation { name, alpha: alphas.next(), beta: None },
        _ => Activation { name, alpha: None, beta: None },
    };
    Ok(names.into_iter().map(activation).collect())
}

/// The sizes of the weights at `index`, as directions, outputs and inputs. Integer weights have their outputs last.
fn weight_sizes(call: &Call, index: usize) -> Result<[usize; 3]> {
    let weights = call.input(index)?;
    let [count, rows, columns] = weights.dims()?;
    Ok(if weights.dtype().is_integer() { [count, columns, rows] } else { [count, rows, columns] })
}

/// One direction of a matrix, in `count` equal parts.
fn matrices(call: &Call, inputs: MatrixInputs, direction: usize, count: usize) -> Result<Vec<Matrix>> {
    let own = |index: usize| array::squeeze(&narrowed(call.input(index)?, 0, direction, 1)?, &[0]);
    let weights = own(inputs.weights)?;
    if weights.dtype().is_float() {
        let pack = |part: &Tensor| Ok(Matrix { filter: Filter::new(part, Layout::OutputsFirst)?, scales: None });
        return array::split_evenly(&weights, 0, count)?.iter().map(pack).collect();
    }
    let by_output =
        |index: usize| array::split_evenly(&array::broadcast_to(&own(index)?, &weights.shape()[1..])?, 0, count);
    let parameters = by_output(inputs.scales)?.into_iter().zip(by_output(inputs.zero_points)?);
    let mut matrices = Vec::new();
    for (part, (scales, zero_points)) in array::split_evenly(&weights, 1, count)?.iter().zip(parameters) {
        let filter = Filter::new(part, Layout::OutputsLast)?.with_zero_points(zero_points.values()?.into_owned())?;
        matrices.push(Matrix { filter, scales: Some(scales) });
    }
    Ok(matrices)
}

fn pack(call: &Call, kind: Kind, direction: usize) -> Result<Weights> {
    Ok(Weights {
        input: matrices(call, INPUT, direction, 1)?.remove(0),
        recurrent: matrices(call, RECURRENT, direction, kind.gates())?,
    })
}

/// One direction's row of the optional input at `index`, in `count` equal parts.
fn parts(call: &Call, index: usize, direction: usize, count: usize) -> Result<Option<Vec<Tensor>>> {
    let Some(input) = call.optional_input(index) else { return Ok(None) };
    let row = array::squeeze(&narrowed(&widened(input)?, 0, direction, 1)?, &[0])?;
    array::split_evenly(&row, 0, count).map(Some)
}

/// Gives the output of each step. A member of the batch rests, and gives zeros, at the steps beyond its length.
fn run_direction(
    cell: &Cell,
    sums: &Tensor,
    states: &mut [Tensor],
    lengths: Option<&Tensor>,
    backwards: bool,
) -> Result<Tensor> {
    let mut steps = array::unstack(sums, 0)?;
    let count = steps.len();
    let zero = number(0.0, sums)?;
    for turn in 0..count {
        Job::current().check()?;
        let time = if backwards { count - 1 - turn } else { turn };
        let next = cell.step(&array::split_evenly(&steps[time], 1, cell.kind.gates())?, states)?;
        let is_active = match lengths {
            Some(lengths) => math::compare(Comparison::Greater, lengths, &number(time as f64, lengths)?)?,
            None => Tensor::scalar_bool(true),
        };
        steps[time] = array::select(&is_active, &next[0], &zero)?;
        for (state, next) in states.iter_mut().zip(&next) {
            *state = array::select(&is_active, next, state)?;
        }
    }
    array::stack(&steps.iter().collect::<Vec<_>>(), 0)
}

fn unroll(call: &mut Call, kind: Kind) -> Result<Outputs> {
    let dtype = call.input(0)?.dtype();
    let batch_axis = usize::from(!call.attr_or("layout", false)?);
    let time_major = |tensor: &Tensor| move_axis(&widened(tensor)?, batch_axis, 1);
    let input = time_major(call.input(0)?)?;
    let [_, batch, _] = input.dims()?;
    let directions = directions(call.node)?;
    let [count, rows, size] = weight_sizes(call, RECURRENT.weights)?;
    let [input_count, input_rows, _] = weight_sizes(call, INPUT.weights)?;
    let gates = kind.gates();
    ensure!(
        [count, input_count] == [directions.len(); 2] && [rows, input_rows] == [gates * size; 2],
        "the weights do not hold {gates} gates of {size} in {} directions",
        directions.len()
    );
    let packed = [INPUT, RECURRENT].map(|matrix| [matrix.weights, matrix.scales, matrix.zero_points]);
    let weights = call.prepared(packed.as_flattened(), |call| {
        (0..count).map(|direction| pack(call, kind, direction)).collect::<Result<Vec<_>>>()
    })?;
    let activations = activations(call, kind, count)?;
    let lengths = call.optional_input(LENGTHS).map(|lengths| lengths.reshaped(&[batch, 1])).transpose()?;
    let initial_states: &[usize] = if kind == Kind::Lstm { &[INITIAL_HIDDEN, INITIAL_CELL] } else { &[INITIAL_HIDDEN] };
    let mut results = vec![Vec::new(); 1 + initial_states.len()];
    for (direction, &backwards) in directions.iter().enumerate() {
        let mut states = Vec::new();
        for &index in initial_states {
            states.push(match call.optional_input(index) {
                Some(given) => narrowed(&time_major(given)?, 0, direction, 1)?.reshaped(&[batch, size])?,
                None => Tensor::zeros(input.dtype(), &[batch, size])?,
            });
        }
        let biases = parts(call, BIASES, direction, 2)?.unwrap_or(vec![Tensor::zeros(input.dtype(), &[rows])?; 2]);
        let cell = Cell {
            kind,
            weights: &weights[direction],
            recurrent_biases: array::split_evenly(&biases[1], 0, gates)?,
            peepholes: parts(call, PEEPHOLES, direction, 3)?,
            activations: &activations[direction * kind.default_activations().len()..],
            clip: call.optional_attr("clip")?,
            resets_after_product: call.attr_or("linear_before_reset", false)?,
            couples_gates: call.attr_or("input_forget", false)?,
        };
        let sums = cell.weights.input.apply(&input, &biases[0])?;
        results[0].push(run_direction(&cell, &sums, &mut states, lengths.as_ref(), backwards)?);
        for (result, state) in results[1..].iter_mut().zip(states) {
            result.push(state);
        }
    }
    let joined = |parts: &Vec<Tensor>| {
        // Each part ends in the batch and the features, and the directions go before those.
        let axis = parts[0].rank() - 2;
        let stacked = array::stack(&parts.iter().collect::<Vec<_>>(), axis)?.cast(dtype)?;
        if batch_axis == 0 { move_axis(&stacked, axis + 1, 0) } else { Ok(stacked) }
    };
    results.iter().map(joined).collect()
}

fn recurrent_shape(site: &Site) -> Inferred {
    let input = site.dims_of_rank(0, 3)?;
    let count = Some(directions(site.node)?.len());
    let size = site.attr("hidden_size").ok();
    let (steps, state) = if site.attr_or("layout", false)? {
        ([input[0], input[1], count, size], [input[0], count, size])
    } else {
        ([input[0], count, input[1], size], [count, input[1], size])
    };
    Ok([Shape::ranked(steps), Shape::ranked(state), Shape::ranked(state)].into_iter().collect())
}

use anyhow::{Result, bail, ensure};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attr, Node};
use tensorscope_core::tensor::{Shape, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Comparison, Unary};
use tensorscope_kernels::nn::{Epilogue, Filter, Layout, Operation};

use super::activation::Activation;
use super::arithmetic::{add, biased, move_axis, mul, narrowed, number, sub, widened};
use super::operands::attr_or;
use super::qlinear::real_product;
use super::quantize::quantize_dynamically;
use crate::runtime::shape::{Inferred, Site};
use crate::runtime::{Call, Op, OpTable, Outputs};
