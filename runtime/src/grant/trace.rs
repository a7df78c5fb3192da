//! Where a path leads. Nothing here grants anything: the result is only a name to be judged.

use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// What a path means if its last name is a link.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    Keep,
}

#[derive(Default)]
pub struct Trace {
    /// Absolute, and free of links and `..`. It need not exist.
    pub path: PathBuf,
    /// Where the links that were followed lie.
    pub links: Vec<PathBuf>,
    /// The links never end, and `path` is one of them.
    pub looped: bool,
    /// The first thing that `..` stepped out of although it is no folder.
    pub dead_end: Option<(PathBuf, Errno)>,
}

/// Follows `path` from `start`, which has no link in it. This never fails, since the kind of failure
/// would tell an agent what exists outside its grant.
pub fn trace(start: &Path, path: &Path, last: LastLink) -> Trace {
    let mut trace = Trace { path: start.to_owned(), ..Trace::default() };
    let mut rest = trace.advance(path, last);
    while let Some(path) = rest {
        rest = trace.advance(&path, last);
    }
    trace
}

impl Trace {
    /// Goes along `path` as far as its first link, and returns what is then left to follow.
    fn advance(&mut self, path: &Path, last: LastLink) -> Option<PathBuf> {
        let mut components = path.components();
        while let Some(component) = components.next() {
            match component {
                Component::RootDir => self.path = "/".into(),
                Component::CurDir | Component::Prefix(_) => {}
                Component::ParentDir => self.step_out(),
                Component::Normal(name) => {
                    self.path.push(name);
                    if last == LastLink::Keep && components.clone().next().is_none() {
                        break;
                    }
                    let Ok(target) = self.path.read_link() else { continue };
                    if self.links.len() == MOST_LINKS {
                        self.looped = true;
                        break;
                    }
                    self.links.push(self.path.clone());
                    self.path.pop();
                    return Some(target.join(components.as_path()));
                }
            }
        }
        None
    }

    fn step_out(&mut self) {
        if self.dead_end.is_none() {
            let fault = rustix::fs::stat(self.path.join(".")).err();
            self.dead_end = fault.map(|errno| (self.path.clone(), errno));
        }
        self.path.pop();
    }
}
