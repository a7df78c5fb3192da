//! A candidate's writes and deletes.

use agentsd_runtime::syscalls::memory::{CANDIDATE_BYTES, CANDIDATE_KEYS, Deleted, Written};
use agentsd_runtime::{Error, Result};

use super::Candidate;
use super::record::{self, Staged, Tally, name_for};
use crate::backend::{Backend, Change, Decision, Edit, Place, Put, Sight};
use crate::change::Writing;
use crate::version::History;

// The places of each change.
const TARGET: usize = 0;
const RECORD: usize = 1;
const TALLY: usize = 2;

impl<B: Backend> Candidate<'_, B> {
    pub fn write(&self, target: Place, writing: Writing) -> Change<Written> {
        let (key, bytes) = (target.key.clone(), writing.value.len());
        let decide = move |sight: &Sight| {
            let before = Before::of(sight)?;
            let Put { value, version, expires } = writing.over(&key, before.history, sight.now)?;
            let value = Some(value.to_vec().into());
            let edits =
                before.replace_with(Staged { base: before.base, version, value, expires })?;
            Ok(Decision { edits, result: Written { version } })
        };
        Change { places: self.places_for(target), bytes, decide: Box::new(decide) }
    }

    pub fn delete(&self, target: Place) -> Change<Deleted> {
        let decide = |sight: &Sight| {
            let before = Before::of(sight)?;
            let History::Live { version } = before.history else {
                return Ok(Decision { edits: Vec::new(), result: Deleted { existed: false } });
            };
            let staged = Staged { base: before.base, version, value: None, expires: None };
            Ok(Decision { edits: before.replace_with(staged)?, result: Deleted { existed: true } })
        };
        Change { places: self.places_for(target), bytes: 0, decide: Box::new(decide) }
    }

    fn places_for(&self, target: Place) -> Vec<Place> {
        let record = self.place(name_for(&target.scope, &target.key));
        vec![target, record, self.tally()]
    }
}

/// One key ahead of a change.
struct Before {
    base: History,
    /// As the candidate sees it.
    history: History,
    /// Of the other keys.
    others: Tally,
}

impl Before {
    fn of(Sight { now, seen }: &Sight) -> Result<Self> {
        let all: Tally = record::decode(&seen[TALLY])?.unwrap_or_default();
        let Some(staged) = record::decode::<Staged>(&seen[RECORD])? else {
            let history = seen[TARGET].history;
            return Ok(Self { base: history, history, others: all });
        };
        let (keys, bytes) = (all.keys.saturating_sub(1), all.bytes.saturating_sub(staged.bytes()));
        Ok(Self { base: staged.base, history: staged.history(*now), others: Tally { keys, bytes } })
    }

    fn replace_with(&self, staged: Staged) -> Result<Vec<(usize, Edit)>> {
        let tally = Tally { keys: self.others.keys + 1, bytes: self.others.bytes + staged.bytes() };
        if tally.keys > CANDIDATE_KEYS || tally.bytes > CANDIDATE_BYTES {
            return Err(Error::too_large(format!(
                "changes to memory wait for the operator here, and at most {CANDIDATE_KEYS} keys \
                 with {} MiB of values can; write less, or reuse a key",
                CANDIDATE_BYTES >> 20
            )));
        }
        Ok(vec![(RECORD, record::encode(&staged)), (TALLY, record::encode(&tally))])
    }
}
