//! Joins neighbouring segments, and removes the rows of those that were joined.
//!
//! Documents keep their numbers, so a term's new list is its old ones end to end. The roster goes
//! first: whoever is left out of it was dead by then, and so is left out of every list.

use agentsd_runtime::store::Outcome;
use agentsd_runtime::store::redb::{ReadTransaction, ReadableTable};

use super::block::{Decoder, ROSTER};
use super::manifest::{Manifest, Merge};
use super::segment::{self, Runs, Segment};
use super::{Change, MANIFESTS, Pace, Row, Rows, SEGMENTS, damaged};
use crate::local::tables::end_of;

pub fn plan_chore(
    snapshot: &ReadTransaction,
    scope: &[u8],
    pace: &Pace,
) -> Outcome<Option<Change>> {
    let mut manifest = Manifest::load(&snapshot.open_table(MANIFESTS)?, scope)?;
    if !manifest.has_chores() {
        return Ok(None);
    }
    let table = snapshot.open_table(SEGMENTS)?;
    let mut rows = Vec::new();
    if let Some(mut merge) = manifest.merge.take() {
        let inputs = manifest.segments.get(merge.inputs.clone()).ok_or_else(damaged)?;
        let is_done;
        (rows, is_done) =
            copy_some(&mut merge, Segment::open_all(&table, scope, inputs), scope, pace)?;
        if is_done {
            let output = Some(merge.output).filter(|output| output.all.documents > 0);
            manifest
                .discarded
                .extend(manifest.segments.splice(merge.inputs, output).map(|input| input.id));
        } else {
            manifest.merge = Some(merge);
        }
    }
    let discarded = discard_some(&mut manifest.discarded, &table, scope, pace)?;
    Ok(Some(Change { scope: scope.to_vec(), manifest, rows, discarded, has_more: false }))
}

/// Gives the output's next rows, and whether they are its last.
fn copy_some(
    merge: &mut Merge,
    mut inputs: Vec<Segment<'_>>,
    scope: &[u8],
    pace: &Pace,
) -> Outcome<(Vec<Row>, bool)> {
    let places = inputs.iter().map(|input| input.runs_from(&merge.term, merge.doc));
    let mut places = places.collect::<Outcome<Vec<Runs<'_>>>>()?;
    let (mut writer, mut bytes_read) = (segment::writer(scope, merge.output.id), 0);
    let is_done = loop {
        let terms =
            places.iter().enumerate().filter_map(|(input, runs)| Some((runs.term()?, input)));
        let Some((term, input)) = terms.min() else { break true };
        if bytes_read >= pace.merged_bytes {
            break false;
        }
        if *term != **merge.term {
            term.clone_into(&mut merge.term);
            merge.doc = 0;
        }
        writer.begin(term);
        let (postings, is_roster) = (places[input].postings(), term == ROSTER);
        let mut decoder = Decoder::default();
        while decoder.advance(postings, is_roster)? {
            let posting = decoder.posting;
            if posting.doc < merge.doc || inputs[input].is_dead(posting.doc)? {
                continue;
            }
            writer.push(posting, if is_roster { decoder.key(postings) } else { &[] });
            if is_roster {
                merge.output.all.add(posting.length);
            }
        }
        // A run that an earlier step copied is no progress.
        if decoder.posting.doc >= merge.doc {
            merge.doc = decoder.posting.doc + 1;
            bytes_read += term.len() + postings.len();
        }
        places[input].advance()?;
    };
    let (rows, bytes) = writer.finish();
    merge.output.bytes += bytes;
    Ok((rows, is_done))
}

/// The next stretches of rows to remove. Takes a segment off the list with its last.
fn discard_some(
    ids: &mut Vec<u64>,
    table: &Rows,
    scope: &[u8],
    pace: &Pace,
) -> Outcome<Vec<[Vec<u8>; 2]>> {
    let (mut stretches, mut room) = (Vec::new(), pace.discarded_rows);
    while let Some(&id) = ids.last().filter(|_| room > 0) {
        let (first, mut last) = (segment::prefix(scope, id), None);
        for row in table.range(&*first..&*end_of(&first))?.take(room) {
            (last, room) = (Some(row?.0), room - 1);
        }
        stretches.extend(last.map(|last| [first, last.value().to_vec()]));
        if room > 0 {
            ids.pop();
        }
    }
    Ok(stretches)
}
