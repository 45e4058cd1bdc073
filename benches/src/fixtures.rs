//! The data that every server's tools return, the same on each run.
//!
//! | Tool | Arguments | Result |
//! |---|---|---|
//! | `echo`, `echo_async`, `echo_plain` | `text` | That text: at once, from a future, and from a plain function |
//! | `save` | `path`, `text` | That text. Only mcpwire's server has it, for a gateway's rule on the path |
//! | `count_words` | `text` | The number of its words, as in the README |
//! | `block_plain`, `block_inline`, `block_async` | `text` | That text, after sleeping on its thread for [`BLOCKED`] |
//! | `keep_rows`, `keep_vector`, `keep_trees` | [`Rows`], [`Vector`], [`Trees`] | The arguments, as `query` returns its own |
//! | `query` | none | A clone of [`ROWS`], as structured content and as its JSON text, with an `outputSchema` |
//! | `image` | none | [`IMAGE`], encoded during the call |
//! | `progress` | none | Progress 1 to [`PROGRESS_EVENTS`] with that total, then [`PROGRESS_TEXT`] |
//!
//! `--tools N` adds [`generated_tools`], all listed on one page. The resource `notes://note/{title}` has the text
//! [`note`], as has the prompt `summarise`, whose argument `title` completes to [`titles`].

use std::sync::LazyLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the tools that block do.
pub fn after_blocking(text: String) -> String {
    std::thread::sleep(BLOCKED);
    text
}

/// How long they block.
pub const BLOCKED: Duration = Duration::from_millis(200);
/// The text of a small `echo`.
pub const SMALL_TEXT: &str = "hello world";
/// How many events the `progress` tool sends.
pub const PROGRESS_EVENTS: u32 = 100;
/// What the `progress` tool returns.
pub const PROGRESS_TEXT: &str = "done";
/// The media type of [`IMAGE`].
pub const IMAGE_TYPE: &str = "image/png";

/// Noise that is 1 MB long in base64.
pub static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut random = Random::default();
    (0..750_000).map(|_| random.below(256) as u8).collect()
});

/// A source file of 102 kB as a JSON string, with an escape about every 30 bytes.
pub static CODE: LazyLock<String> = LazyLock::new(|| {
    let mut random = Random::default();
    let mut code = String::new();
    while code.len() < 98_500 {
        let [a, b, c] = [(); 3].map(|()| random.pick(WORDS));
        code += &match random.below(8) {
            0 => format!("pub fn {a}_{b}({c}: &mut Vec<u8>) -> Result<usize> {{\n"),
            1 => format!("    let {a} = self.{b}.get(\"{c}\")?;\n"),
            2 => format!("    // The {a} holds its {b} until the next {c} arrives.\n"),
            3 => format!("    if {a}.len() > {b}.capacity() {{\n"),
            4 => format!("        return Err(Error::new(\"{a}\", {b}));\n"),
            5 => format!("    {a}.extend_from_slice(&{b}[..{c}]);\n"),
            6 => format!("    for {a} in {b}.iter().rev() {{\n"),
            _ => "    }\n".to_owned(),
        };
    }
    code
});

/// A web server's log of 50 kB, with tabs, quotes and a little text past ASCII. Nothing has been tuned to it.
pub static LOG: LazyLock<String> = LazyLock::new(|| {
    let mut random = Random::default();
    let mut log = String::new();
    while log.len() < 47_000 {
        let [a, b] = [(); 2].map(|()| random.pick(WORDS));
        let [minute, second, host] = [60, 60, 255].map(|bound| random.below(bound));
        let (status, micros) = (random.pick(&["200", "200", "304", "404"]), random.below(90_000));
        log += &format!(
            "09:{minute:02}:{second:02}\t192.0.2.{host}\t\"GET /{a}?q={b} HTTP/1.1\"\t{status}\t{micros} µs\n"
        );
    }
    log
});

/// A hundred records, 9 kB as JSON.
pub static ROWS: LazyLock<Rows> = LazyLock::new(|| {
    let mut random = Random::default();
    let row = |id| Row {
        id,
        name: format!("{} {}", random.pick(WORDS), random.pick(WORDS)),
        score: f64::from(random.below(100_000)) / 100.0,
        active: random.below(2) == 0,
        tags: vec![random.pick(WORDS).to_owned(), random.pick(WORDS).to_owned()],
    };
    Rows { rows: (1..=100).map(row).collect() }
});

/// The result of a query.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Rows {
    /// The records found.
    pub rows: Vec<Row>,
}

/// One record.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Row {
    /// Its key.
    pub id: u32,
    /// Its title.
    pub name: String,
    /// How well it matched.
    pub score: f64,
    /// Whether it is in use.
    pub active: bool,
    /// Its labels.
    pub tags: Vec<String>,
}

/// An embedding.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Vector {
    /// Its coordinates.
    pub vector: Vec<f64>,
}

/// Documents of no fixed shape, each held as the server's own type for any JSON.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Trees<Any> {
    /// The documents.
    pub trees: Vec<Any>,
}

/// The text of a note.
pub fn note(title: &str) -> String {
    format!("The note on the {title} is short.")
}

/// The titles that begin with what was typed.
pub fn titles(typed: &str) -> Vec<String> {
    WORDS.iter().filter(|word| word.starts_with(typed)).map(|&word| word.to_owned()).collect()
}

/// A tool that is listed and never called.
#[derive(Clone, Debug)]
pub struct GeneratedTool {
    /// Unique among the tools.
    pub name: String,
    /// One sentence.
    pub description: String,
    /// A JSON Schema, as JSON text.
    pub input_schema: String,
}

/// The tools that `--tools count` adds.
pub fn generated_tools(count: usize) -> impl Iterator<Item = GeneratedTool> {
    let mut random = Random::default();
    (0..count).map(move |index| {
        let [a, b] = [(); 2].map(|()| random.pick(WORDS));
        GeneratedTool {
            name: format!("find_{a}_{index:04}"),
            description: format!("Finds each {a} whose {b} matches a query, most recent first."),
            input_schema: format!(
                r#"{{"type":"object","required":["query"],"properties":{{
                    "query":{{"type":"string","description":"Words to look for in the {b}"}},
                    "limit":{{"type":"integer","minimum":1,"maximum":100}},
                    "order":{{"type":"string","enum":["ascending","descending"]}}}}}}"#
            ),
        }
    })
}

/// A xorshift sequence. A library's generator may change between releases, and the inputs with it.
pub(crate) struct Random(u32);

impl Random {
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0 % bound
    }

    pub(crate) fn pick<'a>(&mut self, words: &[&'a str]) -> &'a str {
        words[self.below(words.len() as u32) as usize]
    }
}

impl Default for Random {
    fn default() -> Self {
        Self(0x9e37_79b9)
    }
}

const WORDS: &[&str] = &[
    "buffer", "frame", "cursor", "request", "header", "offset", "session", "token", "stream", "reply",
    "limit", "payload", "index",
];
