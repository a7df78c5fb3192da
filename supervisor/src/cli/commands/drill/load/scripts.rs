//! Runs scripts. Each leaves a line in a file, prints what is known beforehand, and exits with a code
//! of its own.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::proc;

use super::{Caller, Worker};
use crate::cli::commands::drill::tally::Effects;

/// After so many, the file is checked and begun anew.
const RUNS: usize = 32;
/// Enough for several items.
const NUMBERS: u64 = 20_000;

#[derive(Default)]
pub struct Scripts {
    path: String,
    last_run: u64,
    runs: BTreeMap<String, Effects>,
    /// What each script prints.
    output: String,
}

impl Scripts {
    pub fn new(number: usize) -> Self {
        let output = (1..=NUMBERS).map(|number| format!("{number}\n")).collect();
        Self { path: format!("scripts-{number}"), output, ..Self::default() }
    }

    async fn run(&mut self, caller: &Caller) {
        self.last_run += 1;
        let (path, run, half) = (&self.path, self.last_run, NUMBERS / 2);
        let (redirect, code) = (if self.runs.is_empty() { ">" } else { ">>" }, (run % 100) as i32);
        // The pause gives a fault the time to fall in the midst of the output.
        let script = format!(
            "echo {run} {redirect} {path}; seq {half}; sleep 0.05; seq {} {NUMBERS}; exit {code}",
            half + 1
        );
        let args = proc::Run { code: script, language: Some("sh".into()), ..Default::default() };
        let answer = caller.stream(args).await;
        self.runs.entry(run.to_string()).or_default().add(answer.is_some());

        let Some((items, ran)) = answer else { return };
        let live: String = items.iter().map(|item| &*item.text).collect();
        if live.len() > self.output.len() {
            caller
                .tally
                .run_twice(1, format_args!("some output of run {run} in {path} came again"));
        } else if live != self.output || ran.stdout != self.output || ran.exit_code != Some(code) {
            let (bytes, code) = (live.len(), ran.exit_code);
            caller
                .tally
                .lost(1, format_args!("run {run} in {path} gave {bytes} bytes and {code:?}"));
        }
    }
}

impl Worker for Scripts {
    async fn step(&mut self, caller: &Caller) {
        if self.runs.len() >= RUNS { self.check(caller).await } else { self.run(caller).await }
    }

    async fn check(&mut self, caller: &Caller) {
        if !self.runs.is_empty() {
            caller.check_lines(&self.path, &mut self.runs).await;
        }
    }
}
