//! One process of a driver, from its spawn to the report of its exit.

mod enclosure;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use agentsd_runtime::home::Home;
use agentsd_runtime::wire::{self, Frame, Outbox, Parcel};
use enclosure::Enclosure;
use futures_util::future::{self, BoxFuture, FutureExt};
use parking_lot::Mutex;
use rustix::net::Shutdown;
use rustix::process::{Pid, WaitId, WaitIdOptions};
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::Driver;
use super::context::Contexts;
use super::kept::Kept;
use super::link::Link;
use super::output::Output;
use crate::builtin;
use crate::config::Config;
use crate::confine::Footing;
use crate::confine::cgroup::Cgroups;
use crate::daemon::host::children::{Children, Known};
use crate::daemon::host::spawner::Spawner;
use crate::daemon::host::{janitor, systemd};
use crate::daemon::keepers::Keepers;
use crate::daemon::machine::{Ending, Event, Exit, ProcessId};
use crate::daemon::session::{Receipt, Services};
use crate::daemon::version::{Program, Version};

/// A dead process's socket is read in moments, unless its own calls are waiting for room.
const LAST_FRAMES: Duration = Duration::from_secs(5);
const STUCK_START: Duration = Duration::from_secs(5);

/// Starts the processes of all drivers.
pub struct Launcher {
    /// Unique to this run of the daemon, and later than those of earlier runs.
    pub mark: String,
    pub cgroups: Cgroups,
    pub keepers: Keepers,
    home: Home,
    children: Children,
    spawner: Spawner,
    janitor: Mutex<Option<Child>>,
}

/// What a process's tasks share with its driver's actor.
pub struct Surroundings {
    pub driver: Driver,
    pub name: String,
    pub services: Services,
    pub config: watch::Receiver<Arc<Config>>,
    pub kept: Kept,
    pub output: Output,
}

/// Dropping this kills the process.
pub struct Process {
    pub spawned: Instant,
    pub version: Arc<Version>,
    pub contexts: Contexts,
    pub footing: Footing,
    pid: Arc<OnceLock<u32>>,
    outbox: Outbox<Receipt>,
    socket: Arc<OwnedFd>,
    alive: Option<oneshot::Sender<()>>,
}

enum Body {
    Child(Box<Child>, Known, Enclosure),
    Task(JoinHandle<()>),
}

impl Launcher {
    pub fn new(mark: String, children: Children, home: Home) -> io::Result<Self> {
        let (cgroups, spawner) = (Cgroups::claim(), Spawner::new()?);
        let keepers = Keepers::new(children.clone(), cgroups.clone());
        Ok(Self { mark, cgroups, keepers, home, children, spawner, janitor: Mutex::default() })
    }

    /// The driver hears of the exit either way.
    pub fn spawn(
        self: &Arc<Self>,
        id: ProcessId,
        version: Arc<Version>,
        surroundings: Surroundings,
    ) -> Option<Process> {
        let (driver, program) = (surroundings.driver.clone(), version.command.join(" "));
        let failed = move |cause: &io::Error| {
            let ending = not_spawned(&program, cause);
            driver.tell(Event::Exited { process: id, exit: Exit { ending, frozen: false } });
        };
        self.start(id, version, surroundings, failed.clone()).inspect_err(failed).ok()
    }

    fn start(
        self: &Arc<Self>,
        id: ProcessId,
        version: Arc<Version>,
        surroundings: Surroundings,
        failed: impl FnOnce(&io::Error) + Send + 'static,
    ) -> io::Result<Process> {
        let footing = Footing::of(builtin::reach(&surroundings.name));
        let (ours, theirs) = UnixStream::pair()?;
        let socket = Arc::new(ours.as_fd().try_clone_to_owned()?);
        let (reading, writing) = wire::adopt(ours.into())?.into_split();
        let body = match &version.program {
            Program::OnDisk(path) => self.launch(path, &version, theirs, &surroundings)?,
            Program::Copied(copy) => self.launch(&copy.path, &version, theirs, &surroundings)?,
            Program::InProcess(serve) => {
                future::ok(Body::Task(tokio::spawn(serve(wire::adopt(theirs.into())?)))).boxed()
            }
        };
        let (outbox, writer) = Outbox::new(writing);
        let (alive, killed) = oneshot::channel();
        let pid = Arc::<OnceLock<u32>>::default();

        let (driver, ends, learned_pid) =
            (surroundings.driver.clone(), socket.clone(), pid.clone());
        let link = Link::new(id, surroundings, reading, outbox.clone());
        tokio::spawn(async move {
            let Ok(body) = body.await.inspect_err(failed) else { return };
            if let Body::Child(child, ..) = &body {
                _ = child.id().map(|pid| learned_pid.set(pid));
            }
            let (mut reader, writer) = (tokio::spawn(link.read_to_end()), tokio::spawn(writer));
            let exit = body.wait(killed).await;
            // What it wrote can still be read. A child of its own may hold the socket open, though.
            let _ = rustix::net::shutdown(&ends, Shutdown::Both);
            writer.abort();
            let _ = tokio::time::timeout(LAST_FRAMES, &mut reader).await;
            reader.abort();
            driver.tell(Event::Exited { process: id, exit });
        });
        let (spawned, contexts) = (Instant::now(), Contexts::default());
        Ok(Process { pid, spawned, version, contexts, footing, outbox, socket, alive: Some(alive) })
    }

    fn launch(
        self: &Arc<Self>,
        path: &Path,
        version: &Arc<Version>,
        socket: UnixStream,
        Surroundings { name, config, output, .. }: &Surroundings,
    ) -> io::Result<BoxFuture<'static, io::Result<Body>>> {
        if !version.is_built_in() {
            self.need_janitor()?;
        }
        let (lines, sink) = io::pipe()?;
        tokio::spawn(output.clone().drain(pipe::Receiver::from_owned_fd(lines.into())?));
        // Not the version's own: a rollback must not bring back a grant that was taken away.
        let config = config.borrow().clone();
        let (launcher, driver, path, version) =
            (self.clone(), name.clone(), path.to_owned(), version.clone());
        let spawned = self.spawner.run(move || {
            let (mut command, enclosure) =
                Enclosure::around(&driver, &path, &version, &config, &launcher)?;
            command.stdout(sink.try_clone()?).stderr(sink);
            command.env(janitor::MARK_VARIABLE, &launcher.mark).env_remove("AGENTSD_TOKEN");
            for variable in systemd::VARIABLES {
                command.env_remove(variable);
            }
            if version.setup.folder.is_dir() {
                command.current_dir(&version.setup.folder);
            }
            let child = agentsd_runtime::driver::launch_on(command.into(), socket.into())?;
            let known = launcher.children.register(child.id().unwrap_or_default());
            Ok(Body::Child(child.into(), known, enclosure))
        });
        Ok(warn_if_stuck(name.clone(), spawned.boxed()).boxed())
    }

    fn need_janitor(&self) -> io::Result<()> {
        let mut janitor = self.janitor.lock();
        if !janitor.as_mut().is_some_and(|janitor| matches!(janitor.try_wait(), Ok(None))) {
            *janitor = Some(janitor::spawn(&self.mark, &self.children)?);
        }
        Ok(())
    }
}

impl Process {
    /// Known by the time that it has said hello.
    pub fn pid(&self) -> Option<u32> {
        self.pid.get().copied()
    }

    pub fn send(&self, frame: Frame) {
        self.outbox.send(frame);
    }

    pub fn post(&self, parcel: Parcel<Receipt>) {
        self.outbox.post(parcel);
    }

    pub fn close(&self) {
        let _ = rustix::net::shutdown(&self.socket, Shutdown::Write);
    }

    pub fn kill(&mut self) {
        self.alive = None;
    }
}

impl Body {
    async fn wait(self, killed: oneshot::Receiver<()>) -> Exit {
        let mut frozen = false;
        let ending = match self {
            Self::Child(mut child, known, enclosure) => {
                let status = tokio::select! {
                    biased;
                    status = child.wait() => status,
                    _ = killed => {
                        frozen = child.id().is_some_and(is_stopped);
                        let _ = child.start_kill();
                        child.wait().await
                    }
                };
                known.sweep_up();
                status.map_or(Ending::Code(-1), |status| enclosure.explain(status))
            }
            Self::Task(mut task) => {
                tokio::select! {
                    _ = &mut task => {}
                    _ = killed => task.abort(),
                }
                Ending::Code(0)
            }
        };
        Exit { ending, frozen }
    }
}

/// It is still waited for, like a process that no signal ends, so that stuck starts do not pile up.
async fn warn_if_stuck<T>(driver: String, mut start: BoxFuture<'static, T>) -> T {
    if let Ok(started) = tokio::time::timeout(STUCK_START, &mut start).await {
        return started;
    }
    tracing::warn!(driver, "its start is stuck; does the mount of its program or folder hang?");
    start.await
}

fn not_spawned(program: &str, cause: impl std::fmt::Display) -> Ending {
    Ending::NotSpawned(format!("cannot run `{program}`: {cause}"))
}

fn is_stopped(pid: u32) -> bool {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| matches!(rustix::process::waitid(WaitId::Pid(pid), options), Ok(Some(_))))
}
