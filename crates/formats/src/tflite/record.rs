//! A flatbuffer's tables as a tree that can be changed and written again, guided by `proto/tflite.schema`.

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::schema::{self, Slot};
use crate::flatbuffer::Table;

/// The interpreter reads weights in place, with vector instructions.
pub const WEIGHT_ALIGNMENT: usize = 16;

/// A table, by the names of its fields.
#[derive(Clone)]
pub struct Record {
    kind: &'static str,
    fields: FxHashMap<&'static str, Item>,
}

#[derive(Clone)]
pub enum Item {
    /// An integer, or the bits of a float.
    Number(i64),
    /// A string, or the bytes of a vector of numbers.
    Vector(Bytes),
    Record(Record),
    Records(Vec<Record>),
    Union(u8, Record),
}

impl Item {
    pub fn vector<T: Pod>(numbers: &[T]) -> Item {
        Item::Vector(Bytes::copy_from_slice(bytemuck::cast_slice(numbers)))
    }

    pub fn text(text: &str) -> Item {
        Item::vector(text.as_bytes())
    }
}

impl Record {
    pub fn new<const N: usize>(kind: &'static str, fields: [(&'static str, Item); N]) -> Record {
        Record { kind, fields: fields.into_iter().collect() }
    }

    /// Recurses only as deep as the schema, which has no cycle.
    pub fn read(table: Table, kind: &'static str) -> Result<Record> {
        let mut record = Record::new(kind, []);
        let mut end = 0;
        for slot in schema::slots(kind) {
            end = slot.number + 1;
            if slot.name != "_"
                && let Some(item) = read_field(table, &slot)?
            {
                record.set(slot.name, item);
            }
        }
        ensure!(!table.stores_from(end), "byte {}: the table has fields newer than this program", table.position);
        Ok(record)
    }

    pub fn set(&mut self, name: &'static str, item: Item) {
        self.fields.insert(name, item);
    }

    pub fn remove(&mut self, name: &str) {
        self.fields.remove(name);
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        match self.fields.get(name)? {
            Item::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// Empty if absent.
    pub fn bytes(&self, name: &str) -> Bytes {
        match self.fields.get(name) {
            Some(Item::Vector(bytes)) => bytes.clone(),
            _ => Bytes::new(),
        }
    }

    pub fn indices(&self, name: &str) -> Vec<i32> {
        bytemuck::pod_collect_to_vec(&self.bytes(name))
    }

    /// A table, or a union's member.
    pub fn inner(&mut self, name: &str) -> Option<&mut Record> {
        match self.fields.get_mut(name)? {
            Item::Record(record) | Item::Union(_, record) => Some(record),
            _ => None,
        }
    }

    /// Takes a list of tables out. Empty if absent.
    pub fn take(&mut self, name: &str) -> Vec<Record> {
        match self.fields.remove(name) {
            Some(Item::Records(records)) => records,
            _ => Vec::new(),
        }
    }

    /// Replaces each index of the schema's type `list`, at any depth. A negative one stands for none, and stays.
    pub fn renumber(&mut self, list: &str, new_index: &mut dyn FnMut(usize) -> usize) {
        for slot in schema::slots(self.kind) {
            match self.fields.get_mut(slot.name) {
                Some(Item::Number(index @ 0..)) if slot.ty == list => *index = new_index(*index as usize) as i64,
                Some(Item::Vector(bytes)) if slot.item_type() == Some(list) => {
                    let mut indices: Vec<i32> = bytemuck::pod_collect_to_vec(bytes);
                    for index in indices.iter_mut().filter(|index| **index >= 0) {
                        *index = new_index(*index as usize) as i32;
                    }
                    *bytes = Bytes::copy_from_slice(bytemuck::cast_slice(&indices));
                }
                Some(Item::Record(record) | Item::Union(_, record)) => record.renumber(list, new_index),
                Some(Item::Records(records)) => records.iter_mut().for_each(|record| record.renumber(list, new_index)),
                _ => {}
            }
        }
    }

    /// A flatbuffer with this table as its root.
    pub fn to_file(&self, identifier: &[u8]) -> Vec<u8> {
        let mut file = [&[0; 4], identifier].concat();
        let root = self.write(&mut file);
        link(&mut file, 0, root);
        file
    }

    /// Appends the vtable, the table and then all that it refers to. Gives the table's position.
    fn write(&self, file: &mut Vec<u8>) -> usize {
        let mut cells = Vec::new();
        for slot in schema::slots(self.kind) {
            let Some(item) = self.fields.get(slot.name) else { continue };
            match *item {
                Item::Number(number) => cells.push(Cell::number(slot.number, slot.size(), number)),
                Item::Union(member, _) => {
                    cells.push(Cell::number(slot.number - 1, 1, member.into()));
                    cells.push(Cell::offset(slot, item));
                }
                _ => cells.push(Cell::offset(slot, item)),
            }
        }
        // With the widest first, every cell is aligned.
        cells.sort_by_key(|cell| std::cmp::Reverse(cell.size));
        let mut vtable = vec![0u16; cells.iter().map(|cell| cell.slot + 3).max().unwrap_or(2)];
        let mut size = 4;
        for cell in &cells {
            vtable[cell.slot + 2] = size as u16;
            size += cell.size;
        }
        vtable[0] = 2 * vtable.len() as u16;
        vtable[1] = size as u16;

        align(file, 2, 0);
        let vtable_position = file.len();
        file.extend(bytemuck::cast_slice::<u16, u8>(&vtable));
        align(file, 8, 4);
        let position = file.len();
        file.extend(((position - vtable_position) as i32).to_le_bytes());
        for cell in &cells {
            file.extend(&cell.number.to_le_bytes()[..cell.size]);
        }
        for cell in &cells {
            if let Some((slot, item)) = &cell.target {
                let target = write_item(file, slot, item);
                link(file, position + usize::from(vtable[cell.slot + 2]), target);
            }
        }
        position
    }
}

fn read_field(table: Table, slot: &Slot) -> Result<Option<Item>> {
    let Some(at) = table.field(slot.number) else {
        // An index that is left out is 0, and has to be renumbered like any other.
        return Ok(slot.default.filter(|_| slot.is_index()).map(Item::Number));
    };
    let buffer = table.buffer;
    if schema::number_size(slot.ty).is_some() {
        let mut bytes = [0; 8];
        bytes[..slot.size()].copy_from_slice(&buffer.slice(at as u64, slot.size() as u64)?);
        let number = i64::from_le_bytes(bytes);
        return Ok(Some(Item::Number(if slot.is_index() { (number as i32).into() } else { number })));
    }
    let target = buffer.follow(at)?;
    if let Some(size) = slot.item_size() {
        let range = buffer.vector(target, size)?;
        buffer.charge(target, range.len())?;
        return Ok(Some(Item::Vector(buffer.bytes().slice(range))));
    }
    if let Some(kind) = slot.item_type() {
        let records = table.tables(slot.number)?.iter().map(|table| Record::read(table?, kind));
        return Ok(Some(Item::Records(records.collect::<Result<_>>()?)));
    }
    let inner = buffer.table(target)?;
    if !slot.is_union {
        return Ok(Some(Item::Record(Record::read(inner, slot.ty)?)));
    }
    // The schema leaves out the members that have no fields.
    let member = table.number::<u8>(slot.number - 1)?;
    let kind = schema::member(slot.ty, member.into()).unwrap_or_default();
    Ok(Some(Item::Union(member, Record::read(inner, kind).context(slot.name)?)))
}

/// A field as it lies in its table.
struct Cell<'a> {
    slot: usize,
    size: usize,
    number: i64,
    target: Option<(Slot, &'a Item)>,
}

impl<'a> Cell<'a> {
    fn number(slot: usize, size: usize, number: i64) -> Cell<'a> {
        Cell { slot, size, number, target: None }
    }

    fn offset(slot: Slot, item: &'a Item) -> Cell<'a> {
        Cell { slot: slot.number, size: 4, number: 0, target: Some((slot, item)) }
    }
}

fn write_item(file: &mut Vec<u8>, slot: &Slot, item: &Item) -> usize {
    match item {
        Item::Number(_) => unreachable!("a number lies inside its table"),
        Item::Record(record) | Item::Union(_, record) => record.write(file),
        Item::Vector(bytes) => {
            let size = slot.item_size().unwrap_or(1);
            let alignment = if slot.ty == "bytes" { WEIGHT_ALIGNMENT } else { size.max(4) };
            let start = begin_vector(file, bytes.len() / size, alignment);
            file.extend_from_slice(bytes);
            // A string must end so, and it harms no other vector.
            file.push(0);
            start
        }
        Item::Records(records) => {
            let start = begin_vector(file, records.len(), 4);
            file.resize(file.len() + 4 * records.len(), 0);
            for (index, record) in records.iter().enumerate() {
                let target = record.write(file);
                link(file, start + 4 + 4 * index, target);
            }
            start
        }
    }
}

/// Writes a vector's count, so that its items will be aligned.
fn begin_vector(file: &mut Vec<u8>, count: usize, alignment: usize) -> usize {
    align(file, alignment, 4);
    file.extend((count as u32).to_le_bytes());
    file.len() - 4
}

/// Pads until the place `ahead` bytes further on is aligned.
fn align(file: &mut Vec<u8>, alignment: usize, ahead: usize) {
    file.resize((file.len() + ahead).next_multiple_of(alignment) - ahead, 0);
}

fn link(file: &mut [u8], at: usize, target: usize) {
    file[at..at + 4].copy_from_slice(&((target - at) as u32).to_le_bytes());
}
