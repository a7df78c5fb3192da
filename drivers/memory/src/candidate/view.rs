//! A scope as it would be if the candidate were accepted now.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::syscalls::memory::{CANDIDATE_KEYS, Hit, Stored};
use agentsd_runtime::{Result, store};

use super::Candidate;
use super::record::{Staged, damaged, name_for};
use crate::backend::{Backend, Findings, Place, Question, Range};
use crate::scope::Scope;
use crate::search::{Best, Query, Ranking, Statistics, snippet, text_of};

impl<B: Backend> Candidate<'_, B> {
    pub async fn read(&self, target: &Place) -> Result<Option<Stored>> {
        let (records, now) = self.load(vec![name_for(&target.scope, &target.key)]).await?;
        let Some((_, staged)) = records.first() else { return self.backend.read(target).await };
        let value = staged.value_at(now).map(store::decode).transpose().map_err(|_| damaged())?;
        Ok(value.map(|value| Stored { value, version: staged.version, expires: staged.expires }))
    }

    pub async fn list(&self, scope: Scope, range: Range) -> Result<Vec<String>> {
        let after = range.after.as_ref().map(|after| name_for(&scope, after));
        let names = self.names(name_for(&scope, &range.prefix), after, CANDIDATE_KEYS).await?;
        let (records, now) = self.load(names).await?;
        let (written, gone): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|(_, staged)| staged.value_at(now).is_some());

        let wider = Range { limit: range.limit + gone.len(), ..range.clone() };
        let mut keys = BTreeSet::from_iter(self.backend.list(scope, wider).await?);
        gone.iter().for_each(|(target, _)| _ = keys.remove(&target.key));
        keys.extend(written.into_iter().map(|(target, _)| target.key));
        Ok(keys.into_iter().take(range.limit).collect())
    }

    /// The candidate's values are read whole, and counted in with the scope's index.
    pub async fn search(
        &self,
        scope: Scope,
        question: Question,
        threads: &Workers,
    ) -> Result<Vec<Hit>> {
        let names = self.names(name_for(&scope, ""), None, CANDIDATE_KEYS).await?;
        let (records, now) = self.load(names).await?;
        let hidden = records.iter().map(|(target, _)| target.key.clone()).collect();
        let question = Arc::new(question);
        let asked = question.clone();
        let own = threads.run(move || OwnPart::count(records, now, &asked)).await?;

        let added = Some(own.statistics.clone());
        let rest = Question { hidden, added, ..Question::clone(&question) };
        let findings = self.backend.search(scope, rest).await?;
        threads.run(move || Ok(own.rank_with(findings, question.limit))).await
    }
}

/// The candidate's share of a search.
struct OwnPart {
    query: Query,
    statistics: Statistics,
    /// By key.
    matches: HashMap<String, Match>,
}

struct Match {
    text: String,
    length: u32,
    terms: Vec<(usize, u32)>,
}

impl OwnPart {
    fn count(records: Vec<(Place, Staged)>, now: f64, question: &Question) -> Result<Self> {
        let query = Query::parse(&question.text)?;
        let (mut statistics, mut matches) = (Statistics::of_nothing(&query), HashMap::new());
        for (Place { key, .. }, staged) in records {
            let Some(text) = staged.value_at(now).map(text_of) else { continue };
            let (length, terms) = query.look_in(&key, &text);
            statistics.add(length, &terms);
            if !terms.is_empty() && key.starts_with(&question.prefix) {
                matches.insert(key, Match { text: text.into_owned(), length, terms });
            }
        }
        Ok(Self { query, statistics, matches })
    }

    fn rank_with(self, Findings { hits, statistics }: Findings, limit: usize) -> Vec<Hit> {
        let (ranking, mut best) = (Ranking::new(&self.query, &statistics), Best::new(limit));
        for (key, Match { length, terms, .. }) in &self.matches {
            best.offer(ranking.total(terms, *length), key);
        }
        hits.iter().for_each(|hit| best.offer(hit.score, &hit.key));
        let mut snippets: HashMap<_, _> =
            hits.into_iter().map(|hit| (hit.key, hit.snippet)).collect();
        let hit = |(score, key): (f64, String)| {
            let own = self.matches.get(&key).map(|own| snippet(&own.text, &self.query, &ranking));
            Hit { snippet: own.or_else(|| snippets.remove(&key)).unwrap_or_default(), key, score }
        };
        best.in_order().map(hit).collect()
    }
}
