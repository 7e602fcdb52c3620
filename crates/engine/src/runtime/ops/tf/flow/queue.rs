//! First-in, first-out queues. A run has no second thread to wait for, so what would block is an error.

use std::collections::VecDeque;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::{nothing, resource, resource_key};
use crate::runtime::objects::{lock, object};
use crate::runtime::ops::tf::operands::optional_count;
use crate::runtime::shape::scalars;
use crate::runtime::{Call, Op, OpTable, Outputs, one};
use tensorscope_core::tensor::{Handle, Object, Tensor, alloc};
use tensorscope_kernels::array;

pub const OPS: OpTable = &[
    Op::new("FIFOQueueV2", create).shape(scalars),
    Op::new("QueueDequeueManyV2", dequeue_many),
    Op::new("QueueDequeueV2", |call| Ok(queue(call)?.pop()?.into())),
    Op::new("QueueEnqueueManyV2", enqueue_many),
    Op::new("QueueEnqueueV2", |call| {
        queue(call)?.push(call.inputs_from(1)?.into_iter().cloned().collect())?;
        nothing()
    }),
    Op::new("QueueSizeV2", |call| one(Tensor::scalar(lock(&queue(call)?.items).len() as i32))).shape(scalars),
];

struct Queue {
    capacity: usize,
    items: Mutex<VecDeque<Vec<Tensor>>>,
}

impl Object for Queue {
    fn describe(&self) -> String {
        format!("queue of {} items", lock(&self.items).len())
    }
}

impl Queue {
    fn push(&self, item: Vec<Tensor>) -> Result<()> {
        let mut items = lock(&self.items);
        ensure!(items.len() < self.capacity, "the queue is full, and nothing else runs to empty it");
        alloc::check(items.len() + 1, item.iter().map(|part| size_of::<Tensor>() + part.memory_size()).sum())?;
        items.push_back(item);
        Ok(())
    }

    fn pop(&self) -> Result<Vec<Tensor>> {
        lock(&self.items).pop_front().context("the queue is empty, and nothing else runs to fill it")
    }
}

fn queue<'a>(call: &Call<'a>) -> Result<&'a Queue> {
    object(call.input(0)?, "a queue")
}

fn create(call: &mut Call) -> Result<Outputs> {
    let key = resource_key(call)?;
    let capacity = optional_count(call, "capacity")?.unwrap_or(usize::MAX);
    resource(call.state().object(key, || Ok(Handle::new(Queue { capacity, items: Mutex::default() })))?)
}

fn enqueue_many(call: &mut Call) -> Result<Outputs> {
    let columns = call.inputs_from(1)?.into_iter().map(|part| array::unstack(part, 0)).collect::<Result<Vec<_>>>()?;
    let count = columns.first().map_or(0, Vec::len);
    ensure!(columns.iter().all(|column| column.len() == count), "the components differ in their first size");
    for row in 0..count {
        queue(call)?.push(columns.iter().map(|column| column[row].clone()).collect())?;
    }
    nothing()
}

fn dequeue_many(call: &mut Call) -> Result<Outputs> {
    let items = (0..call.input(1)?.item::<i64>()?).map(|_| queue(call)?.pop()).collect::<Result<Vec<_>>>()?;
    let column = |index: usize| items.iter().filter_map(|item| item.get(index)).collect::<Vec<_>>();
    (0..call.output_count()).map(|index| array::stack(&column(index), 0)).collect()
}
