//! A call, as its handler sees it.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stream::{Fate, Items, Stream, Uploads};
use crate::syscalls::Syscall;
use crate::wire::Payload;
use crate::{Any, Error, Grant, Result};

/// Dropped once a call's answer is in the socket.
pub(super) type Receipt = Box<dyn Send + Sync>;

/// Who calls, and the stream that belongs to the call.
pub struct Call<S> {
    untyped: Untyped,
    receipt: Option<Receipt>,
    syscall: PhantomData<fn() -> S>,
}

pub(super) struct Untyped {
    pub agent: String,
    pub grant: Arc<Grant>,
    pub session: u64,
    pub key: String,
    pub attempt: u32,
    pub cursor: Option<Any>,
    pub has_deadline: bool,
    /// Only a long call has one.
    pub stream: Option<Stream>,
}

impl<S: Syscall> Call<S> {
    pub(super) fn new(untyped: Untyped) -> Self {
        Self { untyped, receipt: None, syscall: PhantomData }
    }

    pub(super) fn into_receipt(self) -> Option<Receipt> {
        self.receipt
    }

    pub fn agent(&self) -> &str {
        &self.untyped.agent
    }

    /// See [`Grant::owner`].
    pub fn owner(&self) -> &str {
        self.grant().owner(self.agent())
    }

    /// The same `Arc` for as long as the agent's grant stays the same, so it can key a cache.
    pub fn grant(&self) -> &Arc<Grant> {
        &self.untyped.grant
    }

    /// The caller's connection.
    pub fn session(&self) -> u64 {
        self.untyped.session
    }

    /// Unique to the call, and the same on each attempt. Commit it with the call's effect.
    pub fn key(&self) -> &str {
        &self.untyped.key
    }

    /// Whether an earlier process may have run this call already.
    pub fn is_repeat(&self) -> bool {
        self.untyped.attempt > 1
    }

    /// Whether the supervisor ends the call at a deadline. A long call has one only if its caller asks.
    pub fn has_deadline(&self) -> bool {
        self.untyped.has_deadline
    }

    /// On a repeat, the cursor of the last item that reached the supervisor.
    pub fn cursor<C: DeserializeOwned>(&self) -> Result<Option<C>> {
        let cursor = self.untyped.cursor.as_ref();
        cursor.map(|cursor| Payload::of(cursor).decode()).transpose().map_err(|error| {
            Error::interrupted(format!("{} cannot resume from {}", S::NAME, error.message))
        })
    }

    /// Keeps `guard` until the answer is in the socket, or the handler is dropped. From then on no
    /// short call is ever repeated, so its [`key`](Self::key) may be forgotten.
    pub fn keep_until_answered(&mut self, guard: impl Send + Sync + 'static) {
        self.receipt = Some(Box::new((self.receipt.take(), guard)));
    }

    /// Streams one item, once the caller has room for it. A repeat of the call gets `cursor`, and
    /// must go on from just after this item. With `()` for a cursor, the call is not repeated.
    pub async fn send(&mut self, item: S::Item, cursor: impl Serialize + Send) -> Result<()> {
        self.split()?.0.send(item, cursor).await
    }

    /// The next item that the caller uploads, or `None` after its `end`.
    pub async fn receive(&mut self) -> Result<Option<S::Upload>> {
        self.split()?.1.receive().await
    }

    /// The two directions of a long call, to use at the same time.
    pub fn split(&mut self) -> Result<(Items<'_, S>, Uploads<'_, S>)> {
        Ok(self.stream()?.split())
    }

    /// What a drain does to a long call.
    pub fn fate(&mut self) -> Result<Arc<Fate>> {
        Ok(self.stream()?.fate.clone())
    }

    fn stream(&mut self) -> Result<&mut Stream> {
        let stream = self.untyped.stream.as_mut();
        stream.ok_or_else(|| Error::internal(format!("{} streams, but is not `long`", S::NAME)))
    }
}
