//! A screen that belongs to one test, and the other servers of a desktop.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::kill_process;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;

use crate::daemon::end_with_this_thread;
use crate::process::{self, Signal};
use crate::{Daemon, Ran, Running, Site, skip, until, within};

const COOKIE_FILE: &str = "Xauthority";
const WAYLAND_SOCKET: &str = "wayland-1";
const NOBODY: u32 = 65534;

/// Whether every one of these programs is installed. If not, the test is [skipped](skip).
#[track_caller]
pub fn has(programs: &[&str]) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let is_there = |name: &&str| std::env::split_paths(&folders).any(|f| f.join(name).is_file());
    let missing = programs.iter().find(|name| !is_there(name));
    if let Some(name) = missing {
        skip(&format!("with {name}"), "install it, as `tests/run` does");
    }
    missing.is_none()
}

/// A program that runs beside a test. Dropping this kills it.
pub struct Background(Child);

impl Background {
    /// Discards what it prints.
    pub fn spawn(mut command: Command) -> Self {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        Self::spawn_as_it_is(command)
    }

    fn spawn_as_it_is(mut command: Command) -> Self {
        end_with_this_thread(&mut command);
        Self(command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}")))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = kill_process(process::id(self.pid()), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// An Xvfb of 1280×800, which ends when this is dropped.
pub struct Screen {
    site: Site,
    number: u32,
    wants_cookie: bool,
    server: Option<Background>,
}

impl Screen {
    /// Open to every local client.
    pub async fn start(site: &Site) -> Self {
        let mut screen = Self::off(site);
        screen.turn_on().await;
        screen
    }

    /// A display on which no server runs yet.
    pub fn off(site: &Site) -> Self {
        // Not the lowest free number, which another test would take while this screen is off.
        let mut numbers = std::iter::repeat_with(|| fastrand::u32(1_000..50_000));
        let number = numbers.find(|&number| !socket(number).exists()).expect("a free display");
        Self { site: site.clone(), number, wants_cookie: false, server: None }
    }

    /// From its next start on, the server admits only clients with its cookie. Each start makes
    /// another, in a new file under the same name.
    #[must_use]
    pub fn with_cookie(mut self) -> Self {
        self.wants_cookie = true;
        self
    }

    /// Starts the server, in place of one that runs, and waits until it serves.
    pub async fn turn_on(&mut self) {
        self.turn_on_with(&["-screen", "0", "1280x800x24"]).await;
    }

    pub async fn turn_on_with(&mut self, options: &[&str]) {
        self.serve(self.site.program("Xvfb"), options).await;
    }

    /// As the X server that a Wayland desktop has for older programs.
    pub async fn turn_on_in(&mut self, compositor: &Compositor) {
        let mut command = self.site.program("Xwayland");
        compositor.attach(&mut command);
        self.serve(command, &["-rootless", "-shm"]).await;
    }

    async fn serve(&mut self, mut command: Command, options: &[&str]) {
        self.turn_off();
        // Without `-noreset`, the keyboard's layout is lost whenever the last client leaves.
        command.args([&self.display(), "-displayfd", "1", "-noreset"]).args(options);
        if self.wants_cookie {
            command.arg("-auth").arg(self.write_cookie());
        }
        let log = fs::File::create(self.site.path("xvfb.log")).expect("a log");
        command.stdout(Stdio::piped()).stderr(log);
        let mut server = Background::spawn_as_it_is(command);
        let ready = ChildStdout::from_std(server.0.stdout.take().expect("a pipe")).expect("a pipe");
        let line = within("Xvfb to serve", BufReader::new(ready).lines().next_line()).await;
        assert!(matches!(line, Ok(Some(_))), "Xvfb has ended:\n{}", self.site.read("xvfb.log"));
        self.server = Some(server);
    }

    pub fn turn_off(&mut self) {
        if self.server.take().is_some() {
            let _ = fs::remove_file(self.socket());
        }
    }

    pub fn socket(&self) -> PathBuf {
        socket(self.number)
    }

    /// What `DISPLAY` is set to.
    pub fn display(&self) -> String {
        format!(":{}", self.number)
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().expect("a screen that is on").pid()
    }

    /// Leads `command` to this screen.
    pub fn attach(&self, command: &mut Command) {
        command.env("DISPLAY", self.display());
        if self.wants_cookie {
            command.env("XAUTHORITY", self.site.path(COOKIE_FILE));
        }
    }

    /// Any [program](Site::program), on this screen and in a UTF-8 locale.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.site.program(program);
        self.attach(command.env("LC_ALL", "C.UTF-8"));
        command
    }

    /// The [words](Site::words) of `line`, of which the first is the program.
    pub fn command(&self, line: &str) -> Command {
        let words = self.site.words(line);
        let mut command = self.program(&words[0]);
        command.args(&words[1..]);
        command
    }

    /// Runs [`command`](Self::command) to its end.
    pub async fn run(&self, line: &str) -> Ran {
        Running::spawn(self.command(line)).finish().await
    }

    /// Starts a [`command`](Self::command) that goes on.
    pub fn spawn(&self, line: &str) -> Background {
        Background::spawn(self.command(line))
    }

    /// The site's daemon, on this screen.
    pub async fn daemon(&self) -> Daemon {
        let mut command = self.site.command("serve");
        self.attach(&mut command);
        Daemon::start_by(&self.site, command).await
    }

    fn write_cookie(&self) -> PathBuf {
        const ANY_HOST: [u8; 2] = [0xff, 0xff];
        let (number, cookie) = (self.number.to_string(), fastrand::u128(..).to_be_bytes());
        let mut entry = ANY_HOST.to_vec();
        for field in [b"", number.as_bytes(), b"MIT-MAGIC-COOKIE-1", &cookie] {
            entry.extend(u16::try_from(field.len()).expect("a short field").to_be_bytes());
            entry.extend(field);
        }
        let (draft, path) = (self.site.path("Xauthority-n"), self.site.path(COOKIE_FILE));
        fs::write(&draft, entry).and_then(|()| fs::rename(&draft, &path)).expect("a cookie file");
        path
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.turn_off();
    }
}

/// A Wayland desktop with no screen: a headless sway, which ends when this is dropped.
pub struct Compositor {
    site: Site,
    server: Option<Background>,
    /// Not in the site, since sway refuses to run as root and so may be another user.
    folder: TempDir,
}

impl Compositor {
    pub fn off(site: &Site) -> Self {
        Self { site: site.clone(), server: None, folder: TempDir::new().expect("a folder") }
    }

    pub async fn turn_on(&mut self) {
        let (folder, config) = (self.folder.path(), self.folder.path().join("config"));
        fs::write(&config, "xwayland disable\nswaybg_command -\n").expect("a configuration");
        let mut command = self.site.program("sway");
        command.arg("-c").arg(config).env("XDG_RUNTIME_DIR", folder).current_dir(folder);
        command.env("WLR_BACKENDS", "headless").env("WLR_RENDERER", "pixman");
        if process::is_root() {
            std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY)).expect("its own folder");
            command.uid(NOBODY).gid(NOBODY);
        }
        self.server = Some(Background::spawn(command));
        until("sway to serve", async || folder.join(WAYLAND_SOCKET).exists()).await;
    }

    /// Leads `command` to this desktop.
    pub fn attach(&self, command: &mut Command) {
        command.env("XDG_RUNTIME_DIR", self.folder.path()).env("WAYLAND_DISPLAY", WAYLAND_SOCKET);
    }
}

fn socket(number: u32) -> PathBuf {
    format!("/tmp/.X11-unix/X{number}").into()
}
