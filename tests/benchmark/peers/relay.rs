//! The floor for anything that crosses three processes: client, relay and server, with blocking
//! reads and writes. It carries agentsd's frames, for the same client code.
//!
//! Each helper has a socket as standard input, and ends when that closes.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;

use agentsd_runtime::syscalls::fs::Chunk;
use agentsd_runtime::wire::limits::{ITEM_BYTES, KIB};
use agentsd_runtime::wire::{Frame, Payload};
use anyhow::Result;

use crate::connection::Connection;

pub const NAME: &str = "a bare relay";
/// The data in an item of a stream.
pub const CHUNK: usize = ITEM_BYTES - 4 * KIB;

pub(super) const RELAY: &str = "relay";
pub(super) const ECHO: &str = "echo";
pub(super) const PUMP: &str = "pump";
pub(super) const SOURCE: &str = "source";

/// A connection on which every call is answered with `result`.
pub fn answering(result: Payload) -> Result<Connection> {
    let mut connection = Connection::over(spawn(RELAY, "")?);
    connection.queue_frame(&Frame::Answer { id: 0, result: Ok(result) });
    connection.receive()?;
    Ok(connection)
}

/// A connection on which `file` is streamed again and again. Its size is a multiple of [`CHUNK`].
pub fn streaming(file: &Path) -> Result<Connection> {
    Ok(Connection::over(spawn(PUMP, file)?))
}

/// One read and one write each way. It parses nothing: a small frame arrives whole.
pub(super) fn relay() -> Result<()> {
    let (client, server) = (standard_input()?, spawn(ECHO, "")?);
    pass_on([(&client, &server), (&server, &client)]);
    Ok(())
}

/// Its first frame brings the result to answer with.
pub(super) fn echo() -> Result<()> {
    let mut connection = Connection::over(standard_input()?);
    let (_, mut id) = connection.receive()?;
    let result = connection.result()?;
    loop {
        connection.queue_frame(&Frame::Answer { id, result: Ok(result.clone()) });
        let Ok((_, next)) = connection.receive() else { return Ok(()) };
        id = next;
    }
}

pub(super) fn pump(file: &str) -> Result<()> {
    pass_on([(&spawn(SOURCE, file)?, &standard_input()?)]);
    Ok(())
}

/// It reads each chunk straight into the end of a frame that is encoded once.
pub(super) fn source(file: &str) -> Result<()> {
    let (mut client, mut item, mut end) = (standard_input()?, Vec::new(), Vec::new());
    let value = Payload::of(&Chunk { data: vec![0; CHUNK].into() });
    Frame::Item { id: 1, value, cursor: None }.encode(&mut item);
    Frame::Answer { id: 1, result: Ok(Payload::EMPTY_MAP) }.encode(&mut end);
    let (data, mut reading) = (item.len() - CHUNK, File::open(file)?);
    loop {
        let frame = if reading.read_exact(&mut item[data..]).is_ok() {
            &item
        } else {
            reading = File::open(file)?;
            &end
        };
        if client.write_all(frame).is_err() {
            return Ok(());
        }
    }
}

/// Takes these ways in turn, until a socket closes.
fn pass_on<const N: usize>(ways: [(&UnixStream, &UnixStream); N]) {
    let mut buffer = vec![0; ITEM_BYTES];
    for (mut from, mut to) in ways.into_iter().cycle() {
        match from.read(&mut buffer) {
            Ok(count @ 1..) if to.write_all(&buffer[..count]).is_ok() => {}
            _ => break,
        }
    }
}

fn spawn(role: &str, argument: impl AsRef<OsStr>) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut helper = super::playing(role, argument)?.stdin(OwnedFd::from(theirs)).spawn()?;
    thread::spawn(move || helper.wait());
    Ok(ours)
}

fn standard_input() -> io::Result<UnixStream> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}
