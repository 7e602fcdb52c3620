//! Writes a choice as a recipe for ai-edge-quantizer: one rule for the whole model, and then one for each exception.
//!
//! The last rule that matches an operation holds. Its pattern is searched for in the names of the operation's
//! results, each followed by a semicolon.

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::Granularity;

use super::Level;
use super::originals::Originals;
use super::variants::{Choice, Variants, root};
use super::weights::Weights;
use crate::compare::types;

pub fn write(float: &Model, originals: &Originals, variants: &Variants, choice: &Choice) -> Result<String> {
    let model = &*variants.model;
    let given: Vec<Option<Json>> = variants.steps.iter().map(|step| configuration(model, step.node)).collect();
    let usual = given.iter().flatten().max_by_key(|&one| given.iter().flatten().filter(|&other| other == one).count());
    let usual = usual.context("no layer has quantized weights, so there is no recipe to start from")?;

    let mut rules = vec![rule(".*", Some(usual))];
    for (index, step) in variants.steps.iter().enumerate() {
        let node = step.at(choice[index]).unwrap_or(step.node);
        let own = configuration(model, node);
        if choice[index] == Level::Float
            || is_left_in_float(model, node, usual)
            || own.as_ref().is_some_and(|own| own != usual)
        {
            let scope = match originals.nodes.get(&step.node) {
                Some(&original) => scope(float, original),
                None => scope(model, step.node),
            };
            rules.push(rule(&format!("^{}$", regex::escape(&scope)), own.as_ref()));
        }
    }
    Ok(serde_json::to_string_pretty(&rules)? + "\n")
}

/// Whether the model has in float what the `usual` configuration would quantize.
fn is_left_in_float(model: &Model, node: NodeId, usual: &Json) -> bool {
    let is_float = |value: ValueId| model[value].ty.dtype.is_some_and(|dtype| dtype.is_float());
    match stored_weights(model, node) {
        Some((_, stored)) => is_float(stored),
        None => usual.get("activation_tensor_config").is_some() && model[node].outputs.iter().copied().any(is_float),
    }
}

fn rule(pattern: &str, configuration: Option<&Json>) -> Json {
    match configuration {
        Some(configuration) => json!({
            "regex": pattern, "operation": "*", "algorithm_key": "min_max_uniform_quantize", "op_config": configuration,
        }),
        None => json!({"regex": pattern, "operation": "*", "algorithm_key": "no_quantize"}),
    }
}

fn scope(model: &Model, node: NodeId) -> String {
    let mut scope = String::new();
    for &result in &model[node].outputs {
        let value = &model[result];
        // The reader adds the index to a name that is not unique.
        let name = value
            .aliases
            .iter()
            .find_map(|index| value.name.strip_suffix(index.as_str()).filter(|_| index.starts_with('#')));
        scope = scope + name.unwrap_or(&value.name) + ";";
    }
    scope
}

/// The operand that holds a node's weights, and the constant behind it.
fn stored_weights(model: &Model, node: NodeId) -> Option<(ValueId, ValueId)> {
    let read = (*model[node].inputs.get(Weights::of(model, node)?.position)?)?;
    let stored = root(model, read);
    model[stored].constant().map(|_| (read, stored))
}

/// How a node with quantized weights is quantized. None for any other.
fn configuration(model: &Model, node: NodeId) -> Option<Json> {
    let (read, stored) = stored_weights(model, node)?;
    let quantization = types::quantization(&model[stored].ty)?;
    let granularity = match &quantization.granularity {
        Granularity::Blocks(sizes) => format!("BLOCKWISE_{}", sizes.iter().max()?),
        _ if quantization.scales.len() > 1 => "CHANNELWISE".into(),
        _ => "TENSORWISE".into(),
    };
    let is_symmetric = quantization.zero_points.iter().all(|&zero_point| zero_point == 0);
    let is_dequantized = read != stored;
    let mut configuration = json!({
        "weight_tensor_config": tensor_configuration(model[stored].ty.dtype?.bits(), is_symmetric, &granularity),
        "compute_precision": if is_dequantized { "FLOAT" } else { "INTEGER" },
        "explicit_dequantize": is_dequantized,
        "skip_checks": false,
        "min_weight_elements": 0,
    });
    let result = &model[*model[node].outputs.first()?].ty;
    if types::quantization(result).is_some() {
        let bits = result.dtype?.bits();
        configuration["activation_tensor_config"] = tensor_configuration(bits, bits > 8, "TENSORWISE");
    }
    Some(configuration)
}

fn tensor_configuration(bits: usize, is_symmetric: bool, granularity: &str) -> Json {
    json!({"num_bits": bits, "symmetric": is_symmetric, "granularity": granularity, "dtype": "INT"})
}
