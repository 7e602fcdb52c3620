//! Operators that pass a tensor on, read or change its shape, or fill a new one.

use anyhow::{Context, Result, bail, ensure};

use crate::runtime::ops::tf::operands::{
    identity, index_vector, integer, integer_list, many, required_dtype, result_dtype, scalar, size, size_list,
};
use crate::runtime::ops::tf::shapes::with_axis;
use crate::runtime::role::Measure;
use crate::runtime::shape::{
    Dim, Inferred, Site, axis, contradiction, known, product, ranked, same, scalars, single, unchanged,
};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
use std::cmp::Ordering;
use tensorscope_core::tensor::{DType, Shape, Tensor, alloc, text};
use tensorscope_kernels::array;
use tensorscope_kernels::math::{self, Unary};

pub const OPS: OpTable = &[
    Op::new("Identity", identity).role(Role::Copy),
    Op::new("RefIdentity", identity).role(Role::Copy),
    Op::new("Snapshot", identity).role(Role::Copy),
    Op::new("StopGradient", identity).role(Role::Copy),
    Op::new("PreventGradient", identity).role(Role::Copy),
    Op::new("GuaranteeConst", identity).role(Role::Copy),
    Op::new("DeepCopy", identity).role(Role::Copy),
    Op::new("Copy", identity).role(Role::Copy),
    Op::new("CopyHost", identity).role(Role::Copy),
    Op::new("DebugGradientIdentity", identity).role(Role::Copy),
    Op::new("XlaSharding", identity).role(Role::Copy),
    Op::new("IdentityN", |call| many(call.inputs_from(0)?.into_iter().cloned())).role(Role::Copy),
    Op::new("EnsureShape", ensure_shape).shape(ensure_shape_shape).role(Role::Reshape),
    Op::new("CheckNumerics", check_numerics).shape(unchanged),
    Op::new("CheckNumericsV2", check_numerics).shape(unchanged),
    Op::new("Shape", shapes).shape(shape_shape).role(Role::Measure(Measure::Shape)),
    Op::new("ShapeN", shapes).shape(shape_shape).role(Role::Measure(Measure::Shape)),
    Op::new("Size", |call| one(array::index_tensor(&[call.input(0)?.len()], &[], size_dtype(call)?)?))
        .shape(scalars)
        .role(Role::Measure(Measure::Size)),
    Op::new("Rank", |call| one(array::index_tensor(&[call.input(0)?.rank()], &[], DType::I32)?))
        .shape(scalars)
        .role(Role::Measure(Measure::Rank)),
    Op::new("Reshape", |call| one(array::reshape(call.input(0)?, &integer_list(call.input(1)?)?)?))
        .shape(reshape_shape)
        .role(Role::Reshape),
    Op::new("Squeeze", |call| one(array::squeeze(call.input(0)?, &call.attr_or("squeeze_dims", Vec::new())?)?))
        .shape(squeeze_shape)
        .role(Role::Reshape),
    Op::new("ExpandDims", |call| one(array::expand_dims(call.input(0)?, integer(call.input(1)?)?)?))
        .shape(|site| with_axis(site.dims(0)?, site.int(1)?, Some(1)))
        .role(Role::Reshape),
    Op::new("Bitcast", |call| one(array::bitcast(call.input(0)?, required_dtype(call, "type")?)?)).shape(bitcast_shape),
    Op::new("BroadcastTo", |call| one(array::broadcast_to(call.input(0)?, &size_list(call.input(1)?)?)?))
        .shape(|site| ranked(site.sizes(1)?))
        .role(Role::Broadcast),
    Op::new("BroadcastArgs", broadcast_args).shape(broadcast_args_shape),
    Op::new("BroadcastGradientArgs", broadcast_gradient_args).shape(|site| site.all(Shape::ranked([None]))),
    Op::new("ConcatOffset", concat_offset).shape(|site| site.all(site.shape(1)?.clone())),
    Op::new("DataFormatDimMap", data_format_dim_map).shape(unchanged),
    Op::new("DataFormatVecPermute", data_format_vec_permute).shape(unchanged),
    Op::new("Fill", |call| one(array::fill(call.input(1)?, &size_list(call.input(0)?)?)?))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("Empty", |call| one(Tensor::zeros(required_dtype(call, "dtype")?, &size_list(call.input(0)?)?)?))
        .shape(|site| ranked(site.sizes(0)?)),
    Op::new("ZerosLike", zeros_like).shape(unchanged),
    Op::new("OnesLike", |call| {
        one(array::fill(&Tensor::scalar(1).cast(call.input(0)?.dtype())?, call.input(0)?.shape())?)
    })
    .shape(unchanged),
    Op::new("Range", |call| one(array::range(call.input(0)?, call.input(1)?, call.input(2)?)?)).shape(range_shape),
    Op::new("LinSpace", lin_space).shape(|site| ranked([site.size(2)])),
    Op::new("OneHot", one_hot).shape(|site| with_axis(site.dims(0)?, site.attr_or("axis", -1)?, site.size(1))),
];

fn ensure_shape(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let shape = call.attr::<Shape>("shape")?;
    ensure!(shape.accepts(input.shape()), "{} does not have the shape [{shape}]", input.summary());
    identity(call)
}

fn check_numerics(call: &mut Call) -> Result<Outputs> {
    for (test, name) in [(Unary::IsNan, "NaN"), (Unary::IsInf, "an infinity")] {
        if let Some(at) = math::unary(test, call.input(0)?)?.elements::<u8>()?.iter().position(|&found| found != 0) {
            bail!("element {at} is {name}: {}", text::quote(call.attr_or::<&[u8]>("message", b"")?));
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
    let mut outputs = Outputs::new();
    for shape in &shapes {
        let missing = rank - shape.len();
        let mut axes = Vec::new();
        if shapes[0] != shapes[1] {
            axes.extend((0..rank).filter(|&axis| axis < missing || shape[axis - missing] == 1));
        }
        outputs.push(index_vector(&axes, left.dtype())?);
    }
    Ok(outputs)
}

fn concat_offset(call: &mut Call) -> Result<Outputs> {
    let first = size_list(call.input(1)?)?;
    let axis = array::axis(integer(call.input(0)?)?, first.len())?;
    let mut offset = vec![0usize; first.len()];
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
    let input = call.input(0)?;
    let [source, target] = formats(call)?;
    let places = places(source, target)?;
    let mapped: Vec<usize> =
        array::axes(&input.integers()?, places.len())?.into_iter().map(|axis| places[axis]).collect();
    one(array::index_tensor(&mapped, input.shape(), input.dtype())?)
}

fn data_format_vec_permute(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let formats = formats(call)?;
    let length = input.shape().first().copied().unwrap_or(0);
    // A shorter vector holds only the spatial axes.
    let [source, target] = formats
        .map(|format| if length + 2 == format.len() { format.replace(['N', 'C'], "") } else { format.to_owned() });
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
    let first = scalar(start)?.item::<f64>()?;
    let last = scalar(stop)?.item::<f64>()?;
    let count = size(count)?;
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

fn ensure_shape_shape(site: &Site) -> Inferred {
    let given = site.shape(0)?;
    let wanted = site.attr::<Shape>("shape")?;
    given.merge(&wanted).map_or_else(|| contradiction(format!("[{given}] is not [{wanted}]")), single)
}

fn shape_shape(site: &Site) -> Inferred {
    (0..site.input_count()).map(|index| Ok(Shape::ranked([site.shape(index)?.rank()]))).collect()
}

fn reshape_shape(site: &Site) -> Inferred {
    let mut dims = site.sizes(1)?;
    let count = site.dims(0).ok().and_then(product);
    let given: Vec<Dim> = dims.iter().copied().filter(Option::is_some).collect();
    match (count, product(&given), dims.len() - given.len()) {
        (Some(count), Some(product), 0) => {
            same(Some(count), Some(product), "the old and the new number of elements")?;
        }
        (Some(count), Some(product), _) if product > 0 && count % product != 0 => {
            return contradiction(format!("{count} elements do not fit the shape [{}]", Shape::ranked(dims)));
        }
        (Some(count), Some(product), 1) if product > 0 => {
            for dim in &mut dims {
                dim.get_or_insert(count / product);
            }
        }
        _ => {}
    }
    ranked(dims)
}

fn squeeze_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let axes = site.attr_or("squeeze_dims", Vec::<i64>::new())?;
    if axes.is_empty() {
        return ranked(known(site.shape(0)?.to_fixed())?.into_iter().filter(|&size| size != 1).map(Some));
    }
    let axes = axes.into_iter().map(|dropped| axis(dropped, dims.len())).collect::<Inferred<Vec<_>>>()?;
    for &axis in &axes {
        same(dims[axis], Some(1), "a squeezed size and 1")?;
    }
    ranked(dims.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, &dim)| dim))
}

fn bitcast_shape(site: &Site) -> Inferred {
    let dims = site.dims(0)?;
    let [from, to] = [known(site.ty(0)?.dtype)?, site.attr::<DType>("type")?].map(DType::bits);
    match from.cmp(&to) {
        Ordering::Equal => unchanged(site),
        Ordering::Greater => ranked([dims, &[from.checked_div(to)]].concat()),
        Ordering::Less => ranked(known(dims.split_last())?.1.iter().copied()),
    }
}

fn broadcast_args_shape(site: &Site) -> Inferred {
    let left = site.dims_of_rank(0, 1)?[0];
    let right = site.dims_of_rank(1, 1)?[0];
    ranked([left.zip(right).map(|(left, right)| left.max(right))])
}

fn range_shape(site: &Site) -> Inferred {
    match [0, 1, 2].map(|input| site.int(input).ok()) {
        [Some(start), Some(limit), Some(delta)] if delta != 0 => {
            ranked([Some(limit.abs_diff(start).div_ceil(delta.unsigned_abs()) as usize)])
        }
        _ => ranked([None]),
    }
}
