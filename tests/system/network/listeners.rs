//! `network.listen`, through crashes and replaces.

use std::collections::BTreeSet;

use agentsd_runtime::Code;
use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::network::{Close, Kind, Listen, Protocol};
use agentsd_runtime::wire::limits::MIB;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::{Daemon, fails, mentions, until, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

use super::connections::{begin_sends, read_to_end};
use super::{LOOPBACK, config, expect, pattern, receive, send, start};

const HERE: &str = "127.0.0.1";

async fn listen(client: &Client, port: u16, protocol: Protocol) -> (OpenCall<Listen>, u16) {
    let mut call =
        client.open(Listen { port, protocol: Some(protocol), host: None }).await.unwrap();
    let port = expect(&mut call, Kind::Listening).await.port.unwrap();
    (call, port)
}

async fn accept(call: &mut OpenCall<Listen>, port: u16) -> (String, TcpStream) {
    let peer = TcpStream::connect((HERE, port)).await.unwrap();
    let event = expect(call, Kind::Accept).await;
    assert_eq!(event.peer, Some(peer.local_addr().unwrap().to_string()));
    (event.conn_id.unwrap(), peer)
}

async fn until_free(port: u16) {
    until("the port to be free", async || TcpListener::bind((HERE, port)).await.is_ok()).await;
}

/// Ends the call where no process of the driver can hear of it.
async fn cancel_unheard(daemon: &Daemon, call: OpenCall<Listen>) {
    let pid = daemon.pid_of("network").await;
    process::freeze(pid).await;
    call.cancel();
    fails(call.finish().await, Code::Cancelled);
    process::signal(pid, Signal::KILL);
    daemon.until_renewed("network", pid).await;
}

#[tokio::test]
async fn a_listener_serves_its_connections_and_frees_its_port_when_cancelled() {
    let (daemon, client) = start(LOOPBACK).await;
    let (mut call, port) = listen(&client, 0, Protocol::Tcp).await;
    let (first, mut one) = accept(&mut call, port).await;
    let (second, mut two) = accept(&mut call, port).await;
    two.write_all(b"two").await.unwrap();
    let event = expect(&mut call, Kind::Data).await;
    assert_eq!((event.conn_id, event.data), (Some(second), Some("two".into())));

    fails(send(&daemon.client_as("other").await, &first, "x").await, Code::NotFound);
    send(&client, &first, "one").await.unwrap();
    client.call(Close { conn_id: first.clone() }).await.unwrap();
    assert_eq!(read_to_end(&mut one).await, b"one");
    assert_eq!(expect(&mut call, Kind::Closed).await.conn_id, Some(first));

    let named = Listen { port, ..Listen::default() };
    let cure = format!("`listen: [{port}]` under `agents.default`");
    mentions(fails(client.call(named.clone()).await, Code::Denied), &[&cure]);
    daemon.reload(&config(&format!("listen: [{port}]"), "")).await.unwrap();
    mentions(fails(client.call(named).await, Code::Io), &["in use"]);
    for _ in 0..3 {
        drop(call);
        call = listen(&client, port, Protocol::Tcp).await.0;
    }
    assert_eq!(read_to_end(&mut two).await, b"");
    drop(call);
    until_free(port).await;
}

#[tokio::test]
async fn a_peer_that_closes_its_half_can_be_answered_for_a_while() {
    let (_daemon, client) = start(LOOPBACK).await;
    let (mut call, port) = listen(&client, 0, Protocol::Tcp).await;
    for closes in [true, false] {
        let (conn_id, mut peer) = accept(&mut call, port).await;
        peer.write_all(b"question").await.unwrap();
        peer.shutdown().await.unwrap();
        assert_eq!(receive(&mut call, 8).await, b"question");
        assert_eq!(expect(&mut call, Kind::Closed).await.reason.unwrap(), "closed by the peer");
        send(&client, &conn_id, "answer").await.unwrap();
        if closes {
            client.call(Close { conn_id: conn_id.clone() }).await.unwrap();
        }
        assert_eq!(read_to_end(&mut peer).await, b"answer");
        fails(send(&client, &conn_id, "late").await, Code::NotFound);
    }
    accept(&mut call, port).await;
}

#[tokio::test]
async fn a_bad_or_a_seventeenth_listener_is_refused() {
    let (daemon, client) = start(LOOPBACK).await;
    let tls = Listen { protocol: Some(Protocol::Tls), ..Listen::default() };
    for bad in [tls, Listen { host: Some("a.localhost".into()), ..Listen::default() }] {
        fails(client.call(bad).await, Code::Invalid);
    }
    let mut open = Vec::new();
    for _ in 0..16 {
        open.push(listen(&client, 0, Protocol::Tcp).await);
    }
    mentions(fails(client.call(Listen::default()).await, Code::Busy), &["16"]);
    listen(&daemon.client_as("other").await, 0, Protocol::Tcp).await;
}

#[tokio::test]
async fn a_crash_keeps_the_port_and_reports_each_connection_that_it_broke() {
    let (daemon, client) = start(LOOPBACK).await;
    let ((mut call, port), mut ids) = (listen(&client, 0, Protocol::Tcp).await, BTreeSet::new());
    for was_handed_over in [false, true] {
        let (broken, mut peer) = accept(&mut call, port).await;
        if was_handed_over {
            daemon.replace("network", "").await.unwrap();
        }
        let pid = daemon.pid_of("network").await;
        process::freeze(pid).await;
        let mut waiting = TcpStream::connect((HERE, port)).await.unwrap();
        waiting.write_all(b"during").await.unwrap();
        process::signal(pid, Signal::KILL);

        let closed = expect(&mut call, Kind::Closed).await;
        assert_eq!(closed.conn_id.as_ref(), Some(&broken));
        mentions(closed.reason.unwrap(), &["restarted"]);
        assert_eq!(read_to_end(&mut peer).await, b"");
        fails(send(&client, &broken, "x").await, Code::NotFound);

        let fresh = expect(&mut call, Kind::Accept).await.conn_id.unwrap();
        assert_eq!(receive(&mut call, 6).await, b"during");
        assert!(ids.insert(broken) && ids.insert(fresh));
        drop(waiting);
        expect(&mut call, Kind::Closed).await;
    }
}

#[tokio::test]
async fn replaces_lose_no_byte_in_either_direction() {
    let (daemon, client) = start(LOOPBACK).await;
    let (mut call, port) = listen(&client, 0, Protocol::Tcp).await;
    let ((conn_id, peer), bytes) = (accept(&mut call, port).await, pattern(18 * MIB));
    let ((mut reading, mut writing), inbound) = (peer.into_split(), bytes.clone());
    let writer = tokio::spawn(async move { writing.write_all(&inbound).await.map(|()| writing) });

    // Neither side keeps up, so each replace finds bytes waiting both ways.
    let (mut sends, mut heard) = (Vec::new(), Vec::new());
    for third in bytes.chunks(6 * MIB) {
        sends.extend(begin_sends(&client, &conn_id, third).await);
        let old = daemon.pid_of("network").await;
        let (replaced, more) =
            tokio::join!(daemon.replace("network", ""), receive(&mut call, 4 * MIB));
        replaced.unwrap();
        heard.extend(more);
        process::until_gone(old).await;
    }
    heard.extend(receive(&mut call, bytes.len() - heard.len()).await);
    let _writing = writer.await.unwrap().unwrap();
    client.call(Close { conn_id }).await.unwrap();
    daemon.replace("network", "").await.unwrap();

    let mut outbound = Vec::new();
    within("all that was sent", reading.read_to_end(&mut outbound)).await.unwrap();
    assert!(heard == bytes && outbound == bytes);
    for send in sends {
        send.finish().await.unwrap();
    }
    assert_eq!(expect(&mut call, Kind::Closed).await.reason.unwrap(), "closed by the agent");
}

#[tokio::test]
async fn a_replace_carries_more_connections_than_the_supervisor_keeps_descriptors() {
    let (daemon, client) = start(LOOPBACK).await;
    let ((mut call, port), mut open) = (listen(&client, 0, Protocol::Tcp).await, Vec::new());
    for _ in 0..260 {
        open.push(accept(&mut call, port).await);
    }
    daemon.replace("network", "").await.unwrap();
    for (conn_id, peer) in &mut open {
        send(&client, conn_id, conn_id.clone()).await.unwrap();
        let mut heard = vec![0; conn_id.len()];
        peer.read_exact(&mut heard).await.unwrap();
        assert_eq!(heard, conn_id.as_bytes());
    }
}

#[tokio::test]
async fn each_udp_peer_is_a_connection_and_the_quietest_makes_room() {
    let (daemon, client) = start(LOOPBACK).await;
    let ((mut call, port), mut peers) =
        (listen(&client, 0, Protocol::Udp).await, Vec::<(String, _)>::new());
    for number in 0..513_u32 {
        // By address, so that a port which is used again is still a new peer.
        let address = std::net::Ipv4Addr::from(0x7f00_0001 + number);
        let peer = UdpSocket::bind((address, 0)).await.unwrap();
        peer.send_to(b"ping", (HERE, port)).await.unwrap();
        if number == 512 {
            assert_eq!(expect(&mut call, Kind::Closed).await.conn_id.unwrap(), peers[0].0);
        }
        let conn_id = expect(&mut call, Kind::Accept).await.conn_id.unwrap();
        assert_eq!(receive(&mut call, 4).await, b"ping");
        peers.extend((number < 2).then_some((conn_id, peer)));
    }
    daemon.replace("network", "").await.unwrap();
    let ((conn_id, peer), mut heard) = (&peers[1], [0; 4]);
    send(&client, conn_id, "pong").await.unwrap();
    assert_eq!((peer.recv(&mut heard).await.unwrap(), &heard), (4, b"pong"));
    peer.send_to(b"again", (HERE, port)).await.unwrap();
    assert_eq!(expect(&mut call, Kind::Data).await.conn_id.as_ref(), Some(conn_id));
}

#[tokio::test]
async fn a_listener_whose_call_ended_while_the_driver_was_away_gives_up_its_port() {
    let (daemon, client) = start(LOOPBACK).await;
    let (call, port) = listen(&client, 0, Protocol::Tcp).await;
    daemon.reload(&config(&format!("listen: [{port}]"), "")).await.unwrap();
    call.cancel();
    let (call, _) = listen(&client, port, Protocol::Tcp).await;

    // At once to its own agent, and in time to anyone.
    cancel_unheard(&daemon, call).await;
    let (call, _) = listen(&client, port, Protocol::Tcp).await;
    cancel_unheard(&daemon, call).await;
    daemon.replace("network", "").await.unwrap();
    until_free(port).await;
}
