//! A server gives each request of a script one reply, and sends nothing to the wrong caller.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcpwire_fuzz::oracles::sessions::check_server(input));
