//! The run's program, under a keeper of this process's own.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::time::Duration;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::keeper::{self, Launch, Piece};
use agentsd_runtime::syscalls::proc::{Exit, Stream};
use agentsd_runtime::wire::{self, Outbox};
use agentsd_runtime::{Data, FilePath, Grant};
use tokio::net::UnixStream;
use tokio::process::Child;

use super::command::Command;
use super::screen::Screen;
use crate::cli::failure::{Failure, Outcome};
use crate::config::profile::Runtime;
use crate::keeper::doors::Doors;
use crate::keeper::protocol::{Brief, Order};

/// A process that is stuck in a system call cannot be killed, and must not hold up the archive.
const LAST_MOMENTS: Duration = Duration::from_secs(5);
const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

pub struct Program<'a> {
    pub agent: String,
    pub grant: Grant,
    /// To hide in the system folders.
    pub secrets: Vec<FilePath>,
    pub command: &'a Command,
    pub variables: Vec<(&'static str, String)>,
    pub runtime: &'a Runtime,
}

/// A keeper that could not be started says so at the launch, when there is an archive to say it in.
pub struct Keeper(Outcome<Started>);

struct Started {
    process: Child,
    /// The keeper ends the program, and itself, when this closes.
    orders: Outbox,
    _notices: tokio::net::unix::OwnedReadHalf,
    calls: Client,
    /// How much of each output has been read.
    offsets: [Cell<u64>; 2],
    /// Until the launch, the keeper's end of `calls`.
    pending: Cell<Option<OwnedFd>>,
}

impl Program<'_> {
    pub async fn launch(self, keeper: &Keeper) -> Outcome<Doors> {
        let Self { agent, grant, secrets, command, variables, runtime } = self;
        let keeper = keeper.started()?;
        let served = keeper.pending.take().ok_or_else(|| Failure::failed("it has run"))?;
        let (doors, inside) = pair().map_err(cannot_start)?;
        let brief = Brief { agent, grant, secrets, cgroup: None, has_doors: true };
        keeper.orders.post(Order::Brief(brief.into()).with(vec![inside]));
        keeper.orders.post(Order::Serve.with(vec![served]));

        let launch = Launch {
            program: command.program.clone(),
            args: command.arguments.iter().map(|word| word.as_str().into()).collect(),
            env: variables.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            input: Some(Data::default()),
            lossless: runtime.stream,
            timeout: runtime.timeout_seconds,
            ..Launch::default()
        };
        match keeper.calls.call(launch).await {
            Ok(_) => Doors::receive(doors).await.map_err(cannot_start),
            Err(error) => Err(Failure::failed(error.message)),
        }
    }
}

impl Keeper {
    pub fn start() -> Self {
        let start = || {
            let (control, process) = crate::keeper::spawn(true)?;
            let ((_notices, writing), (calls, served)) = (control.into_split(), pair()?);
            let (orders, writer) = Outbox::new(writing);
            tokio::spawn(writer);
            Ok(Started {
                process,
                orders,
                _notices,
                calls: Client::over(calls),
                offsets: Default::default(),
                pending: Some(served).into(),
            })
        };
        Self(start().map_err(cannot_start))
    }

    /// Waits until the program's whole tree is gone, and meanwhile shows its output if that is to
    /// `stream`.
    pub async fn follow(&self, stream: bool, screen: &Screen) -> Outcome<Exit> {
        let keeper = self.started()?;
        let show = async {
            while stream && keeper.read(screen).await {
                screen.flush().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            exit = keeper.calls.call(keeper::Wait {}) => Ok(exit?),
            never = show => never,
        }
    }

    /// Kills what is left, and leaves the rest of the output with `screen`.
    pub async fn end(self, stream: bool, screen: &Screen) {
        let Ok(keeper) = self.0 else { return };
        let last_words = async {
            keeper.calls.call(keeper::Kill {}).await?;
            if stream {
                while keeper.read(screen).await {}
                return Ok(());
            }
            let keeper::Digests { stdout, stderr } = keeper.calls.call(keeper::Digest {}).await?;
            for (stream, keeper::Ends { head, left_out, tail }) in
                STREAMS.into_iter().zip([stdout, stderr])
            {
                let gap = (left_out > 0).then(|| format!("\n[{left_out} bytes are left out]\n"));
                screen.add(stream, [&*head, gap.unwrap_or_default().as_bytes(), &*tail].concat());
            }
            Ok::<_, agentsd_runtime::Error>(())
        };
        // If there was no launch, this closes the socket, and the calls fail at once.
        drop(keeper.pending.take());
        let _ = tokio::time::timeout(LAST_MOMENTS, last_words).await;
        let Started { mut process, orders, .. } = keeper;
        drop(orders);
        if tokio::time::timeout(LAST_MOMENTS, process.wait()).await.is_err() {
            let _ = process.start_kill();
        }
    }

    fn started(&self) -> Outcome<&Started> {
        self.0.as_ref().map_err(Clone::clone)
    }
}

impl Started {
    /// Gives `screen` the next output, and says whether there was any.
    async fn read(&self, screen: &Screen) -> bool {
        let from = STREAMS.map(|stream| (stream, self.offsets[stream as usize].get())).into();
        let pieces = self.calls.call(keeper::Read { from }).await.unwrap_or_default().pieces;
        let has_any = !pieces.is_empty();
        for Piece { stream, offset, data } in pieces {
            self.offsets[stream as usize].set(offset + data.len() as u64);
            screen.add(stream, data.0);
        }
        has_any
    }
}

fn pair() -> std::io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    Ok((wire::adopt(ours.into())?, theirs.into()))
}

fn cannot_start(cause: std::io::Error) -> Failure {
    Failure::io("cannot start the program", &cause)
}
