//! The program's command, as it must be spelt from the workspace, and what it needs to read.
//!
//! This is narrower than what a plugin's command brings: no variable, and no word inside an
//! argument, adds to it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agentsd_runtime::text::quote;

use crate::confine::{holder, is_interpreter};

/// What an interpreter keeps beside `bin`. Never the whole of its prefix, which may be a home.
const INSTALLED: [&str; 5] = ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"];
const HEADER_BYTES: u64 = 64 * 1024;

pub struct Command {
    /// As it was typed.
    pub words: Vec<String>,
    /// Absolute, and not resolved: a virtual environment's `python` is a link.
    pub program: String,
    pub arguments: Vec<String>,
    /// Some may not exist.
    pub readable: Vec<PathBuf>,
}

impl Command {
    pub fn find(program: &str, arguments: &[String]) -> Result<Self, String> {
        let words = std::iter::once(program.to_owned()).chain(arguments.to_vec()).collect();
        let found = which::which(program).ok().and_then(|path| std::path::absolute(path).ok());
        let found = found.and_then(|path| path.into_os_string().into_string().ok());
        let program = found.ok_or_else(|| match Path::new(program).is_file() {
            true => format!("{} cannot be run; put its interpreter before it", quote(program)),
            false => format!("there is no program {}", quote(program)),
        })?;
        let mut command = Self { words, program, arguments: Vec::new(), readable: Vec::new() };
        let program = PathBuf::from(&command.program);
        for program in interpreter_of(&program).into_iter().chain([program]) {
            command.add_program(&program);
        }
        command.arguments = arguments.iter().map(|word| command.add_argument(word)).collect();
        Ok(command)
    }

    /// A file, alone or after `--option=`, becomes readable and absolute.
    fn add_argument(&mut self, word: &str) -> String {
        let value = word.split_once('=').filter(|_| word.starts_with('-'));
        let value = value.map_or(word, |(_, value)| value);
        let file = std::path::absolute(value).ok().filter(|file| file.is_file());
        let Some(name) = file.as_ref().and_then(|file| file.to_str()) else { return word.into() };
        self.readable.push(name.into());
        format!("{}{name}", &word[..word.len() - value.len()])
    }

    fn add_program(&mut self, program: &Path) {
        self.readable.push(program.to_owned());
        let settings = holder(program, "bin").map(|it| (it, start_of(&it.join("pyvenv.cfg"))));
        let mut programs = vec![program.to_owned()];
        if let Some((environment, settings)) = settings.filter(|(_, text)| !text.is_empty()) {
            let settings = settings.lines().filter_map(|line| line.split_once('='));
            let bases = settings.filter(|(key, _)| key.trim() == "home");
            programs.extend(bases.map(|(_, bin)| Path::new(bin.trim()).join("python3")));
            programs.push(environment.join("bin/python3"));
        }
        programs.extend(programs.clone().iter().flat_map(|program| program.canonicalize()));
        for program in programs.iter().filter(|it| is_interpreter(it) && it.is_file()) {
            let prefix = holder(program, "bin").into_iter();
            self.readable.extend(prefix.flat_map(|it| INSTALLED.map(|part| it.join(part))));
            // A shim of pyenv or its kin runs one of that manager's installations.
            let is_home = |it: &Path| std::env::home_dir().is_some_and(|home| home.starts_with(it));
            self.readable
                .extend(holder(program, "shims").filter(|it| !is_home(it)).map(Into::into));
        }
    }
}

/// What a script's first line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let start = start_of(script);
    let mut words = start.lines().next()?.strip_prefix("#!")?.split_whitespace();
    let first = Path::new(words.next()?);
    let name = if first.ends_with("env") {
        words.find(|it| !it.starts_with('-'))?.as_ref()
    } else {
        first
    };
    which::which(name).ok().filter(|program| program.is_absolute())
}

/// Empty if it cannot be read.
pub fn start_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        let _ = File::open(file).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
