//! A `hide` or `protect` list, laid over the disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::join;
use super::patterns::Patterns;
use super::trace::{LastLink, trace};

pub struct Mask {
    patterns: Arc<Patterns>,
    anchors: Vec<Anchor>,
    /// The links that a pattern is followed through, each with that pattern.
    links: Vec<(PathBuf, String)>,
    /// Where each pattern's stem leads, under each root.
    starts: Vec<PathBuf>,
}

/// One pattern, with the configuration key that holds it.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub key: &'static str,
    pub pattern: &'a str,
}

/// Patterns know `path` by the name `known_as`, which for a root is empty.
struct Anchor {
    path: PathBuf,
    known_as: PathBuf,
}

impl Mask {
    /// Lays `patterns` under each root. Where a pattern's stem goes through a link, it is laid at
    /// the far end as well, or `.env -> config/env` would be readable by its other name.
    pub(super) fn lay<'a>(patterns: &Arc<Patterns>, roots: impl Iterator<Item = &'a Path>) -> Self {
        let (mut anchors, mut links, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for root in roots.filter(|_| !patterns.is_empty()) {
            anchors.push(Anchor { path: root.to_owned(), known_as: PathBuf::new() });
            for (pattern, stem) in patterns.stems() {
                let traced = trace(root, stem, LastLink::Follow);
                if !traced.links.is_empty() {
                    anchors.push(Anchor { path: traced.path.clone(), known_as: stem.to_owned() });
                    links.extend(traced.links.into_iter().map(|link| (link, pattern.to_owned())));
                }
                starts.push(traced.path);
            }
        }
        Self { patterns: patterns.clone(), anchors, links, starts }
    }

    /// All that the mask covers lies at or beneath these.
    pub fn starts(&self) -> impl Iterator<Item = &Path> {
        self.starts.iter().map(|start| &**start)
    }

    /// The links that the mask rests on.
    pub fn links(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(|(link, _)| &**link)
    }

    pub fn covering(&self, path: &Path) -> Option<Rule<'_>> {
        self.names(path).find_map(|name| self.patterns.covering(&name)).map(|it| self.rule(it))
    }

    /// Whether `path` is covered, given that the folder that holds it is not.
    pub fn covers_entry(&self, path: &Path) -> bool {
        self.names(path).any(|name| !name.as_os_str().is_empty() && self.patterns.matches(&name))
    }

    /// The pattern that would cover less if `path` were taken away.
    pub fn resting_on(&self, path: &Path) -> Option<Rule<'_>> {
        self.links.iter().find(|(link, _)| link.starts_with(path)).map(|(_, it)| self.rule(it))
    }

    /// The pattern that a link at `path` would lead elsewhere.
    pub fn diverted_by(&self, path: &Path) -> Option<Rule<'_>> {
        let any = self.patterns.stems().next().filter(|_| self.has_anchor_beneath(path));
        let named = self.names(path).find_map(|name| self.patterns.approaching(&name));
        named.or(any.map(|(pattern, _)| pattern)).map(|it| self.rule(it))
    }

    pub fn may_cover_beneath(&self, path: &Path) -> bool {
        self.has_anchor_beneath(path)
            || self.names(path).any(|name| self.patterns.may_match_beneath(&name))
    }

    fn has_anchor_beneath(&self, path: &Path) -> bool {
        self.anchors.iter().any(|anchor| anchor.path.starts_with(path))
    }

    /// Every name that the patterns know `path` by: roots may nest.
    fn names(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.anchors.iter().filter_map(move |anchor| {
            path.strip_prefix(&anchor.path).ok().map(|rest| join(&anchor.known_as, rest))
        })
    }

    fn rule<'a>(&self, pattern: &'a str) -> Rule<'a> {
        Rule { key: self.patterns.key, pattern }
    }
}
