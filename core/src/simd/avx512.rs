//! One 512-bit register a block.

use core::arch::x86_64::*;

use super::{BLOCK, ByteSet, Kernel, Lanes, avx2, entry_point};

entry_point!(Avx512, "avx512f", "avx512bw", "avx2", "bmi1", "bmi2", "lzcnt", "pclmulqdq", "popcnt");

/// Only `run` makes one, so every method may assume the features that `run` enables.
#[derive(Clone, Copy)]
struct Avx512;

impl Lanes for Avx512 {
    type Block = __m512i;

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> __m512i {
        // SAFETY: `self` proves the features, and the unaligned load reads exactly `bytes`.
        unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn load_short(self, bytes: &[u8]) -> __m512i {
        // An empty slice may point at an unmapped page, where even a fully masked load is slow.
        if bytes.is_empty() {
            return self.splat(b' ');
        }
        let present = (1u64 << (bytes.len() % BLOCK)) - 1;
        // SAFETY: `self` proves the features, and the mask selects no byte past the end of `bytes`.
        unsafe { _mm512_mask_loadu_epi8(self.splat(b' '), present, bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn splat(self, byte: u8) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_set1_epi8(byte as i8) }
    }

    #[inline(always)]
    fn or(self, left: __m512i, right: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_or_si512(left, right) }
    }

    #[inline(always)]
    fn equal(self, block: __m512i, byte: u8) -> u64 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cmpeq_epi8_mask(block, self.splat(byte)) }
    }

    #[inline(always)]
    fn between(self, block: __m512i, low: u8, high: u8) -> u64 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_cmple_epu8_mask(_mm512_sub_epi8(block, self.splat(low)), self.splat(high - low)) }
    }

    #[inline(always)]
    fn among(self, block: __m512i, set: &ByteSet) -> u64 {
        // SAFETY: `self` proves the features, and the unaligned load reads exactly the 16-byte table.
        unsafe {
            let table = _mm512_broadcast_i32x4(_mm_loadu_si128(set.by_low_bits.as_ptr().cast()));
            _mm512_cmpeq_epi8_mask(_mm512_shuffle_epi8(table, block), block)
        }
    }

    #[inline(always)]
    fn running_parity(self, mask: u64) -> u64 {
        // SAFETY: `self` proves PCLMULQDQ.
        unsafe { avx2::carryless_times_ones(mask) }
    }
}
