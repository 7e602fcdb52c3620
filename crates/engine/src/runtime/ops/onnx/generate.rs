//! Tensors made from a few numbers, or by chance.

pub const OPS: OpTable = &[
    Op::new("Bernoulli", bernoulli).shape(unchanged).dtype(given_dtype),
    Op::steering("Constant", Role::Constant),
    Op::new("ConstantOfShape", constant_of_shape).shape(|site| ranked(site.sizes(0)?)).dtype(filling_dtype),
    Op::new("Dropout", dropout).view(dropout_role).shape(|site| site.all(site.shape(0)?.clone())).dtype(dropout_dtype),
    Op::new("EyeLike", eye).shape(unchanged).dtype(given_dtype),
    Op::new("Multinomial", multinomial).shape(multinomial_shape).dtype(|site, _| site.attr_or("dtype", DType::I32)),
    Op::new("OneHot", one_hot).shape(one_hot_shape).dtype(like::<2>),
    Op::new("RandomNormal", normal).shape(random_shape).dtype(given_dtype),
    Op::new("RandomNormalLike", normal).shape(unchanged).dtype(given_dtype),
    Op::new("RandomUniform", uniform).shape(random_shape).dtype(given_dtype),
    Op::new("RandomUniformLike", uniform).shape(unchanged).dtype(given_dtype),
    Op::new("Range", range).shape(range_shape),
];

/// The first version in which a dropout's mask is boolean.
const BOOLEAN_MASK: u32 = 10;

/// The attribute, or else the input's type, or else `f32`.
fn given_dtype(site: &Site, _: usize) -> Inferred<DType> {
    match dtype_attr(site.node, "dtype")? {
        Some(dtype) => Ok(dtype),
        None if site.has_input(0) => like::<0>(site, 0),
        None => Ok(DType::F32),
    }
}

fn result_dtype(call: &Call) -> Result<DType> {
    Ok(dtype_attr(call.node, "dtype")?.or(call.optional_input(0).map(Tensor::dtype)).unwrap_or(DType::F32))
}

fn constant_of_shape(call: &mut Call) -> Result<Outputs> {
    let value = call.optional_attr("value")?.map_or(Ok(Tensor::scalar(0f32)), Constant::load)?;
    one(array::fill(&value, &call.input(0)?.sizes()?)?)
}

fn filling_dtype(site: &Site, _: usize) -> Inferred<DType> {
    Ok(site.attr("value").map_or(DType::F32, Constant::dtype))
}

fn eye(call: &mut Call) -> Result<Outputs> {
    let [rows, columns] = call.input(0)?.dims()?;
    one(diagonal_mask(rows, columns, Comparison::Equal, call.attr_or("k", 0)?)?.cast(result_dtype(call)?)?)
}

fn one_hot(call: &mut Call) -> Result<Outputs> {
    let [indices, depth, values] = call.inputs()?;
    let depth = usize::try_from(depth.item::<i64>()?).context("the depth is negative")?;
    let indices = from_start(&indices.cast(DType::I64)?, &[depth])?;
    let axis = axis_attr(call.node, -1, indices.rank() + 1)?;
    one(array::one_hot(&indices, depth, &narrowed(values, 0, 1, 1)?, &narrowed(values, 0, 0, 1)?, axis)?)
}

fn one_hot_shape(site: &Site) -> Inferred {
    let mut dims = site.dims(0)?.to_vec();
    let depth = site.floats(1).ok().and_then(|depth| Some(*depth.first()? as usize));
    dims.insert(axis_attr(site.node, -1, dims.len() + 1)?, depth);
    ranked(dims)
}

fn range(call: &mut Call) -> Result<Outputs> {
    let [start, limit, delta] = call.inputs()?;
    if (limit.item::<f64>()? - start.item::<f64>()?) * delta.item::<f64>()? < 0.0 {
        return one(Tensor::zeros(start.dtype(), &[0])?);
    }
    one(array::range(&widened(start)?, limit, delta)?.cast(start.dtype())?)
}

fn range_shape(site: &Site) -> Inferred {
    let (Ok(start), Ok(limit), Ok(delta)) = (site.int(0), site.int(1), site.int(2)) else { return ranked([None]) };
    let is_reached = delta != 0 && (limit > start) == (delta > 0);
    ranked([Some(if is_reached { limit.abs_diff(start).div_ceil(delta.unsigned_abs()) as usize } else { 0 })])
}

/// ONNX fixes no generator, so a seed makes runs repeat, but gives other numbers than another runtime's.
fn generator(call: &mut Call) -> Result<Philox> {
    let key = match call.optional_attr::<f64>("seed")? {
        Some(seed) => {
            call.message("ONNX fixes no generator, so another runtime draws other numbers from this seed".to_owned());
            seed.to_bits()
        }
        None => call.own_seed(),
    };
    Ok(Philox { key, counter: random::join([0, advance_counter(call, 1)?]) })
}

fn draw(call: &mut Call, distribution: Distribution, scale: f64, offset: f64) -> Result<Outputs> {
    let shape = match call.optional_input(0) {
        Some(input) => input.shape().to_vec(),
        None => call.attr("shape")?,
    };
    let drawn = random::floats(generator(call)?, distribution, result_dtype(call)?, &shape)?;
    one(shifted(&scaled(&drawn, scale)?, offset)?)
}

fn normal(call: &mut Call) -> Result<Outputs> {
    draw(call, Distribution::Normal, call.attr_or("scale", 1.0)?, call.attr_or("mean", 0.0)?)
}

fn uniform(call: &mut Call) -> Result<Outputs> {
    let low = call.attr_or("low", 0.0)?;
    draw(call, Distribution::Uniform, call.attr_or("high", 1.0)? - low, low)
}

fn random_shape(site: &Site) -> Inferred {
    single(site.attr("shape")?)
}

/// Each element is true with its probability.
fn chances(call: &mut Call, probabilities: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let drawn = random::floats(generator(call)?, Distribution::Uniform, DType::F64, shape)?;
    math::compare(Comparison::Less, &drawn, &probabilities.cast(DType::F64)?)
}

fn bernoulli(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    one(chances(call, input, input.shape())?.cast(result_dtype(call)?)?)
}

fn multinomial(call: &mut Call) -> Result<Outputs> {
    let drawn = random::multinomial(generator(call)?, call.input(0)?, call.attr_or("sample_size", 1)?)?;
    one(drawn.cast(call.attr_or("dtype", DType::I32)?)?)
}

fn multinomial_shape(site: &Site) -> Inferred {
    ranked([site.dims_of_rank(0, 2)?[0], Some(site.attr_or("sample_size", 1)?)])
}

fn dropout(call: &mut Call) -> Result<Outputs> {
    let input = call.input(0)?;
    let is_training = call.optional_input(2).map_or(Ok(0), Tensor::item::<u8>)? != 0;
    let ratio = call.optional_input(1).map_or(Ok(0.5), Tensor::item::<f64>)?;
    if is_training && ratio != 0.0 {
        let kept = chances(call, &Tensor::scalar(1.0 - ratio), input.shape())?;
        return many([scaled(&mul(input, &kept.cast(input.dtype())?)?, 1.0 / (1.0 - ratio))?, kept]);
    }
    if call.output_count() == 1 {
        return one(input.clone());
    }
    let dtype = if call.node.op.version < BOOLEAN_MASK { input.dtype() } else { DType::Bool };
    many([input.clone(), array::fill(&Tensor::scalar_bool(true).cast(dtype)?, input.shape())?])
}

fn dropout_role(site: &Site) -> Inferred<Role> {
    let is_idle = !site.has_input(2) || site.floats(2)? == [0.0];
    known((is_idle && site.output_count() == 1).then_some(Role::Copy))
}

fn dropout_dtype(site: &Site, index: usize) -> Inferred<DType> {
    if index == 0 || site.node.op.version < BOOLEAN_MASK { like::<0>(site, 0) } else { Ok(DType::Bool) }
}

use anyhow::{Context, Result};
use tensorscope_core::tensor::{Constant, DType, Tensor};
use tensorscope_kernels::array;
use tensorscope_kernels::math::random::{self, Distribution, Philox};
use tensorscope_kernels::math::{self, Comparison};

use super::arithmetic::{mul, narrowed, scaled, shifted, widened};
use super::indexing::from_start;
use super::operands::{axis_attr, dtype_attr, like, many};
use super::slicing::diagonal_mask;
use crate::runtime::objects::advance_counter;
use crate::runtime::shape::{Inferred, Site, known, ranked, single, unchanged};
use crate::runtime::{Call, Op, OpTable, Outputs, Role, one};
