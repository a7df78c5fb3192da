//! A keeper's process, before it has a command.
//!
//! Its exec and its namespaces are two fifths of a command's start, and depend on no grant. Commands
//! come in bursts, so after each one the next keeper is started ahead of need.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::daemon::host::children::{Children, Known};
use crate::keeper;

/// How long a spare one waits, so that an idle daemon has none.
const SPARE_LASTS: Duration = Duration::from_secs(5);
/// A spawn holds up the daemon's thread, so the command that is starting goes first.
const SPARE_DELAY: Duration = Duration::from_millis(1);
/// How long a keeper may take to end its command before it is killed itself.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Recruit {
    pub control: UnixStream,
    pub process: Process,
}

pub struct Process(Child, Known);

pub struct Recruiter {
    children: Children,
    spare: Arc<Mutex<Option<Recruit>>>,
    /// Starts the spare, and dismisses it in time.
    minder: Mutex<Option<AbortHandle>>,
}

impl Recruiter {
    pub fn new(children: Children) -> Self {
        Self { children, spare: Arc::default(), minder: Mutex::default() }
    }

    pub fn recruit(&self, sandbox: bool) -> io::Result<Recruit> {
        if !sandbox {
            return Recruit::spawn(&self.children, false);
        }
        let mut spare = self.spare.lock().take();
        if let Some(dead) = spare.take_if(|it| !matches!(it.process.0.try_wait(), Ok(None))) {
            tokio::spawn(dead.dismiss());
        }
        let minder = tokio::spawn(mind(self.children.clone(), self.spare.clone()));
        self.minder.lock().replace(minder.abort_handle()).inspect(AbortHandle::abort);
        spare.map_or_else(|| Recruit::spawn(&self.children, true), Ok)
    }
}

async fn mind(children: Children, spare: Arc<Mutex<Option<Recruit>>>) {
    sleep(SPARE_DELAY).await;
    *spare.lock() = Recruit::spawn(&children, true).ok();
    sleep(SPARE_LASTS).await;
    let unused = spare.lock().take();
    if let Some(unused) = unused {
        tokio::spawn(unused.dismiss());
    }
}

impl Recruit {
    fn spawn(children: &Children, sandbox: bool) -> io::Result<Self> {
        let (control, child) = keeper::spawn(sandbox)?;
        let known = children.register(child.id().unwrap_or_default());
        Ok(Self { control, process: Process(child, known) })
    }

    async fn dismiss(self) {
        drop(self.control);
        self.process.reap().await;
    }
}

impl Process {
    /// Call this once its socket is closed.
    pub async fn reap(self) {
        let Self(mut child, known) = self;
        if timeout(PATIENCE, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
        known.sweep_up();
    }
}
