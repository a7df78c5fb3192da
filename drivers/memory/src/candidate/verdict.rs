//! The operator's calls: what a candidate holds, and its acceptance or rejection.

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::memory::{
    Accept, Accepted, CANDIDATE_KEYS, Reject, Rejected, StagedKey, StagedKeys,
};
use agentsd_runtime::{Error, Result, text};

use super::Candidate;
use super::record::{self, Staged, Tally, target_of};
use crate::backend::{Backend, Change, Decision, Edit, Place, Put, Seen, Sight};
use crate::scope::Scope;

/// In the message of a conflict. `memory.candidates` has them all.
const MOST_NAMED: usize = 10;

impl<B: Backend> Candidate<'_, B> {
    pub async fn page(&self, after: Option<String>, limit: usize) -> Result<StagedKeys> {
        let mut names = self.names(String::new(), after, limit + 1).await?;
        let has_more = names.len() > limit;
        names.truncate(limit);
        let next = names.last().filter(|_| has_more).cloned();
        let (records, now) = self.load(names).await?;
        let targets = records.iter().map(|(target, _)| target.clone());
        let targets = self.backend.look(targets.collect()).await?.seen;
        let describe =
            |((Place { scope, key }, staged), target): ((Place, Staged), Seen)| StagedKey {
                scope: scope.parts().1.into(),
                shared: matches!(scope, Scope::Shared(_)),
                key,
                deleted: staged.value_at(now).is_none(),
                changed: target.history != staged.base,
            };
        Ok(StagedKeys { keys: records.into_iter().zip(targets).map(describe).collect(), next })
    }

    pub async fn accept(&self, overwrite: bool, call: &mut Call<Accept>) -> Result<Accepted> {
        let (mut places, bytes) = self.survey(call.is_repeat()).await?;
        let targets = places[1..].iter().map(|record| target_of(&record.key));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        places.extend(targets.iter().cloned());
        let decide = Box::new(move |sight: &Sight| apply(sight, &targets, overwrite));
        self.backend.commit(Change { places, bytes, decide }, call).await
    }

    pub async fn reject(&self, call: &mut Call<Reject>) -> Result<Rejected> {
        let (places, _) = self.survey(call.is_repeat()).await?;
        let decide = Box::new(|Sight { seen, .. }: &Sight| {
            let edits = clear(seen)?;
            Ok(Decision {
                result: Rejected { discarded: edits.len().saturating_sub(1) as u64 },
                edits,
            })
        });
        self.backend.commit(Change { places, bytes: 0, decide }, call).await
    }

    /// The places of the tally and then of every record, and the bytes in those.
    async fn survey(&self, is_repeat: bool) -> Result<(Vec<Place>, usize)> {
        let survey = async {
            let names = self.names(String::new(), None, CANDIDATE_KEYS).await?;
            let tally = self.backend.look(vec![self.tally()]).await?.seen;
            let tally: Tally = record::decode(&tally[0])?.unwrap_or_default();
            let records = names.into_iter().map(|name| self.place(name));
            Ok(([self.tally()].into_iter().chain(records).collect(), tally.bytes))
        };
        survey.await.map_err(|error: Error| match is_repeat {
            true => {
                Error::interrupted(format!("{}; the call may have taken effect", error.message))
            }
            false => error,
        })
    }
}

/// Removes the tally and the records that follow it, if those are all that there are.
fn clear(seen: &[Seen]) -> Result<Vec<(usize, Edit)>> {
    let tally: Tally = record::decode(&seen[0])?.unwrap_or_default();
    let present = Vec::from_iter((0..seen.len()).filter(|&index| seen[index].record.is_some()));
    if present.len().saturating_sub(1) < tally.keys {
        return Err(Error::busy(
            "the candidate is still being written; wait until its agent has ended",
        ));
    }
    Ok(present.into_iter().map(|index| (index, Edit::Delete)).collect())
}

/// `sight` has the tally, a record for each of `targets`, and then those.
fn apply(sight: &Sight, targets: &[Place], overwrite: bool) -> Result<Decision<Accepted>> {
    let first_target = 1 + targets.len();
    let mut edits = clear(&sight.seen[..first_target])?;
    let (mut result, mut changed) = (Accepted::default(), Vec::new());
    for (index, target) in targets.iter().enumerate() {
        let Some(staged) = record::decode::<Staged>(&sight.seen[1 + index])? else { continue };
        let place = first_target + index;
        let history = sight.seen[place].history;
        changed.extend((history != staged.base).then_some(target));
        if let Some(value) = staged.value_at(sight.now) {
            // The version that the candidate saw, unless the key has had that meanwhile.
            let version = staged.version.max(history.last_version() + 1);
            edits.push((
                place,
                Edit::Put(Put { value: value.into(), version, expires: staged.expires }),
            ));
            result.written += 1;
        } else {
            edits.extend(history.is_live().then_some((place, Edit::Delete)));
            result.deleted += 1;
        }
    }
    result.overwritten = changed.len() as u64;
    if changed.is_empty() || overwrite {
        Ok(Decision { edits, result })
    } else {
        Err(conflict(&changed))
    }
}

fn conflict(changed: &[&Place]) -> Error {
    let name = |Place { scope, key }: &&Place| match scope {
        Scope::Shared(_) => format!("{} in {scope}", text::quote(key)),
        _ => text::quote(key),
    };
    let named = Vec::from_iter(changed.iter().take(MOST_NAMED).map(name)).join(", ");
    let more = match changed.len().saturating_sub(MOST_NAMED) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Error::conflict(format!(
        "nothing was applied, since {named}{more} changed meanwhile; overwrite anyway, or reject \
         the candidate"
    ))
}
