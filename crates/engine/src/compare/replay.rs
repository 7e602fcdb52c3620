//! Runs single operations of the converted model again, on values of our choosing.
//!
//! A quantized operation is replayed in real numbers, with its weights as they were rounded. What is left of its
//! error then comes from those weights alone, and is held against what jittering them by their own rounding does.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;

use super::measure::Errors;
use super::trace::{SignalId, Trace, to_real, to_stored};
use crate::runtime::{Edit, Operand, Patch, Session, Settings};
use tensorscope_core::job::Job;
use tensorscope_core::model::{Attrs, Content, Model, Node, NodeId, Operator, ValueId};
use tensorscope_core::tensor::{Constant, DType, Tensor, ValueType};

/// The deviation of an error that is spread evenly over one step.
pub const ROUNDING_DEVIATION: f64 = 0.289;
/// One jitter says little about a result with fewer elements than this.
const SMALL_RESULT: usize = 4096;
const JITTERS_OF_SMALL_RESULTS: usize = 4;
/// The noise that is granted for rounding inside an operation, as a multiple of that of rounding its result once.
const ROUNDINGS_IN_INTEGER_KERNEL: f64 = 4.0;
const ROUNDINGS_IN_NARROW_RESULT: f64 = 2.0;

/// A real value, and copies of it that carry the noise that the types on its way explain.
#[derive(Clone)]
pub struct Estimate {
    pub value: Tensor,
    pub jittered: Vec<Tensor>,
}

impl Estimate {
    pub fn exact(value: Tensor) -> Estimate {
        Estimate { value, jittered: Vec::new() }
    }

    /// The root mean square of the noise.
    pub fn noise(&self) -> f64 {
        let errors = self.jittered.iter().filter_map(|copy| Errors::if_comparable(&self.value, copy));
        let squares = errors.map(|errors| errors.difference.powi(2));
        (squares.filter(|square| square.is_finite()).sum::<f64>() / self.jittered.len().max(1) as f64).sqrt()
    }
}

/// The relative deviation of rounding to a narrow float type.
pub fn float_rounding(dtype: DType) -> Option<f64> {
    let mantissa_bits = match dtype {
        DType::F16 => 10,
        DType::BF16 => 7,
        _ => tensorscope_core::tensor::small_float::SmallFloat::of(dtype)?.mantissa_bits as i32,
    };
    Some(ROUNDING_DEVIATION * 0.5f64.powi(mantissa_bits))
}

pub struct Replayer {
    pub stored: RefCell<Session>,
    /// The same model with every quantized value made a float; none if it has no such value.
    real: Option<RefCell<Session>>,
    job: Job,
}

impl Replayer {
    pub fn new(model: &Arc<Model>, settings: &Settings, job: &Job) -> Result<Replayer> {
        let session = |model| Session::new(model, settings.clone()).map(RefCell::new);
        let is_quantized = model.values.iter().any(|value| is_quantized(&value.ty));
        let real = is_quantized.then(|| session(Arc::new(in_real_numbers(model)))).transpose()?;
        Ok(Replayer { stored: session(model.clone())?, real, job: job.clone() })
    }

    /// The operation as it is replayed, to make variants of.
    pub fn real_node(&self, trace: &Trace, operation: usize) -> Node {
        self.real.as_ref().unwrap_or(&self.stored).borrow().model()[trace.operations[operation].node].clone()
    }

    /// Runs `node` in the operation's place, in real numbers. `inputs` has one entry for each operand.
    pub fn run_variant(
        &self,
        trace: &Trace,
        operation: usize,
        node: &Node,
        inputs: Vec<Option<Tensor>>,
        read: &dyn Fn(SignalId) -> Tensor,
    ) -> Result<Vec<Tensor>> {
        let captures =
            trace.operations[operation].captures.iter().map(|&(value, signal)| (value, read(signal))).collect();
        let mut session = self.real.as_ref().unwrap_or(&self.stored).borrow_mut();
        let id = trace.operations[operation].node;
        let attributes =
            node.attrs.iter().map(|(key, attr)| Edit::Attribute { node: id, key: key.clone(), attr: attr.clone() });
        session.set_patch(&attributes.chain([Edit::Operator { node: id, op: node.op.clone() }]).collect());
        let results = run_node(&mut session, id, inputs, captures, &self.job);
        session.set_patch(&Patch::default());
        results
    }

    pub fn run_real(&self, trace: &Trace, operation: usize, read: &dyn Fn(SignalId) -> Tensor) -> Result<Vec<Tensor>> {
        let inputs = trace.operations[operation].inputs.iter().map(|input| input.map(read)).collect();
        self.run_variant(trace, operation, &self.real_node(trace, operation), inputs, read)
    }

    /// Runs the operation as the model does, on real data rounded to its types, and gives real results.
    pub fn run_stored(
        &self,
        trace: &Trace,
        operation: usize,
        read: &dyn Fn(SignalId) -> Tensor,
    ) -> Result<Vec<Tensor>> {
        let stored = |signal: SignalId| match trace.signals[signal].varies {
            true => to_stored(&read(signal), trace.ty(signal)),
            false => Ok(trace.signals[signal].stored.clone()),
        };
        let step = &trace.operations[operation];
        let inputs = step.inputs.iter().map(|input| input.map(stored).transpose()).collect::<Result<_>>()?;
        let captures =
            step.captures.iter().map(|&(value, signal)| Ok((value, stored(signal)?))).collect::<Result<_>>()?;
        let results = run_node(&mut self.stored.borrow_mut(), step.node, inputs, captures, &self.job)?;
        Ok(results.iter().zip(&step.outputs).map(|(result, &signal)| to_real(result, trace.ty(signal))).collect())
    }

    /// The operation's results, given estimates of the data that it reads.
    pub fn estimate(
        &self,
        trace: &Trace,
        operation: usize,
        data: &dyn Fn(SignalId) -> Estimate,
    ) -> Result<Vec<Estimate>> {
        let step = &trace.operations[operation];
        let mut random = fastrand::Rng::with_seed(operation as u64);
        let Ok(values) = self.run_real(trace, operation, &|signal| data(signal).value) else {
            // With no real form, the rounding of the data is part of the result, as is that inside the kernel.
            let values = self.run_stored(trace, operation, &|signal| data(signal).value)?;
            let with_noise = |(value, &signal): (Tensor, &SignalId)| Estimate {
                jittered: jitter(&value, trace.ty(signal), ROUNDINGS_IN_INTEGER_KERNEL, &mut random)
                    .into_iter()
                    .collect(),
                value,
            };
            return Ok(values.into_iter().zip(&step.outputs).map(with_noise).collect());
        };

        let is_noisy = |signal: SignalId| !data(signal).jittered.is_empty() || rounded_type(trace, signal).is_some();
        let narrow_result = |&signal: &SignalId| trace.ty(signal).dtype.and_then(float_rounding).is_some();
        let count = match values.iter().all(|value| value.len() < SMALL_RESULT) {
            _ if !step.reads().any(is_noisy) && !step.outputs.iter().any(narrow_result) => 0,
            true => JITTERS_OF_SMALL_RESULTS,
            false => 1,
        };
        let mut estimates: Vec<Estimate> = values.into_iter().map(Estimate::exact).collect();
        let random = RefCell::new(random);
        for draw in 0..count {
            let noisy = |signal: SignalId| {
                let Estimate { value, jittered } = data(signal);
                let carried = jittered.get(draw % jittered.len().max(1)).cloned();
                carried
                    .or_else(|| jitter(&value, rounded_type(trace, signal)?, 1.0, &mut random.borrow_mut()))
                    .unwrap_or(value)
            };
            let results = self.run_real(trace, operation, &noisy).unwrap_or_default();
            for ((estimate, result), signal) in estimates.iter_mut().zip(results).zip(&step.outputs) {
                let rounded = narrow_result(signal)
                    .then(|| jitter(&result, trace.ty(*signal), ROUNDINGS_IN_NARROW_RESULT, &mut random.borrow_mut()));
                estimate.jittered.push(rounded.flatten().unwrap_or(result));
            }
        }
        Ok(estimates)
    }
}

fn run_node(
    session: &mut Session,
    id: NodeId,
    inputs: Vec<Option<Tensor>>,
    captures: Vec<(ValueId, Tensor)>,
    job: &Job,
) -> Result<Vec<Tensor>> {
    let model = session.model().clone();
    let node = &model[id];
    let data = node.inputs.iter().copied().filter(|input| input.is_none_or(|value| !model.is_control(value)));
    // An operand that the node did not have takes the type of its first result.
    let values = data.chain(std::iter::repeat(None)).map(|value| value.or(node.outputs.first().copied()));
    let operands = inputs.into_iter().zip(values).map(|(tensor, value)| Some(Operand::data(value?, tensor?)));
    let captures: Vec<Operand> = captures.into_iter().map(|(value, tensor)| Operand::data(value, tensor)).collect();
    session.run_node(id, operands.collect(), &captures, job)
}

fn is_quantized(ty: &ValueType) -> bool {
    ty.quantization.is_some() && ty.dtype.is_some_and(DType::is_integer)
}

/// The constant that `signal` is, or was widened from.
pub fn origin(trace: &Trace, mut signal: SignalId) -> SignalId {
    while let Some(producer) = trace.signals[signal].producer.filter(|_| !is_quantized(trace.ty(signal)))
        && let Some(source) = trace.operations[producer].reads().next()
        && trace.signals[source].stored.shape() == trace.signals[signal].stored.shape()
        && trace.operations[producer].reads().count() == 1
        && !trace.signals[source].stored.dtype().is_handle()
    {
        signal = source;
    }
    signal
}

/// The narrow type that a constant was rounded to.
pub fn rounded_type<'m>(trace: &Trace<'m>, signal: SignalId) -> Option<&'m ValueType> {
    let ty = trace.ty(origin(trace, (!trace.signals[signal].varies).then_some(signal)?));
    (is_quantized(ty) || ty.dtype.and_then(float_rounding).is_some()).then_some(ty)
}

/// Moves each element up or down by `times` the deviation of rounding to `ty`.
fn jitter(real: &Tensor, ty: &ValueType, times: f64, random: &mut fastrand::Rng) -> Option<Tensor> {
    let values = real.values::<f32>().ok().filter(|_| real.dtype().is_float())?;
    let mut shift =
        |value: f32, deviation: f64| value + (deviation * if random.bool() { times } else { -times }) as f32;
    let moved = match (&ty.quantization, ty.dtype.and_then(float_rounding)) {
        (Some(quantization), None) => {
            let parameters = quantization.parameters(real.shape()).ok()?;
            values
                .iter()
                .enumerate()
                .map(|(index, &value)| shift(value, parameters(index).0 * ROUNDING_DEVIATION))
                .collect()
        }
        (_, rounding) => {
            let rounding = rounding?;
            values.iter().map(|&value| shift(value, f64::from(value) * rounding)).collect()
        }
    };
    Tensor::new(real.shape(), moved).and_then(|moved| moved.cast(real.dtype())).ok()
}

/// A copy of the model, with the same ids, in which quantized values are floats and quantizing does nothing.
fn in_real_numbers(model: &Model) -> Model {
    let mut real = Model::new(model.format);
    (real.modules, real.graphs) = (model.modules.clone(), model.graphs.clone());
    (real.nodes, real.values) = (model.nodes.clone(), model.values.clone());
    for value in real.values.iter_mut().filter(|value| is_quantized(&value.ty)) {
        let ty = value.ty.clone();
        value.ty = Arc::new(ValueType::tensor(DType::F32, ty.shape.clone()));
        if let Content::Constant(stored) | Content::Variable(stored) = &mut value.content {
            let original = stored.clone();
            *stored = Constant::lazy(DType::F32, stored.shape(), move || Ok(to_real(&original.load()?, &ty)));
        }
    }
    let cast = Operator::tensorflow("Cast");
    for node in &mut real.nodes {
        if matches!(node.op.name.as_str(), "QUANTIZE" | "DEQUANTIZE" | "uniform_quantize" | "uniform_dequantize") {
            (node.op, node.attrs) = (cast.clone(), Attrs::default());
        }
    }
    real
}
