//! Validating a value against a schema, and decoding it from the same tape.

use std::sync::OnceLock;

use mcpwire_core::Json;
use mcpwire_core::protocol::RpcError;
use referencing::Draft;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use simd_json::{Deserializer, ErrorType, Node, Tape};

use super::budget::{Budget, Exhausted};
use super::compile::{Origin, compile};
use super::evaluate::Verdict;
use super::fault::shortened;
use super::parse::{self, Scratch};
use super::plain::is_plain;
use super::probe::{Probe, probe};
use super::rules::Rules;
use super::tape::repeated_name;
use super::{Mismatch, aliases, coerce::coerce, mend::mend};
use crate::encode;

/// A compiled JSON Schema, to check values that pass through undecoded.
///
/// Neither the schema nor the values need be trusted. Compiling has a fixed budget of work, and validating has one
/// that grows with the size of the value. Past either, the result is an error that says so.
#[derive(Debug)]
pub struct Schema(Checker);

impl Schema {
    /// Compiles a schema of any draft from 4 to 2020-12, and of at most 1 MiB. A reference to another document is
    /// an error.
    pub fn parse(schema: Json<'_>) -> crate::Result<Self> {
        if schema.as_bytes().len() > LARGEST_SCHEMA {
            return Err(Exhausted::Schema.into());
        }
        Ok(Self(Checker::new(&crate::decode::value(schema)?, Origin::Supplied)?))
    }

    /// Checks a value as it stands, with no coercion. A repeated key is refused.
    pub fn validate(&self, value: Json<'_>) -> crate::Result<()> {
        let mut scratch = Scratch::default();
        let tape = parse::tape_of(value, &mut scratch.as_sent).ok();
        Ok(self.0.check(tape.filter(|tape| repeated_name(&tape.0).is_none()), value.as_bytes())?)
    }
}

/// A compiled schema.
#[derive(Debug)]
pub(crate) struct Checker(Rules);

impl Checker {
    /// A reference to another document is an error, and is never fetched.
    pub(crate) fn new(schema: &Value, origin: Origin) -> Result<Self, Mismatch> {
        // Most schemas are plainly valid, and a server that has no others never loads a meta-schema.
        if !is_plain(schema) {
            meta_schema(Draft::default().detect(schema)).check_own(&encode::model_to_vec(schema))?;
        }
        compile(schema, origin).map(Self)
    }

    /// Validates and decodes `json`. Strings are borrowed from `scratch`.
    #[inline]
    pub(crate) fn decode<'a, T: Deserialize<'a>>(
        &self,
        json: Json<'_>,
        scratch: &'a mut Scratch,
    ) -> Result<T, Mismatch> {
        let (Scratch { as_sent, repaired }, size) = (scratch, json.as_bytes().len());
        let budget = &mut Budget::for_value(size);
        if let Some(tape) = parse::tape_of(json, as_sent).ok().filter(|tape| repeated_name(&tape.0).is_none())
        {
            let verdict = self.0.verdict(&tape.0, budget)?;
            if (verdict == Verdict::Valid
                || self.judge(&tape.0, verdict, size, probe::<T>, false, budget).is_ok())
                && let Some(decoded) = parse::read(tape)
            {
                return Ok(decoded);
            }
        }
        let tape = self.repair(json, repaired, budget)?;
        self.judge(&tape.0, self.0.verdict(&tape.0, budget)?, size, probe::<T>, true, budget)?;
        let mut deserializer = Deserializer::from_tape(tape);
        let decoded = serde_path_to_error::deserialize(&mut deserializer);
        decoded.map_err(|error| {
            self.0.with_expected(undecodable(&error), error.path(), &deserializer.into_tape().0, budget)
        })
    }

    /// Appends `value`, and says whether it is known to be valid without [`Checker::check_own`].
    pub(crate) fn encode(&self, out: &mut Vec<u8>, value: &impl Serialize) -> serde_json::Result<bool> {
        // Each node stands for two bytes at least. If that budget is too small, `check_own` has the full one.
        let verdict = |tape: &[Node<'_>]| self.0.verdict(tape, &mut Budget::for_value(2 * tape.len()));
        Ok(matches!(encode::taped(out, value, verdict)?, Some(Ok(Verdict::Valid | Verdict::ValidWithExtras))))
    }

    /// Validates a value that this process has encoded.
    pub(crate) fn check_own(&self, json: &[u8]) -> Result<(), Mismatch> {
        self.check(parse::tape(json, &mut Scratch::default().as_sent).ok(), json)
    }

    /// `tape` is that of `json`, if it could be built as it stands.
    fn check(&self, tape: Option<Tape<'_>>, json: &[u8]) -> Result<(), Mismatch> {
        let budget = &mut Budget::for_value(json.len());
        if let Some(tape) = tape
            && self.0.verdict(&tape.0, budget)? != Verdict::Invalid
        {
            parse::recycle(tape);
            return Ok(());
        }
        let (mut mended, mut text) = (Vec::new(), Vec::new());
        mend(&mut mended, json);
        let tape = unambiguous_tape(&mended, &mut text)?;
        match self.0.verdict(&tape.0, budget)? {
            Verdict::Invalid => Err(self.0.faults(&tape.0, budget)),
            _ => Ok(()),
        }
    }

    /// Revises the `verdict` on a value that may have aliases, by validating it under the names they stand for.
    #[cold]
    fn judge<'a>(
        &self,
        tape: &[Node<'a>],
        verdict: Verdict,
        size: usize,
        probe: Probe<'a>,
        explains: bool,
        budget: &mut Budget,
    ) -> Result<(), Mismatch> {
        let conclude = |tape: &[Node<'_>], verdict, budget: &mut Budget| match verdict {
            Verdict::Invalid if explains => Err(self.0.faults(tape, budget)),
            Verdict::Invalid => Err(Mismatch(String::new())),
            _ => Ok(()),
        };
        let aliases = if verdict == Verdict::Valid {
            Vec::new()
        } else {
            aliases::find(&self.0, tape, size, probe, budget)?
        };
        if aliases.is_empty() {
            return conclude(tape, verdict, budget);
        }
        let mut renamed = tape.to_vec();
        let readings = 1 + usize::from(aliases.iter().any(|alias| alias.names[0] != alias.names[1]));
        (0..readings).try_for_each(|reading| {
            aliases.iter().for_each(|alias| renamed[alias.at] = Node::String(alias.names[reading]));
            refuse_repeats(&renamed)?;
            conclude(&renamed, self.0.verdict(&renamed, budget)?, budget)
        })
    }

    #[cold]
    fn repair<'a>(
        &self,
        json: Json<'_>,
        text: &'a mut Vec<u8>,
        budget: &mut Budget,
    ) -> Result<Tape<'a>, Mismatch> {
        let (mut coerced, mut mended) = (Vec::new(), Vec::new());
        coerce(&mut coerced, json, &self.0, budget)?;
        if let Some(number) = mend(&mut mended, &coerced) {
            return Err(too_large(&coerced, number));
        }
        unambiguous_tape(&mended, text)
    }
}

fn meta_schema(draft: Draft) -> &'static Checker {
    static COMPILED: [OnceLock<Checker>; 5] = [const { OnceLock::new() }; 5];
    let (index, uri) = match draft {
        Draft::Draft4 => (0, "http://json-schema.org/draft-04/schema#"),
        Draft::Draft6 => (1, "http://json-schema.org/draft-06/schema#"),
        Draft::Draft7 => (2, "http://json-schema.org/draft-07/schema#"),
        Draft::Draft201909 => (3, "https://json-schema.org/draft/2019-09/schema"),
        _ => (4, "https://json-schema.org/draft/2020-12/schema"),
    };
    let rules = || compile(&json!({"$schema": uri, "$ref": uri}), Origin::Specification);
    COMPILED[index].get_or_init(|| Checker(rules().expect("the specification's own schemas compile")))
}

fn unambiguous_tape<'a>(json: &[u8], text: &'a mut Vec<u8>) -> Result<Tape<'a>, Mismatch> {
    let tape =
        parse::tape(json, text).map_err(|error| Mismatch(format!("the value cannot be read: {error}")))?;
    refuse_repeats(&tape.0)?;
    Ok(tape)
}

fn refuse_repeats(tape: &[Node<'_>]) -> Result<(), Mismatch> {
    repeated_name(tape)
        .map_or(Ok(()), |name| Err(Mismatch(format!("{} is given twice", RpcError::quote(name)))))
}

#[cold]
fn undecodable(error: &serde_path_to_error::Error<simd_json::Error>) -> Mismatch {
    let problem = match error.inner().error() {
        ErrorType::Serde(message) => shortened(message),
        ErrorType::ExpectedSigned | ErrorType::ExpectedUnsigned => {
            "expected an integer that this field can hold".into()
        }
        other => format!("{other:?}"),
    };
    Mismatch::at(error.path().to_string().trim_start_matches('.'), &problem)
}

/// `number` is a part of `json`.
fn too_large(json: &[u8], number: &[u8]) -> Mismatch {
    let mut members = Json::parse(json).into_iter().flat_map(Json::members);
    let holder = members.find(|member| member.value.as_bytes().as_ptr_range().contains(&number.as_ptr()));
    let problem = format!("{} is too large to be read exactly", shortened(&String::from_utf8_lossy(number)));
    Mismatch::at(&holder.map(|member| member.key.decode()).unwrap_or_default(), &problem)
}

const LARGEST_SCHEMA: usize = 1 << 20;
