//! Any split of a stream gives the events that the HTML standard reads in it.

#![no_main]

use mcpwire_fuzz::{core_oracles::framing, stream};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((stream, limit, cuts)) = stream(input) {
        framing::check_events(stream, limit, &cuts);
    }
});
