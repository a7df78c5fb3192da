//! The way from `send` and `close` to a connection.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use agentsd_runtime::text::quote;
use agentsd_runtime::{Error, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::{mpsc, oneshot};

use crate::accounts::Charge;

#[derive(Clone, Default)]
pub struct Handles(Arc<Mutex<HashMap<String, Handle>>>);

struct Handle {
    agent: String,
    /// Bounded by the charge that each parcel carries.
    parcels: mpsc::UnboundedSender<Parcel>,
}

/// A connection's end of its handle. Dropping this ends the handle.
pub(super) struct Inbox {
    handles: Handles,
    id: String,
    parcels: mpsc::UnboundedReceiver<Parcel>,
}

/// What is left to write of one `send`. It outlasts a cancel, which would otherwise leave a gap.
pub struct Parcel {
    pub data: Bytes,
    sender: Option<(oneshot::Sender<Result<()>>, Charge)>,
}

impl Handles {
    pub(super) fn open(&self, agent: &str, id: &str) -> Inbox {
        let (sender, parcels) = mpsc::unbounded_channel();
        self.0.lock().insert(id.to_owned(), Handle { agent: agent.to_owned(), parcels: sender });
        Inbox { handles: self.clone(), id: id.to_owned(), parcels }
    }

    /// Takes its place in the queue before its first wait, so sends keep their order.
    pub async fn send(&self, agent: &str, id: &str, data: Bytes, charge: Charge) -> Result<()> {
        let (sender, sent) = oneshot::channel();
        let _ = self.find(agent, id)?.send(Parcel { data, sender: Some((sender, charge)) });
        sent.await.unwrap_or_else(|_| {
            Err(Error::io("the connection closed before all was sent").with_errno(Errno::PIPE))
        })
    }

    pub fn close(&self, agent: &str, id: &str) -> Result<()> {
        self.find(agent, id)?;
        self.0.lock().remove(id);
        Ok(())
    }

    fn find(&self, agent: &str, id: &str) -> Result<mpsc::UnboundedSender<Parcel>> {
        let handles = self.0.lock();
        let handle = handles.get(id).filter(|handle| handle.agent == agent);
        handle.map(|handle| handle.parcels.clone()).ok_or_else(|| {
            Error::not_found(format!(
                "this agent has no connection {}; one lasts until it closes, or the call that \
                 announced it ends",
                quote(id)
            ))
        })
    }
}

impl Inbox {
    /// `None` after the agent's `close`.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Parcel>> {
        self.parcels.poll_recv(cx)
    }

    /// Says whether the agent had closed the connection.
    pub fn empty_into(mut self, unsent: &mut VecDeque<Parcel>) -> bool {
        unsent.extend(std::iter::from_fn(|| self.parcels.try_recv().ok()));
        self.parcels.is_closed()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.handles.0.lock().remove(&self.id);
    }
}

impl Parcel {
    /// One that an earlier process has answered.
    pub fn inherited(data: Bytes) -> Self {
        Self { data, sender: None }
    }

    pub fn answer(&mut self, result: Result<()>) {
        if let Some((sender, _charge)) = self.sender.take() {
            let _ = sender.send(result);
        }
    }
}
