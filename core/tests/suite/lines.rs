//! The line framer, and what is learnt of a line past the limit.

use mcpwire_core::framing::LineFramer;
use proptest::prelude::*;
use proptest::sample::select;

use crate::generate::{cuts, joined, message, seeded};
use crate::oracles::framing::{Seen, check_lines};

const PIECES: &[&str] =
    &["\n", "\n", "\r", "\r\n", " ", "\t", "\u{feff}", "a", "{", "}", "\"", r#"{"id":1}"#];

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_split_gives_the_same_lines(
        stream in joined(select(PIECES).prop_map(String::from), 30),
        limit in 0..16usize,
        cuts in cuts(),
    ) {
        check_lines(stream.as_bytes(), limit, &cuts);
    }

    #[test]
    fn an_oversized_message_gives_the_id_that_serde_json_finds(
        message in message(),
        limit in 0..16usize,
        cuts in cuts(),
    ) {
        check_lines(message.replace('\n', " ").as_bytes(), limit, &cuts);
    }
}

fn whole(line: &str) -> Seen {
    Seen::Whole(line.into())
}

fn oversized(id: Option<&str>, answer: bool) -> Seen {
    Seen::Oversized { id: id.map(String::from), answer }
}

#[test]
fn the_limit_counts_a_line_without_its_ending() {
    for ending in ["\n", "\r\n", "\r", ""] {
        for cut in 1..8 {
            let lines = |line| check_lines(format!("{line}{ending}").as_bytes(), 4, &[cut]);
            assert_eq!(lines("123"), [whole("123")]);
            assert_eq!(lines("1234"), [whole("1234")]);
            assert_eq!(lines("12345"), [oversized(None, true)]);
        }
    }
}

#[test]
fn blank_lines_are_skipped_and_a_lone_return_ends_nothing() {
    let lines = check_lines("\u{feff}\r\n \t\n\n1\r2\r\n\u{feff}3".as_bytes(), 9, &[2]);
    assert_eq!(lines, [whole("1\r2"), whole("\u{feff}3")]);
}

#[test]
fn the_stream_goes_on_after_an_oversized_message_whose_id_is_found_anywhere() {
    let bulk = format!(r#""params":{{"id":0,"text":"\"id\":0,}}{}\\"}}"#, "x".repeat(3000));
    for (members, expected) in [
        (format!(r#""id":7,"method":"a",{bulk}"#), oversized(Some("7"), true)),
        (format!(r#""method":"a",{bulk}, "\u0069d" : "a b\"" "#), oversized(Some(r#""a b\"""#), true)),
        (format!(r#""method":"a",{bulk}"#), oversized(None, false)),
        (format!(r#""result":{{{bulk}}},"id":7"#), oversized(Some("7"), false)),
        (format!(r#""method":"a","id":{}"#, "1".repeat(3000)), oversized(None, true)),
    ] {
        let lines = check_lines(format!("\u{feff}{{{members}}}\n[]\n").as_bytes(), 100, &[64]);
        assert_eq!(lines, [expected, whole("[]")]);
    }
}

#[test]
fn an_oversized_message_with_an_ambiguous_id_has_none() {
    for ids in [r#""id":1,"id":2"#, r#""id":1,"ID":2"#, r#""Id":1,"id":2"#, r#""ID":1"#] {
        let lines = check_lines(format!(r#"{{"method":"a",{ids}}}"#).as_bytes(), 4, &[3]);
        assert_eq!(lines, [oversized(None, true)]);
    }
}

#[test]
fn a_line_that_arrives_whole_is_not_copied() {
    let stream = &b"[1]\n"[..];
    assert_eq!(LineFramer::new(9).next(&mut &*stream).unwrap().unwrap().as_ptr(), stream.as_ptr());
}
