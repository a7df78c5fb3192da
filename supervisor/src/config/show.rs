//! Writes a configuration as YAML that loads back to the same.

use agentsd_runtime::FilePath;
use agentsd_runtime::grant::{Credential, Limits};
use agentsd_runtime::text::printable;
use rmpv::Value;
use saphyr::Scalar;

use super::{AgentConfig, Config, DriverConfig, SCHEMA_VERSION, duration, spell_size, supervision};

/// Every key, with defaults filled in and paths absolute.
pub fn show(config: &Config) -> String {
    let mut lines = vec![format!("schema_version: {SCHEMA_VERSION}"), "supervision:".to_owned()];
    for (key, value) in supervision::durations(&mut config.supervision.clone()) {
        lines.push(format!("  {key}: {}", duration::spell(*value)));
    }
    lines.push(format!("  on_event: {}", command(config.on_event.as_deref())));
    section(&mut lines, "drivers", config.drivers.iter().map(|(name, it)| (name, driver(it))));
    section(&mut lines, "agents", config.agents.iter().map(|(name, it)| (name, agent(it))));
    lines.join("\n") + "\n"
}

/// The line under `drivers:` that gives `driver` this command.
pub fn command_line(driver: &str, words: &[String]) -> String {
    format!("{}: {{command: {}}}", text(driver), command(Some(words)))
}

type Keys = Vec<(&'static str, String)>;

fn section<'a>(
    lines: &mut Vec<String>,
    title: &str,
    members: impl ExactSizeIterator<Item = (&'a String, Keys)>,
) {
    lines.push(format!("{title}:{}", if members.len() == 0 { " {}" } else { "" }));
    for (name, keys) in members {
        lines.push(format!("  {}:", text(name)));
        lines.extend(keys.iter().map(|(key, value)| format!("    {key}: {value}")));
    }
}

fn driver(driver: &DriverConfig) -> Keys {
    vec![
        ("enabled", driver.enabled.to_string()),
        ("required", driver.required.to_string()),
        ("command", command(driver.command.as_deref())),
        ("settings", setting(&driver.settings.0)),
        ("agent", driver.agent.as_deref().map_or("null".to_owned(), text)),
        ("limits", given([("memory", driver.memory.map(spell_size))])),
        ("sandbox", driver.sandbox.to_string()),
    ]
}

fn agent(AgentConfig { whitelist, grant, users }: &AgentConfig) -> Keys {
    let path = |path: &FilePath| text(&path.to_string_lossy());
    vec![
        ("workspace", path(&grant.workspace)),
        ("allow", texts(whitelist.allow())),
        ("ask", texts(whitelist.ask())),
        ("deny", texts(whitelist.deny())),
        ("read", list(grant.read.iter().map(path))),
        ("write", list(grant.write.iter().map(path))),
        ("hide", texts(&grant.hide)),
        ("protect", texts(&grant.protect)),
        ("hosts", texts(&grant.hosts)),
        ("listen", list(grant.listen.iter().map(u16::to_string))),
        ("scopes", texts(&grant.scopes)),
        ("credentials", list(grant.credentials.iter().map(credential))),
        ("limits", limits(&grant.limits)),
        ("users", list(users.iter().map(u32::to_string))),
        ("sandbox", grant.sandbox.to_string()),
    ]
}

fn credential(Credential { host, header, prefix, env }: &Credential) -> String {
    let keys = [("host", host), ("header", header), ("prefix", prefix), ("env", env)];
    given(keys.map(|(key, value)| (key, Some(text(value)))))
}

fn limits(limits: &Limits) -> String {
    given([
        ("calls_per_second", limits.calls_per_second.map(|count| count.to_string())),
        ("processes", limits.processes.map(|count| count.to_string())),
        ("memory", limits.memory.map(spell_size)),
        ("max_file_bytes", limits.max_file_bytes.map(spell_size)),
    ])
}

/// A map on one line, of the keys that have a value.
fn given<const N: usize>(keys: [(&str, Option<String>); N]) -> String {
    let entries = keys.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}", value?)));
    format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
}

fn command(words: Option<&[String]>) -> String {
    words.map_or("null".to_owned(), texts)
}

fn setting(value: &Value) -> String {
    match value {
        Value::Nil => "null".to_owned(),
        // `Debug` keeps the `.0` that tells it from an integer.
        Value::F64(number) => format!("{number:?}"),
        Value::String(string) => text(string.as_str().unwrap_or_default()),
        Value::Array(items) => list(items.iter().map(setting)),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(k, v)| format!("{}: {}", setting(k), setting(v)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

fn texts(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    list(items.into_iter().map(|item| text(item.as_ref())))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

/// Bare where YAML could take it for nothing else, and otherwise in quotes.
pub(super) fn text(text: &str) -> String {
    let harmless = |c: char| c.is_ascii_alphanumeric() || matches!(c, '/' | '.' | '_');
    let bare = text.trim_start_matches('-').starts_with(harmless)
        && text.chars().all(|c| harmless(c) || matches!(c, '-' | '*' | '='))
        && !text.eq_ignore_ascii_case("null")
        && matches!(Scalar::parse_from_cow(text.into()), Scalar::String(_));
    if bare {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c.to_string() {
        _ if matches!(c, '"' | '\\') => format!("\\{c}"),
        plain if printable(&plain) == plain && c != '\u{feff}' => plain,
        _ if c > '\u{ffff}' => format!("\\U{:08x}", u32::from(c)),
        _ => format!("\\u{:04x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
