//! Which commands there are, whose they are, and which ended ones to forget. It does no I/O.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::proc::{Process, Status};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result, text};

/// Each of these is for one agent.
const RUNNING: u64 = 512;
const ENDED: usize = 256;
const ENDED_BYTES: u64 = 256 * MIB as u64;
/// Of the ended ones, those whose status and output the agent has had.
const COLLECTED: usize = 32;

const LONGEST_CMD: usize = 1024;
/// Handles count milliseconds from here, 2026, so that none comes again after a restart.
const EPOCH_MS: u64 = 1_767_225_600_000;

/// `Keeper` is whatever reaches a command's keeper, and ends it by being dropped.
pub struct Roll<Keeper> {
    commands: BTreeMap<u64, Entry<Keeper>>,
    last_pid: u64,
    ends: u64,
}

struct Entry<Keeper> {
    agent: String,
    cmd: String,
    ended: Option<Ended>,
    keeper: Keeper,
}

/// Sorts in the order of forgetting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ended {
    is_awaited: bool,
    turn: u64,
    bytes: u64,
}

impl<Keeper> Default for Roll<Keeper> {
    fn default() -> Self {
        Self { commands: BTreeMap::new(), last_pid: 0, ends: 0 }
    }
}

impl<Keeper> Roll<Keeper> {
    /// Gives the new command's handle. `processes` is the agent's limit.
    pub fn enter(
        &mut self,
        agent: &str,
        cmd: &str,
        processes: Option<u64>,
        keeper: Keeper,
    ) -> Result<u64> {
        let running = self.of(agent).filter(|(_, entry)| entry.ended.is_none()).count() as u64;
        if running >= processes.unwrap_or(RUNNING).min(RUNNING) {
            let limit = match processes {
                Some(..=RUNNING) => format!("its limit in `agents.{agent}.limits.processes`"),
                _ => "the most that an agent may".to_owned(),
            };
            return Err(Error::busy(format!(
                "`{agent}` has {running} commands running, {limit}; wait for one, or kill it"
            )));
        }
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let now = u64::try_from(now).unwrap_or_default().saturating_sub(EPOCH_MS);
        self.last_pid = now.max(self.last_pid + 1);
        let (agent, cmd) = (agent.to_owned(), text::clip(cmd, LONGEST_CMD).into_owned());
        self.commands.insert(self.last_pid, Entry { agent, cmd, ended: None, keeper });
        Ok(self.last_pid)
    }

    pub fn find(&self, agent: &str, pid: u64) -> Result<&Keeper> {
        let entry = self.commands.get(&pid).filter(|entry| entry.agent == agent);
        entry.map(|entry| &entry.keeper).ok_or_else(|| {
            Error::not_found(format!(
                "this agent has no command {pid}; `proc.list` gives those that run or ended lately"
            ))
        })
    }

    pub fn list(&self, agent: &str) -> Vec<Process> {
        let status = |entry: &Entry<_>| entry.ended.map_or(Status::Running, |_| Status::Exited);
        self.of(agent)
            .map(|(pid, it)| Process { pid, cmd: it.cmd.clone(), status: status(it) })
            .collect()
    }

    pub fn on_exited(&mut self, pid: u64, bytes: u64) {
        self.ends += 1;
        let ended = Ended { is_awaited: true, turn: self.ends, bytes };
        self.update(pid, |_| Some(ended));
    }

    pub fn on_collected(&mut self, pid: u64) {
        self.update(pid, |ended| ended.map(|ended| Ended { is_awaited: false, ..ended }));
    }

    pub fn remove(&mut self, pid: u64) {
        self.commands.remove(&pid);
    }

    pub fn retain_agents(&mut self, exists: impl Fn(&str) -> bool) {
        self.commands.retain(|_, entry| exists(&entry.agent));
    }

    fn update(&mut self, pid: u64, change: impl FnOnce(Option<Ended>) -> Option<Ended>) {
        let Some(entry) = self.commands.get_mut(&pid) else { return };
        entry.ended = change(entry.ended);
        let agent = entry.agent.clone();
        let mut ended: Vec<_> =
            self.of(&agent).filter_map(|(pid, it)| Some((it.ended?, pid))).collect();
        ended.sort_unstable_by(|a, b| b.cmp(a));

        let (mut bytes, mut collected) = (0, 0);
        for (index, (ended, pid)) in ended.into_iter().enumerate() {
            bytes += ended.bytes;
            collected += usize::from(!ended.is_awaited);
            if index >= ENDED || bytes > ENDED_BYTES || collected > COLLECTED {
                self.remove(pid);
            }
        }
    }

    fn of(&self, agent: &str) -> impl Iterator<Item = (u64, &Entry<Keeper>)> {
        self.commands
            .iter()
            .filter(move |(_, entry)| entry.agent == agent)
            .map(|(&pid, it)| (pid, it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(roll: &mut Roll<()>, agent: &str, bytes: u64) -> u64 {
        let pid = roll.enter(agent, "true", None, ()).unwrap();
        roll.on_exited(pid, bytes);
        pid
    }

    #[test]
    fn what_the_agent_has_collected_is_forgotten_first() {
        let mut roll = Roll::default();
        let (running, awaited) =
            (roll.enter("a", "sleep", None, ()).unwrap(), ended(&mut roll, "a", 1));
        for _ in 0..2 * ENDED {
            let pid = ended(&mut roll, "a", 1);
            roll.on_collected(pid);
        }
        assert!(roll.find("a", running).is_ok() && roll.find("a", awaited).is_ok());
        assert_eq!(roll.list("a").len(), 2 + COLLECTED);
    }

    #[test]
    fn an_agent_is_bounded_in_count_and_in_bytes_and_costs_no_other_anything() {
        let mut roll = Roll::default();
        let others = ended(&mut roll, "b", 1);
        (0..2 * ENDED).for_each(|_| _ = ended(&mut roll, "a", 1));
        assert_eq!(roll.list("a").len(), ENDED);
        let large = [(); 5].map(|()| ended(&mut roll, "a", ENDED_BYTES / 4));
        assert_eq!(roll.list("a").iter().map(|it| it.pid).collect::<Vec<_>>(), large[1..]);
        assert!(roll.find("b", others).is_ok() && roll.find("a", others).is_err());
    }
}
