//! Which file the service runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Scope;
use crate::cli::failure::{Failure, Outcome};

const FOR_EVERYONE: &str = "/usr/local/bin/agentsd";

pub struct Program {
    /// What the unit names.
    pub path: PathBuf,
    /// Where this program is, if it must first be copied to `path`.
    pub original: Option<PathBuf>,
}

impl Program {
    pub fn for_service(scope: Scope) -> Outcome<Self> {
        let own = own_path()?;
        if scope == Scope::User || own == Path::new(FOR_EVERYONE) || is_public(&own) {
            return Ok(Self { path: own, original: None });
        }
        Ok(Self { path: FOR_EVERYONE.into(), original: Some(own) })
    }

    /// Whether process `pid` runs the file that is at `path` now.
    pub fn is_run_by(&self, pid: &str) -> bool {
        let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
        identity(format!("/proc/{pid}/exe").as_ref()) == identity(&self.path)
    }
}

pub fn own_path() -> Outcome<PathBuf> {
    std::env::current_exe().map_err(|cause| Failure::io("cannot find this program on disk", &cause))
}

/// Whether anyone may run it, and only root change it: it will hold the service's secrets.
fn is_public(program: &Path) -> bool {
    program.ancestors().all(|path| {
        fs::metadata(path).is_ok_and(|file| {
            let needed = if file.is_dir() { 0o001 } else { 0o005 };
            file.uid() == 0 && file.mode() & needed == needed && file.mode() & 0o022 == 0
        })
    })
}
