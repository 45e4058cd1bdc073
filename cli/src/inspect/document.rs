//! The JSON document of `--arguments`.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use mcpwire::wire::Json;
use mcpwire::{Error, Limits};

use super::values::Members;

/// `-` is standard input.
pub(super) fn read(path: &Path) -> mcpwire::Result<Members> {
    let from_stdin = path == Path::new("-");
    let name = if from_stdin { "standard input".into() } else { path.display().to_string() };
    let fault = |problem: &dyn std::fmt::Display| Error::new(format!("{name}: {problem}"));
    let source: Box<dyn Read> = match from_stdin {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(|error| fault(&error))?),
    };
    let (limit, mut bytes) = (Limits::default().max_message, Vec::new());
    if source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| fault(&error))? > limit {
        return Err(fault(&format!("it is larger than a message may be ({limit} bytes)")));
    }
    // Windows PowerShell's `>` writes UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(fault(&"the text is not UTF-8; save it as UTF-8"));
    }
    let json = strict(&text);
    let members = serde_json::from_slice(&json).map_err(|error| {
        fault(&format!("{error}\n--arguments takes one JSON object, such as {{\"text\": \"hi\"}}"))
    })?;
    let mut keys =
        Json::parse(&json).map_err(|error| fault(&error))?.members().map(|member| member.key.decode());
    let mut seen = HashSet::new();
    match keys.find(|key| !seen.insert(key.clone())) {
        Some(key) => Err(fault(&format!("{key:?} is given twice"))),
        None => Ok(members),
    }
}

/// Puts spaces in the place of comments and trailing commas, so that a fault keeps its line and column.
fn strict(text: &str) -> Vec<u8> {
    let mut json = text.as_bytes().to_vec();
    let (mut scanner, mut comma) = (Scanner::new(text, &ScannerOptions::default()), None);
    while let Ok(Some(token)) = scanner.scan() {
        let span = scanner.token_start()..scanner.token_end();
        let surplus = match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => Some(span),
            Token::CloseBrace | Token::CloseBracket => comma.take(),
            _ => {
                comma = matches!(token, Token::Comma).then_some(span);
                None
            }
        };
        json[surplus.unwrap_or_default()]
            .iter_mut()
            .filter(|byte| **byte != b'\n')
            .for_each(|byte| *byte = b' ');
    }
    json
}
