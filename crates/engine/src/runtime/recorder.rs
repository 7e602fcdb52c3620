//! The observer that keeps values and times, and can stop a run where its numbers first go wrong.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tensorscope_core::model::{Model, NodeId, ValueId};
use tensorscope_core::tensor::Tensor;

use super::non_finite::check_finite;
use super::{Observer, Visit};

#[derive(Clone, Copy, Default, Debug)]
pub struct Timing {
    pub total: Duration,
    pub executions: u64,
}

/// Keeps each node's time and each value's latest tensor. Beyond the budget the oldest values are dropped.
#[derive(Clone, Default)]
pub struct Recorder {
    /// Fail where a NaN appears, or where finite values overflow.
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
    fn after(&mut self, visit: &Visit, outputs: &[(ValueId, Tensor)], elapsed: Duration) -> Result<()> {
        let timing = self.timings.entry(visit.node).or_default();
        if timing.executions == 0 {
            self.order.push(visit.node);
        }
        timing.total += elapsed;
        timing.executions += 1;
        for (value, tensor) in outputs {
            self.keep(*value, tensor);
        }
        if self.stop_at_non_finite {
            check_finite(visit, outputs)?;
        }
        Ok(())
    }
}
