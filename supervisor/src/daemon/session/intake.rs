//! Admission: each frame from an agent takes its share of a bound before it is read into memory.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use agentsd_runtime::Error;
use agentsd_runtime::wire::limits::{AGENT_BYTES, KIB, MIB};
use agentsd_runtime::wire::{Frame, FrameReader, ReadError};
use tokio::io::AsyncRead;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Message, Peer};
use crate::daemon::account::Charge;

/// Frames that no budget covers, such as `more`, that may be on their way at once.
const LOOSE_FRAMES: usize = 256;
/// Such a frame is a few bytes. One that is padded past this is charged like an upload.
const LOOSE_FRAME_BYTES: usize = KIB;
/// How soon it is noticed that an agent has gone, while its connection is not being read.
pub(super) const HANG_UP_CHECK: Duration = Duration::from_millis(100);

/// A plugin's answers and pings are not read meanwhile, so this is far below any `ping_timeout`.
const PLUGIN_UPLOAD_WAIT: Duration = Duration::from_millis(500);

pub struct Intake {
    pub peer: Arc<Peer>,
    loose: Arc<Semaphore>,
    /// The plugin's upload that found no room, whose further items are passed over.
    aborted: Option<u64>,
}

impl Intake {
    pub fn new(peer: Arc<Peer>) -> Self {
        Self { peer, loose: Arc::new(Semaphore::new(LOOSE_FRAMES)), aborted: None }
    }

    /// Passes the next frame to the session. Waits while the agent does not read its answers.
    pub async fn take<R: AsyncRead + Unpin>(
        &self,
        frames: &mut FrameReader<R>,
        has_hung_up: impl Fn(&R) -> bool,
    ) -> Result<(), ReadError> {
        let Peer { account, unread, .. } = &*self.peer;
        let length = frames.length().await?;
        account.relief(|| unread.load(Relaxed) > 0).await;

        let (kind, id) = frames.heading().await?;
        let charge = match kind {
            "call" => {
                let Some(charge) = account.charge_call(length) else {
                    self.refuse(id).await;
                    return frames.discard().await;
                };
                Some(charge)
            }
            _ if kind == "item" || length > LOOSE_FRAME_BYTES => {
                // The room may be held by this agent's own upload, which only its going would end.
                let mut room = pin!(account.charge_upload(length));
                loop {
                    match tokio::time::timeout(HANG_UP_CHECK, &mut room).await {
                        Ok(charge) => break Some(charge),
                        Err(_) if has_hung_up(frames.source()) => return Err(ReadError::CutOff),
                        Err(_) => {}
                    }
                }
            }
            _ => None,
        };
        self.pass(frames.next().await?, charge).await;
        Ok(())
    }

    /// Passes on a frame from a plugin, whose socket also carries its answers as a driver. It has
    /// had to be read already.
    pub async fn take_read(&mut self, frame: Frame) {
        let Peer { account, unread, .. } = &*self.peer;
        account.relief(|| unread.load(Relaxed) > 0).await;
        self.aborted.take_if(|aborted| matches!(frame, Frame::Call { id, .. } if id == *aborted));
        match frame {
            Frame::Call { id, .. } => match account.charge_call(frame.weight()) {
                None => self.refuse(id).await,
                charge => self.pass(frame, charge).await,
            },
            Frame::Item { id, .. } | Frame::End { id } if self.aborted == Some(id) => {}
            Frame::Item { id, .. } => {
                match tokio::time::timeout(
                    PLUGIN_UPLOAD_WAIT,
                    account.charge_upload(frame.weight()),
                )
                .await
                {
                    Ok(charge) => self.pass(frame, Some(charge)).await,
                    Err(_) => {
                        let message = format!("`{}` has no room for more uploads", account.name);
                        self.peer.send(Message::Abort { id, error: Error::busy(message) });
                        self.aborted = Some(id);
                    }
                }
            }
            _ => self.pass(frame, None).await,
        }
    }

    /// The agent has closed its sending half.
    pub fn finish(&self) {
        self.peer.send(Message::Finish);
    }

    async fn pass(&self, frame: Frame, charge: Option<Charge>) {
        self.peer.send(match (frame, charge) {
            (Frame::Call { id, name, args, extra }, Some(charge)) => {
                Message::Call { id, name, args, options: extra, charge }
            }
            (Frame::Item { id, value, .. }, charge) => {
                Message::Frame(Frame::Item { id, value: value.holding(charge), cursor: None }, None)
            }
            // Nothing was asked of the agent, so this is for an id that has ended.
            (Frame::Answer { .. }, _) => return,
            (frame, _) => Message::Frame(frame, self.permit().await),
        });
    }

    async fn refuse(&self, id: u64) {
        let (agent, limit) = (&self.peer.account.name, AGENT_BYTES / MIB);
        let error = Error::busy(format!(
            "`{agent}` is at its limit of {limit} MiB of open calls; wait for an answer, and send \
             this one again"
        ));
        self.peer.send(Message::Refuse { id, error, permit: self.permit().await });
    }

    async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        self.loose.clone().acquire_owned().await.ok()
    }
}
