//! The `drivers` section.

use std::collections::BTreeMap;

use agentsd_runtime::Any;
use agentsd_runtime::text::{quote, suggest};
use saphyr::Scalar;

use super::agents::check_name;
use super::field::Field;
use super::network::check_variable;
use super::patterns::BuiltInCalls;
use super::places::Places;
use super::yaml::Value;
use super::{DriverConfig, limits};
use crate::builtin;

impl Default for DriverConfig {
    fn default() -> Self {
        let settings = Any(rmpv::Value::Map(Vec::new()));
        Self {
            enabled: true,
            required: false,
            command: None,
            settings,
            agent: None,
            memory: None,
            sandbox: true,
        }
    }
}

pub fn resolve(
    section: Option<Field>,
    calls: &BuiltInCalls,
    agents: &[&str],
    places: &Places,
) -> BTreeMap<String, DriverConfig> {
    let built_in = calls.drivers();
    let mut drivers: BTreeMap<_, _> =
        built_in.iter().map(|&name| (name.to_owned(), DriverConfig::default())).collect();
    for (name, field) in section.iter().flat_map(Field::entries) {
        if let Err(cause) = check_name(name) {
            field.refuse_key(cause);
            continue;
        }
        match field.get("command") {
            Some(_) => {}
            None if built_in.contains(&name) => refuse_settings(name, &field),
            None => {
                let choices = suggest(name, built_in.iter().copied());
                field.refuse_key(format!(
                    "no built-in driver has this name, and a plugin needs a `command`; {choices}"
                ));
            }
        }
        drivers.insert(name.to_owned(), driver(&field, agents, places));
    }
    drivers
}

/// The driver would refuse them too, but only once a reload is under way.
fn refuse_settings(name: &str, section: &Field) {
    // Settings that are no map are reported where they are read.
    let settings = section.get("settings").filter(|f| matches!(f.node.value, Value::Map(_)));
    for (key, setting) in settings.iter().flat_map(Field::entries) {
        match builtin::settings(name) {
            [] => setting
                .refuse_key(format!("the built-in `{name}` driver takes no settings; remove this")),
            known if known.contains(&key) && key.ends_with("_env") => {
                setting.parse(check_variable);
            }
            known if known.contains(&key) => {}
            known => setting
                .refuse_key(format!("unknown setting; {}", suggest(key, known.iter().copied()))),
        }
    }
}

fn driver(section: &Field, agents: &[&str], places: &Places) -> DriverConfig {
    section
        .expect_keys(&["enabled", "required", "command", "settings", "agent", "limits", "sandbox"]);
    let known_agent = |name: &str| {
        if agents.contains(&name) {
            return Ok(name.to_owned());
        }
        let choices = suggest(name, agents.iter().copied());
        Err(format!("there is no agent {}; {choices}", quote(name)))
    };
    let default = DriverConfig::default();
    DriverConfig {
        enabled: section.get("enabled").and_then(|f| f.flag()).unwrap_or(default.enabled),
        required: section.get("required").and_then(|f| f.flag()).unwrap_or(default.required),
        command: section.get("command").and_then(|field| places.command(&field)),
        settings: section.get("settings").map_or(default.settings, |field| Any(map(&field))),
        agent: section.get("agent").and_then(|field| field.parse(known_agent)),
        memory: section.get("limits").and_then(|field| limits::of_driver(&field)),
        sandbox: section.get("sandbox").and_then(|f| f.flag()).unwrap_or(default.sandbox),
    }
}

/// Sorted, so that moving lines about is no reason to restart a driver.
fn map(field: &Field) -> rmpv::Value {
    let mut entries = field.entries();
    entries.sort_by_key(|&(key, _)| key);
    rmpv::Value::Map(entries.iter().map(|(key, field)| ((*key).into(), setting(field))).collect())
}

fn setting(field: &Field) -> rmpv::Value {
    match &field.node.value {
        Value::Map(_) => map(field),
        Value::List(_) => field.items().iter().map(setting).collect(),
        _ if field.node.is_null() => rmpv::Value::Nil,
        Value::Scalar { text, quoted: true } => (**text).into(),
        Value::Scalar { text, quoted: false } => match Scalar::parse_from_cow((**text).into()) {
            Scalar::Boolean(flag) => flag.into(),
            Scalar::Integer(number) => number.into(),
            Scalar::FloatingPoint(_) if let Ok(number) = text.parse::<u64>() => number.into(),
            Scalar::FloatingPoint(number) if number.is_finite() => number.0.into(),
            Scalar::FloatingPoint(_) => field
                .refuse("a number must be finite; if this is text, put it in quotes")
                .unwrap_or(rmpv::Value::Nil),
            Scalar::Null | Scalar::String(_) => (**text).into(),
        },
    }
}
