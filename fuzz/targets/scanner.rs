//! The scanner and the views against serde_json, and every back end against the portable one.

#![no_main]

use mcpwire_core::Scanner;
use mcpwire_fuzz::core_oracles::{message, scanner};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    if let Some(json) = scanner::check_verdict(text, Scanner::DEEPEST) {
        scanner::check_views(json);
        scanner::check_verdict(text, text.len() % 8);
    }
    message::check(text);
});
