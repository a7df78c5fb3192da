//! The floor for any call that crosses three processes: client → relay → echo, and back.
//!
//! Both helpers are this program again, with a socket as standard input. Each ends when that closes.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use agentsd_runtime::wire::{Frame, Payload};
use anyhow::Result;

use crate::connection::Connection;

const RELAY: &str = "--relay";
const ECHO: &str = "--echo";

pub fn role(argument: &str) -> Option<fn() -> Result<()>> {
    match argument {
        RELAY => Some(relay),
        ECHO => Some(echo),
        _ => None,
    }
}

/// Gives `work` a connection on which every call is answered with `result`.
pub fn with<T>(result: Payload, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    let (mut relay, socket) = spawn(RELAY)?;
    let mut connection = Connection::over(socket);
    connection.queue_frame(&Frame::Answer { id: 0, result: Ok(result) });
    connection.receive()?;
    let outcome = work(&mut connection);
    drop(connection);
    relay.wait()?;
    outcome
}

/// One read and one write each way. It parses nothing: a small frame arrives whole.
fn relay() -> Result<()> {
    let (client, (mut echo, server)) = (standard_input()?, spawn(ECHO)?);
    let mut buffer = vec![0; 64 * 1024];
    for (mut from, mut to) in [(&client, &server), (&server, &client)].into_iter().cycle() {
        match from.read(&mut buffer)? {
            0 => break,
            count => to.write_all(&buffer[..count])?,
        }
    }
    drop(server);
    Ok(echo.wait().map(drop)?)
}

/// Its first frame brings the result to answer with.
fn echo() -> Result<()> {
    let mut connection = Connection::over(standard_input()?);
    let (_, mut id) = connection.receive()?;
    let result = connection.result()?;
    loop {
        connection.queue_frame(&Frame::Answer { id, result: Ok(result.clone()) });
        let Ok((_, next)) = connection.receive() else { return Ok(()) };
        id = next;
    }
}

fn spawn(role: &str) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(std::env::current_exe()?);
    Ok((command.arg(role).stdin(OwnedFd::from(theirs)).spawn()?, ours))
}

fn standard_input() -> io::Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}
