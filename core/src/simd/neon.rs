//! Four 128-bit registers a block. This module is compiled only for targets that have NEON.

use core::arch::aarch64::*;

use super::{BLOCK, ByteSet, Kernel, Lanes};

pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Neon)
}

#[derive(Clone, Copy)]
struct Neon;

/// Applies a comparison to the four registers and gathers one bit from each byte of the results.
macro_rules! mask {
    ($block:expr, |$part:ident| $test:expr) => {
        // SAFETY: the target has NEON, and the only loads read whole 16-byte arrays.
        unsafe {
            let weights = vld1q_u8(BIT_WEIGHTS.as_ptr());
            let [a, b, c, d] = $block.map(|$part| vandq_u8($test, weights));
            let sums = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
            vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)))
        }
    };
}

impl Lanes for Neon {
    type Block = [uint8x16_t; 4];

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block {
        // SAFETY: the target has NEON, and the load reads exactly `bytes`.
        let uint8x16x4_t(a, b, c, d) = unsafe { vld1q_u8_x4(bytes.as_ptr()) };
        [a, b, c, d]
    }

    #[inline(always)]
    fn splat(self, byte: u8) -> Self::Block {
        // SAFETY: the target has NEON.
        [unsafe { vdupq_n_u8(byte) }; 4]
    }

    #[inline(always)]
    fn or(self, left: Self::Block, right: Self::Block) -> Self::Block {
        // SAFETY: the target has NEON.
        core::array::from_fn(|part| unsafe { vorrq_u8(left[part], right[part]) })
    }

    #[inline(always)]
    fn xor(self, left: Self::Block, right: Self::Block) -> Self::Block {
        // SAFETY: the target has NEON.
        core::array::from_fn(|part| unsafe { veorq_u8(left[part], right[part]) })
    }

    #[inline(always)]
    fn equal(self, block: Self::Block, byte: u8) -> u64 {
        mask!(block, |part| vceqq_u8(part, vdupq_n_u8(byte)))
    }

    #[inline(always)]
    fn between(self, block: Self::Block, low: u8, high: u8) -> u64 {
        mask!(block, |part| vcleq_u8(vsubq_u8(part, vdupq_n_u8(low)), vdupq_n_u8(high - low)))
    }

    #[inline(always)]
    fn among(self, block: Self::Block, set: &ByteSet) -> u64 {
        let table = set.by_low_bits.as_ptr();
        mask!(block, |part| vceqq_u8(vqtbl1q_u8(vld1q_u8(table), vandq_u8(part, vdupq_n_u8(15))), part))
    }
}

const BIT_WEIGHTS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];
