//! Redis, which syncs its log before it answers a write.

use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::caller::Caller;
use crate::link::Link;
use crate::programs::{Server, find};

pub const NAME: &str = "Redis";
const SOCKET: &str = "redis.sock";

pub struct Redis(Server);

impl Redis {
    pub fn start() -> Result<Self> {
        let mut command = Command::new(find("redis-server", "redis-server")?);
        command.args(["--port", "0", "--unixsocket", SOCKET, "--save", ""]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        Server::start(TempDir::new()?, &mut command).map(Self)
    }

    pub fn writer(&mut self, key: &str, value: &[u8]) -> Result<Writer> {
        let socket = self.0.folder().join(SOCKET);
        let link = Link::over(self.0.until_ready(|| Ok(UnixStream::connect(&socket)?))?);
        let head = format!("*3\r\n$3\r\nSET\r\n${}\r\n{key}\r\n${}\r\n", key.len(), value.len());
        Ok(Writer { link, set: [head.as_bytes(), value, b"\r\n"].concat() })
    }
}

pub struct Writer {
    link: Link,
    set: Vec<u8>,
}

impl Caller for Writer {
    fn send(&mut self) {
        self.link.queue(&[&self.set]);
    }

    fn receive(&mut self) -> Result<()> {
        let answer = self.link.line()?;
        ensure!(answer == "+OK", "Redis said {answer:?}");
        Ok(())
    }
}
