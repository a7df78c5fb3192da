//! Connections to the keepers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::driver::{Call, Supervisor};
use agentsd_runtime::syscalls::control::{self, ListCommands, ReachCommand, Reached, StartCommand};
use agentsd_runtime::syscalls::{Syscall, keeper, proc};
use agentsd_runtime::wire::{self, Payload};
use agentsd_runtime::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::task::JoinSet;

/// A keeper that is frozen must not hold up a replace.
const FAREWELL: Duration = Duration::from_secs(1);

/// Its lock is taken in the order that calls came, and so keeps them in that order.
type Line = Arc<tokio::sync::Mutex<Option<Keeper>>>;

/// By agent, handle and lane.
type Lines = HashMap<(String, u64, Lane), Line>;

/// A connection takes only so many open calls. Writes that a command does not take must hold up
/// neither its reader, nor a kill.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    Input,
    Control,
    Main,
}

pub struct Keepers {
    supervisor: Supervisor,
    lines: Mutex<Lines>,
}

#[derive(Clone)]
pub struct Keeper {
    pub pid: u64,
    client: Client,
}

/// A call to a keeper that has been sent.
pub struct Sent<S>(u64, OpenCall<S>);

impl Keepers {
    pub fn new(supervisor: Supervisor) -> Self {
        Self { supervisor, lines: Mutex::default() }
    }

    /// Starts the command of `call`, or finds the one that an earlier attempt started.
    pub async fn launch<S: Syscall>(
        &self,
        call: &Call<S>,
        launch: keeper::Launch,
        lasting: bool,
    ) -> Result<Keeper> {
        let start =
            StartCommand { key: call.key().to_owned(), cmd: launch.program.clone(), lasting };
        let keeper = self.connect(control::START_COMMAND, Payload::of(&start)).await;
        // Only a repeat can find its keeper gone, and by then the command may have run.
        let keeper = keeper.map_err(|error| match error.code {
            Code::NotFound => {
                Error::interrupted("the command's keeper was killed; it may have run")
            }
            _ => error,
        })?;
        *self.line(call.agent(), keeper.pid, Lane::Main).lock().await = Some(keeper.clone());
        keeper.call(launch).await.map(|_| keeper)
    }

    /// Makes a call to the keeper of one of the caller's commands.
    pub async fn call<S: Syscall, K: Syscall>(
        &self,
        call: &Call<S>,
        pid: u64,
        args: K,
    ) -> Result<K::Output> {
        let lane = match K::NAME {
            keeper::Write::NAME => Lane::Input,
            keeper::Kill::NAME | keeper::Signal::NAME | keeper::Resize::NAME => Lane::Control,
            _ => Lane::Main,
        };
        let line = self.line(call.agent(), pid, lane);
        let sent = {
            let mut keeper = line.lock().await;
            if keeper.as_ref().is_none_or(|keeper| keeper.client.is_lost()) {
                *keeper = None;
                let reach = ReachCommand { key: call.key().to_owned(), pid };
                *keeper = Some(self.connect(control::REACH_COMMAND, Payload::of(&reach)).await?);
            }
            keeper.as_ref().ok_or_else(|| lost(pid))?.send(args).await?
        };
        sent.finish().await
    }

    pub async fn list(&self, call: &Call<proc::List>) -> Result<proc::Listing> {
        let args = Payload::of(&ListCommands { key: call.key().to_owned() });
        Ok(self.supervisor.call(control::LIST_COMMANDS, args, Vec::new()).await?.0)
    }

    /// Returns once the keepers have all that was sent, so that the successor overtakes none of it.
    pub async fn leave(&self) {
        let mut farewells = JoinSet::new();
        for (_, line) in self.lines.lock().drain() {
            farewells.spawn(async move {
                let keeper = line.lock().await.take()?;
                keeper.call(keeper::Leave {}).await.ok()
            });
        }
        let _ = tokio::time::timeout(FAREWELL, farewells.join_all()).await;
    }

    async fn connect(&self, name: &str, args: Payload) -> Result<Keeper> {
        let (Reached { pid, .. }, mut sockets) =
            self.supervisor.call(name, args, Vec::new()).await?;
        let socket = wire::adopt(sockets.pop().ok_or_else(|| lost(pid))?);
        let socket = socket.map_err(|cause| Error::from_io("cannot reach the command", cause))?;
        Ok(Keeper { pid, client: Client::over(socket) })
    }

    fn line(&self, agent: &str, pid: u64, lane: Lane) -> Line {
        let (mut lines, key) = (self.lines.lock(), (agent.to_owned(), pid, lane));
        if !lines.contains_key(&key) {
            let leads_somewhere = |keeper: &Keeper| !keeper.client.is_lost();
            lines.retain(|_, line| {
                Arc::strong_count(line) > 1
                    || line.try_lock().is_ok_and(|it| it.as_ref().is_some_and(leads_somewhere))
            });
        }
        lines.entry(key).or_default().clone()
    }
}

impl Keeper {
    pub async fn call<K: Syscall>(&self, args: K) -> Result<K::Output> {
        self.send(args).await?.finish().await
    }

    async fn send<K: Syscall>(&self, args: K) -> Result<Sent<K>> {
        let open = self.client.open(args).await;
        let open = open
            .map_err(|error| if error.code == Code::Unavailable { lost(self.pid) } else { error });
        Ok(Sent(self.pid, open?))
    }
}

impl<K: Syscall> Sent<K> {
    async fn finish(self) -> Result<K::Output> {
        let Self(pid, open) = self;
        open.finish()
            .await
            .map_err(|error| if error.code == Code::Interrupted { lost(pid) } else { error })
    }
}

fn lost(pid: u64) -> Error {
    Error::interrupted(format!(
        "command {pid} is gone, with its keeper; it was killed from outside, or forgotten"
    ))
}
