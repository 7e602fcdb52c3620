//! The operators of `ai.onnx.ml` that prepare features and name results.

pub const OPS: OpTable = &[
    Op::new("ai.onnx.ml.ArrayFeatureExtractor", extract).role(GATHER),
    Op::new("ai.onnx.ml.Binarizer", binarize).role(OTHER),
    Op::new("ai.onnx.ml.CategoryMapper", |call| map_categories(call, call.attr("cats_int64s")?, "cats_strings"))
        .shape(unchanged)
        .dtype(category_dtype),
    Op::new("ai.onnx.ml.FeatureVectorizer", join_features).shape(|_| ranked([None; 2])).dtype(float32),
    Op::new("ai.onnx.ml.Imputer", impute).role(OTHER),
    Op::new("ai.onnx.ml.LabelEncoder", number_classes).shape(unchanged).dtype(category_dtype),
    Op::new("ai.onnx.ml.LabelEncoder", encode_labels)
        .since(2)
        .shape(unchanged)
        .dtype(|site, _| Ok(typed_list(site.node, "values")?.dtype())),
    Op::new("ai.onnx.ml.Normalizer", normalize).role(Role::Normalize).dtype(float32),
    Op::new("ai.onnx.ml.OneHotEncoder", one_hot).shape(|site| ranked([site.dims(0)?, &[None]].concat())).dtype(float32),
    Op::new("ai.onnx.ml.Scaler", scale).role(OTHER).dtype(float32),
    Op::new("ai.onnx.ml.ZipMap", zip_map).dtype(unknown_dtype),
];

/// A list that may be spelled `KEY_strings`, `KEY_int64s`, `KEY_ints`, `KEY_floats` or `KEY_tensor`.
pub fn typed_list(node: &Node, key: &str) -> Result<Tensor> {
    for (name, attr) in node.attrs.iter().filter(|(_, attr)| attr.as_list().is_none_or(|items| !items.is_empty())) {
        match name.strip_prefix(key) {
            Some("_strings") => return string_vector(strings_attr(node, name)?),
            Some("_int64s" | "_ints") => return Ok(Tensor::vector::<i64>(attr_or(node, name, Vec::new())?)),
            Some("_floats") => return Tensor::vector::<f64>(attr_or(node, name, Vec::new())?).cast(DType::F32),
            Some("_tensor") => return attr.as_tensor().with_context(|| format!("{name} is no tensor"))?.load(),
            _ => {}
        }
    }
    bail!("the node lists no {key}")
}

fn string_vector(strings: Vec<Bytes>) -> Result<Tensor> {
    Tensor::from_strings(&[strings.len()], strings)
}

/// For each element, bytes that are equal where the elements are. All NaNs are equal.
pub fn element_keys(input: &Tensor) -> Result<Vec<Bytes>> {
    let key = |bits: u64| Bytes::copy_from_slice(&bits.to_le_bytes());
    match input.dtype() {
        DType::String => Ok(input.strings()?.to_vec()),
        dtype if dtype.is_float() => alloc::collect(
            input
                .values::<f64>()?
                .iter()
                .map(|&value| key(if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() })),
        ),
        _ => alloc::collect(input.values::<u64>()?.iter().copied().map(key)),
    }
}

/// The position of each element among `keys`, or their count if it is not there.
fn positions(input: &Tensor, keys: &Tensor) -> Result<Tensor> {
    let table: FxHashMap<Bytes, i64> = element_keys(keys)?.into_iter().zip(0..).collect();
    let found = element_keys(&input.cast(keys.dtype())?)?
        .into_iter()
        .map(|key| table.get(&key).copied().unwrap_or(keys.len() as i64));
    Tensor::new(input.shape(), alloc::collect(found)?)
}

fn look_up(call: &Call, keys: &Tensor, values: &Tensor) -> Result<Outputs> {
    ensure!(keys.len() == values.len(), "there are {} keys, but {} values", keys.len(), values.len());
    let default = match (call.optional_attr::<&Constant>("default_tensor")?, values.dtype()) {
        (Some(default), _) => default.load()?,
        (None, DType::String) => Tensor::scalar_string(call.attr_or::<&[u8]>("default_string", b"_Unused")?.to_vec()),
        (None, dtype) if dtype.is_float() => number(call.attr_or("default_float", -0.0)?, values)?,
        (None, dtype) => Tensor::scalar(call.attr_or("default_int64", -1i64)?).cast(dtype)?,
    };
    let table = array::concat(&[values, &default.reshaped(&[1])?], 0)?;
    one(array::gather(&table, &positions(call.input(0)?, keys)?, 0, 0)?)
}

fn encode_labels(call: &mut Call) -> Result<Outputs> {
    look_up(call, &typed_list(call.node, "keys")?, &typed_list(call.node, "values")?)
}

/// Strings become integers, and integers strings.
fn map_categories(call: &Call, integers: Vec<i64>, strings_key: &str) -> Result<Outputs> {
    let strings = string_vector(strings_attr(call.node, strings_key)?)?;
    let integers = Tensor::vector(integers);
    if call.input(0)?.dtype() == DType::String {
        look_up(call, &strings, &integers)
    } else {
        look_up(call, &integers, &strings)
    }
}

fn number_classes(call: &mut Call) -> Result<Outputs> {
    let count = call.attr::<&[Attr]>("classes_strings")?.len();
    map_categories(call, (0..count as i64).collect(), "classes_strings")
}

fn category_dtype(site: &Site, _: usize) -> Inferred<DType> {
    Ok(if like::<0>(site, 0)? == DType::String { DType::I64 } else { DType::String })
}

fn one_hot(call: &mut Call) -> Result<Outputs> {
    let categories = typed_list(call.node, "cats")?;
    let found = positions(call.input(0)?, &categories)?;
    let is_known = !found.elements::<i64>()?.contains(&(categories.len() as i64));
    ensure!(is_known || call.attr_or("zeros", true)?, "an element belongs to no category");
    one(array::one_hot(&found, categories.len(), &Tensor::scalar(1f32), &Tensor::scalar(0f32), found.rank())?)
}

/// A vector is one sample.
pub fn as_rows(input: &Tensor) -> Result<Tensor> {
    if input.rank() < 2 { input.reshaped(&[1, input.len()]) } else { Ok(input.clone()) }
}

fn extract(call: &mut Call) -> Result<Outputs> {
    let [input, indices] = call.inputs()?;
    let rows = as_rows(input)?;
    one(array::gather(&rows, &indices.reshaped(&[indices.len()])?, rows.rank() - 1, 0)?)
}

fn binarize(call: &mut Call) -> Result<Outputs> {
    let threshold: f64 = call.attr_or("threshold", 0.0)?;
    one(map_elements(call.input(0)?, |value| f64::from(value > threshold))?)
}

fn join_features(call: &mut Call) -> Result<Outputs> {
    let widths: Vec<i64> = call.attr("inputdimensions")?;
    ensure!(widths.len() == call.input_count(), "{} widths do not suit {} inputs", widths.len(), call.input_count());
    let mut parts = Vec::new();
    for (input, width) in call.inputs_from(0)?.into_iter().zip(widths) {
        let rows = as_rows(&input.cast(DType::F32)?)?;
        let [_, count, given] = array::split_at_axis(rows.shape(), 0)?;
        let added = array::Padding { high: width.saturating_sub(given as i64), ..array::Padding::default() };
        parts.push(array::pad(&rows.reshaped(&[count, given])?, None, &[array::Padding::default(), added])?);
    }
    one(array::concat(&parts.iter().collect::<Vec<_>>(), 1)?)
}

fn impute(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let replaced = if input.dtype().is_float() {
        Tensor::scalar(call.attr_or("replaced_value_float", 0f64)?)
    } else {
        Tensor::scalar(call.attr_or("replaced_value_int64", 0i64)?)
    };
    let is_kept = positions(input, &replaced)?.cast(DType::Bool)?;
    one(array::select(&is_kept, input, &typed_list(call.node, "imputed_value")?.cast(input.dtype())?)?)
}

fn normalize(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?.cast(DType::F32)?;
    let axes = [array::axis(-1, input.rank())?];
    let norms = match call.attr_or("norm", "MAX")? {
        "MAX" => math::reduce(Reduction::Max, &input, &axes, true)?,
        "L1" => math::reduce(Reduction::Sum, &math::unary(Unary::Abs, &input)?, &axes, true)?,
        "L2" => math::reduce(Reduction::EuclideanNorm, &input, &axes, true)?,
        other => bail!("the norm {other:?} is unknown"),
    };
    one(div(&input, &map_elements(&norms, |norm| if norm == 0.0 { 1.0 } else { norm })?)?)
}

fn scale(call: &mut Call) -> Result<Outputs> {
    let offsets = Tensor::vector(call.attr_or("offset", vec![0.0])?);
    let scales = Tensor::vector(call.attr_or("scale", vec![1.0])?);
    one(mul(&sub(&call.input(0)?.cast(DType::F64)?, &offsets)?, &scales)?.cast(DType::F32)?)
}

/// For each sample, a score under each class's label.
struct Maps {
    samples: usize,
    classes: usize,
}

impl Object for Maps {
    fn describe(&self) -> String {
        format!("{} maps of {} classes, whose scores are the operand of ZipMap", self.samples, self.classes)
    }
}

fn zip_map(call: &mut Call) -> Result<Outputs> {
    let [samples, classes] = as_rows(call.input(0)?)?.dims()?;
    let labels = typed_list(call.node, "classlabels")?.len();
    ensure!(labels == classes, "there are {labels} labels for {classes} scores");
    one(Tensor::scalar_handle(DType::Variant, Handle::new(Maps { samples, classes })))
}

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustc_hash::FxHashMap;
use tensorscope_core::model::{Attr, Node};
use tensorscope_core::tensor::{Constant, DType, Handle, Object, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Reduction, Unary};

use super::arithmetic::{div, map_elements, mul, number, sub};
use super::elementwise::OTHER;
use super::indexing::GATHER;
use super::operands::{attr_or, float32, like, strings_attr, unknown_dtype};
use crate::runtime::shape::{Inferred, Site, ranked, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
