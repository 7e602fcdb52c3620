//! Vector instructions chosen at run time, and threads quick enough for small layers.
//!
//! A plain loop goes through `dispatch` and is vectorized by the compiler. A loop that needs its registers laid out
//! by hand is written once over `Simd` and run by `Level::run`.

mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
pub mod parallel;
mod portable;
#[cfg(target_arch = "x86_64")]
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub(crate) use lanes::unrolled;
pub use lanes::{Lane, MOST_LANES, Simd, TileLoop, load, prefetch, prefetch_whole, registers, store};
pub use portable::{mul_high_rounded, shift_right_rounded};

const PORTABLE_LANES: usize = 4;

/// Work written over any instruction set. `run` must be `#[inline(always)]`, like all that it calls with `simd`:
/// only inlined code is compiled with the wider instructions.
pub trait Vectorized {
    type Output;
    /// Only such work is compiled once more, for AVX2 with VNNI.
    const MULTIPLIES_BYTES: bool = false;
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Level {
    Portable,
    /// Lets tests cover the AVX-512 vector width on any machine.
    #[cfg(test)]
    WidePortable,
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

impl Level {
    /// From the slowest to the fastest.
    pub fn available() -> Vec<Level> {
        let candidates = [
            #[cfg(test)]
            Some(Level::WidePortable),
            Some(Level::Portable),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            x86::AvxVnni::detect().map(Level::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Level::Avx512),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Level::Neon),
        ];
        candidates.into_iter().flatten().collect()
    }

    pub fn best() -> Level {
        static BEST: LazyLock<Level> = LazyLock::new(|| Level::available().pop().unwrap_or(Level::Portable));
        *BEST
    }

    /// Whether `Simd::add_dot_bytes` has an instruction of its own, and so is faster than a product of 16-bit values.
    pub fn has_byte_product(self) -> bool {
        match self {
            Level::Portable => false,
            #[cfg(test)]
            Level::WidePortable => true,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => false,
            #[cfg(target_arch = "x86_64")]
            Level::AvxVnni(_) | Level::Avx512(_) => true,
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => true,
        }
    }

    /// The number of 32-bit lanes in a vector.
    pub fn lanes(self) -> usize {
        struct Lanes;
        impl Vectorized for Lanes {
            type Output = usize;
            fn run<S: Simd>(self, _: S) -> usize {
                S::LANES
            }
        }
        self.run(Lanes)
    }

    #[inline]
    pub fn run<W: Vectorized>(self, work: W) -> W::Output {
        match self {
            Level::Portable => portable::Portable::<PORTABLE_LANES>.enter(work),
            #[cfg(test)]
            Level::WidePortable => portable::Portable::<16>.enter(work),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) => simd.enter(work),
            #[cfg(target_arch = "x86_64")]
            Level::AvxVnni(simd) => {
                if W::MULTIPLIES_BYTES {
                    simd.enter(work)
                } else {
                    simd.0.enter(work)
                }
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(simd) => simd.enter(work),
            #[cfg(target_arch = "aarch64")]
            Level::Neon(simd) => simd.enter(work),
        }
    }
}

/// Runs `work` compiled for AVX2 and FMA where the processor has them. Mark the closure `#[inline(always)]`.
#[inline]
pub fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = x86::Avx2::detect() {
        return simd.call(work);
    }
    work()
}
