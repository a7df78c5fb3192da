//! The keeper: one small process for each command, which holds its pipes, its output and its exit
//! status. So the proc driver has nothing to lose.
//!
//! ```text
//! daemon ── keeper ── init ── the command ── …
//!             │         └ process 1 of the sandbox; ends the whole tree
//!             └ serves the proc driver, on sockets that the daemon hands to both
//! ```
//!
//! The grant comes from the daemon and never from the driver. The keeper lasts as long as the daemon
//! holds its standard input open, and ends the command when that closes.
//!
//! For the program of a run, `agentsd run` takes the place of both the daemon and the driver.
//!
//! It has **one thread**, because it makes namespaces and forks.

mod command;
mod descendants;
pub mod doors;
mod environment;
mod fork;
mod init;
mod input;
mod output;
mod program;
pub mod protocol;
mod proxy;
mod serve;
mod usage;

use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{ExitCode, Stdio};
use std::rc::Rc;
use std::time::Duration;

use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{self, DescriptorReader, FrameReader};
use command::Command;
use environment::INHERITED;
pub use fork::{fork, is_ignored};
use protocol::{Notice, Order};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::process::Child;
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::spawn_local;

/// The word on the command line that leads to [`main`].
pub const WORD: &str = "keeper";
/// A second word, for the keeper of an agent with `sandbox: off`.
const UNCONFINED: &str = "unconfined";

/// How long an ended command is kept for an agent that has yet to ask after it, and after that.
const KEPT_UNCOLLECTED: Duration = Duration::from_secs(24 * 3600);
const KEPT_COLLECTED: Duration = Duration::from_secs(600);

/// Starts a keeper, and gives the socket for its orders.
pub fn spawn(sandbox: bool) -> std::io::Result<(UnixStream, Child)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let control = wire::adopt(ours.into())?;
    let mut command = tokio::process::Command::new("/proc/self/exe");
    command.arg0("agentsd").arg(WORD).args((!sandbox).then_some(UNCONFINED));
    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(inherited).process_group(0);
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((control, command.spawn()?))
}

pub fn main() -> ExitCode {
    let _ = rustix::thread::set_name(c"agentsd-spare");
    fork::leave_no_zombies();
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default());
    match runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(keep())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ =
                writeln!(std::io::stderr(), "agentsd: {error}; only the daemon starts a keeper");
            ExitCode::FAILURE
        }
    }
}

async fn keep() -> anyhow::Result<()> {
    let daemon = wire::adopt(std::io::stdin().as_fd().try_clone_to_owned()?)?;
    // Or init would hold the daemon's socket open.
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (reading, mut notices) = daemon.into_split();
    let mut orders = FrameReader::new(DescriptorReader::new(reading), DRIVER_FRAME);

    let is_confined = std::env::args_os().nth(2).is_none_or(|word| word != UNCONFINED);
    let isolated = if is_confined { crate::sandbox::isolate() } else { Ok(()) };
    let order = protocol::next_order(&mut orders).await;
    let _ = rustix::thread::set_name(c"agentsd-keeper");
    let command = Rc::new(match order {
        Some((Order::Brief(brief), descriptors)) if brief.grant.sandbox == is_confined => {
            isolated.map_or_else(Command::refused, |()| Command::prepare(*brief, descriptors))
        }
        Some((Order::Refuse(error), _)) => Command::refused(error),
        _ => anyhow::bail!("there was no brief"),
    });
    let obey = async {
        while let Some((_, sockets)) = protocol::next_order(&mut orders).await {
            for socket in sockets.into_iter().filter_map(|socket| wire::adopt(socket).ok()) {
                spawn_local(serve::serve(socket, command.clone()));
            }
        }
    };
    tokio::select! {
        biased;
        () = report(&command, &mut notices) => {}
        () = obey => {}
    }
    command.end().await;
    Ok(())
}

/// Tells the daemon how far the command has come. Returns when it has been kept long enough.
async fn report(command: &Command, notices: &mut OwnedWriteHalf) {
    let mut tell = async |notice: Notice| _ = notices.write_all(&notice.encode()).await;
    command.gone().await;
    tell(Notice::Exited { kept_bytes: command.kept_bytes() }).await;
    command.announce();
    if tokio::time::timeout(KEPT_UNCOLLECTED, command.collected()).await.is_ok() {
        tell(Notice::Collected).await;
        tokio::time::sleep(KEPT_COLLECTED).await;
    }
}
