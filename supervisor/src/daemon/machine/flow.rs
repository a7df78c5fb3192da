//! The items of one call, in both directions, and the credit for them.

use std::collections::VecDeque;

use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::{self, SMALL_ITEM_BYTES, STREAM_WINDOW};

use super::traits::Traits;

/// What a parked item costs beside its bytes.
const ITEM_OVERHEAD: usize = 128;

#[derive(Debug, Default)]
pub struct Flow {
    /// `None` when the caller set no window.
    caller_credit: Option<u64>,
    /// Whether the driver has promised small items, and has kept to that.
    is_wide: bool,
    driver_credit: u64,
    /// What is left of the credit that the call was sent with.
    first_credit: u64,
    /// Passed to the caller's session, and not yet out of the daemon.
    untaken: u64,
    /// Waiting for the caller, because the driver ran ahead of it.
    parked: VecDeque<Payload>,
    pub parked_bytes: usize,
    has_streamed: bool,
    pub cursor: Option<Payload>,

    /// `None` is the caller's `end`. The agent's budget bounds these.
    uploads: VecDeque<Option<Payload>>,
    /// `None` when the driver does not pace uploads.
    upload_credit: Option<u64>,
    /// Sent, and not yet given credit for. Keeping them keeps their charge on the agent's budget,
    /// which so bounds what the driver holds too.
    uncredited: VecDeque<Payload>,
    upload_ended: bool,
    has_uploaded: bool,
}

impl Flow {
    pub fn new(window: Option<u64>) -> Self {
        Self { caller_credit: window, ..Self::default() }
    }

    /// Whether another attempt could go on exactly where this one stops.
    pub fn can_resume(&self) -> bool {
        !self.has_uploaded && (!self.has_streamed || self.cursor.is_some())
    }

    /// Begins an attempt, and gives its window.
    pub fn begin(&mut self, traits: &Traits) -> u32 {
        self.is_wide = traits.small_items && (self.is_wide || !self.has_streamed);
        self.upload_credit = traits.paced_upload.then_some(STREAM_WINDOW.into());
        self.driver_credit = self.room().max(1);
        self.first_credit = self.driver_credit;
        u32::try_from(self.driver_credit).unwrap_or(STREAM_WINDOW)
    }

    /// Whether the driver has sent all that it could send unasked.
    pub fn has_spent_first_credit(&self) -> bool {
        self.first_credit == 0
    }

    pub fn on_item(&mut self, value: Payload, cursor: Option<Payload>) {
        self.has_streamed = true;
        self.is_wide &= value.size() <= SMALL_ITEM_BYTES;
        self.cursor = cursor.as_ref().map(Payload::detached);
        self.driver_credit = self.driver_credit.saturating_sub(1);
        self.first_credit = self.first_credit.saturating_sub(1);
        // The value shares its memory with the cursor that came in its frame.
        let value =
            if cursor.is_some_and(|c| c.size() > value.size()) { value.detached() } else { value };
        self.parked_bytes += value.size() + ITEM_OVERHEAD;
        self.parked.push_back(value);
    }

    pub fn on_caller_credit(&mut self, count: u64) {
        self.caller_credit = self.caller_credit.map(|credit| credit.saturating_add(count));
    }

    pub fn on_taken(&mut self) {
        self.untaken = self.untaken.saturating_sub(1);
    }

    /// The next item that the caller has room for.
    pub fn release(&mut self) -> Option<Payload> {
        if self.untaken >= self.window() || self.caller_credit == Some(0) {
            return None;
        }
        let value = self.parked.pop_front()?;
        self.parked_bytes -= value.size() + ITEM_OVERHEAD;
        self.untaken += 1;
        self.caller_credit = self.caller_credit.map(|credit| credit - 1);
        Some(value)
    }

    pub fn is_flushed(&self) -> bool {
        self.parked.is_empty()
    }

    /// Credit that is now worth a frame to the driver.
    pub fn top_up(&mut self) -> Option<u64> {
        let count = self.room().saturating_sub(self.driver_credit);
        let worthwhile = count >= self.window() / 2 || count > 0 && self.driver_credit == 0;
        worthwhile.then(|| self.driver_credit += count).map(|()| count)
    }

    fn window(&self) -> u64 {
        limits::window(self.is_wide).into()
    }

    fn room(&self) -> u64 {
        let room = self.window().saturating_sub(self.untaken);
        room.min(self.caller_credit.unwrap_or(u64::MAX)).saturating_sub(self.parked.len() as u64)
    }

    pub fn on_upload(&mut self, item: Option<Payload>) {
        if !self.upload_ended {
            self.upload_ended = item.is_none();
            self.uploads.push_back(item);
        }
    }

    pub fn awaits_upload(&self, is_expected: bool) -> bool {
        !self.upload_ended && (is_expected || self.has_uploaded || !self.uploads.is_empty())
    }

    pub fn on_upload_credit(&mut self, count: u64) {
        let taken = usize::try_from(count).unwrap_or(usize::MAX).min(self.uncredited.len());
        self.uncredited.drain(..taken);
        self.upload_credit = self.upload_credit.map(|credit| credit.saturating_add(count));
    }

    /// The next upload that the driver has room for.
    pub fn release_upload(&mut self) -> Option<Option<Payload>> {
        let item =
            self.uploads.pop_front_if(|item| item.is_none() || self.upload_credit != Some(0))?;
        self.upload_credit = self.upload_credit.map(|credit| credit.saturating_sub(1));
        self.uncredited.extend(item.clone().filter(|_| self.upload_credit.is_some()));
        self.has_uploaded = true;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::wire::limits::WIDE_WINDOW;

    use super::*;

    #[test]
    fn a_wide_window_lasts_only_while_the_items_are_small() {
        let (mut flow, mut traits) = (Flow::new(None), Traits::default());
        traits.small_items = true;
        let pass = |flow: &mut Flow, bytes, count| {
            (0..count).for_each(|_| flow.on_item(Payload::of(&"x".repeat(bytes)), None));
            std::iter::from_fn(|| flow.release()).count()
        };
        assert_eq!(flow.begin(&traits), WIDE_WINDOW);
        assert_eq!(pass(&mut flow, 100, 100), 100);
        assert_eq!(pass(&mut flow, SMALL_ITEM_BYTES, 100), 0);
        (0..100).for_each(|_| flow.on_taken());
        assert_eq!(pass(&mut flow, 0, 0), STREAM_WINDOW as usize);
        assert_eq!((flow.top_up(), flow.begin(&traits)), (None, 1));
    }
}
