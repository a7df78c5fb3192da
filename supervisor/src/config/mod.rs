//! The configuration file: from its text to a checked [`Config`], and back.
//!
//! Nothing in a file is ignored. Each key is either enforced or refused, and one reading reports
//! every problem with its line and column.

mod agents;
mod drivers;
mod duration;
mod error;
mod field;
mod limits;
mod network;
mod patterns;
mod places;
pub mod profile;
mod resolved;
mod show;
mod supervision;
mod whitelist;
mod yaml;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

pub use agents::{DEFAULT_ALLOW, DEFAULT_DENY, DEFAULT_PROTECT};
use agentsd_runtime::home::Home;
pub use duration::parse_duration;
pub use error::ConfigError;
use error::Problem;
use field::{Field, Problems};
pub use limits::spell_size;
use places::Places;
pub use resolved::{AgentConfig, Config, DriverConfig, Supervision};
pub use show::{command_line, show};
pub use whitelist::{Decision, Whitelist};

use crate::disk::read_up_to;

/// What `agentsd init` writes.
pub const STARTER: &str = include_str!("starter.yaml");

const SCHEMA_VERSION: u64 = 1;
const LARGEST_FILE: usize = 1 << 20;

/// Reads `explicit`, which must exist, or else the home's file, which need not.
pub fn load(home: &Home, explicit: Option<&Path>) -> Result<Config, ConfigError> {
    let file = explicit.unwrap_or(&home.config);
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let refuse = |cause| ConfigError::new(&file, vec![Problem::of_the_file(cause)]);
    // A link that leads nowhere is not "no file": the defaults may grant more than its target did.
    let missing = file.symlink_metadata().is_err_and(|e| e.kind() == io::ErrorKind::NotFound);
    if explicit.is_some() || !missing {
        return parse(&read(&file, "configuration").map_err(refuse)?, home, Some(&file));
    }
    let misnamed = file.with_extension("yml");
    if misnamed.exists() {
        return Err(refuse(format!("there is no such file; rename {} to it", misnamed.display())));
    }
    parse("", home, None)
}

/// An agent that is in no file. `text` is what would stand under `agents.NAME` in `config`'s.
pub fn agent_for_occasion(
    name: &str,
    text: &str,
    config: &Config,
    home: &Home,
) -> Result<AgentConfig, String> {
    let refuse = |problems| ConfigError::new(&home.config, problems).without_places();
    agents::check_name(name)?;
    if text.len() > LARGEST_FILE {
        return Err("a grant holds at most 1 MiB".to_owned());
    }
    let document = yaml::parse(text).map_err(|problem| refuse(vec![problem]))?;
    let (problems, calls) = (Problems::default(), patterns::BuiltInCalls::get());
    let section = Field::root(&document, &problems);
    // The socket's mode and the network driver's environment follow the file alone.
    for field in ["users", "credentials"].into_iter().filter_map(|key| section.entry(key)) {
        field.refuse_key("only an agent in the configuration file can have this");
    }
    let places = Places::new(home, config.file.as_deref());
    let agent = agents::agent(name, &section, &calls.with_plugins(&config.drivers), &places);
    match problems.take() {
        problems if problems.is_empty() => Ok(agent),
        problems => Err(refuse(problems)),
    }
}

/// `what` the file is, for a message.
fn read(file: &Path, what: &str) -> Result<String, String> {
    let bytes = read_up_to(file, LARGEST_FILE)
        .map_err(|cause| format!("cannot read the {what}: {cause}"))?
        .ok_or_else(|| format!("a {what} file holds at most 1 MiB; is this the right file?"))?;
    String::from_utf8(bytes).map_err(|cause| format!("{cause}; save the file as UTF-8"))
}

fn parse(text: &str, home: &Home, file: Option<&Path>) -> Result<Config, ConfigError> {
    let refuse = |problems| ConfigError::new(file.unwrap_or(&home.config), problems);
    let document = yaml::parse(text).map_err(|problem| refuse(vec![problem]))?;
    let problems = Problems::default();
    let config = resolve(&Field::root(&document, &problems), &Places::new(home, file));
    match (config, problems.take()) {
        (Some(config), problems) if problems.is_empty() => Ok(config),
        (_, problems) => Err(refuse(problems)),
    }
}

fn resolve(root: &Field, places: &Places) -> Option<Config> {
    // The other keys of a newer file would only bury this message.
    if let Some(version) = root.get("schema_version") {
        version.parse(check_version)?;
    }
    root.expect_keys(&["schema_version", "supervision", "drivers", "agents"]);

    let calls = patterns::BuiltInCalls::get();
    let (supervision, on_event) = supervision::resolve(root.get("supervision"), places);
    let drivers = drivers::resolve(root.get("drivers"), calls, &agents::names(root), places);
    let agents = agents::resolve(root, &calls.with_plugins(&drivers), places);
    let (file, folder) = (places.file.map(Path::to_owned), places.folder.to_owned());
    Some(Config { file, folder, supervision, on_event, drivers, agents })
}

fn check_version(text: &str) -> Result<(), String> {
    match text.parse::<u64>() {
        Ok(SCHEMA_VERSION) => Ok(()),
        Ok(newer @ 2..) => Err(format!(
            "the file has version {newer}, and this agentsd reads only {SCHEMA_VERSION}; \
             upgrade agentsd"
        )),
        _ => Err(format!("expected {SCHEMA_VERSION}")),
    }
}
