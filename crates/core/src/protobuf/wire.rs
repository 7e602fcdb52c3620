//! The binary encoding, one field at a time, so that what precedes any damage can be kept.

pub const VARINT: u8 = 0;
pub const FIXED64: u8 = 1;
pub const DELIMITED: u8 = 2;
pub const FIXED32: u8 = 5;

/// Takes a variable-length integer off the front of `bytes`.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    // Nearly all tags and lengths take one byte or two.
    match **bytes {
        [low @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(low.into())
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            Some(u64::from(low & 0x7f) | u64::from(high) << 7)
        }
        _ => take_long_varint(bytes),
    }
}

#[inline(never)]
fn take_long_varint(bytes: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(bytes).ok()
}

/// Takes `count` bytes off the front of `bytes`.
pub fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(count).ok()?)
}

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
pub fn put_tag(out: &mut Vec<u8>, number: u32, wire_type: u8) {
    put_varint(out, u64::from(number) << 3 | u64::from(wire_type));
}

/// Starts a field whose length is not known yet. Gives the place that `end_delimited` needs.
#[inline(always)]
pub fn begin_delimited(out: &mut Vec<u8>, number: u32) -> usize {
    put_tag(out, number, DELIMITED);
    out.push(0);
    out.len()
}

#[inline(always)]
pub fn end_delimited(out: &mut Vec<u8>, body: usize) {
    match out.len() - body {
        length @ ..0x80 => out[body - 1] = length as u8,
        _ => insert_long_length(out, body),
    }
}

fn insert_long_length(out: &mut Vec<u8>, body: usize) {
    let end = out.len();
    let extra = prost::length_delimiter_len(end - body) - 1;
    out.resize(end + extra, 0);
    out.copy_within(body..end, body + extra);
    prost::encoding::encode_varint((end - body) as u64, &mut &mut out[body - 1..]);
}

#[derive(Clone, Copy)]
pub struct RawField<'a> {
    pub number: u32,
    pub wire_type: u8,
    /// The content of a delimited field, or the bytes of a number.
    pub payload: &'a [u8],
    /// The field claims more bytes than there are; `payload` holds those that are left.
    pub cut: bool,
}

/// The fields of one message. It stops at bytes that are no field, which `rest` then holds.
#[derive(Clone)]
pub struct Fields<'a> {
    pub rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn new(message: &'a [u8]) -> Fields<'a> {
        Fields { rest: message }
    }

    /// The contents of the delimited fields with this number.
    pub fn delimited(self, number: u32) -> impl Iterator<Item = &'a [u8]> {
        self.filter(move |field| field.number == number && field.wire_type == DELIMITED).map(|field| field.payload)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = RawField<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<RawField<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let mut rest = self.rest;
        let tag = u32::try_from(take_varint(&mut rest)?).ok().filter(|tag| tag >> 3 > 0)?;
        let wire_type = tag as u8 & 7;
        let length = match wire_type {
            VARINT => rest.iter().take(10).position(|&byte| byte < 0x80)? as u64 + 1,
            FIXED64 => 8,
            DELIMITED => take_varint(&mut rest)?,
            FIXED32 => 4,
            _ => return None,
        };
        let cut = length > rest.len() as u64;
        let (payload, rest) = rest.split_at(if cut { rest.len() } else { length as usize });
        self.rest = rest;
        Some(RawField { number: tag >> 3, wire_type, payload, cut })
    }
}
