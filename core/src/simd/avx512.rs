//! One 512-bit register a block.

use core::arch::x86_64::*;

use super::{Ascii, BLOCK, ByteSet, Kernel, Lanes, avx2, entry_point};

entry_point!(
    Avx512,
    "avx512f",
    "avx512bw",
    "avx512vbmi",
    "avx512vbmi2",
    "avx2",
    "bmi1",
    "bmi2",
    "lzcnt",
    "pclmulqdq",
    "popcnt"
);

/// Only `run` makes one, so every method may assume the features that `run` enables.
#[derive(Clone, Copy)]
struct Avx512;

impl Avx512 {
    #[inline(always)]
    fn translate(self, block: __m512i, marked: u64, table: &Ascii) -> __m512i {
        let (low, high) = (self.load_first(table), self.load_first(&table[BLOCK..]));
        // SAFETY: `self` proves the features.
        unsafe { _mm512_mask2_permutex2var_epi8(low, block, marked, high) }
    }

    #[inline(always)]
    fn store_only(self, block: __m512i, kept: u64, out: &mut [u8]) {
        let out = &mut out[..BLOCK];
        // SAFETY: `self` proves the features, and the unaligned store writes exactly `out`.
        unsafe { _mm512_storeu_si512(out.as_mut_ptr().cast(), _mm512_maskz_compress_epi8(kept, block)) }
    }

    /// Puts a backslash before each of 32 bytes, and keeps those before the `marked` ones.
    #[inline(always)]
    fn widen_half(self, half: __m256i, marked: u32, out: &mut [u8]) {
        const BACKSLASHES: u64 = 0x5555_5555_5555_5555;
        // SAFETY: `self` proves the features.
        let (pairs, kept) = unsafe {
            let second = _mm512_slli_epi16::<8>(_mm512_cvtepu8_epi16(half));
            (self.or(second, _mm512_set1_epi16(b'\\'.into())), _pdep_u64(marked.into(), BACKSLASHES))
        };
        self.store_only(pairs, kept | !BACKSLASHES, out);
    }
}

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
    fn xor(self, left: __m512i, right: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_xor_si512(left, right) }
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
    fn try_widen(self, block: __m512i, marked: u64, letters: &Ascii, out: &mut [u8; 2 * BLOCK]) -> bool {
        let block = self.translate(block, marked, letters);
        // SAFETY: `self` proves the features.
        let (low, high) = unsafe { (_mm512_castsi512_si256(block), _mm512_extracti64x4_epi64::<1>(block)) };
        self.widen_half(low, marked as u32, out);
        self.widen_half(high, (marked >> 32) as u32, &mut out[32 + (marked as u32).count_ones() as usize..]);
        true
    }

    #[inline(always)]
    fn try_narrow(
        self,
        block: __m512i,
        kept: u64,
        marked: u64,
        meanings: &Ascii,
        out: &mut [u8; BLOCK],
    ) -> bool {
        self.store_only(self.translate(block, marked, meanings), kept, out);
        true
    }

    #[inline(always)]
    fn running_parity(self, mask: u64) -> u64 {
        // SAFETY: `self` proves PCLMULQDQ.
        unsafe { avx2::carryless_times_ones(mask) }
    }
}
