//! All that the console knows, and what news and keys do to it. It has no I/O, and is told the time.

mod desk;
mod feed;
mod keys;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use agentsd_runtime::Result;
use agentsd_runtime::syscalls::input::Wants;
use agentsd_runtime::syscalls::sys::DriverStatus;
use agentsd_runtime::text::clip;
use agentsd_runtime::wire::limits::KIB;
use desk::CALM;
pub use desk::{Desk, Item, Matter};
pub use feed::{Entry, Feed, Gaps, Remark};
pub use keys::Mode;

use super::link::{Action, News};
use super::request::Request;

pub const ANSWER_BYTES: usize = 128 * KIB;

/// A letter that decides counts only if no other key follows so soon: else it begins a word or a paste.
const ALONE: Duration = Duration::from_millis(250);
/// The bell is silent for this long after it has rung, and after a key.
const HUSH: Duration = Duration::from_secs(3);
const SUMMARY_BYTES: usize = 500;

#[derive(Default)]
pub struct State {
    pub feed: Feed,
    pub desk: Desk,
    pub drivers: Vec<DriverStatus>,
    /// Why the daemon is out of reach.
    pub lost: Option<String>,
    /// Shown until the next key.
    pub notice: Option<String>,
    pub shows_help: bool,
    /// Whether the next key goes to the agent, whatever the console would make of it.
    pub is_quoting: bool,
    /// What the keys have asked of the view since it last drew.
    pub scrolls: Vec<Scroll>,
    /// The columns and rows that the view has for an agent's text.
    pub room: (u16, u16),
    /// For the loop to carry out.
    pub effects: Vec<Effect>,
    /// The last that was not one of the console's own, with its letter.
    last_key: Option<(Option<char>, Instant)>,
    /// The last that was not a lone `y`, `n` or `q` either.
    last_typed: Option<Instant>,
    last_bell: Option<Instant>,
    intent: Option<Intent>,
}

#[derive(Clone, Copy)]
pub enum Scroll {
    Rows(isize),
    Pages(isize),
    Top,
    Bottom,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Perform(Box<Deed>),
    Bell,
    Repaint,
    Suspend,
    Quit,
}

/// An action, and what the feed is to say once it is done.
#[derive(Debug, PartialEq)]
pub struct Deed {
    pub action: Action,
    agent: String,
    prompt: Option<String>,
    remark: Option<Remark>,
}

/// A letter that takes effect at `due`, unless another key comes first.
struct Intent {
    due: Instant,
    aim: Aim,
}

enum Aim {
    Decide { id: String, allow: bool },
    Quit,
}

impl State {
    pub fn on_news(&mut self, news: News, now: Instant) {
        match news {
            News::Posted(posting) => self.feed.post(posting),
            News::Asked(question) if question.wants == Wants::Unknown => {}
            News::Asked(question) => {
                let wants_attention = question.wants != Wants::Events;
                self.feed.introduce(&question.agent);
                self.admit(Matter::Question(question), wants_attention, now);
            }
            News::Requested(request) => {
                self.feed.introduce(&request.agent);
                self.admit(Matter::Request(request), true, now);
            }
            News::Ended { id, how } => self.on_ended(&id, &how, now),
            News::Health(drivers) => (self.drivers, self.lost) = (drivers, None),
            News::Lost(reason) => self.lost = Some(reason),
        }
    }

    pub fn on_done(&mut self, deed: Deed, result: Result<()>, now: Instant) {
        let Deed { action, agent, prompt, remark } = deed;
        let id = match &action {
            Action::Answer(reply) => Some(&reply.id),
            Action::Decide { id, .. } => Some(id),
            Action::Direct(_) => None,
        };
        let remark = match result {
            Ok(()) => {
                id.map(|id| self.desk.remove(id, now));
                remark
            }
            Err(error) => {
                id.inspect(|id| self.desk.unsend(id, now));
                self.notice = Some(format!("not delivered: {}", error.message));
                let typed = remark.filter(|remark| matches!(remark, Remark::Typed(_)));
                typed.map(|typed| Remark::Note(format!("not delivered: {}", typed.text())))
            }
        };
        if let Some(remark) = remark {
            self.feed.record(agent, prompt, remark);
        }
    }

    /// When something next changes by itself. An idle console has no such time.
    pub fn next_tick(&self, drawn_at: Instant) -> Option<Instant> {
        let armed_at = self.armed_at().filter(|&at| at > drawn_at);
        self.intent.as_ref().map(|intent| intent.due).or(armed_at)
    }

    pub fn on_tick(&mut self, now: Instant) {
        match self.intent.take_if(|intent| intent.due <= now).map(|intent| intent.aim) {
            Some(Aim::Quit) => self.effects.push(Effect::Quit),
            Some(Aim::Decide { id, allow }) => {
                let Some(Item { matter: Matter::Request(request), .. }) =
                    self.desk.selected().filter(|item| item.id() == id)
                else {
                    return;
                };
                let remark = Some(decision(request, if allow { "allowed" } else { "denied" }));
                let (action, agent) = (Action::Decide { id, allow }, request.agent.clone());
                self.perform(Deed { action, agent, prompt: None, remark });
                self.desk.send(now);
            }
            None => {}
        }
    }

    /// Whether `y` and `n` count now.
    pub fn is_armed(&self, now: Instant) -> bool {
        self.armed_at().is_some_and(|at| at <= now)
    }

    /// Whether the call is about to be allowed, or denied.
    pub fn verdict(&self) -> Option<bool> {
        match self.intent {
            Some(Intent { aim: Aim::Decide { allow, .. }, .. }) => Some(allow),
            _ => None,
        }
    }

    /// An agent can make a drawing slow, and the person sees nothing of it before its end.
    pub fn on_drawn(&mut self, began: Instant, ended: Instant) {
        if let Some(front) = self.desk.front.as_mut().filter(|it| it.seen_at == Some(began)) {
            front.seen_at = Some(ended);
        }
    }

    /// The person has not been looking at the screen as it is now.
    pub fn look_afresh(&mut self) {
        self.desk.front.iter_mut().for_each(|front| front.seen_at = None);
        self.intent = None;
    }

    fn armed_at(&self) -> Option<Instant> {
        self.desk.selected().filter(|item| item.wants().is_none())?;
        let seen_at = self.desk.front.as_ref()?.seen_at?;
        Some(self.last_typed.map_or(seen_at, |typed| typed.max(seen_at)) + CALM)
    }

    fn admit(&mut self, matter: Matter, wants_attention: bool, now: Instant) {
        // Once for each wait, and not for each step of a conversation.
        let last_heard = self.last_key.map(|(_, at)| at).max(self.last_bell);
        let is_hushed = last_heard.is_some_and(|at| now < at + HUSH);
        if wants_attention && !is_hushed && self.desk.open().all(Item::is_listener) {
            self.last_bell = Some(now);
            self.effects.push(Effect::Bell);
        }
        self.desk.add(matter, now);
    }

    fn on_ended(&mut self, id: &str, how: &str, now: Instant) {
        let Some(item) = self.desk.remove(id, now).filter(|item| !item.is_sent) else { return };
        let (agent, draft) = (item.agent().to_owned(), item.draft.value());
        match item.matter {
            Matter::Request(request) => self.feed.record(agent, None, decision(&request, how)),
            Matter::Question(question) if question.wants != Wants::Text && draft.is_empty() => {}
            Matter::Question(question) => {
                let how = if how == "answered" { "answered in another console" } else { how };
                let unsent = if draft.is_empty() { "" } else { "; not sent: " };
                let note = Remark::Note(format!("{how}{unsent}{draft}"));
                self.feed.record(agent, question.prompt, note);
            }
        }
    }

    fn perform(&mut self, deed: Deed) {
        self.effects.push(Effect::Perform(Box::new(deed)));
    }
}

fn decision(request: &Request, how: &str) -> Remark {
    let values = request.arguments.iter().map(|(name, value)| format!(" {name}: {value}"));
    let call = format!("{}{}", request.call, values.collect::<Vec<_>>().join(","));
    let call = clip(&call, SUMMARY_BYTES);
    match how {
        "allowed" => Remark::Allowed(call.into()),
        "denied" => Remark::Denied(call.into()),
        _ => Remark::Note(format!("{} waits no more: {how}", request.call)),
    }
}
