//! The `policy` members. Every key in them matters, so an unknown one is an error.

use super::ConfigError;
use super::node::Node;
use crate::policy::{Policy, Rule};

pub(super) fn policy(node: &Node<'_>) -> Result<Policy, ConfigError> {
    let mut policy = Policy::default();
    for (key, value) in node.members()? {
        match key {
            "deny" => policy.deny = rules(&value)?,
            "ask" => policy.ask = rules(&value)?,
            "allow" => policy.allow = Some(rules(&value)?),
            "validate" => policy.validate = value.boolean()?,
            _ => return Err(value.unknown(&["deny", "ask", "allow", "validate"])),
        }
    }
    Ok(policy)
}

pub(super) fn rules(list: &Node<'_>) -> Result<Vec<Rule>, ConfigError> {
    list.elements().iter().map(rule).collect()
}

fn rule(node: &Node<'_>) -> Result<Rule, ConfigError> {
    if !node.is_object() {
        return Ok(Rule::new([node.text()?]));
    }
    let tools = node
        .get("tools")?
        .ok_or_else(|| node.error(r#"a rule needs "tools": a pattern or a list of them"#))?;
    let mut rule = Rule::new(tools.elements().iter().map(Node::text).collect::<Result<Vec<_>, _>>()?);
    for (key, value) in node.members()? {
        match key {
            "tools" => {}
            "withScope" => rule.with_scope = Some(value.text()?),
            "withoutScope" => rule.without_scope = Some(value.text()?),
            _ => return Err(value.unknown(&["tools", "withScope", "withoutScope"])),
        }
    }
    Ok(rule)
}
