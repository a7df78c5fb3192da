//! A call that has been sent and has not ended.

use std::marker::PhantomData;

use tokio::sync::mpsc;

use super::upload::{RawUploader, Uploader};
use crate::syscalls::Syscall;
use crate::wire::{Frame, Payload};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Reply {
    Item(Payload),
    Answer(Result<Payload>),
}

/// An open call whose items and result stay encoded. Dropping it cancels the call.
pub struct RawCall {
    uploader: RawUploader,
    replies: mpsc::UnboundedReceiver<Reply>,
    window: u64,
    /// Items taken since credit was last sent.
    taken: u64,
    answer: Option<Result<Payload>>,
}

impl RawCall {
    pub(super) fn new(
        uploader: RawUploader,
        replies: mpsc::UnboundedReceiver<Reply>,
        window: u64,
    ) -> Self {
        Self { uploader, replies, window, taken: 0, answer: None }
    }

    /// The next item, or the answer. After that, the answer again.
    pub async fn next(&mut self) -> Reply {
        if let Some(answer) = &self.answer {
            return Reply::Answer(answer.clone());
        }
        let lost = || Reply::Answer(Err(Error::interrupted("lost the daemon")));
        let reply = self.replies.recv().await.unwrap_or_else(lost);
        match &reply {
            Reply::Answer(answer) => self.answer = Some(answer.clone()),
            Reply::Item(_) => {
                self.taken += 1;
                if self.taken >= self.window.div_ceil(2) {
                    let count = std::mem::take(&mut self.taken);
                    self.uploader
                        .connection
                        .outbox
                        .send(Frame::More { id: self.uploader.id, count });
                }
            }
        }
        reply
    }

    /// Waits for the answer, passing over any items.
    pub async fn finish(mut self) -> Result<Payload> {
        loop {
            if let Reply::Answer(answer) = self.next().await {
                return answer;
            }
        }
    }

    /// Uploads one item, as fast as the daemon takes them. Fails once the call has failed.
    pub async fn send(&mut self, value: Payload) -> Result<()> {
        if self.uploader.send(value).await? {
            return Ok(());
        }
        loop {
            if let Reply::Answer(answer) = self.next().await {
                return answer.map(drop);
            }
        }
    }

    /// Says that the upload is complete.
    pub fn end(&self) {
        self.uploader.end();
    }

    /// Gives up. The call still ends in one answer.
    pub fn cancel(&self) {
        self.uploader.connection.outbox.send(Frame::Cancel { id: self.uploader.id });
    }
}

impl Drop for RawCall {
    fn drop(&mut self) {
        if !self.replies.is_closed() {
            self.cancel();
        }
    }
}

/// An open call of the syscall table. Dropping it cancels the call.
pub struct OpenCall<S> {
    raw: RawCall,
    syscall: PhantomData<fn() -> S>,
}

impl<S: Syscall> OpenCall<S> {
    pub(super) fn new(raw: RawCall) -> Self {
        Self { raw, syscall: PhantomData }
    }

    /// The next item, or `None` once the call has succeeded.
    pub async fn next(&mut self) -> Result<Option<S::Item>> {
        match self.raw.next().await {
            Reply::Item(item) => item.decode().map(Some),
            Reply::Answer(answer) => answer.map(|_| None),
        }
    }

    /// Waits for the result, passing over any items.
    pub async fn finish(self) -> Result<S::Output> {
        self.raw.finish().await?.decode()
    }

    /// See [`RawCall::send`].
    pub async fn send(&mut self, item: S::Upload) -> Result<()> {
        self.raw.send(Payload::of(&item)).await
    }

    pub fn uploader(&self) -> Uploader<S> {
        Uploader(self.raw.uploader.clone(), PhantomData)
    }

    /// See [`RawCall::end`].
    pub fn end(&self) {
        self.raw.end();
    }

    /// See [`RawCall::cancel`].
    pub fn cancel(&self) {
        self.raw.cancel();
    }
}
