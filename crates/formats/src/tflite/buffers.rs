//! Where a constant's bytes are: in the flatbuffer, after it, or in another file.

use std::cell::RefCell;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::payload;
use crate::flatbuffer::{Read, Table, Tables};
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
const GROUP_NAME: usize = 0;

pub struct Buffers<'a> {
    root: Table<'a>,
    stored: Read<Tables<'a>>,
    /// The index of each external buffer's group, by the buffer's id.
    groups: FxHashMap<u32, u32>,
    constants: RefCell<FxHashMap<ConstantKey, Constant>>,
}

/// The address and the length of a constant's bytes, with its type and shape.
type ConstantKey = (usize, usize, DType, Dims);

impl<'a> Buffers<'a> {
    pub fn new(root: Table<'a>) -> Buffers<'a> {
        // The groups only put a name into a message, so damage to them loses nothing.
        let external = root.tables(EXTERNAL_BUFFERS).into_iter().flat_map(Tables::iter).flatten();
        let groups =
            external.filter_map(|buffer| buffer.number(EXTERNAL_ID).ok().zip(buffer.number(EXTERNAL_GROUP).ok()));
        Buffers { root, stored: root.tables(BUFFERS), groups: groups.collect(), constants: RefCell::default() }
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

    /// Where the external buffer `id` lies, to end a sentence.
    pub fn external_place(&self, id: u32) -> String {
        let name = |&group: &u32| self.root.tables(EXTERNAL_GROUPS)?.get(group as usize)?.string(GROUP_NAME);
        match self.groups.get(&id).map(name) {
            Some(Ok(name)) if !name.is_empty() => format!("the external file {name:?}, which is not read"),
            _ => "an external file, which is not read".into(),
        }
    }
}
