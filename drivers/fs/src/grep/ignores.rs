//! What git would ignore. The library's own walk opens files by their paths and knows no grant, so
//! only its matcher is used: rules are read here, and only from files that the agent may read.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::Path;

use agentsd_runtime::wire::limits::KIB;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{OFlags, ResolveFlags};

use crate::access::{LastLink, View, open_beneath};
use crate::glob::LONGEST_PATTERN;
use crate::tree::Scope;

/// The later of these has the last word.
const RULE_FILES: [&str; 2] = [".git/info/exclude", ".gitignore"];

/// How much of each is read.
const LARGEST_RULE_FILE: u64 = 256 * KIB as u64;

/// The rules that one folder brings.
#[derive(Default)]
pub struct Rules {
    patterns: Option<Gitignore>,
    /// The folder is the top of a repository, so no rule from above it counts.
    is_top: bool,
}

impl Rules {
    /// As in git, a file that cannot be read and a line that makes no sense are passed over.
    pub fn read(view: &View, folder: impl AsFd, path: &Path) -> Self {
        let open = |name: &str, flags| {
            let opened = || open_beneath(&folder, name, flags, ResolveFlags::empty()).ok();
            (!view.hides(&path.join(name))).then(opened).flatten().map(File::from)
        };
        let mut patterns = GitignoreBuilder::new(path);
        for name in RULE_FILES {
            let mut bytes = Vec::new();
            // Look first: merely to open a FIFO or a device has effects.
            if open(name, OFlags::PATH).is_some_and(|it| it.metadata().is_ok_and(|it| it.is_file()))
                && let Some(file) = open(name, OFlags::NONBLOCK | OFlags::NOCTTY)
            {
                let _ = file.take(LARGEST_RULE_FILE).read_to_end(&mut bytes);
            }
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            for line in text.lines().filter(|line| line.len() <= LONGEST_PATTERN) {
                let _ = patterns.add_line(None, line);
            }
        }
        let is_top = open(".git", OFlags::PATH | OFlags::NOFOLLOW).is_some();
        Self { patterns: patterns.build().ok(), is_top }
    }
}

/// The rules of the folders above the scope's place that the agent may read, the innermost first.
pub fn above(scope: &Scope) -> Vec<Rules> {
    let folders = scope.place.path().ancestors().skip(1).map_while(|path| {
        let slot = scope.view.resolve(path, LastLink::Keep).ok()?.slot().ok()?;
        Some(Rules::read(&scope.view, slot.open(OFlags::PATH | OFlags::DIRECTORY).ok()?, path))
    });
    folders.collect()
}

/// `rules` are those of the folders above `path`, the innermost first.
pub fn is_ignored<'a>(
    rules: impl Iterator<Item = &'a Rules>,
    path: &Path,
    is_folder: bool,
) -> bool {
    if path.as_os_str().as_encoded_bytes().ends_with(b"/.git") {
        return true;
    }
    for Rules { patterns, is_top } in rules {
        let verdict = patterns.as_ref().map(|patterns| patterns.matched(path, is_folder));
        match verdict.filter(|verdict| !verdict.is_none()) {
            Some(verdict) => return verdict.is_ignore(),
            None if *is_top => break,
            None => {}
        }
    }
    false
}
