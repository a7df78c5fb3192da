//! The form of what the driver leaves with the supervisor.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use agentsd_runtime::driver::Supervisor;
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Any, Error, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Of every value, and of what its descriptors hold.
const VERSION: u32 = 1;

/// Sends it at once. The future says whether it was taken.
pub fn keep<T: Serialize>(
    supervisor: &Supervisor,
    name: &str,
    value: &T,
    descriptors: Vec<OwnedFd>,
) -> Result<impl Future<Output = Result<()>> + use<T>> {
    let value = Payload::of(&(VERSION, value)).decode()?;
    Ok(supervisor.keep(name, value, descriptors.into_iter().map(Arc::new).collect()))
}

pub fn read<T: DeserializeOwned>(name: &str, value: &Any) -> Result<T> {
    let (version, value): (u32, Any) = Payload::of(value).decode()?;
    if version > VERSION {
        return Err(Error::conflict(format!(
            "a newer audio driver left its {name} in format {version}, and this one knows {VERSION}; \
             run that driver, or restart the daemon"
        )));
    }
    Payload::of(&value).decode()
}

/// A file in memory, which lasts as long as any process has it. No access to it waits for a disk.
pub fn memory_file(name: &str) -> Result<File> {
    let file = memfd_create(name, MemfdFlags::CLOEXEC);
    file.map(File::from).map_err(|cause| Error::from_io(format!("cannot make the {name}"), cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused() {
        let read_as = |version| read::<u8>("x", &Payload::of(&(version, 7)).decode().unwrap());
        assert_eq!(read_as(VERSION), Ok(7));
        assert!(read_as(VERSION + 1).unwrap_err().message.contains("newer"));
    }
}
