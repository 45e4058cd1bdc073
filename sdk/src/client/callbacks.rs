//! Answers a server's requests for input, whichever way its revision makes them.

use std::pin::Pin;
use std::sync::Arc;

use mcpwire_core::Json;
use mcpwire_core::protocol::{Capability, ErrorCode, LogLevel, Method, RpcError};
use mcpwire_service::upstream::Host;
use mcpwire_service::{Call, Reply};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::{
    CreateMessageParams, CreateMessageResult, ElicitAction, ElicitParams, ElicitResult, JsonObject,
    ListRootsResult, LogParams, Root,
};
use crate::{decode, encode};

type Answering<R> = Pin<Box<dyn Future<Output = crate::Result<R>> + Send>>;
type Callback<P, R> = Arc<dyn Fn(P) -> Answering<R> + Send + Sync>;
type Logger = Arc<dyn Fn(LogParams) + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Callbacks {
    pub(super) form: Option<Callback<ElicitParams, ElicitResult>>,
    pub(super) url: Option<Callback<ElicitParams, ElicitResult>>,
    pub(super) sampling: Option<Callback<CreateMessageParams, CreateMessageResult>>,
    pub(super) roots: Option<Callback<(), Vec<Root>>>,
    pub(super) log: Option<(LogLevel, Logger)>,
}

impl Callbacks {
    pub(super) fn capabilities(&self) -> JsonObject {
        let modes = [self.form.as_ref().map(|_| "form"), self.url.as_ref().map(|_| "url")];
        let modes: JsonObject = modes.into_iter().flatten().map(|mode| (mode.into(), json!({}))).collect();
        let declared = [
            ("elicitation", (!modes.is_empty()).then(|| modes.into())),
            ("sampling", self.sampling.as_ref().map(|_| json!({}))),
            ("roots", self.roots.as_ref().map(|_| json!({"listChanged": true}))),
        ];
        declared.into_iter().filter_map(|(name, settings)| Some((name.into(), settings?))).collect()
    }

    fn start(&self, method: Method, params: Json<'_>) -> Result<Call, RpcError> {
        let needed = Capability::needed_by(method, params);
        let missing = || {
            let needed = needed.map_or(method.to_string(), |needed| needed.to_string());
            RpcError::new(ErrorCode::METHOD_NOT_FOUND, format!("The client has no callback for {needed}"))
        };
        Ok(match needed {
            Some(Capability::FormElicitation) => {
                let params: ElicitParams = decode(params)?;
                let schema = params.requested_schema.clone();
                reply(self.form.as_ref().ok_or_else(missing)?(params), |result| with_defaults(result, schema))
            }
            Some(Capability::UrlElicitation) => {
                reply(self.url.as_ref().ok_or_else(missing)?(decode(params)?), |result| result)
            }
            Some(Capability::Sampling | Capability::SamplingWithTools) => {
                reply(self.sampling.as_ref().ok_or_else(missing)?(decode(params)?), |result| result)
            }
            Some(Capability::Roots) => reply(self.roots.as_ref().ok_or_else(missing)?(()), |roots| {
                ListRootsResult { roots, ..Default::default() }
            }),
            _ => return Err(missing()),
        })
    }
}

impl Host for Callbacks {
    fn answer(&self, method: Method, params: Json<'_>) -> Call {
        self.start(method, params).unwrap_or_else(Call::from)
    }

    fn log(&self, params: Json<'_>) {
        let Some((wanted, callback)) = &self.log else { return };
        let level = params.get("level").and_then(Json::text).and_then(LogLevel::from_text);
        if level.is_some_and(|level| level >= *wanted) {
            decode::value(params).into_iter().for_each(&**callback);
        }
    }
}

pub(super) fn boxed<P, R, F>(callback: impl Fn(P) -> F + Send + Sync + 'static) -> Callback<P, R>
where
    F: Future<Output = crate::Result<R>> + Send + 'static,
{
    Arc::new(move |params| Box::pin(callback(params)))
}

fn reply<R: 'static, T: Serialize>(
    answering: Answering<R>,
    finish: impl FnOnce(R) -> T + Send + 'static,
) -> Call {
    Call::future(async move {
        match answering.await {
            Ok(result) => Ok(Reply::new(encode::model_to_vec(&finish(result)))),
            Err(error) => {
                Err(error.downcast_ref().cloned().unwrap_or_else(|| RpcError::internal(error.to_string())))
            }
        }
    })
}

fn decode<T: DeserializeOwned>(params: Json<'_>) -> Result<T, RpcError> {
    decode::value(params).map_err(|error| RpcError::invalid_params(format!("Invalid parameters: {error}")))
}

fn with_defaults(mut result: ElicitResult, schema: Option<Value>) -> ElicitResult {
    let fields = schema.as_ref().and_then(|schema| schema.get("properties")?.as_object());
    if let Some(fields) = fields.filter(|_| result.action == ElicitAction::Accept) {
        let content = result.content.get_or_insert_default();
        for (name, default) in fields.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
            if !default.is_null() {
                content.entry(name).or_insert_with(|| default.clone());
            }
        }
    }
    result
}
