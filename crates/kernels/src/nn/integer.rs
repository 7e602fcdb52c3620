//! A filter's exact products of integers, and the choice of the kernel that takes them.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::depthwise::{self, MOST_BYTE_TAPS};
use super::filter::{Form, Placement};
use super::finish::{Finish, LessZeroPoint, PerChannel, Unchanged};
use super::geometry::Windows;
use super::panels::{Factor, Panels};
use super::stored::{MOST_BYTE_TERMS, StoredFilter, StoredMatrix};
use super::winograd::Side;
use super::{Epilogue, Filter, Layout, Operation, Requantizer, product, transposed};
use crate::array;
use crate::simd::dispatch;
use tensorscope_core::tensor::{DType, Element, Tensor, alloc};

/// Signed weights, packed for a product with unsigned bytes.
struct BytePanels {
    panels: Panels<u8>,
    /// The sum of each output's weights.
    totals: PerChannel<i32>,
}

pub(super) fn is_byte(dtype: DType, zero_points: &[i32]) -> bool {
    let range = if dtype.is_signed_integer() { -128..=127 } else { 0..=255 };
    dtype.is_integer() && dtype.size() == 1 && zero_points.iter().all(|zero_point| range.contains(zero_point))
}

/// The integers less their zero points, of which there is one for each equal part of the input.
pub(super) fn centered<T: Element>(input: &Tensor, zero_points: &[i32]) -> Result<Vec<T>> {
    match input.dtype().storage() {
        DType::I8 => subtract::<i8, T>(input.elements()?, zero_points),
        DType::U8 => subtract::<u8, T>(input.elements()?, zero_points),
        _ => subtract::<i32, T>(&input.values()?, zero_points),
    }
}

fn subtract<From: Element, To: Element>(values: &[From], zero_points: &[i32]) -> Result<Vec<To>> {
    let part_len = values.len() / zero_points.len().max(1);
    let unit = if zero_points.len() > 1 { part_len } else { 1 };
    // The product reads whole lanes, so it may pass the last value.
    let slack = u8::PER_LANE - 1;
    array::build(values.len() + slack, unit, 1, &|start, out| {
        let rest = values.get(start..values.len().min(start + out.remaining())).unwrap_or_default();
        for (index, part) in rest.chunks(part_len.max(1)).enumerate() {
            let zero_point = zero_points[start / part_len + index];
            dispatch(
                #[inline(always)]
                || _ = out.extend(part.iter().map(|value| value.convert::<i32>().wrapping_sub(zero_point).convert())),
            );
        }
        out.repeat(&To::default(), out.remaining());
    })
}

impl Filter {
    /// The exact sums of products, both sides less their zero points: `i32` for an input of bytes, else `i64`.
    /// The input has one zero point, or one for each batch item (for each row, if fully connected).
    pub fn integer_sums(&self, input: &Tensor, zero_points: &[i32], operation: Operation) -> Result<Tensor> {
        let sums = if let Operation::Transposed(steps, lengths) = operation {
            let (spread, placement) = self.spread(input)?;
            let parts = spread.sums_placed(input, zero_points, &placement)?;
            transposed::gather(&parts, &self.sizes, placement.groups, self.outputs(), steps, lengths, &Epilogue::NONE)?
        } else {
            self.sums_placed(input, zero_points, &self.place(input, operation)?)?
        };
        sums.cast(if input.dtype().size() == 1 { DType::I32 } else { DType::I64 })
    }

    /// `integer_sums`, requantized.
    pub fn apply_quantized(
        &self,
        input: &Tensor,
        zero_point: i32,
        operation: Operation,
        requantizer: &Requantizer,
    ) -> Result<Tensor> {
        let channels = requantizer.channels();
        ensure!(channels == self.outputs(), "{channels} scales do not fit {} output channels", self.outputs());
        if let Some(finish) = &requantizer.to_bytes
            && !matches!(operation, Operation::Transposed(..))
            && let placement = self.place(input, operation)?
            && is_byte(input.dtype(), &[zero_point])
            && self.multiplies_bytes(input, &placement)
        {
            let bytes = if self.is_depthwise(&placement) {
                let (values, zero_point) = match input.dtype().storage() {
                    DType::I8 => (Cow::Borrowed(input.elements()?), zero_point),
                    // The kernel reads signed bytes.
                    _ => (Cow::Owned(centered(input, &[128])?), zero_point - 128),
                };
                depthwise::convolve::<i8, _>(
                    &values,
                    zero_point as i8,
                    &placement.windows,
                    &*self.for_depthwise()?,
                    finish,
                )?
            } else {
                self.dense_bytes(input, &[zero_point], &placement, finish)?
            };
            return Tensor::new(&placement.shape, bytes)?.reinterpreted(requantizer.dtype());
        }
        requantizer.apply(&self.integer_sums(input, &[zero_point], operation)?)
    }

    /// Whether a fast kernel can take an input of bytes.
    fn multiplies_bytes(&self, input: &Tensor, placement: &Placement) -> bool {
        is_byte(self.weights.dtype(), &self.zero_points)
            && self.has_work(input, placement)
            && (self.taps() <= MOST_BYTE_TAPS || !self.is_depthwise(placement))
    }

    fn sums_placed(&self, input: &Tensor, zero_points: &[i32], placement: &Placement) -> Result<Tensor> {
        ensure!(input.dtype().is_integer() && self.weights.dtype().is_integer(), "expected integer inputs and weights");
        let count = zero_points.len();
        let fits = count == 1 || count == placement.windows.batch || Some(&count) == input.shape().first();
        ensure!(fits, "{count} zero points do not fit {}", input.summary());
        if self.multiplies_bytes(input, placement) {
            if is_byte(input.dtype(), zero_points) {
                return self.byte_sums(input, zero_points, placement);
            }
            if input.dtype() == DType::I16 && zero_points == [0] && self.taps() * self.inputs <= MOST_BYTE_TERMS {
                return self.word_sums(input, placement);
            }
        }
        self.wide::<i64>(input, &centered(input, zero_points)?, placement, &Epilogue::NONE)
    }

    fn byte_sums(&self, input: &Tensor, zero_points: &[i32], placement: &Placement) -> Result<Tensor> {
        if self.is_depthwise(placement) {
            return self.floats(&centered(input, zero_points)?, placement, &Epilogue::NONE)?.cast(DType::I32);
        }
        Tensor::new(&placement.shape, self.dense_bytes(input, zero_points, placement, &Unchanged)?)
    }

    /// The high and the low bytes of 16-bit values are multiplied apart, so that no sum needs more than 32 bits.
    fn word_sums(&self, input: &Tensor, placement: &Placement) -> Result<Tensor> {
        let words = input.elements::<i16>()?;
        let high = Tensor::new(input.shape(), alloc::collect(words.iter().map(|word| (word >> 8) as i8))?)?;
        let low = Tensor::new(input.shape(), alloc::collect(words.iter().map(|&word| word as u8))?)?;
        let high = self.byte_sums(&high, &[0], placement)?;
        let low = self.byte_sums(&low, &[0], placement)?;
        let parts = high.elements::<i32>()?.iter().zip(low.elements::<i32>()?);
        Tensor::new(
            &placement.shape,
            alloc::collect(parts.map(|(&high, &low)| 256 * i64::from(high) + i64::from(low)))?,
        )
    }

    fn dense_bytes<F: Finish<i32>>(
        &self,
        input: &Tensor,
        zero_points: &[i32],
        placement: &Placement,
        finish: &F,
    ) -> Result<Vec<F::Output>> {
        let is_symmetric = self.weights.dtype().is_signed_integer() && self.zero_points.is_empty();
        let is_matrix = self.sizes.is_empty() && placement.groups == 1;
        if is_symmetric && is_matrix && self.layout == Layout::OutputsFirst && self.inputs <= MOST_BYTE_TERMS {
            let stored = self.packed(Form::Stored, || {
                StoredFilter::new(StoredMatrix::new(&self.weights, self.level).context("expected a matrix of bytes")?)
            })?;
            return stored.apply(input, zero_points, finish);
        }
        // Parts with zero points of their own are multiplied one by one, which single rows are too small for.
        if is_symmetric && self.level.has_byte_product() && (zero_points.len() == 1 || !self.sizes.is_empty()) {
            return self.unsigned_product(input, zero_points, placement, finish);
        }
        self.dense::<i16, F>(&centered(input, zero_points)?, placement, self.exact_side(placement)?, finish)
    }

    /// Multiplies the bytes as they are, and takes the zero point out of the sums.
    fn unsigned_product<F: Finish<i32>>(
        &self,
        input: &Tensor,
        zero_points: &[i32],
        placement: &Placement,
        finish: &F,
    ) -> Result<Vec<F::Output>> {
        let extent = self.extent(placement);
        let weights = self.packed(Form::Bytes(extent), || {
            let totals = PerChannel::new(self.totals(|weight| weight)?.into_iter().map(|total| total as i32))?;
            Ok(BytePanels { panels: self.panels(extent)?, totals })
        })?;
        let least = if input.dtype().is_signed_integer() { -128 } else { 0 };
        let values = centered::<u8>(input, &[least])?;
        let windows = Windows { batch: placement.windows.batch / zero_points.len(), ..placement.windows.clone() };
        let len = alloc::element_count(&placement.shape)?;
        let mut result = alloc::with_capacity(len)?;
        let targets = result.spare_capacity_mut()[..len].chunks_mut(len / zero_points.len());
        for (part, (target, zero_point)) in targets.zip(zero_points).enumerate() {
            let zero_point = zero_point - least;
            let values = &values[part * (input.len() / zero_points.len())..];
            let patches = windows.patches(values, zero_point as u8, placement.groups, u8::PER_LANE - 1)?;
            let finish = LessZeroPoint { zero_point, totals: &weights.totals, then: finish };
            product::multiply_into(&patches, &weights.panels, &finish, target)?;
        }
        // SAFETY: each part wrote its chunk, and `multiply_into` checked that they are of equal length.
        unsafe { result.set_len(len) };
        Ok(result)
    }

    /// For each output, the sum of `term` over its weights.
    fn totals(&self, term: impl Fn(i64) -> i64) -> Result<Vec<i64>> {
        let weights = self.centered_weights::<i16>()?;
        let weights = weights.values::<i16>()?;
        let (row, column) = self.strides();
        let rows = 0..self.taps() * self.inputs;
        alloc::collect(
            (0..self.outputs())
                .map(|output| rows.clone().map(|index| term(weights[index * row + output * column].into())).sum()),
        )
    }

    /// The Winograd tile, if no input of bytes can make a sum too large for it.
    fn exact_side(&self, placement: &Placement) -> Result<Option<Side>> {
        let Some(side) = self.side(placement) else { return Ok(None) };
        let greatest = match self.greatest_total.get() {
            Some(&greatest) => greatest,
            None => {
                let greatest = self.totals(i64::abs)?.into_iter().max().unwrap_or(0);
                *self.greatest_total.get_or_init(|| greatest)
            }
        };
        Ok([side, Side::Two].into_iter().find(|side| greatest * 255 < side.integer_limit()))
    }
}
