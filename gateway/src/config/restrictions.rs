//! Keys that other hosts read as restrictions. Ignoring one would switch on what its author switched off, so
//! each is honoured or refused. A key that only spares the user a question, such as `autoApprove`, is neither.

use super::node::Node;
use super::way::Way;
use super::{ConfigError, rules};
use crate::policy::{Pattern, Policy, Rule};

/// Adds the restrictions of a server's entry to its policy.
pub(super) fn of_entry(entry: &Node<'_>, policy: &mut Policy) -> Result<(), ConfigError> {
    for (key, value) in entry.members()? {
        let words = words(key);
        match words.concat().as_str() {
            _ if matches!(key, "disabled" | "enabled") => {}
            "tools" if value.is_object() => {
                for (key, list) in value.members()? {
                    match key {
                        "include" => allow_only(&list, policy)?,
                        "exclude" => deny(&list, policy)?,
                        _ if list.boolean() == Ok(true) => {}
                        _ => return Err(refusal(&list)),
                    }
                }
            }
            "tools" if value.elements().iter().any(Node::is_object) => return Err(refusal(&value)),
            "tools" | "includetools" | "allowedtools" | "enabledtools" | "availabletools" => {
                allow_only(&value, policy)?
            }
            "disabledtools" | "excludetools" | "excludedtools" | "disallowedtools" | "blockedtools"
            | "deniedtools" => deny(&value, policy)?,
            "defaulttoolsapprovalmode" | "requireapproval" => match value.text().unwrap_or_default().as_str()
            {
                "approve" | "auto" | "never" | "false" => {}
                "prompt" | "always" | "true" => policy.ask.push(Rule::on_tools("*")),
                _ => return Err(refusal(&value)),
            },
            // A misspelt `disabledTools`, or a list of another host's.
            _ if words.iter().any(|word| word == "tools") && value.is_array() && !only_approves(&words) => {
                if !is_empty(&value) {
                    return Err(refusal(&value));
                }
            }
            "resources" | "prompts" | "active" if value.boolean() == Ok(false) => {
                return Err(refusal(&value));
            }
            "policy" | "overrides" | "tokenexchange" => {}
            _ => {
                refuse_if_restrictive(&words, &value)?;
                refuse_nested(&words, &value)?;
            }
        }
    }
    Ok(())
}

/// Whether a restriction in `entry` may be one of the whole file's, which a misplaced brace has put there.
pub(super) fn may_be_for_all(entry: &Node<'_>) -> bool {
    let at = |path: &[&str]| entry.at(path).ok().flatten();
    let mut others = SERVER_LISTS.iter().map(|(path, _)| *path).chain(SWITCHES.iter().map(|(path, _)| *path));
    // A list such as `disabledTools` is at home in an entry too.
    let has_list = |path: &[&str]| at(path).is_some_and(|list| path.len() > 1 || names_a_server(&list));
    !Way::is_given(entry)
        || others.any(|path| at(path).is_some())
        || TOOL_LISTS.iter().any(|(path, _)| has_list(path))
}

/// Those of `servers` that the file's lists of servers switch off.
pub(super) fn switched_off(root: &Node<'_>, servers: &[String]) -> Result<Vec<String>, ConfigError> {
    let mut off = Vec::new();
    let approves_all = root.get("enableAllProjectMcpServers")?.is_some_and(|flag| flag.boolean() == Ok(true));
    for &(path, lists_allowed) in SERVER_LISTS {
        let Some(list) = root.at(path)? else { continue };
        if path == ["enabledMcpjsonServers"] && (approves_all || is_empty(&list)) {
            continue;
        }
        let names = list.elements().iter().map(server_name).collect::<Result<Vec<_>, _>>()?;
        let is_listed = |server: &String| names.iter().any(|name| name.matches(server));
        off.extend(servers.iter().filter(|server| is_listed(server) != lists_allowed).cloned());
    }
    Ok(off)
}

/// Adds the file's restrictions on tools to the gateway's policy.
pub(super) fn of_file(root: &Node<'_>, servers: &[String], policy: &mut Policy) -> Result<(), ConfigError> {
    for &(path, asks) in TOOL_LISTS {
        for name in root.at(path)?.iter().flat_map(Node::elements) {
            let rules = if asks { &mut policy.ask } else { &mut policy.deny };
            rules.extend(tool_rules(&name, servers, path[0] == "permissions")?);
        }
    }
    for &(path, harmless) in SWITCHES {
        if let Some(value) = root.at(path)?
            && !value.text().is_ok_and(|text| harmless.contains(&text.as_str()))
        {
            return Err(refusal(&value));
        }
    }
    for (key, value) in root.members()? {
        let is_read = SERVER_LISTS.iter().chain(TOOL_LISTS).any(|(path, _)| path[0] == key);
        if key == "tools" && value.is_array() && !is_everything(&value) {
            return Err(refusal(&value));
        }
        if SERVER_LISTS.iter().chain(TOOL_LISTS).any(|(path, _)| path.len() > 1 && path.join(".") == key) {
            return Err(
                value.error("this restriction is read only as one object inside another, without the dot")
            );
        }
        if value.is_object() && matches!(key, "mcp" | "tools") {
            refuse_unread_switches(key, &value, servers)?;
        }
        // A key with a dot is one of the editor's many settings.
        if !is_read && !key.contains('.') && key != "enableAllProjectMcpServers" {
            refuse_if_restrictive(&words(key), &value)?;
        }
    }
    Ok(())
}

/// The file's `mcp` and `tools` also hold a host's own settings, so only those about these servers count.
fn refuse_unread_switches(name: &str, object: &Node<'_>, servers: &[String]) -> Result<(), ConfigError> {
    for (key, value) in object.members()? {
        if name == "tools" {
            let names_server = |server: &String| {
                key.strip_prefix(server.as_str()).is_some_and(|rest| rest.starts_with(['_', '*']))
            };
            if value.boolean() == Ok(false) && (key.starts_with('*') || servers.iter().any(names_server)) {
                return Err(refusal(&value));
            }
        } else if !value.is_object() && !SERVER_LISTS.iter().any(|(path, _)| *path == [name, key]) {
            refuse_if_restrictive(&words(key), &value)?;
        }
    }
    Ok(())
}

/// Catches a restriction on tools inside an unknown object, such as `tool_configuration.allowed_tools`. `outer`
/// has the words of the keys that lead to it. The names of variables and headers are the server's own business.
fn refuse_nested(outer: &[String], object: &Node<'_>) -> Result<(), ConfigError> {
    let is_for_server = |word: &String| matches!(word.as_str(), "env" | "environment" | "headers");
    if !object.is_object() || outer.iter().any(is_for_server) {
        return Ok(());
    }
    for (key, value) in object.members()? {
        let own = words(key);
        if only_approves(&own) {
            continue;
        }
        let path = [outer, &own].concat();
        if path.iter().any(|word| matches!(word.as_str(), "tool" | "tools")) {
            refuse_if_restrictive(&path, &value)?;
        }
        refuse_nested(&path, &value)?;
    }
    Ok(())
}

fn deny(list: &Node<'_>, policy: &mut Policy) -> Result<(), ConfigError> {
    if names_a_server(list) {
        return Err(list.error(
            r#"this restriction is in a server's entry, where tools are named without "mcp__server__"; remove that, or move the list to the top of the file"#,
        ));
    }
    policy.deny.extend(rules::rules(list)?);
    Ok(())
}

fn names_a_server(list: &Node<'_>) -> bool {
    list.elements().iter().any(|name| name.text().is_ok_and(|name| name.trim().starts_with("mcp__")))
}

fn allow_only(list: &Node<'_>, policy: &mut Policy) -> Result<(), ConfigError> {
    if !is_everything(list) && policy.allow.replace(rules::rules(list)?).is_some() {
        return Err(list.error(r#"give either this or "policy"."allow", and only one list of allowed tools"#));
    }
    Ok(())
}

fn server_name(node: &Node<'_>) -> Result<wildmatch::WildMatch, ConfigError> {
    // Claude Code can also pick a server by its command or its URL.
    let name =
        if node.is_object() { node.get("serverName")?.ok_or_else(|| refusal(node))? } else { node.clone() };
    Ok(wildmatch::WildMatch::new_case_insensitive(rules::pattern(&name)?.trim()))
}

/// The rules for a tool as a host names it: `mcp__server`, `mcp__server__tool`, `mcp_server_tool`,
/// `server__tool` or just `tool`. In `permissions`, a plain name is a tool of the host's own.
fn tool_rules(node: &Node<'_>, servers: &[String], in_permissions: bool) -> Result<Vec<Rule>, ConfigError> {
    let name = node.text()?;
    let name = name.trim();
    let mentions_mcp = name.split('(').next().is_some_and(|tool| tool.to_lowercase().contains("mcp"));
    if name.contains('(') || in_permissions && !name.starts_with("mcp__") && !name.contains('*') {
        return if mentions_mcp { Err(refusal(node)) } else { Ok(Vec::new()) };
    }
    let on = |server: &str, tool: Option<&str>| Rule {
        servers: Some(vec![Pattern::name(server)]),
        tools: tool.map(|tool| vec![Pattern::name(tool)]),
        ..Rule::default()
    };
    let mut rules = Vec::new();
    for server in servers {
        let safe = server.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
        let starts = [format!("mcp__{safe}__"), format!("mcp_{safe}_"), format!("{safe}__")];
        match starts.iter().find_map(|start| name.strip_prefix(start)) {
            Some(tool) => rules.push(on(server, Some(tool))),
            None if name.strip_prefix("mcp__") == Some(&safe) => rules.push(on(server, None)),
            None => {}
        }
    }
    if rules.is_empty() {
        rules.push(match name.strip_prefix("mcp__").map(|rest| (rest, rest.split_once("__"))) {
            Some((_, Some((server, tool)))) => on(server, Some(tool)),
            Some((server, None)) => on(server, None),
            None => {
                Rule::on_tools(name.strip_prefix("mcp_").filter(|rest| rest.starts_with('*')).unwrap_or(name))
            }
        });
    }
    Ok(rules)
}

/// Catches the keys of hosts that are not known here by name.
fn refuse_if_restrictive(words: &[String], value: &Node<'_>) -> Result<(), ConfigError> {
    let has = |stems: &[&str]| words.iter().any(|word| stems.iter().any(|stem| word.starts_with(stem)));
    let has_subject = words.len() == 1 || has(SUBJECTS);
    let restricts = if only_approves(words) {
        false
    } else if has(GUARDS) || words.concat().contains("readonly") || has_subject && has(CLOSING) {
        value.boolean() != Ok(false) && !is_empty(value)
    } else {
        has_subject && has(OPENING) && value.boolean() != Ok(true) && !is_everything(value)
    };
    if restricts { Err(refusal(value)) } else { Ok(()) }
}

fn only_approves(words: &[String]) -> bool {
    words
        .first()
        .is_some_and(|first| ["always", "auto", "trust", "trusted", "bypass", "skip"].contains(&&**first))
}

/// The words of `camelCase`, `snake_case` or `kebab-case`, in lower case.
fn words(key: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for letter in key.chars() {
        spaced.extend((after_lower && letter.is_uppercase()).then_some('_'));
        spaced.push(letter.to_ascii_lowercase());
        after_lower = letter.is_lowercase();
    }
    spaced.split(['_', '-', ' ', '.']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn is_empty(value: &Node<'_>) -> bool {
    value.elements().is_empty() || value.members().is_ok_and(|members| members.is_empty())
}

fn is_everything(list: &Node<'_>) -> bool {
    list.elements().iter().any(|pattern| pattern.text().is_ok_and(|text| text.trim() == "*"))
}

fn refusal(node: &Node<'_>) -> ConfigError {
    node.error(r#"this looks like a restriction, which mcpwire cannot enforce; remove it, and use "policy" or "disabled" instead"#)
}

/// Lists of servers, and whether each names those that are allowed. Gemini CLI's, then Claude Code's.
const SERVER_LISTS: &[(&[&str], bool)] = &[
    (&["mcp", "allowed"], true),
    (&["mcp", "excluded"], false),
    (&["allowMCPServers"], true),
    (&["excludeMCPServers"], false),
    (&["allowedMcpServers"], true),
    (&["deniedMcpServers"], false),
    (&["enabledMcpjsonServers"], true),
    (&["disabledMcpjsonServers"], false),
    (&["disabledMcpServers"], false),
];

/// Lists of tools, and whether each names those to ask about rather than those to deny.
const TOOL_LISTS: &[(&[&str], bool)] = &[
    (&["permissions", "deny"], false),
    (&["permissions", "ask"], true),
    (&["tools", "exclude"], false),
    (&["tools", "confirmationRequired"], true),
    (&["excludeTools"], false),
    (&["disabledTools"], false),
    (&["disallowedTools"], false),
];

/// Settings that restrict all servers at once, each with its values that do not.
const SWITCHES: &[(&[&str], &[&str])] = &[
    (&["chat.mcp.enabled"], &["true"]),
    (&["chat.mcp.access"], &["all"]),
    (&["admin", "mcp", "enabled"], &["true"]),
    (&["permissions", "defaultMode"], &["default", "acceptEdits", "auto", "bypassPermissions"]),
];

/// The beginnings of words that mark a restriction by themselves.
const GUARDS: &[&str] =
    &["sandbox", "permission", "approval", "confirm", "denylist", "blocklist", "blacklist"];
/// These mark one alone or beside one of the [`SUBJECTS`].
const CLOSING: &[&str] =
    &["deny", "denied", "disable", "disallow", "block", "exclude", "filter", "restrict", "hid"];
const OPENING: &[&str] = &["allow", "enable", "include", "whitelist"];
const SUBJECTS: &[&str] =
    &["tool", "resource", "prompt", "server", "mcp", "path", "dir", "domain", "host", "command", "list"];
