//! Tensors that can be computed again, kept within a number of bytes.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use tensorscope_core::tensor::Tensor;
use tensorscope_core::tensor::alloc::{Budget, Charge};

/// So many stay even where they do not fit. Without them, a walk along a chain would begin anew at every step.
const ALWAYS_KEPT: usize = 3;

/// Beyond its room, it drops what was used longest ago.
pub struct Cache<K> {
    budget: Budget,
    room: usize,
    bytes: usize,
    clock: u64,
    entries: FxHashMap<K, Entry>,
    by_last_use: BTreeMap<u64, K>,
}

struct Entry {
    tensor: Tensor,
    last_use: u64,
    _charge: Charge,
}

impl<K: Copy + Eq + Hash> Cache<K> {
    pub fn new(budget: &Budget, room: usize) -> Cache<K> {
        Cache {
            budget: budget.clone(),
            room,
            bytes: 0,
            clock: 0,
            entries: FxHashMap::default(),
            by_last_use: BTreeMap::new(),
        }
    }

    pub fn contains(&self, key: K) -> bool {
        self.entries.contains_key(&key)
    }

    pub fn get(&mut self, key: K) -> Option<Tensor> {
        let Entry { tensor, last_use, .. } = self.entries.get_mut(&key)?;
        self.by_last_use.remove(last_use);
        self.clock += 1;
        *last_use = self.clock;
        self.by_last_use.insert(self.clock, key);
        Some(tensor.clone())
    }

    pub fn insert(&mut self, key: K, tensor: Tensor) {
        self.remove(key);
        self.clock += 1;
        self.bytes += cost(&tensor);
        let _charge = self.budget.charge(cost(&tensor));
        self.entries.insert(key, Entry { tensor, last_use: self.clock, _charge });
        self.by_last_use.insert(self.clock, key);
        while self.bytes > self.room
            && self.entries.len() > ALWAYS_KEPT
            && let Some((_, &oldest)) = self.by_last_use.first_key_value()
        {
            self.remove(oldest);
        }
    }

    /// Keeps a tensor that is cheap to make again, unless it would push out much else.
    pub fn offer(&mut self, key: K, tensor: Tensor) {
        if cost(&tensor) <= self.room / 4 {
            self.insert(key, tensor);
        }
    }

    fn remove(&mut self, key: K) {
        if let Some(Entry { tensor, last_use, .. }) = self.entries.remove(&key) {
            self.by_last_use.remove(&last_use);
            self.bytes -= cost(&tensor);
        }
    }
}

fn cost(tensor: &Tensor) -> usize {
    const BOOKKEEPING: usize = 256;
    tensor.memory_size() + BOOKKEEPING
}

/// How a comparison divides its memory limit. The rest is for running operations.
#[derive(Clone, Copy)]
pub struct Room {
    /// For the tensors of each model's run.
    pub trace: usize,
    /// For those of steps that were run again, which are soon used up.
    pub replays: usize,
    /// For those that the report keeps.
    pub report: usize,
    /// The most steps of each run.
    pub steps: usize,
}

impl Room {
    pub fn within(budget: &Budget) -> Room {
        const MOST_FOR_REPLAYS: usize = 96 << 20;
        // With its signal, its link and its row.
        const BYTES_FOR_A_STEP: usize = 1024;
        let limit = budget.limit();
        Room {
            trace: limit / 5,
            replays: (limit / 10).min(MOST_FOR_REPLAYS),
            report: limit / 10,
            steps: limit / 4 / BYTES_FOR_A_STEP,
        }
    }
}
