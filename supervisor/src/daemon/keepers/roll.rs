//! Which commands there are, whose they are, and which ended ones to forget. It does no I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use agentsd_runtime::syscalls::proc::{Process, Status};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result, clock, text};

/// Each of these is for one agent. One that has ended counts here while its call is open.
const RUNNING: u64 = 512;
/// The ended ones whose status or output the agent has yet to have, and the others.
const AWAITED: Bound = Bound { count: 256, bytes: 256 * MIB as u64 };
const COLLECTED: Bound = Bound { count: 32, bytes: 64 * MIB as u64 };

const LONGEST_CMD: usize = 1024;
/// Handles count milliseconds from here, 2026, so that none comes again after a restart.
const EPOCH_MS: u64 = 1_767_225_600_000;

struct Bound {
    count: usize,
    bytes: u64,
}

/// `Keeper` is whatever reaches a command's keeper, and ends it by being dropped.
pub struct Roll<Keeper> {
    commands: BTreeMap<u64, Entry<Keeper>>,
    last_pid: u64,
    turns: u64,
}

struct Entry<Keeper> {
    agent: String,
    cmd: String,
    /// The call that started it is open, and so it is not forgotten.
    is_leased: bool,
    ended: Option<Ended>,
    keeper: Keeper,
}

#[derive(Clone, Copy)]
struct Ended {
    is_awaited: bool,
    /// When it ended or was collected. The earliest is forgotten first.
    turn: u64,
    bytes: u64,
}

impl<Keeper> Default for Roll<Keeper> {
    fn default() -> Self {
        Self { commands: BTreeMap::new(), last_pid: 0, turns: 0 }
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
        let count = |counts: fn(&Entry<Keeper>) -> bool| {
            self.of(agent).filter(|(_, entry)| counts(entry)).count() as u64
        };
        let busy = |running: u64, limit: &str| {
            Err(Error::busy(format!(
                "`{agent}` has {running} commands running, {limit}; wait for one, or kill it"
            )))
        };
        let running = count(|entry| entry.ended.is_none());
        if processes.is_some_and(|most| running >= most) {
            return busy(running, &format!("its limit in `agents.{agent}.limits.processes`"));
        }
        if count(|entry| entry.ended.is_none() || entry.is_leased) >= RUNNING {
            return busy(RUNNING, "the most that an agent may");
        }
        let now = clock::since_epoch().as_millis();
        let now = u64::try_from(now).unwrap_or_default().saturating_sub(EPOCH_MS);
        self.last_pid = now.max(self.last_pid + 1);
        let (agent, cmd) = (agent.to_owned(), text::clip(cmd, LONGEST_CMD).into_owned());
        self.commands
            .insert(self.last_pid, Entry { agent, cmd, is_leased: true, ended: None, keeper });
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

    pub fn has_running(&self) -> bool {
        self.commands.values().any(|entry| entry.ended.is_none())
    }

    pub fn on_exited(&mut self, pid: u64, bytes: u64) {
        self.update(pid, |entry, turn| entry.ended = Some(Ended { is_awaited: true, turn, bytes }));
    }

    pub fn on_collected(&mut self, pid: u64) {
        self.update(pid, |entry, turn| {
            entry.ended = entry.ended.map(|ended| Ended { is_awaited: false, turn, ..ended });
        });
    }

    /// It outlasts the call that started it.
    pub fn on_released(&mut self, pid: u64) {
        self.update(pid, |entry, _| entry.is_leased = false);
    }

    pub fn remove(&mut self, pid: u64) {
        self.commands.remove(&pid);
    }

    pub fn retain_agents(&mut self, exists: impl Fn(&str) -> bool) {
        self.commands.retain(|_, entry| exists(&entry.agent));
    }

    fn update(&mut self, pid: u64, change: impl FnOnce(&mut Entry<Keeper>, u64)) {
        let Some(entry) = self.commands.get_mut(&pid) else { return };
        self.turns += 1;
        change(entry, self.turns);
        let Some(Ended { is_awaited, .. }) = entry.ended else { return };
        let (agent, bound) = (entry.agent.clone(), if is_awaited { AWAITED } else { COLLECTED });

        let released = self.of(&agent).filter(|(_, entry)| !entry.is_leased);
        let mut alike: Vec<_> = released.filter_map(|(pid, it)| Some((it.ended?, pid))).collect();
        alike.retain(|(ended, _)| ended.is_awaited == is_awaited);
        alike.sort_unstable_by_key(|(ended, _)| Reverse(ended.turn));
        let mut bytes = 0;
        for (index, (ended, pid)) in alike.into_iter().enumerate() {
            bytes += ended.bytes;
            if index >= bound.count || bytes > bound.bytes {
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
        roll.on_released(pid);
        roll.on_exited(pid, bytes);
        pid
    }

    #[test]
    fn what_the_agent_has_collected_is_forgotten_first() {
        let mut roll = Roll::default();
        let (running, awaited) =
            (roll.enter("a", "sleep", None, ()).unwrap(), ended(&mut roll, "a", 1));
        for _ in 0..2 * AWAITED.count {
            let pid = ended(&mut roll, "a", 1);
            roll.on_collected(pid);
        }
        assert!(roll.find("a", running).is_ok() && roll.find("a", awaited).is_ok());
        assert_eq!(roll.list("a").len(), 2 + COLLECTED.count);
    }

    #[test]
    fn what_was_collected_last_is_kept_however_old_it_is_and_however_many_are_awaited() {
        let mut roll = Roll::default();
        let pids: Vec<_> = (0..AWAITED.count).map(|_| ended(&mut roll, "a", 1)).collect();
        for &pid in pids[AWAITED.count / 2..].iter().rev() {
            roll.on_collected(pid);
            ended(&mut roll, "a", 1);
            assert!(roll.find("a", pid).is_ok());
        }
    }

    #[test]
    fn one_whose_call_is_open_is_never_forgotten_and_counts_as_running() {
        let mut roll = Roll::default();
        while let Ok(pid) = roll.enter("a", "sh", Some(1), ()) {
            roll.on_exited(pid, AWAITED.bytes);
            roll.on_collected(pid);
            assert!(roll.find("a", pid).is_ok());
        }
        assert_eq!(roll.list("a").len() as u64, RUNNING);
    }

    #[test]
    fn an_agent_is_bounded_in_count_and_in_bytes_and_costs_no_other_anything() {
        let mut roll = Roll::default();
        let others = ended(&mut roll, "b", 1);
        (0..2 * AWAITED.count).for_each(|_| _ = ended(&mut roll, "a", 1));
        assert_eq!(roll.list("a").len(), AWAITED.count);
        let large = [(); 5].map(|()| ended(&mut roll, "a", AWAITED.bytes / 4));
        assert_eq!(roll.list("a").iter().map(|it| it.pid).collect::<Vec<_>>(), large[1..]);
        assert!(roll.find("b", others).is_ok() && roll.find("a", others).is_err());
    }
}
