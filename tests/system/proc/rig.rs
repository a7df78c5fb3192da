//! An agent that may run commands, in a daemon of its own.

use std::ops::Deref;
use std::process::Command;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::proc::{self, Exit, Output, Ran};
use agentsd_runtime::syscalls::{Empty, Syscall};
use agentsd_tests::{Daemon, Site, process, programs, until, until_some, within};

pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// A line of a script that waits for [`Agent::go`].
pub const GATE: &str = "until [ -e go ]; do sleep 0.02; done";
/// Both kinds of command: what ends a tree differs between them.
pub const BOTH_MODES: [&str; 2] = ["sandbox: on", "sandbox: off"];

/// Its workspace is `$T/work`. A second agent, `other`, has a workspace of its own.
pub struct Agent {
    pub daemon: Daemon,
    pub client: Client,
}

/// `grant` is further entries of the agent's map, such as `hide: [.env], read: [$T/lib]`.
pub fn config(grant: &str) -> String {
    let workspace = if grant.contains("workspace:") { "" } else { "workspace: $T/work, " };
    format!(
        "drivers: {{memory: &off {{enabled: false}}, timer: *off, network: *off}}\n\
         agents:\n  other: {{allow: [proc.*, fs.*]}}\n  \
         default: {{allow: [proc.*, fs.*], {workspace}{grant}}}\n"
    )
}

/// `agentsd serve`, run by `wrapper`: a program and its arguments, which end in an exec.
pub fn serve(site: &Site, wrapper: &[&str]) -> Command {
    let mut command = site.program("env");
    command.args(wrapper.iter().map(|word| site.expand(word)));
    command.arg(programs::agentsd()).arg("serve").env("PATH", PATH);
    command
}

pub fn script(code: &str) -> proc::Run {
    proc::Run { code: code.into(), language: Some("sh".into()), ..Default::default() }
}

pub fn python(code: &str) -> proc::Run {
    proc::Run { code: code.into(), ..Default::default() }
}

pub fn program(cmd: &str, args: &[&str]) -> proc::Spawn {
    let args = Some(args.iter().map(|&arg| arg.into()).collect());
    proc::Spawn { cmd: cmd.into(), args, ..Default::default() }
}

pub fn shell(code: &str) -> proc::Spawn {
    program("sh", &["-c", code])
}

pub fn exited(code: i32) -> Exit {
    Exit { exit_code: Some(code), ..Exit::default() }
}

pub fn signalled(signal: i32) -> Exit {
    Exit { signal: Some(signal), ..Exit::default() }
}

/// What `seq COUNT` prints.
pub fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

impl Agent {
    pub async fn start(grant: &str) -> Self {
        Self::start_in(&Site::new(&config(grant)), &[]).await
    }

    /// See [`serve`] for `wrapper`.
    pub async fn start_in(site: &Site, wrapper: &[&str]) -> Self {
        let daemon = Daemon::start_by(site, serve(site, wrapper)).await;
        Self { client: daemon.client().await, daemon }
    }

    pub async fn regrant(&self, grant: &str) {
        self.reload(&config(grant)).await.unwrap();
    }

    pub async fn call<S: Syscall>(&self, args: S) -> Result<S::Output> {
        within(S::NAME, self.client.call(args)).await
    }

    pub async fn open<S: Syscall>(&self, args: S) -> OpenCall<S> {
        self.client.open(args).await.unwrap()
    }

    /// Runs a script, in which `$T` is the site. Its first command that fails ends it.
    pub async fn sh(&self, code: &str) -> Ran {
        self.call(script(&self.expand(&format!("set -e\n{code}")))).await.unwrap()
    }

    /// The output of a script that must succeed.
    pub async fn ok(&self, code: &str) -> String {
        let ran = self.sh(code).await;
        assert_eq!(ran.exit_code, Some(0), "{code}\n{ran:#?}");
        ran.stdout
    }

    /// Each script must fail, and not for a missing program.
    pub async fn cannot(&self, scripts: &[&str]) {
        for code in scripts {
            let ran = self.sh(code).await;
            assert!(matches!(ran.exit_code, Some(1..127)), "{code}\n{ran:#?}");
        }
    }

    pub async fn spawn(&self, args: proc::Spawn) -> u64 {
        self.call(args).await.unwrap().pid
    }

    pub async fn wait(&self, pid: u64) -> Exit {
        self.call(proc::Wait { pid }).await.unwrap()
    }

    pub async fn feed(&self, pid: u64, data: &str, close: bool) -> Result<Empty> {
        self.call(proc::Stdin { pid, data: Some(data.into()), close: Some(close) }).await
    }

    pub async fn follow(&self, pid: u64) -> OpenCall<proc::Stdout> {
        self.open(proc::Stdout { pid, offset: None }).await
    }

    /// All of it, to its end.
    pub async fn stdout(&self, pid: u64) -> String {
        text_of(self.follow(pid).await).await
    }

    /// Gives the output up to then.
    pub async fn until_printed(&self, pid: u64, phrase: &str) -> String {
        let (mut call, mut text) = (self.follow(pid).await, String::new());
        while !text.contains(phrase) {
            let item = within(phrase, call.next()).await.unwrap();
            let item = item.unwrap_or_else(|| panic!("{phrase:?} is missing from {text:?}"));
            text += &String::from_utf8_lossy(&item.data);
        }
        text
    }

    pub async fn list(&self) -> Vec<proc::Process> {
        self.call(proc::List {}).await.unwrap().processes
    }

    /// Lets scripts past their [`GATE`].
    pub fn go(&self) {
        self.write("work/go", "");
    }

    pub async fn until_made(&self, file: &str) {
        until(file, async || self.path(file).exists()).await;
    }

    /// The system's ids of the daemon's descendants that have this name.
    pub fn processes(&self, name: &str) -> Vec<u32> {
        let is_named = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim() == name)
        };
        let all = process::descendants(self.pid()).into_iter();
        all.filter(is_named).filter(|&pid| process::is_alive(pid)).collect()
    }

    pub async fn until_processes(&self, name: &str, count: usize) -> Vec<u32> {
        let look = async || Some(self.processes(name)).filter(|found| found.len() == count);
        until_some(&format!("{count} of {name}"), look).await
    }
}

impl Deref for Agent {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

pub async fn items<S: Syscall>(call: &mut OpenCall<S>) -> Vec<S::Item> {
    let mut items = Vec::new();
    while let Some(item) = within("an item", call.next()).await.unwrap() {
        items.push(item);
    }
    items
}

/// The rest of an output, which must have no gap.
pub async fn text_of<S: Syscall<Item = Output>>(mut call: OpenCall<S>) -> String {
    let items = items(&mut call).await;
    for (item, next) in items.iter().zip(items.iter().skip(1)) {
        assert_eq!(item.offset + item.data.len() as u64, next.offset);
    }
    assert!(items.iter().all(|item| item.gap.is_none()));
    String::from_utf8(items.into_iter().flat_map(|item| item.data.0).collect()).unwrap()
}
