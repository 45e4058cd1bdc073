//! Views of JSON values.

use std::borrow::Cow;

use mcpwire_core::{Json, Kind};
use proptest::prelude::*;

use crate::generate::{document, seeded};
use crate::json;
use crate::oracles::scanner::check_views;

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn views_show_what_serde_json_reads(text in document()) {
        check_views(json(&text));
    }
}

#[test]
fn children_end_in_the_right_place_at_every_alignment() {
    for length in 0..140 {
        let pad = "x".repeat(length);
        check_views(json(&format!(r#"["{pad}\\",["{pad}\"]",[[]]],{{"{pad}":"}}"}},"{pad}"]"#)));
        check_views(json(&format!("[{}{},1]", "[".repeat(length / 2 + 1), "]".repeat(length / 2 + 1))));
    }
}

#[test]
fn each_value_has_its_kind() {
    let kinds: Vec<_> = json(r#"[null,true,false,-1,"",[],{}]"#).elements().map(Json::kind).collect();
    let expected =
        [Kind::Null, Kind::Boolean, Kind::Boolean, Kind::Number, Kind::String, Kind::Array, Kind::Object];
    assert_eq!(kinds, expected);
}

#[test]
fn a_key_is_found_however_it_is_escaped_and_the_first_of_two_wins() {
    let object = json(r#"{"a\/b":1,"a/b":2,"\u00e9":3,"A":4}"#);
    assert_eq!(object.pick(["a/b", "é", "a", r"a\/b"]), [Some(json("1")), Some(json("3")), None, None]);
}

#[test]
fn surrogates_decode_in_pairs_and_alone_to_the_replacement_character() {
    for (written, said) in [
        (r#""\ud83c\udf0d""#, "🌍"),
        (r#""\ud83c""#, "\u{fffd}"),
        (r#""\udf0d\ud83c""#, "\u{fffd}\u{fffd}"),
        (r#""\ud83c\ud83c\udf0d""#, "\u{fffd}🌍"),
        (r#""\ud83c\u0041\ud83c\n""#, "\u{fffd}A\u{fffd}\n"),
    ] {
        assert_eq!(json(written).text().unwrap().decode(), said);
        check_views(json(written));
    }
}

#[test]
fn text_without_escapes_is_borrowed() {
    assert!(matches!(json(r#""é""#).text().unwrap().decode(), Cow::Borrowed("é")));
}

#[test]
fn the_extreme_integers_are_read_in_any_spelling() {
    for extreme in [i128::MIN, i128::MAX] {
        assert_eq!(json(&format!("{extreme}.0")).as_integer(), Some(extreme));
        assert_eq!(json(&format!("{extreme}0")).as_integer(), None);
    }
}

#[test]
fn long_strings_are_found_whole_and_decoded_at_every_alignment() {
    for offset in 0..130 {
        let (pad, tail) = (" ".repeat(offset), "x".repeat(offset % 7));
        let long = format!(r#""{}{tail}\\""#, r#"é\"\n\ud83c\udf0d, plain"#.repeat(12));
        let (just, under) = (format!(r#""{}""#, "y".repeat(198)), format!(r#""{}""#, "z".repeat(197)));
        let text = format!(r#"[{pad}"short",{{{long}:{just}}},{under},{long}]"#);
        let mut found = Vec::new();
        json(&text).for_each_long_string(200, |string| found.push(string.as_str()));
        assert_eq!(found, [&long, &just, &long], "at {offset}");
        check_views(json(&text));

        let mut alone = Vec::new();
        json(&long).for_each_long_string(200, |string| alone.push(string.as_str()));
        assert_eq!(alone, [&long]);
    }
}
