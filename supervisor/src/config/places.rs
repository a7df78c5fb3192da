//! Makes the paths and commands in a file absolute. Links stay as they are: a virtual environment's
//! `python` is a link, and stops being that environment once it is resolved.

use std::path::{Path, PathBuf};

use agentsd_runtime::FilePath;
use agentsd_runtime::home::Home;
use agentsd_runtime::text::quote;
use nix::unistd::User;

use super::field::Field;
use super::yaml::Value;

pub struct Places<'a> {
    pub home: &'a Home,
    pub file: Option<&'a Path>,
    /// With no file this is `/`, since drivers run here and the file's folder may not exist.
    pub folder: &'a Path,
}

impl<'a> Places<'a> {
    pub fn new(home: &'a Home, file: Option<&'a Path>) -> Self {
        Self { home, file, folder: file.and_then(Path::parent).unwrap_or(Path::new("/")) }
    }

    /// The daemon's own files, which no grant covers.
    pub fn reserved(&self) -> Vec<FilePath> {
        let Home { config, state, socket, .. } = self.home;
        let explicit = self.file.filter(|file| file != config);
        // The service's `EnvironmentFile`, which holds its secrets.
        let environment = config.with_file_name("environment");
        explicit
            .into_iter()
            .chain([&**config, &environment, state, socket])
            .map(FilePath::from)
            .collect()
    }

    /// A root of a grant.
    pub fn root(&self, text: &str) -> Result<FilePath, String> {
        let root = self.path(text)?;
        if root.starts_with(&self.home.state) {
            let root = root.display();
            return Err(format!("no grant covers {root}, the daemon's state; pick another folder"));
        }
        Ok(root.into())
    }

    /// A list of words, or one string of them as a shell would split it.
    pub fn command(&self, field: &Field) -> Option<Vec<String>> {
        let words = match &field.node.value {
            Value::Scalar { .. } => field.parse(split)?,
            _ => {
                let words = field.items().into_iter().map(|word| word.parse(|w| Ok(w.to_owned())));
                words.collect::<Option<_>>()?
            }
        };
        if words.first().is_none_or(String::is_empty) {
            return field.refuse("a command needs a program; name one, or remove the key");
        }
        let words = words.into_iter().enumerate().map(|(index, word)| {
            let is_path = if index == 0 { word.contains('/') } else { word.starts_with("~/") };
            if !is_path {
                return Ok(word);
            }
            let path = self.path(&word)?.into_os_string().into_string();
            path.map_err(|path| format!("the path {} is not UTF-8", path.display()))
        });
        words.collect::<Result<_, String>>().map_or_else(|cause| field.refuse(cause), Some)
    }

    fn path(&self, text: &str) -> Result<PathBuf, String> {
        absolute(self.folder, text)
    }
}

/// `text` as a path, which starts at `folder` unless it says otherwise.
pub fn absolute(folder: &Path, text: &str) -> Result<PathBuf, String> {
    let path = match text.strip_prefix('~') {
        Some(rest) => {
            let (user, rest) = rest.split_once('/').unwrap_or((rest, ""));
            home_folder(user)?.join(rest.trim_start_matches('/'))
        }
        None if text.is_empty() => {
            return Err("a path cannot be empty; `.` is this file's folder".to_owned());
        }
        None if text.starts_with('$') => {
            return Err("variables are not expanded; write the path out, or use ~".to_owned());
        }
        None => PathBuf::from(text),
    };
    Ok(folder.join(path).components().collect())
}

pub fn user(name: &str) -> Result<User, String> {
    match User::from_name(name) {
        Ok(Some(user)) => Ok(user),
        Ok(None) => Err(format!("this machine has no user {}", quote(name))),
        Err(cause) => Err(format!("cannot look up the user {}: {cause}", quote(name))),
    }
}

fn home_folder(of: &str) -> Result<PathBuf, String> {
    if !of.is_empty() {
        return Ok(user(of)?.dir);
    }
    std::env::home_dir().ok_or_else(|| "this user has no home folder; write the path out".into())
}

fn split(line: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(line).ok_or("a quotation mark in the command is never closed")?;
    let operators = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"];
    match words.iter().find(|word| operators.contains(&word.as_str())) {
        Some(word) => Err(format!("`{word}` needs a shell; write the command as [sh, -c, \"…\"]")),
        None => Ok(words),
    }
}
