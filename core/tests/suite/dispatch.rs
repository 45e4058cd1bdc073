//! Tables of method names, and the names that MCP defines.

use mcpwire_core::MethodTable;
use mcpwire_core::protocol::{LogLevel, Method, Revision};

use crate::json;

fn look_up<T: Copy>(table: &MethodTable<T>, written: &str) -> Option<T> {
    table.get(json(&format!("\"{written}\"")).text().unwrap()).copied()
}

/// Names of one length with the same first, middle and last byte, which all want the same slot.
fn colliding(count: usize) -> &'static [(&'static str, usize)] {
    (0..count).map(|index| (&*format!("a{index:03}m___z").leak(), index)).collect::<Vec<_>>().leak()
}

#[test]
fn a_name_is_found_in_any_spelling_and_no_other_name_is() {
    static TABLE: MethodTable<u8> = MethodTable::new(&[("a/b", 1), ("", 2), ("x", 3), ("é\"", 4)]);
    for (written, value) in [("a/b", 1), (r"\u0061\/b", 1), ("", 2), ("x", 3), (r#"é\""#, 4)] {
        assert_eq!(look_up(&TABLE, written), Some(value), "{written}");
    }
    for written in ["A/b", "a/", "a/b ", r"a\\/b", r"a/b\u0000", "y"] {
        assert_eq!(look_up(&TABLE, written), None, "{written}");
    }
}

#[test]
fn an_empty_table_finds_nothing() {
    assert_eq!(look_up(&MethodTable::<u8>::new(&[]), "a"), None);
}

#[test]
fn a_full_table_of_colliding_names_finds_each() {
    let entries = colliding(255);
    let table = MethodTable::new(entries);
    for &(name, value) in entries {
        assert_eq!(look_up(&table, name), Some(value));
    }
    assert_eq!(look_up(&table, "a255m___z"), None);
}

#[test]
#[should_panic = "at most 255"]
fn a_table_refuses_a_256th_name() {
    MethodTable::new(colliding(256));
}

#[test]
#[should_panic = "repeated"]
fn a_table_refuses_a_repeated_name() {
    MethodTable::new(&[("a", 1), ("a", 2)]);
}

#[test]
#[should_panic = "backslash"]
fn a_table_refuses_a_backslash() {
    MethodTable::new(&[(r"a\n", 1)]);
}

#[test]
fn every_name_in_mcp_resolves_to_its_value() {
    let text = |name: &str| json(format!("\"{name}\"").leak()).text().unwrap();
    for &method in Method::ALL {
        assert_eq!(Method::from_text(text(method.name())), Some(method));
        assert_eq!(Method::from_text(text(&method.name().replace('/', r"\/"))), Some(method));
    }
    for &level in LogLevel::ALL {
        assert_eq!(LogLevel::from_text(text(level.name())), Some(level));
    }
    for &revision in Revision::ALL {
        assert_eq!(Revision::from_text(text(revision.name())), Some(revision));
    }
    assert!(Revision::ALL.is_sorted_by_key(|revision| revision.name()));
}
