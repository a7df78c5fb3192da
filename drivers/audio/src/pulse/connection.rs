//! One connection to the server, for one stream, with at most one request open.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::time::Duration;

use agentsd_runtime::text::clip;
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Any, Data, Error, Result, desktop};
use pulseaudio::protocol::{
    self, AuthParams, AuthReply, Command, CommandReply, DESCRIPTOR_SIZE, Prop, ProtocolError,
    PulseError, SetClientNameReply,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::backend::Handover;

/// Longer than a sleeping device takes to wake.
const STALL: Duration = Duration::from_secs(10);
/// Ours are a few hundred bytes.
const COMMAND_BYTES: usize = 16 * KIB;
const COOKIE_BYTES: usize = 256;
const SAMPLE_BYTES: usize = 64 * KIB;
const COMMAND_CHANNEL: u32 = u32::MAX;

pub struct Connection {
    socket: UnixStream,
    place: Place,
}

/// How far the conversation has got. Nothing is read ahead, so this is all that a successor needs.
#[derive(Default, Serialize, Deserialize)]
struct Place {
    version: u16,
    requests: u32,
    /// The start of a descriptor, or of a command with its descriptor.
    partial: Data,
    samples_due: usize,
}

pub enum Message {
    Samples(Vec<u8>),
    /// The server wants so many more bytes to play.
    Wanted(usize),
    Reply(Vec<u8>),
    Other,
}

impl Connection {
    /// `client` is the name that the person's mixer shows.
    pub async fn open(client: &str) -> Result<Self> {
        let path = desktop::sound_socket()?;
        let socket = UnixStream::connect(&path).await.map_err(|cause| {
            Error::unavailable(format!(
                "no sound server at {}: {cause}; start PipeWire (pipewire-pulse) or PulseAudio, or \
                 set PULSE_SERVER for the daemon",
                path.display()
            ))
        })?;
        // Has the kernel tell the server who we are, which does in place of a cookie.
        rustix::net::sockopt::set_socket_passcred(&socket, true).map_err(broken)?;
        let cookie = tokio::task::spawn_blocking(cookie).await.map_err(broken)?;

        let version = protocol::MAX_VERSION;
        let mut connection = Self { socket, place: Place { version, ..Place::default() } };
        let auth = AuthParams { version, supports_shm: false, supports_memfd: false, cookie };
        let welcome: AuthReply = connection.ask(Command::Auth(auth)).await?;
        connection.place.version = version.min(welcome.version);
        let name = Command::SetClientName(super::named(Prop::ApplicationName, client));
        connection.ask::<SetClientNameReply>(name).await?;
        Ok(connection)
    }

    /// For before there is a stream, since it passes over all else that comes.
    pub async fn ask<R: CommandReply>(&mut self, command: Command) -> Result<R> {
        self.request(command).await?;
        loop {
            if let Message::Reply(reply) = self.next().await? {
                return self.parse(&reply);
            }
        }
    }

    pub async fn request(&mut self, command: Command) -> Result<()> {
        let (Place { version, requests, .. }, mut message) = (&mut self.place, Vec::new());
        *requests += 1;
        protocol::write_command_message(&mut message, *requests, &command, *version)
            .map_err(broken)?;
        patiently(self.socket.write_all(&message)).await
    }

    pub fn parse<R: CommandReply>(&self, mut reply: &[u8]) -> Result<R> {
        let parsed = protocol::read_reply_message(&mut reply, self.place.version);
        parsed.map(|(_, reply)| reply).map_err(broken)
    }

    pub async fn send_samples(&mut self, channel: u32, bytes: &[u8]) -> Result<()> {
        let mut message = Vec::with_capacity(DESCRIPTOR_SIZE + bytes.len());
        protocol::write_memblock(&mut message, channel, bytes, 0).map_err(broken)?;
        patiently(self.socket.write_all(&message)).await
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Message> {
        while self.place.samples_due == 0 {
            self.fill(DESCRIPTOR_SIZE).await?;
            let descriptor = protocol::read_descriptor(&mut &*self.place.partial);
            let descriptor = descriptor.map_err(broken)?;
            let length = descriptor.length as usize;
            if descriptor.channel != COMMAND_CHANNEL {
                self.place.samples_due = length;
                self.place.partial.0.clear();
            } else if length > COMMAND_BYTES {
                return Err(broken(format!("it sent a command of {length} bytes")));
            } else {
                self.fill(DESCRIPTOR_SIZE + length).await?;
                return understand(std::mem::take(&mut self.place.partial.0), self.place.version);
            }
        }
        let (mut samples, most) = (Vec::new(), self.place.samples_due.min(SAMPLE_BYTES));
        read_some(&mut self.socket, &mut samples, most).await?;
        self.place.samples_due -= samples.len();
        Ok(Message::Samples(samples))
    }

    /// Waits, for however long, until there is something for [`next`](Self::next).
    pub async fn until_spoken(&mut self) -> Result<()> {
        if self.place.samples_due == 0 && self.place.partial.is_empty() {
            (&mut self.socket).take(1).read_buf(&mut self.place.partial.0).await.map_err(broken)?;
        }
        Ok(())
    }

    async fn fill(&mut self, length: usize) -> Result<()> {
        while let missing @ 1.. = length.saturating_sub(self.place.partial.len()) {
            read_some(&mut self.socket, &mut self.place.partial.0, missing).await?;
        }
        Ok(())
    }

    /// `stream` comes back from [`take_over`](Self::take_over).
    pub fn hand_over(self, stream: u32) -> Result<Handover> {
        let connection = OwnedFd::from(self.socket.into_std().map_err(broken)?);
        Ok(Handover { connection, state: Any::of(&(self.place, stream))? })
    }

    pub fn take_over(Handover { connection, state }: Handover) -> Result<(Self, u32)> {
        let (place, stream) = state.decode()?;
        let socket = UnixStream::from_std(connection.into()).map_err(broken)?;
        Ok((Self { socket, place }, stream))
    }
}

fn understand(message: Vec<u8>, version: u16) -> Result<Message> {
    let command = match protocol::read_command_message(&mut &*message, version) {
        Ok((_, command)) => command,
        Err(ProtocolError::Timeout) => Command::Error(PulseError::Timeout),
        // A notice that the crate cannot read is none that matters here.
        Err(_) => return Ok(Message::Other),
    };
    let refusal = match command {
        Command::Reply => return Ok(Message::Reply(message)),
        Command::Request(request) => return Ok(Message::Wanted(request.length as usize)),
        Command::PlaybackStreamKilled(_) | Command::RecordStreamKilled(_) => "ended the stream",
        Command::Error(PulseError::AccessDenied) => {
            "denies access; run the daemon as its user, or set PULSE_COOKIE to a copy of its cookie"
        }
        Command::Error(PulseError::NoEntity) => {
            "has no such device; `pactl list short sinks` and `pactl list short sources` show its own"
        }
        Command::Error(other) => &format!("refuses: {other}"),
        _ => return Ok(Message::Other),
    };
    Err(Error::io(format!("the sound server {refusal}")))
}

async fn read_some(socket: &mut UnixStream, bytes: &mut Vec<u8>, most: usize) -> Result<()> {
    bytes.reserve(most);
    match patiently(socket.take(most as u64).read_buf(bytes)).await? {
        0 => Err(broken("it closed the connection")),
        _ => Ok(()),
    }
}

async fn patiently<T>(step: impl Future<Output = std::io::Result<T>>) -> Result<T> {
    tokio::time::timeout(STALL, step).await.map_err(|_| silent(STALL))?.map_err(broken)
}

pub fn silent(time: Duration) -> Error {
    Error::io(format!("the sound server did not respond for {time:?}; it may be frozen"))
}

fn broken(cause: impl Display) -> Error {
    Error::io(format!("lost the sound server: {}", clip(&cause.to_string(), 200)))
}

/// Blocks. With no cookie it gives zeros: PipeWire wants none, nor does PulseAudio of its own user.
fn cookie() -> Vec<u8> {
    let read = |path| {
        let mut cookie = [0; COOKIE_BYTES];
        File::open(path).ok()?.read_exact(&mut cookie).ok().map(|()| cookie)
    };
    desktop::sound_cookie_files().find_map(read).unwrap_or([0; COOKIE_BYTES]).into()
}
