//! Writes one file whole, again and again. It must then hold exactly what was last acknowledged.

use agentsd_runtime::syscalls::fs;

use super::{Caller, Worker};
use crate::cli::commands::drill::tally::Effects;

pub struct Document {
    path: String,
    edition: usize,
    /// Whether the file must hold that edition.
    is_acknowledged: bool,
}

impl Document {
    pub fn new(number: usize) -> Self {
        Self { path: format!("document-{number}"), edition: 0, is_acknowledged: false }
    }

    /// Lengths differ, so that a remnant of an earlier edition shows.
    fn text(&self) -> Vec<u8> {
        format!("edition {}\n", self.edition).repeat(1 + self.edition * 97 % 500).into()
    }
}

impl Worker for Document {
    async fn step(&mut self, caller: &Caller) {
        self.edition += 1;
        let (path, data) = ((&self.path).into(), Some(self.text().into()));
        let write = fs::Write { path, data, ..Default::default() };
        self.is_acknowledged = caller.call(write).await.is_some();
        self.check(caller).await;
    }

    async fn check(&mut self, caller: &Caller) {
        let read = fs::Read { path: (&self.path).into(), ..Default::default() };
        let Some(file) = caller.read(read).await else { return };
        let is_stored = file.data.is_some_and(|data| *data == self.text());
        let write = Effects { sent: 1, acknowledged: self.is_acknowledged.into() };
        let what = format_args!("edition {} of {}", self.edition, self.path);
        caller.tally.compare(what, write, is_stored.into());
        // A loss counts once.
        self.is_acknowledged &= is_stored;
    }
}
