//! The configuration as the daemon uses it: checked, with defaults filled in and paths absolute.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agentsd_runtime::{Any, Grant};

use super::Whitelist;
use crate::builtin;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The file that was read, if there was one.
    pub file: Option<PathBuf>,
    /// Where relative paths start, and where drivers and `on_event` run.
    pub folder: PathBuf,
    pub supervision: Supervision,
    /// Run with each notable event as JSON on its input.
    pub on_event: Option<Vec<String>>,
    /// Every built-in driver, and every plugin.
    pub drivers: BTreeMap<String, DriverConfig>,
    pub agents: BTreeMap<String, AgentConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Supervision {
    pub ping_interval: Duration,
    pub ping_timeout: Duration,
    pub start_timeout: Duration,
    pub drain_timeout: Duration,
    /// A death sooner than this is quick: it backs off, or rolls a replacement back.
    pub stable_after: Duration,
    pub backoff_max: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DriverConfig {
    pub enabled: bool,
    /// Whether `absent` counts as unhealthy.
    pub required: bool,
    /// Never empty. `None` is the built-in driver.
    pub command: Option<Vec<String>>,
    /// A map.
    pub settings: Any,
    /// The agent as which the driver may make syscalls.
    pub agent: Option<String>,
    /// The bytes that each of its processes may take.
    pub memory: Option<u64>,
    /// Whether it is confined.
    pub sandbox: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentConfig {
    pub whitelist: Whitelist,
    pub grant: Grant,
    /// The user ids that may connect as this agent with no token.
    pub users: Vec<u32>,
}

impl Config {
    /// The variables that hold the drivers' secrets, less those that are meant for `driver`.
    pub fn secrets_kept_from(&self, driver: Option<&str>) -> Vec<String> {
        let signs_requests = driver.is_some_and(|name| builtin::reach(name).credentials);
        let credentials = self.agents.values().flat_map(|agent| &agent.grant.credentials);
        let credentials = credentials.filter(|_| !signs_requests).map(|it| it.env.clone());
        let others = self.drivers.iter().filter(|(name, _)| Some(name.as_str()) != driver);
        let databases =
            others.filter_map(|(name, it)| builtin::database_variable(name, &it.settings));
        credentials.chain(databases).collect()
    }
}

impl Default for Supervision {
    fn default() -> Self {
        Self {
            ping_interval: Duration::from_secs(1),
            ping_timeout: Duration::from_secs(3),
            start_timeout: Duration::from_secs(10),
            drain_timeout: Duration::from_secs(10),
            stable_after: Duration::from_secs(10),
            backoff_max: Duration::from_secs(30),
        }
    }
}
