//! Keeps secrets out of what a server writes back, since that is logged and passed on.

use std::cmp::Reverse;
use std::fmt;

/// Replaces known secrets with `***`, also where they are escaped for JSON.
#[derive(Clone, Default)]
pub struct Mask {
    /// The longest first.
    texts: Vec<String>,
}

impl Mask {
    /// The words that mark the name of a secret, in lower case.
    pub const SECRET_WORDS: [&str; 8] =
        ["authorization", "cookie", "credential", "passphrase", "passwd", "password", "secret", "token"];

    /// Whether a variable or a header of this name is taken to hold a secret. In doubt, it is.
    pub fn is_secret_name(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        Self::SECRET_WORDS.iter().chain(&DOUBTFUL_WORDS).any(|word| name.contains(word))
    }

    /// Hides each line of `secret`.
    #[cold]
    pub fn add_secret(&mut self, secret: &str) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#);
        for line in secret.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let escaped = escape(line);
            self.texts.extend([line.into(), escape(&escaped), escaped.replace('/', r"\/"), escaped]);
        }
        self.texts.sort_by_key(|text| Reverse(text.len()));
        self.texts.dedup();
    }

    /// Hides a value that may be a credential, and each long part of it, such as the token after `Bearer`. Short
    /// texts, such as `true`, are no secrets, and hiding them would garble the message.
    #[cold]
    pub fn add_credential(&mut self, value: &str) {
        let parts = value.split([' ', ',', ';', '=']).filter(|part| part.len() >= SHORTEST_PART);
        let whole = Some(value).filter(|value| value.len() >= SHORTEST_VALUE);
        parts.chain(whole).for_each(|text| self.add_secret(text));
    }

    /// `text` without the secrets.
    pub fn apply(&self, text: &str) -> String {
        self.texts.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mask").finish_non_exhaustive()
    }
}

/// These also stand in ordinary names, such as `author` and `sortKey`.
const DOUBTFUL_WORDS: [&str; 3] = ["auth", "key", "pass"];
const SHORTEST_VALUE: usize = 6;
const SHORTEST_PART: usize = 8;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        let mut mask = Mask::default();
        mask.add_secret("a\"b\\c/d\nsecond");
        ["Bearer 12345678", "true"].into_iter().for_each(|value| mask.add_credential(value));
        let echo = r#"a"b\c/d a\"b\\c/d a\"b\\c\/d a\\\"b\\\\c/d second 12345678 Bearer true"#;
        assert_eq!(mask.apply(echo), "*** *** *** *** *** *** Bearer true");
    }
}
