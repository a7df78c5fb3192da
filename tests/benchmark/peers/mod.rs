//! What agentsd is measured beside: how each is set up, and the least client that speaks to it.
//!
//! Each listens on a Unix socket in a temporary folder, or on a free port of loopback. Where one
//! only carries calls, the service behind it is this program again, in a process of its own.

pub mod dbus;
pub mod fts5;
pub mod nats;
pub mod nginx;
pub mod redis;
pub mod relay;
pub mod runit;
pub mod supervisord;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::Command;

use anyhow::{Result, bail};

use crate::programs::Dialogue;

/// What a peer's service answers with: about as long as the result of `timer.now`.
const ANSWER: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

pub fn play(role: &str, argument: &str) -> Result<()> {
    match role {
        dbus::SERVICE => dbus::serve(argument),
        nats::RESPONDER => nats::respond(argument),
        relay::RELAY => relay::relay(),
        relay::ECHO => relay::echo(),
        relay::PUMP => relay::pump(argument),
        relay::SOURCE => relay::source(argument),
        runit::SERVICE => runit::serve(argument),
        _ => bail!("there is no role `{role}`"),
    }
}

fn playing(role: &str, argument: impl AsRef<OsStr>) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--play", role]).arg(argument);
    Ok(command)
}

/// Returns once the service has called [`say_ready`].
fn start_service(role: &str, address: impl AsRef<OsStr>) -> Result<Dialogue> {
    let mut service = Dialogue::start(&mut playing(role, address)?)?;
    service.hear().map(|_| service)
}

fn say_ready() -> io::Result<()> {
    writeln!(io::stdout(), "ready")
}
