//! TensorArray operators: one list that changes in place, with a `flow` value that only orders the changes.

use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;

use super::list::List;
use super::nothing;
use crate::runtime::objects::{lock, object};
use crate::runtime::ops::tf::operands::{self, many};
use crate::runtime::shape::scalars;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{DType, Handle, Object, Shape, Tensor};
use tensorscope_kernels::array;

pub const OPS: OpTable = &[
    Op::new("TensorArrayCloseV2", |_| nothing()),
    Op::new("TensorArrayCloseV3", |_| nothing()),
    Op::new("TensorArrayConcatV2", concat),
    Op::new("TensorArrayConcatV3", concat),
    Op::new("TensorArrayGatherV2", gather),
    Op::new("TensorArrayGatherV3", gather),
    Op::new("TensorArrayReadV2", read),
    Op::new("TensorArrayReadV3", read),
    Op::new("TensorArrayScatterV2", scatter),
    Op::new("TensorArrayScatterV3", scatter),
    Op::new("TensorArraySizeV2", size).shape(scalars),
    Op::new("TensorArraySizeV3", size).shape(scalars),
    Op::new("TensorArraySplitV2", split),
    Op::new("TensorArraySplitV3", split),
    Op::new("TensorArrayV2", create),
    Op::new("TensorArrayV3", create),
    Op::new("TensorArrayWriteV2", write),
    Op::new("TensorArrayWriteV3", write),
];

struct TensorArray(Mutex<Contents>);

struct Contents {
    list: List,
    grows: bool,
    clears_after_read: bool,
    has_identical_shapes: bool,
    read: FxHashSet<usize>,
}

impl Object for TensorArray {
    fn describe(&self) -> String {
        lock(&self.0).list.describe()
    }
}

impl Contents {
    fn write(&mut self, index: i64, element: Tensor) -> Result<()> {
        if let Ok(index) = self.list.index(index) {
            let is_fresh = self.list.element(index).is_none() && !self.read.contains(&index);
            ensure!(is_fresh, "element {index} has been written or read before");
        }
        let shape = Shape::fixed(element.shape());
        self.list.set(index, element, self.grows)?;
        if self.has_identical_shapes {
            self.list.element_shape = shape;
        }
        Ok(())
    }

    fn write_all(&mut self, indices: impl IntoIterator<Item = i64>, elements: Vec<Tensor>) -> Result<()> {
        for (index, element) in indices.into_iter().zip(elements) {
            self.write(index, element)?;
        }
        Ok(())
    }

    fn begin_read(&mut self, index: i64) -> Result<usize> {
        let index = self.list.index(index)?;
        let is_first_read = self.read.insert(index);
        ensure!(is_first_read || !self.clears_after_read, "element {index} was cleared when it was first read");
        Ok(index)
    }
}

fn contents<'a>(call: &Call<'a>) -> Result<MutexGuard<'a, Contents>> {
    Ok(lock(&object::<TensorArray>(call.input(0)?, "a TensorArray")?.0))
}

fn flow() -> Tensor {
    Tensor::scalar(0f32)
}

fn create(call: &mut Call) -> Result<Outputs> {
    let contents = Contents {
        list: List::new(
            call.attr("dtype")?,
            call.attr_or("element_shape", Shape::UNRANKED)?,
            operands::size(call.input(0)?)?,
        )?,
        grows: call.attr_or("dynamic_size", false)?,
        clears_after_read: call.attr_or("clear_after_read", true)?,
        has_identical_shapes: call.attr_or("identical_element_shapes", false)?,
        read: FxHashSet::default(),
    };
    let handle = Tensor::scalar_handle(DType::Resource, Handle::new(TensorArray(Mutex::new(contents))));
    many([handle, flow()])
}

fn write(call: &mut Call) -> Result<Outputs> {
    contents(call)?.write(call.input(1)?.item()?, call.input(2)?.clone())?;
    one(flow())
}

fn scatter(call: &mut Call) -> Result<Outputs> {
    let indices = call.input(1)?.integers()?;
    let rows = array::unstack(call.input(2)?, 0)?;
    ensure!(rows.len() == indices.len(), "there are {} indices for {} elements", indices.len(), rows.len());
    contents(call)?.write_all(indices.iter().copied(), rows)?;
    one(flow())
}

fn split(call: &mut Call) -> Result<Outputs> {
    let mut contents = contents(call)?;
    let parts = array::split(call.input(1)?, 0, &call.input(2)?.sizes()?)?;
    let len = contents.list.len();
    ensure!(
        parts.len() == len || (contents.grows && parts.len() > len),
        "there are {} lengths for {len} elements",
        parts.len()
    );
    contents.write_all(0.., parts)?;
    one(flow())
}

fn read(call: &mut Call) -> Result<Outputs> {
    let mut contents = contents(call)?;
    let index = contents.begin_read(call.input(1)?.item()?)?;
    one(contents.list.get(index, &Shape::UNRANKED)?)
}

fn gather(call: &mut Call) -> Result<Outputs> {
    let mut contents = contents(call)?;
    let indices =
        call.input(1)?.integers()?.iter().map(|&index| contents.begin_read(index)).collect::<Result<Vec<_>>>()?;
    one(contents.list.stack(&indices, &call.attr_or("element_shape", Shape::UNRANKED)?)?)
}

fn concat(call: &mut Call) -> Result<Outputs> {
    let mut contents = contents(call)?;
    for index in 0..contents.list.len() as i64 {
        contents.begin_read(index)?;
    }
    let row = call.attr_or("element_shape_except0", Shape::UNRANKED)?;
    let hint = row.dims().map_or(Shape::UNRANKED, |dims| Shape::ranked([&[None], dims].concat()));
    many(contents.list.concat(&hint, &[])?)
}

fn size(call: &mut Call) -> Result<Outputs> {
    one(Tensor::scalar(contents(call)?.list.len() as i32))
}
