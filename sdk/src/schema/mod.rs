//! JSON Schema: making schemas from Rust types, and decoding values against a schema.

mod aliases;
mod assert;
mod budget;
mod check;
mod coerce;
mod compare;
mod compile;
mod evaluate;
mod expected;
mod fault;
mod flat;
mod form;
mod formats;
mod generate;
mod mend;
mod parse;
mod pattern;
mod plain;
mod probe;
mod references;
mod rules;
mod tape;
mod variants;

pub(crate) use check::Checker;
pub use check::Schema;
pub(crate) use compile::Origin;
pub(crate) use fault::Mismatch;
pub(crate) use flat::flattened;
pub(crate) use form::form_schema;
pub use generate::{close_like, double_option, input_schema, list_null, parameters_schema};
pub(crate) use generate::{output_schema, unmarked};
pub(crate) use mend::mend;
pub use parse::Scratch;
