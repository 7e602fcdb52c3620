//! What is wrong with a binary file, and where.

use std::fmt;

/// The byte lies within the file, or just after its last.
#[derive(Clone, Debug)]
pub struct Damage {
    pub offset: usize,
    pub cause: String,
}

impl Damage {
    pub fn new(offset: usize, cause: impl Into<String>) -> Damage {
        Damage { offset, cause: cause.into() }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at byte {}, {}", self.offset, self.cause)
    }
}

impl std::error::Error for Damage {}

pub type Read<T> = Result<T, Damage>;
