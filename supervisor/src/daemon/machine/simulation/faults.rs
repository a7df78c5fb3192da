//! What can go wrong, and what the operator can do. Each seed picks its own few, because a fault that
//! is always present hides the orderings in which it is absent.

use std::time::Duration;

use signal_hook::consts::{SIGKILL, SIGSEGV};

use super::super::{AgentId, Command, Ending, Event};
use super::process::{Health, Nature, Process};
use super::workload::{Kind, Work};
use super::world::{AGENTS, World};

pub type Fault = (&'static str, fn(&mut World) -> bool);

/// Each says whether it found something to strike.
pub const FAULTS: [Fault; 21] = [
    ("kill from outside", |world| world.end_a_process(Ending::Signal(SIGKILL))),
    ("exit", |world| world.end_a_process(Ending::Code(1))),
    ("segfault", |world| world.end_a_process(Ending::Signal(SIGSEGV))),
    ("freeze", |world| world.strike(|process| process.ail(Health::Frozen))),
    ("hang", |world| world.strike(|process| process.ail(Health::Wedged))),
    ("hang that answers pings", |world| world.strike(|process| process.ail(Health::Idle))),
    ("garbage", |world| world.strike(Process::babble)),
    ("closed socket", |world| world.strike(Process::hang_up)),
    ("poisonous call", |world| {
        let kind = if world.dice.bool() { Kind::Crasher } else { Kind::Hanger };
        world.call_of(kind)
    }),
    ("flood", |world| world.dice.u8(..8) == 0 && world.call_of(Kind::Flood)),
    ("greedy agent", |world| {
        let (agent, calls) = (world.any_agent(), if world.dice.u8(..16) == 0 { 300 } else { 20 });
        let kind = [Kind::Write, Kind::Append, Kind::Read, Kind::Send][world.dice.usize(..4)];
        let work = Work { takes: Duration::ZERO, ..Work::of(kind, &mut world.dice) };
        (0..calls).all(|_| world.call(agent, work))
    }),
    ("slow reader", |world| {
        let agent = world.any_agent();
        world.set_congested(agent, !world.ledger.congested.contains(&agent));
        true
    }),
    ("disconnect", |world| {
        let agent = AgentId(world.dice.u64(..AGENTS));
        let theirs = world.ledger.open.iter().filter(|(_, entry)| entry.agent == agent);
        let calls: Vec<_> = theirs.map(|(&call, _)| call).collect();
        calls.iter().for_each(|&call| world.cancel(call));
        !calls.is_empty()
    }),
    ("replace", |world| {
        let nature = if world.dice.bool() { Nature::Concurrent } else { Nature::Serial };
        world.replace(nature)
    }),
    ("bad replace", |world| {
        use Nature::*;
        let natures = [
            CannotBeSpawned,
            Mute,
            Misnamed,
            FailsToStart,
            DiesOnFirstCall,
            NeverDrains,
            LacksACall,
        ];
        let nature = natures[world.dice.usize(..natures.len())];
        world.replace(nature)
    }),
    ("rollback or restart", |world| {
        let command = if world.dice.bool() { Command::Rollback } else { Command::Restart };
        world.command(command)
    }),
    ("stop or start", |world| {
        let stop = Command::Stop { reason: "simulated".into() };
        let command = if world.dice.u8(..3) == 0 { stop } else { Command::Start };
        world.command(command)
    }),
    ("pause or resume", |world| {
        if world.dice.u8(..3) == 0 {
            return world.command(Command::Pause);
        }
        world.is_paused = false;
        world.feed(Event::Resume);
        false
    }),
    ("broken or absent", |world| {
        let (machinery, roll) = (&mut world.machinery, world.dice.u8(..5));
        (machinery.is_broken, machinery.lacks_capability) = (roll == 0, roll == 1);
        roll < 2
    }),
    ("device gone or renewed", |world| {
        let Some(process) = world.any_process() else { return false };
        let gone = Event::Absent { process, reason: "simulated".into() };
        let event = if world.dice.bool() { gone } else { Event::Outdated { process } };
        world.feed(event);
        true
    }),
    ("daemon suspended", World::suspend),
];

impl World {
    fn strike(&mut self, blow: impl FnOnce(&mut Process)) -> bool {
        let victim = self.any_process().and_then(|id| self.processes.get_mut(&id));
        victim.filter(|process| process.health != Health::Dead).map(blow).is_some()
    }

    fn end_a_process(&mut self, ending: Ending) -> bool {
        let mut machinery = std::mem::take(&mut self.machinery);
        let struck = self.strike(|process| process.die(ending, false, &mut machinery));
        self.machinery = machinery;
        struck
    }

    fn call_of(&mut self, kind: Kind) -> bool {
        let (agent, work) = (self.any_agent(), Work::of(kind, &mut self.dice));
        self.call(agent, work)
    }
}
