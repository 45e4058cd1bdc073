//! `${...}` in the file's strings.

use std::env;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};

use super::node::File;

/// Fills in the variables of `text`. What a variable holds is not searched for more.
pub(super) fn expand(text: &str, file: &File<'_>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (variable, after))) =
        rest.split_once("${").and_then(|(before, on)| Some((before, on.split_once('}')?)))
    {
        expanded.push_str(before);
        expanded.push_str(&value(variable, file)?);
        rest = after;
    }
    Ok(expanded + rest)
}

pub(super) fn from_home(path: String) -> PathBuf {
    match (path.strip_prefix("~/").or((path == "~").then_some("")), env::home_dir()) {
        (Some(relative), Some(home)) => home.join(relative),
        _ => path.into(),
    }
}

fn value(variable: &str, file: &File<'_>) -> Result<String, String> {
    let shown = variable.split(":-").next().unwrap_or_default().escape_debug();
    match variable {
        "workspaceFolder" => Ok(file.workspace().display().to_string()),
        "workspaceFolderBasename" => {
            Ok(file.workspace().file_name().unwrap_or_default().display().to_string())
        }
        "userHome" => {
            env::home_dir().map(|home| home.display().to_string()).ok_or("there is no home folder".into())
        }
        "pathSeparator" | "/" => Ok(MAIN_SEPARATOR_STR.into()),
        _ if variable.starts_with("input:") => Err(format!(
            "${{{shown}}} is a prompt of the editor's; write ${{env:NAME}} and set that variable instead"
        )),
        _ => {
            let variable = variable.strip_prefix("env:").unwrap_or(variable);
            let (name, default) =
                variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
            let set = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
            set.or(default.map(str::to_owned))
                .ok_or_else(|| format!("the environment variable {name:?} is not set"))
        }
    }
}
