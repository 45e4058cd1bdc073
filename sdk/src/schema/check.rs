//! Validating a value against a schema, and decoding it from the same tape.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use mcpwire_core::Json;
use mcpwire_core::protocol::RpcError;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use simd_json::{Deserializer, ErrorType, Tape};

use super::parse::{self, Scratch};
use super::plain::is_plain;
use super::tape::{Item, OnTape, repeated_name};
use super::{coerce::coerce, mend::mend};
use crate::encode;

/// A compiled JSON Schema, to check values that pass through undecoded.
#[derive(Debug)]
pub struct Schema(Checker);

impl Schema {
    /// Compiles a schema of any draft from 4 to 2020-12. A reference to another document is an error.
    pub fn parse(schema: Json<'_>) -> crate::Result<Self> {
        Ok(Self(Checker::compiled(super::decode(schema)?)?))
    }

    /// Checks a value as it stands, with no coercion. A repeated key is refused.
    pub fn validate(&self, value: Json<'_>) -> crate::Result<()> {
        Ok(self.0.check_sent(value)?)
    }
}

/// A compiled schema.
#[derive(Debug)]
pub(crate) struct Checker {
    schema: Value,
    validator: OnceLock<Validator<OnTape>>,
}

/// What is wrong with a value, in words that a model can act on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Mismatch(String);

impl Checker {
    /// For a schema of this program's own. One that cannot fail is compiled when it is first used: hosts start
    /// servers that they never call, and the validator would be over a third of their memory.
    pub(crate) fn new(schema: Value) -> Result<Self, Mismatch> {
        if is_plain(&schema) {
            Ok(Self { schema, validator: OnceLock::new() })
        } else {
            Self::compiled(schema)
        }
    }

    /// A reference to another document is an error, and is never fetched.
    pub(crate) fn compiled(schema: Value) -> Result<Self, Mismatch> {
        Ok(Self { validator: compile(&schema)?.into(), schema })
    }

    /// Validates and decodes `json`. Strings are borrowed from `scratch`.
    #[inline]
    pub(crate) fn decode<'a, T: Deserialize<'a>>(
        &self,
        json: Json<'_>,
        scratch: &'a mut Scratch,
    ) -> Result<T, Mismatch> {
        let Scratch { as_sent, repaired } = scratch;
        let tape = parse::tape_of(json, as_sent).ok().filter(|tape| repeated_name(&tape.0).is_none());
        if let Some(decoded) = tape.filter(|tape| self.accepts(tape)).and_then(parse::read) {
            return Ok(decoded);
        }
        let mut deserializer = Deserializer::from_tape(self.repair(json, repaired)?);
        serde_path_to_error::deserialize(&mut deserializer).map_err(undecodable)
    }

    /// Appends `value`, and says whether it is known to be valid without [`Checker::check_own`].
    pub(crate) fn encode(&self, out: &mut Vec<u8>, value: &impl Serialize) -> serde_json::Result<bool> {
        Ok(encode::taped(out, value, |tape| self.validator().is_valid(Item::Nodes(tape)))? == Some(true))
    }

    /// Validates a value that this process has encoded.
    pub(crate) fn check_own(&self, json: &[u8]) -> Result<(), Mismatch> {
        let mut scratch = Scratch::default();
        let tape = parse::tape(json, &mut scratch.as_sent).ok().filter(|tape| self.accepts(tape));
        tape.map(parse::recycle).map_or_else(|| self.check(json), Ok)
    }

    /// Validates a peer's value as it stands.
    fn check_sent(&self, json: Json<'_>) -> Result<(), Mismatch> {
        let mut scratch = Scratch::default();
        let tape = parse::tape_of(json, &mut scratch.as_sent).ok();
        let tape = tape.filter(|tape| repeated_name(&tape.0).is_none() && self.accepts(tape));
        tape.map(parse::recycle).map_or_else(|| self.check(json.as_bytes()), Ok)
    }

    #[cold]
    fn check(&self, json: &[u8]) -> Result<(), Mismatch> {
        let mut mended = Vec::new();
        mend(&mut mended, json);
        self.judge(&mended, &mut Vec::new()).map(drop)
    }

    #[inline]
    fn validator(&self) -> &Validator<OnTape> {
        self.validator.get_or_init(|| compile(&self.schema).expect("a plain schema compiles"))
    }

    #[inline]
    fn accepts(&self, tape: &Tape<'_>) -> bool {
        self.validator().is_valid(Item::Nodes(&tape.0))
    }

    #[cold]
    fn repair<'a>(&self, json: Json<'_>, text: &'a mut Vec<u8>) -> Result<Tape<'a>, Mismatch> {
        let (mut coerced, mut mended) = (Vec::new(), Vec::new());
        coerce(&mut coerced, json, &self.schema);
        if let Some(number) = mend(&mut mended, &coerced) {
            return Err(too_large(&coerced, number));
        }
        self.judge(&mended, text)
    }

    fn judge<'a>(&self, json: &[u8], text: &'a mut Vec<u8>) -> Result<Tape<'a>, Mismatch> {
        let tape = parse::tape(json, text)
            .map_err(|error| Mismatch(format!("the value cannot be read: {error}")))?;
        if let Some(name) = repeated_name(&tape.0) {
            return Err(Mismatch(format!("{} is given twice", RpcError::quote(name))));
        }
        // The validator gathers all faults before it yields one, and a large value may have millions.
        let faults: Vec<_> = match json.len() <= LARGEST_FULLY_EXPLAINED {
            true => self
                .validator()
                .iter_errors(Item::Nodes(&tape.0))
                .take(MOST_FAULTS)
                .map(|fault| explain(&fault))
                .collect(),
            false => self.validator().validate(Item::Nodes(&tape.0)).err().iter().map(explain).collect(),
        };
        if faults.is_empty() { Ok(tape) } else { Err(Mismatch(faults.join("; "))) }
    }
}

fn compile(schema: &Value) -> Result<Validator<OnTape>, Mismatch> {
    jsonschema::options_for::<OnTape>().offline().build(schema).map_err(|error| Mismatch(explain(&error)))
}

fn explain(fault: &ValidationError<'_>) -> String {
    let place = fault.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let value = shortened(fault.instance().to_string());
    let problem = match fault.kind() {
        // "Matches none of the branches" tells a model nothing, and what each branch wanted does.
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let wanted: Vec<_> = context.iter().filter_map(|branch| branch.first()).map(explain).collect();
            return shortened_to(wanted.join(", or "), 1000);
        }
        ValidationErrorKind::Enum { options } => format!("{value} is not one of {options}"),
        _ => fault.masked_with(value).to_string(),
    };
    at(&place, &shortened_to(problem, 1000))
}

#[cold]
fn undecodable(error: serde_path_to_error::Error<simd_json::Error>) -> Mismatch {
    let problem = match error.inner().error() {
        ErrorType::Serde(message) => shortened(message.clone()),
        ErrorType::ExpectedSigned | ErrorType::ExpectedUnsigned => {
            "expected an integer that this field can hold".into()
        }
        other => format!("{other:?}"),
    };
    Mismatch(at(error.path().to_string().trim_start_matches('.'), &problem))
}

/// `number` is a part of `json`.
fn too_large(json: &[u8], number: &[u8]) -> Mismatch {
    let mut members = Json::parse(json).into_iter().flat_map(Json::members);
    let holder = members.find(|member| member.value.as_bytes().as_ptr_range().contains(&number.as_ptr()));
    let problem =
        format!("{} is too large to be read exactly", shortened(String::from_utf8_lossy(number).into()));
    Mismatch(at(&holder.map(|member| member.key.decode()).unwrap_or_default(), &problem))
}

fn at(place: &str, problem: &str) -> String {
    if place.is_empty() {
        problem.to_owned()
    } else {
        format!("`{}`: {problem}", shortened(place.to_owned()))
    }
}

fn shortened(text: String) -> String {
    shortened_to(text, 200)
}

fn shortened_to(text: String, characters: usize) -> String {
    text.char_indices().nth(characters).map(|(cut, _)| format!("{}...", &text[..cut])).unwrap_or(text)
}

const LARGEST_FULLY_EXPLAINED: usize = 16 << 10;
const MOST_FAULTS: usize = 8;
