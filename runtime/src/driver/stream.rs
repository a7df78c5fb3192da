//! What a long call has beyond a short one: items in both directions, and a fate at a drain.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::call::Receipt;
use crate::syscalls::Syscall;
use crate::wire::limits::ITEM_BYTES;
use crate::wire::{Frame, Outbox, Payload};
use crate::{Error, Result};

pub(super) struct Stream {
    pub id: u64,
    pub outbox: Outbox<Receipt>,
    pub credit: Arc<Semaphore>,
    pub uploads: mpsc::Receiver<Payload>,
    pub fate: Arc<Fate>,
}

/// The items that a call sends.
pub struct Items<'a, S> {
    id: u64,
    outbox: &'a Outbox<Receipt>,
    credit: &'a Semaphore,
    syscall: PhantomData<fn() -> S>,
}

/// The caller's room for one item.
pub struct Room<'a, S> {
    items: &'a Items<'a, S>,
    credit: SemaphorePermit<'a>,
}

/// The items that a call's caller uploads.
pub struct Uploads<'a, S> {
    id: u64,
    outbox: &'a Outbox<Receipt>,
    uploads: &'a mut mpsc::Receiver<Payload>,
    syscall: PhantomData<fn() -> S>,
}

/// What a drain does to a long call that the table calls repeatable.
#[derive(Default)]
pub struct Fate {
    stays: AtomicBool,
    is_moving: AtomicBool,
}

impl Stream {
    pub fn split<S>(&mut self) -> (Items<'_, S>, Uploads<'_, S>) {
        let (id, outbox, syscall) = (self.id, &self.outbox, PhantomData);
        let items = Items { id, outbox, credit: &self.credit, syscall };
        (items, Uploads { id, outbox, uploads: &mut self.uploads, syscall })
    }
}

impl<S: Syscall> Items<'_, S> {
    /// See [`Call::send`](super::Call::send).
    pub async fn send(&self, item: S::Item, cursor: impl Serialize + Send) -> Result<()> {
        self.room().await?.send(item, cursor)
    }

    /// For a source that cannot be read twice, such as a socket: wait for room first, and then no
    /// drain can come between reading an item and sending it.
    pub async fn room(&self) -> Result<Room<'_, S>> {
        let credit = self.credit.acquire().await;
        let credit = credit.map_err(|_| Error::cancelled("the stream has ended"))?;
        Ok(Room { items: self, credit })
    }
}

impl<S: Syscall> Room<'_, S> {
    pub fn send(self, item: S::Item, cursor: impl Serialize) -> Result<()> {
        let (value, cursor) = (Payload::of(&item), Some(Payload::of(&cursor)));
        if value.size() > ITEM_BYTES {
            let (call, size) = (S::NAME, value.size());
            let message = format!("an item of {call} has {size} bytes; the limit is {ITEM_BYTES}");
            return Err(Error::too_large(message));
        }
        self.credit.forget();
        self.items.outbox.send(Frame::Item { id: self.items.id, value, cursor });
        Ok(())
    }
}

impl<S: Syscall> Uploads<'_, S> {
    /// See [`Call::receive`](super::Call::receive).
    pub async fn receive(&mut self) -> Result<Option<S::Upload>> {
        let Some(item) = self.uploads.recv().await else { return Ok(None) };
        self.outbox.send(Frame::More { id: self.id, count: 1 });
        let item = item.decode();
        item.map(Some)
            .map_err(|bad| Error::invalid(format!("{}: bad item: {}", S::NAME, bad.message)))
    }
}

impl Fate {
    /// Has a drain leave the call running, where its arguments make it unrepeatable in a way that
    /// the table cannot say. After a crash it is still sent again, and the handler must refuse it.
    pub fn stay(&self) {
        self.stays.store(true, Relaxed);
    }

    /// For a `Drop`: whether the call goes on in the next process, rather than having ended.
    pub fn is_moving(&self) -> bool {
        self.is_moving.load(Relaxed)
    }

    pub(super) fn try_move(&self) -> bool {
        self.is_moving.store(!self.stays.load(Relaxed), Relaxed);
        self.is_moving()
    }
}
