//! NATS, between a requester and a responder. It has no Unix sockets, so this is TCP on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::ANSWER;
use crate::caller::Caller;
use crate::link::Link;
use crate::programs::{Dialogue, Server, find};

pub const NAME: &str = "NATS";
pub(super) const RESPONDER: &str = "nats-responder";

pub struct Nats {
    requester: Subscriber,
    _responder: Dialogue,
    _server: Server,
}

impl Nats {
    pub fn start() -> Result<Self> {
        let free = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new(find("nats-server", "nats-server")?);
        command.args(["--addr", &free.ip().to_string(), "--port", &free.port().to_string()]);
        let (mut server, address) =
            (Server::start(TempDir::new()?, &mut command)?, free.to_string());
        let requester = server.until_ready(|| Subscriber::to(&address, "inbox"))?;
        let responder = super::start_service(RESPONDER, address)?;
        Ok(Self { requester, _responder: responder, _server: server })
    }
}

impl Caller for Nats {
    /// Every request has the same subject for its reply, which is the server's easiest case.
    fn send(&mut self) {
        self.requester.link.queue(&[b"PUB now inbox 0\r\n\r\n"]);
    }

    fn receive(&mut self) -> Result<()> {
        self.requester.receive()
    }
}

pub(super) fn respond(address: &str) -> Result<()> {
    let mut responder = Subscriber::to(address, "now")?;
    super::say_ready()?;
    let answer = format!(" {}\r\n{ANSWER}\r\n", ANSWER.len());
    while responder.receive().is_ok() {
        responder.link.queue(&[b"PUB ", responder.reply_to.as_bytes(), answer.as_bytes()]);
    }
    Ok(())
}

struct Subscriber {
    link: Link<TcpStream>,
    /// Of the message that came last.
    reply_to: String,
}

impl Subscriber {
    fn to(address: &str, subject: &str) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let mut link = Link::over(socket);
        write!(link.unsent(), "CONNECT {{\"verbose\":false}}\r\nSUB {subject} 1\r\nPING\r\n")?;
        while link.line()? != "PONG" {}
        Ok(Self { link, reply_to: String::new() })
    }

    /// `MSG subject id [reply-to] length`, and then the payload on a line of its own.
    fn receive(&mut self) -> Result<()> {
        loop {
            let line = self.link.line()?;
            let mut words = line.split_ascii_whitespace();
            match words.next() {
                Some("MSG") => {
                    let length: usize = words.next_back().context("no length")?.parse()?;
                    words.nth(2).unwrap_or_default().clone_into(&mut self.reply_to);
                    return Ok(self.link.bytes(length + 2).map(drop)?);
                }
                Some("PING") => self.link.queue(&[b"PONG\r\n"]),
                Some("INFO") => {}
                _ => bail!("NATS said {line:?}"),
            }
        }
    }
}
