//! Checks of the daemon's own files.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{Access, access};

use super::{Facts, Finding, fault, fine, or_fine, warning};
use crate::cli::context::missing_token;
use crate::cli::human;
use crate::daemon::STATE_FORMAT;
use crate::disk::is_locked;

pub fn configuration(facts: &Facts) -> Vec<Finding> {
    let finding = match facts.config.as_ref().map(|config| config.file.as_deref()) {
        Err(error) => fault(error.to_string(), "mend the file; `agentsd config check` reads it"),
        Ok(None) => fine(format!("the defaults; there is no {}", facts.home.config.display())),
        Ok(Some(file)) if file.metadata().is_ok_and(|file| file.mode() & 0o002 != 0) => {
            fault(format!("anyone may change {}", file.display()), shell("chmod o-w", file))
        }
        Ok(Some(file)) => fine(file.display().to_string()),
    };
    vec![finding]
}

pub fn home(facts: &Facts) -> Vec<Finding> {
    let (state, shown) = (&facts.home.state, facts.home.state.display());
    let Ok(folder) = state.metadata() else {
        let mut problem = unmakeable(state);
        // A service's folders may be closed to this user, and still be right.
        if is_served_for_another(facts) {
            problem = Some(closed(state));
        }
        return or_fine(problem, format!("{shown} will be made at the first start"));
    };
    if !folder.is_dir() {
        return vec![fault(format!("{shown} is not a folder"), "move it away")];
    }
    match access(state, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK) {
        Ok(()) => {}
        Err(rustix::io::Errno::ACCESS) if folder.uid() != rustix::process::geteuid().as_raw() => {
            return vec![closed(state)];
        }
        Err(cause) => {
            let cure = "give it mode 700, on a disk that is not read-only";
            return vec![fault(format!("cannot write in {shown}: {cause}"), cure)];
        }
    }
    let inside = |name| fs::read_dir(state.join(name)).into_iter().flatten().flatten();
    let parts = ["", "tokens", "drivers"].into_iter().flat_map(inside);
    let foreign = parts.into_iter().find(|part| {
        part.metadata().is_ok_and(|part| part.uid() != folder.uid() && !part.is_symlink())
    });
    let foreign = foreign.map(|part| {
        let text = format!("{} has another owner than {shown}", part.path().display());
        warning(text, shell(&format!("chown -R {}", folder.uid()), state))
    });
    let secrets = inside("tokens").map(|token| token.path()).chain([state.clone()]);
    let open = secrets.filter(|path| path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0));
    let open = open.map(|path| {
        fault(format!("{} is open to other users", path.display()), shell("chmod go=", &path))
    });
    or_fine(open.chain(foreign), format!("{shown} is private"))
}

pub fn socket(facts: &Facts) -> Vec<Finding> {
    let socket = &facts.home.socket;
    let problem = match (facts.home.check_socket_path(), socket.symlink_metadata()) {
        (Err(error), _) => {
            let (text, cure) = error.message.rsplit_once("; ").unwrap_or((&error.message, ""));
            Some(fault(text, cure))
        }
        (Ok(()), Ok(file)) if file.file_type().is_socket() => None,
        (Ok(()), Ok(_)) => {
            Some(fault(format!("{} is not a socket", socket.display()), "move it away"))
        }
        (Ok(()), Err(_)) => unmakeable(socket),
    };
    or_fine(problem, socket.display().to_string())
}

pub fn state_format(facts: &Facts) -> Vec<Finding> {
    let file = facts.home.state.join("format");
    let finding = match fs::read_to_string(&file).map(|text| text.trim().parse()) {
        Ok(Ok(STATE_FORMAT)) => fine(STATE_FORMAT.to_string()),
        Ok(Ok(found)) if found > STATE_FORMAT => fault(
            format!("the state has format {found}, and this agentsd reads only {STATE_FORMAT}"),
            "upgrade agentsd",
        ),
        // The check of the home speaks for these.
        Err(cause) if cause.kind() != io::ErrorKind::InvalidData => return Vec::new(),
        _ => fault(
            format!("{} is damaged", file.display()),
            format!("write the number {STATE_FORMAT} in it, or restore a backup"),
        ),
    };
    vec![finding]
}

pub fn tokens(facts: &Facts) -> Vec<Finding> {
    let missing = facts.home.missing_tokens();
    // A daemon writes those that it lacks when it starts.
    if missing.is_empty() || !is_locked(&facts.home.state) {
        return Vec::new();
    }
    let explained = missing.iter().map(|agent| missing_token(&facts.home, agent));
    explained.map(|[cause, cure]| fault(cause, cure)).collect()
}

pub fn workspaces(facts: &Facts) -> Vec<Finding> {
    let Ok(config) = &facts.config else { return Vec::new() };
    let problems = config.agents.iter().flat_map(|(name, agent)| {
        let workspace = &*agent.grant.workspace;
        agent.grant.readable_roots().filter_map(move |root| {
            let missing = root.metadata().is_err_and(|e| e.kind() == io::ErrorKind::NotFound);
            let shown = format!("{}, of the agent {name},", root.display());
            match (missing, root == workspace) {
                (true, true) if facts.report.is_err() => unmakeable(root),
                (true, true) => Some(fault(format!("{shown} is gone"), shell("mkdir -p", root))),
                (true, false) => {
                    Some(warning(format!("{shown} is not there"), "make it, or mend the grant"))
                }
                (false, true) if root.is_file() => {
                    Some(fault(format!("{shown} is a file"), "name a folder as its `workspace`"))
                }
                (false, _) => None,
            }
        })
    });
    let later = if facts.report.is_err() { ", or will be made at the start" } else { "" };
    or_fine(problems, format!("each agent's is there{later}"))
}

/// Why this user could not make `path`, with the folders that lead to it.
fn unmakeable(path: &Path) -> Option<Finding> {
    let nearest = path.ancestors().skip(1).find(|folder| folder.exists())?;
    let cause = match access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
        _ if !nearest.is_dir() => "it is not a folder".to_owned(),
        allowed => allowed.err()?.to_string(),
    };
    let text = format!("cannot make {} in {}: {cause}", path.display(), nearest.display());
    Some(fault(text, "make the folder for the daemon's user, or choose another place"))
}

fn is_served_for_another(facts: &Facts) -> bool {
    let user = rustix::process::geteuid().as_raw();
    facts.home.socket.metadata().is_ok_and(|socket| socket.uid() != user)
}

fn closed(state: &Path) -> Finding {
    let text = format!("{} is another user's, so it was not checked", state.display());
    warning(text, "run this as that user, or as root")
}

fn shell(command: &str, path: &Path) -> String {
    format!("{command} {}", human::command(&[path.display().to_string()]))
}
