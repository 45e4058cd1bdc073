//! `mcpwire list`.

use console::style;
use mcpwire::Client;
use mcpwire::model::{Prompt, Tool};
use serde_json::json;

use super::offers::{heading, offered};
use super::values::{fields, kind};
use crate::target::Target;
use crate::terminal::{self, excerpt, line};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Print the whole definitions as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Arguments {
    pub(super) async fn run(self) -> mcpwire::Result<()> {
        self.target.session(Client::builder(), None, async |client| self.list(client).await).await
    }

    async fn list(&self, client: &Client) -> mcpwire::Result<()> {
        let discovery = client.discovery()?;
        let has = &discovery.capabilities;
        let tools = offered(has.tools.is_some(), client.list_tools()).await?;
        let resources = offered(has.resources.is_some(), client.list_resources()).await?;
        let templates = offered(has.resources.is_some(), client.list_resource_templates()).await?;
        let prompts = offered(has.prompts.is_some(), client.list_prompts()).await?;
        if self.json {
            let all = json!({
                "server": client.server_info(),
                "revision": client.revision().name(),
                "capabilities": has,
                "instructions": discovery.instructions,
                "tools": tools,
                "resources": resources,
                "resourceTemplates": templates,
                "prompts": prompts,
            });
            return Ok(terminal::print_json(&all.to_string())?);
        }

        let resources = resources.into_iter().map(|one| (one.uri, one.description.unwrap_or(one.name)));
        let templates =
            templates.into_iter().map(|one| (one.uri_template, one.description.unwrap_or(one.name)));
        let sections = [
            ("Tools", tools.iter().map(tool).collect::<Vec<_>>()),
            (
                "Resources",
                resources.chain(templates).map(|(uri, about)| entry(&uri, Some(&about), &[])).collect(),
            ),
            ("Prompts", prompts.iter().map(prompt).collect()),
        ];
        terminal::print(heading(client))?;
        if sections.iter().all(|(_, entries)| entries.is_empty()) {
            terminal::print("\nIt offers no tools, resources or prompts.")?;
        }
        for (title, entries) in sections.iter().filter(|(_, entries)| !entries.is_empty()) {
            let table = terminal::table(&entries.concat(), 0);
            terminal::print(format_args!("\n{} ({})\n{table}", style(title).bold(), entries.len()))?;
        }
        Ok(())
    }
}

fn tool(tool: &Tool) -> Vec<[String; 2]> {
    let arguments =
        fields(&tool.input_schema).map(|field| argument(field.name, &kind(field.schema), field.required));
    entry(&tool.name, tool.description.as_ref().or(tool.title.as_ref()), &arguments.collect::<Vec<_>>())
}

fn prompt(prompt: &Prompt) -> Vec<[String; 2]> {
    let arguments = prompt
        .arguments
        .iter()
        .flatten()
        .map(|one| argument(&one.name, "string", one.required == Some(true)));
    entry(&prompt.name, prompt.description.as_ref().or(prompt.title.as_ref()), &arguments.collect::<Vec<_>>())
}

/// As it is typed after `mcpwire call`.
fn argument(name: &str, kind: &str, required: bool) -> String {
    if required { format!("{name}={kind}") } else { format!("[{name}={kind}]") }
}

/// A row with the name and the first paragraph of the description, and one with the arguments.
fn entry(name: &str, description: Option<&String>, arguments: &[String]) -> Vec<[String; 2]> {
    let summary =
        description.and_then(|text| text.trim().split("\n\n").next()).map(|text| excerpt(text, 160));
    let arguments = (!arguments.is_empty()).then(|| style(line(&arguments.join(" "))).dim().to_string());
    let mut details = summary.into_iter().chain(arguments);
    let first = [style(line(name)).cyan().to_string(), details.next().unwrap_or_default()];
    [first].into_iter().chain(details.map(|detail| [String::new(), detail])).collect()
}
