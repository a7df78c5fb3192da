//! A PostgreSQL server of the tests' own. The system tests share this file.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Its default is not durable, so that a driver which relied on that would lose writes in a crash.
/// A crash of the server alone spares what the kernel holds, so no flush need reach the disk.
const SETTINGS: &str = "synchronous_commit = off\nwal_writer_delay = 10s\nfsync = off\n\
    shared_buffers = 16MB\nautovacuum = off\nlisten_addresses = ''\n";
/// Waits for the end of its input, so it cleans up however the test ends.
const GUARD: &str = r#"read _; kill -CONT "$(head -1 data/postmaster.pid)"
    "$0" -D data -m immediate stop; rm -rf "$PWD""#;

pub struct Server {
    /// Holds its socket, and `data`.
    pub folder: PathBuf,
    pub port: u16,
    programs: PathBuf,
    guard: Child,
}

impl Server {
    /// Not yet started. `admin` may connect through the socket with no password. Gives nothing
    /// where PostgreSQL is not installed.
    pub fn create() -> Option<Self> {
        let debians = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut folders =
            debians.map(|it| it.path().join("bin")).chain(std::env::split_paths(&path));
        let programs = folders.find(|folder| folder.join("initdb").exists())?;
        // Not under `TMPDIR`, where another user may have no way, and a socket's name no room.
        let folder =
            tempfile::Builder::new().prefix("agentsd-pg").tempdir_in("/tmp").unwrap().keep();
        give_away(&folder);
        let mut guard = as_owner("sh", &folder);
        guard.args(["-c", GUARD]).arg(programs.join("pg_ctl")).process_group(0);
        let guard = guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let server = Self { guard: guard.spawn().unwrap(), folder, programs, port: 5432 };
        server.run(
            "initdb",
            &["-N", "-A", "trust", "-U", "admin", "-E", "UTF8", "--no-locale", "data"],
        );
        let socket = format!("unix_socket_directories = '{}'\n", server.folder.display());
        server.write("postgresql.conf", &(socket + SETTINGS + "include_if_exists = 'more.conf'\n"));
        Some(server)
    }

    /// A file in `data`.
    pub fn write(&self, name: &str, text: &str) {
        let file = self.folder.join("data").join(name);
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        give_away(&file);
    }

    /// As in `start`, or `-m immediate stop`.
    pub fn control(&self, words: &str) {
        let port = format!("-p {}", self.port);
        let fixed = ["-D", "data", "-l", "log", "-o", &port].into_iter();
        self.run("pg_ctl", &Vec::from_iter(fixed.chain(words.split(' '))));
    }

    /// The rows, a line each.
    pub fn sql(&self, database: &str, statements: &str) -> String {
        self.run("psql", &["-XAtq", "-c", statements, &self.url(database)]).trim().into()
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://admin@/{database}?host={}&port={}", self.folder.display(), self.port)
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let ran =
            as_owner(self.programs.join(program), &self.folder).args(arguments).output().unwrap();
        let log = || fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stderr), log());
        String::from_utf8_lossy(&ran.stdout).into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _closes_its_input = self.guard.wait();
    }
}

fn as_owner(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin");
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn give_away(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
