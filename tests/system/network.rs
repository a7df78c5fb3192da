//! The network driver, against mocks on loopback.

mod certificates;
mod connections;
mod grants;
mod listeners;
mod mock;
mod offline;
mod proxies;
mod requests;
mod tls;
mod tunnels;

use std::process::Command;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::network::{Event, Kind, Request, Response, SendTo};
use agentsd_tests::{Daemon, Site, within};
use tokio::net::TcpListener;

/// A grant of all of loopback, and of any port that the system chooses.
const LOOPBACK: &str = "hosts: [localhost], listen: [0]";

/// The agents `default` and `other`, with these keys in their grants.
fn config(default: &str, other: &str) -> String {
    format!(
        "agents:\n  default: {{allow: [network.*], {default}}}\n  \
         other: {{allow: [network.*], {other}}}\n"
    )
}

async fn start(grant: &str) -> (Daemon, Client) {
    start_with(&Site::new(&config(grant, grant)), &[]).await
}

async fn start_with(site: &Site, variables: &[(&str, &str)]) -> (Daemon, Client) {
    let mut command = site.command("serve");
    isolate(&mut command);
    command.envs(variables.iter().map(|&(name, value)| (name, site.expand(value))));
    let daemon = Daemon::start_by(site, command).await;
    let client = daemon.client().await;
    (daemon, client)
}

/// Keeps the proxies and the authorities of whoever runs the tests out of them.
fn isolate(command: &mut Command) {
    for name in
        ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_DIR", "SSL_CERT_FILE"]
    {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
}

fn to(url: impl Into<String>) -> Request {
    Request { url: url.into(), ..Request::default() }
}

fn with_headers(request: Request, headers: &[(&str, &str)]) -> Request {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into()));
    Request { headers: Some(headers.collect()), ..request }
}

async fn get(client: &Client, url: impl Into<String>) -> Result<Response> {
    client.call(to(url)).await
}

async fn send(client: &Client, conn_id: &str, data: impl Into<Vec<u8>>) -> Result<()> {
    client.call(SendTo { conn_id: conn_id.into(), data: data.into().into() }).await.map(drop)
}

async fn next<S: Syscall>(call: &mut OpenCall<S>) -> S::Item {
    within("an item", call.next()).await.unwrap().expect("another item")
}

async fn expect<S: Syscall<Item = Event>>(call: &mut OpenCall<S>, kind: Kind) -> Event {
    let event = next(call).await;
    assert_eq!(event.kind, kind, "{:.300}", format!("{event:?}"));
    event
}

/// The next `count` bytes of the call's only connection.
async fn receive<S: Syscall<Item = Event>>(call: &mut OpenCall<S>, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < count {
        bytes.extend_from_slice(&expect(call, Kind::Data).await.data.unwrap());
    }
    bytes
}

/// A listener, and its address.
async fn bind() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Bytes in which a gap, a repeat or a swap shows.
fn pattern(count: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..16_411_u32).flat_map(u32::to_le_bytes).collect();
    let mut bytes = period.repeat(count / period.len() + 1);
    bytes.truncate(count);
    bytes
}
