//! Reading a tensor as another element type.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::small_float::SmallFloat;
use super::{Complex64, DType, Element, Tensor, alloc, with_storage};

fn convert_all<From: Element, To: Element>(elements: &[From]) -> Result<Vec<To>> {
    alloc::collect(elements.iter().map(|&element| element.convert()))
}

impl Tensor {
    /// The elements as numbers of type `T`, converted as `Element` describes; borrowed if they already are.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        if self.packed_bytes().is_some() {
            // A slice is unpacked without being kept.
            return Ok(Cow::Owned(self.flat_slice(0, self.shape())?.values()?.into_owned()));
        }
        if let Some(format) = SmallFloat::of(self.dtype()) {
            let decoded = self.elements::<u8>()?.iter().map(|&bits| T::from_f32(format.decode(bits)));
            return Ok(Cow::Owned(alloc::collect(decoded)?));
        }
        if self.dtype().storage() == T::DTYPE {
            return Ok(Cow::Borrowed(self.elements()?));
        }
        with_storage!(self.dtype(), S => Ok(Cow::Owned(convert_all::<S, T>(self.elements()?)?)),
            _ => bail!("expected numbers, got {}", self.summary()))
    }

    /// The only element, whatever the rank.
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(self.len() == 1, "expected one value, got {}", self.summary());
        Ok(self.values()?[0])
    }

    /// The elements of an integer tensor: indices, axes, paddings.
    pub fn integers(&self) -> Result<Cow<'_, [i64]>> {
        ensure!(self.dtype().is_integer(), "expected integers, got {}", self.summary());
        self.values()
    }

    /// The elements of an integer tensor that holds a shape or counts.
    pub fn sizes(&self) -> Result<Vec<usize>> {
        let mut sizes = Vec::new();
        for &size in self.integers()?.iter() {
            sizes.push(usize::try_from(size).ok().with_context(|| format!("the size {size} is negative"))?);
        }
        Ok(sizes)
    }

    /// Converts to `dtype`. Integers wrap, floats saturate into integers, and anything but zero is `true`.
    pub fn cast(&self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        let shape = self.shape();
        if dtype == DType::Bool {
            let truth = if self.dtype().is_complex() {
                self.values::<Complex64>()?.iter().map(|&value| value != Complex64::default()).collect()
            } else {
                self.values::<f64>()?.iter().map(|&value| value != 0.0).collect()
            };
            return Tensor::from_bools(shape, truth);
        }
        if let Some(format) = SmallFloat::of(dtype) {
            let encoded = self.values::<f64>()?.iter().map(|&value| format.encode(value)).collect();
            return Tensor::from_bytes(dtype, shape, encoded);
        }
        if let Some((least, greatest)) = dtype.integer_range()
            && dtype.bits() < 8
        {
            return Tensor::from_bytes(dtype, shape, self.narrowed(least as i64, greatest as i64)?.into());
        }
        with_storage!(dtype, T => Tensor::new(shape, self.values::<T>()?.into_owned()),
            _ => bail!("{} cannot be converted to {dtype}", self.dtype()))
    }

    /// The elements as integers of fewer than eight bits, which no Rust type wraps or saturates for us.
    fn narrowed(&self, least: i64, greatest: i64) -> Result<Vec<u8>> {
        let values = self.values::<i64>()?;
        if self.dtype().is_float() {
            return Ok(values.iter().map(|&value| value.clamp(least, greatest) as u8).collect());
        }
        let mask = greatest - least;
        Ok(values.iter().map(|&value| ((value.wrapping_sub(least) & mask) + least) as u8).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn casts_wrap_integers_and_saturate_floats() {
        let cases = [
            (Tensor::vector(vec![300, -1]), DType::U8, [44, 255]),
            (Tensor::vector(vec![9, -9]), DType::I4, [-7, 7]),
            (Tensor::vector(vec![9.5f32, -9.5]), DType::I4, [7, -8]),
            (Tensor::vector(vec![f32::NAN, -0.0]), DType::Bool, [1, 0]),
            (Tensor::vector(vec![17.0f32, -3.0]), DType::F8E4M3FN, [16, -3]),
        ];
        for (tensor, dtype, expected) in cases {
            assert_eq!(*tensor.cast(dtype).unwrap().values::<i64>().unwrap(), expected, "{tensor:?} to {dtype}");
        }
    }
}
