//! The port between memory's rules and whatever keeps the data.

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::memory::{Delete, Deleted, Hit, Stored, Write, Written};
use agentsd_runtime::wire::Payload;

use crate::scope::Scope;

/// A write whose arguments have been checked.
pub struct Put {
    pub key: String,
    pub value: Payload,
    pub if_version: Option<u64>,
    pub ttl: Option<f64>,
}

/// Up to `limit` keys that start with `prefix` and sort behind `after`.
pub struct Range {
    pub prefix: String,
    pub after: Option<String>,
    pub limit: usize,
}

/// The `limit` keys that match `text` best, of those that start with `prefix`.
pub struct Question {
    pub text: String,
    pub prefix: String,
    pub limit: usize,
}

/// No method shows an expired key. `write` and `delete` take effect in the order that they were
/// called, once for each call however often it is repeated, and return when that is durable.
pub trait Backend: Send + Sync + 'static {
    fn read(&self, scope: Scope, key: &str) -> impl Future<Output = Result<Option<Stored>>> + Send;

    /// Takes the new version from [`crate::version::next`].
    fn write(
        &self,
        scope: Scope,
        put: Put,
        call: &mut Call<Write>,
    ) -> impl Future<Output = Result<Written>> + Send;

    fn delete(
        &self,
        scope: Scope,
        key: &str,
        call: &mut Call<Delete>,
    ) -> impl Future<Output = Result<Deleted>> + Send;

    /// In the order of their UTF-8 bytes.
    fn list(&self, scope: Scope, range: Range) -> impl Future<Output = Result<Vec<String>>> + Send;

    /// Ranks by [`crate::search`], among exactly the keys of `scope` that a read would find.
    fn search(
        &self,
        scope: Scope,
        question: Question,
    ) -> impl Future<Output = Result<Vec<Hit>>> + Send;

    /// Finishes the writes under way, and makes room for a successor.
    fn close(&self) -> impl Future<Output = Result<()>> + Send;

    fn is_wedged(&self) -> bool;
}
