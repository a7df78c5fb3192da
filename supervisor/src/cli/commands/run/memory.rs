//! A run's memory, before and after: where it is kept, what it holds, and what the run has staged.

use agentsd_runtime::Result;
use agentsd_runtime::client::Client;
use agentsd_runtime::grant::WorkspaceAccess;
use agentsd_runtime::syscalls::{Syscall, memory};
use serde_json::json;

use super::Setback;
use super::archive::Staged;
use super::job::Job;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::occasion::{Occasion, Summons, Terms};
use crate::cli::output;
use crate::config::profile::{LOCAL_MEMORY, MemorySummary, Profile, ScopeSummary};

/// Of each scope, in the system prompt.
const KEYS_SHOWN: u64 = 50;

pub(super) async fn check_provider(job: &Job, operator: &Client) -> Result<(), Setback> {
    let memory = &job.profile().memory;
    if !memory.enabled || memory.provider == LOCAL_MEMORY {
        return Ok(());
    }
    let keeping = operator.call(memory::Provider { check: Some(true) }).await;
    if keeping.map_err(|error| Setback::Daemon(error.into()))?.provider != LOCAL_MEMORY {
        return Ok(());
    }
    let cause = "this needs a daemon whose memory is on PostgreSQL, and this one's is local; set \
                 `drivers.memory.settings.postgres_url_env` in its configuration, or use `local`";
    Err(job.loaded.refuse("memory.provider", cause.to_owned()).into())
}

/// Read by an agent of its own, so that the run's audit has only what the run did.
pub async fn summary(job: &Job, summons: Summons) -> Outcome<MemorySummary> {
    let Profile { memory, profile, .. } = job.profile();
    if !memory.enabled {
        return Ok(Vec::new());
    }
    let terms = Terms {
        name: "run-summary".into(),
        grant: json!({"allow": [memory::List::NAME], "scopes": memory.scopes}),
        memory_scope: Some(profile.id.clone()),
        workspace_access: WorkspaceAccess::None,
        ..Terms::default()
    };
    let reader = Occasion::begin_by(summons, terms).await?;
    let (client, mut summary) = (reader.client().await?, Vec::new());
    for scope in std::iter::once(None).chain(memory.scopes.iter().cloned().map(Some)) {
        let list =
            memory::List { scope: scope.clone(), limit: Some(KEYS_SHOWN), ..Default::default() };
        let listed = client.call(list).await;
        let memory::Keys { keys, next } =
            listed.map_err(|error| Failure::failed(format!("cannot read its memory: {error}")))?;
        summary.push(ScopeSummary { scope, keys, has_more: next.is_some() });
    }
    Ok(summary)
}

/// A dry run starts no daemon.
pub async fn summary_for_dry_run(job: &Job, summons: Summons) -> Outcome<MemorySummary> {
    if job.profile().memory.enabled && !summons.finds_a_daemon().await {
        output::remark("no daemon runs, so the system prompt shows its memory as empty");
        return Ok(Vec::new());
    }
    summary(job, summons).await
}

pub async fn staged(operator: &Client, run: &str) -> Result<Vec<Staged>> {
    let (mut staged, mut after) = (Vec::new(), None);
    loop {
        let page =
            operator.call(memory::Candidates { candidate: run.into(), limit: None, after }).await?;
        staged.extend(page.keys.into_iter().map(|it| Staged {
            scope: it.shared.then_some(it.scope),
            key: it.key,
            deleted: it.deleted,
        }));
        after = page.next;
        if after.is_none() {
            return Ok(staged);
        }
    }
}
