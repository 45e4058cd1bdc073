//! The oracles of the core's property tests, and how the targets divide their input.

#[path = "../../core/tests/suite/oracles/mod.rs"]
pub mod oracles;

/// Reads a framer's limit from the first byte, and the sizes of the pieces from the next two.
pub fn stream(input: &[u8]) -> Option<(&[u8], usize, [usize; 2])> {
    let (&[limit, short, long], stream) = input.split_first_chunk()?;
    Some((stream, limit.into(), [usize::from(short % 8), long.into()]))
}

/// Cuts the input at `|` into `N` parts. The last takes the rest, and any that are missing are empty.
pub fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |&byte| byte == b'|');
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}
