//! What is kept for the consoles, and what gives way when there is too much.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::syscalls::display::{Kind, Posting};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result, clock};

use crate::journal::{Journal, Label, Place};
use crate::kept::Handover;

const AGENT_POSTINGS: usize = 1000;
const AGENT_BYTES: usize = 4 * MIB;
const TOTAL_BYTES: usize = 16 * MIB;

pub struct Board {
    /// Begins each id, so that one from an earlier daemon is not taken for one of ours.
    name: String,
    /// Made for the first posting.
    journal: Option<Journal>,
    index: Index,
    supervisor: Supervisor,
}

#[derive(Default)]
struct Index {
    /// By serial.
    places: BTreeMap<u64, Place>,
    shares: BTreeMap<String, Share>,
    bytes: usize,
}

/// What one agent has on the board.
#[derive(Default)]
struct Share {
    /// Its last `clear`, which never gives way: a console that is behind must learn of it.
    clear: Option<u64>,
    serials: VecDeque<u64>,
    bytes: usize,
    last_number: u64,
}

impl Board {
    pub fn open(kept: Option<Kept>, supervisor: Supervisor) -> Result<Self> {
        let name = format!("{:x}", clock::since_epoch().as_nanos());
        let mut board = Self { name, journal: None, index: Index::default(), supervisor };
        let Some(mut kept) = kept else { return Ok(board) };
        let Handover { name, .. } = Handover::read(&kept)?;
        // To start with nothing is better than never to start.
        if let Some(Ok((journal, records))) = kept.descriptors.pop().map(Journal::open) {
            records.into_iter().for_each(|(label, place)| board.index.enter(label, place));
            (board.name, board.journal) = (name, Some(journal));
        }
        Ok(board)
    }

    /// Gives `posting` its id, time and number.
    pub fn post(&mut self, mut posting: Posting) -> Result<()> {
        let serial = self.index.places.last_key_value().map_or(1, |(last, _)| last + 1);
        let last_number = self.index.shares.get(&posting.agent).map_or(0, |s| s.last_number);
        posting.id = format!("{}-{serial}", self.name);
        posting.time = clock::now();
        posting.number = if posting.kind == Kind::Clear { 0 } else { last_number + 1 };
        let label = Label { serial, agent: posting.agent.clone(), number: posting.number };
        let place = self.journal().and_then(|journal| journal.append(&label, &posting));
        let place = place.map_err(|cause| Error::from_io("cannot keep it for a console", cause))?;
        self.index.enter(label, place);
        Ok(())
    }

    /// The oldest posting that is newer than the one with this id.
    pub fn next(&self, after: Option<&str>) -> Result<Option<Posting>> {
        let serial = after.and_then(|id| id.strip_prefix(&self.name)?.strip_prefix('-'));
        let serial: u64 = serial.and_then(|serial| serial.parse().ok()).unwrap_or(0);
        let place = self.index.places.range(serial.saturating_add(1)..).next();
        let posting = self.journal.as_ref().zip(place).map(|(journal, (_, at))| journal.read(*at));
        posting.transpose().map_err(|cause| Error::from_io("cannot read what was kept", cause))
    }

    /// A fresh one takes the place of one that is more than half waste.
    fn journal(&mut self) -> io::Result<&mut Journal> {
        let most = (2 * self.index.bytes + MIB) as u64;
        if let Some(journal) = self.journal.take_if(|journal| journal.size() <= most) {
            return Ok(self.journal.insert(journal));
        }
        let (mut fresh, mut places) = (Journal::create()?, BTreeMap::new());
        if let Some(old) = &self.journal {
            for (&serial, &place) in &self.index.places {
                places.insert(serial, fresh.copy_from(old, place)?);
            }
        }
        let handover = Handover::new(self.name.clone());
        handover.keep(&self.supervisor, fresh.descriptor()?).map_err(io::Error::other)?;
        self.index.places = places;
        Ok(self.journal.insert(fresh))
    }
}

impl Index {
    fn enter(&mut self, Label { serial, agent, number }: Label, place: Place) {
        let Self { places, shares, bytes } = self;
        places.insert(serial, place);
        *bytes += place.size;
        let mut remove = |serial| places.remove(&serial).map_or(0, |place| place.size);

        let share = shares.entry(agent).or_default();
        if number == 0 {
            let old = std::mem::replace(share, Share { clear: Some(serial), ..Share::default() });
            *bytes -= old.serials.into_iter().chain(old.clear).map(remove).sum::<usize>();
            return;
        }
        share.serials.push_back(serial);
        share.bytes += place.size;
        share.last_number = number;

        let mut give_way = |share: &mut Share| {
            let size = share.serials.pop_front().map_or(0, &mut remove);
            share.bytes -= size;
            size
        };
        while share.serials.len() > AGENT_POSTINGS || share.bytes > AGENT_BYTES {
            *bytes -= give_way(share);
        }
        // Whoever has the most gives way, and nobody loses its latest.
        while *bytes > TOTAL_BYTES
            && let Some(largest) =
                shares.values_mut().filter(|s| s.serials.len() > 1).max_by_key(|s| s.bytes)
        {
            *bytes -= give_way(largest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floods_cost_a_quiet_agent_nothing() {
        let mut journal = Journal::create().unwrap();
        let mut place_of = |size| {
            let posting = Posting { text: "x".repeat(size), ..Posting::default() };
            journal.append(&Label { serial: 0, agent: String::new(), number: 0 }, &posting).unwrap()
        };
        let (small, large) = (place_of(10), place_of(MIB / 8));
        let (mut index, mut serial) = (Index::default(), 0);
        let mut post = |agent: &str, numbers: std::ops::Range<u64>, place| {
            for number in numbers {
                serial += 1;
                index.enter(Label { serial, agent: agent.into(), number }, place);
            }
        };
        post("quiet", 1..9, large);
        post("chatty", 0..3000, small);
        (0..8).for_each(|flooder| post(&flooder.to_string(), 1..100, large));
        post("0", 0..1, small);

        let kept = |agent: &str| index.shares[agent].serials.len();
        assert_eq!([kept("quiet"), kept("chatty"), kept("0")], [8, AGENT_POSTINGS, 0]);
        assert!(index.places.contains_key(&index.shares["chatty"].clear.unwrap()));
        assert_eq!(index.bytes, index.places.values().map(|place| place.size).sum::<usize>());
        assert!((TOTAL_BYTES - AGENT_BYTES..=TOTAL_BYTES).contains(&index.bytes));
    }
}
