//! How many streams an agent may have open.

use std::collections::HashMap;

use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;

const AGENT_STREAMS: usize = 8;
/// PulseAudio takes 64 clients, and the desktop needs its share. An agent's first stream passes
/// even so, or a few agents could silence the rest.
const ALL_STREAMS: usize = 32;

#[derive(Default)]
pub struct Seats(Mutex<HashMap<String, usize>>);

pub struct Seat<'a> {
    seats: &'a Seats,
    agent: String,
}

impl Seats {
    pub fn take(&self, agent: &str) -> Result<Seat<'_>> {
        let mut taken = self.0.lock();
        let own = taken.get(agent).copied().unwrap_or(0);
        let refuse = |limit| Error::busy(format!("{limit}; let one end, or call audio.stop"));
        if own >= AGENT_STREAMS {
            return Err(refuse(format!("an agent may have {AGENT_STREAMS} sound streams open")));
        }
        if own > 0 && taken.values().sum::<usize>() >= ALL_STREAMS {
            let limit = format!("while {ALL_STREAMS} sound streams are open, an agent gets one");
            return Err(refuse(limit));
        }
        taken.insert(agent.to_owned(), own + 1);
        Ok(Seat { seats: self, agent: agent.to_owned() })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.seats.0.lock().retain(|agent, own| {
            *own -= usize::from(*agent == self.agent);
            *own > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_agents_leave_a_seat_for_each_other_one() {
        let seats = Seats::default();
        let agents = (0..ALL_STREAMS).map(|n| (n / AGENT_STREAMS).to_string());
        let greedy: Vec<_> = agents.map(|agent| seats.take(&agent).unwrap()).collect();
        let first = seats.take("late").unwrap();
        assert!(seats.take("late").is_err());
        drop((greedy, first));
        assert!(seats.0.lock().is_empty());
    }
}
