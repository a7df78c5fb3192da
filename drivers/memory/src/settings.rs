//! `drivers.memory.settings`.

use std::path::PathBuf;

use agentsd_runtime::{Any, Error, Result};

use crate::postgres::Url;

/// The keys that it takes.
pub const SETTINGS: &[&str] = &["postgres_url_env"];

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct Settings {
    pub postgres_url_env: Option<String>,
}

impl Settings {
    pub fn of(settings: &Any) -> Result<Self> {
        let bad = |cause: &str| Error::invalid(format!("drivers.memory.settings: {cause}"));
        let settings = settings.decode::<Option<Self>>();
        let settings = settings.map_err(|error| bad(&error.message))?.unwrap_or_default();
        let is_name = |name: &str| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if settings.postgres_url_env.as_deref().is_none_or(is_name) {
            return Ok(settings);
        }
        // It is most likely the URL itself, so it is not repeated.
        Err(bad("`postgres_url_env` takes the name of an environment variable, such as \
                 `DATABASE_URL`, with no `$`; the URL belongs in the daemon's environment"))
    }
}

/// The variable with the database's URL, if `settings` put memory on PostgreSQL.
pub fn url_variable(settings: &Any) -> Option<String> {
    Settings::of(settings).ok()?.postgres_url_env
}

/// The certificates and keys which that URL names.
pub fn tls_files(settings: &Any) -> Vec<PathBuf> {
    let url = url_variable(settings).and_then(|variable| Url::in_variable(&variable).ok());
    url.map(|url| url.tls.files()).unwrap_or_default()
}
