//! A call to the daemon, which may last through several tool calls.

use std::sync::Arc;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, RawCall, Reply};
use agentsd_runtime::wire::{Options, Payload};
use rmpv::Value;
use serde::de::DeserializeOwned;

use super::tools::Tool;
use super::turn::Turn;

/// Dropping this cancels the call. While nobody reads it, its stream waits.
pub struct Job {
    pub tool: Arc<Tool>,
    /// A map, as it was sent.
    pub args: Value,
    call: RawCall,
    put_back: Option<Reply>,
    /// Whether anything has come of it, so that it no longer waits for an approval.
    pub has_begun: bool,
    /// A command's, once it has told it.
    pub pid: Option<u64>,
    /// How much of a command's output and error output has been shown.
    pub shown: [u64; 2],
}

impl Job {
    pub async fn open(
        client: &Client,
        tool: Arc<Tool>,
        args: Value,
        tag: Option<u64>,
    ) -> Result<Self> {
        let (payload, spec) = (Payload::of(&args), &tool.spec);
        // A model has no items to upload, and the driver must not wait for any.
        let awaits_upload = spec.expects_upload(&payload);
        let call =
            client.open_raw(&spec.name, payload, Options { tag, ..Options::default() }).await?;
        if awaits_upload {
            call.end();
        }
        Ok(Self { tool, args, call, put_back: None, has_begun: false, pid: None, shown: [0; 2] })
    }

    pub async fn next(&mut self) -> Reply {
        let reply = match self.put_back.take() {
            Some(reply) => reply,
            None => self.call.next().await,
        };
        self.has_begun = true;
        reply
    }

    /// Waits until [`next`](Self::next) would not.
    pub async fn stirs(&mut self) {
        self.put_back = Some(self.next().await);
    }

    /// The result, past any items. `None` if the turn is over first.
    pub async fn result<T: DeserializeOwned>(&mut self, turn: &mut Turn<'_>) -> Result<Option<T>> {
        while let Some(reply) = turn.wait(self.next()).await {
            if let Reply::Answer(answer) = reply {
                return answer?.decode().map(Some);
            }
        }
        Ok(None)
    }

    /// Cancels the call, and waits until it has ended.
    pub async fn cancel(self) {
        self.call.cancel();
        let _ = self.call.finish().await;
    }
}
