//! Lookup tables from integer or string keys to values of any type.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;

use super::{lock, object};
use tensorscope_core::tensor::{DType, Dims, Object, Rearrange, Tensor, alloc};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Key {
    Integer(i64),
    String(Bytes),
}

pub struct Table {
    pub key_dtype: DType,
    pub value_dtype: DType,
    /// The shape of the value under one key.
    pub value_shape: Dims,
    /// A fixed table is filled once, and a key in it has one value.
    pub fixed: bool,
    /// None until a fixed table is filled.
    entries: Mutex<Option<BTreeMap<Key, Tensor>>>,
}

/// The elements of all inputs, one after the other.
struct Join;

impl Rearrange for Join {
    fn run<T: Clone>(&self, inputs: &[&[T]]) -> Result<Vec<T>> {
        Ok(inputs.concat())
    }
}

impl Table {
    pub fn new(key_dtype: DType, value_dtype: DType, value_shape: &[usize], fixed: bool) -> Table {
        let entries = Mutex::new((!fixed).then(BTreeMap::new));
        Table { key_dtype, value_dtype, value_shape: value_shape.into(), fixed, entries }
    }

    pub fn of(handle: &Tensor) -> Result<&Table> {
        object(handle, "a lookup table")
    }

    pub fn count(&self) -> usize {
        lock(&self.entries).as_ref().map_or(0, BTreeMap::len)
    }

    pub fn is_initialized(&self) -> bool {
        lock(&self.entries).is_some()
    }

    fn keys(&self, keys: &Tensor) -> Result<Vec<Key>> {
        ensure!(keys.dtype() == self.key_dtype, "the table's keys are {}, not {}", self.key_dtype, keys.dtype());
        Ok(match keys.strings() {
            Ok(strings) => strings.iter().cloned().map(Key::String).collect(),
            Err(_) => keys.integers()?.iter().copied().map(Key::Integer).collect(),
        })
    }

    /// The value at `position` of a tensor that holds one for each key.
    fn value_at(&self, values: &Tensor, position: usize) -> Result<Tensor> {
        ensure!(
            values.dtype() == self.value_dtype,
            "the table's values are {}, not {}",
            self.value_dtype,
            values.dtype()
        );
        values.flat_slice(position * alloc::element_count(&self.value_shape)?, &self.value_shape)
    }

    fn pairs(&self, keys: &Tensor, values: &Tensor) -> Result<Vec<(Key, Tensor)>> {
        let expected = [keys.shape(), &self.value_shape].concat();
        ensure!(values.shape() == expected, "the values must have the shape {expected:?}, not {:?}", values.shape());
        self.keys(keys)?.into_iter().enumerate().map(|(index, key)| Ok((key, self.value_at(values, index)?))).collect()
    }

    /// Replaces the contents. A fixed table that is already filled stays as it is.
    pub fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        if self.fixed && self.is_initialized() {
            return Ok(());
        }
        let mut entries = BTreeMap::new();
        for (index, (key, value)) in self.pairs(keys, values)?.into_iter().enumerate() {
            let conflicts = entries.insert(key, value.clone()).is_some_and(|earlier| earlier != value);
            ensure!(!(self.fixed && conflicts), "key {index} occurs earlier with another value");
        }
        *lock(&self.entries) = Some(entries);
        Ok(())
    }

    pub fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        ensure!(!self.fixed, "the table cannot be changed");
        alloc::check(self.count() + keys.len(), size_of::<(Key, Tensor)>())?;
        let pairs = self.pairs(keys, values)?;
        lock(&self.entries).get_or_insert_default().extend(pairs);
        Ok(())
    }

    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        ensure!(!self.fixed, "the table cannot be changed");
        for key in self.keys(keys)? {
            lock(&self.entries).get_or_insert_default().remove(&key);
        }
        Ok(())
    }

    /// The value under each key. `default` is one value, or one for each key.
    pub fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        let shape = [keys.shape(), &self.value_shape].concat();
        let one_default = default.len() == alloc::element_count(&self.value_shape)?;
        ensure!(one_default || default.shape() == shape, "the default value has the shape {:?}", default.shape());
        let entries = lock(&self.entries);
        let Some(entries) = &*entries else { bail!("the table is not initialized") };
        let found = self.keys(keys)?.into_iter().enumerate().map(|(index, key)| match entries.get(&key) {
            Some(value) => Ok(value.clone()),
            None => self.value_at(default, if one_default { 0 } else { index }),
        });
        join(self.value_dtype, &shape, &found.collect::<Result<Vec<_>>>()?)
    }

    /// All keys in ascending order, and their values.
    pub fn export(&self) -> Result<[Tensor; 2]> {
        let entries = lock(&self.entries).clone().unwrap_or_default();
        let to_tensor = |key: &Key| match key {
            Key::Integer(value) => Tensor::scalar(*value).cast(self.key_dtype),
            Key::String(bytes) => Ok(Tensor::scalar_string(bytes.clone())),
        };
        let keys = join(self.key_dtype, &[entries.len()], &entries.keys().map(to_tensor).collect::<Result<Vec<_>>>()?)?;
        let shape = [keys.shape(), &self.value_shape].concat();
        Ok([keys, join(self.value_dtype, &shape, &entries.into_values().collect::<Vec<_>>())?])
    }
}

/// The elements of `parts` in a row, under `shape`. With no parts the result is empty, and of type `dtype`.
pub fn join(dtype: DType, shape: &[usize], parts: &[Tensor]) -> Result<Tensor> {
    let empty = Tensor::zeros(dtype, &[0])?;
    Tensor::rearrange(&parts.iter().chain([&empty]).collect::<Vec<_>>(), shape, &Join)
}

impl Object for Table {
    fn describe(&self) -> String {
        format!("table of {} entries, {} to {}", self.count(), self.key_dtype, self.value_dtype)
    }
}
