//! Checks that a pattern in `allow` or `deny` names something. A misspelt `deny` is an open door.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use agentsd_runtime::syscalls::{self, family_of, sys};
use agentsd_runtime::text::{nearest, quote};

use super::DriverConfig;
use super::whitelist::Pattern;

/// The calls of the built-in drivers.
pub struct BuiltInCalls {
    for_agents: Vec<String>,
    for_operator: Vec<String>,
}

/// All that a pattern may name.
pub struct KnownCalls<'a> {
    pub built_in: &'a BuiltInCalls,
    /// Only a running plugin can tell its calls, so any name in its family passes.
    plugins: Vec<&'a str>,
}

impl BuiltInCalls {
    /// Made once: the table comes with its schemas, which each run would otherwise wait for.
    pub fn get() -> &'static Self {
        static CALLS: LazyLock<BuiltInCalls> = LazyLock::new(BuiltInCalls::new);
        &CALLS
    }

    fn new() -> Self {
        let mut calls = Self { for_agents: Vec::new(), for_operator: Vec::new() };
        let specs = syscalls::all().into_iter().map(|entry| entry.spec);
        for spec in specs.filter(|spec| family_of(&spec.name) != sys::FAMILY) {
            let list =
                if spec.for_operator { &mut calls.for_operator } else { &mut calls.for_agents };
            list.push(spec.name);
        }
        calls
    }

    pub fn drivers(&self) -> Vec<&str> {
        let mut drivers: Vec<_> = self.for_agents.iter().map(|call| family_of(call)).collect();
        drivers.dedup();
        drivers
    }

    pub fn any_match(&self, pattern: &str) -> bool {
        let pattern = Pattern::new(pattern);
        self.for_agents.iter().any(|call| pattern.matches(call))
    }

    pub fn with_plugins<'a>(&'a self, all: &'a BTreeMap<String, DriverConfig>) -> KnownCalls<'a> {
        let built_in = self.drivers();
        let plugins = all.keys().map(String::as_str).filter(|name| !built_in.contains(name));
        KnownCalls { built_in: self, plugins: plugins.collect() }
    }
}

impl KnownCalls<'_> {
    pub fn check(&self, pattern: &str) -> Result<String, String> {
        let (family, call) = pattern.split_once('.').unwrap_or((pattern, ""));
        if self.built_in.any_match(pattern) || self.plugins.contains(&family) && is_call(call) {
            return Ok(pattern.to_owned());
        }
        if family == sys::FAMILY {
            let cause = "every agent may call `sys.info`, and only the operator the other `sys` \
                         calls; remove this";
            return Err(cause.to_owned());
        }
        let wanted = Pattern::new(pattern);
        if let Some(call) = self.built_in.for_operator.iter().find(|call| wanted.matches(call)) {
            return Err(format!("only the operator may call `{call}`; remove this"));
        }
        let drivers = [self.built_in.drivers(), self.plugins.clone()].concat();
        let families: Vec<_> = drivers.iter().map(|driver| format!("{driver}.*")).collect();
        let of_plugins = self.plugins.iter().filter(|_| is_call(call));
        let of_plugins: Vec<_> = of_plugins.map(|plugin| format!("{plugin}.{call}")).collect();
        let candidates = match call {
            "" | "*" => families.iter().collect::<Vec<_>>(),
            _ => self.built_in.for_agents.iter().chain(&of_plugins).collect(),
        };
        let cure = match nearest(pattern, candidates.into_iter().map(String::as_str)) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("`agentsd syscalls` lists those of {}", drivers.join(", ")),
        };
        Err(format!("{} matches no call; {cure}", quote(pattern)))
    }
}

fn is_call(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.' | '*');
    !name.is_empty() && name.chars().all(allowed) && name.matches('*').count() <= 1
}
