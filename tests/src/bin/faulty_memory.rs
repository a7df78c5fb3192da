//! The real memory driver behind a relay that corrupts its writes, to show that the drill notices.
//!
//! Usage: `agentsd-faulty-memory repeat|drop|forget`.

use std::fs::File;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::{io, thread};

use agentsd_runtime::syscalls::{Syscall, control, memory};
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{self, Context, DRIVER_FD, Frame, FrameReader, Outbox, Payload};
use clap::Parser;

/// One write in so many is dropped, from each process's second: the first may bring the grant.
const EVERY: u64 = 100;
/// Ids from here on are the relay's own, and their answers go no further.
const OWN_IDS: u64 = 1 << 48;

#[derive(Clone, Copy, Parser)]
enum Fault {
    /// Runs each process's first write twice.
    Repeat,
    /// Acknowledges some writes and does not run them.
    Drop,
    /// Takes a write that is sent again after a crash for a new one. A kill seldom falls between a
    /// commit and its answer, so it also dies there, once.
    Forget,
}

fn main() -> io::Result<ExitCode> {
    let fault = Fault::parse();
    // In one process, so that a SIGKILL frees the store at once, as it would without the relay.
    let (supervisor, driver) = interpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::spawn(move || runtime.block_on(relay(fault, supervisor, driver)));
    Ok(agentsd_memory::main())
}

/// Puts a new socket where the driver looks for the supervisor's. Gives that one, and the new one's peer.
#[expect(unsafe_code)]
fn interpose() -> io::Result<(OwnedFd, OwnedFd)> {
    // SAFETY: the supervisor leaves a socket at this number, and the driver has not taken it yet.
    let mut inherited = unsafe { OwnedFd::from_raw_fd(DRIVER_FD) };
    let (supervisor, (ours, theirs)) = (inherited.try_clone()?, UnixStream::pair()?);
    rustix::io::dup2(theirs, &mut inherited)?;
    let _left_for_the_driver = inherited.into_raw_fd();
    Ok((supervisor, ours.into()))
}

async fn relay(fault: Fault, supervisor: OwnedFd, driver: OwnedFd) -> io::Result<()> {
    let open = |socket| {
        let (reading, writing) = wire::adopt(socket)?.into_split();
        let (outbox, writer) = Outbox::<()>::new(writing);
        tokio::spawn(writer);
        io::Result::Ok((FrameReader::new(reading, DRIVER_FRAME), outbox))
    };
    let ((mut calls, supervisor), (mut replies, driver)) = (open(supervisor)?, open(driver)?);
    let (mut writes, mut first_write, mut has_died) = (0, None, PathBuf::new());
    loop {
        let call = tokio::select! {
            Ok(reply) = replies.next() => {
                let may_die = matches!(fault, Fault::Forget) && first_write == Some(reply.id());
                if may_die && File::create_new(&has_died).is_ok() {
                    process::exit(1);
                }
                if reply.id() < OWN_IDS {
                    supervisor.send(reply);
                }
                continue;
            }
            call = calls.next() => call.map_err(io::Error::other)?,
        };
        if let Some(folder) = state_dir_of_start(&call) {
            has_died = folder.join("has-died");
        }
        let Some(context) = context_of_write(&call) else {
            driver.send(call);
            continue;
        };
        first_write.get_or_insert(call.id());
        let is_hit = context.attempt == 1 && writes % EVERY == 1;
        writes += u64::from(context.attempt == 1);
        match fault {
            Fault::Repeat if first_write == Some(call.id()) => {
                driver.send(as_new(&call, OWN_IDS + call.id(), &context));
                driver.send(call);
            }
            Fault::Drop if is_hit => {
                let result = Ok(Payload::of(&memory::Written::default()));
                supervisor.send(Frame::Answer { id: call.id(), result });
            }
            Fault::Forget if context.attempt > 1 => driver.send(as_new(&call, call.id(), &context)),
            _ => driver.send(call),
        }
    }
}

fn state_dir_of_start(frame: &Frame) -> Option<PathBuf> {
    match frame {
        Frame::Call { name, args, .. } if name == control::START => {
            Some(args.decode::<control::Start>().ok()?.state_dir.to_path_buf())
        }
        _ => None,
    }
}

fn context_of_write(frame: &Frame) -> Option<Context<'_>> {
    match frame {
        Frame::Call { name, extra, .. } if name == memory::Write::NAME => {
            extra.as_ref()?.decode().ok()
        }
        _ => None,
    }
}

/// The same call, with nothing by which the driver could know it again.
fn as_new(call: &Frame, id: u64, context: &Context<'_>) -> Frame {
    let Frame::Call { name, args, .. } = call.clone() else { return call.clone() };
    let key = format!("{}-{}-again", context.key, context.attempt);
    let extra = Some(Payload::of(&Context { key: &key, attempt: 1, ..context.clone() }));
    Frame::Call { id, name, args, extra }
}
