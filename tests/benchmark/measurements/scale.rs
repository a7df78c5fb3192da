//! What an operator would ask of a large daemon, each beside one of a tenth the size.

use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use agentsd_runtime::syscalls::timer;
use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::idle::time_status;
use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon, NEIGHBOUR};
use crate::report::{Row, TENTH, Unit};
use crate::rounds::{self, ROUND, alternate, median_time, quantile};

const SESSIONS: usize = 1_000;
const TIMERS: u32 = 100_000;
const DAY: f64 = 86_400.0;
const RESTART: &str = "SIGKILL of timer to its next answer";

pub fn sessions() -> Result<Vec<Row>> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let mut both = [Crowd::of(SESSIONS)?, Crowd::of(SESSIONS / 10)?];
    let round_trip = "1,000 sessions: `timer.now` by each in turn";
    Ok(vec![
        compare(round_trip, Unit::Seconds, &mut both, Crowd::call_in_turn)?,
        compare("By all at once", Unit::PerSecond, &mut both, Crowd::call_at_once)?,
        compare("One more session", Unit::Seconds, &mut both, |it| {
            median_time(|| it.daemon.connect(AGENT).map(drop))
        })?,
        compare("`agentsd status`", Unit::Seconds, &mut both, |it| time_status(&it.daemon))?,
        compare("PSS of all processes", Unit::Mebibytes, &mut both, |it| it.daemon.pss())?,
        compare(RESTART, Unit::Seconds, &mut both, |it| time_restart(&it.daemon))?,
    ])
}

pub fn timers() -> Result<Vec<Row>> {
    let mut both = [Daemon::start()?, Daemon::start()?];
    let rates = [fill(&both[0], TIMERS)?, fill(&both[1], TIMERS / 10)?];
    Ok(vec![
        Row::beside(TENTH, "100,000 timers: setting them", rates, Unit::PerSecond),
        compare("Setting one more and cancelling it", Unit::Seconds, &mut both, |it| {
            let mut agent = it.connect(AGENT)?;
            median_time(|| {
                let id = agent.call(once(DAY))?.id;
                agent.call(timer::Cancel { id }).map(drop)
            })
        })?,
        compare("From when one is due to its event", Unit::Seconds, &mut both, |it| lateness(it))?,
        compare("`agentsd status`", Unit::Seconds, &mut both, |it| time_status(it))?,
        compare("PSS of all processes", Unit::Mebibytes, &mut both, |it| it.pss())?,
        compare(RESTART, Unit::Seconds, &mut both, |it| time_restart(it))?,
    ])
}

fn compare<T>(
    what: &str,
    unit: Unit,
    [whole, tenth]: &mut [T; 2],
    round: impl Fn(&mut T) -> Result<f64>,
) -> Result<Row> {
    Ok(Row::beside(TENTH, what, alternate([&mut || round(whole), &mut || round(tenth)])?, unit))
}

fn time_restart(daemon: &Daemon) -> Result<f64> {
    thread::sleep(ROUND);
    daemon.time_restart(timer::FAMILY, AGENT, &Request::new(timer::List {}))
}

/// Each session is an agent of its own, which waits for its timers' events.
struct Crowd {
    sessions: Vec<Connection>,
    now: Request,
    daemon: Daemon,
}

impl Crowd {
    fn of(size: usize) -> Result<Self> {
        let daemon = Daemon::start()?;
        let names = Vec::from_iter((1..size).map(|n| format!("agent-{n}")).chain([AGENT.into()]));
        let grants = names.iter().map(|name| format!("  {name}: {{allow: [timer.*]}}\n"));
        daemon.reconfigure(&format!("agents:\n{}", String::from_iter(grants)))?;
        let (mut sessions, now) = (Vec::new(), Request::new(timer::Now::default()));
        for name in names {
            let mut session = daemon.connect(&name)?;
            session.queue(&Request::new(timer::Events::default()));
            session.round_trip(&now)?;
            sessions.push(session);
        }
        Ok(Self { sessions, now, daemon })
    }

    fn call_in_turn(&mut self) -> Result<f64> {
        let mut turn = 0;
        median_time(|| {
            turn = (turn + 1) % self.sessions.len();
            self.sessions[turn].round_trip(&self.now)
        })
    }

    fn call_at_once(&mut self) -> Result<f64> {
        let waves = rounds::time_each(rounds::lasting(ROUND), || {
            for session in &mut self.sessions {
                session.queue(&self.now);
                session.flush()?;
            }
            self.sessions.iter_mut().try_for_each(|session| session.receive_ok().map(drop))
        })?;
        Ok((waves.len() * self.sessions.len()) as f64 / waves.iter().sum::<f64>())
    }
}

/// Gives the timers set a second. They are the neighbour's, since one agent may have no more.
fn fill(daemon: &Daemon, timers: u32) -> Result<f64> {
    let (mut neighbour, calls) = (daemon.connect(NEIGHBOUR)?, 0..timers);
    let took = rounds::time(|| neighbour.call_all(calls.map(|n| once(DAY + f64::from(n)))))?;
    Ok(f64::from(timers) / took)
}

/// One round, and the median seconds from a timer's time until its agent has the event.
fn lateness(daemon: &Daemon) -> Result<f64> {
    let (mut agent, mut events) = (daemon.connect(AGENT)?, daemon.connect(AGENT)?);
    events.queue(&Request::new(timer::Events::default()));
    events.flush()?;
    let mut delays = Vec::new();
    rounds::time_each(rounds::lasting(ROUND), || {
        agent.call(once(0.02))?;
        events.receive()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64();
        let timer::Event { seq, due, .. } = events.item()?.decode()?;
        delays.push(now - due);
        agent.call(timer::Ack { seq }).map(drop)
    })?;
    Ok(quantile(&mut delays, 50))
}

fn once(delay: f64) -> timer::Once {
    timer::Once { delay: Some(delay), callback: "wake".into(), ..Default::default() }
}
