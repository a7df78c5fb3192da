//! Makes the workers' calls, and judges their answers.

use std::collections::BTreeMap;
use std::time::Duration;

use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::{Syscall, family_of, fs};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Code, Error, Result};
use tokio::time::{sleep, timeout};

use crate::cli::commands::drill::PATIENCE;
use crate::cli::commands::drill::daemon::Daemon;
use crate::cli::commands::drill::tally::{Effects, Tally};
use crate::cli::commands::drill::traffic::Traffic;
use crate::cli::context::call_encoded;

/// Keeps a worker from spinning on a driver that refuses everything.
const PAUSE_AFTER_LOSS: Duration = Duration::from_millis(20);

/// Each method gives `None` for a call that did not end well, and has then counted it.
pub struct Caller {
    agent: Client,
    operator: Client,
    pub tally: Tally,
    pub traffic: Traffic,
}

impl Caller {
    pub fn new(daemon: &Daemon) -> Self {
        let (agent, operator) = (daemon.agent.clone(), daemon.operator.clone());
        Self { agent, operator, tally: Tally::default(), traffic: Traffic::default() }
    }

    /// A repeatable call, which must end in `ok`.
    pub async fn call<S: Syscall>(&self, args: S) -> Option<S::Output> {
        self.judge(S::NAME, self.send(args).await).await
    }

    /// A call that is sent once, which may also end in `interrupted`.
    pub async fn call_once<S: Syscall>(&self, args: S) -> Option<S::Output> {
        match self.send(args).await {
            Err(Error { code: Code::Interrupted, .. }) => {
                self.tally.interrupted();
                None
            }
            answer => self.judge(S::NAME, answer).await,
        }
    }

    /// What is not there reads as empty: whether it should be is for the worker to say.
    pub async fn read<S: Syscall<Output: Default>>(&self, args: S) -> Option<S::Output> {
        match self.send(args).await {
            Err(Error { code: Code::NotFound, .. }) => Some(S::Output::default()),
            answer => self.judge(S::NAME, answer).await,
        }
    }

    /// Compares the lines of a file with those `expected`, and then forgets these.
    pub async fn check_lines(
        &self,
        path: &str,
        expected: &mut BTreeMap<String, Effects>,
    ) -> Option<()> {
        let file = self.read(fs::Read { path: path.into(), ..Default::default() }).await?;
        let text = String::from_utf8_lossy(file.data.as_deref().unwrap_or_default());
        let (what, stored) = (format_args!("in {path}, the line"), text.lines().map(str::to_owned));
        self.tally.compare_marks(what, std::mem::take(expected), stored);
        Some(())
    }

    /// A repeatable call, with all its items.
    pub async fn stream<S: Syscall>(&self, args: S) -> Option<(Vec<S::Item>, S::Output)> {
        let mut stream = self.open(args).await?;
        let all = async {
            let mut items = Vec::new();
            while let Some(item) = stream.next().await? {
                items.push(item);
            }
            Ok((items, stream.finish().await?))
        };
        self.judge(S::NAME, self.wait(S::NAME, all).await).await
    }

    pub async fn open<S: Syscall>(&self, args: S) -> Option<OpenCall<S>> {
        self.tally.called();
        self.judge(S::NAME, self.agent.open(args).await).await
    }

    pub async fn open_as_operator<S: Syscall>(&self, args: S) -> Option<OpenCall<S>> {
        self.tally.called();
        self.judge(S::NAME, self.operator.open(args).await).await
    }

    /// An item that is due, from a stream that must not end.
    pub async fn next<S: Syscall>(&self, stream: &mut OpenCall<S>) -> Option<S::Item> {
        let item = self.wait(S::NAME, stream.next()).await;
        let ended = || Error::interrupted("the stream ended");
        self.judge(S::NAME, item.and_then(|item| item.ok_or_else(ended))).await
    }

    async fn send<S: Syscall>(&self, args: S) -> Result<S::Output> {
        self.tally.called();
        self.wait(S::NAME, call_encoded(&self.agent, S::NAME, Payload::of(&args))).await?.decode()
    }

    async fn wait<T>(
        &self,
        call: &'static str,
        reply: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let reply = self.traffic.watch(family_of(call), timeout(PATIENCE, reply)).await;
        reply.map_err(|_| Error::timeout(format!("nothing came in {PATIENCE:?}")))?
    }

    async fn judge<T>(&self, call: &str, answer: Result<T>) -> Option<T> {
        if let Err(error) = &answer {
            self.tally.lost(1, format_args!("{call}: {error}"));
            sleep(PAUSE_AFTER_LOSS).await;
        }
        answer.ok()
    }
}
