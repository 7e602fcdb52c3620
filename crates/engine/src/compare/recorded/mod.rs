//! Comparisons in which one side is a recording: named tensors, with no operations that could be run.

mod dump;
mod keys;
mod modules;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub use dump::compare_with_dump;
use keys::Bindings;
pub use keys::Purpose;
pub use modules::compare_with_modules;
use tensorscope_core::job::Job;
use tensorscope_core::model::{Content, Model};
use tensorscope_core::tensor::{Constant, DType, Shape, Tensor, ValueType};

use super::record::{Carried, Inputs, Runner, Runs, Trace, convert};
use super::{Method, Notes, Options, Side};

/// A runner of the recording, which is given what only the model knows: the types of raw bytes, and the scales of
/// stored integers.
fn typed(recording: &Side, model: &Model, bindings: &Bindings, options: &Options, job: &Job) -> Result<Runner> {
    let mut typed = Model::new(recording.model.format);
    typed.name.clone_from(&recording.model.name);
    typed.graphs.clone_from(&recording.model.graphs);
    typed.values.clone_from(&recording.model.values);
    let unknown = ValueType::default();
    for id in recording.model.value_ids() {
        let known = bindings.get(&id).map_or(&unknown, |&value| &model[value].ty);
        let value = &mut typed[id];
        let mut stored = value.constant().context("a recorded value has no elements")?.clone();
        if value.ty.dtype.is_none() {
            stored = from_raw(stored, known).with_context(|| format!("{}: {:?}", recording.model.name, value.name))?;
        }
        let mut ty = ValueType::tensor(stored.dtype(), Shape::fixed(stored.shape()));
        if known.dtype == Some(stored.dtype()) {
            ty.quantization.clone_from(&known.quantization);
        }
        value.ty = Arc::new(ty);
        value.content = Content::Constant(stored);
    }
    Runner::new(&Side { model: Arc::new(typed), entry: recording.entry }, &options.settings, job)
}

/// Raw bytes as a tensor of `ty`. They are `f32` if nothing is known, and `f16` if they are half as many as that needs.
fn from_raw(bytes: Constant, ty: &ValueType) -> Result<Constant> {
    let length = bytes.element_count();
    let mut dtype = ty.dtype.filter(|dtype| dtype.is_plain()).unwrap_or(DType::F32);
    let shape = ty.shape.to_fixed().unwrap_or_else(|| [length / dtype.size()].into_iter().collect());
    let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    if dtype == DType::F32 && length == count.saturating_mul(DType::F16.size()) {
        dtype = DType::F16;
    }
    ensure!(length == count.saturating_mul(dtype.size()), "{length} bytes are not {count} elements of {dtype}");
    let sizes = shape.clone();
    Ok(Constant::lazy(dtype, &shape, move || Tensor::from_bytes(dtype, &sizes, bytes.read()?.bytes()?.clone())))
}

/// Runs the model on what is fed, and else on the recording's own inputs. The recording is side `a` of the result.
fn run_beside<'r>(
    recording: &'r Runner,
    model: &'r Runner,
    bindings: &Bindings,
    options: &Options,
) -> Result<Runs<'r>> {
    let given = match &options.samples[..] {
        [] => Vec::new(),
        [sample] => (sample.read)()?,
        _ => bail!("a recording holds one run, so it can be compared on one sample only"),
    };
    let mut a = Trace::of_recording(recording)?;
    let mut inputs = Inputs { b: given, ..Inputs::default() };
    let mut missing = Vec::new();
    for (key, input) in model.model().entry_inputs(model.side.entry) {
        if inputs.b.iter().any(|(fed, _)| *fed == input) {
            continue;
        }
        let Some((recorded, _)) = bindings.iter().find(|(_, value)| **value == input) else {
            if model.model()[input].stored().is_none() {
                missing.push(format!("{key:?}"));
            }
            continue;
        };
        let signal = recorded.index();
        let place = || format!("{}: {:?}", a.model.name, a.name(signal));
        let (stored, axes) = convert(&a.real(signal)?, model.model(), input).with_context(place)?;
        inputs.carried.push(Carried { from: a.feeds.len(), to: inputs.b.len(), method: Method::Name, axes });
        inputs.b.push((input, stored));
        a.feeds.push(signal);
    }
    ensure!(
        missing.is_empty(),
        "{} holds no input called {}. Record it under that name, or give it as a feed",
        a.model.name,
        Notes::list(&missing)
    );
    model.job.begin_stage("Running the model");
    let b = Trace::record(model, &inputs.b, false)?;
    Ok(Runs { a, b, inputs })
}
