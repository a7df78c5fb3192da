//! The results of calls that may yet be repeated.

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::{ReadableTable, WriteTransaction};

use super::{Outcome, Table};
use crate::clock::now;

/// A call's key → when it ran, as a big-endian `f64`, then its encoded result.
pub(super) const RECEIPTS: Table = Table::new("receipts");

/// Nobody reports the answer to a call that was cancelled, or answered just before a crash. Its
/// receipt goes at this age, by which no caller is still waiting.
const KEPT_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

/// Also the wait before the first sweep, so that the repeats after a crash find their receipts
/// even if the clock has leapt.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SWEEP_LENGTH: usize = 4096;

pub(super) struct CallKey {
    pub text: String,
    pub is_repeat: bool,
}

/// The keys of calls that have been answered since the last commit.
#[derive(Clone, Default)]
pub struct Answered(Arc<Mutex<Vec<String>>>);

pub struct AnswerGuard {
    key: String,
    answered: Answered,
}

/// Removes the receipts that no repeat will ask for, as part of commits that happen anyway.
pub(super) struct Pruner {
    answered: Answered,
    last_sweep: Instant,
    swept_to: Vec<u8>,
}

pub(super) fn recall(transaction: &WriteTransaction, key: &str) -> Outcome<Option<Vec<u8>>> {
    let receipts = transaction.open_table(RECEIPTS)?;
    let receipt = receipts.get(key.as_bytes())?;
    Ok(receipt.and_then(|receipt| Some(split(receipt.value())?.1.to_vec())))
}

pub(super) fn record(transaction: &WriteTransaction, key: &str, result: &[u8]) -> Outcome<()> {
    let receipt = [&now().to_be_bytes(), result].concat();
    transaction.open_table(RECEIPTS)?.insert(key.as_bytes(), &*receipt)?;
    Ok(())
}

fn split(receipt: &[u8]) -> Option<(f64, &[u8])> {
    receipt.split_first_chunk().map(|(time, result)| (f64::from_be_bytes(*time), result))
}

impl Answered {
    /// Adds `key` when dropped.
    pub fn guard(&self, key: &str) -> AnswerGuard {
        AnswerGuard { key: key.to_owned(), answered: self.clone() }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Drop for AnswerGuard {
    fn drop(&mut self) {
        /// While commits fail nothing empties the list. What it misses is left to the sweep.
        const MOST_KEYS: usize = 65_536;

        let mut keys = self.answered.0.lock();
        if keys.len() < MOST_KEYS {
            keys.push(std::mem::take(&mut self.key));
        }
    }
}

impl Pruner {
    pub fn new(answered: Answered) -> Self {
        Self { answered, last_sweep: Instant::now(), swept_to: Vec::new() }
    }

    pub fn prune(&mut self, transaction: &WriteTransaction) -> Outcome<()> {
        let mut unwanted: Vec<_> = self.answered.take().into_iter().map(Vec::from).collect();
        if self.last_sweep.elapsed() >= SWEEP_INTERVAL {
            self.last_sweep = Instant::now();
            unwanted.extend(self.sweep(transaction, now() - KEPT_SECONDS)?);
        }
        let mut receipts = transaction.open_table(RECEIPTS)?;
        for key in unwanted {
            receipts.remove(&*key)?;
        }
        Ok(())
    }

    /// The keys of receipts from before `cutoff`, in the next stretch of the table.
    fn sweep(&mut self, transaction: &WriteTransaction, cutoff: f64) -> Outcome<Vec<Vec<u8>>> {
        let receipts = transaction.open_table(RECEIPTS)?;
        let start = std::mem::take(&mut self.swept_to);
        let mut old = Vec::new();
        for (seen, row) in receipts.range((Bound::Included(&*start), Bound::Unbounded))?.enumerate()
        {
            let (key, receipt) = row?;
            if seen == SWEEP_LENGTH {
                self.swept_to = key.value().to_vec();
                break;
            }
            if split(receipt.value()).is_none_or(|(time, _)| time < cutoff) {
                old.push(key.value().to_vec());
            }
        }
        Ok(old)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transaction() -> WriteTransaction {
        let backend = redb::backends::InMemoryBackend::new();
        redb::Builder::new().create_with_backend(backend).unwrap().begin_write().unwrap()
    }

    #[test]
    fn a_receipt_lasts_until_its_call_is_answered() {
        let (transaction, answered) = (transaction(), Answered::default());
        let mut pruner = Pruner::new(answered.clone());
        record(&transaction, "call", b"result").unwrap();

        let guard = answered.guard("call");
        pruner.prune(&transaction).unwrap();
        assert_eq!(recall(&transaction, "call").unwrap().unwrap(), b"result");
        drop(guard);
        pruner.prune(&transaction).unwrap();
        assert_eq!(recall(&transaction, "call").unwrap(), None);
    }

    #[test]
    fn sweeps_find_every_old_receipt_and_no_young_one() {
        let (transaction, mut pruner) = (transaction(), Pruner::new(Answered::default()));
        for call in 0..SWEEP_LENGTH + 5 {
            record(&transaction, &call.to_string(), b"").unwrap();
        }
        let mut sweep = |cutoff| pruner.sweep(&transaction, cutoff).unwrap().len();
        assert_eq!([sweep(f64::MAX), sweep(f64::MAX)], [SWEEP_LENGTH, 5]);
        assert_eq!(sweep(now() - KEPT_SECONDS), 0);
    }
}
