//! The sending half of an open call.

use std::marker::PhantomData;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::connection::{Connection, OUTGOING};
use crate::syscalls::Syscall;
use crate::wire::{Frame, Payload};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct RawUploader {
    pub connection: Arc<Connection>,
    pub id: u64,
    /// Closed once the call has ended.
    pub room: Arc<Semaphore>,
    /// Whether room comes back by the daemon's `more`, and not as soon as an item is written.
    pub needs_credit: bool,
}

/// Uploads to a call while its items are being read.
pub struct Uploader<S>(pub(super) RawUploader, pub(super) PhantomData<fn() -> S>);

impl RawUploader {
    /// Says whether the call was still open.
    pub async fn send(&self, value: Payload) -> Result<bool> {
        value.fits(OUTGOING)?;
        let Ok(room) = self.room.clone().acquire_owned().await else { return Ok(false) };
        let item = Frame::Item { id: self.id, value, cursor: None };
        if self.needs_credit {
            room.forget();
            self.connection.outbox.send(item);
        } else {
            self.connection.outbox.send_with(item, room);
        }
        Ok(true)
    }

    pub fn end(&self) {
        self.connection.outbox.send(Frame::End { id: self.id });
    }
}

impl<S: Syscall> Uploader<S> {
    /// Uploads one item, as fast as the daemon takes them. Fails once the call has ended.
    pub async fn send(&self, item: S::Upload) -> Result<()> {
        let is_open = self.0.send(Payload::of(&item)).await?;
        if is_open { Ok(()) } else { Err(Error::cancelled(format!("{} has ended", S::NAME))) }
    }

    /// Says that the upload is complete.
    pub fn end(&self) {
        self.0.end();
    }
}
