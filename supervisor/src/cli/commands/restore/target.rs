//! The home that a backup goes into. Its state is built beside its place, and moved there whole.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use agentsd_runtime::home::Home;
use agentsd_runtime::syscalls::sys::BackupEntry;

use super::owner::Owner;
use crate::cli::commands::backup::archive::mode_of;
use crate::cli::failure::{Failure, Outcome};
use crate::disk::{draft_in, is_locked};

pub struct Target {
    pub owner: Owner,
    /// With links resolved, since a rename would replace one.
    state: PathBuf,
    config: PathBuf,
}

/// The state while it is being unpacked. Dropping it removes it.
pub struct Draft {
    folder: PathBuf,
    /// Locked, so that a draft which is there already is one that a killed restore left.
    parent: File,
}

impl Target {
    /// Refuses a home in which a restore could destroy anything.
    pub fn vacant(home: &Home) -> Outcome<Self> {
        let state = fs::canonicalize(&home.state).unwrap_or_else(|_| home.state.clone());
        let shown = state.display();
        let is_empty = match fs::read_dir(&state) {
            Ok(mut entries) => entries.next().is_none(),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !state.is_symlink() => true,
            Err(cause) => return Err(Failure::io(format!("cannot look into {shown}"), &cause)),
        };
        let device = |path: &Path| path.metadata().ok().map(|folder| folder.dev());
        let obstacle = if is_locked(&state) {
            format!("a daemon serves {shown}; stop it and move that folder away")
        } else if !is_empty {
            format!("{shown} is not empty; move it away")
        } else if state.exists() && device(&state) != state.parent().and_then(device) {
            format!("{shown} is a mount point; link it to an empty folder on that disk")
        } else {
            return Ok(Self { owner: Owner::at(&state), state, config: home.config.clone() });
        };
        Err(Failure::failed(format!("{obstacle}, or restore into another --home")))
    }

    pub fn draft(&self) -> io::Result<Draft> {
        let parent = self.state.parent().unwrap_or(&self.state);
        fs::create_dir_all(parent)?;
        let parent = File::open(parent)?;
        parent.try_lock().map_err(|_| io::Error::other("another restore is at work there"))?;
        let folder = self.state.with_added_extension("restoring");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        Ok(Draft { folder, parent })
    }

    /// Writes the configuration, unless there is one. Says whether the file now holds `text`.
    pub fn offer_config(&self, text: &[u8]) -> io::Result<bool> {
        if self.config.symlink_metadata().is_ok() {
            return Ok(fs::read(&self.config).is_ok_and(|existing| existing == text));
        }
        let folder = self.config.parent().unwrap_or(&self.config);
        let keeper = Owner::at(folder);
        keeper.does(|| {
            fs::create_dir_all(folder)?;
            let mut draft = draft_in(folder)?;
            draft.write_all(text)?;
            // As in /etc: the service may read the file, and not change it.
            if keeper.user != self.owner.user && keeper.user.is_root() {
                fchown(draft.as_file(), None, Some(self.owner.group.as_raw()))?;
                draft.as_file().set_permissions(Permissions::from_mode(0o640))?;
            }
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&self.config)?;
            File::open(folder)?.sync_all().map(|()| true)
        })?
    }

    /// Fails if anything has been put in the state's place meanwhile.
    pub fn adopt(&self, draft: &Draft) -> io::Result<()> {
        rustix::fs::syncfs(&draft.parent)?;
        fs::rename(&draft.folder, &self.state)?;
        draft.parent.sync_all()
    }
}

impl Draft {
    pub fn add(&self, entry: &BackupEntry, data: &mut dyn Read) -> io::Result<()> {
        let (path, mode) = (self.folder.join(&*entry.path), mode_of(entry));
        if entry.size.is_none() {
            return DirBuilder::new().mode(mode).create(path);
        }
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        io::copy(data, &mut file).map(drop)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
