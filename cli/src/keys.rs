//! `mcpwire keys`.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcpwire::auth::keys::{Grant, Keys};
use mcpwire::serde_json::{Value, json};
use mcpwire::service::Rate;
use mcpwire::service::store::KeyRecord;
use mcpwire::{Error, Store};

use crate::terminal;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Where the keys are kept: a SQLite file, which is made on first use, or redis://HOST:PORT
    #[arg(long, value_name = "PLACE", global = true, env = "MCPWIRE_STORE", hide_env_values = true)]
    store: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Make a key and print it, this once
    Create {
        /// What to call it
        name: String,
        /// Grant this scope; may be repeated
        #[arg(long, value_name = "SCOPE")]
        scope: Vec<String>,
        /// When it stops working: after a time such as 90d, or at a UTC date such as 2030-01-31
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<SystemTime>,
        /// Its own limit on requests, such as 10/s or 600/min, instead of the server's
        #[arg(long, value_name = "RATE")]
        rate_limit: Option<Rate>,
    },
    /// Show the keys and how much each is used
    List {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
    },
    /// Replace a key's scopes, also in servers that are running
    #[command(group = clap::ArgGroup::new("scopes").required(true))]
    Update {
        /// The name that it was made with
        name: String,
        /// Grant this scope; may be repeated
        #[arg(long, value_name = "SCOPE", group = "scopes")]
        scope: Vec<String>,
        /// Take all its scopes away
        #[arg(long, group = "scopes")]
        no_scopes: bool,
    },
    /// Give a key a new secret and print it, this once; the old one stops working
    Rotate {
        /// The name that it was made with
        name: String,
    },
    /// Stop a key from working, also in servers that are running
    Revoke {
        /// The name that it was made with
        name: String,
    },
}

pub(crate) async fn run(Arguments { action, store }: Arguments) -> mcpwire::Result<()> {
    // clap cannot require an option that may stand before or after the subcommand.
    let place = store.ok_or_else(|| Error::new("say where the keys are kept, with --store PATH or URL"))?;
    let keys = Keys::new(crate::store::open(&place).await?);
    let printed = match action {
        Action::Create { name, scope, expires, rate_limit } => {
            let mut grant = Grant::default();
            grant.scopes = scopes(&scope).map(str::to_owned).collect();
            (grant.expires, grant.rate) = (expires, rate_limit);
            keys.create(&name, grant).await?.expose().to_owned()
        }
        Action::List { json: true } => {
            format!("{:#}", keys.list().await?.iter().map(describe).collect::<Value>())
        }
        Action::List { json: false } => table(&keys.list().await?),
        Action::Update { name, scope, .. } => {
            let granted: Vec<_> = scopes(&scope).map(str::to_owned).collect();
            let said = if granted.is_empty() { "no scopes".into() } else { granted.join(", ") };
            keys.set_scopes(&name, granted).await?;
            eprintln!("{name} now has {said}");
            return Ok(());
        }
        Action::Rotate { name } => keys.rotate(&name).await?.expose().to_owned(),
        Action::Revoke { name } => {
            keys.revoke(&name).await?;
            eprintln!("Revoked {name}");
            return Ok(());
        }
    };
    Ok(writeln!(std::io::stdout(), "{printed}")?)
}

/// The id of the principal that a person means: by an API key's name, by its id, or as `local`.
pub(crate) async fn principal(store: &Store, given: &str) -> mcpwire::Result<String> {
    let given = given.trim();
    let is_oauth = ["oauth:", "oauth-client:"].iter().any(|kind| given.starts_with(kind));
    if given == "local" || is_oauth && given.split_once('#').is_some_and(|(_, subject)| !subject.is_empty()) {
        return Ok(given.into());
    }
    let name = given.strip_prefix("key:").unwrap_or(given);
    let mut keys = Keys::new(store.clone()).list().await?.into_iter();
    let found = keys.find(|key| key.revoked.is_none() && (key.name == name || key.principal() == given));
    // It is not quoted, since it may be a key pasted by mistake.
    found.map(|key| key.principal()).ok_or_else(|| {
        Error::new("no such principal: give the name of an API key in this store, or oauth:ISSUER#SUBJECT")
    })
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.min(UNIX_EPOCH + YEAR_10000 - Duration::from_secs(1))).to_string()
}

/// People separate scopes by commas, or by spaces as OAuth does.
pub(crate) fn scopes(given: &[String]) -> impl Iterator<Item = &str> {
    given.iter().flat_map(|list| list.split([',', ' '])).filter(|scope| !scope.is_empty())
}

fn expiry(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let after = humantime::parse_duration(text).ok().and_then(|time| SystemTime::now().checked_add(time));
    let at = |text: &str| humantime::parse_rfc3339_weak(text).ok();
    let time = after.or_else(|| at(text)).or_else(|| at(&format!("{text} 00:00:00")));
    time.filter(|time| *time < UNIX_EPOCH + YEAR_10000)
        .ok_or("give a time such as 12h or 90d, or a UTC date such as 2030-01-31 or 2030-01-31T12:00:00Z")
}

/// `None` if the store cannot tell.
pub(crate) async fn has_active(store: Store) -> Option<bool> {
    Some(Keys::new(store).list().await.ok()?.iter().any(|key| status(key) == ACTIVE))
}

fn status(key: &KeyRecord) -> &'static str {
    match (key.revoked, key.expires) {
        (Some(_), _) => "revoked",
        (None, Some(expires)) if expires <= SystemTime::now() => "expired",
        _ => ACTIVE,
    }
}

fn describe(key: &KeyRecord) -> Value {
    json!({
        "name": key.name,
        "prefix": key.prefix,
        "principal": key.principal(),
        "status": status(key),
        "scopes": key.scopes,
        "rateLimit": key.rate.map(|rate| rate.to_string()),
        "created": timestamp(key.created),
        "expires": key.expires.map(timestamp),
        "revoked": key.revoked.map(timestamp),
        "today": key.usage.today(),
        "total": key.usage.total,
        "lastUse": key.usage.last.map(timestamp),
    })
}

fn table(keys: &[KeyRecord]) -> String {
    let mut rows = vec![COLUMNS.map(|(heading, _)| heading.to_owned())];
    rows.extend(keys.iter().map(describe).map(|key| COLUMNS.map(|(_, member)| cell(&key[member]))));
    terminal::columns(&rows, 0, usize::MAX).join("\n")
}

fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Array(items) if !items.is_empty() => items.iter().map(cell).collect::<Vec<_>>().join(","),
        _ => "-".into(),
    }
}

const COLUMNS: [(&str, &str); 9] = [
    ("NAME", "name"),
    ("PREFIX", "prefix"),
    ("STATUS", "status"),
    ("SCOPES", "scopes"),
    ("RATE", "rateLimit"),
    ("EXPIRES", "expires"),
    ("TODAY", "today"),
    ("TOTAL", "total"),
    ("LAST USE", "lastUse"),
];
const ACTIVE: &str = "active";
/// RFC 3339 ends here.
const YEAR_10000: Duration = Duration::from_secs(253_402_300_800);
