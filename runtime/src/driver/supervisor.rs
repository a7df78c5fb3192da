//! The calls that a driver itself makes, to its supervisor.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::call::Receipt;
use crate::syscalls::{Empty, control};
use crate::wire::{Frame, Outbox, Parcel, Payload};
use crate::{Any, Error, Result};

type Answer = Result<(Payload, Vec<OwnedFd>)>;

/// Answers come through the harness's loop, so none comes before the driver has started.
#[derive(Clone)]
pub struct Supervisor {
    outbox: Outbox<Receipt>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    made: u64,
    open: FxHashMap<u64, oneshot::Sender<Answer>>,
}

impl Supervisor {
    pub(super) fn new(outbox: Outbox<Receipt>) -> Self {
        Self { outbox, calls: Arc::default() }
    }

    /// Leaves a value and descriptors for the driver's next process, in place of any under `name`.
    pub fn keep(
        &self,
        name: &str,
        value: Any,
        descriptors: Vec<Arc<OwnedFd>>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let args = control::Keep { name: name.to_owned(), value, fds: Some(descriptors.len()) };
        let kept = self.call::<Empty>(control::KEEP, Payload::of(&args), descriptors);
        async { kept.await.map(drop) }
    }

    /// Takes effect before any frame that the driver sends later.
    pub fn forget(&self, name: &str) {
        let args = control::Forget { name: name.to_owned() };
        drop(self.call::<Empty>(control::FORGET, Payload::of(&args), Vec::new()));
    }

    /// Says that what the driver drives has gone, which is no crash. This process is drained, the
    /// driver is `absent` for `reason`, and the next call tries a fresh process.
    pub fn absent(&self, reason: impl Into<String>) {
        let args = control::Absent { reason: reason.into() };
        drop(self.call::<Empty>(control::ABSENT, Payload::of(&args), Vec::new()));
    }

    /// Sends the call at once. The future gives its result, and the descriptors that rode on that.
    pub fn call<T: DeserializeOwned>(
        &self,
        name: &str,
        args: Payload,
        descriptors: Vec<Arc<OwnedFd>>,
    ) -> impl Future<Output = Result<(T, Vec<OwnedFd>)>> + use<T> {
        let (sender, answer) = oneshot::channel();
        let mut calls = self.calls.lock();
        // A driver numbers its own calls odd.
        let id = 2 * calls.made + 1;
        calls.made += 1;
        calls.open.insert(id, sender);
        let frame = Frame::call(id, name, args);
        self.outbox.post(Parcel { frame, receipt: None, descriptors });
        async {
            let answer = answer.await.map_err(|_| Error::interrupted("lost the supervisor"))?;
            let (result, descriptors) = answer?;
            Ok((result.decode()?, descriptors))
        }
    }

    /// `claim` gives so many of the descriptors that have come.
    pub(super) fn on_answer(
        &self,
        id: u64,
        result: Result<Payload>,
        claim: impl FnOnce(usize) -> Option<Vec<OwnedFd>>,
    ) {
        let answer = result.and_then(|result| {
            let lost = || Error::busy("the driver is at its limit of open files");
            let descriptors = claim(control::descriptors_of(&result)).ok_or_else(lost)?;
            Ok((result, descriptors))
        });
        if let Some(caller) = self.calls.lock().open.remove(&id) {
            let _ = caller.send(answer);
        }
    }
}
