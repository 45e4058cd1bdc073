//! A value of the file that knows where it stands, so that every message can name the place.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

use super::ConfigError;
use super::variables::{self, Scope, Template};

pub(super) struct File<'a> {
    pub(super) name: &'a str,
    pub(super) text: &'a str,
    /// The folder that the file is in.
    pub(super) folder: PathBuf,
    /// It is Gemini CLI's, in which `$VAR` needs no braces.
    pub(super) is_geminis: bool,
}

impl File<'_> {
    pub(super) fn error(&self, offset: usize, problem: &str) -> ConfigError {
        let before = self.text.get(..offset).unwrap_or(self.text);
        let (line, column) =
            (before.split('\n').count(), before.chars().rev().take_while(|&c| c != '\n').count() + 1);
        ConfigError(format!("{}:{line}:{column}: {problem}", self.name))
    }

    /// The project that the file belongs to: editors keep theirs in a hidden folder of it.
    pub(super) fn workspace(&self) -> PathBuf {
        let in_editor_folder =
            [".vscode", ".cursor", ".gemini"].iter().any(|name| self.folder.ends_with(name));
        self.folder.parent().filter(|_| in_editor_folder).unwrap_or(&self.folder).components().collect()
    }

    /// What `${workspaceFolder}` stands for. A user's own file belongs to no project, and in its host means the one
    /// that is open, which here is the current folder. The home folder would give a server far more than was meant.
    pub(super) fn project(&self) -> Result<PathBuf, &'static str> {
        let (workspace, home) = (self.workspace(), std::env::home_dir());
        let is_users =
            Some(&workspace) == home.as_ref() && workspace != self.folder || self.folder.ends_with("User");
        let here = std::env::current_dir()
            .ok()
            .filter(|here| here.parent().is_some() && Some(here) != home.as_ref());
        let project = if is_users { here } else { Some(workspace) };
        project
            .ok_or("in a user's own file, ${workspaceFolder} is the current folder; run this in the project")
    }
}

#[derive(Clone)]
pub(super) struct Node<'a> {
    pub(super) file: &'a File<'a>,
    value: &'a Value<'a>,
    path: String,
}

impl<'a> Node<'a> {
    pub(super) fn root(file: &'a File<'a>, value: &'a Value<'a>) -> Self {
        Self { file, value, path: String::new() }
    }

    pub(super) fn error(&self, problem: &str) -> ConfigError {
        let separator = if self.path.is_empty() { "" } else { ": " };
        self.file.error(self.value.start(), &format!("{}{separator}{problem}", self.path))
    }

    /// For a member of an object in which every key matters.
    pub(super) fn unknown(&self, known: &[&str]) -> ConfigError {
        self.error(&format!("unknown key; the keys here are {}", known.join(", ")))
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    pub(super) fn is_string(&self) -> bool {
        matches!(self.value, Value::StringLit(_))
    }

    /// Whether it has a member that [`Node::members`] leaves out for being `null`.
    pub(super) fn has_null(&self) -> bool {
        let Value::Object(object) = self.value else { return false };
        object.properties.iter().any(|property| matches!(property.value, Value::NullKeyword(_)))
    }

    /// The keys that lead to it, such as `gateway.policy.deny[1]`.
    pub(super) fn place(&self) -> &str {
        &self.path
    }

    pub(super) fn is_array(&self) -> bool {
        matches!(self.value, Value::Array(_))
    }

    /// The members that are not `null`, nor comments in the form that strict JSON allows.
    pub(super) fn members(&self) -> Result<Vec<(&'a str, Self)>, ConfigError> {
        let Value::Object(object) = self.value else { return Err(self.error("expected an object")) };
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for property in &object.properties {
            let key = property.name.as_str();
            let is_comment = key.starts_with("//") || matches!(key, "_comment" | "$comment");
            if is_comment && matches!(property.value, Value::StringLit(_)) {
                continue;
            }
            let dot = if self.path.is_empty() { "" } else { "." };
            let member = self.child(&property.value, format_args!("{dot}{}", key.escape_debug()));
            if !seen.insert(key) {
                return Err(member.error("this key is given twice"));
            }
            if !matches!(property.value, Value::NullKeyword(_)) {
                members.push((key, member));
            }
        }
        Ok(members)
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Self>, ConfigError> {
        Ok(self.members()?.into_iter().find(|(other, _)| *other == key).map(|(_, member)| member))
    }

    pub(super) fn has_any(&self, keys: &[&str]) -> bool {
        self.members().is_ok_and(|members| members.iter().any(|(key, _)| keys.contains(key)))
    }

    /// The value at a path of keys, if each step before the last is an object.
    pub(super) fn at(&self, path: &[&str]) -> Result<Option<Self>, ConfigError> {
        path.iter().try_fold(Some(self.clone()), |node, key| {
            node.filter(Self::is_object).map_or(Ok(None), |node| node.get(key))
        })
    }

    /// The elements of an array. Any other value stands for an array of itself.
    pub(super) fn elements(&self) -> Vec<Self> {
        let Value::Array(array) = self.value else { return vec![self.clone()] };
        array
            .elements
            .iter()
            .enumerate()
            .map(|(index, value)| self.child(value, format_args!("[{index}]")))
            .collect()
    }

    /// A string with its variables filled in. People also write ports and flags without quotes.
    pub(super) fn text(&self) -> Result<String, ConfigError> {
        self.text_in(&[])
    }

    /// The same, where `own` are the variables of the server's entry.
    pub(super) fn text_in(&self, own: &[(String, Template)]) -> Result<String, ConfigError> {
        Ok(self.expand(Scope { file: self.file, own, is_for_caller: false })?.without_caller())
    }

    /// The value of a header or an environment variable, which may depend on the caller.
    pub(super) fn template(&self, own: &[(String, Template)]) -> Result<Template, ConfigError> {
        self.expand(Scope { file: self.file, own, is_for_caller: true })
    }

    /// Whether it is a string with `${caller:id}` or `${secret:NAME}` in it.
    pub(super) fn names_caller(&self) -> bool {
        matches!(self.value, Value::StringLit(text) if variables::names_caller(&text.value))
    }

    fn expand(&self, scope: Scope<'_>) -> Result<Template, ConfigError> {
        match self.value {
            Value::StringLit(text) => scope.expand(&text.value).map_err(|problem| self.error(&problem)),
            Value::NumberLit(number) => Ok(number.value.to_owned().into()),
            Value::BooleanLit(flag) => Ok(flag.value.to_string().into()),
            _ => Err(self.error("expected a string")),
        }
    }

    /// A path, from the home folder if it starts with `~` and else from the workspace.
    pub(super) fn path(&self) -> Result<PathBuf, ConfigError> {
        Ok(self.file.workspace().join(variables::from_home(self.text()?)))
    }

    pub(super) fn boolean(&self) -> Result<bool, ConfigError> {
        self.text()
            .ok()
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| self.error("expected true or false"))
    }

    pub(super) fn count(&self) -> Result<usize, ConfigError> {
        // Programs that write JSON often give a whole number as `30.0`.
        let count = self.text()?.trim().trim_end_matches(".0").parse().ok().filter(|count| *count > 0);
        count.ok_or_else(|| self.error("expected a whole number above 0"))
    }

    /// A whole number of seconds. More than ten years counts as ten, so that a deadline cannot overflow.
    pub(super) fn seconds(&self) -> Result<Duration, ConfigError> {
        Ok(Duration::from_secs((self.count()? as u64).min(10 * 365 * 86_400)))
    }

    /// Other programs' keys are welcome in this object, but a slip in one of the gateway's must not switch
    /// a protection off: neither a misspelt `ours`, nor a `misplaced` key that belongs `inside` another.
    pub(super) fn refuse_slips(
        &self,
        ours: &[&str],
        misplaced: &[&str],
        inside: &str,
    ) -> Result<(), ConfigError> {
        let is_known = |key: &str| ours.contains(&key) || LOOKALIKES.contains(&key);
        for (key, member) in self.members()?.into_iter().filter(|(key, _)| !is_known(key)) {
            let resembles = |word: &&&str| {
                let distance = strsim::damerau_levenshtein(&key.to_lowercase(), &word.to_lowercase());
                distance <= word.len() / 3 && key.len() >= 3 || key == "policies" && **word == "policy"
            };
            if let Some(meant) = ours.iter().find(resembles) {
                return Err(member.error(&format!("unknown key; did you mean \"{meant}\"?")));
            }
            if let Some(meant) = misplaced.iter().find(resembles) {
                return Err(member.error(&format!("\"{meant}\" belongs inside {inside}")));
            }
        }
        Ok(())
    }

    fn child(&self, value: &'a Value<'a>, step: std::fmt::Arguments<'_>) -> Self {
        Self { file: self.file, value, path: format!("{}{step}", self.path) }
    }
}

/// Other hosts' keys that are spelt almost like one of ours.
const LOOKALIKES: &[&str] = &["timeout", "timeoutMs", "timeout_ms", "timeoutMillis"];
