//! SQLite's FTS5, through `fts5.py`. That times itself, so it pays for no start-up or pipe.

use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;

use crate::programs::{Dialogue, find};
use crate::rounds::ROUND;

pub const NAME: &str = "SQLite FTS5";

pub struct Fts5 {
    script: Dialogue,
    _folder: TempDir,
}

impl Fts5 {
    pub fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let mut python = Command::new(find("python3", "python3")?);
        python.args(["-c", include_str!("fts5.py")]).arg(folder.path().join("notes.db"));
        Ok(Self { script: Dialogue::start(&mut python)?, _folder: folder })
    }

    /// Keys and texts, in one transaction.
    pub fn add(&mut self, notes: &[(String, String)]) -> Result<()> {
        self.script.ask_for_figure(json!(["add", notes])).map(drop)
    }

    /// How many notes match.
    pub fn count(&mut self, query: &str) -> Result<f64> {
        self.script.ask_for_figure(json!(["count", query]))
    }

    /// One round, and the median seconds of a search.
    pub fn search(&mut self, limit: u64, queries: &[String]) -> Result<f64> {
        self.script.ask_for_figure(json!(["search", ROUND.as_secs_f64(), limit, queries]))
    }

    /// One round, and its notes a second. Each writer commits `batch` of them at a time.
    pub fn write(&mut self, writers: usize, batch: usize, texts: &[String]) -> Result<f64> {
        self.script.ask_for_figure(json!(["write", ROUND.as_secs_f64(), writers, batch, texts]))
    }
}
