//! What the command line changes in a profile. It is put into the file's tree before that is read,
//! so it passes the same checks.

use serde::{Deserialize, Serialize};

use crate::config::error::{Position, Problem};
use crate::config::yaml::{self, Entry, Node, Value};

/// The position of what is in no file.
pub(super) const COMMAND_LINE: Position = Position { line: 0, column: 0 };
const DEEPEST_KEY: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// Each is `KEY=VALUE`. The last for a key counts.
    pub set: Vec<String>,
    pub sandbox: Option<String>,
    pub read: Vec<String>,
    pub allow_delete: bool,
}

impl Overrides {
    pub(super) fn apply(&self, mut document: Node) -> Result<Node, Problem> {
        for setting in &self.set {
            // What was typed is not repeated, since it may be a key.
            let split = setting.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let is_sound = |key: &str| {
                key.split('.').all(|name| !name.is_empty()) && key.split('.').count() <= DEEPEST_KEY
            };
            let (key, value) = split.filter(|(key, _)| is_sound(key)).ok_or_else(|| {
                Problem::at(COMMAND_LINE, "write `--set KEY=VALUE`, as in `runtime.max_steps=5`")
            })?;
            let value = value_of(value).map_err(|problem| Problem {
                at: Some(COMMAND_LINE),
                key: key.into(),
                ..problem
            })?;
            document = with(&document, key, value);
        }
        if let Some(folder) = &self.sandbox {
            let folder = Value::Scalar { text: folder.as_str().into(), quoted: true };
            document = with(&document, "workspace.sandbox", Node::new(COMMAND_LINE, folder));
        }
        Ok(document)
    }
}

/// Only what opens with a bracket or a quote is YAML, so a sentence may hold `: ` and `#`.
fn value_of(text: &str) -> Result<Node, Problem> {
    if text.starts_with(['[', '{', '"', '\'']) {
        return yaml::parse_untagged(text).map(|node| typed(&node));
    }
    Ok(Node::new(COMMAND_LINE, Value::Scalar { text: text.into(), quoted: false }))
}

/// The same, with no position.
fn typed(node: &Node) -> Node {
    let entry =
        |it: &Entry| Entry { key: it.key.clone(), at: COMMAND_LINE, value: typed(&it.value) };
    let value = match &node.value {
        Value::List(items) => Value::List(items.iter().map(typed).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
        scalar => scalar.clone(),
    };
    Node::new(COMMAND_LINE, value)
}

/// `node` with `value` at the dotted `key`.
fn with(node: &Node, key: &str, value: Node) -> Node {
    let (at, mut entries) = match &node.value {
        Value::Map(entries) => (node.at, entries.to_vec()),
        _ => (COMMAND_LINE, Vec::new()),
    };
    let (name, rest) = key.split_once('.').map_or((key, None), |(name, rest)| (name, Some(rest)));
    let old = entries.extract_if(.., |entry| &*entry.key == name).next();
    entries.push(match (rest, old) {
        (Some(rest), Some(old)) => Entry { value: with(&old.value, rest, value), ..old },
        (Some(rest), None) => {
            let empty = Node::new(COMMAND_LINE, Value::Map([].into()));
            Entry { key: name.into(), at: COMMAND_LINE, value: with(&empty, rest, value) }
        }
        (None, _) => Entry { key: name.into(), at: COMMAND_LINE, value },
    });
    Node::new(at, Value::Map(entries.into()))
}
