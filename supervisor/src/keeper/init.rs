//! The keeper's child, and the command's parent. It builds the sandbox, adopts every orphan, and
//! ends them all when the command ends. In a sandbox it is process 1, which no command can signal.
//!
//! It reads signal numbers from the keeper, a byte each. It writes two answers: whether the command
//! started, with the terminal if there is one, and then how it ended.

use std::io::{self, IoSlice, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentsd_runtime::grant::Layout;
use agentsd_runtime::syscalls::keeper::Launch;
use agentsd_runtime::syscalls::proc::Exit;
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::environment::{self, Environment};
use super::program::{self, Program};
use super::protocol::Brief;
use super::{descendants, fork};
use crate::sandbox::{self, Plan, Sandbox};

/// In place of a signal's number: end the whole tree.
pub const END: u8 = 0;

/// Short, since a fork bomb grows meanwhile.
const BETWEEN_COUNTS: Duration = Duration::from_millis(20);
const BETWEEN_MENDS: Duration = Duration::from_millis(100);
/// When the machine runs out of memory, a command is to go before the daemon does.
const OOM_SCORE: &str = "500";

pub struct Init<'a> {
    pub brief: &'a Brief,
    pub launch: &'a Launch,
    pub layout: &'a Layout,
    pub environment: &'a Environment,
    pub folder: &'a Path,
    pub cgroup: Option<OwnedFd>,
    /// Where to hand over the listeners of the sandbox's doors.
    pub doors: Option<OwnedFd>,
    /// The command's ends of its pipes, unless it is to have a terminal.
    pub pipes: Option<[OwnedFd; 3]>,
}

/// A command that has started.
struct Tree {
    first: Pid,
    ending: Option<WaitStatus>,
    sandbox: Option<Sandbox>,
    most_threads: Option<u64>,
    /// Readable when a child has ended.
    deaths: UnixStream,
    /// Holds the script, outside a sandbox.
    _scratch: Option<tempfile::TempDir>,
    /// A terminal that nobody has open reads as ended, though `/dev/tty` can open it again.
    _terminal: Option<OwnedFd>,
}

impl Init<'_> {
    /// The whole life of the process.
    pub fn live(self, keeper: &UnixStream) -> io::Result<()> {
        let _ = rustix::thread::set_name(c"agentsd-init");
        let (tree, terminal) = match self.start() {
            Ok(started) => started,
            Err(error) => return answer(keeper, Err(error), None),
        };
        // If the keeper is gone, the watch below finds that out.
        let _ = answer(keeper, Ok(Payload::EMPTY_MAP), terminal.as_ref().map(AsFd::as_fd));
        drop(terminal);
        let exit = tree.watch(keeper);
        answer(keeper, Ok(Payload::of(&exit)), None)
    }

    fn start(self) -> Result<(Tree, Option<OwnedFd>)> {
        let Self { brief, launch, layout, environment, folder, cgroup, doors, pipes } = self;
        let failed = |cause: io::Error| Error::from_io("cannot prepare the command", cause);
        let _ = std::fs::write("/proc/self/oom_score_adj", OOM_SCORE);
        let script = launch.script.as_ref();

        let (mut sandbox, mut walls, mut scratch) = (None, None, None);
        let script_path = if brief.grant.sandbox {
            process::set_parent_process_death_signal(Some(Signal::KILL))
                .map_err(|it| failed(it.into()))?;
            let git = environment::git_configuration(&brief.agent);
            let path = script.map(|script| Path::new(sandbox::SCRIPTS).join(&script.name));
            let mut files = vec![(Path::new(sandbox::HOME).join(".gitconfig"), git.as_bytes())];
            files.extend(path.clone().zip(script.map(|script| &*script.code)));
            let (secrets, scratch_bytes) = (&brief.secrets, brief.grant.limits.memory);
            let plan = Plan { layout, secrets, scratch_bytes, files: &files };
            (sandbox, walls) = Some(Sandbox::build(&plan)?).unzip();
            doors.map(super::doors::open).transpose().map_err(failed)?;
            path
        } else {
            process::set_child_subreaper(Some(process::getpid()))
                .map_err(|it| failed(it.into()))?;
            let written = script.map(|script| -> io::Result<PathBuf> {
                let path = scratch.insert(tempfile::tempdir()?).path().join(&script.name);
                std::fs::write(&path, &*script.code).map(|()| path)
            });
            written.transpose().map_err(failed)?
        };

        let most_threads = program::needs_counting(brief);
        if (most_threads.is_some() || sandbox.is_none()) && !descendants::can_be_found() {
            return Err(Error::unavailable(
                "the command's processes could not be tracked here: there is no cgroup for them, and \
                 /proc does not list them; `agentsd doctor` says how to mend that",
            ));
        }
        let (deaths, on_death) = UnixStream::pair().map_err(failed)?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, on_death).map_err(failed)?;
        let (terminal, standard) = match pipes {
            Some(pipes) => (None, pipes),
            None => open_terminal().map(|(ours, theirs)| (Some(ours), theirs)).map_err(failed)?,
        };
        let _terminal = launch.pty.then(|| standard[0].try_clone()).transpose().map_err(failed)?;
        let script = script_path.as_deref();
        let first = Program { brief, launch, environment, folder, script, cgroup, walls }
            .start(standard)?;
        Ok((
            Tree {
                first,
                ending: None,
                sandbox,
                most_threads,
                deaths,
                _scratch: scratch,
                _terminal,
            },
            terminal,
        ))
    }
}

impl Tree {
    fn watch(mut self, keeper: &UnixStream) -> Exit {
        let reason = self.wait_for_cause(keeper);
        loop {
            self.kill_all();
            if self.reap(WaitOptions::empty()).is_none() {
                break;
            }
            while self.reap(WaitOptions::NOHANG) == Some(true) {}
        }
        Exit {
            exit_code: self.ending.and_then(WaitStatus::exit_status),
            signal: self.ending.and_then(WaitStatus::terminating_signal),
            timed_out: false,
            reason,
        }
    }

    /// Returns when the tree is to end, with the limit that it has passed if that is why.
    fn wait_for_cause(&mut self, mut keeper: &UnixStream) -> Option<String> {
        let mending = self.sandbox.as_ref().is_some_and(Sandbox::has_covers);
        let pause = self.most_threads.map(|_| BETWEEN_COUNTS).or(mending.then_some(BETWEEN_MENDS));
        let pause = pause.and_then(|pause| Timespec::try_from(pause).ok());
        while self.ending.is_none() {
            let mut sources = [keeper, &self.deaths].map(|it| PollFd::new(it, PollFlags::IN));
            let _ = poll(&mut sources, pause.as_ref());
            let [ordered, bereaved] = sources.map(|source| !source.revents().is_empty());
            if bereaved {
                let _ = self.deaths.read(&mut [0; 256]);
                while self.reap(WaitOptions::NOHANG) == Some(true) {}
            }
            if ordered {
                let mut number = [END];
                let _ = keeper.read(&mut number);
                match number {
                    [END] => break,
                    [number] if self.ending.is_none() => fork::signal(self.first, number),
                    _ => {}
                }
            }
            if let Some(most) =
                self.most_threads.filter(|&most| descendants::find(most).threads > most)
            {
                return Some(format!(
                    "it had more than {most} processes and threads (`limits.processes`)"
                ));
            }
            self.sandbox.iter_mut().for_each(Sandbox::mend);
        }
        None
    }

    /// Whether a child had ended, or `None` if there is no child.
    fn reap(&mut self, options: WaitOptions) -> Option<bool> {
        match process::wait(options) {
            Ok(Some((child, status))) => {
                self.ending = self.ending.or((child == self.first).then_some(status));
                Some(true)
            }
            Ok(None) | Err(Errno::INTR) => Some(false),
            Err(_) => None,
        }
    }

    fn kill_all(&self) {
        if process::getpid().is_init() && self.sandbox.is_some() {
            // The group of process 1 stands for every other process of its namespace.
            let _ = process::kill_process_group(Pid::INIT, Signal::KILL);
        } else {
            descendants::kill();
        }
    }
}

/// The keeper's end, and the command's three.
fn open_terminal() -> io::Result<(OwnedFd, [OwnedFd; 3])> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    tcsetwinsize(&ours, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
}

pub fn answer(
    keeper: &UnixStream,
    result: Result<Payload>,
    passed: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    Frame::Answer { id: 0, result }.encode(&mut bytes);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if passed.is_some() {
        ancillary.push(SendAncillaryMessage::ScmRights(passed.as_slice()));
    }
    let sent =
        rustix::net::sendmsg(keeper, &[IoSlice::new(&bytes)], &mut ancillary, SendFlags::NOSIGNAL)?;
    io::Write::write_all(&mut &*keeper, &bytes[sent..])
}
