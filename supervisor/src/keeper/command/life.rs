//! The task that starts a command, takes its output, and learns how it ended.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentsd_runtime::grant::Layout;
use agentsd_runtime::syscalls::keeper::{Launch, PIECE_BYTES};
use agentsd_runtime::syscalls::proc::{Exit, Stream};
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{self, DescriptorReader, Frame, FrameReader, Payload};
use agentsd_runtime::{Code, Error, Result};
use rustix::pipe::{PipeFlags, pipe_with};
use tokio::io::Interest;
use tokio::task::spawn_local;

use super::{Command, Prepared};
use crate::disk::find_program;
use crate::keeper::environment::{self, Environment};
use crate::keeper::init::Init;
use crate::keeper::input::{self, End, Input};
use crate::keeper::output::Room;
use crate::keeper::usage::Usage;
use crate::keeper::{descendants, fork, program};
use crate::sandbox;

const BETWEEN_SWEEPS: Duration = Duration::from_millis(10);

type Reports = FrameReader<DescriptorReader>;

impl Command {
    pub(super) async fn live(self: Rc<Self>, mut launch: Launch, prepared: Result<Prepared>) {
        let usage = prepared.as_ref().ok().and_then(|it| Usage::watch(it.cgroup.as_ref()?));
        let room = usage.as_ref().map_or(Ok(()), |usage| usage.check_room(&self.brief.agent));
        if let Some(after) = launch.timeout.and_then(|it| Duration::try_from_secs_f64(it).ok()) {
            spawn_local(self.clone().time_out(after));
        }
        let mut proxy = None;
        let started = async {
            let prepared = room.and(prepared)?;
            proxy = prepared.proxy;
            self.start(
                &launch,
                prepared.cgroup,
                prepared.doors,
                proxy.as_ref().map(|it| it.address),
            )
            .await
        };
        let started = started.await.map_err(|error| match self.timed_out.get() {
            true => Error::timeout(
                "the command's `timeout` passed while it was being started; a `hide` or `protect` pattern \
                 with `**` has every root searched first",
            ),
            false => error,
        });
        let _ = self.started.set(started.as_ref().map(drop).map_err(Clone::clone));
        self.changed.notify_waiters();

        let mut exit = Exit::default();
        if let Ok(reports) = started {
            if let Some(input) = launch.input.take() {
                let command = self.clone();
                spawn_local(async move { command.write(&input, true).await });
            }
            drop(launch);
            exit = self.await_exit(reports).await;
            exit.reason = exit.reason.take().or_else(|| self.limit_passed(&exit, usage));
        }
        let _ = self.exit.set(exit);
        self.changed.notify_waiters();
        if let Some(proxy) = proxy {
            proxy.finish().await;
        }
    }

    async fn start(
        self: &Rc<Self>,
        launch: &Launch,
        cgroup: Option<OwnedFd>,
        doors: Option<OwnedFd>,
        proxy: Option<SocketAddr>,
    ) -> Result<Reports> {
        let failed = |cause: io::Error| Error::from_io("cannot start the command", cause);
        let (brief, layout) = (&self.brief, &sandbox::survey(&self.brief.grant)?);
        let folder = &program::folder(brief, layout, launch.cwd.as_deref())?;
        let environment = &environment::of(launch, &brief.grant, layout, proxy);
        let (ours, pipes) = (!launch.pty).then(make_pipes).transpose().map_err(failed)?.unzip();
        let (channel, theirs) = std::os::unix::net::UnixStream::pair().map_err(failed)?;

        let keep = pipes.iter().flatten().chain(&cgroup).chain(&doors).map(AsRawFd::as_raw_fd);
        let keep: Vec<_> = keep.chain([theirs.as_raw_fd()]).collect();
        let init = Init { brief, launch, layout, environment, folder, cgroup, doors, pipes };
        let channel = wire::adopt(channel.into()).map_err(failed)?;
        let init = fork(&keep, move || init.live(&theirs).is_ok()).map_err(failed)?;
        let (reading, writing) = channel.into_split();
        let _ = self.init.set((init, writing));

        let mut reports = FrameReader::new(DescriptorReader::new(reading), DRIVER_FRAME);
        next_report(&mut reports)
            .await
            .map_err(|error| explain(error, launch, environment, layout, folder))?;
        let (input, outputs) = match ours {
            Some([input, output, errors]) => (input, [Some(output), Some(errors)]),
            None => {
                let terminal = reports.source().take(1).and_then(|mut passed| passed.pop());
                let terminal = terminal.ok_or_else(|| Error::internal("the terminal was lost"))?;
                let terminal = input::adopt(terminal).map_err(failed)?;
                let terminal = self.terminal.get_or_init(|| terminal);
                (terminal.clone(), [Some(terminal.clone()), None])
            }
        };
        *self.input.lock().await = Input::new(input);
        for (stream, end) in [Stream::Stdout, Stream::Stderr].into_iter().zip(outputs) {
            self.output(stream).borrow_mut().is_lossless = launch.lossless;
            spawn_local(self.clone().take_output(stream, end));
        }
        Ok(reports)
    }

    /// The time counts from the launch: a search for masks may be slow, and init may be stopped.
    async fn time_out(self: Rc<Self>, after: Duration) {
        if tokio::time::timeout(after, self.gone()).await.is_err() {
            self.timed_out.set(true);
            self.doom();
        }
    }

    async fn await_exit(&self, mut reports: Reports) -> Exit {
        let exit = match next_report(&mut reports).await.and_then(|report| report.decode()) {
            Ok(exit) => exit,
            Err(_) => {
                // Init is dead, and what it has left comes to the keeper.
                while descendants::kill() {
                    tokio::time::sleep(BETWEEN_SWEEPS).await;
                }
                let reason = (!self.is_doomed.get()).then(|| "its parent was killed".to_owned());
                Exit { signal: Some(libc::SIGKILL), reason, ..Exit::default() }
            }
        };
        Exit { timed_out: self.timed_out.get() && exit.signal == Some(libc::SIGKILL), ..exit }
    }

    fn limit_passed(&self, exit: &Exit, usage: Option<Usage>) -> Option<String> {
        let limits = self.brief.grant.limits;
        // A shell tells of a child's signal by its exit code.
        match exit.signal.or(exit.exit_code.map(|code| code - 128))? {
            libc::SIGXFSZ => Some(format!(
                "it {}wrote past {} bytes of a file (`limits.max_file_bytes`)",
                if exit.signal.is_some() { "" } else { "probably " },
                limits.max_file_bytes?
            )),
            libc::SIGKILL if !self.is_doomed.get() && usage?.has_run_out_of_memory() => {
                Some(format!(
                    "the agent's commands took more than {} bytes (`limits.memory`)",
                    limits.memory?
                ))
            }
            _ => None,
        }
    }

    async fn take_output(self: Rc<Self>, stream: Stream, end: Option<End>) {
        let (output, mut bytes) = (self.output(stream), vec![0; PIECE_BYTES]);
        while let Some(end) = &end {
            let room = output.borrow().room(Instant::now());
            if let Room::Later(until) = room {
                let changed = self.changed.notified();
                match until {
                    Some(until) => _ = tokio::time::timeout_at(until.into(), changed).await,
                    None => changed.await,
                }
                continue;
            }
            let mut read = |end: &OwnedFd| Ok(rustix::io::read(end, &mut bytes)?);
            let count = tokio::select! {
                biased;
                count = end.async_io(Interest::READABLE, &mut read) => count,
                // What is there now is all, even if the other end has been passed out of the tree.
                _ = self.gone() => read(end.get_ref()),
            };
            let Ok(count @ 1..) = count else { break };
            output.borrow_mut().push(&bytes[..count]);
            self.changed.notify_waiters();
            tokio::task::yield_now().await;
        }
        output.borrow_mut().has_ended = true;
        self.changed.notify_waiters();
    }
}

/// The keeper's ends of the input and the two outputs, and the command's.
fn make_pipes() -> io::Result<([End; 3], [OwnedFd; 3])> {
    let pipe = || pipe_with(PipeFlags::CLOEXEC);
    let (input, output, errors) = (pipe()?, pipe()?, pipe()?);
    let ours = [input::adopt(input.1)?, input::adopt(output.0)?, input::adopt(errors.0)?];
    Ok((ours, [input.0, output.1, errors.1]))
}

async fn next_report(reports: &mut Reports) -> Result<Payload> {
    match reports.next().await {
        Ok(Frame::Answer { result, .. }) => result,
        _ => Err(Error::interrupted("the process that was to start the command has died")),
    }
}

/// A program on the daemon's own `PATH` may be missing only because the sandbox does not show it.
fn explain(
    mut error: Error,
    launch: &Launch,
    environment: &Environment,
    layout: &Layout,
    folder: &Path,
) -> Error {
    let is_daemons_path = !launch.env.contains_key("PATH") && !launch.program.contains('/');
    let outside = || find_program(&launch.program, &environment::search_path(environment), folder);
    if error.code == Code::NotFound && is_daemons_path {
        error.message += &match outside().filter(|file| layout.root_of(file, false).is_none()) {
            Some(file) if !file.starts_with("/usr") => format!(
                "; {} is outside the grant: to allow it, add its installation to the agent's `read`",
                file.display()
            ),
            _ => String::new(),
        };
    }
    error
}
