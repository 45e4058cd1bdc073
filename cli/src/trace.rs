//! `--trace`: the wire transcript, with secrets masked.

use console::style;
use mcpwire::client::Traffic;
use mcpwire_service::Mask;
use regex::Regex;

use crate::terminal;

/// The transport masks credentials in HTTP heads. This masks what has the name of a secret anywhere else,
/// the passwords and queries of URIs, and the secrets that the command itself handed over, which servers tend to quote.
pub(crate) struct Trace {
    known: Mask,
    member: Regex,
    assignment: Regex,
    uri_password: Regex,
    uri_query: Regex,
}

impl Trace {
    pub(crate) fn new() -> Result<Self, regex::Error> {
        let name = format!("(?i-u:{}|{MORE_ENDINGS})", Mask::SECRET_WORDS.join("|"));
        Ok(Self {
            known: Mask::default(),
            member: Regex::new(&format!(r#"({name}"\s*:\s*")(?:[^"\\]|\\.)*"#))?,
            assignment: Regex::new(&format!(r#"({name}(?:=|: )(?:Bearer |Basic )?)[^\s"&\\]+"#))?,
            uri_password: Regex::new(r#"(://[^ \t\n"/:]*:)[^ \t\n"]*@"#)?,
            uri_query: Regex::new(r#"(://[^ \t\n"?{]*\?)[^ \t\n"]*[^ \t\n"\\]"#)?,
        })
    }

    /// Masks this value wherever it appears, if its name is that of a secret.
    pub(crate) fn hide(&mut self, name: &str, value: &str) {
        let value = value.trim().trim_start_matches("Bearer ").trim_start_matches("Basic ");
        if Mask::is_secret_name(name) && value.len() >= SHORTEST_SECRET {
            self.known.add_secret(value);
        }
    }

    pub(crate) fn show(&self, traffic: &Traffic<'_>) {
        let (mark, bytes) = match *traffic {
            Traffic::Sent(message) => (style(">").cyan(), message),
            Traffic::Received(message) => (style("<").green(), message),
            Traffic::HttpRequest(head) => (style(">").cyan().dim(), head.as_bytes()),
            Traffic::HttpResponse(head) => (style("<").green().dim(), head.as_bytes()),
            Traffic::Stray(line) => (style("stdout:").yellow(), line),
            Traffic::Stderr(line) => (style("stderr:").dim(), line),
            _ => return,
        };
        let mark = mark.for_stderr();
        let text = terminal::block(&self.mask(&String::from_utf8_lossy(bytes)));
        terminal::note(text.lines().map(|line| format!("{mark} {line}")).collect::<Vec<_>>().join("\n"));
    }

    fn mask(&self, text: &str) -> String {
        let text = self.known.apply(text);
        let text = self.uri_password.replace_all(&text, "${1}***@");
        let text = self.uri_query.replace_all(&text, "${1}***");
        self.assignment.replace_all(&self.member.replace_all(&text, "${1}***"), "${1}***").into_owned()
    }
}

/// Other ends of a secret's name in a message. A plain `key` is too common there.
const MORE_ENDINGS: &str = "credentials|(?:api|access|private|secret|[-_])key";
/// A shorter value would also match ordinary text.
const SHORTEST_SECRET: usize = 6;
