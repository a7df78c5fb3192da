//! What a process leaves for the next: who answered what, so that a repeated answer is known again.

use std::collections::VecDeque;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::{Any, Result};
use serde::{Deserialize, Serialize};

pub const NAME: &str = "answered";
const FORMAT: u32 = 1;

const REMEMBERED: usize = 64;

/// The latest questions that were answered, and the key of the `input.answer` that did it.
#[derive(Serialize, Deserialize)]
pub struct Answered {
    format: u32,
    latest: VecDeque<(String, String)>,
}

impl Default for Answered {
    fn default() -> Self {
        Self { format: FORMAT, latest: VecDeque::new() }
    }
}

impl Answered {
    pub fn read(kept: &Kept) -> Result<Self> {
        kept.read("the answers", FORMAT)
    }

    pub fn keep(&self, supervisor: &Supervisor) -> Result<()> {
        drop(supervisor.keep(NAME, Any::of(self)?, Vec::new()));
        Ok(())
    }

    pub fn add(&mut self, question: String, key: String) {
        if self.latest.len() >= REMEMBERED {
            self.latest.pop_front();
        }
        self.latest.push_back((question, key));
    }

    /// The key of the call that answered `question`.
    pub fn by(&self, question: &str) -> Option<&str> {
        self.latest.iter().rev().find(|(id, _)| id == question).map(|(_, key)| key.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_is_read_back_unless_it_is_newer() {
        let read_as = |format| {
            let mut answered = Answered { format, ..Answered::default() };
            answered.add("question".into(), "key".into());
            Answered::read(&Kept { value: Any::of(&answered)?, descriptors: Vec::new() })
        };
        assert_eq!(read_as(FORMAT).unwrap().by("question"), Some("key"));
        assert!(read_as(FORMAT + 1).err().unwrap().message.contains("newer"));
    }
}
