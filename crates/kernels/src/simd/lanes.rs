//! The operations that every instruction set provides, and moving vectors to and from memory.

use tensorscope_core::tensor::Element;

/// The 32-bit lanes of the widest vector. A table that vectors are loaded from has this much slack at its end.
pub const MOST_LANES: usize = 16;

/// An instruction set. Holding a value of the type proves that the processor has it. Integer arithmetic wraps.
pub trait Simd: Copy {
    const LANES: usize;
    /// Whether `dot_byte_pairs` is much faster than `add_dot_bytes`, and so pays for weights of 4 bits or fewer.
    const PREFERS_BYTE_PAIRS: bool = false;
    type Floats: Copy;
    /// `LANES` of `i32`, or twice as many of `i16`.
    type Ints: Copy;
    /// `LANES` of `i8`.
    type Bytes: Copy;

    /// Runs `work` in a function of its own that may use these instructions.
    fn enter<W: super::Vectorized>(self, work: W) -> W::Output;

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a × b + c`
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// As `mul_add`, but rounded once on every processor, however slowly.
    fn fused_mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// Gives `b` if either is NaN.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// Gives `b` if either is NaN.
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;

    fn splat_i32(self, value: i32) -> Self::Ints;
    fn add_i32(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn sub_i32(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn mul_i32(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn max_i32(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn min_i32(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn add_i16(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn sub_i16(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn mul_i16(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Multiplies `i16` lanes and adds each pair of products to an `i32` of `sum`.
    fn add_dot_pairs(self, sum: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Multiplies `u8` lanes by `i8` lanes and adds each four products to an `i32` of `sum`.
    fn add_dot_bytes(self, sum: Self::Ints, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints;
    /// Multiplies `u8` lanes by `i8` lanes and adds each two products into an `i16`, which they must fit.
    fn dot_byte_pairs(self, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints;
    /// The lowest 2 or 4 `bits` of each byte, as a signed byte.
    fn extend_low_bits(self, a: Self::Ints, bits: usize) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shift_left(self, a: Self::Ints, bits: Self::Ints) -> Self::Ints;
    /// Keeps the sign.
    fn shift_right(self, a: Self::Ints, bits: Self::Ints) -> Self::Ints;
    /// `simd::mul_high_rounded` in each lane.
    fn mul_high_rounded(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// `simd::shift_right_rounded` in each lane. `half` is `2^bits / 2`, rounded down.
    fn shift_right_rounded(self, a: Self::Ints, bits: Self::Ints, half: Self::Ints) -> Self::Ints;

    fn widen(self, bytes: Self::Bytes) -> Self::Floats;
    fn to_floats(self, a: Self::Ints) -> Self::Floats;
    fn bits_as_floats(self, a: Self::Ints) -> Self::Floats;
    /// Halves go to the even neighbour. The lanes must be in range.
    fn round(self, a: Self::Floats) -> Self::Ints;
    fn low_bytes(self, a: Self::Ints) -> Self::Bytes;
    /// The even lanes of `a` and then of `b`, and the odd ones.
    fn unzip(self, a: Self::Ints, b: Self::Ints) -> [Self::Ints; 2];

    /// Transposes the square of the first `LANES` vectors.
    #[inline(always)]
    fn transpose(self, mut vectors: [Self::Ints; MOST_LANES]) -> [Self::Ints; MOST_LANES] {
        // Each round moves one bit of a lane's index to its vector's.
        super::unrolled!(_round < Self::LANES.ilog2() as usize => {
            let before = vectors;
            super::unrolled!(pair < Self::LANES / 2 => {
                [vectors[pair], vectors[pair + Self::LANES / 2]] = self.unzip(before[2 * pair], before[2 * pair + 1]);
            });
        });
        vectors
    }

    /// The sums of a full tile, if this instruction set has a loop of its own for them.
    ///
    /// # Safety
    /// See `TileLoop`.
    #[inline(always)]
    unsafe fn tile_of_floats(self, _: &TileLoop<f32>) -> Option<[[Self::Floats; 2]; 6]> {
        None
    }

    /// # Safety
    /// See `TileLoop`.
    #[inline(always)]
    unsafe fn tile_of_pairs(self, _: &TileLoop<i16>) -> Option<[[Self::Ints; 2]; 6]> {
        None
    }
}

/// The inner loop of a matrix product. For each tap it takes `steps` steps, each of which multiplies the panel's
/// next vectors by the next 32 bits of each row, from the tap's offset on. All of that must be readable.
pub struct TileLoop<'a, T> {
    /// As `registers` makes them; a tile uses at most six.
    pub rows: [*const T; 8],
    pub taps: &'a [usize],
    pub steps: usize,
    pub panel: *const T,
    /// Fetched into the cache, a line every four steps. It need not be valid.
    pub ahead: *const T,
}

/// A number type with vector arithmetic, for code that is the same for floats and integers.
pub trait Lane: Element {
    type Vector<S: Simd>: Copy;

    fn splat<S: Simd>(simd: S, value: i16) -> Self::Vector<S>;
    fn add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn sub<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, factor: i16) -> Self::Vector<S>;
}

macro_rules! lane {
    ($type:ty, $vector:ident, $add:ident, $sub:ident, $mul:ident, |$simd:ident, $value:ident| $splat:expr) => {
        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>($simd: S, $value: i16) -> S::$vector {
                $splat
            }
            #[inline(always)]
            fn add<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }
            #[inline(always)]
            fn sub<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$sub(a, b)
            }
            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$vector, factor: i16) -> S::$vector {
                simd.$mul(a, Self::splat(simd, factor))
            }
        }
    };
}

lane!(f32, Floats, add, sub, mul, |simd, value| simd.splat(value.into()));
lane!(i32, Ints, add_i32, sub_i32, mul_i32, |simd, value| simd.splat_i32(value.into()));
lane!(i16, Ints, add_i16, sub_i16, mul_i16, |simd, value| simd.splat_i32(bytemuck::cast([value; 2])));

/// Repeats `$body` for each `$index` below the constant `$count`, which is at most 8. An array of vectors stays in
/// registers only if every index into it is a constant from the start; a loop is unrolled too late for that.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        $crate::simd::unrolled!(@each $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@each $index:ident, $count:expr, $body:expr, $($value:literal)*) => {{
        const { assert!($count <= 8) };
        $(if const { $value < $count } {
            let $index: usize = const { if $value < $count { $value } else { 0 } };
            $body;
        })*
    }};
}
pub(crate) use unrolled;

/// An array for `unrolled!`. `[value; 8]` would be filled by a loop, which keeps it out of the registers too.
#[inline(always)]
pub fn registers<V: Copy>(value: V) -> [V; 8] {
    [value, value, value, value, value, value, value, value]
}

/// Unlike `read_unaligned`, a packed field costs no call in a debug build.
#[repr(C, packed)]
struct Unaligned<V>(V);

/// # Safety
/// A whole `V` must be readable at `source`, aligned or not.
#[inline(always)]
pub unsafe fn load<T, V: Copy>(source: *const T) -> V {
    // SAFETY: the caller's promise.
    unsafe { (*(source as *const Unaligned<V>)).0 }
}

/// Writes the first `count` items of `vector`, or all of it if `count` is larger.
///
/// # Safety
/// That many items must be writable at `target`, and `V` must consist of a power of two of `T`, at most 32.
#[inline(always)]
pub unsafe fn store<T: Copy, V: Copy>(target: *mut T, vector: V, count: usize) {
    let lanes = const { size_of::<V>() / size_of::<T>() };
    // SAFETY: the caller's promise. The pieces that the bits of `count` select add up to `count`.
    unsafe {
        if count >= lanes {
            (*(target as *mut Unaligned<V>)).0 = vector;
            return;
        }
        // Pieces of fixed sizes are inlined, and a call of memcpy would spill every register.
        let spilled = vector;
        let mut done = 0;
        for piece in [16, 8, 4, 2, 1] {
            if piece < lanes && count & piece != 0 {
                target.add(done).copy_from_nonoverlapping((&raw const spilled).cast::<T>().add(done), piece);
                done += piece;
            }
        }
    }
}

/// Asks for the line at `address`, which need not be valid, to be brought into the second-level cache.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// As `prefetch`, for every line of `value`.
#[inline(always)]
pub fn prefetch_whole<T>(value: &T) {
    const LINE: usize = 64;
    for offset in (0..size_of::<T>() + LINE).step_by(LINE) {
        prefetch(std::ptr::from_ref(value).wrapping_byte_add(offset.min(size_of::<T>())));
    }
}
