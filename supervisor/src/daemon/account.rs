//! What one agent has in the daemon, across all its connections.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use agentsd_runtime::wire::limits::{AGENT_BYTES, KIB, MIB};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::machine::AgentId;

/// What a frame costs at least, for the bookkeeping around it.
pub const FRAME_OVERHEAD: usize = 512;
/// Calls up to this size may go past the budget, by the reserve, so that one can always stop the rest.
const SMALL_CALL: usize = 4 * KIB;
const RESERVE: usize = 8 * MIB;
/// Uploads wait for room and are never refused, so they must leave some for calls.
const UPLOAD_BYTES: usize = AGENT_BYTES / 2;
/// With this much unread, calls that may answer with more are held back.
const CONGESTED_BYTES: usize = AGENT_BYTES / 2;
/// Answers were on their way when the calls were held back. Past this they are dropped.
const OVERRUN_BYTES: usize = 4 * AGENT_BYTES;

pub struct Account {
    pub id: AgentId,
    pub name: String,
    pub calls: AtomicU64,
    pub denied: AtomicU64,
    inbound: AtomicUsize,
    unread: AtomicUsize,
    uploads: Arc<Semaphore>,
    relief: Notify,
}

/// Bytes of an agent's frames that the daemon holds, until this is dropped.
pub struct Charge {
    account: Arc<Account>,
    bytes: usize,
    _upload: Option<OwnedSemaphorePermit>,
}

impl Account {
    pub fn new(id: AgentId, name: &str) -> Arc<Self> {
        let (calls, denied, inbound, unread, relief) = Default::default();
        let uploads = Arc::new(Semaphore::new(UPLOAD_BYTES));
        Arc::new(Self {
            id,
            name: name.to_owned(),
            calls,
            denied,
            inbound,
            unread,
            uploads,
            relief,
        })
    }

    /// Makes room for a call of `bytes`, if the budget has it.
    pub fn charge_call(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        let limit = if bytes <= SMALL_CALL { AGENT_BYTES + RESERVE } else { AGENT_BYTES };
        let bytes = bytes + FRAME_OVERHEAD;
        (self.inbound.load(Relaxed) + bytes <= limit).then(|| self.charge(bytes, None))
    }

    /// Waits for room for an uploaded item of `bytes`.
    pub async fn charge_upload(self: &Arc<Self>, bytes: usize) -> Charge {
        let bytes = bytes + FRAME_OVERHEAD;
        let permits = u32::try_from(bytes).unwrap_or(u32::MAX);
        self.charge(bytes, self.uploads.clone().acquire_many_owned(permits).await.ok())
    }

    pub fn add_unread(&self, bytes: usize) {
        self.unread.fetch_add(bytes, Relaxed);
    }

    pub fn remove_unread(&self, bytes: usize) {
        if self.unread.fetch_sub(bytes, Relaxed) >= CONGESTED_BYTES {
            self.relief.notify_waiters();
        }
    }

    pub fn is_congested(&self) -> bool {
        self.unread.load(Relaxed) >= CONGESTED_BYTES
    }

    pub fn is_overrun(&self) -> bool {
        self.unread.load(Relaxed) >= OVERRUN_BYTES
    }

    /// Waits while the agent is congested and `concerned` holds.
    pub async fn relief(&self, concerned: impl Fn() -> bool) {
        while self.is_congested() && concerned() {
            // Receipts are dropped on this thread, so none can slip in between the test and the wait.
            self.relief.notified().await;
        }
    }

    fn charge(self: &Arc<Self>, bytes: usize, upload: Option<OwnedSemaphorePermit>) -> Charge {
        self.inbound.fetch_add(bytes, Relaxed);
        Charge { account: self.clone(), bytes, _upload: upload }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.inbound.fetch_sub(self.bytes, Relaxed);
    }
}
