//! Where `tracing` events go: into the log that `agentsd logs` reads, and to standard error or
//! systemd's journal. Those two can block, so a thread of its own writes to them.

use std::fmt::{self, Write};
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use agentsd_runtime::syscalls::sys::LogLine;
use agentsd_runtime::text;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};

use super::{Journal, unix_now};
use crate::daemon::host::systemd;

pub const LONGEST_MESSAGE: usize = 4096;
/// Lines that may wait for a reader of standard error. Further ones are only in the daemon's log.
const BACKLOG: usize = 1024;
const LAST_WORDS: Duration = Duration::from_secs(1);

enum Echo {
    Line(Level, LogLine),
    Finish(SyncSender<()>),
}

pub struct Log(SyncSender<Echo>);

/// `AGENTSD_LOG` sets the level: `error`, `warn`, `info` or `debug`.
pub fn install(journal: Arc<Journal>) -> Log {
    let (echo, lines) = mpsc::sync_channel(BACKLOG);
    let _ = std::thread::Builder::new().name("log".into()).spawn(move || echo_lines(&lines));

    let wanted = std::env::var("AGENTSD_LOG").ok().filter(|level| !level.is_empty());
    let level = wanted.as_deref().map_or(Ok(LevelFilter::INFO), str::parse);
    let ours = Targets::new().with_target("agentsd", *level.as_ref().unwrap_or(&LevelFilter::INFO));
    let subscriber = Registry::default().with(Collector { journal, echo: echo.clone() }).with(ours);
    let _ = tracing::subscriber::set_global_default(subscriber);
    if let Err(cause) = level {
        tracing::warn!("AGENTSD_LOG: {cause}");
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("a bug: {panic}")));
    Log(echo)
}

impl Log {
    /// Lets the last lines out, unless nobody reads them.
    pub fn finish(self) {
        let (done, finished) = mpsc::sync_channel(1);
        if self.0.try_send(Echo::Finish(done)).is_ok() {
            let _ = finished.recv_timeout(LAST_WORDS);
        }
    }
}

struct Collector {
    journal: Arc<Journal>,
    echo: SyncSender<Echo>,
}

impl<S: Subscriber> Layer<S> for Collector {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut line = Fields(LogLine {
            time: unix_now(),
            level: level.as_str().to_lowercase(),
            ..LogLine::default()
        });
        event.record(&mut line);
        let Fields(mut line) = line;
        line.message = text::clip(&line.message, LONGEST_MESSAGE).into_owned();
        self.journal.append(&line);
        let _ = self.echo.try_send(Echo::Line(level, line));
    }
}

struct Fields(LogLine);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "driver" => self.0.driver = Some(value.to_owned()),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.0.message, "{value:?}"),
            name => write!(self.0.message, " {name}={value:?}"),
        };
    }
}

fn echo_lines(lines: &Receiver<Echo>) {
    let journald = systemd::logs_to_journal().then(tracing_journald::layer).and_then(Result::ok);
    let journald = journald
        .map(|layer| layer.with_field_prefix(None).with_syslog_identifier("agentsd".into()));
    let is_journald = journald.is_some();
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let plain =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let plain = (!is_journald).then(|| plain.with_target(false).with_ansi(colour));
    let _this_thread =
        tracing::subscriber::set_default(Registry::default().with(journald).with(plain));

    for echo in lines {
        let (level, LogLine { driver, message, .. }) = match echo {
            Echo::Line(level, line) => (level, line),
            Echo::Finish(done) => return drop(done),
        };
        let speaker = driver.as_ref().map(|driver| format!("{driver}: ")).unwrap_or_default();
        let (message, driver) =
            (text::printable(&message), driver.as_deref().filter(|_| is_journald));
        match level {
            Level::ERROR => tracing::error!(driver, "{speaker}{message}"),
            Level::WARN => tracing::warn!(driver, "{speaker}{message}"),
            Level::INFO => tracing::info!(driver, "{speaker}{message}"),
            _ => tracing::debug!(driver, "{speaker}{message}"),
        }
    }
}
