//! Locks on many keys at once, granted in the order asked.
//!
//! A claim joins the line of each of its keys in one step, so two claims stand in the same order in
//! every line and cannot deadlock. There are only as many as the calls that the supervisor admits.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    #[default]
    Shared,
    Alone,
}

/// The keys of a claim. They are kept as hashes: a collision would only make someone wait.
#[derive(Clone, Default, PartialEq)]
pub struct Needs(BTreeMap<u64, Mode>);

impl Needs {
    pub fn only(key: impl Hash) -> Self {
        let mut needs = Self::default();
        needs.hold(key);
        needs
    }

    /// Nobody else may have `key`.
    pub fn hold(&mut self, key: impl Hash) {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        self.add(hasher.finish(), Mode::Alone);
    }

    /// Nobody else may change `path`, anything beneath it, or a folder above it.
    pub fn change(&mut self, path: &Path) {
        let key = self.pass(path);
        self.add(key, Mode::Alone);
    }

    /// Nobody may change `path` or a folder above it. Returns the key of `path`.
    pub fn pass(&mut self, path: &Path) -> u64 {
        let mut hasher = DefaultHasher::new();
        for name in path {
            name.hash(&mut hasher);
            self.add(hasher.finish(), Mode::Shared);
        }
        hasher.finish()
    }

    fn add(&mut self, key: u64, mode: Mode) {
        let held = self.0.entry(key).or_default();
        *held = mode.max(*held);
    }
}

#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<Table>>);

/// A place in line. Dropping it gives the place up.
pub struct Ticket {
    claim: Claim,
    granted: oneshot::Receiver<()>,
}

/// Held until it is dropped.
pub struct Claim {
    claims: Claims,
    number: u64,
    needs: Needs,
}

#[derive(Default)]
struct Table {
    last_number: u64,
    lines: FxHashMap<u64, Line>,
    /// For each claim that waits, how many keys it lacks, and how to wake it.
    waiting: FxHashMap<u64, (usize, oneshot::Sender<()>)>,
}

#[derive(Default)]
struct Line {
    holders: usize,
    held_as: Mode,
    queue: BTreeMap<u64, Mode>,
}

impl Claims {
    pub fn enter(&self, needs: Needs) -> Ticket {
        let (grant, granted) = oneshot::channel();
        let mut table = self.table();
        table.last_number += 1;
        let number = table.last_number;
        if !needs.0.is_empty() {
            table.waiting.insert(number, (needs.0.len(), grant));
        }
        for (&key, &mode) in &needs.0 {
            table.lines.entry(key).or_default().queue.insert(number, mode);
            table.admit(key);
        }
        Ticket { claim: Claim { claims: self.clone(), number, needs }, granted }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock()
    }
}

impl Ticket {
    /// Shared, so that a job can go on holding it after its call is cancelled.
    pub async fn granted(self) -> Arc<Claim> {
        // The sender's being dropped is the signal.
        let _ = self.granted.await;
        Arc::new(self.claim)
    }
}

impl Claim {
    pub fn meets(&self, needs: &Needs) -> bool {
        needs.0.iter().all(|(key, mode)| self.needs.0.get(key) >= Some(mode))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut table = self.claims.table();
        table.waiting.remove(&self.number);
        for &key in self.needs.0.keys() {
            if let Some(line) = table.lines.get_mut(&key)
                && line.queue.remove(&self.number).is_none()
            {
                line.holders -= 1;
            }
            table.admit(key);
        }
    }
}

impl Table {
    /// Gives `key` to as many at the front of its line as can have it together.
    fn admit(&mut self, key: u64) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        while let Some(first) = line.queue.first_entry()
            && (line.holders == 0 || line.held_as.max(*first.get()) == Mode::Shared)
        {
            let (number, mode) = first.remove_entry();
            (line.holders, line.held_as) = (line.holders + 1, mode);
            if let Some((lacking, _)) = self.waiting.get_mut(&number) {
                *lacking -= 1;
                if *lacking == 0 {
                    self.waiting.remove(&number);
                }
            }
        }
        if line.holders == 0 {
            self.lines.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(claims: &Claims, path: &str) -> Ticket {
        let mut needs = Needs::default();
        needs.change(path.as_ref());
        claims.enter(needs)
    }

    fn is_granted(ticket: &mut Ticket) -> bool {
        ticket.granted.try_recv() == Err(oneshot::error::TryRecvError::Closed)
    }

    #[test]
    fn changes_wait_only_for_their_own_line_of_descent() {
        for (first, second, together) in [
            ("/a/b", "/a/b", false),
            ("/a/b", "/a", false),
            ("/a", "/a/b/c", false),
            ("/a/b", "/a/c", true),
            ("/a/b", "/a/bb", true),
        ] {
            let claims = Claims::default();
            let (_first, mut ticket) = (change(&claims, first), change(&claims, second));
            assert_eq!(is_granted(&mut ticket), together, "{first} then {second}");
        }
    }

    #[test]
    fn nobody_overtakes_and_nothing_is_left() {
        let claims = Claims::default();
        let [file, mut folder, mut sibling, mut same] =
            ["/a/b", "/a", "/a/c", "/a/b"].map(|path| change(&claims, path));
        assert!(!is_granted(&mut folder) && !is_granted(&mut sibling));
        drop(folder);
        assert!(is_granted(&mut sibling) && !is_granted(&mut same));
        drop(file);
        assert!(is_granted(&mut same));
        drop((sibling, same));
        let table = claims.table();
        assert!(table.lines.is_empty() && table.waiting.is_empty());
    }
}
