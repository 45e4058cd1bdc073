//! Two 256-bit registers a block.

use core::arch::x86_64::*;

use super::{BLOCK, ByteSet, Kernel, Lanes, entry_point};

entry_point!(Avx2, "avx2", "bmi1", "bmi2", "lzcnt", "pclmulqdq", "popcnt");

/// Only `run` makes one, so every method may assume the features that `run` enables.
#[derive(Clone, Copy)]
struct Avx2;

impl Avx2 {
    #[inline(always)]
    fn same(self, left: [__m256i; 2], right: [__m256i; 2]) -> u64 {
        // SAFETY: `self` proves the features.
        unsafe {
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(left[0], right[0])) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(left[1], right[1])) as u32;
            u64::from(low) | u64::from(high) << 32
        }
    }
}

impl Lanes for Avx2 {
    type Block = [__m256i; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block {
        // SAFETY: `self` proves the features, and the two unaligned loads read exactly `bytes`.
        unsafe {
            [_mm256_loadu_si256(bytes.as_ptr().cast()), _mm256_loadu_si256(bytes[32..].as_ptr().cast())]
        }
    }

    #[inline(always)]
    fn splat(self, byte: u8) -> Self::Block {
        // SAFETY: `self` proves the features.
        unsafe { [_mm256_set1_epi8(byte as i8); 2] }
    }

    #[inline(always)]
    fn or(self, left: Self::Block, right: Self::Block) -> Self::Block {
        // SAFETY: `self` proves the features.
        unsafe { [_mm256_or_si256(left[0], right[0]), _mm256_or_si256(left[1], right[1])] }
    }

    #[inline(always)]
    fn xor(self, left: Self::Block, right: Self::Block) -> Self::Block {
        // SAFETY: `self` proves the features.
        unsafe { [_mm256_xor_si256(left[0], right[0]), _mm256_xor_si256(left[1], right[1])] }
    }

    #[inline(always)]
    fn equal(self, block: Self::Block, byte: u8) -> u64 {
        self.same(block, self.splat(byte))
    }

    #[inline(always)]
    fn between(self, block: Self::Block, low: u8, high: u8) -> u64 {
        let (low, width) = (self.splat(low)[0], self.splat(high - low)[0]);
        // SAFETY: `self` proves the features.
        unsafe {
            let above = [_mm256_sub_epi8(block[0], low), _mm256_sub_epi8(block[1], low)];
            self.same(above, [_mm256_min_epu8(above[0], width), _mm256_min_epu8(above[1], width)])
        }
    }

    #[inline(always)]
    fn among(self, block: Self::Block, set: &ByteSet) -> u64 {
        // SAFETY: `self` proves the features, and the unaligned load reads exactly the 16-byte table.
        unsafe {
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(set.by_low_bits.as_ptr().cast()));
            self.same(block, [_mm256_shuffle_epi8(table, block[0]), _mm256_shuffle_epi8(table, block[1])])
        }
    }

    #[inline(always)]
    fn running_parity(self, mask: u64) -> u64 {
        // SAFETY: `self` proves PCLMULQDQ.
        unsafe { carryless_times_ones(mask) }
    }
}

/// A carry-less product with all ones is the running parity.
#[inline]
#[target_feature(enable = "pclmulqdq")]
pub(super) fn carryless_times_ones(mask: u64) -> u64 {
    _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(mask as i64), _mm_set1_epi8(-1))) as u64
}
