//! The `agents` section.

use std::collections::BTreeMap;

use agentsd_runtime::Grant;
use agentsd_runtime::home::{DEFAULT_AGENT, NAME_RULE, is_valid_name};
use agentsd_runtime::text::quote;

use super::field::Field;
use super::patterns::KnownCalls;
use super::places::{self, Places};
use super::{AgentConfig, Whitelist, limits, network};

const KEYS: &[&str] = &[
    "workspace",
    "allow",
    "ask",
    "deny",
    "read",
    "write",
    "hide",
    "protect",
    "hosts",
    "listen",
    "scopes",
    "credentials",
    "limits",
    "users",
    "sandbox",
];
const RESERVED_NAMES: [&str; 3] = ["sys", "driver", "operator"];

pub const DEFAULT_ALLOW: [&str; 6] =
    ["fs.*", "memory.*", "timer.*", "display.*", "input.text", "input.key"];
pub const DEFAULT_DENY: [&str; 2] = ["fs.delete", "fs.consume"];

/// Through these, a write in a repository would run as its owner's next `git` command.
pub const DEFAULT_PROTECT: [&str; 3] = [".git/hooks", ".git/config", ".git/commondir"];

pub fn names<'a>(root: &Field<'a>) -> Vec<&'a str> {
    match root.entry("agents") {
        Some(section) => section.entries().into_iter().map(|(name, _)| name).collect(),
        None => vec![DEFAULT_AGENT],
    }
}

pub fn resolve(root: &Field, calls: &KnownCalls, places: &Places) -> BTreeMap<String, AgentConfig> {
    let Some(section) = root.entry("agents") else {
        return [(DEFAULT_AGENT.to_owned(), default_agent(places))].into();
    };
    // Commenting out the last agent must not bring in the default one unasked.
    if section.node.is_null() {
        section.refuse_key(
            "this is empty; write `agents: {}` for no agents, or remove it for the default one",
        );
    }
    let agents = section.entries().into_iter().map(|(name, field)| {
        check_name(name).unwrap_or_else(|cause| field.refuse_key(cause));
        (name.to_owned(), agent(name, &field, calls, places))
    });
    agents.collect()
}

/// The rule for the names of agents and of drivers.
pub fn check_name(name: &str) -> Result<(), String> {
    if RESERVED_NAMES.contains(&name) {
        return Err(format!("`{name}` is a reserved name; pick another"));
    }
    if is_valid_name(name) { Ok(()) } else { Err(NAME_RULE.to_owned()) }
}

fn default_agent(places: &Places) -> AgentConfig {
    let whitelist = Whitelist::new(&DEFAULT_ALLOW, &[], &DEFAULT_DENY);
    AgentConfig { whitelist, grant: default_grant(DEFAULT_AGENT, places), users: Vec::new() }
}

fn default_grant(name: &str, places: &Places) -> Grant {
    Grant {
        workspace: places.home.workspaces.join(name).into(),
        protect: DEFAULT_PROTECT.map(str::to_owned).into(),
        reserved: places.reserved(),
        ..Grant::default()
    }
}

pub fn agent(name: &str, section: &Field, calls: &KnownCalls, places: &Places) -> AgentConfig {
    section.expect_keys(KEYS);
    let patterns = |key| section.list(key, |pattern| calls.check(pattern)).unwrap_or_default();
    let roots = |key| section.list(key, |path| places.root(path)).unwrap_or_default();
    // Not `get`: `workspace: ~` is a null to YAML, and deserves an explanation.
    let workspace = section.entry("workspace").filter(Field::is_given);
    let default = default_grant(name, places);
    let grant = Grant {
        workspace: workspace
            .and_then(|field| field.parse(|path| places.root(path)))
            .unwrap_or(default.workspace),
        read: roots("read"),
        write: roots("write"),
        hide: section.list("hide", glob).unwrap_or_default(),
        protect: section.list("protect", glob).unwrap_or(default.protect),
        scopes: section.list("scopes", scope).unwrap_or_default(),
        hosts: network::hosts(section),
        listen: network::listen(section),
        credentials: network::credentials(section),
        limits: limits::of_agent(section.get("limits")),
        sandbox: section.get("sandbox").and_then(|field| field.flag()).unwrap_or(default.sandbox),
        ..default
    };
    let whitelist = Whitelist::new(&patterns("allow"), &patterns("ask"), &patterns("deny"));
    AgentConfig { whitelist, grant, users: section.list("users", user_id).unwrap_or_default() }
}

/// Refuses a pattern that could never match, since whoever wrote it believes a secret is covered.
fn glob(text: &str) -> Result<String, String> {
    let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let pattern = if parts.is_empty() { ".".to_owned() } else { parts.join("/") };
    let outside = text.starts_with('/') || parts.first() == Some(&"~") || parts.contains(&"..");
    if outside || text.is_empty() {
        return Err(format!(
            "{} would match nothing: a pattern starts inside each granted root, as `.env` and \
             `**/*.pem` do",
            quote(text)
        ));
    }
    if pattern.starts_with('!') {
        return Err(
            "a pattern cannot be negated; for a name that starts with `!`, write `\\!`".to_owned()
        );
    }
    match globset::Glob::new(&pattern) {
        Ok(_) => Ok(pattern),
        Err(error) => Err(format!("{} is not a glob pattern: {}", quote(text), error.kind())),
    }
}

fn scope(name: &str) -> Result<String, String> {
    if name.is_empty() { Err("a scope needs a name".to_owned()) } else { Ok(name.to_owned()) }
}

fn user_id(user: &str) -> Result<u32, String> {
    user.parse().or_else(|_| Ok(places::user(user)?.uid.as_raw()))
}
