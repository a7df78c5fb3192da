//! `network.tunnel`.

use agentsd_runtime::Code;
use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::network::{Chunk, Tunnel};
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_tests::{Daemon, fails, mentions, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::mock::Mock;
use super::{LOOPBACK, bind, next, pattern, start};

async fn connected() -> (Daemon, Client, OpenCall<Tunnel>, TcpStream) {
    let (listener, addr) = bind().await;
    let (daemon, client) = start(&format!("hosts: [{addr:?}]")).await;
    let mut call = client.open(Tunnel { addr }).await.unwrap();
    assert_eq!(next(&mut call).await, Chunk::default());
    (daemon, client, call, listener.accept().await.unwrap().0)
}

#[tokio::test]
async fn each_direction_flows_while_the_other_is_full() {
    let (_daemon, _client, mut call, peer) = connected().await;
    let ((mut reading, mut writing), bytes) = (peer.into_split(), pattern(24 * MIB));
    let down = bytes.clone();
    tokio::spawn(async move { writing.write_all(&down).await.unwrap() });

    let (mut up, mut down) = (Vec::new(), Vec::new());
    let upload = async {
        for piece in bytes.chunks(256 * KIB) {
            call.send(Chunk { data: piece.into() }).await.unwrap();
        }
        call.end();
    };
    within("the upload", async { tokio::join!(upload, reading.read_to_end(&mut up)).1.unwrap() })
        .await;
    while let Some(Chunk { data }) = call.next().await.unwrap() {
        assert_eq!(data.is_empty(), down.len() == bytes.len());
        down.extend_from_slice(&data);
    }
    assert!(up == bytes && down == bytes);
}

#[tokio::test]
async fn the_caller_may_go_on_after_the_peers_half_has_closed_and_through_a_replace() {
    let (daemon, _client, mut call, mut peer) = connected().await;
    peer.shutdown().await.unwrap();
    assert_eq!(next(&mut call).await, Chunk::default());
    daemon.replace("network", "").await.unwrap();
    call.send(Chunk { data: "late".into() }).await.unwrap();
    call.end();
    let mut heard = String::new();
    peer.read_to_string(&mut heard).await.unwrap();
    assert_eq!((&*heard, call.next().await), ("late", Ok(None)));
}

#[tokio::test]
async fn a_reset_is_an_error_and_not_an_end() {
    let (_daemon, _client, mut call, peer) = connected().await;
    peer.set_zero_linger().unwrap();
    drop(peer);
    mentions(fails(call.next().await, Code::Io), &["lost the connection"]);
}

#[tokio::test]
async fn loopback_needs_its_port_named() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    for addr in [mock.address.to_string(), format!("localhost:{}", mock.address.port())] {
        let refused = fails(client.call(Tunnel { addr }).await, Code::Denied);
        mentions(refused, &[&format!("hosts: [\"{}\"]", mock.address)]);
    }
    fails(client.call(Tunnel { addr: "localhost".into() }).await, Code::Invalid);
    assert_eq!(mock.connections(), 0);
}
