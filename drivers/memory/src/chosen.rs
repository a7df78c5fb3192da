//! The back end that the settings choose.

use std::path::PathBuf;

use agentsd_runtime::driver::{Call, Start};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::{self, Stored};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Any, Error, Result};

use crate::backend::{Backend, Change, Findings, Place, Question, Range, Sight};
use crate::local::Local;
use crate::postgres::{Postgres, Url};
use crate::scope::Scope;

/// The keys of `drivers.memory.settings`.
pub const SETTINGS: &[&str] = &["postgres_url_env"];

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
struct Settings {
    postgres_url_env: Option<String>,
}

impl Settings {
    fn of(settings: &Any) -> Result<Self> {
        let bad = |cause: &str| Error::invalid(format!("drivers.memory.settings: {cause}"));
        let settings = Payload::of(settings).decode::<Option<Self>>();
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

pub enum Chosen {
    Local(Local),
    Postgres(Postgres),
}

macro_rules! either {
    ($chosen:expr, $backend:ident => $work:expr) => {
        match $chosen {
            Chosen::Local($backend) => $work,
            Chosen::Postgres($backend) => $work,
        }
    };
}

impl Chosen {
    pub async fn open(start: Start) -> Result<Self> {
        Ok(match Settings::of(&start.settings)?.postgres_url_env {
            Some(variable) => Self::Postgres(Postgres::open(Url::in_variable(&variable)?).await?),
            None => Self::Local(Local::open(start.state_dir).await?),
        })
    }

    pub async fn describe(&self, check: bool) -> Result<memory::Keeping> {
        let Self::Postgres(postgres) = self else {
            return Ok(memory::Keeping { provider: "local".into(), database: None });
        };
        if check {
            postgres.look(Vec::new()).await?;
        }
        Ok(memory::Keeping { provider: "postgres".into(), database: Some(postgres.name().into()) })
    }
}

impl Backend for Chosen {
    async fn read(&self, place: &Place) -> Result<Option<Stored>> {
        either!(self, backend => backend.read(place).await)
    }

    async fn look(&self, places: Vec<Place>) -> Result<Sight> {
        either!(self, backend => backend.look(places).await)
    }

    async fn commit<S: Syscall>(
        &self,
        change: Change<S::Output>,
        call: &mut Call<S>,
    ) -> Result<S::Output> {
        either!(self, backend => backend.commit(change, call).await)
    }

    async fn list(&self, scope: Scope, range: Range) -> Result<Vec<String>> {
        either!(self, backend => backend.list(scope, range).await)
    }

    async fn search(&self, scope: Scope, question: Question) -> Result<Findings> {
        either!(self, backend => backend.search(scope, question).await)
    }

    async fn close(&self) -> Result<()> {
        either!(self, backend => backend.close().await)
    }

    fn is_wedged(&self) -> bool {
        either!(self, backend => backend.is_wedged())
    }
}
