//! What a command must be able to read in order to start: its programs, their interpreters'
//! installations, and the files that it names.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::{LastLink, trace};

const SHELLS: [&str; 6] = ["ash", "bash", "dash", "ksh", "sh", "zsh"];
const INTERPRETERS: [&str; 15] = [
    "bun", "busybox", "deno", "dotnet", "env", "java", "lua", "node", "perl", "php", "pypy",
    "python", "ruby", "uv", "uvx",
];
/// Files that are programs although they are not executable.
const SCRIPTS: [&str; 11] = ["cjs", "jar", "js", "lua", "mjs", "php", "pl", "py", "rb", "sh", "ts"];
/// What an installation keeps beside `bin`. Never the whole of it, which may be a home folder.
const INSTALLED: [&str; 7] = ["bin", "conf", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl"];
/// Not the whole of `share`, which under `~/.local` holds much of a person's data.
const TOOL_PARTS: [&str; 3] = ["lib", "lib64", "share/tessdata"];
/// Where the shims of pyenv and its kin look for the version to run.
const VERSION_FILES: [&str; 4] =
    [".node-version", ".python-version", ".ruby-version", ".tool-versions"];

/// How much of a script is searched for the programs that it runs.
const SCRIPT_BYTES: u64 = 16 * 1024;
/// An ELF file names its loader within this.
const HEADER_BYTES: u64 = 4096;
const MOST_PROGRAMS: usize = 64;

#[derive(Default)]
pub struct Needs {
    /// Files to be run.
    pub programs: BTreeSet<PathBuf>,
    /// The dynamic loaders of those.
    pub loaders: BTreeSet<PathBuf>,
    /// Other files and folders. Some may not exist.
    pub readable: BTreeSet<PathBuf>,
    has_interpreter: bool,
    /// Where the command runs.
    folder: PathBuf,
}

impl Needs {
    /// Blocks.
    pub fn of(program: &Path, arguments: &[String], folder: &Path) -> Self {
        let mut needs = Self { folder: folder.to_owned(), ..Self::default() };
        needs.add_named_by(&["LD_LIBRARY_PATH", "LD_PRELOAD"]);
        if let Some(program) = needs.find_program(program) {
            needs.add_program(program);
        }
        for argument in arguments {
            // Without a slash, a word such as `run` would name a folder by chance.
            let value = argument.split_once('=').map_or(&**argument, |(_, value)| value);
            let named = [argument, value].into_iter().filter(|word| word.contains('/'));
            needs.readable.extend(named.map(|word| folder.join(word)).filter(|it| it.is_dir()));
            for word in words(argument).chain([&**argument, value]) {
                match needs.find_program(word.as_ref()) {
                    Some(program) => needs.add_program(program),
                    None => needs.readable.extend(Some(folder.join(word)).filter(|f| f.is_file())),
                }
            }
        }
        needs
    }

    /// Whether the first program is only the way to another.
    pub fn is_wrapped(&self) -> bool {
        self.has_interpreter || self.programs.len() > 1
    }

    /// Adds a program that the driver runs, with the libraries and data that are installed beside it.
    pub fn add_tool(&mut self, tool: PathBuf) {
        let real = tool.canonicalize().unwrap_or_default();
        if let Some(prefix) = holder(&real, "bin") {
            self.readable.extend(TOOL_PARTS.map(|part| prefix.join(part)));
        }
        self.add_program(tool);
    }

    /// Adds the absolute paths that these variables list.
    pub fn add_named_by(&mut self, variables: &[&str]) {
        for value in variables.iter().filter_map(std::env::var_os) {
            self.readable.extend(std::env::split_paths(&value).filter(|path| path.is_absolute()));
        }
    }

    /// An agent may have put a link in these roots, and so would choose what the driver reads. Such
    /// a link counts only if it leads to a program, as a virtual environment's `python` does.
    pub fn distrust_links_in(&mut self, roots: Vec<PathBuf>) {
        let is_sound = |path: &PathBuf| {
            let traced = trace(Path::new("/"), path, LastLink::Follow);
            let is_agents = |link: &PathBuf| roots.iter().any(|root| link.starts_with(root));
            !traced.links.iter().any(is_agents) || is_program(&traced.path)
        };
        for paths in [&mut self.programs, &mut self.loaders, &mut self.readable] {
            paths.retain(is_sound);
        }
    }

    fn find_program(&self, word: &Path) -> Option<PathBuf> {
        let on_path = || which::which(word).ok().filter(|_| word.components().count() == 1);
        Some(self.folder.join(word)).filter(|file| is_program(file)).or_else(on_path)
    }

    fn add_program(&mut self, program: PathBuf) {
        if self.programs.len() == MOST_PROGRAMS || !self.programs.insert(program.clone()) {
            return;
        }
        if let Some(manager) = holder(&program, "shims") {
            return self.add_version_manager(manager, &program);
        }
        if is_interpreter(&program) {
            self.add_installation(&program);
        }
        let header = start_of(&program, HEADER_BYTES);
        if header.starts_with(b"\x7fELF") {
            self.loaders.extend(loader(&header).filter(|loader| is_program(loader)));
        } else {
            self.add_script(&program);
        }
    }

    fn add_script(&mut self, script: &Path) {
        let text = start_of(script, SCRIPT_BYTES);
        let text = String::from_utf8_lossy(&text);
        let shebang = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let shebang: Vec<_> = words(shebang.unwrap_or_default()).map(Path::new).collect();
        let is_shell = shebang.iter().any(|word| SHELLS.contains(&&*stem(word)))
            || script.extension().is_some_and(|extension| extension == "sh");
        let mut found: Vec<_> = shebang.iter().filter_map(|word| self.find_program(word)).collect();

        // Programs only: a script that could name any file would write its own grant.
        let lines = text.lines().filter(|line| is_shell && !line.trim_start().starts_with('#'));
        let bases = [script.parent().map(Path::to_owned), std::env::home_dir()];
        for word in lines.flat_map(words).collect::<BTreeSet<_>>() {
            found.extend(self.find_program(word.as_ref()));
            // What follows `$(dirname "$0")`, `$HERE` or `~`.
            let rest = word.split_once('/').map_or(word, |(_, rest)| rest);
            let guesses = bases.iter().flatten().map(|base| base.join(rest));
            found.extend(guesses.filter(|file| is_program(file)));
        }
        found.into_iter().for_each(|program| self.add_program(program));
    }

    /// Both where it is named and where it leads, since a virtual environment's `python` is a link.
    fn add_installation(&mut self, interpreter: &Path) {
        self.add_libraries(interpreter);
        let mut places = vec![interpreter.to_owned()];
        places.extend(interpreter.canonicalize());
        if let Some(environment) = holder(interpreter, "bin") {
            let settings = start_of(&environment.join("pyvenv.cfg"), HEADER_BYTES);
            let settings = String::from_utf8_lossy(&settings);
            let base = settings.lines().find_map(|line| line.strip_prefix("home = "));
            let base = base.map(|bin| Path::new(bin.trim()).join("python3"));
            places.extend(base.filter(|python| is_program(python)));
        }
        for prefix in places.iter().filter_map(|place| holder(place, "bin")) {
            self.readable.extend(INSTALLED.map(|part| prefix.join(part)));
        }
    }

    fn add_version_manager(&mut self, manager: &Path, shim: &Path) {
        self.add_libraries(shim);
        if !std::env::home_dir().is_some_and(|home| home.starts_with(manager)) {
            self.readable.insert(manager.to_owned());
        }
        let choices = self.folder.ancestors().flat_map(|up| VERSION_FILES.map(|it| up.join(it)));
        self.readable.extend(choices.filter(|file| file.is_file()));
    }

    /// Those that an interpreter finds outside its installation.
    fn add_libraries(&mut self, interpreter: &Path) {
        self.has_interpreter = true;
        match &*stem(interpreter) {
            "python" | "pypy" => {
                self.add_named_by(&["PYTHONPATH"]);
                self.readable.extend(python_user_base().map(|base| base.join("lib")));
            }
            "node" => self.add_named_by(&["NODE_PATH"]),
            _ => {}
        }
    }
}

pub fn is_interpreter(program: &Path) -> bool {
    let name = stem(program);
    SHELLS.contains(&&*name) || INTERPRETERS.contains(&&*name)
}

/// Where `pip install --user` puts things.
pub fn python_user_base() -> Option<PathBuf> {
    let chosen = std::env::var_os("PYTHONUSERBASE").map(PathBuf::from);
    chosen.or_else(|| Some(std::env::home_dir()?.join(".local")))
}

/// The file's name, less a version at its end.
fn stem(program: &Path) -> String {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned()
}

/// `PREFIX`, for a program at `PREFIX/folder/NAME`.
pub fn holder<'a>(program: &'a Path, folder: &str) -> Option<&'a Path> {
    program.parent().filter(|parent| parent.ends_with(folder))?.parent()
}

fn is_program(path: &Path) -> bool {
    let is_script = path.extension().is_some_and(|it| SCRIPTS.iter().any(|known| it == *known));
    fs::metadata(path).is_ok_and(|file| file.is_file() && (is_script || file.mode() & 0o111 != 0))
}

/// Whatever a shell might take for a path: each quoted text whole, and each bare word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let bare = text.split(|c: char| c.is_whitespace() || "\"'`;|&<>()={}".contains(c));
    bare.chain(text.split(['"', '\''])).filter(|word| !word.is_empty())
}

/// Empty if it cannot be read.
fn start_of(file: &Path, most: u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(most.try_into().unwrap_or_default());
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file);
    let _ = file.and_then(|file| file.take(most).read_to_end(&mut bytes));
    bytes
}

/// The `PT_INTERP` of a little-endian ELF64 file.
fn loader(elf: &[u8]) -> Option<PathBuf> {
    let number = |at: usize, size: usize| {
        let bytes = elf.get(at..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (table, entry_size, entries) = (number(0x20, 4)?, number(0x36, 2)?, number(0x38, 2)?);
    let mut entries = (0..entries).map(|index| table + index * entry_size);
    let entry = entries.find(|&entry| number(entry, 4) == Some(libc::PT_INTERP as usize))?;
    let name = elf.get(number(entry + 8, 4)?..)?.split(|&byte| byte == 0).next()?;
    Some(OsStr::from_bytes(name).into())
}
