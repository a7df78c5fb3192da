//! Short ways to write the calls that many tests make.

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::{fs, memory, sys, timer};
use agentsd_runtime::wire::Options;
use agentsd_runtime::{Any, Data};
use agentsd_tests::Daemon;

/// The built-in drivers that run with no screen and no sound, as in a site.
pub const BUILT_IN: [&str; 7] = ["display", "fs", "input", "memory", "network", "proc", "timer"];
pub const ABSENT: [&str; 2] = ["audio", "hid"];

pub fn read(path: &str) -> fs::Read {
    fs::Read { path: path.into(), ..Default::default() }
}

pub fn write(path: &str, data: impl Into<Data>) -> fs::Write {
    fs::Write { path: path.into(), data: Some(data.into()), ..Default::default() }
}

pub fn append(path: &str, data: impl Into<Data>) -> fs::Write {
    fs::Write { append: Some(true), ..write(path, data) }
}

pub fn recall(key: &str) -> memory::Read {
    memory::Read { key: key.into(), ..Default::default() }
}

pub fn remember(key: &str, value: impl Into<Any>) -> memory::Write {
    memory::Write { key: key.into(), value: value.into(), ..Default::default() }
}

pub fn now() -> timer::Now {
    timer::Now::default()
}

pub fn deadline(milliseconds: u64) -> Options {
    Options { timeout_ms: Some(milliseconds), ..Options::default() }
}

/// Bytes in which a piece that is lost, repeated or out of place shows.
pub fn numbered_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for (number, block) in (0_u64..).zip(bytes.chunks_exact_mut(64)) {
        block[..8].copy_from_slice(&number.to_le_bytes());
    }
    bytes
}

/// A PNG file of these chunks, whatever they hold.
pub fn png_of(chunks: impl IntoIterator<Item = (&'static str, Vec<u8>)>) -> Vec<u8> {
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (name, data) in chunks.into_iter().chain([("IEND", vec![])]) {
        let (chunk, mut sum) = ([name.as_bytes(), &data].concat(), flate2::Crc::new());
        sum.update(&chunk);
        file.extend(u32::try_from(data.len()).unwrap().to_be_bytes());
        file.extend(chunk);
        file.extend(sum.sum().to_be_bytes());
    }
    file
}

/// Asserts that each built-in driver answers this client.
pub async fn all_serve(client: &Client) {
    client.call(write("probe", "x")).await.unwrap();
    client.call(remember("probe", 1)).await.unwrap();
    client.call(now()).await.unwrap();
}

/// Waits until the daemon has so many calls for the driver, whether sent or held.
pub async fn until_open(daemon: &Daemon, driver: &str, calls: u64) -> sys::DriverStatus {
    let what = format!("have {calls} calls open");
    daemon.until_driver(driver, &what, |driver| driver.in_flight == calls).await
}

pub async fn agent(daemon: &Daemon, name: &str) -> sys::AgentStatus {
    daemon.status().await.agents.into_iter().find(|agent| agent.name == name).unwrap()
}

/// Of all drivers but those that are absent.
pub async fn pids(daemon: &Daemon) -> Vec<Option<u32>> {
    let drivers = daemon.status().await.drivers.into_iter();
    drivers.filter(|driver| driver.state != sys::State::Absent).map(|driver| driver.pid).collect()
}
