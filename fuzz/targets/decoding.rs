//! Tool arguments and a client's results decode as serde_json decodes them.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_fuzz::oracles::decoding::check(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mcpwire_fuzz::mutate_json(include_str!("../dictionaries/decoding"), data, size, max_size, seed)
});
