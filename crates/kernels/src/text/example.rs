//! A batch of `tf.Example` or `tf.SequenceExample` messages, read feature by feature into tensors.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;

use super::quoted;
use crate::array::{self, Ragged, splits_of_lengths};
use tensorscope_core::job::Job;
use tensorscope_core::protobuf::example;
use tensorscope_core::protobuf::messages::{Example, Feature, Features, SequenceExample};
use tensorscope_core::tensor::{DType, Shape, Tensor, alloc};

/// A feature's values; `None` if it holds no list.
type Values = Option<Tensor>;

/// One message. Of two entries with one key, the last counts.
#[derive(Default)]
struct Record {
    features: FxHashMap<Bytes, Values>,
    lists: FxHashMap<Bytes, Vec<Values>>,
    /// In a sequence's context, a feature that holds no list has no values. In an Example it is missing.
    is_sequence: bool,
}

pub struct Batch(Vec<Record>);

fn features(features: Option<Features>) -> Result<FxHashMap<Bytes, Values>> {
    let entries = features.unwrap_or_default().feature.into_iter();
    entries.map(|entry| Ok((entry.key, example::values(entry.value.unwrap_or_default())?))).collect()
}

impl Batch {
    pub fn of_examples(serialized: &Tensor) -> Result<Batch> {
        Batch::decode(serialized, "tf.Example", |bytes| {
            Ok(Record { features: features(Example::decode(bytes)?.features)?, ..Record::default() })
        })
    }

    /// The context takes the place of an Example's features.
    pub fn of_sequences(serialized: &Tensor) -> Result<Batch> {
        Batch::decode(serialized, "tf.SequenceExample", |bytes| {
            let message = SequenceExample::decode(bytes)?;
            let steps = |steps: Vec<Feature>| steps.into_iter().map(example::values).collect::<Result<_>>();
            let lists = message.feature_lists.unwrap_or_default().feature_list.into_iter();
            let lists = lists.map(|entry| Ok((entry.key, steps(entry.value.unwrap_or_default().feature)?)));
            Ok(Record { features: features(message.context)?, lists: lists.collect::<Result<_>>()?, is_sequence: true })
        })
    }

    fn decode(serialized: &Tensor, what: &str, decode: fn(Bytes) -> Result<Record>) -> Result<Batch> {
        ensure!(serialized.rank() <= 1, "expected one {what} or a list of them, got {}", serialized.summary());
        alloc::check(serialized.memory_size(), size_of::<i64>())?;
        let job = Job::current();
        let mut records = Vec::new();
        for (index, bytes) in serialized.strings()?.iter().enumerate() {
            job.check()?;
            records.push(decode(bytes.clone()).with_context(|| format!("input {index} is not a serialized {what}"))?);
        }
        Ok(Batch(records))
    }

    pub fn holds_sequences(&self) -> bool {
        self.0.iter().any(|record| record.is_sequence)
    }

    fn column(&self, key: &[u8]) -> impl Iterator<Item = Option<&Tensor>> {
        self.0.iter().map(move |record| record.features.get(key)?.as_ref())
    }

    /// A row of any length for each example.
    pub fn ragged(&self, key: &[u8], dtype: DType) -> Result<Ragged> {
        rows(self.column(key), dtype).with_context(|| format!("the feature {}", quoted(key)))
    }

    /// A tensor of `shape` for each example, or `default` where the feature is missing; an empty default requires
    /// it. If the first size is open, rows are padded with `default` to the longest.
    pub fn dense(&self, key: &[u8], shape: &Shape, default: &Tensor) -> Result<Tensor> {
        let dims = shape.dims().with_context(|| format!("the feature {} has no known rank", quoted(key)))?;
        let outcome = match (shape.to_fixed(), Shape::ranked(dims.iter().skip(1).copied()).to_fixed()) {
            (Some(shape), _) => self.fixed(key, &shape, default),
            (None, Some(block)) => self.padded(key, &block, default),
            (None, None) => Err(anyhow::anyhow!("only the first size of its shape [{shape}] may be open")),
        };
        outcome.with_context(|| format!("the feature {}", quoted(key)))
    }

    fn fixed(&self, key: &[u8], shape: &[usize], default: &Tensor) -> Result<Tensor> {
        ensure!(
            default.is_empty() || default.shape() == shape,
            "its default is {}, not of the shape {shape:?}",
            default.summary()
        );
        let count = alloc::element_count(shape)?;
        let flat_default = default.reshaped(&[default.len()])?;
        let mut filled = Vec::new();
        for (index, values) in self.column(key).enumerate() {
            let record = &self.0[index];
            let has_no_list = record.is_sequence && values.is_none() && record.features.contains_key(key);
            ensure!(!has_no_list, "example {index} has it, but without a list of values");
            ensure!(values.is_some() || !default.is_empty(), "it is required, but example {index} lacks it");
            let values = values.unwrap_or(&flat_default);
            ensure!(
                values.len() == count,
                "example {index} has {} values, but the shape {shape:?} takes {count}",
                values.len()
            );
            filled.push(Some(values));
        }
        rows(filled.into_iter(), default.dtype())?.values.reshaped(&[&[self.0.len()], shape].concat())
    }

    fn padded(&self, key: &[u8], block: &[usize], default: &Tensor) -> Result<Tensor> {
        ensure!(default.len() == 1, "its padding must be one value, not {}", default.summary());
        let rows = rows(self.column(key), default.dtype())?;
        let count = alloc::element_count(block)?;
        for (index, length) in lengths(&rows.splits[0]).enumerate() {
            ensure!(
                length.is_multiple_of(count),
                "example {index} has {length} values, which is no multiple of {count}"
            );
        }
        let longest = lengths(&rows.splits[0]).max().unwrap_or(0);
        let dense = rows.to_dense(&[self.0.len(), longest], &default.reshaped(&[])?)?;
        dense.reshaped(&[&[self.0.len(), longest / count.max(1)], block].concat())
    }

    /// For each example a list of steps, each a row of any length. A missing list has no steps.
    pub fn ragged_list(&self, key: &[u8], dtype: DType) -> Result<Ragged> {
        let lists = || self.0.iter().map(|record| record.lists.get(key).map_or(&[][..], Vec::as_slice));
        let steps = rows(lists().flatten().map(Option::as_ref), dtype);
        let mut ragged = steps.with_context(|| format!("the feature list {}", quoted(key)))?;
        ragged.splits.insert(0, splits_of_lengths(lists().map(<[_]>::len)));
        Ok(ragged)
    }

    /// A tensor of `shape` for each step, padded with zeros to the longest list; and the number of steps in each.
    pub fn dense_list(&self, key: &[u8], dtype: DType, shape: &[usize], optional: bool) -> Result<[Tensor; 2]> {
        if !optional && let Some(index) = self.0.iter().position(|record| !record.lists.contains_key(key)) {
            bail!("the feature list {} is required, but example {index} lacks it", quoted(key));
        }
        let lists = self.ragged_list(key, dtype)?;
        let count = alloc::element_count(shape)?;
        if let Some(length) = lengths(&lists.splits[1]).find(|&length| length != count) {
            bail!(
                "a step of the feature list {} has {length} values, but the shape {shape:?} takes {count}",
                quoted(key)
            );
        }
        let steps: Vec<usize> = lengths(&lists.splits[0]).collect();
        let outer = [steps.len(), steps.iter().copied().max().unwrap_or(0)];
        let dense = lists.to_dense(&[outer[0], outer[1], count], &Tensor::zeros(dtype, &[])?)?;
        Ok([dense.reshaped(&[&outer, shape].concat())?, array::index_tensor(&steps, &outer[..1], DType::I64)?])
    }
}

fn lengths(splits: &[usize]) -> impl Iterator<Item = usize> {
    splits.windows(2).map(|ends| ends[1] - ends[0])
}

/// The lists as rows, a missing one empty.
fn rows<'a>(lists: impl Iterator<Item = Option<&'a Tensor>>, dtype: DType) -> Result<Ragged> {
    let empty = Tensor::zeros(dtype, &[0])?;
    let mut lists: Vec<&Tensor> = lists.map(|list| list.map_or(&empty, |list| list)).collect();
    if let Some(other) = lists.iter().find(|list| list.dtype() != dtype) {
        bail!("it holds {} values, not {dtype}", other.dtype());
    }
    let splits = splits_of_lengths(lists.iter().map(|list| list.len()));
    // This gives the result its type even without any list.
    lists.push(&empty);
    Ragged::new(vec![splits], &array::concat(&lists, 0)?)
}
