//! A driver as a process.

use std::ffi::CString;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::process::ExitCode;

use super::{Driver, Routes, Start, serve};
use crate::wire::{self, DRIVER_FD};
use crate::{Error, Result};

/// The whole of a driver's `main`: serves the socket on descriptor 3 until it closes.
pub fn run<D: Driver, Started: Future<Output = Result<D>>>(
    routes: Routes<D>,
    version: &str,
    start: impl FnOnce(Start) -> Started,
) -> ExitCode {
    let name = format!("agentsd-{}", routes.family());
    // Only so that `ps` and `top` tell the drivers apart.
    let _ = CString::new(name.as_str()).map(|name| rustix::thread::set_name(&name));

    let served = inherited_socket(routes.family()).and_then(|socket| {
        let failed = |cause| Error::from_io("cannot start", cause);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let served = runtime.block_on(async {
            serve(wire::adopt(socket).map_err(failed)?, routes, version, start).await
        });
        // A worker may be stuck in a system call, and nobody is left to want its result.
        runtime.shutdown_background();
        served
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.log(&name);
            ExitCode::FAILURE
        }
    }
}

#[expect(unsafe_code)]
fn inherited_socket(family: &str) -> Result<OwnedFd> {
    let inherited = std::fs::metadata(format!("/proc/self/fd/{DRIVER_FD}"));
    if !inherited.is_ok_and(|file| file.file_type().is_socket()) {
        return Err(Error::invalid(format!(
            "descriptor {DRIVER_FD} is not a socket. A driver is started by the daemon: \
             to use this one, run `agentsd driver replace {family} -- COMMAND`"
        )));
    }
    // SAFETY: the descriptor is open, as just seen. It was inherited, and `run` is a process's whole
    // `main`, so nothing else owns it.
    let socket = unsafe { OwnedFd::from_raw_fd(DRIVER_FD) };
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)
        .map_err(|cause| Error::from_io("cannot take over the socket", cause))?;
    Ok(socket)
}
