//! Quantizes a model in the `tfl` dialect after training, as a converter does.

use std::sync::Arc;

use tensorscope_core::job::Job;
use tensorscope_core::model::{Content, Model, NodeId, ValueId};
use tensorscope_core::tensor::{DType, Granularity, Quantization, Tensor, ValueType};
use tensorscope_kernels::distance;

use crate::compare::types::extremes_of;
use crate::runtime::role::{Function, Unary};
use crate::runtime::{Recorder, Request, Role, role};
use crate::testing::session;

pub fn set_type(model: &mut Model, value: ValueId, dtype: DType, quantization: Quantization) {
    let real = model[value].constant().map(|constant| constant.read().unwrap());
    if let Some(real) = real.filter(|real| real.dtype().is_float()) {
        model[value].content = Content::Constant(quantization.quantize(&real, dtype).unwrap().into());
    }
    let shape = model[value].ty.shape.clone();
    model[value].ty =
        Arc::new(ValueType { quantization: Some(quantization.into()), ..ValueType::tensor(dtype, shape) });
}

/// Rounds the constant weights of every layer, with a scale for each channel.
pub fn weights(model: &mut Model, dtype: DType) {
    let greatest = dtype.integer_range().unwrap().1 as f64;
    for node in model.node_ids() {
        if let Some(Role::Layer(layer)) = role(model, node)
            && let Some(weights) = model[node].inputs[layer.weights]
            && let Some(constant) = model[weights].constant()
        {
            let real = constant.read().unwrap();
            let channels = distance::slices(&real, &real, layer.output_axis).unwrap();
            let quantization = Quantization {
                scales: channels.iter().map(|channel| channel.peak / greatest).collect(),
                zero_points: vec![0; channels.len()],
                granularity: Granularity::Axis(layer.output_axis),
                storage_range: None,
            };
            set_type(model, weights, dtype, quantization);
        }
    }
}

/// Makes every value 8 bits, with the ranges that `float`, the same model, has on `input`.
pub fn everything(model: &mut Model, float: Model, input: &Tensor) {
    let graph = model.find_entry(None).unwrap().graph;
    let argument = model[graph].inputs[0];
    let request = Request { graph, feeds: vec![(argument, input.clone())], fetches: model[graph].outputs.clone() };
    let mut recorder = Recorder::new(usize::MAX);
    session(float).run_observed(&request, &Job::default(), &mut recorder).unwrap();

    weights(model, DType::I8);
    set_type(model, argument, DType::I8, covering(input));
    for node in model[graph].nodes.clone() {
        let Some(&result) = model[node].outputs.first().filter(|&&result| model[result].constant().is_none()) else {
            continue;
        };
        let operand = quantization_of(model, model[node].operands().next().unwrap());
        let quantization = match role(model, node) {
            Some(Role::Reshape | Role::Permutation(_) | Role::Pool(_)) => operand.unwrap(),
            Some(Role::Softmax { .. }) => Quantization::per_tensor(1.0 / 256.0, -128),
            Some(Role::Elementwise(Function::Unary(Unary::Tanh))) => Quantization::per_tensor(1.0 / 128.0, 0),
            _ => covering(recorder.value(model, result).unwrap()),
        };
        set_type(model, result, DType::I8, quantization);
        constant_operands(model, node);
    }
}

fn quantization_of(model: &Model, value: ValueId) -> Option<Quantization> {
    model[value].ty.quantization.as_deref().cloned()
}

fn constant_operands(model: &mut Model, node: NodeId) {
    let operands: Vec<ValueId> = model[node].operands().collect();
    if let (Some(Role::Layer(_)), &[input, weights, bias]) = (role(model, node), &operands[..]) {
        let mut quantization = quantization_of(model, weights).unwrap();
        let factor = quantization_of(model, input).unwrap().scales[0];
        quantization.scales = quantization.scales.iter().map(|scale| scale * factor).collect();
        set_type(model, bias, DType::I32, quantization);
    }
    for operand in operands {
        if let Some(constant) = model[operand].constant().filter(|constant| constant.dtype().is_float()) {
            set_type(model, operand, DType::I8, covering(&constant.read().unwrap()));
        }
    }
}

fn covering(real: &Tensor) -> Quantization {
    let (least, greatest) = extremes_of(real).unwrap();
    let scale = (greatest.max(0.0) - least.min(0.0)) / 255.0;
    Quantization::per_tensor(scale, -128 - (least.min(0.0) / scale).round() as i64)
}
