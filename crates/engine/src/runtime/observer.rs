//! Watching a run: stepping, keeping values, timing, and stopping at the first NaN.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::Operand;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::{Complex64, DType, Tensor};

/// Sees each node that runs, also inside called functions and in every iteration of a loop.
/// A method may block to pause the run. An error stops it, and is placed at the node.
pub trait Observer: Send {
    fn before(&mut self, _node: NodeId) -> Result<()> {
        Ok(())
    }

    /// What the node is about to read: its operands, and what its regions capture.
    fn given(&mut self, _node: NodeId, _operands: &[Option<Operand>], _captures: &[Operand]) {}

    /// `elapsed` includes whatever the node called.
    fn after(&mut self, node: NodeId, outputs: &[(ValueId, Tensor)], elapsed: Duration) -> Result<()>;
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Timing {
    pub total: Duration,
    pub executions: u64,
}

/// Keeps each node's time and each value's latest tensor. Beyond the budget the oldest values are dropped.
#[derive(Clone, Default)]
pub struct Recorder {
    pub stop_at_non_finite: bool,
    budget: usize,
    bytes: usize,
    values: FxHashMap<ValueId, Tensor>,
    oldest_first: VecDeque<ValueId>,
    timings: FxHashMap<NodeId, Timing>,
    order: Vec<NodeId>,
    dropped: bool,
}

impl Recorder {
    pub fn new(budget_bytes: usize) -> Recorder {
        Recorder { budget: budget_bytes, ..Recorder::default() }
    }

    pub fn value(&self, model: &Model, value: ValueId) -> Option<&Tensor> {
        self.values.get(&model.unwrapped_value(value))
    }

    /// The values that are kept, in the order of their first computation.
    pub fn values(&self) -> impl Iterator<Item = (ValueId, &Tensor)> {
        self.oldest_first.iter().map(|value| (*value, &self.values[value]))
    }

    /// The nodes that ran, in the order in which they first finished.
    pub fn timings(&self) -> impl Iterator<Item = (NodeId, Timing)> {
        self.order.iter().map(|node| (*node, self.timings[node]))
    }

    pub fn has_dropped_values(&self) -> bool {
        self.dropped
    }

    fn keep(&mut self, value: ValueId, tensor: &Tensor) {
        self.bytes += tensor.memory_size();
        match self.values.insert(value, tensor.clone()) {
            Some(replaced) => self.bytes -= replaced.memory_size(),
            None => self.oldest_first.push_back(value),
        }
        while self.bytes > self.budget
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.dropped = true;
            self.bytes -= self.values.remove(&oldest).map_or(0, |dropped| dropped.memory_size());
        }
    }
}

impl Observer for Recorder {
    fn after(&mut self, node: NodeId, outputs: &[(ValueId, Tensor)], elapsed: Duration) -> Result<()> {
        let timing = self.timings.entry(node).or_default();
        if timing.executions == 0 {
            self.order.push(node);
        }
        *timing = Timing { total: timing.total + elapsed, executions: timing.executions + 1 };
        outputs.iter().for_each(|(value, tensor)| self.keep(*value, tensor));
        for (position, (_, tensor)) in outputs.iter().enumerate().filter(|_| self.stop_at_non_finite) {
            if let Some((index, what)) = first_non_finite(tensor)? {
                bail!("element {index} of output {position} is the run's first {what}");
            }
        }
        Ok(())
    }
}

fn first_non_finite(tensor: &Tensor) -> Result<Option<(usize, &'static str)>> {
    fn find<T>(
        values: &[T],
        is_finite: impl Fn(&T) -> bool,
        is_nan: impl Fn(&T) -> bool,
    ) -> Option<(usize, &'static str)> {
        let index = values.iter().position(|value| !is_finite(value))?;
        Some((index, if is_nan(&values[index]) { "NaN" } else { "infinity" }))
    }
    Ok(match tensor.dtype() {
        DType::F64 | DType::C64 | DType::C128 => {
            find(&tensor.values::<Complex64>()?, |z| z.is_finite(), |z| z.is_nan())
        }
        dtype if dtype.is_float() => find(&tensor.values::<f32>()?, |x| x.is_finite(), |x| x.is_nan()),
        _ => None,
    })
}
