//! A server with one handler, which reports what it was given.

use std::future::ready;
use std::pin::pin;
use std::sync::mpsc::{Receiver, channel};
use std::task::{Context, Poll, Waker};

use mcpwire::model::{Resource, Tool};
use mcpwire::service::{Caller, Request, Service};
use mcpwire::wire::Frame;
use mcpwire::{ResourceDef, Server, ToolDef};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::messages;

pub(super) struct Probe<T> {
    server: Server,
    given: Receiver<T>,
}

impl<T: DeserializeOwned + Send + 'static> Probe<T> {
    /// `None` if the server refuses the schema.
    pub(super) fn tool(schema: Value) -> Option<Self> {
        let (server, (report, given)) = (Server::new("probe", "1"), channel());
        let handler = move |_, arguments| ready(report.send(arguments).map(|()| "").unwrap());
        server.handle().add_tool(ToolDef::new(Tool::new("probe", schema), handler)).ok()?;
        Some(Self { server, given })
    }

    /// `None` if the server refuses the template.
    pub(super) fn resource(template: &str) -> Option<Self> {
        let (server, (report, given)) = (Server::new("probe", "1"), channel());
        let handler = move |_, variables| ready(report.send(variables).map(|()| "").unwrap());
        server.handle().add_resource(ResourceDef::new(Resource::new(template, "probe"), handler)).ok()?;
        Some(Self { server, given })
    }

    /// What the tool gets for these arguments, or else the refusal.
    pub(super) fn call(&self, arguments: &str) -> Result<T, String> {
        let request = messages::call(1, "probe", "@".into()).to_string();
        let given = self.send(request.replace(r#""@""#, arguments));
        given.inspect_err(|refusal| assert!(refusal.contains(r#""isError":true"#), "{arguments}: {refusal}"))
    }

    /// The variables that the resource gets for this URI, or else the refusal.
    pub(super) fn read(&self, uri: &str) -> Result<T, String> {
        self.send(messages::modern(1, "resources/read", json!({ "uri": uri })).to_string())
    }

    fn send(&self, request: String) -> Result<T, String> {
        let request = Request::from_frame(Frame::parse(request.into()).unwrap(), Caller::default()).unwrap();
        let outcome = pin!(self.server.call(&request).outcome());
        let Poll::Ready(outcome) = outcome.poll(&mut Context::from_waker(Waker::noop())) else {
            panic!("a call waits, although its handler does not");
        };
        self.given.try_recv().map_err(|_| match outcome {
            Ok(reply) => String::from_utf8(reply.result().as_ref().into()).unwrap(),
            Err(error) => error.to_string(),
        })
    }
}
