//! What a driver leaves with the supervisor for its successor: small values, and descriptors.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use agentsd_runtime::syscalls::control::{self, Keep};
use agentsd_runtime::wire::limits::{DESCRIPTORS, KIB, MIB};
use agentsd_runtime::wire::{Frame, Parcel, Payload};
use agentsd_runtime::{Any, Error, Result};
use parking_lot::{Mutex, MutexGuard};

use crate::daemon::session::Receipt;

/// All of it goes back in one frame.
const ENTRIES: usize = 1024;
const TOTAL_BYTES: usize = MIB / 2;
const ENTRY_BYTES: usize = 64 * KIB;

#[derive(Clone, Default)]
pub struct Kept(Arc<Mutex<BTreeMap<String, Entry>>>);

struct Entry {
    value: Any,
    bytes: usize,
    descriptors: Vec<Arc<OwnedFd>>,
}

impl Kept {
    /// Serves `driver.keep`. `claim` gives so many of the descriptors that have come, if they have.
    pub fn serve_keep(
        &self,
        args: &Payload,
        claim: impl FnOnce(usize) -> Option<Vec<OwnedFd>>,
    ) -> Result<()> {
        // Claimed first, or the descriptors of a refused call would be taken for the next one's.
        let count = control::descriptors_of(args);
        let descriptors = claim(count).ok_or_else(|| {
            Error::invalid(format!("`fds` is {count}, and fewer descriptors came with the frame"))
        })?;
        if args.size() > ENTRY_BYTES {
            return Err(Error::too_large(format!("one entry may have {} KiB", ENTRY_BYTES / KIB)));
        }
        self.keep(args.decode()?, args.size(), descriptors)
    }

    /// Replaces what was kept under the name. `bytes` is the size of the call's arguments.
    fn keep(
        &self,
        Keep { name, value, .. }: Keep,
        bytes: usize,
        descriptors: Vec<OwnedFd>,
    ) -> Result<()> {
        let mut entries = self.entries();
        let others = || entries.iter().filter(|(other, _)| **other != name).map(|(_, entry)| entry);
        if others().count() >= ENTRIES
            || others().map(|entry| entry.bytes).sum::<usize>() + bytes > TOTAL_BYTES
            || others().map(|entry| entry.descriptors.len()).sum::<usize>() + descriptors.len()
                > DESCRIPTORS
        {
            return Err(Error::too_large(format!(
                "a driver may keep {ENTRIES} entries, {} KiB and {DESCRIPTORS} descriptors in all; \
                 forget something first",
                TOTAL_BYTES / KIB
            )));
        }
        let descriptors = descriptors.into_iter().map(Arc::new).collect();
        entries.insert(name, Entry { value, bytes, descriptors });
        Ok(())
    }

    pub fn forget(&self, name: &str) {
        self.entries().remove(name);
    }

    /// `driver.start`, with all that is kept.
    pub fn start_call(&self, id: u64, settings: &Any, state_dir: &Path) -> Parcel<Receipt> {
        let entries = self.entries();
        let kept = entries.iter().map(|(name, Entry { value, descriptors, .. })| {
            (name.clone(), control::Kept { value: value.clone(), fds: descriptors.len() })
        });
        let start = control::Start {
            settings: settings.clone(),
            state_dir: state_dir.into(),
            kept: kept.collect(),
        };
        Parcel {
            frame: Frame::call(id, control::START, Payload::of(&start)),
            receipt: None,
            descriptors: entries.values().flat_map(|entry| entry.descriptors.clone()).collect(),
        }
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<String, Entry>> {
        self.0.lock()
    }
}
