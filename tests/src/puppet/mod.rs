//! A test's side of the puppet: a plugin whose every call carries a script of what to do.
//!
//! Its process is `src/bin/puppet`, whose options give it faults that last from its start.

mod script;

use std::fs;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, RawCall, Reply};
use agentsd_runtime::home::DEFAULT_AGENT;
use agentsd_runtime::wire::{Options, Payload};
pub use script::*;

use crate::{Daemon, Site, until, until_some, within};

pub const NAME: &str = "puppet";

/// The puppet beside the built-in drivers, and two agents that may call them all.
pub const CONFIG: &str = "\
drivers:
  puppet: {command: [$PUPPET]}
agents:
  default: {allow: [puppet.*, fs.*, memory.*, timer.*]}
  other: {allow: [puppet.*, fs.*, memory.*, timer.*]}
";

/// A daemon with [`CONFIG`] and these entries of `supervision`, and its puppet.
pub async fn stage(supervision: &str) -> (Daemon, Puppet) {
    let daemon = Daemon::start(&format!("{CONFIG}supervision: {{{supervision}}}\n")).await;
    let puppet = Puppet::of(&daemon).await;
    (daemon, puppet)
}

/// One connection's calls to a puppet, and the files through which a test watches and steers it.
#[derive(Clone)]
pub struct Puppet {
    pub client: Client,
    site: Site,
    name: String,
}

impl Puppet {
    pub async fn of(daemon: &Daemon) -> Self {
        Self::named(daemon, NAME, DEFAULT_AGENT).await
    }

    pub async fn named(daemon: &Daemon, name: &str, agent: &str) -> Self {
        Self { client: daemon.client_as(agent).await, site: Site::clone(daemon), name: name.into() }
    }

    pub async fn run(&self, kind: Kind, tag: &str, steps: &[Step]) -> Result<Outcome> {
        self.send(kind, tag, steps, Options::default()).await.finish().await
    }

    /// Waits until the call has reached the puppet.
    pub async fn begin(&self, kind: Kind, tag: &str, steps: &[Step]) -> Pending {
        let call = self.send(kind, tag, steps, Options::default()).await;
        self.until_attempt(tag, 1).await;
        call
    }

    pub async fn send(&self, kind: Kind, tag: &str, steps: &[Step], options: Options) -> Pending {
        self.send_script(kind, &script(tag, steps), options).await
    }

    pub async fn send_script(&self, kind: Kind, script: &Script, options: Options) -> Pending {
        let (name, args) = (kind.call_of(&self.name), Payload::of(script));
        Pending(self.client.open_raw(&name, args, options).await.expect("an open connection"))
    }

    pub fn raise(&self, flag: &str) {
        self.site.write(self.file(flag), "");
    }

    pub fn lower(&self, flag: &str) {
        fs::remove_file(self.site.path(self.file(flag))).expect("a raised flag");
    }

    pub fn notes(&self) -> Vec<Note> {
        let ledger = self.site.read(self.file(LEDGER));
        let whole_lines = ledger.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).expect("a note")).collect()
    }

    pub async fn until_noted(&self, note: Note) {
        until(&format!("{note:?}"), async || self.notes().contains(&note)).await;
    }

    /// The processes that have been sent `driver.start`, in order.
    pub fn starts(&self) -> Vec<u32> {
        let pid = |note| if let Note::Starting { pid } = note { Some(pid) } else { None };
        self.notes().into_iter().filter_map(pid).collect()
    }

    /// Every arrival of a call, in order.
    pub fn all_attempts(&self) -> Vec<Attempt> {
        let attempt = |note| if let Note::Began(attempt) = note { Some(attempt) } else { None };
        self.notes().into_iter().filter_map(attempt).collect()
    }

    pub fn attempts(&self, tag: &str) -> Vec<Attempt> {
        self.all_attempts().into_iter().filter(|attempt| attempt.tag == tag).collect()
    }

    /// Waits for that arrival of the call, counted from 1.
    pub async fn until_attempt(&self, tag: &str, number: usize) -> Attempt {
        let what = format!("attempt {number} of {tag}");
        until_some(&what, async || self.attempts(tag).into_iter().nth(number - 1)).await
    }

    fn file(&self, name: &str) -> String {
        format!("state/drivers/{}/{name}", self.name)
    }
}

/// The arguments of a puppet's call.
pub fn script(tag: &str, steps: &[Step]) -> Script {
    Script { tag: tag.to_owned(), steps: steps.to_vec(), ..Script::default() }
}

/// An open call to the puppet.
pub struct Pending(pub RawCall);

impl Pending {
    /// The number of the next item, or `None` once the call has ended.
    pub async fn next(&mut self) -> Option<u64> {
        match within("an item or an answer", self.0.next()).await {
            Reply::Item(item) => Some(item.decode::<Item>().expect("an item").number),
            Reply::Answer(_) => None,
        }
    }

    /// The numbers of the next items, up to `count` or to the end of the call.
    pub async fn take(&mut self, count: usize) -> Vec<u64> {
        let mut numbers = Vec::new();
        while numbers.len() < count
            && let Some(number) = self.next().await
        {
            numbers.push(number);
        }
        numbers
    }

    pub async fn finish(self) -> Result<Outcome> {
        within("the puppet's answer", self.0.finish()).await?.decode()
    }
}
