//! `network.open_conn`, `send` and `close`.

use agentsd_runtime::Code;
use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::network::{Close, Kind, OpenConn, Protocol, SendTo};
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_tests::{fails, mentions, process, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::{LOOPBACK, bind, expect, pattern, receive, send, start};

async fn connect(client: &Client) -> (OpenCall<OpenConn>, String, TcpStream) {
    let (listener, addr) = bind().await;
    let mut call = client.open(OpenConn { addr, protocol: None }).await.unwrap();
    let conn_id = expect(&mut call, Kind::Open).await.conn_id.unwrap();
    (call, conn_id, listener.accept().await.unwrap().0)
}

pub async fn read_to_end(peer: &mut TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    within("the end of a connection", peer.read_to_end(&mut bytes)).await.unwrap();
    bytes
}

/// Sends `bytes` in pieces, and waits for none of them.
pub async fn begin_sends(client: &Client, conn_id: &str, bytes: &[u8]) -> Vec<OpenCall<SendTo>> {
    let mut sends = Vec::new();
    for piece in bytes.chunks(256 * KIB) {
        let args = SendTo { conn_id: conn_id.into(), data: piece.into() };
        sends.push(client.open(args).await.unwrap());
    }
    sends
}

#[tokio::test]
async fn sends_keep_their_order_and_close_comes_after_them() {
    let (_daemon, client) = start(LOOPBACK).await;
    let ((mut call, conn_id, mut peer), bytes) = (connect(&client).await, pattern(16 * MIB));
    // More than the agent has room for, which must hold up neither its sends nor its close.
    peer.write_all(&pattern(2 * MIB)).await.unwrap();
    let sends = begin_sends(&client, &conn_id, &bytes).await;
    client.call(Close { conn_id: conn_id.clone() }).await.unwrap();
    fails(send(&client, &conn_id, "late").await, Code::NotFound);

    assert!(read_to_end(&mut peer).await == bytes);
    for send in sends {
        send.finish().await.unwrap();
    }
    let mut last = None;
    while let Some(event) = call.next().await.unwrap() {
        last = event.reason;
    }
    assert_eq!(last.unwrap(), "closed by the agent");
}

#[tokio::test]
async fn a_cancelled_send_leaves_no_gap() {
    let (_daemon, client) = start(LOOPBACK).await;
    let ((_call, conn_id, mut peer), bytes) = (connect(&client).await, pattern(15 * MIB));
    let large = client.open(SendTo { conn_id: conn_id.clone(), data: bytes.clone().into() }).await;
    peer.readable().await.unwrap();
    drop(large);
    let _after = begin_sends(&client, &conn_id, b"after").await;
    client.call(Close { conn_id }).await.unwrap();
    assert!(read_to_end(&mut peer).await == [&bytes[..], b"after"].concat());
}

#[tokio::test]
async fn a_connection_is_its_agents_alone_and_ends_with_its_peer_or_its_call() {
    let (daemon, client) = start(LOOPBACK).await;
    let (mut call, conn_id, mut peer) = connect(&client).await;
    let other = daemon.client_as("other").await;
    fails(send(&other, &conn_id, "x").await, Code::NotFound);
    fails(other.call(Close { conn_id: conn_id.clone() }).await, Code::NotFound);

    peer.write_all(b"bye").await.unwrap();
    drop(peer);
    assert_eq!(receive(&mut call, 3).await, b"bye");
    assert_eq!(expect(&mut call, Kind::Closed).await.reason.unwrap(), "closed by the peer");
    assert_eq!(call.next().await, Ok(None));
    fails(send(&client, &conn_id, "x").await, Code::NotFound);

    let (call, second_id, mut peer) = connect(&client).await;
    assert_ne!(second_id, conn_id);
    drop(call);
    assert_eq!(read_to_end(&mut peer).await, b"");
}

#[tokio::test]
async fn udp_keeps_each_datagram_whole() {
    let (_daemon, client) = start(LOOPBACK).await;
    let peer = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let addr = format!("localhost:{}", peer.local_addr().unwrap().port());
    let mut call = client.open(OpenConn { addr, protocol: Some(Protocol::Udp) }).await.unwrap();
    let conn_id = expect(&mut call, Kind::Open).await.conn_id.unwrap();
    mentions(fails(send(&client, &conn_id, pattern(70_000)).await, Code::Io), &["too long"]);
    for datagram in [pattern(3), pattern(0), pattern(60_000)] {
        send(&client, &conn_id, datagram.clone()).await.unwrap();
        let mut buffer = vec![0; 64 * KIB];
        let (count, from) = peer.recv_from(&mut buffer).await.unwrap();
        peer.send_to(&buffer[..count], from).await.unwrap();
        assert!(*expect(&mut call, Kind::Data).await.data.unwrap() == datagram);
    }
}

#[tokio::test]
async fn a_connection_outlives_replaces_even_while_its_peer_does_not_read() {
    let (daemon, client) = start(LOOPBACK).await;
    let ((mut call, conn_id, mut peer), bytes) = (connect(&client).await, pattern(24 * MIB));
    let (old, mut sends) = (daemon.pid_of("network").await, Vec::new());
    for half in bytes.chunks(12 * MIB) {
        sends.extend(begin_sends(&client, &conn_id, half).await);
        daemon.replace("network", "").await.unwrap();
    }
    peer.write_all(b"still here").await.unwrap();
    assert_eq!(receive(&mut call, 10).await, b"still here");
    client.call(Close { conn_id }).await.unwrap();
    assert!(read_to_end(&mut peer).await == bytes);
    for send in sends {
        send.finish().await.unwrap();
    }
    expect(&mut call, Kind::Closed).await;
    process::until_gone(old).await;
}

#[tokio::test]
async fn a_crash_ends_a_connection_at_both_ends() {
    let (daemon, client) = start(LOOPBACK).await;
    let (mut call, conn_id, mut peer) = connect(&client).await;
    daemon.kill_driver("network").await;
    fails(call.next().await, Code::Interrupted);
    fails(send(&client, &conn_id, "x").await, Code::NotFound);
    assert_eq!(read_to_end(&mut peer).await, b"");
}
