//! What the daemon takes from the machine it runs on: its files, its socket, its children, systemd.

pub mod children;
pub mod janitor;
pub mod socket;
pub mod state;
pub mod systemd;

use agentsd_runtime::{Error, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The usual soft limit is less than one agent's connections.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Runs file work off the daemon's thread.
pub async fn blocking<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(job).await.map_err(|cause| Error::internal(cause.to_string()))
}

/// `bytes` of randomness, as hexadecimal text.
pub fn random_hex(bytes: usize) -> std::io::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(std::io::Error::other)?;
    Ok(hex::encode(random))
}
