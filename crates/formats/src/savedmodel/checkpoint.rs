//! A checkpoint bundle: an index of tensors, and the shards that hold their bytes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use prost::Message;
use rustc_hash::FxHashMap;

use super::slices::{self, Region};
use super::table::{self, masked};
use crate::Container;
use tensorscope_core::model::{Diagnostic, Model};
use tensorscope_core::protobuf::messages::{BundleEntryProto, BundleHeaderProto};
use tensorscope_core::protobuf::{tensor, wire};
use tensorscope_core::tensor::{Constant, DType, Tensor, alloc};

const MOST_SHARDS: i32 = 1 << 14;

#[derive(Default)]
pub struct Checkpoint {
    entries: FxHashMap<Vec<u8>, Bytes>,
    /// `None` for a shard that could not be read.
    shards: Vec<Option<Bytes>>,
    /// Why the header rules out reading any shard.
    refusal: Option<String>,
}

impl Checkpoint {
    /// Opens `PREFIX.index` and its shards, if there is such a file. Damage is reported to `model`.
    pub fn open(container: &Container, prefix: &Path, model: &mut Model) -> Option<Checkpoint> {
        if !container.contains(&with_ending(prefix, ".index")) {
            return None;
        }
        let mut problems = Vec::new();
        let checkpoint = Checkpoint::read(&mut |ending| container.read(&with_ending(prefix, ending)), &mut problems);
        let name = prefix.file_name().unwrap_or_default().to_string_lossy();
        for (ending, error) in problems {
            model.diagnostics.push(Diagnostic::error(format!("{name}{ending}: {error:#}")));
        }
        Some(checkpoint)
    }

    /// `load` gives the file with an ending; `problems` gets the endings of those that are damaged.
    pub fn read(
        load: &mut dyn FnMut(&str) -> Result<Bytes>,
        problems: &mut Vec<(String, anyhow::Error)>,
    ) -> Checkpoint {
        let mut entries = Vec::new();
        let outcome = load(".index").and_then(|index| table::read(&index, &mut entries));
        let entries: FxHashMap<_, _> = entries.into_iter().collect();
        let shard_count = shard_count(entries.get(&b""[..]));
        let count = *shard_count.as_ref().unwrap_or(&0);
        let refusal = shard_count.as_ref().err().map(|error| format!("the checkpoint cannot be read: {error}"));
        problems.extend(outcome.and(shard_count).err().map(|error| (".index".to_owned(), error)));
        let mut shards = Vec::new();
        for shard in 0..count {
            let ending = format!(".data-{shard:05}-of-{count:05}");
            match load(&ending) {
                Ok(bytes) => shards.push(Some(bytes)),
                Err(error) => {
                    problems.push((ending, error));
                    shards.push(None);
                }
            }
        }
        Checkpoint { entries, shards, refusal }
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.entries.contains_key(key)
    }

    fn entry(&self, key: &[u8]) -> Result<BundleEntryProto> {
        Ok(BundleEntryProto::decode(self.entries.get(key).context("the checkpoint does not hold it")?.clone())?)
    }

    /// The tensor under `key`, or the part of it that a restore operator's `slice` spells. Its bytes are read,
    /// and held against their checksum, when it is first loaded.
    pub fn tensor(&self, key: &[u8], slice: &[u8]) -> Result<Constant> {
        let entry = self.entry(key)?;
        if entry.slices.is_empty() && slice.is_empty() {
            return self.stored(&entry);
        }
        let (dtype, shape) = tensor::layout(entry.dtype, entry.shape.as_ref())?;
        let wanted = Region::parse(slice, &shape)?;
        let mut parts = Vec::new();
        for stored in &entry.slices {
            parts.push((Region::of(stored, &shape)?, self.stored(&self.entry(&slices::key(key, stored))?)?));
        }
        if parts.is_empty() {
            parts.push((Region::whole(&shape), self.stored(&entry)?));
        }
        Ok(slices::assemble(dtype, wanted, parts))
    }

    fn stored(&self, entry: &BundleEntryProto) -> Result<Constant> {
        let (dtype, shape) = tensor::layout(entry.dtype, entry.shape.as_ref())?;
        let shard = usize::try_from(entry.shard_id).ok().and_then(|shard| self.shards.get(shard)?.as_ref());
        let Some(shard) = shard else {
            let missing = format!("shard {} of the checkpoint is missing", entry.shard_id);
            return Ok(tensor::unreadable(dtype, &shape, self.refusal.clone().unwrap_or(missing)));
        };
        let mut rest = &shard[..];
        let bytes = wire::take(&mut rest, entry.offset as u64).and_then(|_| wire::take(&mut rest, entry.size as u64));
        let bytes =
            shard.slice_ref(bytes.with_context(|| format!("shard {} is cut off before its end", entry.shard_id))?);
        let checksum = entry.crc32c;
        Ok(Constant::lazy_at(&bytes.clone(), dtype, &shape.clone(), move || decode(dtype, &shape, &bytes, checksum)))
    }
}

/// A prefix such as `model.ckpt` has dots of its own, so the ending is no extension to replace.
fn with_ending(prefix: &Path, ending: &str) -> PathBuf {
    let mut name = prefix.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn verify(crc: u32, checksum: u32) -> Result<()> {
    ensure!(masked(crc) == checksum, "its bytes in the checkpoint are damaged: they fail their checksum");
    Ok(())
}

fn shard_count(header: Option<&Bytes>) -> Result<i32> {
    let header = BundleHeaderProto::decode(header.context("it has no header")?.clone())?;
    ensure!(header.endianness == 0, "it was written on a big-endian machine, which is not supported");
    let count = header.num_shards;
    ensure!((0..=MOST_SHARDS).contains(&count), "it claims {count} shards, and the limit is {MOST_SHARDS}");
    Ok(count)
}

fn decode(dtype: DType, shape: &[usize], bytes: &Bytes, checksum: u32) -> Result<Tensor> {
    match dtype {
        DType::Resource | DType::Variant => bail!("a saved {dtype} cannot be decoded"),
        DType::String => {
            // The lengths are stored as varints but summed as 32-bit numbers; a checksum of their own follows them.
            let mut rest = &bytes[..];
            let lengths = tensor::take_lengths(&mut rest, alloc::element_count(shape)?)?;
            let crc = lengths.iter().fold(0, |crc, &length| crc32c::crc32c_append(crc, &(length as u32).to_le_bytes()));
            verify(crc32c::crc32c_append(crc, rest), checksum)?;
            wire::take(&mut rest, 4).context("the strings are cut off")?;
            tensor::split_strings(shape, &lengths, bytes.slice_ref(rest))
        }
        _ => {
            verify(crc32c::crc32c(bytes), checksum)?;
            tensor::from_content(dtype, shape, bytes.clone())
        }
    }
}
