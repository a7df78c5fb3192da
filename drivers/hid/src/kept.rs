//! What a process leaves for the next: the seat, at which it may still be typing.
//!
//! At its drain a process leaves a pipe with the supervisor. It closes the other end after its last
//! job, or by dying, and the next process begins its own jobs only then.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::{Any, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// With the number of its format, so that no process meets one that it cannot read.
const NAME: &str = "baton 1";

#[derive(Clone, Default)]
pub struct Baton {
    /// The sessions that may hold a key or a button.
    pub holders: BTreeSet<u64>,
    /// One for each earlier process that was at work, since replaces can follow each other.
    pipes: Vec<Arc<OwnedFd>>,
}

impl Baton {
    pub fn find(kept: &mut BTreeMap<String, Kept>) -> Result<Self> {
        let Some(Kept { value, descriptors }) = kept.remove(NAME) else {
            return Ok(Self::default());
        };
        let is_open = |pipe: &OwnedFd| !closes(pipe, Some(&Timespec::default()));
        let pipes = descriptors.into_iter().filter(is_open).map(Arc::new).collect();
        Ok(Self { holders: value.decode()?, pipes })
    }

    pub fn is_free(&self) -> bool {
        self.pipes.is_empty()
    }

    /// Blocks.
    pub fn until_free(&self) {
        for pipe in &self.pipes {
            closes(pipe, None);
        }
    }

    /// From here on, if this process dies, the next one lets go of all that is held.
    pub fn claim(&self, supervisor: &Supervisor) -> Result<()> {
        Self { holders: BTreeSet::new(), pipes: self.pipes.clone() }.keep(supervisor).map(drop)
    }

    /// The next process waits for as long as what this gives is kept.
    pub async fn pass_on(mut self, supervisor: &Supervisor) -> Result<PipeWriter> {
        let pipe = io::pipe().map_err(|cause| Error::from_io("cannot hand over", cause));
        let (theirs, ours) = pipe?;
        self.pipes.push(Arc::new(theirs.into()));
        self.keep(supervisor)?.await.map(|()| ours)
    }

    /// Sends it at once. The future says whether it was taken.
    fn keep(self, supervisor: &Supervisor) -> Result<impl Future<Output = Result<()>> + use<>> {
        Ok(supervisor.keep(NAME, Any::of(&self.holders)?, self.pipes))
    }
}

/// Nothing is ever written to it.
fn closes(pipe: &OwnedFd, within: Option<&Timespec>) -> bool {
    retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::IN)], within)) != Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_is_read_back_unless_it_is_newer() {
        let (holders, (theirs, _at_work)) = (BTreeSet::from([3, 7]), io::pipe().unwrap());
        let read_as = |name: &str| {
            let descriptors = vec![theirs.try_clone().unwrap().into()];
            let kept = Kept { value: Any::of(&holders).unwrap(), descriptors };
            let baton = Baton::find(&mut BTreeMap::from([(name.to_owned(), kept)])).unwrap();
            (baton.is_free(), baton.holders)
        };
        assert_eq!(read_as(NAME), (false, holders.clone()));
        assert_eq!(read_as("baton 2"), (true, BTreeSet::new()));
    }
}
