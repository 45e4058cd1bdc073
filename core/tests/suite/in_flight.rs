//! Unanswered calls and their cancellation.

use mcpwire_core::protocol::InFlight;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::generate::seeded;
use crate::id;

const IDS: &[&str] = &["1", "1.0", "10e-1", r#""1""#, r#""\u0031""#, "2", "1.5", r#""1.5""#, "1e99"];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn calls_end_once_as_in_a_plain_list(steps in vec((0..3, select(IDS), any::<Index>()), 0..40)) {
        let (mut calls, mut listed) = (InFlight::default(), Vec::new());
        for (step, written, index) in steps {
            if step == 0 || listed.is_empty() {
                listed.push((id(written), calls.begin(id(written), listed.len()), Some(listed.len())));
            } else if step == 1 {
                let (_, ticket, value) = index.get_mut(&mut listed);
                prop_assert_eq!(calls.get_mut(ticket).copied(), *value);
                prop_assert_eq!(calls.finish(ticket), value.take());
            } else {
                let named = listed.iter_mut().filter(|call| call.0 == id(written));
                let expected: Vec<_> = named.filter_map(|call| call.2.take()).collect();
                prop_assert_eq!(calls.cancel(id(written)).collect::<Vec<_>>(), expected);
            }
            prop_assert_eq!(calls.is_empty(), listed.iter().all(|call| call.2.is_none()));
        }
        let mut left: Vec<_> = calls.drain().collect();
        left.sort_unstable();
        prop_assert_eq!(left, listed.iter().filter_map(|call| call.2).collect::<Vec<_>>());
        prop_assert!(calls.is_empty());
    }
}

#[test]
fn a_late_reply_does_not_land_on_an_id_that_is_used_again() {
    let mut calls = InFlight::default();
    let first = calls.begin(id("1"), "first");
    assert_eq!(calls.cancel(id("1")).collect::<Vec<_>>(), ["first"]);
    let second = calls.begin(id("1"), "second");
    assert_eq!(calls.finish(&first), None);
    assert_eq!(calls.finish(&second), Some("second"));
}
