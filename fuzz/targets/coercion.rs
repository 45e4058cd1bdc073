//! A valid argument never changes, and a coerced one is valid. The input is `schema|value`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_fuzz::oracles::coercion::check(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mcpwire_fuzz::mutate_json(include_str!("../dictionaries/coercion"), data, size, max_size, seed)
});
