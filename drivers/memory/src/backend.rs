//! The port between memory's rules and whatever keeps the data.

use std::collections::BTreeSet;
use std::sync::Arc;

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::{Hit, Stored};

use crate::scope::Scope;
use crate::search::Statistics;
use crate::version::History;

/// A key under its scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub scope: Scope,
    pub key: String,
}

/// Some places at one moment, by the back end's clock.
pub struct Sight {
    pub now: f64,
    /// In the order that they were asked for.
    pub seen: Vec<Seen>,
}

#[derive(Clone)]
pub struct Seen {
    pub history: History,
    /// The value, only in a scope that [holds records](Scope::holds_records).
    pub record: Option<Arc<[u8]>>,
}

/// What a call does to some places, all or nothing, as a function of what they hold.
pub struct Change<T> {
    /// Each once.
    pub places: Vec<Place>,
    /// About how much it writes.
    pub bytes: usize,
    pub decide: Decide<Result<Decision<T>>>,
}

/// Has no effect of its own: a back end may ask again.
pub type Decide<Outcome> = Box<dyn Fn(&Sight) -> Outcome + Send + Sync>;

pub struct Decision<T> {
    /// Each with the index of its place.
    pub edits: Vec<(usize, Edit)>,
    pub result: T,
}

#[derive(Clone)]
pub enum Edit {
    Put(Put),
    /// Leaves a key's last version behind, and nothing of a record.
    Delete,
}

#[derive(Clone)]
pub struct Put {
    /// MessagePack.
    pub value: Arc<[u8]>,
    pub version: u64,
    pub expires: Option<f64>,
}

/// Up to `limit` keys that start with `prefix` and sort behind `after`.
#[derive(Clone)]
pub struct Range {
    pub prefix: String,
    pub after: Option<String>,
    pub limit: usize,
}

/// The `limit` keys that match `text` best, of those that start with `prefix`.
#[derive(Clone, Default)]
pub struct Question {
    pub text: String,
    pub prefix: String,
    pub limit: usize,
    /// Keys to be taken for absent.
    pub hidden: BTreeSet<String>,
    /// Documents that are kept elsewhere, and count toward the scope's statistics.
    pub added: Option<Statistics>,
}

pub struct Findings {
    pub hits: Vec<Hit>,
    /// What the scores rest on.
    pub statistics: Statistics,
}

/// No method shows an expired key.
pub trait Backend: Send + Sync + 'static {
    fn read(&self, place: &Place) -> impl Future<Output = Result<Option<Stored>>> + Send;

    fn look(&self, places: Vec<Place>) -> impl Future<Output = Result<Sight>> + Send;

    /// Changes take effect in the order that this was called, once for each call however often it
    /// is repeated. Returns when that is durable.
    fn commit<S: Syscall>(
        &self,
        change: Change<S::Output>,
        call: &mut Call<S>,
    ) -> impl Future<Output = Result<S::Output>> + Send;

    /// In the order of their UTF-8 bytes.
    fn list(&self, scope: Scope, range: Range) -> impl Future<Output = Result<Vec<String>>> + Send;

    /// Ranks by [`crate::search`], among exactly the keys of `scope` that a read would find.
    fn search(
        &self,
        scope: Scope,
        question: Question,
    ) -> impl Future<Output = Result<Findings>> + Send;

    /// Finishes the changes under way, and makes room for a successor.
    fn close(&self) -> impl Future<Output = Result<()>> + Send;

    fn is_wedged(&self) -> bool;
}
