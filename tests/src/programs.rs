//! Where the programs under test are.

use std::path::{Path, PathBuf};
use std::process::Command;

/// `AGENTSD_BIN`, or else what cargo built last.
pub fn agentsd() -> PathBuf {
    let Some(chosen) = std::env::var_os("AGENTSD_BIN") else { return built("agentsd") };
    let found = Path::new(&chosen).canonicalize();
    found.unwrap_or_else(|cause| panic!("AGENTSD_BIN names {}: {cause}", chosen.display()))
}

pub fn puppet() -> PathBuf {
    built("agentsd-puppet")
}

/// A binary of the workspace, from the same profile as this program.
pub fn built(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("this program's own path");
    let folder = own.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    let path = folder.expect("cargo's target folder").join(name);
    assert!(path.is_file(), "{} is missing; run `cargo build --workspace`", path.display());
    path
}

/// Copies a program with `cp`, into the same inode if `to` exists. A copy written by this process
/// could be "text file busy", because another test's fork would hold it open for a moment.
pub fn install(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    let status = Command::new("cp").args([from.as_ref(), to.as_ref()]).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot write {}", to.as_ref().display());
}
