//! Bounds-checked access to a flatbuffer. Nothing is verified ahead, so damage costs only what it touches.

use std::cell::Cell;

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;

use crate::damage::{Damage, Read};

/// Offsets may share their targets, so a small file can describe a vast model. Reading stops after this many times
/// the file's size.
const MOST_REREADS: usize = 8;
/// What may be read on top of that, so that a tiny file is never stopped.
const FREE_READING: usize = 1 << 20;
/// What visiting one table counts as, in bytes.
const TABLE_COST: usize = 16;

const NO_TABLE: &str = "no table begins here";

pub struct Buffer {
    bytes: Bytes,
    allowance: Cell<usize>,
}

impl Buffer {
    pub fn new(bytes: Bytes) -> Buffer {
        let allowance = bytes.len().saturating_mul(MOST_REREADS).saturating_add(FREE_READING);
        Buffer { bytes, allowance: Cell::new(allowance) }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Raises the allowance for a file of `size` bytes that this one refers to.
    pub fn allow_reading(&self, size: usize) {
        self.allowance.set(self.allowance.get().saturating_add(size.saturating_mul(MOST_REREADS)));
    }

    /// Counts `size` bytes as read.
    pub fn charge(&self, at: usize, size: usize) -> Read<()> {
        self.allowance.set(self.allowance.get().saturating_sub(size));
        if self.is_exhausted() {
            return Err(self.damage(at, format!("the file refers to its own bytes over {MOST_REREADS} times")));
        }
        Ok(())
    }

    /// Damage at a position that the file claims, which may lie anywhere.
    fn damage(&self, at: usize, cause: String) -> Damage {
        Damage::new(at.min(self.bytes.len()), cause)
    }

    /// How many more bytes may be read.
    pub fn allowance(&self) -> usize {
        self.allowance.get()
    }

    pub fn is_exhausted(&self) -> bool {
        self.allowance.get() == 0
    }

    fn range(&self, start: usize, size: usize) -> Read<Range<usize>> {
        let length = self.bytes.len();
        match start.checked_add(size) {
            Some(end) if end <= length => Ok(start..end),
            _ if start > length => Err(self.damage(start, format!("the data ends, but byte {start} is needed"))),
            _ => Err(self.damage(start, format!("{size} bytes are needed, but the data ends at byte {length}"))),
        }
    }

    /// Shares a run of bytes without reading it.
    pub fn slice(&self, start: u64, size: u64) -> Read<Bytes> {
        let [start, size] = [start, size].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        Ok(self.bytes.slice(self.range(start, size)?))
    }

    pub fn number<T: Pod>(&self, at: usize) -> Read<T> {
        Ok(bytemuck::pod_read_unaligned(&self.bytes[self.range(at, size_of::<T>())?]))
    }

    /// Where the offset stored at `at` leads.
    pub fn follow(&self, at: usize) -> Read<usize> {
        let target = at.saturating_add(self.number::<u32>(at)? as usize);
        let length = self.bytes.len();
        if target == at {
            return Err(Damage::new(at, "an offset points to itself"));
        }
        if target >= length {
            return Err(Damage::new(
                at,
                format!("an offset points to byte {target}, but the data ends at byte {length}"),
            ));
        }
        Ok(target)
    }

    pub fn root(&self) -> Read<Table<'_>> {
        self.table(self.follow(0)?)
    }

    /// A table begins with the distance back to its vtable, which holds its own size, the table's, and the offset of
    /// each field, all in two bytes.
    pub fn table(&self, position: usize) -> Read<Table<'_>> {
        self.charge(position, TABLE_COST)?;
        let distance = self.number::<i32>(position)?;
        let Ok(vtable) = usize::try_from(position as i64 - i64::from(distance)) else {
            return Err(Damage::new(position, NO_TABLE));
        };
        let size = usize::from(self.number::<u16>(vtable)?);
        if size < 4 || size % 2 == 1 {
            return Err(Damage::new(position, NO_TABLE));
        }
        self.range(vtable, size)?;
        Ok(Table { buffer: self, position, vtable, slots: size / 2 - 2 })
    }

    /// The bytes of the items of the vector at `position`.
    pub fn vector(&self, position: usize, item_size: usize) -> Read<Range<usize>> {
        let count = self.number::<u32>(position)? as usize;
        self.range(position + 4, count.saturating_mul(item_size))
    }

    /// The string or byte vector at `position`, counted as read.
    pub fn text(&self, position: usize) -> Read<Bytes> {
        let range = self.vector(position, 1)?;
        self.charge(position, range.len())?;
        Ok(self.bytes.slice(range))
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub buffer: &'a Buffer,
    pub position: usize,
    vtable: usize,
    slots: usize,
}

impl<'a> Table<'a> {
    /// Where the field lies, if it is stored.
    pub fn field(&self, slot: usize) -> Option<usize> {
        if slot >= self.slots {
            return None;
        }
        let offset = self.buffer.number::<u16>(self.vtable + 4 + 2 * slot).ok()?;
        (offset != 0).then(|| self.position + usize::from(offset))
    }

    /// The end of the table's own fields, or of the file if the table claims more than is there.
    pub fn end(&self) -> usize {
        let size = self.buffer.number::<u16>(self.vtable + 2).unwrap_or(0);
        (self.position + usize::from(size)).min(self.buffer.bytes.len())
    }

    /// Whether any field from `slot` on is stored.
    pub fn stores_from(&self, slot: usize) -> bool {
        (slot..self.slots).any(|slot| self.field(slot).is_some())
    }

    /// A number whose default is zero.
    pub fn number<T: Pod>(&self, slot: usize) -> Read<T> {
        self.field(slot).map_or(Ok(T::zeroed()), |at| self.buffer.number(at))
    }

    pub fn flag(&self, slot: usize) -> Read<bool> {
        Ok(self.number::<u8>(slot)? != 0)
    }

    fn target(&self, slot: usize) -> Read<Option<usize>> {
        self.field(slot).map(|at| self.buffer.follow(at)).transpose()
    }

    fn items(&self, slot: usize, item_size: usize) -> Read<Range<usize>> {
        self.target(slot)?.map_or(Ok(0..0), |position| self.buffer.vector(position, item_size))
    }

    pub fn table(&self, slot: usize) -> Read<Option<Table<'a>>> {
        self.target(slot)?.map(|position| self.buffer.table(position)).transpose()
    }

    /// A byte vector, shared and untouched. Empty if absent.
    pub fn bytes(&self, slot: usize) -> Read<Bytes> {
        Ok(self.buffer.bytes.slice(self.items(slot, 1)?))
    }

    /// Empty if absent.
    pub fn string(&self, slot: usize) -> Read<String> {
        Ok(String::from_utf8_lossy(&self.numbers::<u8>(slot)?).into_owned())
    }

    /// Empty if absent.
    pub fn numbers<T: Pod>(&self, slot: usize) -> Read<Vec<T>> {
        let range = self.items(slot, size_of::<T>())?;
        self.buffer.charge(range.start, range.len())?;
        Ok(bytemuck::pod_collect_to_vec(&self.buffer.bytes[range]))
    }

    /// Empty if absent.
    pub fn tables(&self, slot: usize) -> Read<Tables<'a>> {
        let range = self.items(slot, 4)?;
        Ok(Tables { buffer: self.buffer, start: range.start, count: range.len() / 4 })
    }
}

/// A vector of tables, each of which may be damaged alone.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    buffer: &'a Buffer,
    start: usize,
    pub count: usize,
}

impl<'a> Tables<'a> {
    pub fn empty(buffer: &'a Buffer) -> Tables<'a> {
        Tables { buffer, start: 0, count: 0 }
    }

    pub fn get(&self, index: usize) -> Read<Table<'a>> {
        if index >= self.count {
            return Err(Damage::new(self.start, format!("a list of {} has no item {index}", self.count)));
        }
        let at = self.start + 4 * index;
        self.buffer.charge(at, 4)?;
        self.buffer.table(self.buffer.follow(at)?)
    }

    /// Ends early once the buffer's allowance is used up.
    pub fn iter(self) -> impl Iterator<Item = Read<Table<'a>>> {
        (0..self.count).take_while(move |_| !self.buffer.is_exhausted()).map(move |index| self.get(index))
    }
}
