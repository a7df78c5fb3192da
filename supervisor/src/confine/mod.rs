//! What confines a driver.

/// The whole `main` of `agentsd confine`.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
