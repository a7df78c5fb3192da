//! What a driver is checked on: a scratch folder, and the daemon's own parts that a driver meets.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use agentsd_runtime::driver::{Caller, Probe};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Any, Grant};
use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::checks::{Check, Finding};
use super::subject::Subject;
use crate::daemon::{Children, Kept, Output};

/// A whole check may take this many of the longest waits, however the driver spins it out.
const WAITS_PER_CHECK: u32 = 6;
/// A killed process is gone at once, unless it is stuck in the kernel.
const CLEARING: Duration = Duration::from_secs(5);

pub struct Plan {
    pub name: String,
    /// Never empty.
    pub command: Vec<String>,
    pub settings: Any,
    pub samples: Vec<Sample>,
    /// The longest wait for one answer.
    pub patience: Duration,
}

/// A call that may be made any number of times.
#[derive(Clone)]
pub struct Sample {
    pub call: String,
    pub args: Payload,
}

pub struct Bench {
    pub plan: Plan,
    pub seen: RefCell<Seen>,
    /// Of the check that runs.
    pub kept: Kept,
    folder: PathBuf,
    output: Output,
    readers: RefCell<JoinSet<()>>,
    children: Children,
    scratch: TempDir,
}

/// What may happen during any check, and is judged by a later one.
#[derive(Default)]
pub struct Seen {
    pub answered_twice: Option<String>,
    pub keeps: usize,
    pub refused_keep: Option<String>,
}

impl Bench {
    pub fn new(plan: Plan) -> io::Result<Self> {
        let scratch = tempfile::Builder::new().prefix("agentsd-check-").tempdir()?;
        Ok(Self {
            seen: RefCell::default(),
            kept: Kept::default(),
            folder: scratch.path().to_owned(),
            output: Output::new(&plan.name),
            readers: RefCell::default(),
            children: Children::adopt_orphans()?,
            scratch,
            plan,
        })
    }

    pub async fn run(&mut self, check: &Check) -> Result<Finding> {
        self.folder = self.scratch.path().join(check.name.replace(' ', "-"));
        (self.kept, self.output) = (Kept::default(), Output::new(&self.plan.name));
        for folder in [self.state_dir(), self.path("workspace")] {
            fs::create_dir_all(&folder).with_context(|| format!("cannot make {folder:?}"))?;
        }
        let limit = self.plan.patience.saturating_mul(WAITS_PER_CHECK);
        let finding = timeout(limit, (check.run)(self)).await;
        self.kill_all().await;
        let _ = timeout(CLEARING, self.readers.take().join_all()).await;
        finding.unwrap_or_else(|_| Err(anyhow!("it took more than {limit:?}")))
    }

    /// What the processes of the last check wrote to standard output and error.
    pub fn last_words(&self) -> Vec<String> {
        self.output.tail()
    }

    pub async fn close(self) {
        self.kill_all().await;
    }

    /// A new process that has said hello.
    pub async fn greeted(&self) -> Result<Subject<'_>> {
        let program = &self.plan.command[0];
        let probe = self.spawn().with_context(|| format!("cannot run {program}"))?;
        Subject::greet(self, probe).await
    }

    /// A new process that serves.
    pub async fn started(&self) -> Result<Subject<'_>> {
        let mut subject = self.greeted().await?;
        subject.start().await?;
        Ok(subject)
    }

    /// Sends SIGKILL, and starts another process on the same state.
    pub async fn crash<'a>(&'a self, subject: Subject<'a>) -> Result<Subject<'a>> {
        self.kill_all().await;
        drop(subject);
        self.started().await.context("after SIGKILL")
    }

    /// The steps of a hot replace. `old` lives on, drained.
    pub async fn replace(&self, old: &mut Subject<'_>) -> Result<Subject<'_>> {
        let mut new = self.greeted().await.context("as a second process")?;
        old.drain().await?;
        new.start().await.context("beside a drained process")?;
        Ok(new)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn state_dir(&self) -> PathBuf {
        self.path("state")
    }

    /// An agent with a workspace and no more.
    pub fn agent(&self, name: &str) -> Caller {
        let grant = Grant { workspace: self.path("workspace").into(), ..Grant::default() };
        Caller { agent: name.to_owned(), grant, ..Caller::default() }
    }

    pub fn caller(&self) -> Caller {
        self.agent("check")
    }

    fn spawn(&self) -> io::Result<Probe> {
        let (lines, sink) = io::pipe()?;
        let lines = pipe::Receiver::from_owned_fd(lines.into())?;
        self.readers.borrow_mut().spawn(self.output.clone().drain(lines));
        let mut command = Command::new(&self.plan.command[0]);
        command.args(&self.plan.command[1..]).current_dir(&self.folder).env_remove("AGENTSD_TOKEN");
        command.stdin(Stdio::null()).stdout(sink.try_clone()?).stderr(sink);
        Probe::spawn(command, self.plan.patience)
    }

    /// Every process of the driver, and whatever those have started.
    async fn kill_all(&self) {
        let _ = timeout(CLEARING, self.children.sweep_to_the_end()).await;
    }
}
