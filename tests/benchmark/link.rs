//! The socket under every client here, ours and the peers', so that each pays the same for its I/O.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use agentsd_runtime::wire::limits::KIB;
use anyhow::{Result, ensure};

/// It blocks. What is to be sent waits until a read would, so a batch of calls takes one write.
pub struct Link<S = UnixStream> {
    reader: BufReader<Batching<S>>,
    received: Vec<u8>,
}

impl<S: Read + Write> Link<S> {
    pub fn over(socket: S) -> Self {
        let reader = BufReader::with_capacity(64 * KIB, Batching { socket, unsent: Vec::new() });
        Self { reader, received: Vec::new() }
    }

    pub fn unsent(&mut self) -> &mut Vec<u8> {
        &mut self.reader.get_mut().unsent
    }

    pub fn queue(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.unsent().extend_from_slice(part));
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.reader.get_mut().send()
    }

    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        self.reader.read_exact(&mut array).map(|()| array)
    }

    pub fn bytes(&mut self, count: usize) -> io::Result<&[u8]> {
        self.received.resize(count, 0);
        self.reader.read_exact(&mut self.received)?;
        Ok(&self.received)
    }

    /// Without its end.
    pub fn line(&mut self) -> Result<&str> {
        self.received.clear();
        ensure!(self.reader.read_until(b'\n', &mut self.received)? > 0, "the connection closed");
        Ok(str::from_utf8(self.received.trim_ascii_end())?)
    }

    /// What [`bytes`](Self::bytes) gave last.
    pub fn received(&self) -> &[u8] {
        &self.received
    }
}

struct Batching<S> {
    socket: S,
    unsent: Vec<u8>,
}

impl<S: Write> Batching<S> {
    fn send(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.unsent).map(|()| self.unsent.clear())
    }
}

impl<S: Read + Write> Read for Batching<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.send()?;
        self.socket.read(buffer)
    }
}
