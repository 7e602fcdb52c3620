//! The product's inner loop for AVX2, in assembly. Its tile takes all sixteen registers, and the compiler spills
//! some of the sums whenever a loop begins or ends, which costs a third of a shallow layer's time.

use std::arch::asm;
use std::arch::x86_64::{__m256, __m256i};

use super::TileLoop;

/// One step: two vectors of the panel times a lane of each row. `$step` counts from the current position.
#[rustfmt::skip]
macro_rules! step {
    ($row:ident, $step:literal) => {
        concat!(
            "vmovups ymm12, [{panel} + 64 * ", $step, "]\n",
            "vmovups ymm13, [{panel} + 64 * ", $step, " + 32]\n",
            $row!("{row0}", $step, "ymm0", "ymm1"),
            $row!("{row1}", $step, "ymm2", "ymm3"),
            $row!("{row2}", $step, "ymm4", "ymm5"),
            $row!("{row3}", $step, "ymm6", "ymm7"),
            $row!("{row4}", $step, "ymm8", "ymm9"),
            $row!("{row5}", $step, "ymm10", "ymm11"),
        )
    };
}

#[rustfmt::skip]
macro_rules! row_of_floats {
    ($row:literal, $step:literal, $left:literal, $right:literal) => {
        concat!(
            "vbroadcastss ymm14, dword ptr [", $row, " + {offset} + 4 * ", $step, "]\n",
            "vfmadd231ps ", $left, ", ymm14, ymm12\n",
            "vfmadd231ps ", $right, ", ymm14, ymm13\n",
        )
    };
}

#[rustfmt::skip]
macro_rules! row_of_pairs {
    ($row:literal, $step:literal, $left:literal, $right:literal) => {
        concat!(
            "vpbroadcastd ymm14, dword ptr [", $row, " + {offset} + 4 * ", $step, "]\n",
            "vpmaddwd ymm15, ymm14, ymm12\n",
            "vpmaddwd ymm14, ymm14, ymm13\n",
            "vpaddd ", $left, ", ", $left, ", ymm15\n",
            "vpaddd ", $right, ", ", $right, ", ymm14\n",
        )
    };
}

macro_rules! tile {
    ($name:ident, $element:ty, $vector:ty, $row:ident) => {
        /// # Safety
        /// See `TileLoop`.
        #[target_feature(enable = "avx2,fma")]
        #[inline]
        pub unsafe fn $name(work: &TileLoop<$element>) -> [[$vector; 2]; 6] {
            let taps = work.taps.as_ptr_range();
            let rows = work.rows;
            // In memory, because the general registers are all taken too.
            let limits = [work.steps, taps.end.addr()];
            let (a0, a1, b0, b1, c0, c1, d0, d1, e0, e1, f0, f1);
            // SAFETY: the loop reads what the caller promises to be readable, and writes only the named registers.
            unsafe {
                asm!(
                    ".irp sum, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
                    "vxorps xmm\\sum, xmm\\sum, xmm\\sum",
                    ".endr",
                    "jmp 6f",
                    // Each tap.
                    "2:",
                    "imul {offset}, qword ptr [{tap}], {element_size}",
                    "add {tap}, 8",
                    "mov {steps}, qword ptr [{limits}]",
                    "sub {steps}, 4",
                    "jb 4f",
                    // Four steps at a time.
                    ".p2align 4",
                    "3:",
                    "prefetcht1 [{ahead}]",
                    step!($row, "0"),
                    step!($row, "1"),
                    step!($row, "2"),
                    step!($row, "3"),
                    "add {ahead}, 64",
                    "add {panel}, 256",
                    "add {offset}, 16",
                    "sub {steps}, 4",
                    "jae 3b",
                    "4:",
                    "add {steps}, 4",
                    "jz 6f",
                    // The steps left over.
                    "5:",
                    step!($row, "0"),
                    "add {panel}, 64",
                    "add {offset}, 4",
                    "dec {steps}",
                    "jnz 5b",
                    "6:",
                    "cmp {tap}, qword ptr [{limits} + 8]",
                    "jb 2b",
                    element_size = const size_of::<$element>(),
                    row0 = in(reg) rows[0],
                    row1 = in(reg) rows[1],
                    row2 = in(reg) rows[2],
                    row3 = in(reg) rows[3],
                    row4 = in(reg) rows[4],
                    row5 = in(reg) rows[5],
                    limits = in(reg) &limits,
                    tap = inout(reg) taps.start => _,
                    panel = inout(reg) work.panel => _,
                    ahead = inout(reg) work.ahead => _,
                    offset = out(reg) _,
                    steps = out(reg) _,
                    out("ymm0") a0, out("ymm1") a1, out("ymm2") b0, out("ymm3") b1,
                    out("ymm4") c0, out("ymm5") c1, out("ymm6") d0, out("ymm7") d1,
                    out("ymm8") e0, out("ymm9") e1, out("ymm10") f0, out("ymm11") f1,
                    out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
                    options(readonly, nostack),
                );
            }
            [[a0, a1], [b0, b1], [c0, c1], [d0, d1], [e0, e1], [f0, f1]]
        }
    };
}

tile!(floats, f32, __m256, row_of_floats);
tile!(pairs, i16, __m256i, row_of_pairs);
