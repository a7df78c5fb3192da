//! A run's profile, `kgent.yaml`: from its text and the overrides to a checked [`Profile`], its
//! fingerprint and its system prompt. Nothing here makes a file or reaches a daemon.

mod overrides;
mod prompt;
mod resolve;
mod skills;
mod types;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use overrides::Overrides;
pub use prompt::{MemorySummary, ScopeSummary};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use skills::Skill;
pub use types::*;

use super::error::{ConfigError, Problem};
use super::field::{Field, Problems};
use super::show;
use super::yaml::{self, Node};

pub struct Loaded {
    pub profile: Profile,
    /// The enabled ones, in the order of `skills.enabled`.
    pub skills: Vec<Skill>,
    pub file: PathBuf,
    document: Node,
}

/// Why a run does not start. `message` has every problem, and the others are of the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Refusal {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

pub fn load(file: &Path, overrides: &Overrides) -> Result<Loaded, Refusal> {
    let text = super::read(file, "profile");
    parse(&text.map_err(|cause| refusal(file, vec![Problem::of_the_file(cause)]))?, file, overrides)
}

fn parse(text: &str, file: &Path, overrides: &Overrides) -> Result<Loaded, Refusal> {
    let document = yaml::parse_untagged(&plain(text)).and_then(|node| overrides.apply(node));
    let document = document.map_err(|problem| refusal(file, vec![problem]))?;
    let absolute = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let problems = Problems::default();
    let root = Field::root(&document, &problems);
    let resolved = resolve::resolve(root, absolute.parent().unwrap_or(&absolute), overrides);
    match (resolved, problems.take()) {
        (Some((profile, skills)), problems) if problems.is_empty() => {
            Ok(Loaded { profile, skills, file: file.to_owned(), document })
        }
        (_, problems) => Err(refusal(file, problems)),
    }
}

/// `text` without the marks of the editor that saved it.
pub fn plain(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

fn refusal(file: &Path, mut problems: Vec<Problem>) -> Refusal {
    for problem in &mut problems {
        if problem.at.take_if(|at| *at == overrides::COMMAND_LINE).is_some() {
            problem.cause += " (on the command line)";
        }
    }
    let first = problems.iter().min().cloned();
    Refusal {
        message: ConfigError::new(file, problems).to_string(),
        line: first.as_ref().and_then(|problem| Some(problem.at?.line)),
        field: first.map(|problem| problem.key).filter(|key| !key.is_empty()),
    }
}

impl Loaded {
    /// For what is wrong with `key` only here and now, such as a variable that is not set.
    pub fn refuse(&self, key: &str, cause: String) -> Refusal {
        let problems = Problems::default();
        resolve::nearest(&Field::root(&self.document, &problems), key).refuse_lack(key, cause);
        refusal(&self.file, problems.take())
    }

    /// Of all that the profile means, and of no place.
    ///
    /// Archives are compared by this, so it must never change for a profile: a key that is added
    /// later must be left out while it has its default.
    pub fn fingerprint(&self) -> String {
        let mut profile = self.profile.clone();
        (profile.skills.paths, profile.workspace.sandbox) = (Vec::new(), None);
        let skills: Vec<_> = self.skills.iter().map(|skill| &skill.sha256).collect();
        hex::encode(Sha256::digest(serde_json::json!([profile, skills]).to_string()))
    }

    pub fn system_prompt(&self, memory: &MemorySummary) -> String {
        prompt::render(&self.profile, &self.skills, memory)
    }
}

impl Profile {
    /// With every key, and paths absolute. It loads back to the same.
    pub fn to_yaml(&self) -> String {
        let mut text = String::new();
        write_map(&serde_json::json!(self), "", &mut text);
        text
    }
}

fn write_map(map: &Value, indent: &str, out: &mut String) {
    let scalar = |value: &Value| value.as_str().map_or_else(|| value.to_string(), show::text);
    for (key, value) in map.as_object().into_iter().flatten() {
        *out += &format!("{indent}{key}:");
        match value {
            Value::Object(_) => {
                out.push('\n');
                write_map(value, &format!("{indent}  "), out);
            }
            Value::Array(items) if !items.is_empty() => {
                out.push('\n');
                out.extend(items.iter().map(|item| format!("{indent}  - {}\n", scalar(item))));
            }
            _ => *out += &format!(" {}\n", scalar(value)),
        }
    }
}
