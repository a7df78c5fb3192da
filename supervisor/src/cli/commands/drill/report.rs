//! How the drill ends.

use serde::Serialize;

use super::faults::Dealt;
use super::storm::Footprints;
use super::story::line;
use super::tally::Counts;
use crate::cli::human::{count, size};
use crate::cli::style::{BAD, GOOD, WARNING, paint};

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub counts: Counts,
    pub faults: u64,
    pub faults_by_kind: Dealt,
    pub other_deaths: u64,
    /// Missing if the storm was cut short.
    pub daemon: Option<Footprints>,
    pub findings: Vec<String>,
    pub seed: u64,
    pub seconds: f64,
}

impl Report {
    pub fn has_passed(&self) -> bool {
        self.counts.lost == 0 && self.counts.run_twice == 0
    }

    pub fn render(&self) -> String {
        let Counts { calls, lost, run_twice, interrupted, checked } = self.counts;
        let [calls, faults, checked, interrupted] =
            [calls, self.faults, checked, interrupted].map(count);
        let mut notes = vec![
            format!("{checked} acknowledged effects were compared with what is stored."),
            format!(
                "{interrupted} appends, POSTs and texts ended in `interrupted`; each may be there once."
            ),
        ];
        notes.extend(self.daemon.as_ref().map(|Footprints { early, late }| {
            let (memory, descriptors) = (size(late.rss_bytes), late.descriptors);
            format!(
                "The daemon went from {} to {memory}, and from {} descriptors to {descriptors}.",
                size(early.rss_bytes),
                early.descriptors
            )
        }));
        if let deaths @ 1.. = self.other_deaths {
            let words = format!("Deaths that the drill did not cause: {deaths}.");
            notes.push(paint(WARNING, &words));
        }
        notes.extend(self.findings.iter().map(|finding| paint(BAD, finding)));

        let [lost, run_twice] = [(lost, "lost"), (run_twice, "run twice")].map(|(calls, how)| {
            paint(if calls == 0 { GOOD } else { BAD }, &format!("{} {how}", count(calls)))
        });
        let verdict = if self.has_passed() { "passed" } else { "FAILED" };
        let totals = format!("{calls} calls, {faults} faults, {lost}, {run_twice}");
        let notes: String = notes.iter().map(|note| line("", note) + "\n").collect();
        format!("{notes}\n{}", line(verdict, &totals))
    }
}
