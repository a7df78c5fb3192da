//! Finds the paths that match a pattern.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::fs::{Found, Glob, Kind, Walked};
use agentsd_runtime::{Error, FilePath, Result, text};
use globset::{GlobBuilder, GlobSet};

use crate::background::{Crew, SLICE};
use crate::tree::{Base, Scope, Tree};

/// Braces nest, and the library recurses into them.
pub const LONGEST_PATTERN: usize = 1024;

/// The most items that one job gathers.
const BATCH: usize = 512;

pub struct Pattern {
    whole: GlobSet,
    /// What the folders on the way must be called, as far down as the pattern settles that.
    way: Vec<GlobSet>,
    /// Whether it can match at any depth below that.
    is_deep: bool,
    wants_folders: bool,
    folds_case: bool,
}

/// The last path, relative, and how many folders had been skipped by then.
type Cursor = (FilePath, u64);

struct Walk {
    tree: Tree<()>,
    pattern: Pattern,
    result: Walked,
    /// The walk stands at a folder that it is yet to enter.
    must_enter: bool,
    is_done: bool,
}

pub async fn glob(
    crew: &Crew,
    scope: Arc<Scope>,
    pattern: Pattern,
    call: &mut Call<Glob>,
) -> Result<Walked> {
    let top = scope.place.path();
    let (resumed_at, skipped) = call.cursor::<Cursor>()?.unzip();
    let tree = Tree::new(scope.clone(), top, resumed_at.map(|path| top.join(&*path)));
    let result = Walked { skipped: skipped.unwrap_or(0), notice: None };
    let start = |mut walk: Walk| crew.start(move || Ok((walk.gather()?, walk)));

    let mut job = start(Walk { tree, pattern, result, must_enter: true, is_done: false });
    loop {
        let (found, walk) = job.await?;
        let next = if walk.is_done { Err(walk.result) } else { Ok(start(walk)) };
        for (item, cursor) in found {
            call.send(item, cursor).await?;
        }
        match next {
            Ok(next) => job = next,
            Err(result) => return Ok(result),
        }
    }
}

impl Walk {
    fn gather(&mut self) -> Result<Vec<(Found, Cursor)>> {
        let (scope, began, mut found) = (self.tree.scope.clone(), Instant::now(), Vec::new());
        let base = scope.base().map_err(|cause| scope.place.failed("read", cause))?;
        while found.len() < BATCH && began.elapsed() < SLICE {
            if std::mem::take(&mut self.must_enter) {
                self.enter(&base)?;
            }
            let Some(kind) = self.tree.next()? else {
                self.is_done = true;
                break;
            };
            let (path, relative) = (self.tree.path(), scope.relative(self.tree.path()));
            let folded = self.pattern.fold(relative);
            if !self.tree.is_revisit() && self.pattern.matches(&folded, kind) {
                found.push((
                    Found { path: path.into(), kind },
                    (relative.into(), self.result.skipped),
                ));
            }
            self.must_enter =
                kind == Kind::Dir && self.pattern.leads_into(&folded, self.tree.depth());
        }
        Ok(found)
    }

    fn enter(&mut self, base: &Base) -> Result<()> {
        match self.tree.open(base).and_then(|folder| self.tree.list(&folder)) {
            Ok(names) => self.tree.enter(names, ()),
            Err(cause) => {
                if let Some(notice) = self.tree.scope.excuse(self.tree.path(), cause)? {
                    self.result.skipped += 1;
                    self.result.notice.get_or_insert(notice);
                }
            }
        }
        Ok(())
    }
}

impl Pattern {
    pub fn compile(written: &str, folds_case: bool) -> Result<Self> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("fs.glob: bad `pattern` {}: {cause}", text::quote(written)))
        };
        if written.len() > LONGEST_PATTERN {
            return Err(bad(&format_args!("the limit is {LONGEST_PATTERN} bytes")));
        }
        // The library folds only ASCII.
        let folded = if folds_case { written.to_lowercase() } else { written.to_owned() };
        let names: Vec<_> = folded.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if written.starts_with('/') || names.contains(&"..") {
            return Err(bad(
                &"it is relative to `path`, and stays beneath it; put the folder in `path`",
            ));
        }
        let Some((last, folders)) = names.split_last() else {
            return Err(bad(
                &"it names nothing; `*` matches all in a folder, and `**` all beneath it",
            ));
        };
        let compile = |pattern: &str| {
            let glob =
                GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build()?;
            GlobSet::builder().add(glob).build()
        };
        let whole = compile(&names.join("/")).map_err(|cause| bad(cause.kind()))?;
        // A cut inside braces does not parse, and then any folder may be on the way.
        let settled = folders.iter().take_while(|name| !name.contains("**"));
        let way: Vec<_> = settled.map_while(|name| compile(name).ok()).collect();
        let is_deep = way.len() < folders.len() || last.contains("**");
        Ok(Self { whole, way, is_deep, wants_folders: written.ends_with('/'), folds_case })
    }

    fn fold<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        if self.folds_case {
            Cow::Owned(path.to_string_lossy().to_lowercase().into())
        } else {
            path.into()
        }
    }

    fn matches(&self, path: &Path, kind: Kind) -> bool {
        (kind == Kind::Dir || !self.wants_folders) && self.whole.is_match(path)
    }

    /// Whether anything in `folder`, whose path has `depth` names, could match.
    fn leads_into(&self, folder: &Path, depth: usize) -> bool {
        let name = folder.file_name().unwrap_or_default();
        self.way.get(depth - 1).map_or(self.is_deep, |step| step.is_match(name))
    }
}
