//! The back end that the settings choose.

use agentsd_runtime::Result;
use agentsd_runtime::driver::{Call, Start};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::{self, Stored};

use crate::backend::{Backend, Change, Findings, Place, Question, Range, Sight};
use crate::local::Local;
use crate::postgres::{Postgres, Url};
use crate::scope::Scope;
use crate::settings::Settings;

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
