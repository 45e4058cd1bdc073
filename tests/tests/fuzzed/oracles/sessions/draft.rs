//! Requests, written as text: building JSON trees would cost more than the service that is fuzzed.

use serde_json::{Map, Value};

use crate::messages::{CAPABILITIES, MODERN};

/// A request that has no id or tag yet. Members of objects are kept with a comma after each.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    pub(super) method: String,
    /// The name or URI.
    pub(super) subject: Option<String>,
    members: String,
    arguments: Option<String>,
}

impl Draft {
    pub(super) fn new(method: &str, mut params: Map<String, Value>) -> Self {
        let members = |object: &Map<String, Value>, but: &[&str]| {
            let kept = object.iter().filter(|(key, _)| !but.contains(&key.as_str()));
            kept.map(|(key, value)| format!("{}:{value},", Value::from(key.as_str()))).collect()
        };
        let arguments = params.get("arguments").and_then(Value::as_object).map(|all| members(all, &["tag"]));
        if arguments.is_some() {
            params.remove("arguments");
        }
        let subject = params.get("uri").or(params.get("name")).and_then(Value::as_str).map(Into::into);
        Self { method: method.into(), subject, members: members(&params, &["_meta"]), arguments }
    }

    pub(super) fn tool(name: String, ms: Option<u64>) -> Self {
        Self {
            method: "tools/call".into(),
            members: format!(r#""name":"{name}","#),
            subject: Some(name),
            arguments: Some(ms.map(|ms| format!(r#""ms":{ms},"#)).unwrap_or_default()),
        }
    }

    pub(super) fn initialize(revision: &str) -> Self {
        let client = r#""capabilities":{"elicitation":{}},"clientInfo":{"name":"script","version":"1"}"#;
        let members = format!(r#""protocolVersion":"{revision}",{client},"#);
        Self { method: "initialize".into(), subject: None, members, arguments: None }
    }

    /// The id is also the progress token. `more` is further members of `params`.
    pub(super) fn write(&self, id: &str, tag: &str, is_modern: bool, more: &str) -> String {
        let method = serde_json::to_string(&self.method).unwrap();
        let mut parts = vec![r#"{"jsonrpc":"2.0","id":"#, id, r#","method":"#, &method, r#","params":{"#];
        parts.extend([&self.members, more]);
        if let Some(arguments) = &self.arguments {
            parts.extend([r#""arguments":{"#, arguments, r#""tag":""#, tag, r#""},"#]);
        }
        parts.extend([r#""_meta":{"progressToken":"#, id]);
        if is_modern {
            parts.extend([r#","io.modelcontextprotocol/protocolVersion":""#, MODERN, r#"",""#, CAPABILITIES]);
            parts.push(r#"":{"elicitation":{}},"io.modelcontextprotocol/logLevel":"debug""#);
        }
        parts.push("}}}");
        parts.concat()
    }
}

pub(super) fn cancellation(id: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#)
}

pub(super) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
