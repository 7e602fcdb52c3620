//! Many short lists of indices in one allocation.

use std::ops::{Index, IndexMut};

#[derive(Clone, Default)]
pub struct Buckets {
    starts: Vec<u32>,
    entries: Vec<u32>,
}

impl Buckets {
    /// Puts each position of `keys` into the bucket that it names, in order. A key beyond `count` names none.
    pub fn by_key(count: usize, keys: impl Iterator<Item = u32>) -> Buckets {
        let keys: Vec<usize> = keys.map(|key| key as usize).collect();
        let mut starts = vec![0u32; count + 1];
        for &key in keys.iter().filter(|&&key| key < count) {
            starts[key] += 1;
        }
        // Each start is first the end of its bucket, and moves down as the bucket is filled from the back.
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut entries = vec![0; total as usize];
        for (position, &key) in keys.iter().enumerate().rev().filter(|&(_, &key)| key < count) {
            starts[key] -= 1;
            entries[starts[key] as usize] = position as u32;
        }
        Buckets { starts, entries }
    }

    pub fn count(&self) -> u32 {
        self.starts.len().saturating_sub(1) as u32
    }
}

impl Index<u32> for Buckets {
    type Output = [u32];
    fn index(&self, key: u32) -> &[u32] {
        &self.entries[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}

impl IndexMut<u32> for Buckets {
    fn index_mut(&mut self, key: u32) -> &mut [u32] {
        &mut self.entries[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}
