//! The daemon's side of systemd's protocols. Outside systemd, none of this does anything.

use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, ensure};
use sd_notify::NotifyState;

use crate::daemon::bus::Bus;

/// What systemd tells the daemon alone. A child that saw it would take it for its own.
pub const VARIABLES: [&str; 7] = [
    "NOTIFY_SOCKET",
    "LISTEN_PID",
    "LISTEN_FDS",
    "LISTEN_FDNAMES",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    "JOURNAL_STREAM",
];

/// The listening socket of socket activation. Call this once, before any descriptor is opened.
#[expect(unsafe_code)]
pub fn activated_socket() -> anyhow::Result<Option<OwnedFd>> {
    let mut passed = sd_notify::listen_fds().context("cannot take the socket from systemd")?;
    ensure!(
        passed.len() <= 1,
        "systemd passed {} sockets; the socket unit must have one",
        passed.len()
    );
    // SAFETY: systemd opened it for this process, and nothing else here has had a chance to own it.
    Ok(passed.next().map(|socket| unsafe { OwnedFd::from_raw_fd(socket) }))
}

pub fn is_supervising() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Whether standard error leads to the journal.
pub fn logs_to_journal() -> bool {
    let stream =
        std::fs::metadata("/proc/self/fd/2").map(|file| format!("{}:{}", file.dev(), file.ino()));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

pub fn notify(state: NotifyState<'_>) {
    send(&[state]);
}

pub fn notify_reloading() {
    let now = NotifyState::monotonic_usec_now();
    send(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
}

/// Feeds systemd's watchdog for as long as the bus answers.
pub async fn feed_watchdog(bus: Bus) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    while bus.ask(|_| ()).await.is_ok() {
        notify(NotifyState::Watchdog);
        tokio::time::sleep(limit / 3).await;
    }
}

fn send(states: &[NotifyState<'_>]) {
    if let Err(cause) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {cause}");
    }
}
