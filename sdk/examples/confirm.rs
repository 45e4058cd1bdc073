//! A tool that asks the user before it destroys anything. The one handler serves every revision.

use mcpwire::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

type Bin = Mutex<Vec<String>>;

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    /// Delete them for good
    confirmed: bool,
}

/// Deletes everything in the bin, if the user agrees.
#[tool(destructive)]
async fn empty_bin(bin: State<Bin>, context: &Context) -> mcpwire::Result<String> {
    // This part runs twice: once to ask, and once with the answer. If the bin has changed in between,
    // so has the question, and the user is asked again.
    let mut bin = bin.lock().await;
    let question = format!("Delete {}?", bin.join(", "));
    let answer = context.elicit::<Confirmation>("confirm", &question).or_rerun()?;

    if !answer.accepted().is_some_and(|form| form.confirmed) {
        return Ok("The user did not agree, so nothing was deleted.".into());
    }
    Ok(format!("Deleted {} files.", bin.drain(..).count()))
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let bin = Bin::new(vec!["draft.txt".into(), "old.log".into()]);
    Server::new("bin", "1.0.0").state(bin).tool(empty_bin).serve_stdio().await
}
