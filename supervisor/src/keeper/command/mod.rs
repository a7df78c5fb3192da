//! A command as its keeper sees it, from before its launch until after its end.

mod life;

use std::cell::{Cell, OnceCell, RefCell};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::keeper::{Digests, Launch, Piece};
use agentsd_runtime::syscalls::proc::{Exit, Stream};
use agentsd_runtime::{Error, Result};
use rustix::process::{Pid, WaitOptions};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::Interest;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_local;

use super::descendants;
use super::environment::CERTIFICATES;
use super::init::END;
use super::input::{self, End, Input};
use super::output::Output;
use super::protocol::Brief;
use super::proxy::Proxy;

/// How long init may take to end the tree. It may be stopped, or still at its search for masks.
const GRACE: Duration = Duration::from_secs(1);

pub struct Command {
    brief: Brief,
    /// Taken by the first launch.
    prepared: Cell<Option<Result<Prepared>>>,
    started: OnceCell<Result<()>>,
    init: OnceCell<(Pid, OwnedWriteHalf)>,
    terminal: OnceCell<End>,
    input: Mutex<Input>,
    outputs: [RefCell<Output>; 2],
    is_doomed: Cell<bool>,
    timed_out: Cell<bool>,
    exit: OnceCell<Exit>,
    /// Whether the daemon has been told of the exit.
    is_announced: Cell<bool>,
    was_waited_for: Cell<bool>,
    /// Woken at each change of the above.
    changed: Notify,
}

struct Prepared {
    cgroup: Option<OwnedFd>,
    doors: Option<OwnedFd>,
    proxy: Option<Proxy>,
}

impl Command {
    /// Does what needs no request, while that is on its way.
    pub fn prepare(mut brief: Brief, descriptors: Vec<OwnedFd>) -> Self {
        let mut descriptors = descriptors.into_iter();
        let cgroup = brief.cgroup.and_then(|_| descriptors.next());
        let doors = brief.has_doors.then(|| descriptors.next()).flatten();
        let proxy = descriptors.next().map(|session| Proxy::start(&brief.grant, session));
        let prepared = proxy.transpose().map(|proxy| Prepared { cgroup, doors, proxy });
        if !brief.grant.hosts.is_empty() {
            brief.grant.read.extend(std::env::var_os(CERTIFICATES).map(Into::into));
        }
        Self::new(brief, prepared)
    }

    /// One whose launch is to fail.
    pub fn refused(error: Error) -> Self {
        Self::new(Brief::default(), Err(error))
    }

    fn new(brief: Brief, prepared: Result<Prepared>) -> Self {
        Self {
            brief,
            prepared: Cell::new(Some(prepared)),
            started: OnceCell::new(),
            init: OnceCell::new(),
            terminal: OnceCell::new(),
            input: Mutex::default(),
            outputs: Default::default(),
            is_doomed: Cell::new(false),
            timed_out: Cell::new(false),
            exit: OnceCell::new(),
            is_announced: Cell::new(false),
            was_waited_for: Cell::new(false),
            changed: Notify::new(),
        }
    }

    /// Only the first launch starts anything, and it goes on if its driver dies.
    pub async fn launch(self: &Rc<Self>, launch: Launch) -> Result<()> {
        if let Some(prepared) = self.prepared.take() {
            spawn_local(self.clone().live(launch, prepared));
        }
        self.started().await
    }

    pub async fn started(&self) -> Result<()> {
        self.until(|| self.started.get().cloned()).await
    }

    pub async fn wait(&self) -> Exit {
        let exit = self.announced().await;
        self.was_waited_for.set(true);
        self.changed.notify_waiters();
        exit
    }

    pub fn announce(&self) {
        self.is_announced.set(true);
        self.changed.notify_waiters();
    }

    /// An agent that hears of the exit after the daemon finds it in `proc.list`, and has room for
    /// another command.
    pub async fn announced(&self) -> Exit {
        self.until(|| self.exit.get().filter(|_| self.is_announced.get()).cloned()).await
    }

    pub async fn gone(&self) -> Exit {
        self.until(|| self.exit.get().cloned()).await
    }

    /// Returns once the agent has had the exit status and all the output.
    pub async fn collected(&self) {
        let is_all_read = || self.outputs.iter().all(|output| output.borrow().is_all_read());
        self.until(|| (self.was_waited_for.get() && is_all_read()).then_some(())).await;
    }

    /// One that has ended takes no notice.
    pub async fn signal(&self, number: u8) {
        if let Some((_, init)) = self.init.get() {
            let socket: &tokio::net::UnixStream = init.as_ref();
            let send = || Ok(rustix::io::write(socket, &[number])?);
            let _ = socket.async_io(Interest::WRITABLE, send).await;
        }
    }

    /// Sees to it that the tree ends, whether or not init helps.
    pub fn doom(self: &Rc<Self>) {
        if self.is_doomed.replace(true) {
            return;
        }
        let command = self.clone();
        spawn_local(async move {
            let obeyed = async {
                command.signal(END).await;
                command.gone().await
            };
            if tokio::time::timeout(GRACE, obeyed).await.is_err() {
                descendants::kill();
            }
        });
    }

    /// For the keeper's own end: leaves no process, and none to be reaped.
    pub async fn end(self: &Rc<Self>) {
        self.prepared.take();
        if let Some(&(init, _)) = self.init.get() {
            self.doom();
            self.gone().await;
            let _ = rustix::process::waitpid(Some(init), WaitOptions::empty());
        }
    }

    pub async fn write(&self, bytes: &[u8], close: bool) -> Result<()> {
        let write = async {
            let mut input = self.input.lock().await;
            input.write(bytes).await?;
            if close { input.close().await } else { Ok(()) }
        };
        tokio::select! {
            biased;
            _ = self.gone() => if bytes.is_empty() { Ok(()) } else { Err(input::closed()) },
            written = write => written,
        }
    }

    pub fn resize(&self, ws_row: u16, ws_col: u16) -> Result<()> {
        let none = || Error::invalid("this command has no terminal; spawn it with `pty: true`");
        let size = Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(self.terminal.get().ok_or_else(none)?.get_ref(), size)
            .map_err(|cause| Error::from_io("cannot resize the terminal", cause))
    }

    /// Empty once each of these outputs is read to its end.
    pub async fn read(&self, from: &[(Stream, u64)]) -> Vec<Piece> {
        let look = || {
            // At each look, since the output may only now have come as far as an offset.
            for &(stream, offset) in from {
                if self.output(stream).borrow_mut().acknowledge(offset) {
                    self.changed.notify_waiters();
                }
            }
            let pieces = from.iter().filter_map(|&(stream, offset)| {
                let (offset, data) = self.output(stream).borrow().piece(offset)?;
                Some(Piece { stream, offset, data: data.into() })
            });
            let has_ended = |&(stream, _): &(Stream, u64)| self.output(stream).borrow().has_ended;
            Some(pieces.collect::<Vec<_>>())
                .filter(|it| !it.is_empty() || from.iter().all(has_ended))
        };
        self.until(look).await
    }

    pub fn hold(&self, stream: Stream) {
        self.output(stream).borrow_mut().hold(Instant::now());
    }

    pub fn digests(&self) -> Digests {
        let [stdout, stderr] = self.outputs.each_ref().map(|output| output.borrow().ends());
        Digests { stdout, stderr }
    }

    pub fn kept_bytes(&self) -> u64 {
        self.outputs.iter().map(|output| output.borrow().kept_bytes()).sum()
    }

    fn output(&self, stream: Stream) -> &RefCell<Output> {
        &self.outputs[stream as usize]
    }

    async fn until<T>(&self, look: impl Fn() -> Option<T>) -> T {
        loop {
            match look() {
                Some(found) => return found,
                None => self.changed.notified().await,
            }
        }
    }
}
