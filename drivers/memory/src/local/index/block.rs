//! Postings as bytes. Every number is a LEB128.
//!
//! A *block* is one row, and fills a page. It is a sequence of *runs*, in the order of their terms:
//! the term's length, the term, the number of postings, their size in bytes, then the postings. A
//! long list goes on in the next block. A block's key ends in its last term, a zero byte and its
//! last document, so the first key at or behind a posting's is that of its block.
//!
//! A *posting* is the distance from the run's previous document, a count, and the document's length.
//! The list of [`ROSTER`] has every document, with the key's size as its count and the key behind it.

use std::ops::Range;

use agentsd_runtime::store::Outcome;

use super::{Row, damaged};

/// No token is empty, and this sorts first.
pub const ROSTER: &[u8] = b"";

/// A page of redb, less its header and the numbers of one run and one posting.
const ROOM: usize = 4096 - 64;

#[derive(Clone, Copy, Default)]
pub struct Posting {
    pub doc: u64,
    pub count: u32,
    pub length: u32,
}

/// Places in a block.
#[derive(Clone, Default)]
pub struct Run {
    pub term: Range<usize>,
    pub count: usize,
    pub postings: Range<usize>,
}

impl Run {
    pub fn at(block: &[u8], mut at: usize) -> Outcome<Self> {
        let stretch = |at: &mut usize| {
            let size = take(block, at)?;
            let stretch = *at..at.checked_add(size).filter(|&end| end <= block.len())?;
            *at = stretch.end;
            Some(stretch)
        };
        let mut parse = || {
            let (term, count) = (stretch(&mut at)?, take(block, &mut at)?);
            Some(Self { term, count, postings: stretch(&mut at)? })
        };
        parse().ok_or_else(damaged)
    }
}

/// A place in the postings of a run.
#[derive(Default)]
pub struct Decoder {
    at: usize,
    /// The one that was read last.
    pub posting: Posting,
}

impl Decoder {
    /// Reads the next posting, and says whether there was one.
    #[inline]
    pub fn advance(&mut self, postings: &[u8], is_roster: bool) -> Outcome<bool> {
        if self.at == postings.len() {
            return Ok(false);
        }
        let mut parse = || {
            let doc = self.posting.doc.checked_add(take(postings, &mut self.at)?)?;
            let (count, length) = (take(postings, &mut self.at)?, take(postings, &mut self.at)?);
            self.posting = Posting { doc, count, length };
            self.at += if is_roster { count as usize } else { 0 };
            (self.at <= postings.len()).then_some(true)
        };
        parse().ok_or_else(damaged)
    }

    /// In the roster, the key of the posting that was read last.
    pub fn key<'a>(&self, postings: &'a [u8]) -> &'a [u8] {
        &postings[self.at - self.posting.count as usize..self.at]
    }
}

pub fn row_key(prefix: &[u8], term: &[u8], doc: u64) -> Vec<u8> {
    [prefix, term, &[0], &doc.to_be_bytes()].concat()
}

/// Makes blocks from postings that come in the order of their terms, then of their documents.
#[derive(Default)]
pub struct Writer {
    prefix: Vec<u8>,
    rows: Vec<Row>,
    block: Vec<u8>,
    /// Where the block's last term is.
    last_term: Range<usize>,
    last_doc: u64,
    term: Vec<u8>,
    run: Vec<u8>,
    count: u64,
}

impl Writer {
    pub fn new(prefix: Vec<u8>) -> Self {
        Self { prefix, ..Self::default() }
    }

    pub fn begin(&mut self, term: &[u8]) {
        if term != self.term {
            self.close_run();
            term.clone_into(&mut self.term);
        }
    }

    /// `key` is empty outside the roster.
    #[inline]
    pub fn push(&mut self, posting: Posting, key: &[u8]) {
        let row_size = self.prefix.len() + 2 * self.term.len() + self.block.len() + self.run.len();
        if row_size + key.len() > ROOM {
            self.close_block();
        }
        put(&mut self.run, posting.doc - if self.count == 0 { 0 } else { self.last_doc });
        put(&mut self.run, posting.count.into());
        put(&mut self.run, posting.length.into());
        self.run.extend_from_slice(key);
        (self.last_doc, self.count) = (posting.doc, self.count + 1);
    }

    /// The rows, and their size.
    pub fn finish(mut self) -> (Vec<Row>, u64) {
        self.close_block();
        let bytes = self.rows.iter().map(|(_, block)| block.len() as u64).sum();
        (self.rows, bytes)
    }

    fn close_run(&mut self) {
        if self.count == 0 {
            return;
        }
        put(&mut self.block, self.term.len() as u64);
        self.last_term = self.block.len()..self.block.len() + self.term.len();
        self.block.extend_from_slice(&self.term);
        put(&mut self.block, std::mem::take(&mut self.count));
        put(&mut self.block, self.run.len() as u64);
        self.block.append(&mut self.run);
    }

    fn close_block(&mut self) {
        self.close_run();
        if !self.block.is_empty() {
            let key = row_key(&self.prefix, &self.block[self.last_term.clone()], self.last_doc);
            self.rows.push((key, self.block.clone()));
            self.block.clear();
        }
    }
}

#[inline]
fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number.to_le_bytes()[0] | 0x80);
        number >>= 7;
    }
    out.push(number.to_le_bytes()[0]);
}

#[inline]
fn take<N: TryFrom<u64>>(bytes: &[u8], at: &mut usize) -> Option<N> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        number |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return number.try_into().ok();
        }
        shift += 7;
    }
}
