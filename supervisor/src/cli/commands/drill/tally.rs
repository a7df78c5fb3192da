//! The drill's counts, and the one rule by which stored data adds to them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

/// The first few say what is wrong; a broken driver makes thousands.
const FINDINGS: usize = 5;

#[derive(Default)]
pub struct Tally {
    counts: RefCell<Counts>,
    findings: RefCell<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub calls: u64,
    pub lost: u64,
    pub run_twice: u64,
    /// Calls that are sent once, and were open at their driver's death.
    pub interrupted: u64,
    /// Acknowledged effects that were looked for in the stored data.
    pub checked: u64,
}

/// Calls that leave the same mark. Each must have left it once if it was acknowledged, and at most
/// once otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    pub sent: u64,
    pub acknowledged: u64,
}

impl Effects {
    pub fn add(&mut self, is_acknowledged: bool) {
        self.sent += 1;
        self.acknowledged += u64::from(is_acknowledged);
    }
}

impl Tally {
    pub fn counts(&self) -> Counts {
        *self.counts.borrow()
    }

    pub fn findings(&self) -> Vec<String> {
        self.findings.borrow().clone()
    }

    pub fn called(&self) {
        self.counts.borrow_mut().calls += 1;
    }

    pub fn interrupted(&self) {
        self.counts.borrow_mut().interrupted += 1;
    }

    pub fn lost(&self, calls: u64, finding: impl Display) {
        self.counts.borrow_mut().lost += calls;
        self.note("lost", finding);
    }

    pub fn run_twice(&self, calls: u64, finding: impl Display) {
        self.counts.borrow_mut().run_twice += calls;
        self.note("run twice", finding);
    }

    /// `stored` is how often the mark of `effects` was found.
    pub fn compare(&self, what: impl Display, effects: Effects, stored: u64) {
        let Effects { sent, acknowledged } = effects;
        self.counts.borrow_mut().checked += acknowledged;
        let finding =
            format_args!("{what}: {sent} sent, {acknowledged} acknowledged, {stored} stored");
        if stored < acknowledged {
            self.lost(acknowledged - stored, finding);
        } else if stored > sent {
            self.run_twice(stored - sent, finding);
        }
    }

    /// The same, for calls that each leave a mark of their own.
    pub fn compare_marks(
        &self,
        what: impl Display,
        expected: BTreeMap<String, Effects>,
        stored: impl IntoIterator<Item = String>,
    ) {
        let expected = expected.into_iter().map(|(mark, effects)| (mark, (effects, 0)));
        let mut marks: BTreeMap<_, _> = expected.collect();
        for mark in stored {
            marks.entry(mark).or_default().1 += 1;
        }
        for (mark, (effects, stored)) in marks {
            self.compare(format_args!("{what} {mark:?}"), effects, stored);
        }
    }

    fn note(&self, kind: &str, finding: impl Display) {
        let mut findings = self.findings.borrow_mut();
        if findings.len() < FINDINGS {
            findings.push(format!("{kind}: {finding}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acknowledged_mark_is_there_once_and_any_other_at_most_once() {
        for (stored, lost, run_twice) in [
            ("ok", 0, 0),
            ("ok interrupted", 0, 0),
            ("interrupted", 1, 0),
            ("ok ok ok", 0, 2),
            ("interrupted interrupted", 1, 1),
            ("ok older", 0, 1),
        ] {
            let expected = [("ok", 1), ("interrupted", 0)]
                .map(|(mark, acknowledged)| (mark.to_owned(), Effects { sent: 1, acknowledged }));
            let tally = Tally::default();
            tally.compare_marks("line", expected.into(), stored.split(' ').map(str::to_owned));
            let counts = tally.counts();
            assert_eq!((counts.lost, counts.run_twice), (lost, run_twice), "{stored}");
        }
    }
}
