//! Carries one of the command's connections as a `network.tunnel` call.

use std::io;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::hosts::Host;
use agentsd_runtime::syscalls::network::{self, Chunk};
use agentsd_runtime::wire::Options;
use agentsd_runtime::wire::limits::KIB;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PIECE: usize = 32 * KIB;

pub struct Tunnel(OpenCall<network::Tunnel>);

impl Tunnel {
    /// Returns once the host has accepted.
    pub async fn open(session: &Client, host: &Host, port: u16) -> Result<Self> {
        // Or a peer that does not read would stall the session, and every other connection on it.
        let options = Options { upload_credit: true, ..Options::default() };
        let mut call =
            session.open_with(network::Tunnel { addr: format!("{host}:{port}") }, options).await?;
        call.next().await?;
        Ok(Self(call))
    }

    pub async fn relay(self, mut socket: TcpStream, first: Vec<u8>) -> io::Result<()> {
        let Self(mut call) = self;
        let uploader = call.uploader();
        let (mut reading, mut writing) = socket.split();
        let up = async {
            let mut data = first;
            loop {
                if !data.is_empty() {
                    uploader.send(Chunk { data: data.into() }).await.map_err(io::Error::other)?;
                }
                data = Vec::with_capacity(PIECE);
                if reading.read_buf(&mut data).await? == 0 {
                    uploader.end();
                    return std::future::pending().await;
                }
            }
        };
        let down = async {
            while let Some(Chunk { data }) = call.next().await.map_err(io::Error::other)? {
                if data.is_empty() {
                    writing.shutdown().await?
                } else {
                    writing.write_all(&data).await?
                }
            }
            Ok(())
        };
        let carried: io::Result<()> = tokio::select! {
            biased;
            ended = down => ended,
            failed = up => failed,
        };
        // A reset, so that the command cannot take what it has had for the whole.
        carried.or_else(|_| socket.set_zero_linger())
    }
}
