//! What a process leaves for the next: each [`Port`] that listens, under its call's key.
//!
//! The supervisor keeps the listening socket and, from a drain, a *trunk*: a Unix socket in whose
//! queue the connections wait. So any number of them takes one descriptor there, and each can be
//! taken only once: a process that has read from one and died leaves nothing to go on with.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::DESCRIPTORS;
use agentsd_runtime::{Any, Data, Error, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use crate::connection::{Handles, Parcel, Parts, Socket};
use crate::listener::{Door, Port};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    agent: String,
    is_udp: bool,
}

/// A message in the trunk is a file that lists these, and then the sockets that they mention.
#[derive(Serialize, Deserialize)]
struct Record {
    serial: u64,
    has_socket: bool,
    peer: Option<SocketAddr>,
    unsent: Vec<Data>,
    reason: Option<String>,
}

pub fn keep(
    port: &Port,
    supervisor: &Supervisor,
    trunk: Option<OwnedFd>,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let (door, is_udp) = match &port.door {
        Door::Tcp(listener) => (listener.as_fd(), false),
        Door::Udp(socket) => (socket.as_fd(), true),
    };
    let descriptors = [door.try_clone_to_owned().map_err(failed)?].into_iter().chain(trunk);
    let label = Any::of(&Label { format: FORMAT, agent: port.agent.clone(), is_udp })?;
    Ok(supervisor.keep(&port.key, label, descriptors.map(Arc::new).collect()))
}

/// The sends that were waiting succeed, since the next process writes their bytes.
pub fn give(mut port: Port, supervisor: &Supervisor) {
    let guests = std::mem::take(&mut port.guests).into_iter();
    let guests: Vec<_> = guests.map(|(serial, it)| (serial, it.connection.into_parts())).collect();
    match pack(&guests).map_err(failed).and_then(|trunk| keep(&port, supervisor, Some(trunk))) {
        Ok(_) => {
            let parcels = guests.into_iter().flat_map(|(_, parts)| parts.unsent);
            parcels.for_each(|mut parcel| parcel.answer(Ok(())));
        }
        Err(error) => error.log(&format!("the connections to port {} are lost", port.number)),
    }
}

pub fn take(key: &str, kept: Kept, handles: &Handles) -> Result<Port> {
    let Label { agent, is_udp, .. } = kept.read("it", FORMAT)?;
    let mut descriptors = kept.descriptors.into_iter();
    let door = descriptors.next().ok_or_else(|| Error::invalid("it has no socket"))?;
    let door = if is_udp {
        UdpSocket::from_std(door.into()).map(|socket| Door::Udp(socket.into()))
    } else {
        TcpListener::from_std(door.into()).map(Door::Tcp)
    };
    let mut port = Port::new(key, &agent, door.map_err(failed)?, handles)?;
    if let Some(trunk) = descriptors.next() {
        while unpack(&trunk, &mut port).map_err(failed)? {}
    }
    Ok(port)
}

fn pack(guests: &[(u64, Parts)]) -> io::Result<OwnedFd> {
    let (lid, trunk) = UnixStream::pair()?;
    for batch in guests.chunks(DESCRIPTORS - 1) {
        let mut list = File::from(memfd_create("connections", MemfdFlags::CLOEXEC)?);
        let records: Vec<_> = batch.iter().map(|(serial, parts)| record(*serial, parts)).collect();
        list.write_all(Payload::of(&records).as_bytes())?;
        list.rewind()?;
        let sockets = batch.iter().filter_map(|(_, parts)| own_socket(parts));
        let descriptors: Vec<_> = [list.as_fd()].into_iter().chain(sockets).collect();

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&lid, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT)?;
    }
    Ok(trunk.into())
}

fn record(serial: u64, parts: &Parts) -> Record {
    Record {
        serial,
        has_socket: own_socket(parts).is_some(),
        peer: if let Some(Socket::Peer(_, peer)) = parts.socket { Some(peer) } else { None },
        unsent: parts.unsent.iter().map(|parcel| parcel.data[..].into()).collect(),
        reason: parts.reason.clone(),
    }
}

fn own_socket(parts: &Parts) -> Option<BorrowedFd<'_>> {
    if let Some(Socket::Accepted(stream)) = &parts.socket { Some(stream.as_fd()) } else { None }
}

/// Seats the connections of one message, and says whether there was one.
fn unpack(trunk: &OwnedFd, port: &mut Port) -> io::Result<bool> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    recvmsg(trunk, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else {
        return Ok(false);
    };
    let missing = || io::Error::other("a descriptor is missing");
    let mut list = Vec::new();
    File::from(descriptors.next().ok_or_else(missing)?).read_to_end(&mut list)?;

    let records: Vec<Record> = rmp_serde::from_slice(&list).map_err(io::Error::other)?;
    for Record { serial, has_socket, peer, unsent, reason } in records {
        let socket = match (&port.door, peer) {
            (Door::Udp(socket), Some(peer)) => Some(Socket::Peer(socket.clone(), peer)),
            _ if has_socket => {
                let stream = descriptors.next().ok_or_else(missing)?;
                Some(Socket::Accepted(TcpStream::from_std(stream.into())?))
            }
            _ => None,
        };
        let unsent = unsent.into_iter().map(|data| Parcel::inherited(data.0.into())).collect();
        port.seat(serial, Parts { socket, unsent, reason });
    }
    Ok(true)
}

fn failed(cause: io::Error) -> Error {
    Error::from_io("cannot pass a socket on", cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_kept_is_read_back_unless_it_is_newer() {
        let door = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let read_as = |format| {
            let ended = Parts { socket: None, unsent: Default::default(), reason: None };
            let trunk = pack(&[(7, ended)]).unwrap();
            let descriptors = vec![door.as_fd().try_clone_to_owned().unwrap(), trunk];
            let value = Any::of(&Label { format, agent: "ada".into(), is_udp: false })?;
            take("key", Kept { value, descriptors }, &Handles::default())
        };
        let port = read_as(FORMAT).unwrap();
        assert_eq!((&*port.agent, port.number), ("ada", door.local_addr().unwrap().port()));
        assert_eq!(Vec::from_iter(port.guests.keys()), [&7]);
        assert!(read_as(FORMAT + 1).err().unwrap().message.contains("newer"));
    }
}
