//! Operators that pass a tensor on, read or change its shape, or fill a new one.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::operands::{
    identity, index_vector, integer, integer_list, many, required_dtype, result_dtype, scalar, size, size_list,
};
use crate::runtime::{Call, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Shape, Tensor, alloc};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Unary};

pub const OPS: OpTable = &[
    ("Identity", identity),
    ("RefIdentity", identity),
    ("Snapshot", identity),
    ("StopGradient", identity),
    ("PreventGradient", identity),
    ("GuaranteeConst", identity),
    ("DeepCopy", identity),
    ("Copy", identity),
    ("CopyHost", identity),
    ("DebugGradientIdentity", identity),
    ("XlaSharding", identity),
    ("IdentityN", |call| many(call.inputs_from(0)?.into_iter().cloned())),
    ("EnsureShape", ensure_shape),
    ("CheckNumerics", check_numerics),
    ("CheckNumericsV2", check_numerics),
    ("Shape", shapes),
    ("ShapeN", shapes),
    ("Size", |call| one(array::index_tensor(&[call.input(0)?.len()], &[], size_dtype(call)?)?)),
    ("Rank", |call| one(array::index_tensor(&[call.input(0)?.rank()], &[], DType::I32)?)),
    ("Reshape", |call| one(array::reshape(call.input(0)?, &integer_list(call.input(1)?)?)?)),
    ("Squeeze", |call| one(array::squeeze(call.input(0)?, &call.attr_or("squeeze_dims", Vec::new())?)?)),
    ("ExpandDims", |call| one(array::expand_dims(call.input(0)?, integer(call.input(1)?)?)?)),
    ("Bitcast", |call| one(array::bitcast(call.input(0)?, required_dtype(call, "type")?)?)),
    ("BroadcastTo", |call| one(array::broadcast_to(call.input(0)?, &size_list(call.input(1)?)?)?)),
    ("BroadcastArgs", broadcast_args),
    ("BroadcastGradientArgs", broadcast_gradient_args),
    ("ConcatOffset", concat_offset),
    ("DataFormatDimMap", data_format_dim_map),
    ("DataFormatVecPermute", data_format_vec_permute),
    ("Fill", |call| one(array::fill(call.input(1)?, &size_list(call.input(0)?)?)?)),
    ("Empty", |call| one(Tensor::zeros(required_dtype(call, "dtype")?, &size_list(call.input(0)?)?)?)),
    ("ZerosLike", zeros_like),
    ("OnesLike", |call| one(array::fill(&Tensor::scalar(1).cast(call.input(0)?.dtype())?, call.input(0)?.shape())?)),
    ("Range", |call| one(array::range(call.input(0)?, call.input(1)?, call.input(2)?)?)),
    ("LinSpace", lin_space),
    ("OneHot", one_hot),
];

fn ensure_shape(call: &mut Call) -> Result<Outputs> {
    let (input, shape) = (call.input(0)?, call.attr::<Shape>("shape")?);
    ensure!(shape.accepts(input.shape()), "{} does not have the shape [{shape}]", input.summary());
    identity(call)
}

fn check_numerics(call: &mut Call) -> Result<Outputs> {
    for (test, name) in [(Unary::IsNan, "NaN"), (Unary::IsInf, "an infinity")] {
        if let Some(at) = math::unary(test, call.input(0)?)?.elements::<u8>()?.iter().position(|&found| found != 0) {
            bail!(
                "element {at} is {name}: {}",
                tensorscope_core::tensor::text::quote(call.attr_or::<&[u8]>("message", b"")?)
            );
        }
    }
    identity(call)
}

fn size_dtype(call: &Call) -> Result<DType> {
    result_dtype(call, 0, "out_type", DType::I32)
}

fn shapes(call: &mut Call) -> Result<Outputs> {
    let dtype = size_dtype(call)?;
    call.inputs_from(0)?.into_iter().map(|input| index_vector(input.shape(), dtype)).collect()
}

fn broadcast_args(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    one(index_vector(&array::broadcast_shapes(&size_list(left)?, &size_list(right)?)?, left.dtype())?)
}

/// For each operand of a broadcast, the axes along which it has size 1. Equal shapes give none.
fn broadcast_gradient_args(call: &mut Call) -> Result<Outputs> {
    let [left, right] = call.inputs()?;
    let shapes = [size_list(left)?, size_list(right)?];
    let rank = array::broadcast_shapes(&shapes[0], &shapes[1])?.len();
    let axes_of = |shape: &Vec<usize>| {
        let is_spread = |&axis: &usize| (axis + shape.len()).checked_sub(rank).is_none_or(|own| shape[own] == 1);
        index_vector(&(0..rank).filter(|_| shapes[0] != shapes[1]).filter(is_spread).collect::<Vec<_>>(), left.dtype())
    };
    shapes.iter().map(axes_of).collect()
}

fn concat_offset(call: &mut Call) -> Result<Outputs> {
    let first = size_list(call.input(1)?)?;
    let (axis, mut offset) = (array::axis(integer(call.input(0)?)?, first.len())?, vec![0usize; first.len()]);
    let mut offsets = Outputs::new();
    for input in call.inputs_from(1)? {
        let shape = size_list(input)?;
        let agrees =
            shape.len() == first.len() && (0..shape.len()).all(|other| other == axis || shape[other] == first[other]);
        ensure!(agrees, "the shapes {first:?} and {shape:?} cannot be joined along axis {axis}");
        offsets.push(index_vector(&offset, input.dtype())?);
        offset[axis] = offset[axis].saturating_add(shape[axis]);
    }
    Ok(offsets)
}

fn formats<'a>(call: &Call<'a>) -> Result<[&'a str; 2]> {
    Ok([call.attr_or("src_format", "NHWC")?, call.attr_or("dst_format", "NCHW")?])
}

/// Where each letter of `letters` stands in `format`.
fn places(letters: &str, format: &str) -> Result<Vec<usize>> {
    let places = letters.chars().map(|letter| format.find(letter)).collect::<Option<Vec<_>>>();
    places
        .filter(|places| places.len() == format.len())
        .with_context(|| format!("{letters:?} does not reorder {format:?}"))
}

fn data_format_dim_map(call: &mut Call) -> Result<Outputs> {
    let (input, [source, target]) = (call.input(0)?, formats(call)?);
    let places = places(source, target)?;
    let mapped: Vec<usize> =
        array::axes(&input.integers()?, places.len())?.into_iter().map(|axis| places[axis]).collect();
    one(array::index_tensor(&mapped, input.shape(), input.dtype())?)
}

fn data_format_vec_permute(call: &mut Call) -> Result<Outputs> {
    let (input, formats) = (call.input(0)?, formats(call)?);
    let length = input.shape().first().copied().unwrap_or(0);
    // A shorter vector holds only the spatial axes.
    let [source, target] = formats.map(|format| match length + 2 == format.len() {
        true => format.replace(['N', 'C'], ""),
        false => format.to_owned(),
    });
    ensure!(length == source.len(), "{} does not suit the format {source:?}", input.summary());
    one(array::take_rows(input, &places(&target, &source)?)?)
}

fn zeros_like(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    ensure!(!input.dtype().is_handle(), "zeros like a {} are not supported", input.dtype());
    one(Tensor::zeros(input.dtype(), input.shape())?)
}

fn lin_space(call: &mut Call) -> Result<Outputs> {
    let [start, stop, count] = call.inputs()?;
    let (first, last, count) = (scalar(start)?.item::<f64>()?, scalar(stop)?.item::<f64>()?, size(count)?);
    ensure!(count > 0, "the number of values must be positive");
    let value = |at: usize| match at {
        0 => first,
        _ if at == count - 1 => last,
        _ => first + (last - first) / (count - 1) as f64 * at as f64,
    };
    one(Tensor::vector(alloc::collect((0..count).map(value))?).cast(start.dtype())?)
}

fn one_hot(call: &mut Call) -> Result<Outputs> {
    let [indices, depth, on, off] = call.inputs()?;
    let axis = array::axis(call.attr_or("axis", -1)?, indices.rank() + 1)?;
    one(array::one_hot(indices, size(depth)?, scalar(on)?, scalar(off)?, axis)?)
}
