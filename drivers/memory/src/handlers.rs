//! The `memory.*` calls.

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::{
    Accept, Accepted, Candidates, Delete, Deleted, Found, Handlers, KEY_BYTES, Keeping, Keys,
    LONGEST_TTL, List, Provider, QUERY_BYTES, Read, Reject, Rejected, Search, StagedKeys, Stored,
    VALUE, Write, Written,
};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Any, Error, Result, text};

use crate::Memory;
use crate::backend::{Backend, Place, Question, Range};
use crate::candidate::Candidate;
use crate::change::{self, Writing};
use crate::scope::Scope;

const DEFAULT_PAGE: usize = 1000;
const DEFAULT_HITS: usize = 10;
/// This many of the longest keys fit a frame, with their snippets.
const LONGEST_PAGE: usize = 10_000;
/// And this many with the names of their scopes.
const LONGEST_STAGED_PAGE: usize = 5000;

impl Handlers for Memory {
    async fn read(&self, args: Read, call: &mut Call<Read>) -> Result<Stored> {
        let place = place_of(args.scope, args.key, call)?;
        let stored = match Candidate::of(call.grant(), &self.backend)? {
            Some(candidate) => candidate.read(&place).await?,
            None => self.backend.read(&place).await?,
        };
        stored.ok_or_else(|| {
            let (key, scope) = (text::quote(&place.key), &place.scope);
            Error::not_found(format!(
                "there is no key {key} in {scope}; memory.list names its keys"
            ))
        })
    }

    async fn write(&self, args: Write, call: &mut Call<Write>) -> Result<Written> {
        let Write { key, value, if_version, ttl, scope } = args;
        let place = place_of(scope, key, call)?;
        ttl.map(check_ttl).transpose()?;
        let writing = Writing { value: encode_value(value)?.as_bytes().into(), if_version, ttl };
        let change = match Candidate::of(call.grant(), &self.backend)? {
            Some(candidate) => candidate.write(place, writing),
            None => change::write(place, writing),
        };
        self.backend.commit(change, call).await
    }

    async fn delete(&self, args: Delete, call: &mut Call<Delete>) -> Result<Deleted> {
        let place = place_of(args.scope, args.key, call)?;
        let change = match Candidate::of(call.grant(), &self.backend)? {
            Some(candidate) => candidate.delete(place),
            None => change::delete(place),
        };
        self.backend.commit(change, call).await
    }

    async fn list(&self, args: List, call: &mut Call<List>) -> Result<Keys> {
        let scope = Scope::resolve(args.scope, call.agent(), call.grant())?;
        let limit = page_length(args.limit, DEFAULT_PAGE)?;
        // One key more tells whether there is another page.
        let range =
            Range { prefix: args.prefix.unwrap_or_default(), after: args.after, limit: limit + 1 };
        let mut keys = match Candidate::of(call.grant(), &self.backend)? {
            Some(candidate) => candidate.list(scope, range).await?,
            None => self.backend.list(scope, range).await?,
        };
        let has_more = keys.len() > limit;
        keys.truncate(limit);
        Ok(Keys { next: keys.last().filter(|_| has_more).cloned(), keys })
    }

    async fn search(&self, args: Search, call: &mut Call<Search>) -> Result<Found> {
        let scope = Scope::resolve(args.scope, call.agent(), call.grant())?;
        text::check_length("query", &args.query, QUERY_BYTES, "search for a part of it")?;
        let limit = page_length(args.limit, DEFAULT_HITS)?;
        let prefix = args.prefix.unwrap_or_default();
        let question = Question { text: args.query, prefix, limit, ..Question::default() };
        let _turn = self.searches.take(call.agent()).await;
        let results = match Candidate::of(call.grant(), &self.backend)? {
            Some(candidate) => candidate.search(scope, question, &self.candidate_searchers).await?,
            None => self.backend.search(scope, question).await?.hits,
        };
        Ok(Found { results })
    }

    async fn candidates(&self, args: Candidates, _: &mut Call<Candidates>) -> Result<StagedKeys> {
        let limit = page_length(args.limit, DEFAULT_PAGE)?.min(LONGEST_STAGED_PAGE);
        Candidate::named(args.candidate, &self.backend)?.page(args.after, limit).await
    }

    async fn accept(&self, args: Accept, call: &mut Call<Accept>) -> Result<Accepted> {
        let candidate = Candidate::named(args.candidate, &self.backend)?;
        candidate.accept(args.overwrite.unwrap_or(false), call).await
    }

    async fn reject(&self, args: Reject, call: &mut Call<Reject>) -> Result<Rejected> {
        Candidate::named(args.candidate, &self.backend)?.reject(call).await
    }

    async fn provider(&self, args: Provider, _: &mut Call<Provider>) -> Result<Keeping> {
        self.backend.describe(args.check.unwrap_or(false)).await
    }
}

fn place_of<S: Syscall>(scope: Option<String>, key: String, call: &Call<S>) -> Result<Place> {
    let scope = Scope::resolve(scope, call.agent(), call.grant())?;
    check_key(&key)?;
    Ok(Place { scope, key })
}

fn check_key(key: &str) -> Result<()> {
    if key.is_empty() {
        return Err(Error::invalid("`key` is empty; give it at least one character"));
    }
    text::check_length("key", key, KEY_BYTES, "put long text in the value")
}

fn check_ttl(ttl: f64) -> Result<()> {
    if ttl > 0.0 && ttl <= LONGEST_TTL {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`ttl` is {ttl:?}; give seconds, above 0 and up to 100 years, or leave it out to keep the key"
    )))
}

fn encode_value(value: Any) -> Result<Payload> {
    let value = Payload::of(&value);
    value.fits(VALUE).map_err(|cause| {
        Error::too_large(format!("`value` could not be read back ({cause}); split it over keys"))
    })?;
    Ok(value)
}

fn page_length(limit: Option<u64>, default: usize) -> Result<usize> {
    match limit.map(usize::try_from) {
        None => Ok(default),
        Some(Ok(0)) => Err(Error::invalid("`limit` is 0; ask for at least one key")),
        Some(limit) => Ok(limit.unwrap_or(LONGEST_PAGE).min(LONGEST_PAGE)),
    }
}
