//! What is kept of one output of a command: its start, and its latest part.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::keeper::{Ends, PIECE_BYTES};
use agentsd_runtime::wire::limits::{KIB, MIB, STREAM_WINDOW};

const KEPT: usize = 8 * MIB;
/// What the driver has asked past may not have reached the agent yet: it can be in the stream's
/// window, or in a socket. A command that waits for its reader leaves this much behind that point.
const BEHIND: usize = KEPT / 2;
const _: () = assert!(BEHIND > 2 * STREAM_WINDOW as usize * PIECE_BYTES);
/// Of each end, in a digest.
const END_BYTES: usize = 128 * KIB;
/// How long a command that is not lossless waits for a reader whose driver has gone.
const HANDOVER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Output {
    head: Vec<u8>,
    latest: VecDeque<u8>,
    /// How many bytes there have been.
    total: u64,
    /// The furthest that a reader has asked from.
    read: u64,
    pub is_lossless: bool,
    pub has_ended: bool,
    held_until: Option<Instant>,
}

/// Whether more may be taken from the command.
#[derive(Debug, PartialEq)]
pub enum Room {
    Now,
    /// Once a reader has caught up, or at this time.
    Later(Option<Instant>),
}

impl Output {
    pub fn room(&self, now: Instant) -> Room {
        let is_ahead = self.total.saturating_sub(self.read) >= (KEPT - BEHIND) as u64;
        match self.held_until {
            _ if is_ahead && self.is_lossless => Room::Later(None),
            Some(until) if is_ahead && now < until => Room::Later(Some(until)),
            _ => Room::Now,
        }
    }

    /// `bytes` are at most a piece.
    pub fn push(&mut self, bytes: &[u8]) {
        self.head.extend(&bytes[..bytes.len().min(END_BYTES - self.head.len())]);
        self.latest.drain(..(self.latest.len() + bytes.len()).saturating_sub(KEPT));
        if self.latest.len() + bytes.len() > self.latest.capacity() {
            // Doubling from an odd size would overshoot the bound.
            let capacity = (self.latest.len() + bytes.len()).next_power_of_two();
            self.latest.reserve_exact(capacity - self.latest.len());
        }
        self.latest.extend(bytes);
        self.total += bytes.len() as u64;
    }

    /// Notes that a reader has had all before `offset`. Says whether that is news.
    pub fn acknowledge(&mut self, offset: u64) -> bool {
        let before = (self.read, self.held_until.take());
        self.read = self.read.max(offset.min(self.total));
        before != (self.read, None)
    }

    /// The first bytes that are kept from `offset` on, and where they begin.
    pub fn piece(&self, offset: u64) -> Option<(u64, Vec<u8>)> {
        let first_latest = self.total - self.latest.len() as u64;
        let in_head = usize::try_from(offset).ok().and_then(|offset| self.head.get(offset..));
        if let Some(rest) = in_head.filter(|rest| !rest.is_empty() && offset < first_latest) {
            return Some((offset, rest[..rest.len().min(PIECE_BYTES)].to_vec()));
        }
        let offset = offset.max(first_latest);
        let skipped =
            usize::try_from(offset - first_latest).ok().filter(|&it| it < self.latest.len())?;
        Some((offset, self.copy(skipped, PIECE_BYTES)))
    }

    /// Its reader's driver has gone. That must not be why a byte is dropped.
    pub fn hold(&mut self, now: Instant) {
        self.held_until = Some(now + HANDOVER);
    }

    pub fn ends(&self) -> Ends {
        let after_head = self.total - self.head.len() as u64;
        let tail = usize::try_from(after_head).map_or(END_BYTES, |rest| rest.min(END_BYTES));
        Ends {
            head: self.head.clone().into(),
            left_out: after_head - tail as u64,
            tail: self.copy(self.latest.len() - tail, tail).into(),
        }
    }

    pub fn kept_bytes(&self) -> u64 {
        self.latest.len() as u64
    }

    pub fn is_all_read(&self) -> bool {
        self.has_ended && self.read >= self.total
    }

    fn copy(&self, skipped: usize, most: usize) -> Vec<u8> {
        let (front, back) = self.latest.as_slices();
        let back = &back[skipped.saturating_sub(front.len())..];
        let front = &front[skipped.min(front.len())..];
        let front = &front[..front.len().min(most)];
        [front, &back[..back.len().min(most - front.len())]].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pushes pieces of odd sizes until there is no room, or `total` bytes. Byte `n` is `n % 251`.
    fn fill(output: &mut Output, total: u64, now: Instant) {
        let pattern: Vec<u8> = (0..251).cycle().take(PIECE_BYTES + 251).collect();
        let mut sizes = fastrand::Rng::with_seed(1);
        while output.total < total && output.room(now) == Room::Now {
            let size = sizes.u64(1..=PIECE_BYTES as u64).min(total - output.total);
            let start = usize::try_from(output.total % 251).unwrap();
            output.push(&pattern[start..][..usize::try_from(size).unwrap()]);
        }
    }

    /// The stretches that can be read from `offset` on.
    fn stretches(output: &Output, mut offset: u64) -> Vec<(u64, u64)> {
        let mut stretches: Vec<(u64, u64)> = Vec::new();
        while let Some((start, data)) = output.piece(offset) {
            offset = start + data.len() as u64;
            assert_eq!(
                [data[0], data[data.len() - 1]].map(u64::from),
                [start % 251, (offset - 1) % 251]
            );
            match stretches.last_mut().filter(|last| last.1 == start) {
                Some(last) => last.1 = offset,
                None => stretches.push((start, offset)),
            }
        }
        stretches
    }

    #[test]
    fn keeps_the_start_and_the_latest_within_its_bound() {
        let (mut output, total) = (Output::default(), 3 * KEPT as u64);
        fill(&mut output, total, Instant::now());
        assert_eq!(stretches(&output, 0), [(0, END_BYTES as u64), (total - KEPT as u64, total)]);
        assert_eq!(stretches(&output, u64::MAX), []);
        assert_eq!(output.latest.capacity(), KEPT);
        assert_eq!(output.ends().left_out, total - 2 * END_BYTES as u64);
    }

    #[test]
    fn a_lossless_output_waits_and_keeps_what_may_be_on_its_way() {
        let mut output = Output { is_lossless: true, ..Output::default() };
        for _ in 0..4 {
            let read = output.total;
            output.acknowledge(read);
            fill(&mut output, u64::MAX, Instant::now());
            let from = read.saturating_sub((2 * STREAM_WINDOW as usize * PIECE_BYTES) as u64);
            assert_eq!(stretches(&output, from), [(from, output.total)]);
        }
    }

    #[test]
    fn a_read_past_the_end_acknowledges_nothing_that_is_yet_to_come() {
        let mut output = Output { is_lossless: true, ..Output::default() };
        output.acknowledge(u64::MAX);
        fill(&mut output, 2 * KEPT as u64, Instant::now());
        assert_eq!(stretches(&output, 0), [(0, output.total)]);
    }

    #[test]
    fn a_held_output_waits_for_its_reader_but_not_for_ever() {
        let (mut output, now) = (Output::default(), Instant::now());
        output.hold(now);
        fill(&mut output, u64::MAX, now);
        assert_eq!(stretches(&output, 0), [(0, output.total)]);
        assert_eq!(output.room(now + HANDOVER), Room::Now);
        output.acknowledge(0);
        assert_eq!(output.room(now), Room::Now);
    }
}
