//! Writing and splicing.

use mcpwire_core::protocol::RpcError;
use mcpwire_core::write::{self, Object};
use proptest::prelude::*;

use crate::generate::{document, seeded, text};
use crate::oracles::writer::{check_copies, check_splice, check_text, written};
use crate::{id, json};

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_text_is_escaped_as_serde_json_does(text in text(), repeats in 1..6usize) {
        check_text(&text.repeat(repeats));
    }

    #[test]
    fn copies_keep_every_value(source in document()) {
        check_copies(json(&source));
    }

    #[test]
    fn a_splice_changes_only_what_it_is_given(source in document(), chosen: u64, new in document()) {
        check_splice(json(&source), chosen, json(&new));
    }

    #[test]
    fn numbers_read_back_as_they_were(wide: i128, narrow: i64, float: f64) {
        prop_assert_eq!(written(|out| write::integer(out, wide)), wide.to_string());
        prop_assert_eq!(written(|out| write::integer(out, narrow)), narrow.to_string());
        prop_assert_eq!(json(&written(|out| write::float(out, float))).as_f64(), Some(float));
    }
}

#[test]
fn text_that_is_all_escapes_is_written_whole() {
    for unit in ["\0", "\u{2028}", "\0\u{2029}"] {
        for plain in [0, 1, 2, 63, 1021, 1022, 1023] {
            check_text(&format!("\n{}{}", "x".repeat(plain), unit.repeat(400)));
        }
    }
}

#[test]
fn a_whole_float_has_no_fraction_and_one_that_json_lacks_is_null() {
    let numbers = [3.0, -0.5, f64::NAN, f64::NEG_INFINITY];
    assert_eq!(written(|out| write::array(out, numbers, write::float)), "[3,-0.5,null,null]");
}

#[test]
fn an_object_has_a_comma_between_members_of_every_kind() {
    let text = written(|out| {
        let mut object = Object::new(out);
        object.raw_members(b"").boolean("a", true).raw_members(br#""b":1,"c":2"#).object("d");
        object.copy_except(json(r#"{"\u0065": [ ], "\u0066": 0}"#), &["f"]).json("g", json("1.0"));
    });
    assert_eq!(text, r#"{"a":true,"b":1,"c":2,"d":{},"\u0065":[ ],"g":1.0}"#);
}

#[test]
fn a_result_repeats_the_id_as_it_was_written() {
    let response = written(|out| write::result(out, id("1.0E2"), b"{}"));
    assert_eq!(response, r#"{"jsonrpc":"2.0","id":1.0E2,"result":{}}"#);
}

#[test]
fn a_notification_has_no_id() {
    let note = written(|out| write::notification(out, "a", |_| {}));
    assert_eq!(note, r#"{"jsonrpc":"2.0","method":"a","params":{}}"#);
}

#[test]
fn an_error_without_an_id_leaves_it_out_and_fits_on_one_line() {
    let error = RpcError::internal("a\nb").with_data(json("[\r\n1\n]"));
    assert_eq!(
        written(|out| write::error(out, None, &error)),
        r#"{"jsonrpc":"2.0","error":{"code":-32603,"message":"a\nb","data":[1]}}"#
    );
}

#[test]
fn quoted_text_is_short_and_has_no_controls() {
    assert_eq!(RpcError::quote("a\n\u{1b}\""), r#""a\n\u{1b}\"""#);
    assert_eq!(RpcError::quote(&"é".repeat(121)), format!("\"{}\"...", "é".repeat(120)));
}

#[test]
#[should_panic = "outside the source"]
fn a_splice_refuses_a_view_of_another_text() {
    write::splice(&mut Vec::new(), json("[1]"), &mut [(json(&2.to_string()), b"3")]);
}

#[test]
#[should_panic = "outside the source"]
fn a_splice_refuses_edits_that_overlap() {
    let source = json("[1]");
    write::splice(&mut Vec::new(), source, &mut [(source, b"2"), (source.elements().next().unwrap(), b"3")]);
}
