//! Plain loops over bytes, which the compiler vectorises where it can.

#![forbid(unsafe_code)]

use super::{BLOCK, ByteSet, Kernel, Lanes};

#[inline(never)]
pub(super) fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Portable)
}

#[derive(Clone, Copy)]
struct Portable;

impl Lanes for Portable {
    type Block = [u8; BLOCK];

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block {
        *bytes
    }

    #[inline(always)]
    fn splat(self, byte: u8) -> Self::Block {
        [byte; BLOCK]
    }

    #[inline(always)]
    fn or(self, left: Self::Block, right: Self::Block) -> Self::Block {
        core::array::from_fn(|at| left[at] | right[at])
    }

    #[inline(always)]
    fn xor(self, left: Self::Block, right: Self::Block) -> Self::Block {
        core::array::from_fn(|at| left[at] ^ right[at])
    }

    #[inline(always)]
    fn equal(self, block: Self::Block, byte: u8) -> u64 {
        mask(&block, |other| other == byte)
    }

    #[inline(always)]
    fn between(self, block: Self::Block, low: u8, high: u8) -> u64 {
        mask(&block, |byte| byte.wrapping_sub(low) <= high - low)
    }

    #[inline(always)]
    fn among(self, block: Self::Block, set: &ByteSet) -> u64 {
        set.members.iter().fold(0, |found, &member| found | self.equal(block, member))
    }
}

#[inline(always)]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8) -> bool) -> u64 {
    // The product moves the low bit of each of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut hits = [0; BLOCK];
    for (hit, &byte) in hits.iter_mut().zip(block) {
        *hit = u8::from(test(byte));
    }
    let words = hits.as_chunks().0.iter().rev();
    words.fold(0, |mask, word| mask << 8 | u64::from_le_bytes(*word).wrapping_mul(GATHER) >> 56)
}
