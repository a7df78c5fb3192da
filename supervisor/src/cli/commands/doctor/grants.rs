//! Checks of what the configuration leaves open.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agentsd_runtime::Grant;
use agentsd_runtime::grant::{Exceptions, Layout};

use super::{Facts, Finding, or_fine, warning};

pub fn sandbox(facts: &Facts) -> Vec<Finding> {
    let Ok(config) = &facts.config else { return Vec::new() };
    let agents = config.agents.iter().filter(|(_, agent)| !agent.grant.sandbox).map(|(name, _)| {
        let text = format!("the commands of {name} can do all that the daemon's user can");
        warning(text, format!("remove `agents.{name}.sandbox`"))
    });
    let drivers = config.drivers.iter().filter(|(_, driver)| driver.enabled && !driver.sandbox);
    let drivers = drivers.map(|(name, _)| {
        let text = format!("the driver {name} can do all that the daemon's user can");
        warning(text, format!("remove `drivers.{name}.sandbox`"))
    });
    or_fine(agents.chain(drivers), "on, for every agent and driver")
}

pub fn hidden_files(facts: &Facts) -> Vec<Finding> {
    let agents = facts.config.iter().flat_map(|config| &config.agents);
    let exposed =
        agents.filter(|(_, agent)| !agent.grant.hide.is_empty()).filter_map(|(name, agent)| {
            let files = hidden_yet_tracked(&agent.grant);
            let first = files.first()?.display();
            let more = if files.len() > 1 {
                format!(" (and {} more)", files.len() - 1)
            } else {
                String::new()
            };
            Some(warning(
                format!(
                    "{first}{more} is hidden from {name}, but git tracks it: its history exposes it"
                ),
                "take it out of the history and change its secrets, or hide `.git` too",
            ))
        });
    exposed.collect()
}

fn hidden_yet_tracked(grant: &Grant) -> Vec<PathBuf> {
    let Ok(exceptions) = Exceptions::compile(grant) else { return Vec::new() };
    let layout = Layout::survey(grant, &exceptions, false);
    let is_hidden = |path: &Path| layout.hide.covering(path).is_some();
    let has_readable_history = |root: &&Path| {
        let repository = root.ancestors().map(|up| up.join(".git")).find(|git| git.exists());
        repository.is_some_and(|git| layout.root_of(&git, false).is_some() && !is_hidden(&git))
    };
    let roots = layout.roots.iter().map(|root| &*root.path).filter(has_readable_history);
    let mut files: Vec<_> = roots.flat_map(tracked).filter(|file| is_hidden(file)).collect();
    files.sort();
    files.dedup();
    files
}

/// None where there is no git, or where it distrusts the repository.
fn tracked(folder: &Path) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    // An agent may have written the repository's settings, so git must run nothing that they name.
    git.args(["-c", "core.fsmonitor=", "ls-files", "-z"]).env("GIT_ALLOW_PROTOCOL", "");
    let listed = git.current_dir(folder).stdin(Stdio::null()).output();
    let names = listed.map(|listed| listed.stdout).unwrap_or_default();
    let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| folder.join(OsStr::from_bytes(name))).collect()
}
