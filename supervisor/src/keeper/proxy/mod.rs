//! A command's only way out: an HTTP proxy on its private loopback, and a forwarder for each port
//! of the host's loopback that its grant names.
//!
//! This decides nothing. Each connection becomes a `network.tunnel` call as the agent, which the
//! network driver checks against `hosts` and the daemon writes to the audit log.

mod relay;
mod request;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use agentsd_runtime::client::Client;
use agentsd_runtime::hosts::{Host, Hosts};
use agentsd_runtime::{Code, Error, Grant, Result, wire};
use relay::Tunnel;
use request::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// Further ones wait in the listener's queue.
const CONNECTIONS: usize = 128;
const HEAD_DEADLINE: Duration = Duration::from_secs(30);
/// After a failed accept, which is likely to fail again.
const PAUSE: Duration = Duration::from_millis(50);
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Dropping this ends its connections, and its session.
pub struct Proxy {
    pub address: SocketAddr,
    gate: Rc<Gate>,
    _listeners: JoinSet<()>,
}

struct Gate {
    session: Client,
    hosts: Hosts,
    room: Semaphore,
}

impl Proxy {
    /// Call it in the command's network namespace.
    pub fn start(grant: &Grant, session: OwnedFd) -> Result<Self> {
        let failed = |cause| Error::from_io("cannot start the command's proxy", cause);
        let session = Client::over(wire::adopt(session).map_err(failed)?);
        let hosts = Hosts::new(&grant.hosts).for_commands();
        let gate = Rc::new(Gate { session, hosts, room: Semaphore::new(CONNECTIONS) });
        let mut listeners = JoinSet::new();
        for port in gate.hosts.loopback_ports() {
            let [first, second] = LOOPBACK.map(|address| listen(address, port));
            // The machine may have no IPv6.
            for listener in [first.map_err(failed)?].into_iter().chain(second) {
                listeners.spawn_local(gate.clone().accept(listener, Some(port)));
            }
        }
        let listener = listen(LOOPBACK[0], 0).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        listeners.spawn_local(gate.clone().accept(listener, None));
        Ok(Self { address, gate, _listeners: listeners })
    }

    /// Lets what the command sent last reach its peer.
    pub async fn finish(self) {
        const LAST_BYTES: Duration = Duration::from_secs(5);
        // A connection may not have been accepted yet.
        tokio::time::sleep(PAUSE).await;
        let all = self.gate.room.acquire_many(u32::try_from(CONNECTIONS).unwrap_or(u32::MAX));
        let _ = tokio::time::timeout(LAST_BYTES, all).await;
    }
}

impl Gate {
    /// `forwarded` is the port of the host's loopback that the listener stands for.
    async fn accept(self: Rc<Self>, listener: TcpListener, forwarded: Option<u16>) {
        let mut connections = JoinSet::new();
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            let Ok(seat) = self.room.acquire().await else { return };
            seat.forget();
            while connections.try_join_next().is_some() {}
            let gate = self.clone();
            connections.spawn_local(async move {
                let _ = socket.set_nodelay(true);
                let _ = match forwarded {
                    Some(port) => gate.forward(socket, port).await,
                    None => gate.serve(socket).await,
                };
                gate.room.add_permits(1);
            });
        }
    }

    async fn forward(&self, socket: TcpStream, port: u16) -> io::Result<()> {
        match Tunnel::open(&self.session, &Host::name("localhost"), port).await {
            Ok(tunnel) => tunnel.relay(socket, Vec::new()).await,
            Err(_) => socket.set_zero_linger(),
        }
    }

    async fn serve(&self, mut socket: TcpStream) -> io::Result<()> {
        let request = match tokio::time::timeout(HEAD_DEADLINE, Request::read(&mut socket)).await? {
            Ok(request) => request,
            Err(error) => return refuse(socket, &error).await,
        };
        let Request { host, port, .. } = &request;
        if let Some(mut own) = self.connect_within(host, *port).await {
            socket.write_all(request.acceptance()).await?;
            own.write_all(&request.onward).await?;
            return tokio::io::copy_bidirectional(&mut socket, &mut own).await.map(drop);
        }
        match Tunnel::open(&self.session, host, *port).await {
            Ok(tunnel) => {
                socket.write_all(request.acceptance()).await?;
                tunnel.relay(socket, request.onward).await
            }
            Err(error) => refuse(socket, &error).await,
        }
    }

    /// A loopback address is the command's own, but for a port that the grant names. If nothing
    /// listens there, the host's was probably meant, and the driver's refusal says how to grant that.
    async fn connect_within(&self, host: &Host, port: u16) -> Option<TcpStream> {
        let addresses = match *host {
            _ if !host.is_loopback() => return None,
            Host::Address(address) => vec![SocketAddr::new(address, port)],
            Host::Name(_) => LOOPBACK.map(|address| SocketAddr::new(address, port)).into(),
        };
        if addresses.iter().any(|&address| self.hosts.allows_address(address)) {
            return None;
        }
        TcpStream::connect(&*addresses).await.ok()
    }
}

fn listen(address: IpAddr, port: u16) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((address, port))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn refuse(mut socket: TcpStream, error: &Error) -> io::Result<()> {
    let status = match error.code {
        Code::Denied => "403 Forbidden",
        Code::Invalid | Code::TooLarge => "400 Bad Request",
        Code::Busy | Code::Unavailable => "503 Service Unavailable",
        Code::Timeout => "504 Gateway Timeout",
        _ => "502 Bad Gateway",
    };
    let body = format!("agentsd: {}\n", error.message);
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        body.len()
    );
    socket.write_all((head + &body).as_bytes()).await?;
    socket.shutdown().await?;
    // To close with a body unread would reset the connection, and the answer might be lost.
    let _ =
        tokio::time::timeout(HEAD_DEADLINE, tokio::io::copy(&mut socket, &mut tokio::io::sink()))
            .await;
    Ok(())
}
