//! Suggestions for the arguments of prompts and the variables of resource templates.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use mcpwire_core::Json;
use mcpwire_core::protocol::RpcError;
use mcpwire_core::write;
use mcpwire_service::{Call, Reply, Request};
use serde_json::Value;

use super::handler::watch;
use super::registry::Shelf;
use super::{Context, Setup, output};
use crate::Result;
use crate::model::{CompleteParams, Reference};

type Suggestions = Pin<Box<dyn Future<Output = Result<Vec<String>>> + Send>>;
type Completer = Arc<dyn Fn(Context, CompleteParams) -> Suggestions + Send + Sync>;

/// The completers of one definition, by argument.
#[derive(Default)]
pub(super) struct Completers(BTreeMap<String, Completer>);

impl Completers {
    pub(super) fn add(&mut self, argument: &str, completer: Completer) {
        self.0.insert(argument.to_owned(), completer);
    }

    /// Has each argument with a fixed set of values complete to those.
    pub(super) fn add_enums(&mut self, schema: &Value) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let choices = choices(property);
            if !choices.is_empty() && !self.0.contains_key(name) {
                self.add(
                    name,
                    Arc::new(move |_, params| {
                        let typed = params.argument.value.to_lowercase();
                        let fitting =
                            choices.iter().filter(|choice| choice.to_lowercase().starts_with(&typed));
                        Box::pin(std::future::ready(Ok(fitting.cloned().collect())))
                    }),
                );
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub(super) fn complete(setup: &Arc<Setup>, request: &Request) -> Result<Call, RpcError> {
    let params: CompleteParams = crate::decode::value(request.params().json().unwrap_or(Json::EMPTY_OBJECT))
        .map_err(|error| RpcError::invalid_params(format!("Invalid completion request: {error}")))?;
    let (shelves, key) = match &params.reference {
        Reference::Prompt { name, .. } => (&[Shelf::Prompts][..], name),
        Reference::Resource { uri, .. } => (&[Shelf::Templates, Shelf::Resources][..], uri),
    };
    let entry = shelves.iter().find_map(|&shelf| setup.registry.table(shelf).get(key, request).cloned());
    let entry = entry.ok_or_else(|| {
        RpcError::invalid_params(format!("Nothing to complete in {}", RpcError::quote(key)))
    })?;
    let Some(completer) = entry.completers.0.get(&params.argument.name) else {
        return Ok(reply(setup, request, &[]).into());
    };
    let context = Context::new(setup, &entry, request, None)?;
    let suggestions = completer(context.clone(), params);
    Ok(Call::future(async move {
        let values = watch(suggestions).await.map_err(|error| error.to_rpc())?;
        Ok(reply(&context.0.callee.setup, context.request(), &values))
    }))
}

fn reply(setup: &Setup, request: &Request, values: &[String]) -> Reply {
    Reply::fitted(output::complete(setup, request.revision(), 0, None, |result| {
        let mut completion = result.object("completion");
        write::array(completion.key("values"), values.iter().take(MOST_VALUES), |out, value| {
            write::string(out, value)
        });
        completion.integer("total", values.len() as u64).boolean("hasMore", values.len() > MOST_VALUES);
    }))
}

fn choices(schema: &Value) -> Vec<String> {
    let listed = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    let in_branches = schema["oneOf"].as_array().into_iter().flatten().flat_map(choices);
    listed.filter_map(Value::as_str).map(str::to_owned).chain(in_branches).collect()
}

/// The protocol's limit.
const MOST_VALUES: usize = 100;
