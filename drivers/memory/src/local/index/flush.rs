//! Turns the oldest entries of a journal into a segment.

use agentsd_runtime::store::Outcome;
use agentsd_runtime::store::redb::ReadTransaction;

use super::batch::Batch;
use super::journal::{self, Documents};
use super::manifest::Manifest;
use super::segment::{self, Segment};
use super::{Change, JOURNAL, MANIFESTS, Pace, SEGMENTS};

/// Keys that have expired are indexed all the same: the clock may step back, and a write may renew
/// a key without a new entry.
const BEFORE_ANY_EXPIRY: f64 = 0.0;

pub fn plan_flush(
    snapshot: &ReadTransaction,
    scope: &[u8],
    pace: &Pace,
) -> Outcome<Option<Change>> {
    let mut manifest = Manifest::load(&snapshot.open_table(MANIFESTS)?, scope)?;
    let (journal, rows) = (snapshot.open_table(JOURNAL)?, snapshot.open_table(SEGMENTS)?);
    let documents = Documents::open(snapshot, scope)?;
    let mut segments = Segment::open_all(&rows, scope, &manifest.segments);
    // What a merge has copied already must die in the copy too.
    let mut copy = Vec::from_iter(
        manifest.merge.iter().map(|merge| Segment::open(&rows, scope, merge.output)),
    );

    let (start, mut batch, mut bytes, mut has_more) =
        (manifest.flushed_to, Batch::default(), 0, false);
    for (taken, entry) in journal::entries(&journal, scope, start)?.enumerate() {
        if taken == pace.entries || bytes >= pace.text_bytes {
            has_more = true;
            break;
        }
        let entry = entry?;
        manifest.flushed_to = entry.number + 1;
        if let Some(dead) = entry.replaces {
            segment::bury(&mut segments, dead)?;
            segment::bury(&mut copy, dead)?;
        }
        if let Some(content) = documents.written_by(&entry, BEFORE_ANY_EXPIRY)? {
            bytes += entry.key.len() + content.size();
            batch.add(entry.number, entry.key, &content.text());
        }
    }
    if manifest.flushed_to == start {
        return Ok(None);
    }

    manifest.segments = segments.iter().map(|segment| segment.summary).collect();
    if let (Some(merge), [copy]) = (&mut manifest.merge, &*copy) {
        merge.output = copy.summary;
    }
    let mut new = manifest.new_segment(manifest.flushed_to);
    let (mut writer, mut rows) = (segment::writer(scope, new.id), Vec::new());
    new.all = batch.write(&mut writer);
    if new.all.documents > 0 {
        (rows, new.bytes) = writer.finish();
        manifest.segments.push(new);
    }
    rows.extend(segments.into_iter().chain(copy).flat_map(Segment::into_pages));
    Ok(Some(Change { scope: scope.to_vec(), manifest, rows, discarded: Vec::new(), has_more }))
}
