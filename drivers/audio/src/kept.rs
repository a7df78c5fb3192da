//! What a process leaves for the next. Each value is a pair: the format, and then the value itself.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::{Any, Error, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Of every value, and of what its descriptors hold.
const FORMAT: u32 = 1;

/// A recording. It is kept with the samples' descriptor, and after a drain with the microphone's too.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub format: String,
    pub losses: Vec<String>,
    pub has_ended: bool,
    pub handover: Option<Any>,
}

/// Sends it at once. The future says whether it was taken.
pub fn keep<T: Serialize>(
    supervisor: &Supervisor,
    name: &str,
    value: &T,
    descriptors: Vec<OwnedFd>,
) -> Result<impl Future<Output = Result<()>> + use<T>> {
    let value = Any::of(&(FORMAT, value))?;
    Ok(supervisor.keep(name, value, descriptors.into_iter().map(Arc::new).collect()))
}

pub fn read<T: DeserializeOwned>(name: &str, value: &Any) -> Result<T> {
    let (format, value): (u32, Any) = value.decode()?;
    Kept::check_format(&format!("its {name}"), format, FORMAT)?;
    value.decode()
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
    fn what_is_kept_is_read_back_unless_it_is_newer() {
        let (format, losses) = ("wav".into(), vec!["a gap".into()]);
        let label = Label { format, losses, has_ended: true, handover: Some(7.into()) };
        let read_as = |format| read::<Label>("recording", &Any::of(&(format, &label)).unwrap());
        assert_eq!(read_as(FORMAT).unwrap(), label);
        assert!(read_as(FORMAT + 1).unwrap_err().message.contains("newer"));
    }
}
