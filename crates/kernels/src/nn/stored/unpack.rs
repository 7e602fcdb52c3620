//! Puts weights and inputs into the order in which the inner loops read them.

use super::STEP;
use crate::simd::{MOST_LANES, Simd, Vectorized, load, prefetch, store};

/// Turns the first rows of `stored` into a panel, in which a vector holds one step of neighbouring outputs.
pub(super) struct Unpack<'a, const BITS: usize, const WIDENS: bool> {
    pub stored: &'a [u8],
    pub row_len: usize,
    /// It has room for each row's weights, unpacked and rounded up to whole stored vectors.
    pub panel: *mut u8,
    pub ahead: *const u8,
}

impl<const BITS: usize, const WIDENS: bool> Vectorized for Unpack<'_, BITS, WIDENS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Unpack { mut stored, row_len, panel, mut ahead } = self;
        let vector_len = STEP * S::LANES;
        let parts = if WIDENS { 2 } else { 8 / BITS };
        // A row's last vector runs on into the next row, where the input's padding of zeros cancels it.
        let reach = (2 * S::LANES - 1) * row_len + row_len.next_multiple_of(vector_len);
        let mut padded = Vec::new();
        if stored.len() < reach {
            padded.extend_from_slice(stored);
            padded.resize(reach, 0);
            stored = &padded;
        }
        for half in 0..2 {
            let mut target = panel.wrapping_add(half * vector_len);
            for offset in (0..row_len).step_by(vector_len) {
                let mut vectors = [simd.splat_i32(0); MOST_LANES];
                for (row, vector) in vectors[..S::LANES].iter_mut().enumerate() {
                    // SAFETY: the vector ends within `reach`.
                    *vector = unsafe { load(stored.as_ptr().add((half * S::LANES + row) * row_len + offset)) };
                    if row % 2 == 0 {
                        prefetch(ahead);
                        ahead = ahead.wrapping_add(vector_len);
                    }
                }
                for &lanes in &simd.transpose(vectors)[..S::LANES] {
                    for part in 0..parts {
                        let lowered = simd.shift_right(lanes, simd.splat_i32((part * BITS) as i32));
                        let weights = match BITS {
                            8 if WIDENS => extend_low_bytes(simd, lowered),
                            8 => lanes,
                            _ => simd.extend_low_bits(lowered, BITS),
                        };
                        // SAFETY: the panel has room for this step.
                        unsafe { store(target.cast::<i32>(), weights, S::LANES) };
                        target = target.wrapping_add(2 * vector_len);
                    }
                }
            }
        }
    }
}

/// Extends the sign of the low byte of each 16 bits.
#[inline(always)]
fn extend_low_bytes<S: Simd>(simd: S, words: S::Ints) -> S::Ints {
    let offset = simd.splat_i32(0x0080_0080);
    let unsigned = simd.and(simd.add_i16(words, offset), simd.splat_i32(0x00ff_00ff));
    simd.sub_i16(unsigned, offset)
}

/// Of the `N` weights in a lane, the lowest of each byte are unpacked first. The input must come in that order too.
#[inline(always)]
pub(super) fn order_row<const N: usize>(row: &mut [u8], values: &[u8], sign: u8) {
    for (byte, value) in row.iter_mut().zip(values) {
        *byte = value ^ sign;
    }
    for lane in row.as_chunks_mut::<N>().0 {
        let original = *lane;
        for (index, byte) in lane.iter_mut().enumerate() {
            *byte = original[index % STEP * (N / STEP) + index / STEP];
        }
    }
}

/// A step's even weights are unpacked before its odd ones, so the input's four values come in the order 0, 2, 1, 3.
#[inline(always)]
pub(super) fn widen_row(row: &mut [u8], values: &[u8], sign: u8) {
    let words = row.as_chunks_mut::<2>().0;
    for (word, value) in words.iter_mut().zip(values) {
        *word = u16::from(value ^ sign).to_le_bytes();
    }
    for step in words.as_chunks_mut::<STEP>().0 {
        step.swap(1, 2);
    }
}
