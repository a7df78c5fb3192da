//! A copy of one agent's audit lines, for the call that holds its occasion.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use agentsd_runtime::syscalls::sys::AuditLine;
use agentsd_runtime::text;
use tokio::sync::mpsc;

use crate::daemon::records::unix_now;

const BACKLOG: usize = 32 * 1024;
/// So many of the longest lines fit an item.
const BATCH: usize = 128;

/// The default copies nothing.
#[derive(Clone, Default)]
pub struct Tap(Option<(mpsc::Sender<AuditLine>, Arc<AtomicU64>)>);

pub struct Tapped {
    lines: mpsc::Receiver<AuditLine>,
    lost: Arc<AtomicU64>,
}

impl Tap {
    pub fn open() -> (Self, Tapped) {
        let ((sender, lines), lost) = (mpsc::channel(BACKLOG), Arc::<AtomicU64>::default());
        (Self(Some((sender, lost.clone()))), Tapped { lines, lost })
    }

    pub(super) fn copy(&self, agent: &str, call: &str, outcome: &str, subject: Option<&str>) {
        let Some((lines, lost)) = &self.0 else { return };
        let line = AuditLine {
            time: unix_now(),
            agent: agent.to_owned(),
            call: call.to_owned(),
            outcome: text::clip(outcome, 64).into_owned(),
            subject: subject.map(str::to_owned),
        };
        if lines.try_send(line).is_err() {
            lost.fetch_add(1, Relaxed);
        }
    }
}

impl Tapped {
    /// The next lines, and how many have been lost. `None` once the agent and its calls are gone.
    pub async fn next(&mut self) -> Option<(Vec<AuditLine>, u64)> {
        let mut lines = Vec::new();
        self.lines.recv_many(&mut lines, BATCH).await;
        (!lines.is_empty()).then(|| (lines, self.lost.swap(0, Relaxed)))
    }
}
