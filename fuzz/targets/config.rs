//! The gateway's config file reads as it is written, and no message shows its secrets.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_fuzz::oracles::config::check(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mcpwire_fuzz::mutate_json(include_str!("../dictionaries/config"), data, size, max_size, seed)
});
