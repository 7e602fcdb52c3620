//! Reads flexbuffers, the self-describing form of custom options. Options may be any bytes at all, so every step is
//! checked; the `flexbuffers` crate's reader panics on some of them.

use std::sync::Arc;

use bytes::Bytes;

use tensorscope_core::model::{Attr, Attrs};

const DEEPEST: usize = 32;
/// Values may be shared, so the work is limited by the size. Without sharing, a value takes a byte or more.
const STEPS_PER_BYTE: usize = 4;
const KEY_BYTES_PER_STEP: usize = 16;

// The kinds of value. Each range of indirect values or typed vectors follows the order `INT`, `UINT`, `FLOAT`, `KEY`.
const NULL: u8 = 0;
const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const KEY: u8 = 4;
const STRING: u8 = 5;
const INDIRECT_INT: u8 = 6;
const INDIRECT_FLOAT: u8 = 8;
const MAP: u8 = 9;
const VECTOR: u8 = 10;
const VECTOR_INT: u8 = 11;
const VECTOR_KEY: u8 = 14;
const VECTOR_STRING: u8 = 15;
/// From here come vectors of 2, 3 and 4 numbers, which store no length.
const VECTOR_INT2: u8 = 16;
const VECTOR_FLOAT4: u8 = 24;
const BLOB: u8 = 25;
const BOOL: u8 = 26;
const VECTOR_BOOL: u8 = 36;

/// The root value, or `None` if `bytes` are no flexbuffer.
pub fn decode(bytes: &Bytes) -> Option<Attr> {
    let &[.., packed_type, width] = &bytes[..] else { return None };
    let at = bytes.len().checked_sub(2 + usize::from(width))?;
    Reader { bytes, steps: bytes.len().saturating_mul(STEPS_PER_BYTE) }.value(at, width.into(), packed_type, 0)
}

struct Reader<'a> {
    bytes: &'a Bytes,
    steps: usize,
}

impl Reader<'_> {
    fn unsigned(&self, at: usize, width: usize) -> Option<u64> {
        if !matches!(width, 1 | 2 | 4 | 8) {
            return None;
        }
        let stored = self.bytes.get(at..at.checked_add(width)?)?;
        Some(stored.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn size(&self, at: usize, width: usize) -> Option<usize> {
        self.unsigned(at, width)?.try_into().ok()
    }

    fn follow(&self, at: usize, width: usize) -> Option<usize> {
        at.checked_sub(self.size(at, width)?)
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.checked_sub(steps)?;
        Some(())
    }

    /// `packed_type` holds the kind and, in its two low bits, the width of what an offset leads to.
    fn value(&mut self, at: usize, slot_width: usize, packed_type: u8, depth: usize) -> Option<Attr> {
        if depth >= DEEPEST {
            return None;
        }
        self.spend(1)?;
        let kind = packed_type >> 2;
        let width = 1 << (packed_type & 3);
        let inline = self.unsigned(at, slot_width)?;
        let unused_bits = 64 - 8 * slot_width;
        match kind {
            NULL => return Some(Attr::Unit),
            INT => return Some(Attr::Int((inline << unused_bits) as i64 >> unused_bits)),
            UINT => return Some(Attr::Int(inline as i64)),
            FLOAT if slot_width == 4 => return Some(Attr::Float(f32::from_bits(inline as u32))),
            FLOAT => return (slot_width == 8).then(|| Attr::Double(f64::from_bits(inline))),
            BOOL => return Some(Attr::Bool(inline != 0)),
            _ => {}
        }
        let start = self.follow(at, slot_width)?;
        let count = start.checked_sub(width).and_then(|at| self.size(at, width));
        match kind {
            KEY => {
                let length = memchr::memchr(0, self.bytes.get(start..)?)?;
                self.spend(length / KEY_BYTES_PER_STEP)?;
                Some(Attr::String(self.bytes.slice(start..start + length)))
            }
            STRING | BLOB => {
                let end = start.checked_add(count?).filter(|&end| end <= self.bytes.len())?;
                Some(Attr::String(self.bytes.slice(start..end)))
            }
            INDIRECT_INT..=INDIRECT_FLOAT => self.value(start, width, (kind - INDIRECT_INT + INT) << 2, depth + 1),
            MAP => self.map(start, width, count?, depth),
            _ => {
                let (count, item_kind) = match kind {
                    VECTOR => (count?, None),
                    VECTOR_INT..=VECTOR_KEY => (count?, Some(kind - VECTOR_INT + INT)),
                    VECTOR_BOOL => (count?, Some(BOOL)),
                    // The width of these strings' lengths is not stored, so they are read to their zero byte.
                    VECTOR_STRING => (count?, Some(KEY)),
                    VECTOR_INT2..=VECTOR_FLOAT4 => {
                        (usize::from(kind - VECTOR_INT2) / 3 + 2, Some((kind - VECTOR_INT2) % 3 + INT))
                    }
                    _ => return None,
                };
                Some(Attr::List(self.items(start, width, count, item_kind, depth)?.into()))
            }
        }
    }

    /// Without a common `kind`, a type for each item follows the items.
    fn items(&mut self, start: usize, width: usize, count: usize, kind: Option<u8>, depth: usize) -> Option<Vec<Attr>> {
        let end = start.checked_add(count.checked_mul(width)?).filter(|&end| end <= self.bytes.len())?;
        let mut items = Vec::new();
        for index in 0..count {
            let packed_type = match kind {
                Some(kind) => kind << 2,
                None => *self.bytes.get(end + index)?,
            };
            items.push(self.value(start + index * width, width, packed_type, depth + 1)?);
        }
        Some(items)
    }

    /// Before the values lie the offset of the keys, their width, and the count.
    fn map(&mut self, start: usize, width: usize, count: usize, depth: usize) -> Option<Attr> {
        let header = start.checked_sub(3 * width)?;
        let keys =
            self.items(self.follow(header, width)?, self.size(header + width, width)?, count, Some(KEY), depth)?;
        let values = self.items(start, width, count, None, depth)?;
        let entries = keys.iter().zip(values).map(|(key, value)| Some((key.as_str()?, value)));
        Some(Attr::Dict(Arc::new(entries.collect::<Option<Attrs>>()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let mut builder = flexbuffers::Builder::default();
        let mut map = builder.start_map();
        map.push("count", -300);
        map.push("exact", true);
        map.push("label", "cat");
        map.push("scale", 0.25f32);
        map.push("pair", &[1u8, 2][..]);
        map.push("sizes", &[1, -2, 3, 4, 70000][..]);
        map.start_map("inner").push("wide", 0.1f64);
        map.end_map();
        builder.take_buffer()
    }

    #[test]
    fn reads_what_the_reference_builder_writes() {
        let root = decode(&sample().into()).unwrap();
        let get = |key| root.as_dict().unwrap().get(key).unwrap();
        assert_eq!(get("count").as_int(), Some(-300));
        assert_eq!(get("exact").as_bool(), Some(true));
        assert_eq!(get("label").as_str(), Some("cat"));
        assert_eq!(get("scale").as_float(), Some(0.25));
        assert_eq!(get("pair").as_ints().unwrap(), [1, 2]);
        assert_eq!(get("sizes").as_ints().unwrap(), [1, -2, 3, 4, 70000]);
        assert_eq!(get("inner").as_dict().unwrap().get("wide").unwrap().as_float(), Some(0.1));
    }

    #[test]
    fn damage_is_refused_without_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let refused = (0..5000).filter(|_| {
            let mut bytes = sample();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            decode(&bytes.into()).is_none()
        });
        assert!(refused.count() > 500);
        // A vector whose one item is the vector itself.
        assert!(decode(&Bytes::from_static(&[1, 0, 40, 2, 40, 1])).is_none());
    }
}
