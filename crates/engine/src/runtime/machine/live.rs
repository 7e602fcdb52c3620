//! The memory that the values of a run take, with shared elements counted once.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tensorscope_core::tensor::Tensor;

/// A smaller tensor counts for each of its holders, which spares the lookup.
const LEAST_TRACKED: usize = 4096;

#[derive(Default)]
pub struct LiveMemory {
    pub bytes: usize,
    /// By address and size.
    blocks: FxHashMap<(usize, usize), Block>,
}

struct Block {
    holders: usize,
    bytes: usize,
}

impl LiveMemory {
    /// What `is_stored` lies in the file or is charged already. It stays free when a call or a copy shares it.
    pub fn hold(&mut self, tensor: &Tensor, is_stored: bool) {
        let size = tensor.memory_size();
        if size < LEAST_TRACKED {
            self.bytes += size;
            return;
        }
        let bytes = if is_stored { 0 } else { size };
        let block = self.blocks.entry((tensor.address(), size)).or_insert(Block { holders: 0, bytes });
        block.holders += 1;
        if block.holders == 1 {
            self.bytes += block.bytes;
        }
    }

    pub fn release(&mut self, tensor: &Tensor) {
        let size = tensor.memory_size();
        if size < LEAST_TRACKED {
            self.bytes -= size;
        } else if let Entry::Occupied(mut block) = self.blocks.entry((tensor.address(), size)) {
            block.get_mut().holders -= 1;
            if block.get().holders == 0 {
                self.bytes -= block.remove().bytes;
            }
        }
    }
}
