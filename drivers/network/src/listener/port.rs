//! A bound port and its connections, as one source of events.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::network::{Event, Kind, Protocol};
use agentsd_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::io::ReadBuf;
use tokio::net::{TcpListener, UdpSocket};
use tokio::time::Sleep;

use crate::connection::{Connection, Handles, Parts, Socket};

/// Further ones wait in the kernel's backlog. Over UDP, the quietest peer makes room.
const CONNECTIONS: usize = 512;
/// A port that was just released stays bound until the supervisor has closed its copy.
const BIND_TRIES: u32 = 25;
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

pub enum Door {
    Tcp(TcpListener),
    Udp(Arc<UdpSocket>),
}

pub struct Port {
    pub key: String,
    pub agent: String,
    pub number: u16,
    pub door: Door,
    /// By serial number, from 1.
    pub guests: BTreeMap<u64, Guest>,
    /// Reported closed, and yet open to an answer. The oldest is first.
    leaving: VecDeque<Connection>,
    handles: Handles,
    last_serial: u64,
    /// Whose event came last, 0 being the door's. All take turns.
    turn: u64,
    /// After a failure to accept, such as for want of descriptors.
    pause: Option<Pin<Box<Sleep>>>,
}

pub struct Guest {
    pub connection: Connection,
    heard: Instant,
}

/// What the agent has been told.
#[derive(Serialize, Deserialize)]
pub struct Cursor {
    pub port: u16,
    last_serial: u64,
    open: Vec<u64>,
}

impl Door {
    pub async fn bind(address: SocketAddr, protocol: Protocol) -> Result<Self> {
        let bind = async || match protocol {
            Protocol::Udp => UdpSocket::bind(address).await.map(|socket| Self::Udp(socket.into())),
            _ => TcpListener::bind(address).await.map(Self::Tcp),
        };
        let mut bound = bind().await;
        for _ in 0..BIND_TRIES {
            if !matches!(&bound, Err(cause) if cause.kind() == io::ErrorKind::AddrInUse) {
                break;
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
            bound = bind().await;
        }
        bound.map_err(|cause| Error::from_io(format_args!("cannot listen on {address}"), cause))
    }
}

impl Port {
    pub fn new(key: &str, agent: &str, door: Door, handles: &Handles) -> Result<Self> {
        let address = match &door {
            Door::Tcp(listener) => listener.local_addr(),
            Door::Udp(socket) => socket.local_addr(),
        };
        Ok(Self {
            key: key.to_owned(),
            agent: agent.to_owned(),
            number: address.map_err(|cause| Error::from_io("cannot listen", cause))?.port(),
            door,
            guests: BTreeMap::new(),
            leaving: VecDeque::new(),
            handles: handles.clone(),
            last_serial: 0,
            turn: 0,
            pause: None,
        })
    }

    pub fn cursor(&self) -> Cursor {
        let open = self.guests.keys().copied().collect();
        Cursor { port: self.number, last_serial: self.last_serial, open }
    }

    /// Goes on from an earlier process. What that did not hand over is reported closed.
    pub fn resume(&mut self, cursor: Cursor) {
        self.last_serial = cursor.last_serial;
        for serial in cursor.open {
            if !self.guests.contains_key(&serial) {
                let reason = Some("broken: the network driver was restarted".to_owned());
                self.seat(serial, Parts { socket: None, unsent: VecDeque::new(), reason });
            }
        }
    }

    pub fn seat(&mut self, serial: u64, parts: Parts) -> &Connection {
        let id = format!("{}.{serial}", self.key);
        let connection = Connection::from_parts(&self.handles, &self.agent, id, parts);
        &self.guests.entry(serial).or_insert(Guest { connection, heard: Instant::now() }).connection
    }

    pub fn poll_send(&mut self, cx: &mut Context<'_>) {
        self.guests.values_mut().for_each(|guest| guest.connection.poll_send(cx));
        self.leaving.retain_mut(|connection| {
            connection.poll_send(cx);
            !connection.is_gone()
        });
    }

    pub fn poll_event(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Event> {
        self.poll_send(cx);
        let turn = self.turn;
        if let Poll::Ready(event) = self.poll_guests(turn + 1.., cx, buffer) {
            return Poll::Ready(event);
        }
        if let Poll::Ready(event) = self.poll_door(cx, buffer) {
            self.turn = 0;
            return Poll::Ready(event);
        }
        self.poll_guests(..=turn, cx, buffer)
    }

    fn poll_guests(
        &mut self,
        serials: impl std::ops::RangeBounds<u64>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Event> {
        for (&serial, guest) in self.guests.range_mut(serials) {
            let Poll::Ready(event) = guest.connection.poll_event(cx, buffer) else { continue };
            if event.kind == Kind::Closed {
                let connection = self.guests.remove(&serial).map(|guest| guest.connection);
                self.leaving.extend(connection.filter(|it| !it.is_gone()));
            }
            self.turn = serial;
            return Poll::Ready(event);
        }
        Poll::Pending
    }

    fn poll_door(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Event> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
                self.pause = None;
            }
            let event = match &self.door {
                Door::Tcp(_) if self.guests.len() >= CONNECTIONS => return Poll::Pending,
                Door::Tcp(listener) => ready!(listener.poll_accept(cx)).map(|(stream, peer)| {
                    let _ = stream.set_nodelay(true);
                    self.welcome(Socket::Accepted(stream), peer)
                }),
                Door::Udp(socket) => ready!(self.poll_datagram(socket.clone(), cx, buffer)),
            };
            match event {
                Ok(event) => return Poll::Ready(event),
                Err(_) => self.pause = Some(Box::pin(tokio::time::sleep(BETWEEN_TRIES))),
            }
        }
    }

    /// A stranger's datagram stays in the socket until its `accept` has been sent.
    fn poll_datagram(
        &mut self,
        socket: Arc<UdpSocket>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<Event>> {
        let peer = ready!(socket.poll_peek_from(cx, &mut ReadBuf::new(buffer)))?;
        let is_from = |guest: &&mut Guest| matches!(guest.connection.socket(), Some(&Socket::Peer(_, known)) if known == peer);
        if let Some(guest) = self.guests.values_mut().find(is_from) {
            let mut read = ReadBuf::new(buffer);
            ready!(socket.poll_recv_from(cx, &mut read))?;
            guest.heard = Instant::now();
            let data = Some(read.filled().into());
            return Poll::Ready(Ok(Event { data, ..guest.connection.event(Kind::Data) }));
        }
        if self.guests.len() < CONNECTIONS {
            return Poll::Ready(Ok(self.welcome(Socket::Peer(socket, peer), peer)));
        }
        let quietest = self.guests.values_mut().min_by_key(|guest| guest.heard);
        if let Some(guest) = quietest.filter(|guest| guest.connection.socket().is_some()) {
            guest.connection.end("closed to make room for a new peer");
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn welcome(&mut self, socket: Socket, peer: SocketAddr) -> Event {
        if self.guests.len() + self.leaving.len() >= CONNECTIONS {
            let idle = self.leaving.iter().position(|it| !it.is_sending());
            self.leaving.remove(idle.unwrap_or(0));
        }
        self.last_serial += 1;
        let parts = Parts { socket: Some(socket), unsent: VecDeque::new(), reason: None };
        let event = self.seat(self.last_serial, parts).event(Kind::Accept);
        Event { peer: Some(peer.to_string()), ..event }
    }
}
