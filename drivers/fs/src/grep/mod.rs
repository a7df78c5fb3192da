//! Finds the lines that match a regular expression.
//!
//! One job walks ahead and cuts the files into batches. Several search a batch each, and the handler
//! sends their lines in the order of the batches. Threads meet once for a batch, never for a line.

mod files;
mod ignores;
mod search;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use agentsd_runtime::driver::Call;
use agentsd_runtime::grant::join;
use agentsd_runtime::syscalls::fs::{Grep, Line, Searched};
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::{Error, FilePath, Result, text};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use ignore::overrides::{Override, OverrideBuilder};

use self::files::Files;
use self::search::{Batch, Finding, Role};
use crate::background::{Crew, Job};
use crate::glob::LONGEST_PATTERN as LONGEST_GLOB;
use crate::tree::Scope;

const MOST_CONTEXT: usize = 100;
const LONGEST_PATTERN: usize = 32 * KIB;

/// What a compiled pattern may take, and each thread's cache for it.
const PATTERN_MEMORY: usize = 10 * MIB;
const CACHE_MEMORY: usize = 2 * MIB;

/// How many batches are under way at once: enough that no core waits for the handler.
static WIDTH: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, usize::from).saturating_mul(2).min(12)
});

pub struct Query {
    matcher: RegexMatcher,
    glob: Override,
    context: usize,
    limit: u64,
    width: usize,
}

/// The last line's path, relative, and its number; then the matches and skipped paths so far.
type Cursor = (FilePath, u64, u64, u64);

impl Query {
    pub fn compile(args: &Grep) -> Result<Self> {
        let bad = |what: String| Error::invalid(format!("fs.grep: {what}"));
        let context =
            usize::try_from(args.context.unwrap_or(0)).ok().filter(|&it| it <= MOST_CONTEXT);
        let context = context
            .ok_or_else(|| bad(format!("`context` is over {MOST_CONTEXT}; use `fs.view`")))?;
        let glob = args.glob.as_deref().unwrap_or_default();
        for (name, value, most) in
            [("pattern", &*args.pattern, LONGEST_PATTERN), ("glob", glob, LONGEST_GLOB)]
        {
            if value.len() > most {
                return Err(bad(format!(
                    "`{name}` has {} bytes; the limit is {most}",
                    value.len()
                )));
            }
        }
        if args.limit == Some(0) {
            return Err(bad("`limit` is 0; pass 1 or more".into()));
        }

        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(args.ignore_case == Some(true))
            .multi_line(true)
            .crlf(true)
            .size_limit(PATTERN_MEMORY)
            .dfa_size_limit(CACHE_MEMORY)
            .build(&args.pattern)
            .map_err(|cause| {
                // The lines before the last draw the pattern again.
                let cause = cause.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                bad(format!(
                    "bad `pattern` {}: {}. It is a regular expression for one line: put `\\` before \
                     punctuation that stands for itself",
                    text::printable(&text::quote(&args.pattern)),
                    text::clip(cause, KIB)
                ))
            })?;
        let glob = (OverrideBuilder::new(".")
            .add(glob.trim_start_matches("./"))
            .and_then(|it| it.build()))
        .map_err(|cause| bad(format!("bad `glob`: {cause}")))?;
        Ok(Self { matcher, glob, context, limit: args.limit.unwrap_or(u64::MAX), width: *WIDTH })
    }
}

pub async fn grep(
    crew: &Crew,
    scope: Arc<Scope>,
    query: Query,
    call: &mut Call<Grep>,
) -> Result<Searched> {
    let (query, mut result) = (Arc::new(query), Searched::default());
    let resumed_at = call.cursor::<Cursor>()?.map(|(path, line, matches, skipped)| {
        (result.matches, result.skipped) = (matches, skipped);
        (join(scope.place.path(), &path), line)
    });
    let mut pipeline =
        Pipeline::new(crew, Files::new(scope.clone(), query.clone(), resumed_at), query.width);

    let mut path = PathBuf::new();
    'search: while let Some((findings, ends_files)) = pipeline.next().await? {
        for finding in findings {
            let is_due =
                matches!(finding, Finding::Line { role: Role::After, .. } | Finding::File(_));
            if result.matches == query.limit && !is_due {
                break 'search;
            }
            match finding {
                Finding::File(next) => path = next,
                Finding::Skipped(notice) => {
                    result.skipped += 1;
                    result.notice.get_or_insert(notice);
                }
                Finding::Line { number, text, role } => {
                    let context = role != Role::Match;
                    result.matches += u64::from(!context);
                    let cursor: Cursor =
                        (scope.relative(&path).into(), number, result.matches, result.skipped);
                    call.send(
                        Line { path: path.clone().into(), line: number, text, context },
                        cursor,
                    )
                    .await?;
                }
            }
        }
        // The last match may still be owed the lines after it.
        if result.matches == query.limit && (ends_files || query.context == 0) {
            break;
        }
    }
    Ok(Searched { truncated: result.matches == query.limit, ..result })
}

struct Pipeline<'a> {
    crew: &'a Crew,
    width: usize,
    walking: Option<Job<(Vec<Batch>, Files)>>,
    waiting: VecDeque<Batch>,
    searching: VecDeque<Job<(Vec<Finding>, Batch)>>,
}

impl<'a> Pipeline<'a> {
    fn new(crew: &'a Crew, files: Files, width: usize) -> Self {
        let (waiting, searching) = Default::default();
        Self { crew, width, walking: Some(walk(crew, files)), waiting, searching }
    }

    /// The next findings in order, and whether their batch has no more.
    async fn next(&mut self) -> Result<Option<(Vec<Finding>, bool)>> {
        self.top_up(true).await?;
        let Some(first) = self.searching.pop_front() else { return Ok(None) };
        let (findings, batch) = first.await?;
        let is_done = batch.is_done();
        if !is_done {
            self.searching.push_front(search(self.crew, batch));
        }
        self.top_up(false).await?;
        Ok(Some((findings, is_done)))
    }

    /// Starts more searches. It waits for the walk only if it `may_wait` and there is none.
    async fn top_up(&mut self, may_wait: bool) -> Result<()> {
        while self.searching.len() < self.width {
            if let Some(batch) = self.waiting.pop_front() {
                self.searching.push_back(search(self.crew, batch));
                continue;
            }
            let must_wait = may_wait && self.searching.is_empty();
            let Some(job) = self.walking.take_if(|job| must_wait || job.is_finished()) else {
                break;
            };
            let (batches, files) = job.await?;
            self.waiting = batches.into();
            self.walking = (!files.is_done()).then(|| walk(self.crew, files));
        }
        Ok(())
    }
}

fn walk(crew: &Crew, mut files: Files) -> Job<(Vec<Batch>, Files)> {
    crew.start(move || Ok((files.gather()?, files)))
}

fn search(crew: &Crew, mut batch: Batch) -> Job<(Vec<Finding>, Batch)> {
    crew.start(move || Ok((batch.search()?, batch)))
}
