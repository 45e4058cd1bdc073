//! The framer of server-sent events.

use proptest::prelude::*;
use proptest::sample::select;

use crate::generate::{cuts, joined, seeded};
use crate::oracles::framing::{Events, Seen, check_events};

const PIECES: &[&str] = &[
    "\n",
    "\n\n",
    "\r",
    "\r\n",
    "\ndata: ",
    "data",
    "\nevent:",
    "\nid:",
    "\nretry:",
    ":",
    " ",
    "1",
    "a",
    "\0",
    "\u{feff}",
    r#"{"id":1}"#,
];

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_split_gives_the_same_events(
        stream in joined(select(PIECES).prop_map(String::from), 40),
        limit in 0..16usize,
        cuts in cuts(),
    ) {
        check_events(stream.as_bytes(), limit, &cuts);
    }
}

fn read(stream: &str) -> Events<Seen> {
    check_events(stream.as_bytes(), 100, &[3])
}

fn data(stream: &str, limit: usize) -> Vec<Seen> {
    check_events(stream.as_bytes(), limit, &[3]).events.into_iter().map(|(_, data, _)| data).collect()
}

#[test]
fn every_line_ending_and_a_byte_order_mark_give_the_same_events() {
    let stream = "event: e\n: comment\nid: 7\ndata:a\ndata:  b\n\ndata\n\n";
    let expected = [
        (b"e".to_vec(), Seen::Whole(b"a\n b".to_vec()), Some(b"7".to_vec())),
        (b"message".to_vec(), Seen::Whole(Vec::new()), Some(b"7".to_vec())),
    ];
    for mark in ["", "\u{feff}"] {
        for ending in ["\n", "\r", "\r\n"] {
            assert_eq!(read(&format!("{mark}{}", stream.replace('\n', ending))).events, expected);
        }
    }
}

#[test]
fn the_limit_counts_the_joined_data() {
    let stream = "data: 12\r\ndata: 3\r\n\r\n";
    assert_eq!(data(stream, 5), [Seen::Whole(b"12\n3".to_vec())]);
    assert_eq!(data(stream, 4), [Seen::Whole(b"12\n3".to_vec())]);
    assert_eq!(data(stream, 3), [Seen::Oversized { id: None, answer: true }]);
}

#[test]
fn the_stream_goes_on_after_an_oversized_event_whose_id_is_found_anywhere() {
    for (first, last) in [(r#""id":7"#, r#""result":[1,2]"#), (r#""result":[1,2]"#, r#""id":7"#)] {
        assert_eq!(
            data(&format!("data: {{{first},\ndata: {last}}}\n\ndata: 1\n\n"), 8),
            [Seen::Oversized { id: Some("7".into()), answer: false }, Seen::Whole(b"1".to_vec())]
        );
    }
}

#[test]
fn an_event_that_is_cut_off_counts_for_nothing() {
    let read = read("id: 1\n\nid: 2\ndata: a\n");
    assert_eq!((read.events.len(), read.last_id), (0, Some(b"1".to_vec())));
}

#[test]
fn an_unusable_id_is_ignored_and_an_empty_one_resets() {
    let last_id = |id: &str| read(&format!("id: 1\n\nid: {id}\n\n")).last_id;
    assert_eq!(last_id("a\0"), Some(b"1".to_vec()));
    assert_eq!(last_id(&"a".repeat(4096)), Some(vec![b'a'; 4096]));
    assert_eq!(last_id(&"a".repeat(4097)), Some(b"1".to_vec()));
    assert_eq!(last_id(""), None);
}

#[test]
fn an_unusable_retry_is_ignored() {
    for retry in ["", "+5", "5s", "99999999999999999999", &format!("{}5", "0".repeat(5000))] {
        assert_eq!(read(&format!("retry: 250\nretry: {retry}\n")).retry_ms, Some(250));
    }
}
