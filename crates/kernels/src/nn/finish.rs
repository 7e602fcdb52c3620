//! What becomes of a vector of sums on its way from a register to the result.

use anyhow::{Result, ensure};

use crate::simd::{Lane, MOST_LANES, Simd, load, store};
use tensorscope_core::tensor::{Element, Tensor, alloc};

pub trait Finish<Sum: Lane>: Sync {
    type Output: Element;
    /// What a vector of neighbouring channels needs.
    type Parameters<S: Simd>: Copy;

    /// Panics if `channel` is not one of the result's.
    fn parameters<S: Simd>(&self, simd: S, channel: usize) -> Self::Parameters<S>;

    /// Writes `count` results, or one for each lane if that is fewer.
    ///
    /// # Safety
    /// They must be writable at `target`.
    unsafe fn store<S: Simd>(
        simd: S,
        parameters: &Self::Parameters<S>,
        sums: Sum::Vector<S>,
        target: *mut Self::Output,
        count: usize,
    );
}

/// One value for each channel, from which a vector can be loaded at any channel.
pub struct PerChannel<T>(Vec<T>);

impl<T: Element> PerChannel<T> {
    pub fn new(values: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let mut padded = alloc::with_capacity(values.len() + MOST_LANES)?;
        padded.extend(values);
        padded.extend([T::default(); MOST_LANES]);
        Ok(PerChannel(padded))
    }

    /// Zeros if there is no bias.
    pub fn bias(bias: Option<&Tensor>, channels: usize) -> Result<Self> {
        let Some(bias) = bias else { return Self::new(std::iter::repeat_n(T::default(), channels)) };
        ensure!(bias.len() == channels, "the bias {} does not fit {channels} output channels", bias.summary());
        Self::new(bias.values()?.iter().copied())
    }

    pub fn values(&self) -> &[T] {
        &self.0[..self.0.len() - MOST_LANES]
    }

    #[inline(always)]
    pub fn vector<S: Simd>(&self, channel: usize) -> T::Vector<S>
    where
        T: Lane,
    {
        const { assert!(size_of::<T::Vector<S>>() <= MOST_LANES * size_of::<T>()) };
        // SAFETY: the slice is at least as long as a vector.
        unsafe { load(self.0[channel..channel + MOST_LANES].as_ptr()) }
    }
}

/// Stores the sums as they are.
pub struct Unchanged;

impl<Sum: Lane> Finish<Sum> for Unchanged {
    type Output = Sum;
    type Parameters<S: Simd> = ();

    #[inline(always)]
    fn parameters<S: Simd>(&self, _: S, _: usize) {}

    #[inline(always)]
    unsafe fn store<S: Simd>(_: S, _: &(), sums: Sum::Vector<S>, target: *mut Sum, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { store(target, sums, count) }
    }
}

/// Adds a bias and clamps. A NaN stays a NaN.
pub struct BiasAndClamp {
    pub bias: PerChannel<f32>,
    pub clamp: (f32, f32),
}

impl Finish<f32> for BiasAndClamp {
    type Output = f32;
    type Parameters<S: Simd> = [S::Floats; 3];

    #[inline(always)]
    fn parameters<S: Simd>(&self, simd: S, channel: usize) -> [S::Floats; 3] {
        [self.bias.vector::<S>(channel), simd.splat(self.clamp.0), simd.splat(self.clamp.1)]
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(simd: S, parameters: &[S::Floats; 3], sums: S::Floats, target: *mut f32, count: usize) {
        let &[bias, least, greatest] = parameters;
        // SAFETY: the caller's promise.
        unsafe { store(target, simd.min(greatest, simd.max(least, simd.add(sums, bias))), count) }
    }
}

/// Takes the input's zero point out of sums of stored bytes, and passes them on.
pub struct LessZeroPoint<'a, F> {
    pub zero_point: i32,
    /// The sum of each channel's weights.
    pub totals: &'a PerChannel<i32>,
    pub then: &'a F,
}

impl<F: Finish<i32>> Finish<i32> for LessZeroPoint<'_, F> {
    type Output = F::Output;
    type Parameters<S: Simd> = (S::Ints, F::Parameters<S>);

    #[inline(always)]
    fn parameters<S: Simd>(&self, simd: S, channel: usize) -> Self::Parameters<S> {
        let excess = simd.mul_i32(self.totals.vector::<S>(channel), simd.splat_i32(self.zero_point));
        (excess, self.then.parameters(simd, channel))
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(
        simd: S,
        parameters: &Self::Parameters<S>,
        sums: S::Ints,
        target: *mut F::Output,
        count: usize,
    ) {
        let (excess, rest) = parameters;
        // SAFETY: the caller's promise.
        unsafe { F::store(simd, rest, simd.sub_i32(sums, *excess), target, count) }
    }
}
