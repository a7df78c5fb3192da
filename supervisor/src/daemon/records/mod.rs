//! What the daemon writes down: the audit log, events and logs. Each is a [`Journal`] under `state/`.

mod hook;
mod journal;
pub mod logging;
mod reading;
mod subject;

use std::path::Path;
use std::sync::Arc;

use agentsd_runtime::syscalls::sys::Event;
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{clock, text};
pub use hook::Hook;
pub use journal::Journal;
pub use reading::{Query, Reader};
pub use subject::subject_of;
use tokio::sync::broadcast;

use super::machine::NoticeKind;

/// Events that may wait for `on_event`.
const EVENT_BACKLOG: usize = 256;

#[derive(Clone)]
pub struct Records {
    pub audit: Arc<Journal>,
    pub events: Arc<Journal>,
    pub logs: Arc<Journal>,
    live: broadcast::Sender<Event>,
}

impl Records {
    pub fn open(state: &Path) -> anyhow::Result<Self> {
        Ok(Self {
            audit: Journal::open(state.join("audit"), 128 * MIB)?,
            events: Journal::open(state.join("events"), 8 * MIB)?,
            logs: Journal::open(state.join("logs"), 16 * MIB)?,
            live: broadcast::Sender::new(EVENT_BACKLOG),
        })
    }

    /// Writes an [`AuditLine`](agentsd_runtime::syscalls::sys::AuditLine), with nothing allocated.
    pub fn audit(&self, agent: &str, call: &str, outcome: &str, subject: Option<&str>) {
        #[derive(serde::Serialize)]
        struct Line<'a> {
            time: f64,
            agent: &'a str,
            call: &'a str,
            outcome: &'a str,
            subject: Option<&'a str>,
        }

        // Only in the benchmark's own build, which learns from it what the audit log costs.
        if cfg!(agentsd_without_audit) {
            return;
        }
        let outcome = &text::clip(outcome, 64);
        self.audit.append(&Line { time: unix_now(), agent, call, outcome, subject });
    }

    /// Something has happened to a driver.
    pub fn notice(&self, driver: &str, kind: NoticeKind, detail: String) {
        let (event, is_bad) = match kind {
            NoticeKind::Started => ("started", false),
            NoticeKind::Died => ("died", true),
            NoticeKind::Failing => ("failing", true),
            NoticeKind::Recovered => ("recovered", false),
            NoticeKind::Absent => ("absent", false),
            NoticeKind::Stopped => ("stopped", false),
            NoticeKind::Replaced => ("replaced", false),
            NoticeKind::ReplaceRefused => ("replace_refused", true),
            NoticeKind::RolledBack => ("rolled_back", true),
            NoticeKind::CallConvicted => ("call_convicted", true),
        };
        let words = event.replace('_', " ");
        if is_bad {
            tracing::warn!(driver, "{words}: {detail}");
        } else {
            tracing::info!(driver, "{words}: {detail}");
        }
        self.record(event, Some(driver), detail);
    }

    /// Something has happened to the daemon as a whole.
    pub fn event(&self, event: &str, detail: impl Into<String>) {
        let detail = detail.into();
        tracing::info!("{}: {detail}", event.replace('_', " "));
        self.record(event, None, detail);
    }

    /// The events from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.live.subscribe()
    }

    /// Records an event for each stretch of audit lines that could not be written.
    pub async fn report_gaps(self) {
        loop {
            let lost = self.audit.gap().await;
            self.event("audit_gap", format!("{lost} audit lines could not be written"));
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.journals().into_iter().filter_map(|journal| journal.trouble()).collect()
    }

    pub async fn flush(&self) {
        for journal in self.journals() {
            journal.flush().await;
        }
    }

    fn journals(&self) -> [&Arc<Journal>; 3] {
        [&self.audit, &self.events, &self.logs]
    }

    fn record(&self, event: &str, driver: Option<&str>, detail: String) {
        let detail = text::clip(&detail, logging::LONGEST_MESSAGE).into_owned();
        let event =
            Event { time: unix_now(), event: event.into(), driver: driver.map(Into::into), detail };
        self.events.append(&event);
        let _ = self.live.send(event);
    }
}

/// To the microsecond, which keeps lines short.
pub fn unix_now() -> f64 {
    clock::since_epoch().as_micros() as f64 / 1e6
}
