//! The numbers, lists and sections that bytecode is made of.

use crate::damage::{Damage, Read};

/// The high bit of a section's id says that padding follows its length.
const IS_ALIGNED: u8 = 0x80;

/// A part of the file that is being read. It is copied to look ahead.
#[derive(Clone, Copy, Default)]
pub struct Input<'a> {
    /// The file up to the end of this part, so that a position is the file's own.
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Input<'a> {
    pub fn new(file: &'a [u8]) -> Input<'a> {
        Input { bytes: file, position: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    pub fn is_empty(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn damage(&self, cause: impl Into<String>) -> Damage {
        Damage::new(self.position, cause)
    }

    pub fn expect_end(&self) -> Read<()> {
        match self.rest().len() {
            0 => Ok(()),
            left => Err(self.damage(format!("{left} bytes are left over"))),
        }
    }

    /// Takes the next `length` bytes as a part of their own.
    pub fn part(&mut self, length: u64) -> Read<Input<'a>> {
        if length > self.rest().len() as u64 {
            return Err(
                self.damage(format!("{length} bytes are needed, but the data ends at byte {}", self.bytes.len()))
            );
        }
        let start = self.position;
        self.position += length as usize;
        Ok(Input { bytes: &self.bytes[..self.position], position: start })
    }

    pub fn byte(&mut self) -> Read<u8> {
        Ok(self.part(1)?.rest()[0])
    }

    /// The trailing zero bits of the first byte count the bytes that follow it.
    pub fn number(&mut self) -> Read<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros();
        let high = self.part(more.into())?.rest().iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte));
        Ok(if first == 0 { high } else { (high << 8 | u64::from(first)) >> (more + 1) })
    }

    /// A number whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Read<(u64, bool)> {
        self.number().map(|number| (number >> 1, number & 1 == 1))
    }

    /// In zigzag encoding.
    pub fn signed(&mut self) -> Read<i64> {
        let (magnitude, is_negative) = self.flagged()?;
        Ok(if is_negative { !magnitude as i64 } else { magnitude as i64 })
    }

    pub fn double(&mut self) -> Read<f64> {
        Ok(f64::from_bits(self.signed()? as u64))
    }

    /// The length of a list whose items take a byte each at least.
    pub fn count(&mut self) -> Read<usize> {
        let count = self.number()?;
        self.checked_count(count)
    }

    pub fn checked_count(&self, count: u64) -> Read<usize> {
        if count > self.rest().len() as u64 {
            return Err(self.damage(format!("a list claims {count} items, but {} bytes are left", self.rest().len())));
        }
        Ok(count as usize)
    }

    /// A count, and as many items.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    /// A length, and as many bytes.
    pub fn blob(&mut self) -> Read<Input<'a>> {
        let length = self.number()?;
        self.part(length)
    }

    /// An index into a table of `length` entries, each of which is a `what`.
    pub fn index(&mut self, length: usize, what: &str) -> Read<usize> {
        let index = self.number()?;
        self.checked_index(index, length, what)
    }

    pub fn checked_index(&self, index: u64, length: usize, what: &str) -> Read<usize> {
        if index >= length as u64 {
            return Err(self.damage(format!("there is no {what} {index}")));
        }
        Ok(index as usize)
    }

    /// Skips the padding up to the next multiple of `alignment`, counted from the start of the file.
    pub fn align(&mut self, alignment: u64) -> Read<()> {
        if !alignment.is_power_of_two() {
            return Err(self.damage(format!("the alignment {alignment} is no power of two")));
        }
        self.part((self.position as u64).wrapping_neg() % alignment).map(drop)
    }

    /// A section's id and content.
    pub fn section(&mut self) -> Read<(u8, Input<'a>)> {
        let id = self.byte()?;
        let length = self.number()?;
        if id & IS_ALIGNED != 0 {
            let alignment = self.number()?;
            self.align(alignment)?;
        }
        Ok((id & !IS_ALIGNED, self.part(length)?))
    }
}
