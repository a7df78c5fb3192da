//! `on_event`: the operator's command, run when something needs a person's eye.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use agentsd_runtime::syscalls::sys::Event;
use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::watch;

use crate::config::Config;
use crate::daemon::host::children::Children;
use crate::daemon::host::systemd;

const NOTABLE: [&str; 4] = ["died", "failing", "recovered", "rolled_back"];
/// Events run one at a time, so a command that hangs must not keep the next alert back for long.
const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Hook {
    command: Vec<String>,
    folder: PathBuf,
    /// The variables that it does not inherit.
    secrets: Vec<String>,
}

impl Hook {
    pub fn of(config: &Config) -> Option<Self> {
        let (command, folder) = (config.on_event.clone()?, config.folder.clone());
        Some(Self { command, folder, secrets: config.secrets_kept_from(None) })
    }

    /// Runs the hook that is configured at the time, for each notable event in turn.
    pub async fn serve(
        hook: watch::Receiver<Option<Self>>,
        mut events: broadcast::Receiver<Event>,
        children: Children,
    ) {
        loop {
            let event = match events.recv().await {
                Ok(event) => event,
                Err(RecvError::Lagged(missed)) => {
                    tracing::warn!("on_event is too slow, and has missed {missed} events");
                    continue;
                }
                Err(RecvError::Closed) => return,
            };
            let hook = hook.borrow().clone().filter(|_| NOTABLE.contains(&event.event.as_str()));
            if let Some(hook) = hook
                && let Err(error) = hook.run(&event, &children).await
            {
                tracing::warn!("on_event failed: `{}`: {error:#}", hook.command.join(" "));
            }
        }
    }

    async fn run(&self, event: &Event, children: &Children) -> anyhow::Result<()> {
        let (program, arguments) = self.command.split_first().context("it is empty")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).process_group(0).kill_on_drop(true);
        for variable in self.secrets.iter().map(String::as_str).chain(systemd::VARIABLES) {
            command.env_remove(variable);
        }
        if self.folder.is_dir() {
            command.current_dir(&self.folder);
        }
        let line = serde_json::to_string(event)? + "\n";
        let mut child = command.spawn()?;
        let known = children.register(child.id().unwrap_or_default());

        let ended = tokio::time::timeout(TIME_LIMIT, async {
            if let Some(mut input) = child.stdin.take() {
                // A command is free not to read it.
                let _ = input.write_all(line.as_bytes()).await;
            }
            child.wait().await
        });
        let ended = ended.await;
        let _ = child.kill().await;
        known.sweep_up();
        let status =
            ended.ok().with_context(|| format!("it was killed after {TIME_LIMIT:?}"))??;
        ensure!(status.success(), "{status}");
        Ok(())
    }
}
