//! What is wrong with a model's numbers and types, as far as that shows without a run.
//!
//! It reads scales and small constants only, so that opening a file stays quick.

use rustc_hash::FxHashSet;
use tensorscope_core::model::{Diagnostic, Model, NodeId, ValueId, Vocabulary};
use tensorscope_core::tensor::alloc::format_bytes;
use tensorscope_core::tensor::text::rounded;
use tensorscope_core::tensor::{DType, Tensor};
use tensorscope_kernels::half;

use crate::runtime::role::{Binary, Function};
use crate::runtime::{Role, ops, role};

const MOST_ELEMENTS_READ: usize = 4096;
/// Quantizers widen an empty range to 1e-9, and real values are far above that.
const LEAST_RANGE: f64 = 1e-8;
/// A range this wide comes from a mask's stand-in for infinity, and leaves no step for the other values.
const GREATEST_RANGE: f64 = 1e30;
/// Float weights count as large from this size on, if they are also this share of the quantized ones.
const LARGE_BYTES: usize = 1 << 20;
const LARGE_SHARE: f64 = 0.5;

/// A warning for each problem, on its node.
pub fn find(model: &Model) -> Vec<Diagnostic> {
    let quantized_bytes = quantized_bytes(model);
    let mut problems = Vec::new();
    let mut seen_weights = FxHashSet::default();
    for node in model.node_ids() {
        let is_for_a_phone = model[node].op.vocabulary == Vocabulary::Tflite;
        if !is_for_a_phone && model[node].outputs.iter().all(|&value| model[value].ty.quantization.is_none()) {
            continue;
        }
        let role = role(model, node);
        let mut found = Vec::from_iter(equal_branches(model, node, role).or_else(|| bad_scale(model, node, role)));
        if is_for_a_phone {
            found.extend(beyond_half(model, node, role));
            found.extend(
                ops::tflite::refusal(model, node).map(|cause| format!("LiteRT refuses to load it, since {cause}")),
            );
            let large = large_floats(model, node, role, quantized_bytes);
            found.extend(large.filter(|(address, _)| seen_weights.insert(*address)).map(|(_, text)| text));
        }
        for text in found {
            let message = format!("{} {:?}: {text}", model[node].op.spelling, model.short_name(node));
            problems.push(Diagnostic::warning(message).on(node));
        }
    }
    problems
}

fn stored_bytes(model: &Model, value: ValueId) -> usize {
    model[value].constant().map_or(0, |constant| constant.element_count().saturating_mul(constant.dtype().bits()) / 8)
}

fn quantized_bytes(model: &Model) -> usize {
    let mut seen = FxHashSet::default();
    let quantized = model.value_ids().filter(|&value| model[value].ty.quantization.is_some());
    let distinct = quantized.filter(|&value| seen.insert(model[value].storage_identity()));
    distinct.map(|value| stored_bytes(model, value)).fold(0, usize::saturating_add)
}

/// The real values of a small constant.
fn small_constant(model: &Model, value: ValueId) -> Option<Tensor> {
    let constant = model[value].constant().filter(|constant| constant.element_count() <= MOST_ELEMENTS_READ)?;
    let tensor = constant.read().ok()?;
    match &model[value].ty.quantization {
        Some(quantization) => quantization.dequantize(&tensor).ok(),
        None => Some(tensor),
    }
}

/// How far apart the least and the greatest real value of a quantized type are.
fn range(model: &Model, value: ValueId) -> Option<f64> {
    let ty = &model[value].ty;
    let scales = &ty.quantization.as_ref()?.scales;
    let (least, greatest) = ty.dtype.filter(|dtype| dtype.bits() <= 16)?.integer_range()?;
    (scales.len() == 1).then(|| scales.at(0) * (greatest - least) as f64)
}

fn is_sound(range: f64) -> bool {
    (LEAST_RANGE..GREATEST_RANGE).contains(&range)
}

/// Whether the value's range is empty or immense, as it becomes when a mask is quantized.
pub fn has_unsound_scale(model: &Model, value: ValueId) -> bool {
    range(model, value).is_some_and(|range| !is_sound(range))
}

fn bad_scale(model: &Model, node: NodeId, role: Option<Role>) -> Option<String> {
    for value in model[node]
        .operands()
        .filter(|&value| model[value].producer().is_none())
        .chain(model[node].outputs.iter().copied())
    {
        // Blocks have millions of scales, and a block of zeros may well have a scale of zero.
        let Some(quantization) =
            model[value].ty.quantization.as_ref().filter(|by| by.scales.len() == 1 || by.channel_axis().is_some())
        else {
            continue;
        };
        let is_usable =
            |scale: f64| scale.is_finite() && (scale > 0.0 || scale == 0.0 && quantization.scales.len() > 1);
        if let Some(scale) = quantization.scales.iter().find(|&&scale| !is_usable(scale)) {
            return Some(format!("{:?} has the scale {scale}", model.short_name(value)));
        }
    }
    let result = *model[node].outputs.first()?;
    let width = range(model, result).filter(|&range| !is_sound(range))?;
    // What merely hands such a scale on is not where it comes from.
    let inherits =
        model[node].operands().any(|value| model[value].producer().is_some() && range(model, value) == Some(width));
    if inherits && role.and_then(Role::moved_operands).is_some() {
        return None;
    }
    let scale = rounded(model[result].ty.quantization.as_ref()?.scales.at(0), 2);
    Some(if width < LEAST_RANGE {
        format!("its result has the scale {scale}, so it can hold nothing but zero")
    } else {
        format!("its result has the scale {scale}, so every ordinary value rounds to the same step")
    })
}

fn equal_branches(model: &Model, node: NodeId, role: Option<Role>) -> Option<String> {
    let (Some(Role::Select), &[_, Some(first), Some(second)]) = (role, &model[node].inputs[..]) else { return None };
    model[first].ty.quantization.as_ref()?;
    let branches = [small_constant(model, first)?, small_constant(model, second)?];
    let values = [branches[0].values::<f64>().ok()?, branches[1].values::<f64>().ok()?];
    let value = *values[0].first()?;
    values.iter().flat_map(|values| values.iter()).all(|other| (other - value).abs() < LEAST_RANGE).then(|| {
        format!(
            "once quantized, both branches are {}, so the condition has no effect; a mask is lost this way",
            rounded(value, 2)
        )
    })
}

/// A mask that is added or selected may become infinite without harm, but a factor may not.
fn beyond_half(model: &Model, node: NodeId, role: Option<Role>) -> Option<String> {
    let (positions, harm) = match role? {
        Role::Elementwise(Function::Binary(Binary::Mul)) => ([0, 1], "zero times that is NaN"),
        Role::Elementwise(Function::Binary(Binary::Div)) => ([0, 1], "the quotient is then zero or infinite"),
        Role::Layer(layer) => ([layer.input, layer.weights], "zero times that is NaN"),
        _ => return None,
    };
    positions.into_iter().filter_map(|position| *model[node].inputs.get(position)?).find_map(|operand| {
        let widened =
            model[operand].producer().filter(|&producer| ops::fixed_role(model, producer) == Some(Role::Dequantize));
        let value = widened.and_then(|producer| model[producer].operands().next()).unwrap_or(operand);
        let dtype = model[value].ty.dtype.filter(|dtype| matches!(dtype, DType::F32 | DType::F16))?;
        let constant = small_constant(model, value)?;
        let beyond = *constant.values::<f32>().ok()?.iter().find(|&&element| half::nearest(element).is_infinite())?;
        let beyond = rounded(beyond.into(), 3);
        Some(if dtype == DType::F16 {
            format!("its constant has become {beyond} in f16, and {harm}")
        } else {
            format!("its constant {beyond} is infinite in f16, as on a phone's GPU, and {harm}")
        })
    })
}

/// Also gives the weights' identity, since several signatures may share them.
fn large_floats(model: &Model, node: NodeId, role: Option<Role>, quantized_bytes: usize) -> Option<(usize, String)> {
    let position = match role? {
        Role::Layer(layer) => layer.weights,
        Role::Gather { table, .. } => table,
        _ => return None,
    };
    let weights = (*model[node].inputs.get(position)?).filter(|&value| model[value].ty.dtype == Some(DType::F32))?;
    let bytes = stored_bytes(model, weights);
    if quantized_bytes < LARGE_BYTES || bytes < LARGE_BYTES || (bytes as f64) < LARGE_SHARE * quantized_bytes as f64 {
        return None;
    }
    let [own, others] = [bytes, quantized_bytes].map(|bytes| format_bytes(bytes as f64));
    Some((
        model[weights].storage_identity()?,
        format!("its weights are left in f32 and take {own}, beside {others} of quantized ones"),
    ))
}

#[cfg(test)]
mod tests {
    use tensorscope_core::job::Job;
    use tensorscope_formats::samples;

    use super::*;
    use crate::testing::read_text;

    /// The problems of a function with these arguments and operations. `Q(scale:zero)` stands for a type of `i8`.
    fn problems(arguments: &str, body: &str) -> Vec<String> {
        let text = format!("func.func @main({arguments}) {{\n{body}\nreturn }}");
        let text = regex::Regex::new(r"Q\((.*?)\)").unwrap().replace_all(&text, "!quant.uniform<i8:f32, $1>");
        find(&read_text(&text)).into_iter().map(|problem| problem.message).collect()
    }

    #[track_caller]
    fn check(arguments: &str, body: &str, expected: &str) {
        let found = problems(arguments, body);
        assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
    }

    #[test]
    fn a_select_between_equal_branches_has_lost_its_mask() {
        let body = r#"
            %a = "tfl.pseudo_qconst"() {qtype = tensor<1xQ(3.9e-12:-128)>, value = dense<-128> : tensor<1xi8>} : () -> tensor<1xQ(3.9e-12:-128)>
            %0 = "tfl.select_v2"(%m, %a, %a) : (tensor<4xi1>, tensor<1xQ(3.9e-12:-128)>, tensor<1xQ(3.9e-12:-128)>) -> tensor<4xQ(3.9e-12:-128)>"#;
        let found = problems("%m: tensor<4xi1>", body);
        assert!(found.iter().any(|problem| problem.contains("both branches are 0")), "{found:?}");
    }

    #[test]
    fn a_degenerate_scale_is_named_where_it_begins() {
        for (scale, expected) in [("1.0e-12", "nothing but zero"), ("9.0e35", "the same step")] {
            let body = r#"
                %0 = "tfl.quantize"(%x) {qtype = tensor<4xQ(S)>} : (tensor<4xf32>) -> tensor<4xQ(S)>
                %1 = "tfl.reshape"(%0, %s) : (tensor<4xQ(S)>, tensor<2xi32>) -> tensor<2x2xQ(S)>"#;
            check("%x: tensor<4xf32>, %s: tensor<2xi32>", &body.replace("(S)", &format!("({scale})")), expected);
        }
    }

    #[test]
    fn a_factor_beyond_f16_is_a_problem_and_a_mask_that_is_added_is_not() {
        let body = r#"
            %c = "tfl.pseudo_const"() {value = dense<-1.0e9> : tensor<f32>} : () -> tensor<f32>
            %0 = "tfl.OP"(%x, %c) {fused_activation_function = "NONE"} : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>"#;
        check("%x: tensor<4xf32>", &body.replace("OP", "mul"), "is infinite in f16");
        assert_eq!(problems("%x: tensor<4xf32>", &body.replace("OP", "add")), [""; 0]);
    }

    #[test]
    fn a_large_table_left_in_float_is_named() {
        let body = r#"
            %t = "tfl.pseudo_const"() {value = dense<1.0> : tensor<4096x256xf32>} : () -> tensor<4096x256xf32>
            %w = "tfl.pseudo_qconst"() {qtype = tensor<8192x256xQ(0.1)>, value = dense<1> : tensor<8192x256xi8>} : () -> tensor<8192x256xQ(0.1)>
            %0 = "tfl.gather"(%t, %i) {axis = 0 : i32} : (tensor<4096x256xf32>, tensor<1xi32>) -> tensor<1x256xf32>"#;
        check("%i: tensor<1xi32>", body, "left in f32 and take 4");
    }

    #[test]
    fn types_that_litert_does_not_load_are_named() {
        let convolution = r#"%0 = "tfl.conv_2d"(%x, %x, %b) : (tensor<1x1x1x1xf16>, tensor<1x1x1x1xf16>, tensor<1xf16>) -> tensor<1x1x1x1xf16>"#;
        check(
            "%x: tensor<1x1x1x1xf16>, %b: tensor<1xf16>",
            convolution,
            "refuses to load it, since it has no kernel for f16",
        );
        let softmax = r#"%0 = "tfl.softmax"(%x) {beta = 1.0 : f32} : (tensor<4xQ(0.1)>) -> tensor<4xQ(0.1)>"#;
        check("%x: tensor<4xQ(0.1)>", softmax, "the scale 1/256");
    }

    #[test]
    fn only_the_sample_that_lost_its_mask_raises_a_problem() {
        for sample in samples::ALL {
            let model = tensorscope_formats::read(sample.name, sample.bytes.into(), &Job::default()).unwrap();
            assert_eq!(find(&model).len(), usize::from(sample.name == "transformer-int8"), "{}", sample.name);
        }
    }
}
