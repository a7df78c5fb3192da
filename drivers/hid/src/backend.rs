//! What the driver needs of a desktop. Every method may block.

use std::collections::BTreeSet;

use agentsd_runtime::Result;
use image::RgbImage;

use crate::caller::Caller;
use crate::gesture::Gesture;
use crate::keys::Keystrokes;
use crate::region::{Rectangle, Region};

pub trait Desktop: Send {
    /// Comes first. Undoes what the driver's last process left, but for what these sessions hold.
    fn take_over(&mut self, holders: &BTreeSet<u64>) -> Result<()>;

    fn capture(&mut self, region: Region) -> Result<(Rectangle, RgbImage)>;

    fn point(&mut self, gesture: &Gesture, caller: &Caller) -> Result<()>;

    /// However it ends, the keyboard is left as it was, but for the keys that the caller holds.
    fn strike(&mut self, keystrokes: &Keystrokes, caller: &Caller) -> Result<()>;

    /// Lets go of the keys and buttons that the session holds. With `None`, of every session's.
    fn let_go(&mut self, session: Option<u64>) -> Result<()>;
}
