//! Elements as a file stores them, where they cannot be read as they lie: integers of 2 or 4 bits, and wider numbers
//! that are not aligned. With a copy of each, a language model's weights may not fit in memory.

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::{DType, Tensor, alloc};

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

    /// `bytes` must hold whole elements.
    pub fn unaligned(dtype: DType, bytes: Bytes) -> Packed {
        Packed { dtype, count: bytes.len() / dtype.size(), bytes, unpacked: OnceLock::new() }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// All elements, in their storage form. They are kept.
    pub fn unpacked(&self) -> Result<&Bytes> {
        if let Some(kept) = self.unpacked.get() {
            return Ok(kept);
        }
        let all = self.unpack(0..self.count)?;
        Ok(self.unpacked.get_or_init(|| all))
    }

    /// Some elements, in their storage form.
    pub fn unpack(&self, range: Range<usize>) -> Result<Bytes> {
        let size = self.dtype.size();
        if let Some(kept) = self.unpacked.get() {
            return Ok(kept.slice(range.start * size..range.end * size));
        }
        let bits = self.dtype.bits();
        if bits >= 8 {
            let bytes = self.bytes.slice(range.start * size..range.end * size);
            return Tensor::from_bytes(self.dtype, &[range.len()], bytes)?.bytes().cloned();
        }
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

    #[test]
    fn an_unaligned_tensor_reads_like_an_aligned_one() {
        let plain = Tensor::vector((0..1 << 16).map(|index| index as f32).collect());
        for shift in 0..4 {
            let file = bytes::Bytes::from([&[0; 3][..shift], plain.bytes().unwrap()].concat());
            let stored = Tensor::in_place(DType::F32, plain.shape(), file.slice(shift..)).unwrap();
            assert_eq!(stored.address(), file[shift..].as_ptr().addr());
            assert_eq!(*stored.flat_slice(7, &[2]).unwrap().values::<f32>().unwrap(), [7.0, 8.0]);
            assert_eq!(stored, plain);
            assert_eq!(*stored.flat_slice(9, &[1]).unwrap().values::<f32>().unwrap(), [9.0]);
        }
    }
}
