//! A `hide` or `protect` list, compiled. Paths here are relative to a root.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::{Error, Result, text};

pub struct Patterns {
    /// The configuration key that holds the list.
    pub key: &'static str,
    written: Vec<String>,
    /// What each pattern says before its first wildcard.
    stems: Vec<PathBuf>,
    whole: GlobSet,
    /// Folders that a pattern spells out on the way to a match: `.git`, for `.git/hooks`.
    approaches: GlobSet,
    /// The pattern that each of `approaches` comes from.
    approached: Vec<usize>,
    /// Folders that a `**` passes through.
    expanses: GlobSet,
}

impl Patterns {
    /// A bad pattern fails every call of its grant: to skip it would expose what it was to cover.
    pub fn compile(key: &'static str, written: &[String]) -> Result<Self> {
        let [mut whole, mut approaches, mut expanses] = [(); 3].map(|()| GlobSetBuilder::new());
        let (mut stems, mut approached) = (Vec::new(), Vec::new());
        for (index, pattern) in written.iter().enumerate() {
            let bad = |cause: &dyn std::fmt::Display| {
                let pattern = text::quote(pattern);
                Error::invalid(format!("{pattern} in `{key}`: {cause}; mend the configuration"))
            };
            let mut names: Vec<_> =
                pattern.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
            if pattern.is_empty() || pattern.starts_with('/') || names.contains(&"..") {
                return Err(bad(&"a pattern is relative to each root, and stays beneath it"));
            }
            if names.is_empty() {
                names.push("**");
            }
            whole.add(glob(&names).map_err(|cause| bad(cause.kind()))?);
            let is_literal = |name: &&&str| !name.contains(['*', '?', '[', '{', '\\']);
            stems.push(names.iter().take_while(is_literal).collect());

            for depth in 1..=names.len() {
                // A cut inside braces does not parse, and then any folder may be on the way.
                let (folder, is_expanse) = match glob(&names[..depth]) {
                    Ok(folder) => (folder, names[depth - 1] == "**"),
                    Err(_) => (glob(&["**"]).map_err(|cause| bad(cause.kind()))?, true),
                };
                if is_expanse {
                    expanses.add(folder);
                } else if depth < names.len() {
                    approaches.add(folder);
                    approached.push(index);
                }
            }
        }
        let build = |set: GlobSetBuilder| {
            set.build().map_err(|cause| Error::invalid(format!("`{key}` is too long: {cause}")))
        };
        Ok(Self {
            key,
            written: written.to_vec(),
            stems,
            whole: build(whole)?,
            approaches: build(approaches)?,
            approached,
            expanses: build(expanses)?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// Each pattern with its stem.
    pub fn stems(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.written.iter().zip(&self.stems).map(|(pattern, stem)| (&**pattern, &**stem))
    }

    /// The pattern that matches `path` or a folder above it.
    pub fn covering(&self, path: &Path) -> Option<&str> {
        let mut ancestors = path.ancestors().filter(|path| !path.as_os_str().is_empty());
        let matched = ancestors.find(|path| self.whole.is_match(path))?;
        self.whole.matches(matched).first().map(|&index| &*self.written[index])
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.whole.is_match(path)
    }

    /// The pattern that spells out `path` as a folder on its way.
    pub fn approaching(&self, path: &Path) -> Option<&str> {
        self.approaches.matches(path).first().map(|&index| &*self.written[self.approached[index]])
    }

    pub fn may_match_beneath(&self, path: &Path) -> bool {
        self.approaches.is_match(path) || self.expanses.is_match(path)
    }
}

fn glob(names: &[&str]) -> Result<Glob, globset::Error> {
    GlobBuilder::new(&names.join("/")).literal_separator(true).backslash_escape(true).build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(pattern: &str) -> Result<Patterns> {
        Patterns::compile("hide", &[pattern.to_owned()])
    }

    #[test]
    fn a_walk_that_prunes_still_finds_every_match() {
        for (pattern, path) in [
            (".git/hooks", ".git/hooks"),
            ("./keys/", "keys"),
            ("**/*.pem", "a/b/.c\n.pem"),
            ("a/**/z", "a/b/c/z"),
            ("a/**", "a/b"),
            ("*/x/*", "a/x/b"),
            ("{a/b,c}/d", "a/b/d"),
            (".", "a"),
        ] {
            let (patterns, path) = (compile(pattern).unwrap(), Path::new(path));
            assert_eq!(patterns.covering(&path.join("inner")), Some(pattern));
            for folder in path.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
                assert!(patterns.may_match_beneath(folder), "{pattern} beneath {folder:?}");
            }
        }
    }

    #[test]
    fn a_pattern_starts_at_the_root_and_a_star_stays_in_one_name() {
        assert_eq!(compile(".env").unwrap().covering("a/.env".as_ref()), None);
        assert_eq!(compile("*.pem").unwrap().covering("a/b.pem".as_ref()), None);
        assert!(!compile(".git/hooks").unwrap().may_match_beneath("src".as_ref()));
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        for pattern in ["", "/etc/shadow", "../a", "a[", "{a"] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
