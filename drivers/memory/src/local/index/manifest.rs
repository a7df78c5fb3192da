//! What a scope's index consists of, and when its segments are merged.

use std::ops::Range;

use agentsd_runtime::store::redb::{ReadableTable, WriteTransaction};
use agentsd_runtime::store::{self, Outcome};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Bytes, CHORES, MANIFESTS};

/// A segment is merged once the younger ones reach this percentage of its size. While writes pour
/// in, a posting is rewritten once for each fourfold growth of its scope.
const GROWTH_WHEN_BUSY: u64 = 300;
/// With time to spare, merging goes further, since every segment costs each search a lookup.
const GROWTH_WHEN_IDLE: u64 = 25;
/// A smaller segment counts as this large: it costs a search as much, and a merge next to nothing.
const SMALLEST_BYTES: u64 = 16 * 1024;
/// A segment is rewritten once one part in so many is dead.
const DEAD_SHARE: u64 = 3;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The number of the journal's first entry.
    pub flushed_to: u64,
    pub last_id: u64,
    /// In the order of their documents.
    pub segments: Vec<Summary>,
    pub merge: Option<Merge>,
    /// The ids of segments whose rows are yet to be removed.
    pub discarded: Vec<u64>,
    /// The keys behind this one may be from format 1, and unknown to the index.
    pub backfill_after: Option<String>,
}

/// Every search decodes these, so they are stored without their fields' names.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "[u64; 7]", into = "[u64; 7]")]
pub struct Summary {
    pub id: u64,
    /// Its documents' numbers are below this, and those of later segments are not.
    pub end: u64,
    pub bytes: u64,
    /// The dead too.
    pub all: Tally,
    pub dead: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub documents: u64,
    pub length: u64,
}

/// A merge under way. Searches read its inputs until it is done.
#[derive(Serialize, Deserialize)]
pub struct Merge {
    /// Places in [`Manifest::segments`], which meanwhile only grows.
    pub inputs: Range<usize>,
    pub output: Summary,
    /// It goes on from this term and document.
    pub term: ByteBuf,
    pub doc: u64,
}

impl Manifest {
    pub fn load(manifests: &impl ReadableTable<Bytes, Bytes>, scope: &[u8]) -> Outcome<Self> {
        Ok(store::get(manifests, scope)?.unwrap_or(Self {
            flushed_to: 1,
            last_id: 0,
            segments: Vec::new(),
            merge: None,
            discarded: Vec::new(),
            backfill_after: None,
        }))
    }

    pub fn save(&self, transaction: &WriteTransaction, scope: &[u8]) -> Outcome<()> {
        let mut chores = transaction.open_table(CHORES)?;
        if self.has_chores() || self.backfill_after.is_some() {
            chores.insert(scope, &[][..])?;
        } else {
            chores.remove(scope)?;
        }
        store::put(&mut transaction.open_table(MANIFESTS)?, scope, self)
    }

    pub fn has_chores(&self) -> bool {
        self.merge.is_some() || !self.discarded.is_empty()
    }

    pub fn new_segment(&mut self, end: u64) -> Summary {
        self.last_id += 1;
        Summary { id: self.last_id, end, ..Summary::default() }
    }

    /// Begins a merge, if one is due and none is under way.
    pub fn consider_merging(&mut self, is_idle: bool) {
        let growth = if is_idle { GROWTH_WHEN_IDLE } else { GROWTH_WHEN_BUSY };
        if self.merge.is_none()
            && let Some(inputs) = due_for_merging(&self.segments, growth)
        {
            let output = self.new_segment(self.segments[inputs.end - 1].end);
            self.merge = Some(Merge { inputs, output, term: ByteBuf::new(), doc: 0 });
        }
    }
}

fn due_for_merging(segments: &[Summary], growth: u64) -> Option<Range<usize>> {
    let size = |segment: &Summary| segment.bytes.max(SMALLEST_BYTES);
    let mut younger: u64 = segments.iter().map(size).sum();
    segments.iter().enumerate().find_map(|(place, segment)| {
        younger -= size(segment);
        if 100 * younger >= growth * size(segment) {
            return Some(place..segments.len());
        }
        (DEAD_SHARE * segment.dead.weight() >= segment.all.weight()).then_some(place..place + 1)
    })
}

impl Tally {
    pub fn add(&mut self, length: u32) {
        self.documents += 1;
        self.length += u64::from(length);
    }

    fn weight(&self) -> u64 {
        self.documents + self.length
    }
}

impl From<[u64; 7]> for Summary {
    fn from([id, end, bytes, documents, length, dead, dead_length]: [u64; 7]) -> Self {
        let dead = Tally { documents: dead, length: dead_length };
        Self { id, end, bytes, all: Tally { documents, length }, dead }
    }
}

impl From<Summary> for [u64; 7] {
    fn from(Summary { id, end, bytes, all, dead }: Summary) -> Self {
        [id, end, bytes, all.documents, all.length, dead.documents, dead.length]
    }
}
