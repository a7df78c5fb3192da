//! A search of one snapshot, in two passes: count who has each term, then score them.
//!
//! The dead and the expired count for nothing in either, so a score depends only on what the scope
//! holds, and not on how far upkeep has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use agentsd_runtime::Error;
use agentsd_runtime::store::Outcome;
use agentsd_runtime::store::redb::{ReadTransaction, ReadableTable};
use agentsd_runtime::syscalls::memory::Hit;
use agentsd_runtime::wire::limits::KIB;

use super::journal::{self, Documents};
use super::manifest::Manifest;
use super::segment::{self, PAGE_DOCS, Roster, Segment};
use super::{JOURNAL, MANIFESTS, Rows, SEGMENTS, damaged};
use crate::backend::{Findings, Question};
use crate::local::tables::{EXPIRIES, split_expiry};
use crate::search::{Best, Query, Ranking, Statistics, snippet};

/// Past either of these, it is quicker to have the journal flushed than to read it, and that is
/// work which the next search need not do again.
const READ_ENTRIES: u64 = 128;
const READ_BYTES: usize = 128 * KIB;

pub struct Inquiry {
    pub scope: Vec<u8>,
    pub question: Question,
    pub abandoned: Arc<AtomicBool>,
}

pub enum Answer {
    Found(Findings),
    /// Ask again after some upkeep.
    Behind {
        journal_end: u64,
    },
    /// The same, and there is no answer without it.
    Backfilling,
}

/// Once the entries ahead of `awaited` are flushed, it reads the journal however long that is.
pub fn search(
    snapshot: &ReadTransaction,
    inquiry: &Inquiry,
    awaited: Option<u64>,
    now: f64,
) -> Outcome<Answer> {
    let (scope, query) = (&*inquiry.scope, Query::parse(&inquiry.question.text)?);
    let manifest = Manifest::load(&snapshot.open_table(MANIFESTS)?, scope)?;
    if manifest.backfill_after.is_some() {
        return Ok(Answer::Backfilling);
    }
    let (journal, rows) = (snapshot.open_table(JOURNAL)?, snapshot.open_table(SEGMENTS)?);
    let journal_end = journal::end(&journal, scope)?.unwrap_or(manifest.flushed_to);
    let entries = journal_end.saturating_sub(manifest.flushed_to);
    if awaited.map_or(entries > READ_ENTRIES, |awaited| manifest.flushed_to < awaited) {
        return Ok(Answer::Behind { journal_end });
    }

    let search = Search {
        inquiry,
        query: &query,
        journal,
        documents: Documents::open(snapshot, scope)?,
        now,
    };
    let mut segments = Segment::open_all(&rows, scope, &manifest.segments);
    let added = inquiry.question.added.clone();
    let mut statistics = added.unwrap_or_else(|| Statistics::of_nothing(&query));
    let mut recent = Vec::new();
    if entries > 0 {
        let most_bytes = if awaited.is_some() { usize::MAX } else { READ_BYTES };
        match search.count_journal(&mut segments, &mut statistics, most_bytes)? {
            Some(matches) => recent = matches,
            None => return Ok(Answer::Behind { journal_end }),
        }
    }
    search.bury_expired(&snapshot.open_table(EXPIRIES)?, &mut segments)?;
    for key in &inquiry.question.hidden {
        search.bury(key.as_bytes(), &mut segments)?;
    }
    let held = segments.iter_mut().map(|segment| search.count_segment(segment, &mut statistics));
    let held = held.collect::<Outcome<Vec<_>>>()?;

    let (ranking, mut best) =
        (Ranking::new(&query, &statistics), Best::new(inquiry.question.limit));
    search.score_journal(&recent, &ranking, &mut best)?;
    let mut scores = vec![0.0; PAGE_DOCS];
    for (segment, terms) in segments.iter_mut().zip(held) {
        search.score_segment(segment, &terms, &ranking, &mut scores, &mut best)?;
    }
    let hits = best.in_order().map(|(score, key)| {
        search.go_on()?;
        let snippet = snippet(&search.documents.content(&key)?.text(), &query, &ranking);
        Ok(Hit { key, score, snippet })
    });
    Ok(Answer::Found(Findings { hits: hits.collect::<Outcome<_>>()?, statistics }))
}

struct Search<'a> {
    inquiry: &'a Inquiry,
    query: &'a Query,
    journal: Rows,
    documents: Documents<'a>,
    now: f64,
}

impl<'a> Search<'a> {
    /// Buries what the journal replaces, and counts what it adds. Gives the numbers of the entries
    /// that match, unless there is too much to read.
    fn count_journal(
        &self,
        segments: &mut [Segment<'_>],
        statistics: &mut Statistics,
        most_bytes: usize,
    ) -> Outcome<Option<Vec<u64>>> {
        let (mut matches, mut bytes) = (Vec::new(), 0);
        for entry in journal::entries(&self.journal, &self.inquiry.scope, 0)? {
            self.go_on()?;
            let entry = entry?;
            entry.replaces.map(|dead| segment::bury(segments, dead)).transpose()?;
            if self.inquiry.question.hidden.contains(&entry.key) {
                continue;
            }
            let Some(content) = self.documents.written_by(&entry, self.now)? else { continue };
            bytes += content.size();
            if bytes > most_bytes {
                return Ok(None);
            }
            let (length, terms) = self.query.look_in(&entry.key, &content.text());
            statistics.add(length, &terms);
            if !terms.is_empty() && self.wants(&entry.key) {
                matches.push(entry.number);
            }
        }
        Ok(Some(matches))
    }

    /// Those of the last second, as a rule: the rest have been reclaimed.
    fn bury_expired(&self, expiries: &Rows, segments: &mut [Segment<'_>]) -> Outcome<()> {
        for row in expiries.iter()? {
            self.go_on()?;
            let (row_key, _) = row?;
            let (expires, address) = split_expiry(row_key.value())?;
            if self.now < expires {
                break;
            }
            if let Some(key) = address.strip_prefix(&*self.inquiry.scope) {
                self.bury(key, segments)?;
            }
        }
        Ok(())
    }

    fn bury(&self, key: &[u8], segments: &mut [Segment<'_>]) -> Outcome<()> {
        let doc = self.documents.head(key)?.and_then(|head| head.doc);
        doc.map_or(Ok(()), |doc| segment::bury(segments, doc))
    }

    /// Gives the terms that the segment has, with their places.
    fn count_segment(
        &self,
        segment: &mut Segment<'_>,
        statistics: &mut Statistics,
    ) -> Outcome<Vec<(usize, &'a str)>> {
        let summary = segment.summary;
        statistics.documents += summary.all.documents - summary.dead.documents;
        statistics.length += summary.all.length - summary.dead.length;
        let mut held = Vec::new();
        for (place, term) in self.query.terms().enumerate() {
            self.go_on()?;
            let holders = segment.holders(term.as_bytes())?;
            statistics.holders[place] += holders;
            held.extend((holders > 0).then_some((place, term)));
        }
        Ok(held)
    }

    /// Reads the matches again, since keeping their counts would take memory without a bound.
    fn score_journal(&self, matches: &[u64], ranking: &Ranking, best: &mut Best) -> Outcome<()> {
        for &number in matches {
            self.go_on()?;
            let entry = journal::entries(&self.journal, &self.inquiry.scope, number)?.next();
            let entry = entry.ok_or_else(damaged)??;
            let content = self.documents.written_by(&entry, self.now)?.ok_or_else(damaged)?;
            let (length, terms) = self.query.look_in(&entry.key, &content.text());
            best.offer(ranking.total(&terms, length), &entry.key);
        }
        Ok(())
    }

    /// One page of documents at a time, so that memory does not grow with the scope. `scores` is
    /// all zeros, before and after.
    fn score_segment(
        &self,
        segment: &mut Segment<'a>,
        terms: &[(usize, &'a str)],
        ranking: &Ranking,
        scores: &mut [f64],
        best: &mut Best,
    ) -> Outcome<()> {
        let lists =
            terms.iter().map(|&(place, term)| Ok((place, segment.postings(term.as_bytes())?)));
        let (mut lists, mut roster) = (lists.collect::<Outcome<Vec<_>>>()?, Roster::default());
        while let Some(first) = lists.iter().filter_map(|(_, list)| list.next).min() {
            self.go_on()?;
            let start = segment::locate(first).0 * PAGE_DOCS as u64;
            let mut scored = [0_u64; PAGE_DOCS / 64];
            for (place, list) in &mut lists {
                list.visit_until(start + PAGE_DOCS as u64, |posting| {
                    let (_, slot) = segment::locate(posting.doc);
                    scores[slot] += ranking.score(*place, posting.count, posting.length);
                    scored[slot / 64] |= 1 << (slot % 64);
                })?;
            }
            for (word, mut bits) in scored.into_iter().enumerate() {
                while bits != 0 {
                    let slot = word * 64 + bits.trailing_zeros() as usize;
                    bits &= bits - 1;
                    let (doc, score) = (start + slot as u64, std::mem::take(&mut scores[slot]));
                    if best.may_take(score) && !segment.is_dead(doc)? {
                        let (_, key) = roster.find(segment, doc)?.ok_or_else(damaged)?;
                        if self.wants(key) {
                            best.offer(score, key);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn wants(&self, key: &str) -> bool {
        key.starts_with(&self.inquiry.question.prefix)
    }

    fn go_on(&self) -> Outcome<()> {
        if self.inquiry.abandoned.load(Relaxed) {
            return Err(Error::cancelled("the caller gave up").into());
        }
        Ok(())
    }
}
