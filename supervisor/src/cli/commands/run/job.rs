//! All that a run is given, checked before anything is made or started.

use std::path::{Path, PathBuf};

use agentsd_runtime::grant::{LastLink, WorkspaceAccess, trace};
use agentsd_runtime::wire::limits::MIB;
use serde_json::{Value, json};

use super::Args;
use super::archive;
use super::command::{Command, start_of};
use super::gateway::{Provider, SHORTEST_SECRET};
use crate::cli::occasion::Terms;
use crate::config::DEFAULT_PROTECT;
use crate::config::profile::{self, Loaded, Overrides, Profile, Refusal, WriteMode};
use crate::disk::read_up_to;

const LONGEST_PROMPT: usize = 16 * MIB;
/// Where people keep a key, at the top of a project.
const KEY_FILES: [&str; 3] = [".env", ".env.local", ".envrc"];
const CHANGES_FILES: [&str; 4] = ["fs.write", "fs.patch", "fs.mkdir", "fs.rename"];
const DELETES_FILES: [&str; 2] = ["fs.delete", "fs.consume"];
const READS_MEMORY: [&str; 3] = ["memory.read", "memory.list", "memory.search"];

/// Its paths are absolute and UTF-8.
pub struct Job {
    pub loaded: Loaded,
    pub overrides: Overrides,
    pub prompt: String,
    /// Free of links.
    pub runs: PathBuf,
    /// Likewise. `None` for a new one in the archive.
    pub workspace: Option<PathBuf>,
    /// `skills.paths`, and each `--read`.
    pub readable: Vec<PathBuf>,
    /// `None` for a dry run.
    pub launch: Option<(Command, Provider)>,
}

impl Job {
    pub fn check(args: Args) -> Result<Self, Refusal> {
        let Args { config, prompt, prompt_file, sandbox, set, read, allow_delete, .. } = args;
        let overrides = Overrides { set, sandbox, read, allow_delete };
        let loaded = profile::load(&config, &overrides)?;
        let profile = &loaded.profile;
        let prompt = prompt_file.map_or(Ok(prompt.unwrap_or_default()), |file| read_prompt(&file));
        let prompt = prompt.map_err(blame("--prompt-file"))?;
        let runs = locate(&args.runs_dir).map_err(blame("--runs-dir"))?;
        let workspace = profile.workspace.sandbox.as_ref().map(|it| workspace(it.as_ref(), &runs));
        let workspace =
            workspace.transpose().map_err(|it| loaded.refuse("workspace.sandbox", it))?;

        let mut readable: Vec<_> = profile.skills.paths.iter().map(PathBuf::from).collect();
        for path in overrides.read.iter().map(Path::new) {
            let found = path.metadata().map_err(|cause| format!("{}: {cause}", path.display()));
            readable.push(found.and_then(|_| absolute(path)).map_err(blame("--read"))?);
        }
        let launch = match args.command.split_first() {
            Some((program, arguments)) => {
                let command = Command::find(program, arguments).map_err(blame("COMMAND"))?;
                Some((command, Provider::of(&loaded)?))
            }
            None => None,
        };
        let job = Self { loaded, overrides, prompt, runs, workspace, readable, launch };
        job.keep_the_key_out(&args.command).map(|()| job)
    }

    pub fn profile(&self) -> &Profile {
        &self.loaded.profile
    }

    /// The agent's grant, as the configuration would have it.
    pub fn grant(&self, workspace: &Path) -> Value {
        let Profile { tools, memory, .. } = self.profile();
        let access = tools.filesystem.access();
        let (mut allow, mut deny) = (Vec::new(), Vec::new());
        allow.extend((access > WorkspaceAccess::None).then_some("fs.*"));
        deny.extend(CHANGES_FILES.into_iter().filter(|_| access < WorkspaceAccess::Write));
        deny.extend(DELETES_FILES.into_iter().filter(|_| access < WorkspaceAccess::Full));
        allow.extend(tools.shell.enabled.then_some("proc.*"));
        match memory.write_mode {
            _ if !memory.enabled => {}
            WriteMode::Disabled => allow.extend(READS_MEMORY),
            WriteMode::Candidate | WriteMode::External => allow.push("memory.*"),
        }
        json!({
            "workspace": workspace, "allow": allow, "deny": deny, "read": self.readable,
            "protect": self.protected(workspace), "scopes": memory.scopes,
            "limits": {"max_file_bytes": tools.filesystem.max_file_bytes},
        })
    }

    /// A workspace may hold the archives, the profile and the skills. A run that could change them
    /// would forge its record, or write the next one's rules.
    pub fn protected(&self, workspace: &Path) -> Vec<String> {
        let skills = self.loaded.skills.iter().map(|skill| &skill.folder);
        let paths = [&self.runs, &self.loaded.file].into_iter().chain(&self.readable).chain(skills);
        let names = paths.flat_map(|path| [absolute(path), locate(path)]).flatten();
        let inside =
            names.filter_map(|path| Some(escape(path.strip_prefix(workspace).ok()?.to_str()?)));
        let is_pattern = |it: &String| !it.is_empty() && !it.split('/').any(|name| name == "..");
        let all = DEFAULT_PROTECT.map(str::to_owned).into_iter().chain(inside.filter(is_pattern));
        std::collections::BTreeSet::from_iter(all).into_iter().collect()
    }

    /// All of these are archived, or shown to the program.
    fn keep_the_key_out(&self, command: &[String]) -> Result<(), Refusal> {
        let Some(variable) = &self.profile().model.api_key_env else { return Ok(()) };
        let key = std::env::var(variable).unwrap_or_default();
        let holders = [
            ("--prompt", &self.prompt),
            ("COMMAND", &command.concat()),
            ("--set", &self.overrides.set.concat()),
            ("--config", &(self.profile().to_yaml() + &self.loaded.system_prompt(&Vec::new()))),
        ];
        let holds = |text: &str| key.trim().len() >= SHORTEST_SECRET && text.contains(key.trim());
        if let Some((field, _)) = holders.into_iter().find(|(_, text)| holds(text)) {
            return Err(blame(field)(format!(
                "this holds the key that is in {variable}; take it out"
            )));
        }
        for (field, place) in self.places() {
            let mut files =
                KEY_FILES.map(|name| place.join(name)).into_iter().chain([place.clone()]);
            if let Some(file) = files.find(|file| holds(&start_of(file))) {
                return Err(blame(field)(format!(
                    "the run could read {}, which holds the key that is in {variable}; keep the \
                     key outside what the run is given",
                    file.display()
                )));
            }
        }
        Ok(())
    }

    /// The files and folders that the program is given, each with what gives it.
    fn places(&self) -> impl Iterator<Item = (&str, &PathBuf)> {
        let is_shown = self.profile().tools.filesystem.access() > WorkspaceAccess::None;
        let workspace = self.workspace.as_ref().filter(|_| is_shown);
        let named = self.launch.iter().flat_map(|(command, _)| &command.readable);
        let (skills, read) = self.readable.split_at(self.profile().skills.paths.len());
        (workspace.map(|it| ("workspace.sandbox", it)).into_iter())
            .chain(skills.iter().map(|it| ("skills.paths", it)))
            .chain(read.iter().map(|it| ("--read", it)))
            .chain(named.map(|it| ("COMMAND", it)))
    }
}

fn blame(option: &str) -> impl Fn(String) -> Refusal {
    move |cause| Refusal {
        message: format!("{option}: {cause}"),
        field: Some(option.into()),
        line: None,
    }
}

fn read_prompt(file: &Path) -> Result<String, String> {
    let name = file.display();
    let bytes = read_up_to(file, LONGEST_PROMPT)
        .map_err(|cause| format!("cannot read {name}: {cause}"))?
        .ok_or_else(|| format!("{name} has more than 16 MiB; put data in the workspace instead"))?;
    let text = str::from_utf8(&bytes).map_err(|cause| format!("{cause}; save {name} as UTF-8"))?;
    Ok(profile::plain(text))
}

/// One that does not exist yet is made with the archive.
fn workspace(folder: &Path, runs: &Path) -> Result<PathBuf, String> {
    let folder = locate(folder)?;
    if folder == runs {
        return Err("the archives go here; name another folder, or another --runs-dir".to_owned());
    }
    if [archive::SYSTEM_PROMPT, archive::AUDIT].iter().all(|name| folder.join(name).is_file()) {
        let inner = folder.join(archive::WORKSPACE);
        return Err(format!("this is a run's archive; did you mean {}?", inner.display()));
    }
    if folder.exists() { Terms::workspace(&folder) } else { Ok(folder) }
}

fn absolute(path: &Path) -> Result<PathBuf, String> {
    let found = std::path::absolute(path).map_err(|cause| format!("{}: {cause}", path.display()));
    found.and_then(utf8)
}

/// Where `path` leads, whether or not anything is there.
fn locate(path: &Path) -> Result<PathBuf, String> {
    utf8(trace(Path::new("/"), &absolute(path)?, LastLink::Follow).path)
}

fn utf8(path: PathBuf) -> Result<PathBuf, String> {
    if path.to_str().is_some() { Ok(path) } else { Err(format!("{} is not UTF-8", path.display())) }
}

/// A pattern that matches just this path.
fn escape(path: &str) -> String {
    path.chars()
        .flat_map(|c| "*?[]{}\\!~".contains(c).then_some('\\').into_iter().chain([c]))
        .collect()
}
