//! The scanner and the views of JSON, against serde_json.

use mcpwire_core::{Backend, Json, Kind, Scanner};

use super::reference;

/// Every back end gives the portable one's result, and accepts exactly what serde_json does within
/// `max_depth`. Returns the value if it is valid.
pub fn check_verdict(text: &[u8], max_depth: usize) -> Option<Json<'_>> {
    let scan = |backend| Json::parse_with(text, Scanner::default().backend(backend).max_depth(max_depth));
    let mut backends: Vec<_> = Backend::available().collect();
    let portable = scan(backends.pop().expect("the portable back end"));
    for backend in backends {
        assert_eq!(scan(backend), portable, "{} on {}", backend.name(), text.escape_ascii());
    }
    let expected = reference::value(text).filter(|value| reference::depth(value) <= max_depth);
    assert_eq!(portable.ok().map(Json::as_str), expected, "{portable:?} on {}", text.escape_ascii());
    if let Err(error) = portable {
        assert!(error.offset <= text.len(), "{error} is outside {}", text.escape_ascii());
    }
    portable.ok()
}

/// Every reading of `json`, and of each value inside it, is serde_json's.
pub fn check_views(json: Json<'_>) {
    let mut pending = vec![json];
    while let Some(json) = pending.pop() {
        check_scalar(json);
        check_children(json);
        pending.extend(json.elements().chain(json.members().map(|member| member.value)));
    }
}

fn check_children(json: Json<'_>) {
    let written = json.as_str();
    assert_eq!(json.elements().map(Json::as_str).collect::<Vec<_>>(), reference::elements(written));

    let members = reference::members(written);
    let seen: Vec<_> = json.members().map(|member| (member.key.to_string(), member.value.as_str())).collect();
    assert_eq!(seen, members);
    // Each look-up is a walk, so a few keep the check linear.
    for key in members.iter().rev().take(3).map(|(key, _)| key.as_str()).chain(["absent"]) {
        let first = members.iter().find(|(name, _)| name == key).map(|&(_, value)| value);
        assert_eq!(json.get(key).map(Json::as_str), first, "{key:?} in {json}");
        assert_eq!(json.pick([key]), [json.get(key)]);
    }
}

fn check_scalar(json: Json<'_>) {
    let written = json.as_str();
    let said = reference::string(written);
    assert_eq!(json.text().map(|text| text.decode().into_owned()), said);
    if let Some((text, said)) = json.text().zip(said) {
        assert_eq!(text.chars().collect::<String>(), said);
        assert!(json.says(&said) && !json.says(&format!("{said}x")), "{json}");
        let spelling = &written[1..written.len() - 1];
        assert_eq!(text == spelling, said == spelling, "{json}");
        let respelled = serde_json::to_vec(&said).unwrap();
        assert_eq!(Json::parse(&respelled).unwrap().text(), Some(text));
    }
    assert_eq!(json.as_bool(), serde_json::from_str(written).ok());
    assert_eq!(json.kind() == Kind::Null, written == "null");

    let nearest = written.parse::<f64>().ok();
    assert_eq!(json.kind() == Kind::Number, nearest.is_some(), "{json}");
    assert_eq!(json.as_f64(), nearest.filter(|number| number.is_finite()));
    match (json.as_integer(), serde_json::from_str::<i128>(written)) {
        (whole, Ok(plain)) => assert_eq!(whole, Some(plain)),
        (Some(whole), Err(_)) => assert_eq!(Some(whole as f64), nearest),
        // A float tells a whole number from a fraction as long as it keeps all the digits.
        (None, Err(_)) => assert!(
            written.len() > 15
                || !nearest
                    .is_some_and(|number| number.fract() == 0.0 && (1.0..1e38).contains(&number.abs())),
            "{json} is whole"
        ),
    }
}
