//! Desktop notifications, over the session's D-Bus. No call waits for them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::Error;
use agentsd_runtime::text::{clip, printable};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";

/// How many of one agent may wait for the desktop. Further ones reach only the console.
const AGENT_BACKLOG: usize = 8;
/// So that an agent in a loop cannot bury the desktop.
const AGENT_PER_MINUTE: usize = 20;
const MINUTE: Duration = Duration::from_secs(60);
/// Enough for the bus to start a notification server on demand.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_AT_DRAIN: Duration = Duration::from_millis(500);
const TITLE_BYTES: usize = 200;
const BODY_BYTES: usize = 2000;

#[derive(Clone, Default)]
pub struct Desktop {
    /// The first is being sent. A task sends them for as long as there are any.
    backlog: Arc<Mutex<VecDeque<Notification>>>,
    /// That task holds a receiver.
    sending: watch::Sender<()>,
    recent: Arc<Mutex<Recent>>,
}

/// Whose went to the desktop in the last minute, and when.
#[derive(Default)]
struct Recent(Vec<(String, Instant)>);

#[derive(Clone)]
struct Notification {
    agent: String,
    summary: String,
    body: String,
}

impl Desktop {
    pub fn notify(&self, agent: &str, title: Option<&str>, message: &str) {
        // With neither, zbus would guess at a session that this daemon is no part of.
        let names = ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];
        if names.iter().all(|name| std::env::var_os(name).is_none()) {
            return;
        }
        let mut backlog = self.backlog.lock();
        let has_room = backlog.iter().filter(|other| other.agent == agent).count() < AGENT_BACKLOG;
        if has_room && self.recent.lock().admit(agent, Instant::now()) {
            backlog.push_back(Notification::new(agent, title, message));
            if backlog.len() == 1 {
                tokio::spawn(self.clone().send_all(self.sending.subscribe()));
            }
        }
    }

    pub async fn flush(&self) {
        let _ = timeout(PATIENCE_AT_DRAIN, self.sending.closed()).await;
    }

    async fn send_all(self, _sending: watch::Receiver<()>) {
        let mut next = self.backlog.lock().front().cloned();
        let mut last_failure = None;
        while let Some(notification) = next {
            let failure = match timeout(PATIENCE, notification.send()).await {
                Ok(sent) => sent.err().map(|cause| cause.to_string()),
                Err(_) => Some(format!("no answer in {PATIENCE:?}")),
            };
            if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
                Error::io(cause).log("a notification did not reach the desktop");
            }
            last_failure = failure;
            let mut backlog = self.backlog.lock();
            backlog.pop_front();
            next = backlog.front().cloned();
        }
    }
}

impl Recent {
    fn admit(&mut self, agent: &str, now: Instant) -> bool {
        self.0.retain(|(_, then)| now < *then + MINUTE);
        let has_room = self.0.iter().filter(|(other, _)| other == agent).count() < AGENT_PER_MINUTE;
        self.0.extend(has_room.then(|| (agent.to_owned(), now)));
        has_room
    }
}

impl Notification {
    fn new(agent: &str, title: Option<&str>, message: &str) -> Self {
        // Not every desktop shows the application's name, so the agent's leads the summary.
        let summary = match title {
            Some(title) => format!("{agent}: {}", compact(&clip(title, TITLE_BYTES))),
            None => agent.to_owned(),
        };
        let message = clip(message, BODY_BYTES);
        let lines = message.lines().map(compact).filter(|line| !line.is_empty());
        let body = lines.collect::<Vec<_>>().join("\n");
        Self { agent: agent.to_owned(), summary, body }
    }

    /// On a connection of its own, so that a bus may come, go or restart between any two.
    async fn send(self) -> zbus::Result<()> {
        let bus = zbus::connection::Builder::session().build().await?;
        let can =
            bus.call_method(Some(SERVICE), PATH, Some(SERVICE), "GetCapabilities", &()).await?;
        let can: Vec<String> = can.body().deserialize()?;
        let body = match can.iter().any(|capability| capability == "body-markup") {
            true => self.body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            false => self.body,
        };
        let (replaces, icon, actions, usual_timeout) = (0_u32, "", Vec::<&str>::new(), -1_i32);
        let hints = HashMap::<&str, zbus::Variant<'_>>::new();
        let args = ("agentsd", replaces, icon, self.summary, body, actions, hints, usual_timeout);
        bus.call_method(Some(SERVICE), PATH, Some(SERVICE), "Notify", &args).await.map(drop)
    }
}

/// One line with no wide gap, after which the rest could look like a notification of its own.
fn compact(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().map(printable).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_stops_for_a_minute_and_only_for_its_agent() {
        let (mut recent, now) = (Recent::default(), Instant::now());
        assert_eq!((0..99).filter(|_| recent.admit("a", now)).count(), AGENT_PER_MINUTE);
        assert!(recent.admit("b", now));
        assert!(recent.admit("a", now + MINUTE));
    }
}
