//! What passes between the daemon and a keeper. Both are one program, so this may change freely.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use agentsd_runtime::wire::{DescriptorReader, Frame, FrameReader, Parcel, Payload};
use agentsd_runtime::{Error, FilePath, Grant};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The first.
    Brief(Box<Brief>),
    /// The first, if the daemon could not prepare what the command needs.
    Refuse(Error),
    /// Serve a driver on the socket that rides on this.
    Serve,
}

/// Descriptors ride on it: the cgroup's if there is one, then the socket for the doors if it has
/// them, then the session's if there are `hosts`.
#[derive(Default, Serialize, Deserialize)]
pub struct Brief {
    pub agent: String,
    pub grant: Grant,
    /// What to hide in the system folders.
    pub secrets: Vec<FilePath>,
    pub cgroup: Option<Cgroup>,
    /// Whether the sandbox is to have [doors](super::doors).
    pub has_doors: bool,
}

/// Which of the agent's limits its cgroup enforces.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cgroup {
    pub holds_memory: bool,
    pub holds_processes: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The whole tree is gone.
    Exited { kept_bytes: u64 },
    /// The agent has had the exit status and all the output.
    Collected,
}

impl Order {
    /// The frame's id counts the descriptors.
    pub fn with(&self, descriptors: Vec<OwnedFd>) -> Parcel<()> {
        let (id, value) = (descriptors.len() as u64, Payload::of(self));
        let descriptors = descriptors.into_iter().map(Arc::new).collect();
        Parcel { frame: Frame::Item { id, value, cursor: None }, receipt: None, descriptors }
    }
}

/// `None` once the daemon has let go.
pub async fn next_order(
    frames: &mut FrameReader<DescriptorReader>,
) -> Option<(Order, Vec<OwnedFd>)> {
    let Frame::Item { id, value, .. } = frames.next().await.ok()? else { return None };
    Some((value.decode().ok()?, frames.source().take(id.try_into().ok()?)?))
}

impl Notice {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        Frame::Item { id: 0, value: Payload::of(self), cursor: None }.encode(&mut bytes);
        bytes
    }

    pub fn of(frame: Frame) -> Option<Self> {
        let Frame::Item { value, .. } = frame else { return None };
        value.decode().ok()
    }
}
