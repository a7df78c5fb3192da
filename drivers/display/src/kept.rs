//! What a process leaves for the next: the board's name, with its journal's descriptor.

use std::os::fd::OwnedFd;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::{Any, Result};
use serde::{Deserialize, Serialize};

pub const NAME: &str = "board";
/// Of the journal too.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Handover {
    format: u32,
    pub name: String,
}

impl Handover {
    pub fn new(name: String) -> Self {
        Self { format: FORMAT, name }
    }

    pub fn read(kept: &Kept) -> Result<Self> {
        kept.read("what is displayed", FORMAT)
    }

    /// It reaches the supervisor ahead of any answer that relies on it.
    pub fn keep(&self, supervisor: &Supervisor, journal: OwnedFd) -> Result<()> {
        drop(supervisor.keep(NAME, Any::of(self)?, vec![journal.into()]));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_is_read_back_unless_it_is_newer() {
        let read_as = |format| {
            let value = Any::of(&Handover { format, name: "a".into() })?;
            Handover::read(&Kept { value, descriptors: Vec::new() }).map(|read| read.name)
        };
        assert_eq!(read_as(FORMAT).unwrap(), "a");
        assert!(read_as(FORMAT + 1).unwrap_err().message.contains("newer"));
    }
}
