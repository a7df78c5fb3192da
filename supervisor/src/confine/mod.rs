//! What confines a driver.

pub mod cgroup;
pub mod seccomp;

/// The whole `main` of `agentsd confine`.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
