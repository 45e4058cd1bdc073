//! Keeping a result short enough for a model to read.

use std::borrow::Cow;

/// Cuts a text to its first `max_chars` characters, at the end of a line if one is near, and adds a
/// sentence that tells the model so. A text that fits is returned as it is.
///
/// ```
/// let cut = mcpwire::truncate("one\ntwo\nthree\nfour", 14);
/// assert_eq!(cut, "one\ntwo\nthree\n[Cut short: this is the first 13 of 18 characters. Ask for less to see the rest.]");
/// ```
pub fn truncate<'a>(text: impl Into<Cow<'a, str>>, max_chars: usize) -> Cow<'a, str> {
    let text = text.into();
    let Some((limit, _)) = text.char_indices().nth(max_chars) else { return text };
    let kept =
        &text[..text[..limit].rfind('\n').filter(|line_end| *line_end >= limit - limit / 5).unwrap_or(limit)];
    let (shown, all) = (kept.chars().count(), text.chars().count());
    format!(
        "{kept}\n[Cut short: this is the first {shown} of {all} characters. Ask for less to see the rest.]"
    )
    .into()
}
