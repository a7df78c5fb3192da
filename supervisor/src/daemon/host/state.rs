//! The state folder: its lock, its format and its tokens.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentsd_runtime::home::Home;
use agentsd_runtime::wire::OPERATOR;
use anyhow::{Context, bail};

use crate::config::{AgentConfig, Config};
use crate::daemon::bus::Enrolment;
use crate::disk::{delete_drafts, draft_in, publish};

/// The version of the folder's layout, of the tokens and of the records. Drivers version their own.
pub const FORMAT: u32 = 1;
const TOKEN_BYTES: usize = 32;
/// A daemon that was killed a moment ago may not have let go yet.
const LOCK_TRIES: u32 = 25;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// Proof that no other daemon uses this state.
pub struct StateFolder {
    pub home: Home,
    /// On the folder itself, which a cleaner of old files leaves alone.
    _lock: File,
}

impl StateFolder {
    pub fn lock(home: &Home) -> anyhow::Result<Self> {
        let state = &home.state;
        let cannot = |what: &str| format!("cannot {what} {}", state.display());
        fs::create_dir_all(state.parent().unwrap_or(state)).with_context(|| cannot("make"))?;
        make_private_folder(state).with_context(|| cannot("make"))?;
        let lock = File::open(state).with_context(|| cannot("open"))?;
        for tries_left in (0..LOCK_TRIES).rev() {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if tries_left > 0 => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::WouldBlock) => {
                    let pid = fs::read_link(state.join("pid")).unwrap_or_else(|_| "PID".into());
                    bail!(
                        "a daemon already serves {}; stop it with `kill {}`, or give this one \
                         another --home",
                        state.display(),
                        pid.display()
                    );
                }
                Err(TryLockError::Error(cause)) => return Err(cause).context(cannot("lock")),
            }
        }
        check_format(state)?;
        delete_drafts(state);
        delete_drafts(&home.tokens());
        fs::set_permissions(state, Permissions::from_mode(0o700))
            .with_context(|| cannot("protect"))?;
        // A link holds its text in its inode, so a full disk does not keep the daemon from starting.
        let _ = fs::remove_file(state.join("pid"));
        std::os::unix::fs::symlink(std::process::id().to_string(), state.join("pid"))
            .and_then(|()| home.record_socket())
            .with_context(|| cannot("write in"))?;
        Ok(Self { home: home.clone(), _lock: lock })
    }

    /// Gives each agent and the operator a token, keeping those that they have.
    pub fn enrol(&self, config: &Config) -> anyhow::Result<BTreeMap<String, Enrolment>> {
        let operator = (OPERATOR.to_owned(), AgentConfig::default());
        let mut enrolments = BTreeMap::new();
        for (name, config) in config.agents.clone().into_iter().chain([operator]) {
            let file = self.home.token_file(&name);
            let token = match fs::read_to_string(&file) {
                Ok(token) if !token.trim().is_empty() => token.trim().to_owned(),
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(cause).context(format!("cannot read {}", file.display()));
                }
                _ => self.new_token(&name)?,
            };
            enrolments.insert(name, Enrolment { config, token });
        }

        let (file, names) = (self.home.agents_file(), config.agents.keys());
        let list: String = names.map(|name| format!("{name}\n")).collect();
        if fs::read_to_string(&file).ok().as_ref() != Some(&list) {
            write_whole(&file, &list)?;
        }
        for (name, agent) in &config.agents {
            let workspace = &*agent.grant.workspace;
            if let Err(cause) = fs::create_dir_all(workspace) {
                tracing::warn!(
                    "cannot make {}, the workspace of `{name}`: {cause}",
                    workspace.display()
                );
            }
        }
        Ok(enrolments)
    }

    pub fn new_token(&self, agent: &str) -> anyhow::Result<String> {
        let token = new_token().context("cannot make a token")?;
        write_whole(&self.home.token_file(agent), &format!("{token}\n"))?;
        Ok(token)
    }
}

pub fn new_token() -> io::Result<String> {
    super::random_hex(TOKEN_BYTES)
}

pub fn folder_of(driver: &str, home: &Home) -> PathBuf {
    home.state.join("drivers").join(driver)
}

pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn check_format(state: &Path) -> anyhow::Result<()> {
    let file = state.join("format");
    let text = match fs::read_to_string(&file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            return write_whole(&file, &format!("{FORMAT}\n"));
        }
        text => text.with_context(|| format!("cannot read {}", file.display()))?,
    };
    match text.trim().parse::<u32>() {
        Ok(FORMAT) => Ok(()),
        Ok(newer @ 2..) => bail!(
            "{} has format {newer}, and this agentsd reads only {FORMAT}; upgrade agentsd. \
             Nothing was changed",
            state.display()
        ),
        _ => bail!("{} is damaged: it should hold the number {FORMAT}", file.display()),
    }
}

/// Durably, privately, and in one step.
fn write_whole(file: &Path, text: &str) -> anyhow::Result<()> {
    let folder = file.parent().unwrap_or(file);
    let write = || {
        make_private_folder(folder)?;
        let mut draft = draft_in(folder)?;
        draft.write_all(text.as_bytes())?;
        publish(draft, file)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
