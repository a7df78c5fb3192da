//! A segment: the postings of a stretch of documents, which never change, and who has died since.
//!
//! Behind the scope and the id, a row's key is `b` and what [`block`] says, or `d` and the number
//! of a *page*: a bitmap of the dead among [`PAGE_DOCS`] documents.

use agentsd_runtime::store::Outcome;
use agentsd_runtime::store::redb::{AccessGuard, Range, ReadableTable};
use hashbrown::HashMap;

use super::block::{self, Decoder, Posting, ROSTER, Run, Writer};
use super::manifest::Summary;
use super::{Bytes, Row, Rows, as_text, damaged, from};

pub const PAGE_DOCS: usize = 8192;

/// The page that `doc` is on, and its place there.
#[inline]
pub fn locate(doc: u64) -> (u64, usize) {
    (doc / PAGE_DOCS as u64, usize::try_from(doc % PAGE_DOCS as u64).unwrap_or_default())
}

/// What all keys of a segment start with.
pub fn prefix(scope: &[u8], id: u64) -> Vec<u8> {
    [scope, &id.to_be_bytes()].concat()
}

pub fn writer(scope: &[u8], id: u64) -> Writer {
    Writer::new([&*prefix(scope, id), b"b"].concat())
}

/// Burials change only this copy, until its [`pages`](Self::into_pages) are committed.
pub struct Segment<'a> {
    pub summary: Summary,
    rows: &'a Rows,
    scope: &'a [u8],
    /// Those that were needed, and by number where each is.
    pages: Vec<(u64, [u8; PAGE_DOCS / 8])>,
    places: HashMap<u64, usize>,
    last_used: usize,
}

impl<'a> Segment<'a> {
    pub fn open(rows: &'a Rows, scope: &'a [u8], summary: Summary) -> Self {
        Self { summary, rows, scope, pages: Vec::new(), places: HashMap::new(), last_used: 0 }
    }

    pub fn open_all(rows: &'a Rows, scope: &'a [u8], summaries: &[Summary]) -> Vec<Self> {
        summaries.iter().map(|&summary| Self::open(rows, scope, summary)).collect()
    }

    /// The runs from the one that would hold this posting on.
    pub fn runs_from(&self, term: &[u8], doc: u64) -> Outcome<Runs<'a>> {
        let prefix = [self.scope, &self.summary.id.to_be_bytes(), b"b"].concat();
        let rows = self.rows.range(from(&block::row_key(&prefix, term, doc)))?;
        let mut runs = Runs { rows, prefix, block: None, run: Run::default() };
        runs.next_block()?;
        if let Some(block) = runs.block.as_ref().map(AccessGuard::value) {
            // The block's last term is not ahead of `term`, so this ends inside it.
            while block[runs.run.term.clone()] < *term {
                runs.run = Run::at(block, runs.run.postings.end)?;
            }
        }
        Ok(runs)
    }

    pub fn postings(&self, term: &'a [u8]) -> Outcome<Postings<'a>> {
        let mut postings = Postings {
            runs: self.runs_from(term, 0)?,
            term,
            decoder: Decoder::default(),
            next: None,
        };
        postings.begin_run()?;
        Ok(postings)
    }

    /// How many live documents have `term`.
    pub fn holders(&mut self, term: &[u8]) -> Outcome<u64> {
        let (mut runs, mut holders) = (self.runs_from(term, 0)?, 0);
        while runs.term() == Some(term) {
            holders += runs.run.count as u64;
            let (postings, mut decoder) = (runs.postings(), Decoder::default());
            while self.summary.dead.documents > 0 && decoder.advance(postings, false)? {
                holders -= u64::from(self.is_dead(decoder.posting.doc)?);
            }
            runs.advance()?;
        }
        Ok(holders)
    }

    #[inline]
    pub fn is_dead(&mut self, doc: u64) -> Outcome<bool> {
        let (page, place) = locate(doc);
        Ok(self.summary.dead.documents > 0 && self.page(page)?[place / 8] >> (place % 8) & 1 == 1)
    }

    /// Marks `doc` as dead, if it is here.
    pub fn bury(&mut self, doc: u64) -> Outcome<()> {
        if let Some((length, _)) = Roster::default().find(self, doc)?
            && !self.is_dead(doc)?
        {
            let (page, place) = locate(doc);
            self.page(page)?[place / 8] |= 1 << (place % 8);
            self.summary.dead.add(length);
        }
        Ok(())
    }

    /// The pages that were used.
    pub fn into_pages(self) -> impl Iterator<Item = Row> {
        let (scope, id) = (self.scope, self.summary.id);
        self.pages.into_iter().map(move |(number, bits)| (page_key(scope, id, number), bits.into()))
    }

    #[inline]
    fn page(&mut self, number: u64) -> Outcome<&mut [u8; PAGE_DOCS / 8]> {
        if self.pages.get(self.last_used).is_none_or(|page| page.0 != number) {
            self.last_used = self.load_page(number)?;
        }
        Ok(&mut self.pages[self.last_used].1)
    }

    fn load_page(&mut self, number: u64) -> Outcome<usize> {
        if let Some(&place) = self.places.get(&number) {
            return Ok(place);
        }
        let bits = match self.rows.get(&*page_key(self.scope, self.summary.id, number))? {
            Some(row) => row.value().try_into().map_err(|_| damaged())?,
            None => [0; _],
        };
        self.places.insert(number, self.pages.len());
        self.pages.push((number, bits));
        Ok(self.pages.len() - 1)
    }
}

fn page_key(scope: &[u8], id: u64, number: u64) -> Vec<u8> {
    [scope, &id.to_be_bytes(), b"d", &number.to_be_bytes()].concat()
}

/// Buries `doc` in whichever of a scope's `segments` it belongs to.
pub fn bury(segments: &mut [Segment<'_>], doc: u64) -> Outcome<()> {
    let place = segments.partition_point(|segment| segment.summary.end <= doc);
    segments.get_mut(place).map_or(Ok(()), |segment| segment.bury(doc))
}

/// A place among the runs of a segment.
pub struct Runs<'a> {
    rows: Range<'a, Bytes, Bytes>,
    prefix: Vec<u8>,
    /// `None` behind the last run.
    block: Option<AccessGuard<'a, Bytes>>,
    run: Run,
}

impl Runs<'_> {
    pub fn term(&self) -> Option<&[u8]> {
        self.block.as_ref().map(|block| &block.value()[self.run.term.clone()])
    }

    pub fn postings(&self) -> &[u8] {
        self.block.as_ref().map_or(&[], |block| &block.value()[self.run.postings.clone()])
    }

    pub fn advance(&mut self) -> Outcome<()> {
        match self.block.as_ref().map(AccessGuard::value) {
            Some(block) if self.run.postings.end < block.len() => {
                self.run = Run::at(block, self.run.postings.end)?;
                Ok(())
            }
            _ => self.next_block(),
        }
    }

    fn next_block(&mut self) -> Outcome<()> {
        let row = self.rows.next().transpose()?;
        self.block = row.filter(|(key, _)| key.value().starts_with(&self.prefix)).map(|row| row.1);
        if let Some(block) = &self.block {
            self.run = Run::at(block.value(), 0)?;
        }
        Ok(())
    }
}

/// A place in the postings of one term, the dead among them.
pub struct Postings<'a> {
    runs: Runs<'a>,
    term: &'a [u8],
    decoder: Decoder,
    /// The document of the first posting that has not been visited.
    pub next: Option<u64>,
}

impl Postings<'_> {
    /// Visits the postings ahead of document `end`.
    #[inline]
    pub fn visit_until(&mut self, end: u64, mut visit: impl FnMut(Posting)) -> Outcome<()> {
        while self.next.is_some() {
            let postings = self.runs.postings();
            loop {
                if self.decoder.posting.doc >= end {
                    self.next = Some(self.decoder.posting.doc);
                    return Ok(());
                }
                visit(self.decoder.posting);
                if !self.decoder.advance(postings, false)? {
                    break;
                }
            }
            self.runs.advance()?;
            self.begin_run()?;
        }
        Ok(())
    }

    fn begin_run(&mut self) -> Outcome<()> {
        self.decoder = Decoder::default();
        let goes_on = self.runs.term() == Some(self.term)
            && self.decoder.advance(self.runs.postings(), false)?;
        self.next = goes_on.then_some(self.decoder.posting.doc);
        Ok(())
    }
}

/// Finds documents of one segment, in rising order.
#[derive(Default)]
pub struct Roster<'a> {
    runs: Option<Runs<'a>>,
    decoder: Decoder,
}

impl<'a> Roster<'a> {
    /// The document's length and key.
    pub fn find(&mut self, segment: &Segment<'a>, doc: u64) -> Outcome<Option<(u32, &str)>> {
        if !self.reach(doc)? {
            self.runs =
                Some(segment.runs_from(ROSTER, doc)?).filter(|runs| runs.term() == Some(ROSTER));
            self.decoder = Decoder::default();
            self.reach(doc)?;
        }
        let Some(runs) = self.runs.as_ref().filter(|_| self.decoder.posting.doc == doc) else {
            return Ok(None);
        };
        Ok(Some((self.decoder.posting.length, as_text(self.decoder.key(runs.postings()))?)))
    }

    /// Reads on in the present run, and says whether it goes as far as `doc`.
    fn reach(&mut self, doc: u64) -> Outcome<bool> {
        let postings = self.runs.as_ref().map_or(&[][..], Runs::postings);
        while self.decoder.posting.doc < doc {
            if !self.decoder.advance(postings, true)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
