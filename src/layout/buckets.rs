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
        Self::from_keys(count, &keys.collect::<Vec<_>>())
    }

    fn from_keys(count: usize, keys: &[u32]) -> Buckets {
        let kept = || keys.iter().enumerate().filter(|&(_, &key)| (key as usize) < count);
        let mut starts = vec![0u32; count + 1];
        kept().for_each(|(_, &key)| starts[key as usize] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut entries = vec![0; total as usize];
        for (position, &key) in kept().rev() {
            starts[key as usize] -= 1;
            entries[starts[key as usize] as usize] = position as u32;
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
