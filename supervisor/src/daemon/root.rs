//! The root of the tree: brings the daemon up, answers signals, mends a lost actor, and takes it down.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::clock;
use anyhow::Context;
use futures_util::StreamExt;
use futures_util::future::join_all;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use tokio::sync::{mpsc, watch};

use super::bus::Bus;
use super::driver::{Driver, Launcher};
use super::host::children::Children;
use super::host::socket::Socket;
use super::host::state::StateFolder;
use super::host::{blocking, random_hex, systemd};
use super::kernel::Kernel;
use super::listener::{self, Listener};
use super::machine::Command;
use super::records::{Hook, Records};
use super::session::Services;
use super::version::Versions;
use super::{VERSION, on_demand, reload, sys};
use crate::config::Config;

/// Clients wait this long for the drivers, so that their first `sys.info` is complete. One slow
/// plugin must not keep them from the rest.
const FIRST_STARTS: Duration = Duration::from_secs(2);
/// How long the sessions have to take their last answers.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

pub struct Plan {
    pub state: StateFolder,
    pub records: Records,
    pub socket: Socket,
    pub config: Config,
    pub config_file: Option<PathBuf>,
    /// For a daemon that was started on demand: how long it stays with nothing to do.
    pub idle_limit: Option<Duration>,
}

pub async fn run(plan: Plan) -> anyhow::Result<()> {
    let Plan { state, records, socket, config, config_file, idle_limit } = plan;
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).context("cannot catch signals")?;
    let children = Children::adopt_orphans().context("cannot adopt orphans")?;
    let (report, mut lost) = mpsc::channel(1);
    let root = Actor::spawn(None, Root, report).await?.0.get_cell();
    let kernel = Arc::new(Kernel {
        began: Instant::now(),
        services: Services { bus: Bus::spawn(root.clone()).await?, records: records.clone() },
        launcher: Arc::new(Launcher::new(mark()?, children.clone(), state.home.clone())?),
        versions: Versions::new(&state.home.state).context("cannot find this program on disk")?,
        door: socket.door.clone(),
        config: watch::Sender::new(Arc::new(config)),
        hook: watch::Sender::default(),
        changing: Default::default(),
        drivers: Default::default(),
        occasions: Default::default(),
        stop_requested: Default::default(),
        root,
        state,
        config_file,
    });
    tokio::spawn(Hook::serve(kernel.hook.subscribe(), records.subscribe(), children));
    tokio::spawn(records.clone().report_gaps());
    let (mut sys, listener) = start(&kernel, socket).await?;

    let mut idle = Box::pin(on_demand::until_idle(&kernel, idle_limit));
    let why = loop {
        tokio::select! {
            Some(signal) = signals.next() => match signal {
                SIGHUP => drop(tokio::spawn({
                    let kernel = kernel.clone();
                    async move { reload::reload(&kernel).await }
                })),
                _ => break signal_hook::low_level::signal_name(signal).unwrap_or("a signal"),
            },
            () = kernel.stop_requested.notified() => break "the operator's request",
            () = &mut idle => break "the end of its time with nothing to do",
            Some(actor) = lost.recv() => mend(&kernel, actor, &mut sys).await?,
        }
    };
    drop(idle);
    systemd::notify(NotifyState::Stopping);
    let _ = listener.cast(listener::Message::StopAccepting);
    let mut impatience = signals.filter(|&signal| std::future::ready(signal != SIGHUP));
    tokio::select! {
        () = stop(&kernel, &sys, &listener) => {}
        _ = impatience.next() => tracing::warn!("told again to stop; not waiting for the drivers"),
    }
    records.event("daemon_stopped", format!("at {why}"));
    Ok(())
}

async fn start(
    kernel: &Arc<Kernel>,
    socket: Socket,
) -> anyhow::Result<(Driver, ActorRef<listener::Message>)> {
    let (config, path) = (kernel.config(), kernel.state.home.socket.display());
    reload::adopt(kernel, config.clone()).await.map_err(|error| anyhow::anyhow!(error.message))?;
    let pid = std::process::id();
    kernel
        .services
        .records
        .event("daemon_started", format!("version {VERSION}, pid {pid}, at {path}"));

    let mut starts = Vec::new();
    for (name, driver) in &config.drivers {
        starts.push(kernel.add_driver(name, driver).await?);
    }
    let sys = sys::attach(kernel).await?;
    let _ = tokio::time::timeout(FIRST_STARTS, join_all(starts)).await;

    let arguments = (socket, kernel.services.clone());
    let (listener, _) = Actor::spawn_linked(None, Listener, arguments, kernel.root.clone()).await?;
    if systemd::is_supervising() {
        systemd::notify(NotifyState::Status(&sys::summary(kernel).await));
        systemd::notify(NotifyState::Ready);
        tokio::spawn(systemd::feed_watchdog(kernel.services.bus.clone()));
        tokio::spawn(keep_status_line(kernel.clone()));
    }
    if std::io::stderr().is_terminal() {
        let welcome =
            super::welcome::text(&kernel.state.home, &config, &sys::summary(kernel).await);
        drop(blocking(move || writeln!(std::io::stderr(), "{welcome}")));
    }
    Ok((sys, listener))
}

async fn keep_status_line(kernel: Arc<Kernel>) {
    let mut events = kernel.services.records.subscribe();
    loop {
        let _ = events.recv().await;
        events = events.resubscribe();
        systemd::notify(NotifyState::Status(&sys::summary(&kernel).await));
    }
}

/// A driver's actor has panicked, taking its process and its open calls along. Makes it anew.
async fn mend(kernel: &Arc<Kernel>, actor: ActorId, sys: &mut Driver) -> anyhow::Result<()> {
    if actor == sys.id() {
        *sys = sys::attach(kernel).await?;
    } else {
        let name = kernel.name_of(actor).context("the bus or the listener was lost to a bug")?;
        let member = kernel.member(&name)?;
        drop(kernel.add_driver(&name, &member.config).await?);
    }
    Ok(())
}

async fn stop(kernel: &Kernel, sys: &Driver, listener: &ActorRef<listener::Message>) {
    let stop =
        |driver: &Driver| driver.command(Command::Stop { reason: "the daemon is stopping".into() });
    for wave in kernel.in_draining_order() {
        join_all(wave.iter().map(|(_, driver)| stop(driver))).await;
    }
    kernel.launcher.keepers.end_all().await;
    let _ = stop(sys).await;
    listener.get_cell().drain_children();
    let _ = listener.call(listener::Message::AwaitConnections, Some(LAST_ANSWERS)).await;
}

/// Unique to this run of the daemon, and sorting after those of earlier runs.
fn mark() -> std::io::Result<String> {
    let seconds = clock::since_epoch().as_secs();
    Ok(format!("{seconds:09x}{}", random_hex(4)?))
}

struct Root;

impl Actor for Root {
    type Msg = ();
    /// Where it reports a child that has panicked.
    type State = mpsc::Sender<ActorId>;
    type Arguments = Self::State;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        report: Self::State,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(report)
    }

    /// By default, the end of any child would end all the others.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        report: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(child, cause) = event {
            tracing::error!("an actor was lost to a bug: {cause}");
            report.send(child.get_id()).await?;
        }
        Ok(())
    }
}
