//! ONNX spells scales and zero points as operands. Where they are constants, they are also written into the type of
//! the integers that they describe, which is where everything but a run looks for them.

use std::sync::Arc;

use tensorscope_core::model::{Attr, Diagnostic, Model, Node, NodeId, ValueId};
use tensorscope_core::tensor::{Granularity, Quantization, Scales, Tensor};

/// The scales that are read when a file opens. The blocks of a large model have too many.
const MOST_SCALES: usize = 1 << 22;

struct Allowance {
    scales_left: usize,
    is_exceeded: bool,
}

/// Integers, and the values that describe them.
struct Described {
    value: Option<ValueId>,
    scale: Option<ValueId>,
    zero_point: Option<ValueId>,
    /// Of the integers, if there are several scales.
    axis: i64,
}

fn int_attr(node: &Node, key: &str, default: i64) -> i64 {
    node.attrs.get(key).and_then(Attr::as_int).unwrap_or(default)
}

fn input(node: &Node, index: usize) -> Option<ValueId> {
    node.inputs.get(index).copied().flatten()
}

fn described_by(model: &Model, node: &Node) -> Vec<Described> {
    let by = |value: Option<ValueId>, scale: usize, zero_point: usize, axis: i64| Described {
        value,
        scale: input(node, scale),
        zero_point: input(node, zero_point),
        axis,
    };
    let operand = |index: usize, axis: i64| by(input(node, index), index + 1, index + 2, axis);
    let result = |scale: usize, axis: i64| by(node.outputs.first().copied(), scale, scale + 1, axis);
    match node.op.name.trim_start_matches("com.microsoft.") {
        "QuantizeLinear" => vec![result(1, int_attr(node, "axis", 1))],
        "DequantizeLinear" => vec![operand(0, int_attr(node, "axis", 1))],
        "QLinearConv" => vec![operand(0, 1), operand(3, 0), result(6, 1)],
        "QLinearMatMul" | "QLinearAdd" | "QLinearMul" => vec![operand(0, -2), operand(3, -1), result(6, -2)],
        "QGemm" => vec![operand(0, 0), operand(3, 1 - int_attr(node, "transB", 0).clamp(0, 1)), result(7, 0)],
        "QLinearSigmoid"
        | "QLinearLeakyRelu"
        | "QLinearSoftmax"
        | "QLinearAveragePool"
        | "QLinearGlobalAveragePool" => vec![operand(0, 0), result(3, 0)],
        "QLinearWhere" => vec![operand(1, 0), operand(4, 0), result(7, 0)],
        "QLinearConcat" => {
            (2..node.inputs.len()).step_by(3).map(|index| operand(index, 0)).chain([result(0, 0)]).collect()
        }
        "DynamicQuantizeMatMul" => vec![operand(1, -1)],
        "MatMulIntegerToFloat" => vec![by(input(node, 1), 3, 5, -1)],
        "QAttention" => vec![by(input(node, 1), 4, 7, -1)],
        "QEmbedLayerNormalization" => (2..7).map(|index| by(input(node, index), index + 6, index + 11, 0)).collect(),
        "Mul" => dynamic_weights(model, node).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// A dynamically quantized layer multiplies integers alone. Its sums are then cast, and `scaling` multiplies them by
/// the product of the input's scale and the weights'.
fn dynamic_weights(model: &Model, scaling: &Node) -> Option<Described> {
    let source = |node: &Node, index: usize, operator: &str| {
        Some(&model[model[input(node, index)?].producer()?]).filter(|source| source.op.name == operator)
    };
    let cast = source(scaling, 0, "Cast")?;
    let (layer, axis) = source(cast, 0, "MatMulInteger")
        .map(|layer| (layer, -1))
        .or(source(cast, 0, "ConvInteger").map(|layer| (layer, 0)))?;
    let scales = source(scaling, 1, "Mul")?;
    source(scales, 0, "DynamicQuantizeLinear")?;
    Some(Described { value: input(layer, 1), scale: input(scales, 1), zero_point: input(layer, 3), axis })
}

/// These give their operand's integers on, and with them its scale.
fn passes_on(node: &Node) -> bool {
    let names = "Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Gather Expand Tile MaxPool Resize";
    names.split(' ').any(|name| node.op.name == name)
}

/// Where two nodes describe one value differently, the first counts, which is its producer if that is one of them.
pub fn annotate(model: &mut Model) {
    let mut allowance = Allowance { scales_left: MOST_SCALES, is_exceeded: false };
    for node in model.node_ids() {
        for described in described_by(model, &model[node]) {
            if let Some(value) = described.value.filter(|&value| model[value].ty.quantization.is_none())
                && let Some(quantization) = read(model, node, &described, &mut allowance)
            {
                Arc::make_mut(&mut model[value].ty).quantization = Some(Arc::new(quantization));
            }
        }
        if let Some(&Some(operand)) = model[node].inputs.first()
            && let Some(quantization) = model[operand].ty.quantization.clone()
            && quantization.granularity == Granularity::Tensor
            && passes_on(&model[node])
            && let Some(&result) = model[node].outputs.first()
        {
            Arc::make_mut(&mut model[result].ty).quantization = Some(quantization);
        }
    }
    if allowance.is_exceeded {
        model.diagnostics.push(Diagnostic::warning(format!(
            "the file has more than {MOST_SCALES} scales and zero points, so some integers show no real values"
        )));
    }
}

fn load(model: &Model, value: ValueId, allowance: &mut Allowance) -> Option<Tensor> {
    let constant = model[value].constant()?;
    let left = allowance.scales_left.checked_sub(constant.element_count().saturating_sub(1));
    allowance.is_exceeded |= left.is_none();
    allowance.scales_left = left?;
    constant.read().ok()
}

fn read(model: &Model, node: NodeId, described: &Described, allowance: &mut Allowance) -> Option<Quantization> {
    let node = &model[node];
    let ty = &model[described.value?].ty;
    let dtype = ty.dtype.or_else(|| node.attrs.get("output_dtype")?.as_dtype());
    if dtype.is_some_and(|dtype| !dtype.is_integer()) {
        return None;
    }
    let scales = load(model, described.scale?, allowance)?;
    let zero_points = match described.zero_point {
        Some(value) => load(model, value, allowance)?.integers().ok()?.into_owned(),
        None => vec![0],
    };
    let mut granularity = Granularity::Tensor;
    if scales.len() != 1 {
        let rank = ty.shape.rank();
        let axis = if described.axis < 0 { described.axis + rank? as i64 } else { described.axis };
        let axis = usize::try_from(axis).ok().filter(|&axis| rank.is_none_or(|rank| axis < rank))?;
        granularity = match usize::try_from(int_attr(node, "block_size", 0)).ok()? {
            0 => Granularity::Axis(axis),
            size => Granularity::Blocks((0..rank?).map(|other| if other == axis { size } else { 1 }).collect()),
        };
    }
    let is_paired = !scales.is_empty() && [1, scales.len()].contains(&zero_points.len());
    let quantization =
        Quantization { scales: Scales::stored(&scales).ok()?, zero_points, granularity, storage_range: None };
    let fits = ty.shape.to_fixed().is_none_or(|shape| quantization.parameters(&shape).is_ok());
    (is_paired && fits).then_some(quantization)
}
