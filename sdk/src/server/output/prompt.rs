//! What a prompt may return.

use std::borrow::Cow;

use mcpwire_core::write::{self, Object};
use mcpwire_service::Reply;

use super::{fallible, replies};
use crate::model::{Content, GetPromptResult, PromptMessage};
use crate::server::Job;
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
    fn reply(self, job: Job<'_>) -> Result<Reply>;
}

replies!(PromptOutput for &str, String, Cow<'_, str> => |text, job| PromptMessage::user(Content::text(text)).reply(job));
replies!(PromptOutput for Content => |content, job| PromptMessage::user(content).reply(job));
replies!(PromptOutput for PromptMessage => |message, job| vec![message].reply(job));
replies!(PromptOutput for Vec<PromptMessage> => |messages, job| {
    GetPromptResult { messages, ..GetPromptResult::default() }.reply(job)
});
replies!(PromptOutput for GetPromptResult => |prompt, job| Ok(rendered(job, &prompt)));
fallible!(PromptOutput {});

fn rendered(job: Job<'_>, prompt: &GetPromptResult) -> Reply {
    let size = prompt.messages.iter().map(|message| super::size(&message.content)).sum();
    Reply::new(super::complete(job.setup, job.request.revision(), size, prompt.meta.as_ref(), |result| {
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
