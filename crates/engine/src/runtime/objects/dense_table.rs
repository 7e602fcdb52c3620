//! TensorFlow's dense hash table. Its checkpoint and its export are the buckets themselves, empty ones too, so the
//! hashing and the probing here must be TensorFlow's.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use super::{join, lock};
use tensorscope_core::job::Job;
use tensorscope_core::tensor::{DType, Dims, Object, Tensor, alloc};
use tensorscope_kernels::text::StringHash;

pub struct DenseTable {
    /// The key that marks an empty bucket. It gives all keys their type and shape.
    empty: Tensor,
    deleted: Option<Tensor>,
    /// The value in an empty bucket, which does the same for all values.
    zeros: Tensor,
    /// The share of the buckets that may be in use before they are doubled.
    most_load: f64,
    buckets: Mutex<Buckets>,
}

struct Buckets {
    /// A power of two.
    count: usize,
    /// The key and the value in each bucket that is not empty.
    used: BTreeMap<usize, [Tensor; 2]>,
    /// How many of those are not deleted.
    entries: usize,
}

impl Buckets {
    fn new(count: usize) -> Result<Buckets> {
        ensure!(count >= 4 && count.is_power_of_two(), "the number of buckets, {count}, is no power of two from 4 up");
        Ok(Buckets { count, used: BTreeMap::new(), entries: 0 })
    }

    /// The first bucket on the way to `key` that holds it, is empty, or holds `also`.
    fn probe(&self, key: &Tensor, also: Option<&Tensor>) -> Result<usize> {
        Job::current().check()?;
        let mut bucket = hash(key)? as usize;
        for step in 0..self.count {
            bucket = bucket.wrapping_add(step) % self.count;
            if self.used.get(&bucket).is_none_or(|[held, _]| held == key || Some(held) == also) {
                return Ok(bucket);
            }
        }
        bail!("the table has no empty bucket")
    }

    fn insert(&mut self, key: Tensor, value: Tensor, deleted: Option<&Tensor>) -> Result<()> {
        let bucket = self.probe(&key, deleted)?;
        let earlier = self.used.insert(bucket, [key.clone(), value]);
        self.entries += usize::from(earlier.is_none_or(|[held, _]| held != key));
        Ok(())
    }
}

fn hash(key: &Tensor) -> Result<u64> {
    let parts: Vec<u64> = match key.strings() {
        Ok(strings) => strings.iter().map(|text| StringHash::Murmur.of(text)).collect(),
        Err(_) => key.integers()?.iter().map(|&number| number as u64).collect(),
    };
    if let [only] = parts[..] {
        return Ok(only);
    }
    let mut hash = 0u64;
    for part in parts {
        hash ^= part.wrapping_add(0x9e37_79b9_7f4a_7800).wrapping_add(hash << 10).wrapping_add(hash >> 4);
    }
    Ok(hash)
}

/// `all` cut into parts of the type and the shape of `example`.
fn parts(all: &Tensor, example: &Tensor) -> Result<Vec<Tensor>> {
    let fits = all.dtype() == example.dtype() && !example.is_empty() && all.len().is_multiple_of(example.len());
    ensure!(fits, "{} does not consist of the table's {}", all.summary(), example.summary());
    alloc::check(all.len() / example.len(), size_of::<Tensor>())?;
    (0..all.len()).step_by(example.len()).map(|start| all.flat_slice(start, example.shape())).collect()
}

impl DenseTable {
    pub fn new(
        empty: &Tensor,
        deleted: Option<&Tensor>,
        zeros: Tensor,
        buckets: usize,
        most_load: f64,
    ) -> Result<Self> {
        ensure!(most_load > 0.0 && most_load < 1.0, "the load factor {most_load} is not between 0 and 1");
        if let Some(deleted) = deleted {
            let suits = deleted.summary() == empty.summary() && deleted != empty;
            ensure!(suits, "the empty and the deleted key must have one type and shape, and differ");
        }
        let buckets = Mutex::new(Buckets::new(buckets)?);
        Ok(DenseTable { empty: empty.clone(), deleted: deleted.cloned(), zeros, most_load, buckets })
    }

    pub fn of(handle: &Tensor) -> Option<&DenseTable> {
        handle.handles().ok()?.first()?.get()
    }

    pub fn entry_count(&self) -> usize {
        lock(&self.buckets).entries
    }

    fn is_deleted(&self, key: &Tensor) -> bool {
        Some(key) == self.deleted.as_ref()
    }

    fn keys(&self, keys: &Tensor) -> Result<Vec<Tensor>> {
        let keys = parts(keys, &self.empty)?;
        let has_marker = keys.iter().any(|key| *key == self.empty || self.is_deleted(key));
        ensure!(!has_marker, "the table's empty or deleted key cannot be used as a key");
        Ok(keys)
    }

    fn values(&self, values: &Tensor, count: usize) -> Result<Vec<Tensor>> {
        let values = parts(values, &self.zeros)?;
        ensure!(values.len() == count, "there are {} values for {count} keys", values.len());
        Ok(values)
    }

    pub fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        let outer = keys.shape().strip_suffix(self.empty.shape());
        let outer = outer.with_context(|| format!("the table's keys have the shape {:?}", self.empty.shape()))?;
        let default = self.values(default, 1).context("the default must be one value")?.remove(0);
        let buckets = lock(&self.buckets);
        let mut found = Vec::new();
        for key in self.keys(keys)? {
            found.push(buckets.used.get(&buckets.probe(&key, None)?).map_or(&default, |[_, value]| value).clone());
        }
        let shape: Dims = outer.iter().chain(self.zeros.shape()).copied().collect();
        alloc::check(found.len(), default.memory_size())?;
        join(self.value_dtype(), &shape, &found)
    }

    pub fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let keys = self.keys(keys)?;
        let values = self.values(values, keys.len())?;
        let mut buckets = lock(&self.buckets);
        // TensorFlow makes room as if every key were new.
        let needed = buckets.entries + keys.len();
        alloc::check(needed, size_of::<[Tensor; 2]>())?;
        let mut count = buckets.count;
        while needed as f64 > count as f64 * self.most_load {
            count = count.checked_mul(2).context("the table needs too many buckets")?;
        }
        if count > buckets.count {
            let old = std::mem::replace(&mut *buckets, Buckets::new(count)?);
            for [key, value] in old.used.into_values().filter(|[key, _]| !self.is_deleted(key)) {
                buckets.insert(key, value, None)?;
            }
        }
        for (key, value) in keys.into_iter().zip(values) {
            buckets.insert(key, value, self.deleted.as_ref())?;
        }
        Ok(())
    }

    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        let deleted = self.deleted.as_ref().context("the table has no key to mark deleted entries with")?;
        let mut buckets = lock(&self.buckets);
        for key in self.keys(keys)? {
            let bucket = buckets.probe(&key, None)?;
            if let Some([held, _]) = buckets.used.get_mut(&bucket) {
                *held = deleted.clone();
                buckets.entries -= 1;
            }
        }
        Ok(())
    }

    /// Replaces the buckets with those of an export.
    pub fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let keys = parts(keys, &self.empty)?;
        let values = self.values(values, keys.len())?;
        let mut buckets = Buckets::new(keys.len())?;
        for (bucket, (key, value)) in keys.into_iter().zip(values).enumerate() {
            if key != self.empty {
                buckets.entries += usize::from(!self.is_deleted(&key));
                buckets.used.insert(bucket, [key, value]);
            }
        }
        *lock(&self.buckets) = buckets;
        Ok(())
    }

    /// The keys and the values, as matrices with a row for each bucket.
    pub fn export(&self) -> Result<[Tensor; 2]> {
        let buckets = lock(&self.buckets);
        let column = |index: usize, vacant: &Tensor| {
            alloc::check(buckets.count, size_of::<Tensor>() + vacant.memory_size())?;
            let rows = (0..buckets.count).map(|bucket| buckets.used.get(&bucket).map_or(vacant, |pair| &pair[index]));
            join(vacant.dtype(), &[buckets.count, vacant.len()], &rows.cloned().collect::<Vec<_>>())
        };
        Ok([column(0, &self.empty)?, column(1, &self.zeros)?])
    }

    fn value_dtype(&self) -> DType {
        self.zeros.dtype()
    }
}

impl Object for DenseTable {
    fn describe(&self) -> String {
        format!("dense table of {} entries, {} to {}", self.entry_count(), self.empty.dtype(), self.value_dtype())
    }
}
