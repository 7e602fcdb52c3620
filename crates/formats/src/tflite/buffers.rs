//! Where a constant's bytes are: in the flatbuffer, after it, or in another file.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::payload;
use crate::Container;
use crate::damage::Read;
use crate::flatbuffer::{Buffer, Table, Tables};
use tensorscope_core::tensor::{Constant, DType, Dims};

// The slots of a `Model`.
const BUFFERS: usize = 4;
const EXTERNAL_GROUPS: usize = 8;
const EXTERNAL_BUFFERS: usize = 9;

// The slots of a `Buffer`.
const DATA: usize = 0;
const OFFSET: usize = 1;
const SIZE: usize = 2;

// The slots of an `ExternalBuffer`, and of its group.
const EXTERNAL_ID: usize = 0;
const EXTERNAL_GROUP: usize = 1;
const EXTERNAL_OFFSET: usize = 2;
const EXTERNAL_LENGTH: usize = 3;
const EXTERNAL_PACKING: usize = 4;
const GROUP_NAME: usize = 0;

pub struct Buffers<'a> {
    root: Table<'a>,
    stored: Read<Tables<'a>>,
    /// By id.
    external: FxHashMap<u32, Table<'a>>,
    container: &'a Container,
    /// The addresses of the files that have been lent.
    external_files: RefCell<FxHashSet<usize>>,
    constants: RefCell<FxHashMap<ConstantKey, Constant>>,
}

/// The address and the length of a constant's bytes, with its type and shape.
type ConstantKey = (usize, usize, DType, Dims);

impl<'a> Buffers<'a> {
    pub fn new(root: Table<'a>, container: &'a Container) -> Buffers<'a> {
        // Damage to an entry is reported by the tensor that does not find it.
        let entries = root.tables(EXTERNAL_BUFFERS).into_iter().flat_map(Tables::iter).flatten();
        let external = entries.filter_map(|entry| Some((entry.number(EXTERNAL_ID).ok()?, entry))).collect();
        Buffers {
            root,
            stored: root.tables(BUFFERS),
            external,
            container,
            external_files: RefCell::default(),
            constants: RefCell::default(),
        }
    }

    /// The dense constant that `bytes` hold. The subgraphs of several signatures share their weights, which are then
    /// decoded and counted once.
    pub fn constant(&self, bytes: Bytes, dtype: DType, shape: &[usize]) -> Constant {
        let dims = Dims::from_slice(shape);
        let key = (bytes.as_ptr().addr(), bytes.len(), dtype, dims.clone());
        let mut constants = self.constants.borrow_mut();
        let constant = constants.entry(key).or_insert_with(|| {
            Constant::lazy_at(&bytes.clone(), dtype, shape, move || payload::dense(dtype, &dims, &bytes))
        });
        constant.clone()
    }

    /// The bytes of a buffer, which lie after the flatbuffer in a file too large for 32-bit offsets.
    pub fn bytes(&self, index: u32) -> Read<Bytes> {
        let stored = self.stored.clone()?;
        if index == 0 && stored.count == 0 {
            return Ok(Bytes::new());
        }
        let buffer = stored.get(index as usize)?;
        match buffer.number::<u64>(OFFSET)? {
            // A writer puts 1 where it has yet to fill in the offset.
            0 | 1 => buffer.bytes(DATA),
            offset => buffer.buffer.slice(offset, buffer.number(SIZE)?),
        }
    }

    /// The bytes of the external buffer `id`. Its group's name is that of a file.
    pub fn external(&self, id: u32) -> Result<Bytes> {
        let entry = self.external.get(&id).with_context(|| format!("the model lists no external buffer {id}"))?;
        let group = self.root.tables(EXTERNAL_GROUPS)?.get(entry.number::<u32>(EXTERNAL_GROUP)? as usize)?;
        let name = group.string(GROUP_NAME)?;
        let packing = entry.string(EXTERNAL_PACKING)?;
        ensure!(matches!(packing.as_str(), "" | "unpacked"), "{name:?} has the packing {packing:?}, which is unknown");
        let offset = entry.number(EXTERNAL_OFFSET)?;
        let length = entry.number(EXTERNAL_LENGTH)?;
        let bytes = self.container.read_named(&name).and_then(|file| {
            // Scales are read at once, and those of another file may be many times the size of this one.
            if self.external_files.borrow_mut().insert(file.as_ptr().addr()) {
                self.root.buffer.allow_reading(file.len());
            }
            Ok(Buffer::new(file).slice(offset, length)?)
        });
        // As text, so that damage to the other file is not taken for damage to the model.
        bytes.map_err(|error| anyhow::anyhow!("the external file {name:?} cannot be read: {error:#}"))
    }
}
