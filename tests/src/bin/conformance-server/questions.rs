//! Handlers that ask the client for input, once or in several rounds.

use mcpwire::model::CreateMessageParams;
use mcpwire::prelude::*;
use mcpwire::{Asked, Capability};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn add(server: Server) -> Server {
    let named = |tool: mcpwire::ToolDef, name: &str| tool.describe(|tool| tool.name = name.into());
    server
        .tool(test_sampling)
        .tool(named(greet(), "test_input_required_result_elicitation"))
        .tool(named(greet(), "test_streaming_elicitation"))
        .tool(named(ask_model(), "test_input_required_result_sampling"))
        .tool(named(ask_model(), "test_missing_capability"))
        .tool(named(confirm(), "test_input_required_result_request_state"))
        .tool(named(confirm(), "test_input_required_result_tampered_state"))
        .tool(test_input_required_result_list_roots)
        .tool(test_input_required_result_multiple_inputs)
        .tool(test_input_required_result_multi_round)
        .tool(test_input_required_result_capabilities)
        .tool(open_url)
        .prompt(test_input_required_result_prompt)
}

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Colour {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    ok: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Background {
    context: String,
}

/// Passes a prompt to the client's model.
#[tool(inline)]
fn test_sampling(prompt: &str, context: &Context) -> mcpwire::Result<String> {
    let reply = context.sample("reply", &CreateMessageParams::new(prompt, 100)).or_rerun()?;
    Ok(format!("LLM response: {}", reply.text()))
}

/// Asks for the user's name, and greets them.
#[tool(inline)]
fn greet(context: &Context) -> mcpwire::Result<String> {
    Ok(format!("Hello, {}!", accepted(ask_name(context))?.name))
}

/// Asks the client's model a question.
#[tool(inline)]
fn ask_model(context: &Context) -> mcpwire::Result<String> {
    Ok(context.sample("capital_question", &capital_question()).or_rerun()?.text())
}

/// Asks for a confirmation, and says whether what it remembered came back with the answer.
#[tool(inline)]
fn confirm(context: &Context) -> mcpwire::Result<String> {
    let mut state = "state-ok";
    context.remember("asked", || state = "state-missing")?;
    let Confirmation { ok } = accepted(context.elicit("confirm", "Please confirm"))?;
    Ok(format!("{state}, confirmed: {ok}"))
}

/// Lists the client's roots.
#[tool(inline)]
fn test_input_required_result_list_roots(context: &Context) -> mcpwire::Result<String> {
    let uris: Vec<_> = context.roots("client_roots").or_rerun()?.into_iter().map(|root| root.uri).collect();
    Ok(format!("Roots: {}", uris.join(", ")))
}

/// Asks the user, the model and the client at once.
#[tool(inline)]
fn test_input_required_result_multiple_inputs(context: &Context) -> mcpwire::Result<String> {
    let user = ask_name(context);
    let greeting = context.sample("greeting", &CreateMessageParams::new("Generate a greeting", 50));
    let roots = context.roots("client_roots");
    let (user, greeting, roots) = (accepted(user)?, greeting.or_rerun()?, roots.or_rerun()?);
    Ok(format!("{} {}, roots: {}", greeting.text(), user.name, roots.len()))
}

/// Asks two questions, one after the other.
#[tool(inline)]
fn test_input_required_result_multi_round(context: &Context) -> mcpwire::Result<String> {
    let Name { name } = accepted(context.elicit("step1", "Step 1: What is your name?"))?;
    let Colour { color } = accepted(context.elicit("step2", "Step 2: What is your favorite color?"))?;
    Ok(format!("{name} likes {color}"))
}

/// Asks only in the ways that the client has declared.
#[tool(inline)]
fn test_input_required_result_capabilities(context: &Context) -> mcpwire::Result<String> {
    let user = context.supports(Capability::FormElicitation).then(|| ask_name(context));
    let reply =
        context.supports(Capability::Sampling).then(|| context.sample("capital", &capital_question()));
    let name = user.map(accepted).transpose()?.map(|user| user.name);
    let reply = reply.map(Asked::or_rerun).transpose()?.map(|reply| reply.text());
    Ok(format!("User: {name:?}, model: {reply:?}"))
}

/// Asks the user to open a page.
#[tool(inline)]
fn open_url(context: &Context) -> mcpwire::Result<&'static str> {
    accepted(context.elicit_url("page", "Please sign in", "https://example.com/sign-in"))?;
    Ok("The page was opened")
}

/// A prompt that asks the user what it is about.
#[prompt(inline)]
fn test_input_required_result_prompt(context: &Context) -> mcpwire::Result<String> {
    let form: Background = accepted(context.elicit("user_context", "What context should the prompt use?"))?;
    Ok(format!("Use this context: {}", form.context))
}

fn ask_name(context: &Context) -> Asked<Answer<Name>> {
    context.elicit("user_name", "What is your name?")
}

fn capital_question() -> CreateMessageParams {
    CreateMessageParams::new("What is the capital of France?", 100)
}

fn accepted<T>(question: Asked<Answer<T>>) -> mcpwire::Result<T> {
    question.or_rerun()?.accepted().ok_or_else(|| Error::new("The user did not answer"))
}
