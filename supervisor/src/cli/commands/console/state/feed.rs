//! What has been displayed, asked and decided, in the order that it came.

use std::collections::{BTreeMap, VecDeque};

use agentsd_runtime::clock;
use agentsd_runtime::syscalls::display::{Kind, Posting};
use agentsd_runtime::wire::limits::MIB;

use crate::cli::human;

/// For each agent, so that none pushes out another's.
const AGENT_ENTRIES: usize = 5000;
const AGENT_BYTES: usize = 8 * MIB;

#[derive(Default)]
pub struct Feed {
    /// By serial.
    pub entries: BTreeMap<u64, Entry>,
    last_serial: u64,
    shares: BTreeMap<String, Share>,
    gaps: Gaps,
}

pub struct Entry {
    pub agent: String,
    pub time: f64,
    /// The agent's words.
    pub posting: Option<Posting>,
    /// The console's or the person's, after them.
    pub remark: Option<Remark>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    Typed(String),
    Allowed(String),
    Denied(String),
    Note(String),
}

struct Share {
    /// Agents are coloured in the order that they first appear.
    colour: usize,
    serials: VecDeque<u64>,
    bytes: usize,
}

/// Notices the postings that gave way before this console could get them.
#[derive(Default)]
pub struct Gaps(BTreeMap<String, u64>);

impl Feed {
    pub fn post(&mut self, posting: Posting) {
        let (agent, time) = (posting.agent.clone(), posting.time);
        if let Some(gap) = self.gaps.before(&posting) {
            let remark = Some(Remark::Note(gap));
            self.push(Entry { agent: agent.clone(), time, posting: None, remark });
        }
        if posting.kind != Kind::Clear {
            return self.push(Entry { agent, time, posting: Some(posting), remark: None });
        }
        // What the person has answered or decided is not the agent's to take away.
        let Some(Share { serials, bytes, .. }) = self.shares.get_mut(&agent) else { return };
        let is_its_own =
            |_: &u64, entry: &mut Entry| entry.agent == agent && entry.remark.is_none();
        *bytes -= self.entries.extract_if(.., is_its_own).map(|(_, e)| e.size()).sum::<usize>();
        serials.retain(|serial| self.entries.contains_key(serial));
    }

    pub fn record(&mut self, agent: String, prompt: Option<String>, remark: Remark) {
        let posting = prompt.map(|text| Posting { text, ..Posting::default() });
        self.push(Entry { agent, time: clock::now(), posting, remark: Some(remark) });
    }

    pub fn introduce(&mut self, agent: &str) {
        let new = Share { colour: self.shares.len(), serials: VecDeque::new(), bytes: 0 };
        self.shares.entry(agent.to_owned()).or_insert(new);
    }

    pub fn colour_of(&self, agent: &str) -> usize {
        self.shares.get(agent).map_or(0, |share| share.colour)
    }

    fn push(&mut self, entry: Entry) {
        self.introduce(&entry.agent);
        let Some(share) = self.shares.get_mut(&entry.agent) else { return };
        self.last_serial += 1;
        share.serials.push_back(self.last_serial);
        share.bytes += entry.size();
        self.entries.insert(self.last_serial, entry);
        while (share.serials.len() > AGENT_ENTRIES || share.bytes > AGENT_BYTES)
            && let Some(oldest) = share.serials.pop_front()
        {
            share.bytes -= self.entries.remove(&oldest).map_or(0, |entry| entry.size());
        }
    }
}

impl Entry {
    /// Whether it is more than lines of text.
    pub fn is_block(&self) -> bool {
        self.posting.as_ref().is_some_and(|posting| posting.kind != Kind::Text)
    }

    fn size(&self) -> usize {
        let pixels = |posting: &Posting| posting.picture.as_ref().map_or(0, |p| p.pixels.len());
        let posted =
            self.posting.as_ref().map_or(0, |posting| posting.text.len() + pixels(posting));
        posted + self.remark.as_ref().map_or(0, |remark| remark.text().len())
    }
}

impl Remark {
    pub fn text(&self) -> &str {
        let (Self::Typed(text) | Self::Allowed(text) | Self::Denied(text) | Self::Note(text)) =
            self;
        text
    }
}

impl Gaps {
    /// In words.
    pub fn before(&mut self, posting: &Posting) -> Option<String> {
        let last = self.0.insert(posting.agent.clone(), posting.number).unwrap_or(0);
        match posting.number.saturating_sub(last + 1) {
            0 => None,
            1 => Some("1 earlier item was not kept".to_owned()),
            missed => Some(format!("{} earlier items were not kept", human::count(missed))),
        }
    }
}
