//! The attributes: awkward uses work, and a wrong one is told what to write.

mod awkward;

#[test]
fn each_wrong_use_is_told_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/macros/wrong/*.rs");
}
