//! A URI template matches its expansions, and finds their variables.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_fuzz::oracles::templates::check(input));
