//! `drivers.network.settings`.

use agentsd_runtime::{Any, Error, Result};

use crate::dial::Target;

/// The keys that it takes.
pub const SETTINGS: &[&str] = &["probe"];

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
struct Settings {
    probe: Option<String>,
}

/// What `network.available` connects to.
pub fn probe(settings: &Any) -> Result<Option<Target>> {
    let bad = |bad: Error| Error::invalid(format!("drivers.network.settings: {}", bad.message));
    let Settings { probe } = settings.decode::<Option<_>>().map_err(bad)?.unwrap_or_default();
    probe.map(|probe| Target::parse("probe", &probe)).transpose().map_err(bad)
}
