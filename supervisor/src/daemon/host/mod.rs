//! What the daemon takes from the machine it runs on: its files, its socket, its children, systemd.

pub mod children;
pub mod janitor;
pub mod socket;
pub mod spawner;
pub mod state;
pub mod systemd;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use crate::disk::blocking;

/// The usual soft limit is less than one agent's connections.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// `bytes` of randomness, as hexadecimal text.
pub fn random_hex(bytes: usize) -> std::io::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(std::io::Error::other)?;
    Ok(hex::encode(random))
}
