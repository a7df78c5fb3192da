//! Searches a batch of files. It can stop after any read, and go on in another job.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::Result;
use agentsd_runtime::wire::limits::KIB;
use grep_matcher::{LineTerminator, Matcher};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch};
use rustix::fs::OFlags;

use super::Query;
use crate::background::SLICE;
use crate::lines::{self, Block, Blocks};
use crate::tree::{Base, Scope};

/// A job ends once its findings take this much memory.
const ENOUGH: usize = 256 * KIB;

pub enum Target {
    /// Its lines up to number `sent` have been sent already.
    File { path: PathBuf, sent: u64 },
    /// A folder that could not be read, and why. It is counted in its turn.
    Skipped(String),
}

pub enum Finding {
    /// The lines that follow are in this file.
    File(PathBuf),
    Line {
        number: u64,
        text: String,
        role: Role,
    },
    Skipped(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Before,
    Match,
    After,
}

pub struct Batch {
    scope: Arc<Scope>,
    query: Arc<Query>,
    targets: VecDeque<Target>,
    open: Option<OpenFile>,
}

struct OpenFile {
    /// Whether its path has gone out as a finding.
    is_announced: bool,
    path: PathBuf,
    blocks: Blocks,
    /// The number of the last line found. Blocks overlap, so a line can come twice.
    sent: u64,
}

#[derive(Default)]
struct Findings {
    list: Vec<Finding>,
    bytes: usize,
}

/// Takes the lines that are found in one block.
struct Collector<'a> {
    query: &'a Query,
    findings: &'a mut Findings,
    path: &'a Path,
    is_announced: &'a mut bool,
    sent: &'a mut u64,
    first_line: u64,
}

impl Batch {
    pub fn new(scope: Arc<Scope>, query: Arc<Query>, targets: VecDeque<Target>) -> Self {
        Self { scope, query, targets, open: None }
    }

    pub fn is_done(&self) -> bool {
        self.open.is_none() && self.targets.is_empty()
    }

    pub fn search(&mut self) -> Result<Vec<Finding>> {
        let (began, mut findings) = (Instant::now(), Findings::default());
        let base = self.scope.base().map_err(|cause| self.scope.place.failed("search", cause))?;
        let mut searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .before_context(self.query.context)
            .after_context(self.query.context)
            .bom_sniffing(false)
            .build();
        while !self.is_done() && findings.bytes < ENOUGH && began.elapsed() < SLICE {
            let notice = match self.open.take() {
                Some(file) => self.go_on(file, &mut searcher, &mut findings)?,
                None => self.open_next(&base)?,
            };
            findings.list.extend(notice.map(Finding::Skipped));
        }
        Ok(findings.list)
    }

    /// This and the next return a notice if they had to skip something.
    fn open_next(&mut self, base: &Base) -> Result<Option<String>> {
        let (path, sent) = match self.targets.pop_front() {
            Some(Target::File { path, sent }) => (path, sent),
            Some(Target::Skipped(notice)) => return Ok(Some(notice)),
            None => return Ok(None),
        };
        let opened = base.open(&path, OFlags::NONBLOCK | OFlags::NOCTTY).map(File::from);
        match opened.and_then(|file| Ok((file.metadata()?, file))) {
            Ok((metadata, file)) if metadata.is_file() => {
                let blocks = Blocks::new(file, &metadata, None, self.query.context);
                self.open = Some(OpenFile { is_announced: false, path, blocks, sent });
                Ok(None)
            }
            Ok(_swapped) => Ok(None),
            Err(cause) => self.scope.excuse(&path, cause),
        }
    }

    fn go_on(
        &mut self,
        mut file: OpenFile,
        searcher: &mut Searcher,
        findings: &mut Findings,
    ) -> Result<Option<String>> {
        let searched = file.search_block(&self.query, searcher, findings);
        if searched.is_ok() && !file.blocks.is_done() {
            self.open = Some(file);
            return Ok(None);
        }
        file.blocks.close();
        searched.map_or_else(|cause| self.scope.excuse(&file.path, cause), |()| Ok(None))
    }
}

impl OpenFile {
    fn search_block(
        &mut self,
        query: &Query,
        searcher: &mut Searcher,
        findings: &mut Findings,
    ) -> io::Result<()> {
        let Self { is_announced, path, blocks, sent } = self;
        let Some((first_line, block)) = blocks.next(Some(&query.matcher))? else { return Ok(()) };
        let mut collector = Collector { query, findings, path, is_announced, sent, first_line };
        match block {
            Block::Lines(text) => searcher.search_slice(&query.matcher, text, collector)?,
            Block::Long { text, is_match: true } => collector.add(first_line, Role::Match, || text),
            Block::Long { .. } => {}
        }
        Ok(())
    }
}

impl Collector<'_> {
    fn add(&mut self, number: u64, role: Role, text: impl FnOnce() -> String) {
        if number <= *self.sent {
            return;
        }
        *self.sent = number;
        if !std::mem::replace(self.is_announced, true) {
            self.findings.list.push(Finding::File(self.path.into()));
        }
        let text = text();
        self.findings.bytes += size_of::<Finding>() + text.len();
        self.findings.list.push(Finding::Line { number, text, role });
    }

    fn add_from_block(&mut self, number: Option<u64>, role: Role, line: &[u8]) -> io::Result<bool> {
        let (line, matcher) = (lines::without_end(line), &self.query.matcher);
        let focus = || matcher.find(line).ok()?.map(|found| found.start());
        self.add(self.first_line + number.unwrap_or(1) - 1, role, || lines::shown(line, focus));
        Ok(true)
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.add_from_block(found.line_number(), Role::Match, found.bytes())
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        let role = if *near.kind() == SinkContextKind::After { Role::After } else { Role::Before };
        self.add_from_block(near.line_number(), role, near.bytes())
    }
}
