//! Appends numbered lines to a file.  An append is sent once, so it may end in `interrupted`.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::fs;

use super::{Caller, Worker};
use crate::cli::commands::drill::tally::Effects;

/// After so many, the file is checked and emptied.
const LINES: usize = 256;

#[derive(Default)]
pub struct Journal {
    path: String,
    last_line: u64,
    lines: BTreeMap<String, Effects>,
    /// The file holds lines that have been checked and forgotten.
    is_spent: bool,
}

impl Journal {
    pub fn new(number: usize) -> Self {
        Self { path: format!("journal-{number}"), ..Self::default() }
    }

    fn write(&self, text: String, append: Option<bool>) -> fs::Write {
        fs::Write { path: (&self.path).into(), data: Some(text.into()), append, parents: None }
    }
}

impl Worker for Journal {
    async fn step(&mut self, caller: &Caller) {
        if self.is_spent {
            self.is_spent = caller.call(self.write(String::new(), None)).await.is_none();
        } else if self.lines.len() >= LINES {
            self.check(caller).await;
        } else {
            self.last_line += 1;
            // 16 bytes, so that no line spans two pages: a SIGKILL may cut a write there.
            let line = format!("{:015}", self.last_line);
            let answer = caller.call_once(self.write(format!("{line}\n"), Some(true))).await;
            self.lines.entry(line).or_default().add(answer.is_some());
        }
    }

    async fn check(&mut self, caller: &Caller) {
        self.is_spent =
            self.is_spent || caller.check_lines(&self.path, &mut self.lines).await.is_some();
    }
}
