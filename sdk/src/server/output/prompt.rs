//! What a prompt may return.

use std::borrow::Cow;

use mcpwire_core::write::{self, Object};
use mcpwire_service::Reply;

use super::{fallible, replies};
use crate::model::{Content, GetPromptResult, PromptMessage};
use crate::server::Run;
use crate::{Result, encode};

/// What a prompt may return.
///
/// | Type | Result |
/// |---|---|
/// | `String`, `&str`, `Cow<str>`, [`Content`] | One message from the user |
/// | [`PromptMessage`], `Vec<PromptMessage>` | A conversation |
/// | [`GetPromptResult`] | Anything that the protocol allows |
/// | `Result<T, E>` of these | `T`, or the error |
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    note = "return `String`, `PromptMessage` or `Vec<PromptMessage>`, or a `Result` of one"
)]
pub trait PromptOutput {
    #[doc(hidden)]
    fn reply(self, run: Run<'_>) -> Result<Reply>;
}

replies!(PromptOutput for &str, String, Cow<'_, str> => |text, run| PromptMessage::user(Content::text(text)).reply(run));
replies!(PromptOutput for Content => |content, run| PromptMessage::user(content).reply(run));
replies!(PromptOutput for PromptMessage => |message, run| vec![message].reply(run));
replies!(PromptOutput for Vec<PromptMessage> => |messages, run| {
    GetPromptResult { messages, ..GetPromptResult::default() }.reply(run)
});
replies!(PromptOutput for GetPromptResult => |prompt, run| Ok(rendered(run, &prompt)));
fallible!(PromptOutput {});

fn rendered(run: Run<'_>, prompt: &GetPromptResult) -> Reply {
    let size = prompt.messages.iter().map(|message| super::size(&message.content)).sum();
    Reply::new(super::complete(run.setup, run.request.revision(), size, prompt.meta.as_ref(), |result| {
        if let Some(description) = &prompt.description {
            result.string("description", description);
        }
        write::array(result.key("messages"), &prompt.messages, |out, message| {
            let mut object = Object::new(out);
            encode::model(object.key("role"), &message.role);
            super::content(object.key("content"), &message.content);
            super::members(&mut object, &message.extra, &[]);
        });
        super::members(result, &prompt.extra, &[]);
    }))
}
