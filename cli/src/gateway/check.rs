//! `mcpwire gateway --check`.

use std::process::ExitCode;

use console::style;
use indicatif::HumanCount;
use mcpwire::auth::keys::Keys;
use mcpwire::{Principal, Store};
use mcpwire_gateway::{Audience, Finding, Gateway, Offered, Survey};

use crate::inspect::tokens;
use crate::keys;
use crate::serving::Serving;
use crate::target::Interrupted;
use crate::terminal::{self, block, counted, line};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Check {
    /// Try each server, print what is offered, and exit with 1 if anything is wrong
    #[arg(long = "check")]
    pub(super) is_wanted: bool,
    /// Check as this caller: an API key's name, a principal's id, "local" or "anonymous"
    #[arg(long = "as", value_name = "PRINCIPAL", requires = "is_wanted")]
    principal: Option<String>,
    /// Check as a caller with this scope, in place of those of its key; may be repeated
    #[arg(long, value_name = "SCOPE", requires = "is_wanted")]
    scope: Vec<String>,
}

impl Check {
    /// Whether it is for a caller who may have secrets.
    pub(super) fn has_caller(&self) -> bool {
        self.principal.as_deref().is_some_and(|name| name != "anonymous")
    }

    /// `exchanging` names the servers with `tokenExchange`.
    pub(super) async fn run(
        &self,
        gateway: &Gateway,
        store: &Store,
        serving: &Serving,
        exchanging: &[String],
    ) -> mcpwire::Result<ExitCode> {
        let caller = self.caller(store).await?;
        let surveys = async {
            let own = match &caller {
                Some(caller) => Some(gateway.survey(caller.clone()).await),
                None => None,
            };
            // Whether a rule matches nothing shows only once every server has been listed.
            let everyone =
                if serving.is_for_local_user() { Audience::Operator } else { Audience::Authenticated };
            (own, gateway.survey(everyone).await)
        };
        let (own, whole) = tokio::select! {
            surveys = surveys => surveys,
            () = mcpwire::service::driver::termination()? => return Err(Interrupted.into()),
        };
        if let Some(Audience::Principal(principal)) = &caller {
            let scopes =
                if principal.scopes().is_empty() { "none".into() } else { principal.scopes().join(" ") };
            let is_guess = self.scope.is_empty() && !store.is_shared();
            let advice = if is_guess { " (give --store to look up a key's, or --scope)" } else { "" };
            terminal::print(format_args!(
                "As {}, with the scopes: {}{advice}\n",
                line(principal.id()),
                line(&scopes)
            ))?;
        }
        print_offers(own.as_ref().unwrap_or(&whole), exchanging)?;

        let mut problems: Vec<_> =
            own.iter().chain([&whole]).flat_map(down).chain(whole.warnings.clone()).collect();
        // A check that is given no --auth is not told how the gateway will be served.
        if serving.authenticates() && !serving.takes_tokens() {
            problems.extend(exchanging.iter().map(|name| super::nothing_to_exchange(name)));
        }
        problems.sort();
        problems.dedup();
        if problems.is_empty() {
            problems.extend(whole.why_empty().map(|why| format!("callers are offered nothing: {why}")));
        }
        for problem in &problems {
            terminal::print(format_args!("{} {}", style("error").red(), block(problem)))?;
        }
        terminal::print(style(counted(problems.len(), "error")).bold())?;
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn caller(&self, store: &Store) -> mcpwire::Result<Option<Audience>> {
        let given: Vec<_> = keys::scopes(&self.scope).map(String::from).collect();
        let (id, scopes) = match self.principal.as_deref().map(str::trim) {
            None if given.is_empty() => return Ok(None),
            None => ("someone".into(), given),
            Some("local") => return Ok(Some(Audience::Local)),
            Some("anonymous") => return Ok(Some(Audience::Anonymous)),
            // Without the store, a name stands for a key that has it.
            Some(name) if !store.is_shared() && !name.contains(':') => (format!("key:{name}:"), given),
            Some(id) if !store.is_shared() => (id.into(), given),
            Some(name) => {
                let id = keys::principal(store, name).await?;
                let key =
                    Keys::new(store.clone()).list().await?.into_iter().find(|key| key.principal() == id);
                (id, key.filter(|_| given.is_empty()).map_or(given, |key| key.scopes))
            }
        };
        Ok(Some(Audience::Principal(Principal::new(id, scopes))))
    }
}

fn down(survey: &Survey) -> impl Iterator<Item = String> {
    survey.servers.iter().filter_map(|(name, finding)| match finding {
        Finding::Down(why) => Some(format!("server {name:?} is down: {why}")),
        _ => None,
    })
}

fn print_offers(survey: &Survey, exchanging: &[String]) -> std::io::Result<()> {
    let mut everything = Vec::new();
    for (name, finding) in &survey.servers {
        let (exchanges, name) = (exchanging.contains(name), style(line(name)).bold());
        match finding {
            Finding::Listed(offers) => {
                let row = |one: &Offered| {
                    [
                        tokens(one.bytes).to_string(),
                        one.kind.into(),
                        line(&one.name),
                        one.verdict.into(),
                        line(&one.rules),
                    ]
                };
                let head = ["~tokens", "", "", "", ""].map(String::from);
                let rows: Vec<_> = [head].into_iter().chain(offers.iter().map(row)).collect();
                terminal::print(format_args!("{name}: {}", bill(offers)))?;
                if !offers.is_empty() {
                    terminal::print(format_args!("  {}", terminal::columns(&rows, 1, 64).join("\n  ")))?;
                }
                everything.extend_from_slice(offers);
            }
            Finding::Down(_) => terminal::print(format_args!("{name}: down"))?,
            Finding::Shut(why) => terminal::print(format_args!("{name}: shut ({})", line(why)))?,
            Finding::NeedsCaller(failure) => {
                terminal::print(format_args!(
                    "{name}: not checked, since it needs a caller's own credentials"
                ))?;
                terminal::print(match exchanges {
                    true => {
                        "  To check it, serve the gateway with --auth oauth, and list the tools with a user's token"
                    }
                    false => {
                        "  To check it, add --as PRINCIPAL, and for a secret also --store and --secrets-key"
                    }
                })?;
                if let Some(failure) = failure {
                    terminal::print(format_args!("  Without credentials, {}", block(failure)))?;
                }
            }
        }
        terminal::print("")?;
    }
    terminal::print(format_args!("In all: {}", bill(&everything)))
}

/// How much a host puts into its model's context for these.
fn bill(offers: &[Offered]) -> String {
    let shown = || offers.iter().filter(|one| one.bytes > 0);
    let count = |kind| counted(shown().filter(|one| one.kind == kind).count(), kind);
    let tokens: usize = shown().map(|one| tokens(one.bytes)).sum();
    let counts = ["tool", "prompt", "resource", "resource template"].map(count).join(", ");
    format!("{counts}; about {} tokens", HumanCount(tokens as u64))
}
