//! The time that one tool call may take, and the progress that it reports meanwhile.

use std::pin::pin;
use std::time::Duration;

use agentsd_runtime::text::{clip, printable};
use rmcp::RoleServer;
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::service::RequestContext;
use tokio::time::{Instant, timeout_at};

/// Hosts give up on a call after 60 s.
pub const LONGEST_WAIT: Duration = Duration::from_secs(50);
pub const USUAL_WAIT: Duration = Duration::from_secs(30);
/// What comes within this of an item comes with it. No wait is shorter.
const MOMENT: Duration = Duration::from_millis(200);
const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
const LONGEST_STATUS: usize = 200;

pub struct Turn<'a> {
    pub context: &'a RequestContext<RoleServer>,
    began: Instant,
    deadline: Instant,
    /// If the host has asked for progress: its token, and when the next report is due.
    reports: Option<(ProgressToken, Instant)>,
    status: String,
}

impl<'a> Turn<'a> {
    pub fn begin(context: &'a RequestContext<RoleServer>) -> Self {
        let began = Instant::now();
        let reports = context.meta.get_progress_token().map(|it| (it, began + BETWEEN_REPORTS));
        Self { context, began, deadline: began + LONGEST_WAIT, reports, status: String::new() }
    }

    /// Ends the turn after `wait` from now, or sooner if the host would lose patience.
    pub fn limit(&mut self, wait: Duration) {
        let now = Instant::now();
        // The person may have used up the time in a prompt, and the call should still get its turn.
        let latest = (self.began + LONGEST_WAIT).max(now + MOMENT * 10);
        self.deadline = latest.min(now + wait.clamp(MOMENT, LONGEST_WAIT));
    }

    /// There is news to tell, so the turn ends in a moment, however much more trickles in.
    pub fn hasten(&mut self) {
        self.deadline = self.deadline.min(Instant::now() + MOMENT);
    }

    /// The last line of `text` goes into the next report.
    pub fn mention(&mut self, text: &str) {
        let last = || text.rsplit(['\n', '\r']).find(|line| !line.trim().is_empty());
        if let Some(line) = self.reports.as_ref().and_then(|_| last()) {
            self.status = printable(&clip(line, LONGEST_STATUS)).into();
        }
    }

    /// `None` once the turn is over.
    pub async fn wait<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, end) = (pin!(work), self.deadline);
        // The clock comes first, or a stream that is always ready would never be left.
        while Instant::now() < end {
            self.report().await;
            let pause = self.reports.as_ref().map_or(end, |&(_, due)| due.min(end));
            if let Ok(done) = timeout_at(pause, &mut work).await {
                return Some(done);
            }
        }
        None
    }

    async fn report(&mut self) {
        let now = Instant::now();
        let Some((token, due)) = self.reports.as_mut().filter(|(_, due)| *due <= now) else {
            return;
        };
        *due = now + BETWEEN_REPORTS;
        let mut report =
            ProgressNotificationParam::new(token.clone(), (now - self.began).as_secs_f64());
        report.message = Some(self.status.clone()).filter(|status| !status.is_empty());
        let _ = self.context.peer.notify_progress(report).await;
    }
}
