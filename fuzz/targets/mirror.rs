//! Headers are accepted only if they say what the arguments do. The input is `schema|arguments|header`.

#![no_main]

use mcpwire_core::Json;
use mcpwire_fuzz::{core_oracles::mirror, parts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [schema, arguments, header] = parts(input);
    mirror::check_encoding(&String::from_utf8_lossy(header));
    if let (Ok(schema), Ok(arguments)) = (Json::parse(schema), Json::parse(arguments)) {
        mirror::check_mirrors(schema, arguments, header);
    }
});
