//! Cuts a file into runs of whole lines, one read at a time.
//!
//! A NUL byte in the first read makes the file binary, with no lines. A later one ends the text.

use std::fs::{File, Metadata};
use std::io;

use agentsd_runtime::wire::limits::{KIB, MIB};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use memchr::{memchr, memrchr, memrchr_iter};

use super::source::Source;
use super::{Encoding, count_ends, cut, without_end};

/// A longer line is searched in pieces, and only a part of it is kept.
pub const LONGEST_HELD: usize = MIB;

/// Those pieces overlap by this much, so a match that is no longer is found wherever it lies.
const SEAM: usize = 16 * KIB;

pub enum Block<'a> {
    /// Any number, with their ends.
    Lines(&'a [u8]),
    Long {
        text: String,
        is_match: bool,
    },
}

pub struct Blocks {
    source: Source,
    /// How many lines from the end of a block come again at the start of the next.
    overlap: usize,
    buffer: Vec<u8>,
    /// The number of the line that `buffer` begins in.
    line: u64,
    /// How much of `buffer` was in the last block.
    handed: usize,
    long: Option<LongLine>,
    met_nul: bool,
    is_done: bool,
}

#[derive(Default)]
struct LongLine {
    /// Its bytes that have left the buffer.
    passed: u64,
    part: Vec<u8>,
    part_offset: u64,
    is_match: bool,
}

impl Blocks {
    pub fn new(
        file: File,
        metadata: &Metadata,
        encoding: Option<Encoding>,
        overlap: usize,
    ) -> Self {
        Self {
            source: Source::new(file, metadata, encoding),
            overlap,
            buffer: Vec::new(),
            line: 1,
            handed: 0,
            long: None,
            met_nul: false,
            is_done: false,
        }
    }

    /// The next block, after the number of its first line. `matcher` is tried on long lines only.
    pub fn next(&mut self, matcher: Option<&RegexMatcher>) -> io::Result<Option<(u64, Block<'_>)>> {
        if self.is_done {
            return Ok(None);
        }
        self.let_go();
        if !self.has_all() {
            self.fill()?;
        }
        if let Some(long) = self.long.take() {
            let number = self.line;
            return Ok(Some((number, self.go_along(long, matcher))));
        }
        self.is_done = self.has_all();
        self.handed = if self.is_done { self.buffer.len() } else { whole_lines(&self.buffer) };
        Ok(Some((self.line, Block::Lines(&self.buffer[..self.handed]))))
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub fn met_nul(&self) -> bool {
        self.met_nul
    }

    pub fn was_lossy(&self) -> bool {
        self.source.was_lossy
    }

    pub fn encoding(&self) -> Encoding {
        self.source.encoding
    }

    pub fn close(self) {
        self.source.file.close();
    }

    fn has_all(&self) -> bool {
        self.met_nul || self.source.is_done()
    }

    fn let_go(&mut self) {
        let handed = std::mem::take(&mut self.handed);
        let mut gone = handed;
        if self.long.is_none() && self.buffer.len() - handed > LONGEST_HELD {
            self.long = Some(LongLine::default());
        } else if self.overlap > 0 {
            let start = memrchr_iter(b'\n', &self.buffer[..handed]).nth(self.overlap);
            let start = start.map_or(0, |end| end + 1);
            gone = if handed - start > LONGEST_HELD { handed } else { start };
        }
        self.line += count_ends(&self.buffer[..gone]);
        self.buffer.drain(..gone);
    }

    fn fill(&mut self) -> io::Result<()> {
        let (known, is_first) = (self.buffer.len(), !self.source.has_begun);
        self.source.fill(&mut self.buffer)?;
        if let Some(nul) = memchr(0, &self.buffer[known..]) {
            let text = if is_first { 0 } else { whole_lines(&self.buffer[..known + nul]) };
            self.buffer.truncate(text);
            self.long.take_if(|_| text == 0);
            self.met_nul = true;
        }
        Ok(())
    }

    /// Takes the piece of a long line that is in the buffer.
    fn go_along(&mut self, mut long: LongLine, matcher: Option<&RegexMatcher>) -> Block<'static> {
        let end = memchr(b'\n', &self.buffer).map(|end| end + 1);
        let end = end.or(self.has_all().then_some(self.buffer.len()));
        let piece = end.map_or(&*self.buffer, |end| without_end(&self.buffer[..end]));

        // `^` and `$` must not take a seam for the line's start or end.
        let from = usize::from(long.passed > 0);
        let found = (matcher.filter(|_| !long.is_match))
            .and_then(|matcher| matcher.find_at(piece, from.min(piece.len())).ok()?)
            .filter(|it| end.is_some() || it.end() < piece.len() || it.len() >= SEAM);
        if found.is_some() || long.passed == 0 {
            let part = cut::around(piece, found.map_or(0, |found| found.start()));
            (long.part_offset, long.part) = (long.passed + part.start as u64, piece[part].into());
            long.is_match = found.is_some();
        }

        let Some(end) = end else {
            let passed = self.buffer.len().saturating_sub(SEAM);
            self.buffer.drain(..passed);
            self.long = Some(LongLine { passed: long.passed + passed as u64, ..long });
            return Block::Lines(&[]);
        };
        let text = cut::marked(&long.part, long.part_offset, long.passed + piece.len() as u64);
        self.buffer.drain(..end);
        self.line += 1;
        Block::Long { text, is_match: long.is_match }
    }
}

/// How much of `text` is lines that have ended.
fn whole_lines(text: &[u8]) -> usize {
    memrchr(b'\n', text).map_or(0, |end| end + 1)
}
