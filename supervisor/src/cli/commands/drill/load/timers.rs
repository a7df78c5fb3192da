//! Sets timers that never fire, each with a label of its own, finds them listed, and cancels them.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::timer;

use super::{Caller, Worker};
use crate::cli::commands::drill::tally::Effects;

const BATCH: usize = 4;
const A_YEAR: f64 = 365.0 * 86_400.0;

#[derive(Default)]
pub struct Timers {
    prefix: String,
    last_label: u64,
    /// By label: those set since the last check.
    new: BTreeMap<String, Effects>,
    /// By id: those that the last check found.
    listed: BTreeMap<String, Fate>,
}

#[derive(PartialEq)]
enum Fate {
    Standing,
    Cancelled,
    Unknown,
}

impl Timers {
    pub fn new(number: usize) -> Self {
        Self { prefix: format!("timer-{number}-"), ..Self::default() }
    }
}

impl Worker for Timers {
    async fn step(&mut self, caller: &Caller) {
        for (id, fate) in self.listed.iter_mut().filter(|(_, fate)| **fate == Fate::Standing) {
            let answer = caller.call(timer::Cancel { id: id.clone() }).await;
            *fate = answer.map_or(Fate::Unknown, |_| Fate::Cancelled);
        }
        for _ in 0..BATCH {
            self.last_label += 1;
            let label = format!("{}{}", self.prefix, self.last_label);
            let (delay, callback) = (Some(A_YEAR), label.clone());
            let answer = caller.call(timer::Once { delay, callback, ..Default::default() });
            self.new.entry(label).or_default().add(answer.await.is_some());
        }
        self.check(caller).await;
    }

    async fn check(&mut self, caller: &Caller) {
        let Some(all) = caller.call(timer::List {}).await else { return };
        let ours = all.timers.into_iter().filter(|it| it.callback.starts_with(&self.prefix));
        let (mut before, mut new_labels) = (std::mem::take(&mut self.listed), Vec::new());
        for timer::Timer { id, callback, .. } in ours {
            match before.remove(&id) {
                None => new_labels.push(callback),
                Some(Fate::Cancelled) => {
                    caller.tally.lost(1, format_args!("{callback} outlived its cancel"));
                }
                Some(Fate::Standing | Fate::Unknown) => {}
            }
            self.listed.insert(id, Fate::Standing);
        }
        for (id, _) in before.iter().filter(|(_, fate)| **fate == Fate::Standing) {
            caller.tally.lost(1, format_args!("the timer {id} is gone, with no cancel"));
        }
        caller.tally.compare_marks("the timer", std::mem::take(&mut self.new), new_labels);
    }
}
