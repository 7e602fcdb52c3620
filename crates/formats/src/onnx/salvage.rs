//! Decoding a message of which a part may be damaged or cut off.

use bytes::{Buf, Bytes};
use prost::Message;
use tensorscope_core::protobuf::wire::{self, DELIMITED, Fields};

use crate::damage::Damage;

/// The fields that can be read, and the first damage. A field that is cut off keeps the bytes that it has.
pub fn decode<M: Message + Default>(bytes: &Bytes) -> (M, Option<Damage>) {
    if let Ok(whole) = M::decode(bytes.clone()) {
        return (whole, None);
    }
    let mut message = M::default();
    let mut damage = None;
    let mut fields = Fields::new(bytes);
    let mut start = 0;
    while let Some(field) = fields.next() {
        let end = bytes.len() - fields.rest.len();
        if field.cut {
            damage.get_or_insert_with(|| Damage::new(start, format!("its field {} is cut off", field.number)));
            let mut header = Vec::new();
            wire::put_tag(&mut header, field.number, DELIMITED);
            wire::put_varint(&mut header, field.payload.len() as u64);
            // What is left of the field may be of no use, which is reported already.
            _ = message.merge(Buf::chain(&header[..], bytes.slice_ref(field.payload)));
        } else if message.merge(bytes.slice(start..end)).is_err() {
            damage.get_or_insert_with(|| Damage::new(start, format!("its field {} is damaged", field.number)));
        }
        start = end;
    }
    (message, damage.or_else(|| Some(Damage::new(start, "it holds bytes that are no field"))))
}
