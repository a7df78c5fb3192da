//! Reads typed values from the tree. A bad one is noted and reads as `None`, so reading goes on.

use std::cell::RefCell;

use agentsd_runtime::text::{clip, quote, suggest};

use super::error::{Position, Problem};
use super::yaml::{Entry, Node, Value};

pub type Problems = RefCell<Vec<Problem>>;

/// A value, with the keys that lead to it.
#[derive(Clone)]
pub struct Field<'a> {
    pub node: &'a Node,
    key: String,
    key_at: Position,
    problems: &'a Problems,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node, problems: &'a Problems) -> Self {
        Self { node, key: String::new(), key_at: node.at, problems }
    }

    /// Blames the value.
    pub fn refuse<T>(&self, cause: impl Into<String>) -> Option<T> {
        self.note(self.node.at, cause.into());
        None
    }

    /// Blames the key.
    pub fn refuse_key(&self, cause: impl Into<String>) {
        self.note(self.key_at, cause.into());
    }

    /// Blames this map for lacking what `key`, a whole path, names.
    pub fn refuse_lack(&self, key: &str, cause: String) {
        self.problems.borrow_mut().push(Problem { at: Some(self.key_at), key: key.into(), cause });
    }

    /// The value under `key`, even a null.
    pub fn entry(&self, key: &str) -> Option<Self> {
        let Value::Map(entries) = &self.node.value else { return None };
        entries.iter().find(|entry| &*entry.key == key).map(|entry| self.child(entry))
    }

    /// The value under `key`. A null counts as left out.
    pub fn get(&self, key: &str) -> Option<Self> {
        self.entry(key).filter(|field| !field.node.is_null())
    }

    /// Whether there is a value, or the `~` that YAML takes for a null and people for a path.
    pub fn is_given(&self) -> bool {
        !self.node.is_null() || self.is_tilde()
    }

    /// Refuses every key but the `known` ones.
    pub fn expect_keys(&self, known: &[&str]) {
        for (key, field) in self.entries() {
            if !known.contains(&key) {
                field.refuse_key(format!("unknown key; {}", suggest(key, known.iter().copied())));
            }
        }
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        match &self.node.value {
            Value::Map(entries) => entries.iter().map(|e| (&*e.key, self.child(e))).collect(),
            _ if self.node.is_null() => Vec::new(),
            _ => self.expected("a map of `key: value`").unwrap_or_default(),
        }
    }

    pub fn items(&self) -> Vec<Self> {
        match &self.node.value {
            Value::List(items) => items.iter().map(|node| Self { node, ..self.clone() }).collect(),
            _ => self.expected("a list in [brackets]").unwrap_or_default(),
        }
    }

    /// Each item of the list under `key`, as `parse` reads it.
    pub fn list<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<Vec<T>> {
        Some(self.get(key)?.items().iter().filter_map(|item| item.parse(&parse)).collect())
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        match &self.node.value {
            _ if self.is_tilde() => {
                self.refuse("a bare ~ is YAML's null; for the home folder, write \"~\" in quotes")
            }
            Value::Scalar { text, .. } if text.contains('\0') => self.refuse("this holds a NUL"),
            Value::Scalar { text, .. } if !self.node.is_null() => {
                parse(text).map_or_else(|cause| self.refuse(cause), Some)
            }
            _ => self.expected("one value"),
        }
    }

    pub fn flag(&self) -> Option<bool> {
        self.parse(|text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("expected true or false, found {}", quote(text))),
        })
    }

    fn is_tilde(&self) -> bool {
        matches!(&self.node.value, Value::Scalar { text, quoted: false } if &**text == "~")
    }

    fn expected<T>(&self, what: &str) -> Option<T> {
        let found = match &self.node.value {
            _ if self.node.is_null() => "nothing".to_owned(),
            Value::Scalar { text, .. } => quote(text),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        self.refuse(format!("expected {what}, found {found}"))
    }

    fn child(&self, entry: &'a Entry) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        let key = format!("{}{dot}{}", self.key, clip(&entry.key, 64));
        Self { node: &entry.value, key, key_at: entry.at, problems: self.problems }
    }

    fn note(&self, at: Position, cause: String) {
        self.problems.borrow_mut().push(Problem { at: Some(at), key: self.key.clone(), cause });
    }
}
