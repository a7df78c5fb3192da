//! The files that a search goes through, in order.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::Result;
use agentsd_runtime::syscalls::fs::Kind;

use super::Query;
use super::ignores::{self, Rules};
use super::search::{Batch, Target};
use crate::access::require_regular;
use crate::background::SLICE;
use crate::tree::{Base, Scope, Tree};

/// Enough files that handing them to a thread costs little beside searching them.
const BATCH: usize = 64;

/// The most files that one job gathers.
const AHEAD: usize = 8 * BATCH;

pub struct Files {
    tree: Tree<Rules>,
    query: Arc<Query>,
    /// The rules of the folders above the walk, the innermost first.
    above: Vec<Rules>,
    /// The file and the line that an earlier process had got to.
    resumed_at: Option<(PathBuf, u64)>,
    has_begun: bool,
}

impl Files {
    pub fn new(scope: Arc<Scope>, query: Arc<Query>, resumed_at: Option<(PathBuf, u64)>) -> Self {
        let cursor = resumed_at.as_ref().map(|(path, _)| path.clone());
        let tree = Tree::new(scope.clone(), scope.place.path(), cursor);
        Self { tree, query, above: Vec::new(), resumed_at, has_begun: false }
    }

    pub fn is_done(&self) -> bool {
        self.has_begun && self.tree.depth() == 0
    }

    pub fn gather(&mut self) -> Result<Vec<Batch>> {
        let (scope, began, mut targets) = (self.tree.scope.clone(), Instant::now(), Vec::new());
        let failed = |cause| scope.place.failed("search", cause);
        let base = scope.base().map_err(failed)?;
        if !std::mem::replace(&mut self.has_begun, true) {
            // What the caller has named is searched, whatever the rules and `glob` say of it.
            let (_, metadata) = scope.place.existing().map_err(failed)?;
            if metadata.is_dir() {
                self.above = ignores::above(&scope);
                targets.extend(self.enter(&base)?);
            } else {
                require_regular(&metadata).map_err(failed)?;
                targets.extend(self.file());
            }
        }
        while targets.len() < AHEAD && began.elapsed() < SLICE {
            match self.tree.next()? {
                None => break,
                Some(Kind::File) if self.wants(false) => targets.extend(self.file()),
                Some(Kind::Dir) if self.wants(true) => targets.extend(self.enter(&base)?),
                Some(_) => {}
            }
        }

        // A few files may each be large, so they too are spread over the threads.
        let size = targets.len().div_ceil(self.query.width).min(BATCH);
        let mut targets = targets.into_iter().peekable();
        let batches = std::iter::from_fn(|| {
            targets.peek()?;
            Some(Batch::new(
                scope.clone(),
                self.query.clone(),
                targets.by_ref().take(size).collect(),
            ))
        });
        Ok(batches.collect())
    }

    fn wants(&self, is_folder: bool) -> bool {
        let path = self.tree.path();
        !self.query.glob.matched(self.tree.scope.relative(path), is_folder).is_ignore()
            && !ignores::is_ignored(self.tree.notes().chain(&self.above), path, is_folder)
    }

    fn file(&self) -> Option<Target> {
        let path = self.tree.path();
        let sent = match self.resumed_at.as_ref().filter(|_| self.tree.is_revisit()) {
            Some((cursor, line)) => (cursor == path).then_some(*line)?,
            None => 0,
        };
        Some(Target::File { path: path.into(), sent })
    }

    fn enter(&mut self, base: &Base) -> Result<Option<Target>> {
        let (tree, scope) = (&self.tree, &self.tree.scope);
        match tree.open(base).and_then(|folder| Ok((tree.list(&folder)?, folder))) {
            Ok((names, folder)) => {
                let rules =
                    names.has_git_files.then(|| Rules::read(&scope.view, &folder, tree.path()));
                self.tree.enter(names, rules.unwrap_or_default());
                Ok(None)
            }
            Err(cause) => Ok(scope.excuse(tree.path(), cause)?.map(Target::Skipped)),
        }
    }
}
