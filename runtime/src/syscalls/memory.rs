//! Durable keys and values, in the agent's own scope or in a shared one from its grant.

use crate::Any;
use crate::wire::limits::{CLIENT_FRAME, FrameLimits, KIB, MIB, RESULT_DATA};

pub const KEY_BYTES: usize = KIB;
pub const QUERY_BYTES: usize = 64 * KIB;
/// Past a century, a `ttl` is a mistake of units.
pub const LONGEST_TTL: f64 = 100.0 * 365.25 * 24.0 * 3600.0;
/// Whatever is stored must fit the answer to a read, and the call that writes it back.
pub const VALUE: FrameLimits = FrameLimits {
    bytes: RESULT_DATA,
    depth: CLIENT_FRAME.depth - 1,
    values: CLIENT_FRAME.values - 32,
};
/// The most that one candidate may stage: keys, and bytes of their values.
pub const CANDIDATE_KEYS: usize = 10_000;
pub const CANDIDATE_BYTES: usize = 32 * MIB;
pub const CANDIDATE_ID_BYTES: usize = 256;

syscalls! {
    family "memory";

    /// Read the value of a key.
    read(Read) -> Stored [repeatable, large, read_only, subject("key")];
    /// Store a value under a key. It is on disk before the answer.
    write(Write) -> Written [repeatable, small, destructive, subject("key")];
    /// Delete a key.
    delete(Delete) -> Deleted [repeatable, small, destructive, subject("key")];
    /// List keys, sorted.
    list(List) -> Keys [repeatable, large, read_only, subject("prefix")];
    /// Find keys by the words in them and in their values, best first.
    search(Search) -> Found [repeatable, large, read_only, subject("prefix")];
    /// List the writes and deletes that a candidate has staged.
    candidates(Candidates) -> StagedKeys [for_operator, repeatable, large, read_only, subject("candidate")];
    /// Apply all that a candidate has staged, or none of it.
    accept(Accept) -> Accepted [for_operator, repeatable, small, destructive, subject("candidate")];
    /// Discard all that a candidate has staged.
    reject(Reject) -> Rejected [for_operator, repeatable, small, destructive, subject("candidate")];
    /// Say where memory is kept.
    provider(Provider) -> Keeping [for_operator, repeatable, small, read_only];
}

arguments! {
    pub struct Read {
        pub key: String,
        /// A shared scope. Default: the agent's own.
        pub scope: Option<String>,
    }

    pub struct Write {
        pub key: String,
        /// Any value.
        pub value: Any,
        /// Write only if the key has this version; 0 means only if it is new.
        pub if_version: Option<u64>,
        /// Seconds until the key expires. Default: never.
        pub ttl: Option<f64>,
        /// A shared scope. Default: the agent's own.
        pub scope: Option<String>,
    }

    pub struct Delete {
        pub key: String,
        /// A shared scope. Default: the agent's own.
        pub scope: Option<String>,
    }

    pub struct List {
        /// Only keys that start with this.
        pub prefix: Option<String>,
        /// The most keys to return. Default: 1000; a page holds at most 10000.
        pub limit: Option<u64>,
        /// The `next` of the page before.
        pub after: Option<String>,
        /// A shared scope. Default: the agent's own.
        pub scope: Option<String>,
    }

    pub struct Search {
        /// Plain words, or a whole paragraph; any word may match. Nothing in it is syntax.
        pub query: String,
        /// The most results to return. Default: 10; an answer holds at most 10000.
        pub limit: Option<u64>,
        /// Only keys that start with this.
        pub prefix: Option<String>,
        /// A shared scope. Default: the agent's own.
        pub scope: Option<String>,
    }

    pub struct Candidates {
        /// The `candidate` of a grant.
        pub candidate: String,
        /// The most keys to return. Default: 1000; a page holds at most 5000.
        pub limit: Option<u64>,
        /// The `next` of the page before.
        pub after: Option<String>,
    }

    pub struct Accept {
        /// The `candidate` of a grant.
        pub candidate: String,
        /// Apply it even to keys that have changed meanwhile. Default: false, which ends in `conflict`.
        pub overwrite: Option<bool>,
    }

    pub struct Reject {
        /// The `candidate` of a grant.
        pub candidate: String,
    }

    pub struct Provider {
        /// Also reach the database, and fail as a read would if that cannot be done. Default: false.
        pub check: Option<bool>,
    }
}

results! {
    pub struct Stored {
        pub value: Any,
        pub version: u64,
        /// The Unix time at which the key expires, if it does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub expires: Option<f64>,
    }

    pub struct Written {
        /// 1 for a new key, and one more with each write. A deleted key goes on from where it was.
        pub version: u64,
    }

    pub struct Deleted {
        pub existed: bool,
    }

    pub struct Keys {
        pub keys: Vec<String>,
        /// There is more: pass this as `after`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<String>,
    }

    pub struct Found {
        /// Best first. Equal scores are sorted by key.
        pub results: Vec<Hit>,
    }

    pub struct Hit {
        pub key: String,
        /// BM25, among the keys of the scope.
        pub score: f64,
        /// The passage of the value that matches best, on one line.
        pub snippet: String,
    }

    pub struct StagedKeys {
        /// Those of one scope lie together, sorted.
        pub keys: Vec<StagedKey>,
        /// There is more: pass this as `after`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<String>,
    }

    pub struct StagedKey {
        /// The name of a shared scope, or else of an agent's own.
        pub scope: String,
        pub shared: bool,
        pub key: String,
        /// The candidate deleted it, or wrote it with a `ttl` that has run out. Otherwise it wrote it.
        pub deleted: bool,
        /// The key itself was written or deleted, or has expired, since the candidate first changed it.
        pub changed: bool,
    }

    pub struct Accepted {
        pub written: u64,
        pub deleted: u64,
        /// How many of those keys had changed meanwhile.
        pub overwritten: u64,
    }

    pub struct Rejected {
        /// How many keys were staged.
        pub discarded: u64,
    }

    pub struct Keeping {
        /// `local` or `postgres`.
        pub provider: String,
        /// For `postgres`: which database, in words.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub database: Option<String>,
    }
}
