//! TensorList operators: each change gives a new list, and leaves the old one as it was.

use anyhow::{Context, Result, ensure};

use super::list::List;
use crate::runtime::objects::object;
use crate::runtime::ops::tf::operands::{many, size};
use crate::runtime::shape::scalars;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Handle, Shape, Tensor};
use tensorscope_kernels::array;

pub const OPS: OpTable = &[
    Op::new("EmptyTensorList", empty).shape(scalars),
    Op::new("TensorListConcat", |call| concat(call, call.attr_or("element_shape", Shape::UNRANKED)?, Vec::new())),
    Op::new("TensorListConcatV2", |call| concat(call, shape_input(call, 1)?, call.input(2)?.sizes()?)),
    Op::new("TensorListElementShape", element_shape),
    Op::new("TensorListFromTensor", from_tensor).shape(scalars),
    Op::new("TensorListGather", gather),
    Op::new("TensorListGetItem", get_item),
    Op::new("TensorListLength", |call| one(Tensor::scalar(list(call)?.len() as i32))).shape(scalars),
    Op::new("TensorListPopBack", pop_back),
    Op::new("TensorListPushBack", push_back).shape(scalars),
    Op::new("TensorListReserve", |call| {
        give(List::new(element_dtype(call)?, shape_input(call, 0)?, size(call.input(1)?)?)?)
    })
    .shape(scalars),
    Op::new("TensorListResize", resize).shape(scalars),
    Op::new("TensorListScatter", scatter).shape(scalars),
    Op::new("TensorListScatterIntoExistingList", scatter_into).shape(scalars),
    Op::new("TensorListScatterV2", scatter).shape(scalars),
    Op::new("TensorListSetItem", set_item).shape(scalars),
    Op::new("TensorListSplit", split).shape(scalars),
    Op::new("TensorListStack", stack),
];

fn list<'a>(call: &Call<'a>) -> Result<&'a List> {
    object(call.input(0)?, "a list")
}

fn wrap(list: List) -> Tensor {
    Tensor::scalar_handle(DType::Variant, Handle::new(list))
}

fn give(list: List) -> Result<Outputs> {
    one(wrap(list))
}

/// A scalar -1 stands for an unknown rank.
fn shape_input(call: &Call, index: usize) -> Result<Shape> {
    match call.optional_input(index).filter(|shape| shape.rank() > 0) {
        Some(shape) => Ok(Shape::from_signed(shape.integers()?.iter().copied())),
        None => Ok(Shape::UNRANKED),
    }
}

/// The `tf` dialect has no such attribute, and writes the type inside the result's: `variant<tensor<4xf32>>`.
fn element_dtype(call: &Call) -> Result<DType> {
    if let Some(dtype) = call.optional_attr("element_dtype")? {
        return Ok(dtype);
    }
    let spelled = call.output_type(0)?.spelling.as_deref().unwrap_or_default().trim_end_matches('>');
    let name = spelled.rsplit(['<', '*', '?']).next().unwrap_or_default();
    let name = name.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == 'x');
    let dtype = if name == "i1" {
        Some(DType::Bool)
    } else if name.ends_with(".string") {
        Some(DType::String)
    } else if spelled.contains("complex<") {
        Some(if name == "f64" { DType::C128 } else { DType::C64 })
    } else {
        DType::from_name(&name.to_lowercase().replace("ui", "u"))
    };
    dtype.context("the type of the list's elements is not known")
}

fn empty(call: &mut Call) -> Result<Outputs> {
    let mut list = List::new(element_dtype(call)?, shape_input(call, 0)?, 0)?;
    // A negative number, the default, sets no limit.
    list.most_elements = size(call.input(1)?).ok();
    give(list)
}

fn from_parts(dtype: DType, element_shape: Shape, parts: Vec<Tensor>) -> Result<Outputs> {
    let mut list = List::new(dtype, element_shape, parts.len())?;
    for (part, index) in parts.into_iter().zip(0..) {
        list.set(index, part, false)?;
    }
    give(list)
}

fn from_tensor(call: &mut Call) -> Result<Outputs> {
    let tensor = call.input(0)?;
    from_parts(tensor.dtype(), shape_input(call, 1)?, array::unstack(tensor, 0)?)
}

fn split(call: &mut Call) -> Result<Outputs> {
    let tensor = call.input(0)?;
    from_parts(tensor.dtype(), shape_input(call, 1)?, array::split(tensor, 0, &call.input(2)?.sizes()?)?)
}

fn scatter(call: &mut Call) -> Result<Outputs> {
    let [tensor, indices] = call.inputs()?;
    let len = call.optional_input(3).and_then(|len| size(len).ok());
    let mut list = List::new(tensor.dtype(), shape_input(call, 2)?, len.unwrap_or(0))?;
    list.scatter(&indices.integers()?, tensor, len.is_none())?;
    give(list)
}

fn scatter_into(call: &mut Call) -> Result<Outputs> {
    let mut list = list(call)?.clone();
    list.scatter(&call.input(2)?.integers()?, call.input(1)?, true)?;
    give(list)
}

fn set_item(call: &mut Call) -> Result<Outputs> {
    let mut list = list(call)?.clone();
    list.set(call.input(1)?.item()?, call.input(2)?.clone(), call.attr_or("resize_if_index_out_of_bounds", false)?)?;
    give(list)
}

fn push_back(call: &mut Call) -> Result<Outputs> {
    let mut list = list(call)?.clone();
    ensure!(list.most_elements.is_none_or(|most| list.len() < most), "the list is full at {} elements", list.len());
    list.set(list.len() as i64, call.input(1)?.clone(), true)?;
    give(list)
}

fn pop_back(call: &mut Call) -> Result<Outputs> {
    let mut list = list(call)?.clone();
    let last = list.len().checked_sub(1).context("the list is empty")?;
    let element = list.get(last, &shape_input(call, 1)?)?;
    list.resize(last)?;
    many([wrap(list), element])
}

fn resize(call: &mut Call) -> Result<Outputs> {
    let mut list = list(call)?.clone();
    list.resize(size(call.input(1)?)?)?;
    give(list)
}

fn get_item(call: &mut Call) -> Result<Outputs> {
    let list = list(call)?;
    one(list.get(list.index(call.input(1)?.item()?)?, &shape_input(call, 2)?)?)
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let list = list(call)?;
    let indices = call.input(1)?.integers()?.iter().map(|&index| list.index(index)).collect::<Result<Vec<_>>>()?;
    one(list.stack(&indices, &shape_input(call, 2)?)?)
}

fn stack(call: &mut Call) -> Result<Outputs> {
    let list = list(call)?;
    let expected = call.attr_or("num_elements", -1i64)?;
    ensure!(
        expected < 0 || expected == list.len() as i64,
        "num_elements is {expected}, but the list has {}",
        list.len()
    );
    one(list.stack(&Vec::from_iter(0..list.len()), &shape_input(call, 1)?)?)
}

fn concat(call: &Call, element_shape: Shape, leading_sizes: Vec<usize>) -> Result<Outputs> {
    many(list(call)?.concat(&element_shape, &leading_sizes)?)
}

fn element_shape(call: &mut Call) -> Result<Outputs> {
    let shape = match list(call)?.element_shape.dims() {
        Some(dims) => Tensor::vector(dims.iter().map(|dim| dim.map_or(-1, |size| size as i64)).collect()),
        None => Tensor::scalar(-1i64),
    };
    one(shape.cast(call.output_dtype(0)?)?)
}
