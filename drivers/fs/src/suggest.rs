//! "Did you mean", for a path that leads nowhere.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::join;
use agentsd_runtime::{Error, text};
use rustix::fs::{Dir, OFlags};
use rustix::io::Errno;

use crate::access::{Access, LastLink, Place, Policy, View, shown};
use crate::walk::entries;

const SUGGESTIONS: usize = 3;

/// Programs ask for missing paths all the time, so a miss must stay cheap in a huge folder too.
const NAMES_COMPARED: usize = 5_000;

/// If `error` says that one of `paths` is missing, adds the nearest that the agent may see.
pub fn amend(mut error: Error, policy: &Policy, paths: &[PathBuf], last: LastLink) -> Error {
    if error.errno != Some(Errno::NOENT.raw_os_error()) {
        return error;
    }
    let Ok(view) = policy.view(Access::Read) else { return error };
    let mut places = paths.iter().map_while(|path| view.resolve(path, last).ok());
    let missing = places.find(|place| place.existing().is_err());
    if let Some(near) = missing.and_then(|place| near(&view, &place)).filter(|it| !it.is_empty()) {
        error.message += &format!("; did you mean {}?", near.join(" or "));
    }
    error
}

fn near(view: &View, place: &Place) -> Option<Vec<String>> {
    let depth = place.way().take_while(|(folder, _)| folder.is_ok()).count();
    let folder: PathBuf = place.path().iter().take(depth).collect();
    let mut rest = place.path().iter().skip(depth);
    let (typed, rest) = (rest.next()?.to_string_lossy(), rest.collect::<PathBuf>());

    let mut names = alike(view, &folder, &typed)?;
    let best = std::iter::from_fn(|| {
        let nearest = text::nearest(&typed, names.iter().map(String::as_str))?;
        let index = names.iter().position(|name| name == nearest)?;
        Some(folder.join(names.remove(index)))
    });
    let exists =
        |path: &Path| view.resolve(path, LastLink::Keep).is_ok_and(|it| it.existing().is_ok());
    let start = view.workspace().filter(|_| place.was_relative());
    let spell = |path: PathBuf| {
        let whole = join(&path, &rest);
        let path = if whole != path && exists(&whole) { whole } else { path };
        format!("`{}`", shown(start.and_then(|it| path.strip_prefix(it).ok()).unwrap_or(&path)))
    };
    Some(best.take(SUGGESTIONS).map(spell).collect())
}

/// The names in `folder` that come close to `typed`, if the agent may list it.
fn alike(view: &View, folder: &Path, typed: &str) -> Option<Vec<String>> {
    let slot = view.resolve(folder, LastLink::Keep).ok()?.slot().ok()?;
    let mut dir = Dir::new(slot.open(OFlags::DIRECTORY).ok()?).ok()?;
    let mut names: Vec<_> = (entries(&mut dir).take(NAMES_COMPARED).map_while(Result::ok))
        .filter_map(|(name, _)| OsString::into_string(name).ok())
        .filter(|name| name != typed && text::nearest(typed, [name.as_str()]).is_some())
        .filter(|name| !view.hides(&folder.join(name)))
        .collect();
    names.sort();
    Some(names)
}
