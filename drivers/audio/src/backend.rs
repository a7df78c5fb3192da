//! What the driver needs of a sound server. Dropping a stream ends it at once.

use std::os::fd::OwnedFd;
use std::time::Duration;

use agentsd_runtime::{Any, Error, Result};

use crate::format::{Layout, Raw};

/// The longest wait for a stream to open. It is well short of the default `drain_timeout`.
pub const OPENING: Duration = Duration::from_secs(5);

/// Each method fails with `unavailable` where there is no server.
pub trait Server: Send + Sync + 'static {
    type Speaker: Speaker;
    type Microphone: Microphone;

    fn probe(&self) -> impl Future<Output = Result<()>> + Send;

    /// `agent` is for the person's mixer to show.
    fn speaker(
        &self,
        agent: &str,
        layout: Layout,
    ) -> impl Future<Output = Result<Self::Speaker>> + Send;

    fn microphone(
        &self,
        agent: &str,
        raw: Raw,
    ) -> impl Future<Output = Result<Self::Microphone>> + Send;
}

pub trait Speaker: Send {
    /// Waits until some frames are wanted, and says how many.
    fn room(&mut self) -> impl Future<Output = Result<usize>> + Send;

    /// Whole, interleaved frames, no more than there is room for.
    fn write(&mut self, samples: &[f32]) -> impl Future<Output = Result<()>> + Send;

    /// Waits until all has been played.
    fn finish(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// For while there is nothing to write. Returns only if the stream is lost, and may be dropped.
    fn idle(&mut self) -> impl Future<Output = Error> + Send;

    /// About how many of the written frames are still to be played.
    fn unplayed(&self) -> usize;
}

pub trait Microphone: Send + Sized + 'static {
    /// How much the server holds for a microphone that is not being read.
    const HELD_BYTES: usize;

    /// The next bytes, which need not be whole frames. Dropping the future loses none.
    fn next(&mut self) -> impl Future<Output = Result<Vec<u8>>> + Send;

    /// Adds to `rest` what has been heard until now, and not yet given.
    fn finish(self, rest: &mut Vec<u8>) -> impl Future<Output = Result<()>> + Send;

    /// Lets another process go on from the very next byte.
    fn hand_over(self) -> Result<Handover>;

    fn take_over(handover: Handover, raw: Raw) -> Result<Self>;
}

pub struct Handover {
    pub connection: OwnedFd,
    /// A few kilobytes at most.
    pub state: Any,
}
