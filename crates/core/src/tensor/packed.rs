//! Integers of 2 or 4 bits, as a file stores them. Unpacked, a language model's weights may not fit in memory.

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::{DType, alloc};

/// Elements fill each byte from its low end.
pub(super) struct Packed {
    dtype: DType,
    count: usize,
    bytes: Bytes,
    unpacked: OnceLock<Bytes>,
}

impl Packed {
    pub fn new(dtype: DType, count: usize, bytes: Bytes) -> Result<Packed> {
        ensure!(dtype.is_integer() && dtype.bits() < 8, "{dtype} elements cannot be packed");
        let size = count.div_ceil(8 / dtype.bits());
        ensure!(size == bytes.len(), "{count} elements of {dtype} take {size} bytes, but there are {}", bytes.len());
        Ok(Packed { dtype, count, bytes, unpacked: OnceLock::new() })
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// All elements, one to a byte. They are kept.
    pub fn unpacked(&self) -> Result<&Bytes> {
        if let Some(kept) = self.unpacked.get() {
            return Ok(kept);
        }
        let all = self.unpack(0..self.count)?;
        Ok(self.unpacked.get_or_init(|| all))
    }

    /// Some elements, one to a byte.
    pub fn unpack(&self, range: Range<usize>) -> Result<Bytes> {
        if let Some(kept) = self.unpacked.get() {
            return Ok(kept.slice(range));
        }
        let bits = self.dtype.bits();
        let is_signed = self.dtype.is_signed_integer();
        let elements = range.map(|index| {
            let at_top = self.bytes[index * bits / 8] << (8 - bits - index * bits % 8);
            if is_signed { (at_top as i8 >> (8 - bits)) as u8 } else { at_top >> (8 - bits) }
        });
        Ok(alloc::collect(elements)?.into())
    }
}

#[cfg(test)]
mod tests {
    use crate::tensor::{DType, Tensor};

    #[test]
    fn a_packed_tensor_reads_like_a_plain_one() {
        let packed = Tensor::from_packed(DType::I4, &[3], vec![0x8f, 0x07].into()).unwrap();
        let plain = Tensor::vector(vec![-1i8, -8, 7]).cast(DType::I4).unwrap();
        assert_eq!(packed.flat_slice(1, &[2]).unwrap(), plain.flat_slice(1, &[2]).unwrap());
        assert_eq!(*packed.values::<f32>().unwrap(), [-1.0, -8.0, 7.0]);
        assert_eq!(packed, plain);
        assert_eq!(packed.memory_size(), 2);
        assert!(Tensor::from_packed(DType::I2, &[5], vec![0].into()).is_err());
    }
}
