//! What the driver needs of a desktop. Every method may block.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentsd_runtime::{Error, Result};
use image::RgbImage;

use crate::gesture::Gesture;
use crate::keys::Keystrokes;
use crate::region::{Rectangle, Region};

pub trait Desktop: Send {
    fn capture(&mut self, region: Region) -> Result<(Rectangle, RgbImage)>;

    fn point(&mut self, gesture: &Gesture, caller: &Caller) -> Result<()>;

    /// However it ends, the keyboard is left as it was, but for the keys that the caller holds.
    fn strike(&mut self, keystrokes: &Keystrokes, caller: &Caller) -> Result<()>;

    /// Lets go of the keys and buttons that the session holds. With `None`, of every session's.
    fn let_go(&mut self, session: Option<u64>) -> Result<()>;

    /// Leaves what is held to the driver's next process.
    fn hand_over(&mut self) -> Result<()>;
}

#[derive(Clone)]
pub struct Caller {
    pub session: u64,
    has_left: Arc<AtomicBool>,
}

/// The caller waits for as long as this lasts.
pub struct Waiting(Arc<AtomicBool>);

impl Caller {
    pub fn new(session: u64) -> (Self, Waiting) {
        let has_left = Arc::<AtomicBool>::default();
        (Self { session, has_left: has_left.clone() }, Waiting(has_left))
    }

    pub fn still_waits(&self) -> Result<()> {
        match self.has_left.load(Ordering::Relaxed) {
            true => Err(Error::cancelled("the caller gave up")),
            false => Ok(()),
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
