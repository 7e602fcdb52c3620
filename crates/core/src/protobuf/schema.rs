//! The fields of each message in `proto/`, as tables that the build script writes.

/// Fields from this number on are never taken from text.
pub const FIRST_PRIVATE_FIELD: u32 = 1000;

pub struct Message {
    pub name: &'static str,
    pub fields: &'static [Field],
}

pub struct Field {
    pub name: &'static str,
    pub number: u32,
    pub kind: Kind,
    pub repeated: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Message(&'static Message),
    Bytes,
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Fixed32,
    Fixed64,
    Float,
    Double,
    DataType,
    /// Known, but skipped whatever it holds.
    Unread,
}

impl Message {
    pub fn named(name: &[u8]) -> Option<&'static Message> {
        MESSAGES.iter().copied().find(|message| message.name.as_bytes() == name)
    }

    pub fn is(&self, other: &Message) -> bool {
        std::ptr::eq(self, other)
    }

    #[inline]
    pub fn field_named(&self, name: &[u8]) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.name.as_bytes() == name && field.number < FIRST_PRIVATE_FIELD)
    }

    #[inline]
    pub fn field_numbered(&self, number: u32) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.number == number)
    }
}

include!(concat!(env!("OUT_DIR"), "/schema.rs"));
