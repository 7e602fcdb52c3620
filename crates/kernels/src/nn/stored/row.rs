//! Products with a single row, which use each weight once and so wait for memory.
//!
//! A core reads several distant streams half again as fast as one. So the outputs that share a vector here are not
//! neighbours: each lane works through a stretch of its own, and no panel is built.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::{Rows, STEP, StoredMatrix};
use crate::nn::panels::Line;
use crate::nn::product::piece_len;
use crate::simd::{Lane, MOST_LANES, Simd, Vectorized, load, parallel, prefetch, store};
use tensorscope_core::tensor::alloc;

/// Weights of 4 or 2 bits are summed this many at a time. Every vector holds whole groups, and no sum overflows.
pub const GROUP: usize = 32;
/// How far ahead each stream is fetched.
const BYTES_AHEAD: usize = 320;
/// The bytes of weights in one task. A stream takes some kilobytes to gather speed.
const TASK_BYTES: usize = 1 << 20;

/// Turns the weights of some outputs into a vector of their sums.
pub trait RowKernel: Sync {
    type Sum: Lane;

    fn run<S: Simd>(&self, simd: S, streams: &Streams) -> <Self::Sum as Lane>::Vector<S>;
}

/// A row of the input, and one output for each lane. `StoredMatrix::takes_as_row` holds for them.
pub struct Streams<'a> {
    matrix: &'a StoredMatrix,
    row: &'a [u8],
    pub zero_point: i32,
    pub outputs: [usize; MOST_LANES],
}

impl StoredMatrix {
    /// Whether `multiply_row` takes this input.
    pub fn takes_as_row(&self, rows: &Rows) -> bool {
        let vector_len = STEP * self.level.lanes();
        let unit = if self.bits == 8 { vector_len } else { GROUP };
        rows.zero_points.len() == 1
            && rows.bytes.len() == self.depth
            && self.depth.is_multiple_of(unit)
            && self.row_len() >= vector_len
    }

    pub fn multiply_row<K: RowKernel>(&self, row: &Rows, kernel: &K) -> Result<Vec<K::Sum>> {
        ensure!(self.takes_as_row(row), "the weights do not fit the input");
        let mut sums = alloc::filled(&[self.outputs], K::Sum::default())?;
        let tasks = self.bytes.len().div_ceil(TASK_BYTES).next_multiple_of(parallel::threads());
        let task_len = piece_len(self.outputs, tasks, self.level.lanes());
        parallel::for_chunks(&mut sums, task_len, self.bytes.len(), &|first, sums| {
            self.level.run(Task { matrix: self, row, kernel, first, sums });
        })?;
        Ok(sums)
    }
}

struct Task<'a, K: RowKernel> {
    matrix: &'a StoredMatrix,
    row: &'a Rows,
    kernel: &'a K,
    /// The output of the first sum.
    first: usize,
    sums: &'a mut [K::Sum],
}

impl<K: RowKernel> Vectorized for Task<'_, K> {
    type Output = ();
    const MULTIPLIES_BYTES: bool = true;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Task { matrix, row, kernel, first, sums } = self;
        let mut streams = Streams { matrix, row: &row.bytes, zero_point: row.zero_points[0], outputs: [0; MOST_LANES] };
        let stretch = sums.len().div_ceil(S::LANES);
        // Otherwise each stream would begin by waiting for its first lines, one after another.
        for offset in (0..BYTES_AHEAD).step_by(size_of::<Line>()) {
            for output in (first..first + sums.len()).step_by(stretch) {
                prefetch(matrix.bytes.as_ptr().wrapping_add(output * matrix.row_len() + offset));
            }
        }
        for index in 0..stretch {
            for (lane, output) in streams.outputs[..S::LANES].iter_mut().enumerate() {
                // Lanes past the last output repeat it.
                *output = first + (lane * stretch + index).min(sums.len() - 1);
            }
            let mut lanes = [K::Sum::default(); MOST_LANES];
            // SAFETY: no vector has more lanes.
            unsafe { store(lanes.as_mut_ptr(), kernel.run(simd, &streams), S::LANES) };
            for (&output, &sum) in streams.outputs.iter().zip(&lanes[..S::LANES]) {
                sums[output - first] = sum;
            }
        }
    }
}

impl Streams<'_> {
    /// The sums over the whole depth, with the zero point left in.
    #[inline(always)]
    pub fn sums<S: Simd>(&self, simd: S) -> S::Ints {
        if self.matrix.bits == 8 {
            return self.byte_sums(simd);
        }
        let mut total = simd.splat_i32(0);
        self.for_each_group(
            simd,
            0..self.row.len() / GROUP,
            #[inline(always)]
            |sums| total = simd.add_i32(total, sums),
        );
        total
    }

    /// Gives `take` the sums over each of `groups` in turn. The weights must have 4 or 2 bits.
    #[inline(always)]
    pub fn for_each_group<S: Simd>(&self, simd: S, groups: Range<usize>, take: impl FnMut(S::Ints)) {
        assert!(groups.end <= self.row.len() / GROUP);
        match self.matrix.bits {
            4 => self.groups_of::<S, 4>(simd, groups, take),
            2 => self.groups_of::<S, 2>(simd, groups, take),
            bits => unreachable!("weights of {bits} bits are not summed in groups"),
        }
    }

    /// Where each lane's weights begin.
    #[inline(always)]
    fn starts<S: Simd>(&self) -> [*const u8; MOST_LANES] {
        let mut starts = [self.matrix.bytes.as_ptr(); MOST_LANES];
        for (start, output) in starts[..S::LANES].iter_mut().zip(&self.outputs) {
            *start = start.wrapping_add(output * self.matrix.row_len());
        }
        starts
    }

    #[inline(always)]
    fn byte_sums<S: Simd>(&self, simd: S) -> S::Ints {
        let starts = self.starts::<S>();
        let mut partial_sums = [simd.splat_i32(0); MOST_LANES];
        for offset in (0..self.row.len()).step_by(STEP * S::LANES) {
            // SAFETY: the input's row and each output's are the same number of whole vectors.
            unsafe {
                let values = load(self.row.as_ptr().add(offset));
                for (sums, start) in partial_sums[..S::LANES].iter_mut().zip(&starts) {
                    *sums = simd.add_dot_bytes(*sums, values, fetch::<S>(start.add(offset)));
                }
            }
        }
        let mut total = simd.splat_i32(0);
        for &sums in &simd.transpose(partial_sums)[..S::LANES] {
            total = simd.add_i32(total, sums);
        }
        total
    }

    #[inline(always)]
    fn groups_of<S: Simd, const BITS: usize>(&self, simd: S, groups: Range<usize>, mut take: impl FnMut(S::Ints)) {
        // A group takes `BITS` lanes of a stored vector.
        let per_vector = S::LANES / BITS;
        let last = self.row.len() / GROUP - per_vector;
        let starts = self.starts::<S>();
        for next in groups.clone().step_by(per_vector) {
            // A row's last vector overlaps the one before, so that it does not pass the row's end.
            let first = next.min(last);
            let mut vectors = [simd.splat_i32(0); MOST_LANES];
            for (vector, start) in vectors[..S::LANES].iter_mut().zip(&starts) {
                // SAFETY: a row is at least one vector, and this one ends within it.
                *vector = unsafe { fetch::<S>(start.add(first * GROUP * BITS / 8)) };
            }
            let lanes = simd.transpose(vectors);
            for index in 0..per_vector {
                let group = first + index;
                if (next..groups.end).contains(&group) {
                    // SAFETY: the group lies within the input's row.
                    let values = unsafe { &*self.row.as_ptr().add(group * GROUP).cast() };
                    take(group_sums::<S, BITS>(simd, &lanes[index * BITS..][..BITS], values));
                }
            }
        }
    }
}

/// The next vector of a stream.
///
/// # Safety
/// It must be readable at `source`.
#[inline(always)]
unsafe fn fetch<S: Simd>(source: *const u8) -> S::Ints {
    prefetch(source.wrapping_add(BYTES_AHEAD));
    // SAFETY: the caller's promise.
    unsafe { load(source) }
}

/// Each of `lanes` holds 32 bits of every output's weights.
#[inline(always)]
fn group_sums<S: Simd, const BITS: usize>(simd: S, lanes: &[S::Ints], values: &[u8; GROUP]) -> S::Ints {
    let parts = 8 / BITS;
    let mut sums = simd.splat_i32(0);
    for (step, &values) in values.as_chunks::<STEP>().0.iter().enumerate() {
        let lowered = simd.shift_right(lanes[step / parts], simd.splat_i32((step % parts * BITS) as i32));
        let weights = simd.extend_low_bits(lowered, BITS);
        let values = simd.splat_i32(i32::from_ne_bytes(values));
        sums = if S::PREFERS_BYTE_PAIRS {
            simd.add_i16(sums, simd.dot_byte_pairs(values, weights))
        } else {
            simd.add_dot_bytes(sums, values, weights)
        };
    }
    if S::PREFERS_BYTE_PAIRS {
        return simd.add_dot_pairs(simd.splat_i32(0), sums, simd.splat_i32(bytemuck::cast([1i16; 2])));
    }
    sums
}
