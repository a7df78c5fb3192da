//! What waits for the person, and which of it the keys go to.
//!
//! Agents decide when things come and go here, so a key may land on something other than it was meant
//! for. The rules against that are all in this file.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::input::{Question, Wants};
use tui_input::Input;

use crate::cli::commands::console::request::Request;

/// Longer than a person takes to stop typing, and than a held key takes to begin repeating.
pub const CALM: Duration = Duration::from_millis(750);
/// For this long after something has vanished, the person may still be looking at the keyboard.
const UNAWARE: Duration = Duration::from_secs(10);
const KEPT_DRAFTS: usize = 16;

#[derive(Default)]
pub struct Desk {
    /// Oldest first.
    items: Vec<Item>,
    pub front: Option<Front>,
    last_left: Option<Departure>,
    /// Of questions that have ended. One comes back if its driver was very slow to recover.
    drafts: VecDeque<(String, Input)>,
}

pub struct Item {
    pub matter: Matter,
    pub draft: Input,
    /// The person has dealt with it, and the daemon has yet to confirm that.
    pub is_sent: bool,
}

pub enum Matter {
    Question(Question),
    Request(Request),
}

/// The item that is on the screen.
pub struct Front {
    id: String,
    /// Whether the keys go to it.
    pub is_selected: bool,
    /// Since when it has been on the screen. For a request, that is once every row has been.
    pub seen_at: Option<Instant>,
    /// The rows above the first that is shown.
    pub scroll: usize,
    /// Whether an agent that listens gets each key, and not lines.
    pub passes_keys: bool,
}

struct Departure {
    at: Instant,
    agent: String,
    /// Whether it was a question that could be answered. With less, an agent could get at the keys
    /// just by withdrawing a question and asking again.
    had_the_keys: bool,
    by_the_person: bool,
}

impl Desk {
    pub fn add(&mut self, matter: Matter, now: Instant) {
        let mut item = Item { matter, draft: Input::default(), is_sent: false };
        let kept = self.drafts.iter().position(|(id, _)| id == item.id());
        item.draft = kept.and_then(|at| self.drafts.remove(at)).unwrap_or_default().1;
        self.items.push(item);
        self.fill(now);
    }

    pub fn remove(&mut self, id: &str, now: Instant) -> Option<Item> {
        if self.front.as_ref().is_some_and(|front| front.id == id) {
            self.leave(false, now);
        }
        let item = self.items.extract_if(.., |item| item.id() == id).next()?;
        if !item.draft.value().is_empty() {
            self.drafts.truncate(KEPT_DRAFTS - 1);
            self.drafts.push_front((id.to_owned(), item.draft.clone()));
        }
        self.fill(now);
        Some(item)
    }

    /// The person has answered or decided the one in front.
    pub fn send(&mut self, now: Instant) {
        self.current_mut().into_iter().for_each(|item| item.is_sent = true);
        self.leave(true, now);
        self.fill(now);
    }

    /// Brings back one whose answer did not arrive, unless it has ended.
    pub fn unsend(&mut self, id: &str, now: Instant) {
        self.items.iter_mut().filter(|item| item.id() == id).for_each(|item| item.is_sent = false);
        self.fill(now);
    }

    /// Selects the one in front, or if that is selected, the next or the previous.
    pub fn cycle(&mut self, forward: bool) {
        if let Some(front) = self.front.as_mut().filter(|front| !front.is_selected) {
            (front.is_selected, front.seen_at) = (true, None);
            return;
        }
        let mut ids: Vec<_> = self.open().map(Item::id).collect();
        if !forward {
            ids.reverse();
        }
        let at = ids.iter().position(|id| Some(*id) == self.current().map(Item::id));
        let next = at.and_then(|at| ids.get(at + 1)).or(ids.first());
        self.front = next.map(|id| Front::new(id, true));
    }

    pub fn deselect(&mut self, now: Instant) {
        if self.current().is_some_and(Item::is_listener) {
            self.leave(true, now);
            self.fill(now);
        }
        self.front.iter_mut().for_each(|front| front.is_selected = false);
    }

    /// All that the person has yet to deal with, and the agents that listen.
    pub fn open(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| !item.is_sent)
    }

    pub fn current(&self) -> Option<&Item> {
        let front = self.front.as_ref()?;
        self.items.iter().find(|item| item.id() == front.id)
    }

    pub fn current_mut(&mut self) -> Option<&mut Item> {
        let front = self.front.as_ref()?;
        self.items.iter_mut().find(|item| item.id() == front.id)
    }

    pub fn selected(&self) -> Option<&Item> {
        self.current().filter(|_| self.front.as_ref().is_some_and(|front| front.is_selected))
    }

    /// Whether the selected question may be given what is typed at `now`. Just after one has left,
    /// only the same agent's may, and not an Enter that may be the same one twice.
    pub fn takes_answer(&self, is_empty: bool, now: Instant) -> bool {
        let seen_at = self.front.as_ref().and_then(|front| front.seen_at);
        let is_clear_of = |left: &Departure| {
            now >= left.at + CALM
                || !is_empty && self.selected().is_some_and(|it| left.leads_to(it))
        };
        seen_at.is_some_and(|seen_at| seen_at <= now) && self.last_left.iter().all(is_clear_of)
    }

    fn leave(&mut self, by_the_person: bool, at: Instant) {
        self.last_left = self.current().map(|item| Departure {
            at,
            agent: item.agent().to_owned(),
            had_the_keys: item.wants().is_some()
                && self.selected().is_some()
                && self.last_left.iter().all(|left| at >= left.at + CALM || left.leads_to(item)),
            by_the_person,
        });
        self.front = None;
    }

    /// Nothing ever displaces the one in front, and only the person brings a listener there.
    fn fill(&mut self, now: Instant) {
        let Some(next) = self.open().find(|item| !item.is_listener()) else { return };
        let is_expected = |left: &Departure| {
            left.by_the_person || now >= left.at + UNAWARE || left.leads_to(next)
        };
        let front = Front::new(next.id(), self.last_left.iter().all(is_expected));
        self.front.get_or_insert(front);
    }
}

impl Departure {
    /// Whether it is the same conversation that goes on.
    fn leads_to(&self, item: &Item) -> bool {
        self.had_the_keys && item.wants().is_some() && self.agent == item.agent()
    }
}

impl Front {
    fn new(id: &str, is_selected: bool) -> Self {
        Self { id: id.to_owned(), is_selected, seen_at: None, scroll: 0, passes_keys: false }
    }
}

impl Item {
    pub fn id(&self) -> &str {
        let (Matter::Question(Question { id, .. }) | Matter::Request(Request { id, .. })) =
            &self.matter;
        id
    }

    pub fn agent(&self) -> &str {
        let (Matter::Question(Question { agent, .. }) | Matter::Request(Request { agent, .. })) =
            &self.matter;
        agent
    }

    /// `None` for a request.
    pub fn wants(&self) -> Option<Wants> {
        match &self.matter {
            Matter::Question(question) => Some(question.wants),
            Matter::Request(_) => None,
        }
    }

    pub fn is_listener(&self) -> bool {
        self.wants() == Some(Wants::Events)
    }
}
