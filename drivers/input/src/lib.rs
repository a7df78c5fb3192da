//! The input driver, which is absent until it serves its calls.

#[allow(dead_code)]
mod clipboard;

use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Routes, Start};
use agentsd_runtime::{Error, Result, syscalls};

pub fn main() -> ExitCode {
    driver::run(Routes::new(syscalls::input::FAMILY), env!("CARGO_PKG_VERSION"), start)
}

struct Unbuilt;

impl Driver for Unbuilt {}

async fn start(_: Start) -> Result<Unbuilt> {
    Err(Error::unavailable("this build does not have it"))
}
