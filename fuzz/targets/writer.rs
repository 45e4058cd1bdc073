//! What is written parses, and a splice changes only what it is given. The input is any text, or
//! `source|new value|bits that choose the members`.

#![no_main]

use mcpwire_core::Json;
use mcpwire_fuzz::{core_oracles::writer, parts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    writer::check_text(&String::from_utf8_lossy(input));
    let [source, new, bits] = parts(input);
    if let Ok(source) = Json::parse(source) {
        writer::check_copies(source);
        let chosen = bits.iter().fold(0, |chosen, &byte| chosen << 8 | u64::from(byte));
        writer::check_splice(source, chosen, Json::parse(new).unwrap_or(Json::EMPTY_OBJECT));
    }
});
