//! What each key does.

use std::mem::take;
use std::time::Instant;

use agentsd_runtime::syscalls::input::{Event, Reply, Wants};
use agentsd_runtime::wire::limits::KIB;
use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};
use tui_input::backend::crossterm::to_input_request;

use super::{ALONE, ANSWER_BYTES, Aim, CALM, Deed, Effect, Intent, Matter, Remark, Scroll, State};
use crate::cli::commands::console::link::Action;

/// What the keys that are not the console's own go to.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Reading,
    Deciding,
    /// A line is being edited.
    Writing,
    /// Each key goes to an agent.
    Passing,
}

impl State {
    pub fn mode(&self) -> Mode {
        let passes_keys = self.desk.front.as_ref().is_some_and(|front| front.passes_keys);
        match self.desk.selected().map(|item| item.wants()) {
            None => Mode::Reading,
            Some(None) => Mode::Deciding,
            Some(Some(Wants::Key)) => Mode::Passing,
            Some(Some(Wants::Events)) if passes_keys => Mode::Passing,
            Some(Some(_)) => Mode::Writing,
        }
    }

    /// `at` is when the key was read.
    pub fn on_key(&mut self, key: KeyEvent, at: Instant) {
        self.interrupt();
        if !take(&mut self.is_quoting) && self.on_own_key(key, at) {
            return;
        }
        let letter =
            key.code.as_char().filter(|_| (key.modifiers - KeyModifiers::SHIFT).is_empty());
        let letter = letter.map(|letter| letter.to_ascii_lowercase());
        // Trying the same letter again is not typing, or impatience would put it off for ever.
        let is_alone = self
            .last_key
            .replace((letter, at))
            .is_none_or(|(last, then)| at >= then + if last == letter { ALONE } else { CALM });
        let mode = self.mode();
        let command = letter.filter(|letter| {
            matches!((mode, letter), (Mode::Reading | Mode::Deciding, 'y' | 'n' | 'q'))
        });
        if command.is_none() || !is_alone {
            self.last_typed = Some(at);
        }
        match (mode, command) {
            (Mode::Writing, _) => self.write(key, at),
            (Mode::Passing, _) => pressed(key).into_iter().for_each(|event| self.give(event, at)),
            (_, Some('q')) if self.last_typed.is_none_or(|typed| at >= typed + CALM) => {
                self.intent = Some(Intent { due: at + ALONE, aim: Aim::Quit });
            }
            (_, Some(letter @ ('y' | 'n'))) => self.decide(letter == 'y', at),
            _ => {}
        }
    }

    /// Or says why not.
    fn decide(&mut self, allow: bool, at: Instant) {
        let Some(item) = self.desk.current().filter(|item| item.wants().is_none()) else { return };
        let cure = match self.armed_at() {
            Some(armed_at) if armed_at <= at => {
                let aim = Aim::Decide { id: item.id().to_owned(), allow };
                self.intent = Some(Intent { due: at + ALONE, aim });
                return;
            }
            Some(_) => "that was too soon; press it again",
            None if self.mode() == Mode::Reading => "first select the call with Tab",
            None => "first read the call to its end",
        };
        self.notice.get_or_insert(format!("nothing was decided: {cure}"));
    }

    pub fn on_paste(&mut self, text: &str, at: Instant) {
        self.interrupt();
        (self.last_key, self.last_typed) = (Some((None, at)), Some(at));
        // Terminals paste a line end as a carriage return.
        let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
        text.retain(|c| !c.is_control() || matches!(c, '\n' | '\t'));
        let mode = if self.shows_help { Mode::Reading } else { self.mode() };
        match (mode, self.desk.current_mut()) {
            (_, Some(item)) if item.draft.value().len() + text.len() > ANSWER_BYTES => {
                self.is_full()
            }
            (Mode::Writing, Some(item)) => {
                let text = text.strip_suffix('\n').unwrap_or(&text);
                let (value, cursor) = (item.draft.value(), item.draft.cursor());
                let value = value
                    .chars()
                    .take(cursor)
                    .chain(text.chars())
                    .chain(value.chars().skip(cursor));
                item.draft = tui_input::Input::new(value.collect())
                    .with_cursor(cursor + text.chars().count());
            }
            (Mode::Passing, Some(item)) if item.is_listener() => {
                self.give(written("paste", text), at)
            }
            _ => self.notice = Some("nothing here takes pasted text".to_owned()),
        }
    }

    /// Once the view has been drawn at its new size.
    pub fn on_resized(&mut self, now: Instant) {
        if self.desk.selected().is_some_and(|item| item.is_listener()) {
            let (columns, rows) = (Some(self.room.0), Some(self.room.1));
            self.give(Event { kind: "resize".into(), columns, rows, ..Event::default() }, now);
        }
    }

    fn interrupt(&mut self) {
        let notice = "nothing was decided: press y or n alone, with no Enter";
        self.notice = self.verdict().map(|_| notice.to_owned());
        self.intent = None;
    }

    /// Whether the key is one of the console's own.
    fn on_own_key(&mut self, key: KeyEvent, at: Instant) -> bool {
        let mode = self.mode();
        let is_listening = self.desk.selected().is_some_and(|item| item.is_listener());
        let control = key.code.as_char().filter(|_| key.modifiers == KeyModifiers::CONTROL);
        let takes_letters = matches!(mode, Mode::Writing | Mode::Passing);
        match (key.code, control) {
            (_, Some('c')) => self.effects.push(Effect::Quit),
            (_, Some('z')) => self.effects.push(Effect::Suspend),
            _ if self.shows_help => self.shows_help = false,
            (_, Some('l')) => self.effects.push(Effect::Repaint),
            (_, Some('v')) if mode == Mode::Passing => self.is_quoting = true,
            (_, Some('t')) if is_listening => {
                self.desk.front.iter_mut().for_each(|front| front.passes_keys ^= true);
            }
            (KeyCode::F(1), _) => self.show_help(),
            (KeyCode::Char('?'), _) if !takes_letters => self.show_help(),
            (KeyCode::Tab | KeyCode::BackTab, _) => self.desk.cycle(key.code == KeyCode::Tab),
            (KeyCode::PageUp, _) => self.scrolls.push(Scroll::Pages(-1)),
            (KeyCode::PageDown, _) => self.scrolls.push(Scroll::Pages(1)),
            _ if mode == Mode::Passing => return false,
            (KeyCode::Esc, _) => self.desk.deselect(at),
            (KeyCode::Up, _) => self.scrolls.push(Scroll::Rows(-1)),
            (KeyCode::Down, _) => self.scrolls.push(Scroll::Rows(1)),
            (KeyCode::Home, _) if !takes_letters => self.scrolls.push(Scroll::Top),
            (KeyCode::End, _) if !takes_letters => self.scrolls.push(Scroll::Bottom),
            _ => return false,
        }
        true
    }

    fn show_help(&mut self) {
        self.shows_help = true;
        self.look_afresh();
    }

    fn write(&mut self, key: KeyEvent, at: Instant) {
        let Some(item) = self.desk.current_mut() else { return };
        if key.code == KeyCode::Enter {
            let event = written("text", item.draft.value().to_owned());
            return self.give(event, at);
        }
        let before = item.draft.clone();
        to_input_request(&Input::Key(key)).map(|request| item.draft.handle(request));
        if item.draft.value().len() > ANSWER_BYTES {
            item.draft = before;
            self.is_full();
        }
    }

    fn is_full(&mut self) {
        self.notice = Some(format!("an answer may have {} KiB", ANSWER_BYTES / KIB));
    }

    /// To the selected question or listener.
    fn give(&mut self, event: Event, at: Instant) {
        let is_allowed = self.desk.takes_answer(event.text.as_deref() == Some(""), at);
        let Some(item) = self.desk.current_mut() else { return };
        let Matter::Question(question) = &item.matter else { return };
        let (agent, prompt) = (question.agent.clone(), question.prompt.clone());
        let line = event.text.clone().filter(|_| event.kind == "text");
        let (remark, reply) = (line.map(Remark::Typed), Reply { id: question.id.clone(), event });
        if item.is_listener() {
            remark.iter().for_each(|_| item.draft.reset());
            self.perform(Deed { action: Action::Direct(reply), agent, prompt, remark });
        } else if is_allowed {
            self.perform(Deed { action: Action::Answer(reply), agent, prompt, remark });
            self.desk.send(at);
        } else {
            self.notice = Some(format!("not sent: this question of {agent}'s has only just come"));
        }
    }
}

fn written(kind: &str, text: String) -> Event {
    Event { kind: kind.to_owned(), text: Some(text), ..Event::default() }
}

fn pressed(KeyEvent { code, mut modifiers, .. }: KeyEvent) -> Option<Event> {
    let key = match code {
        KeyCode::Char(character) => {
            modifiers -= KeyModifiers::SHIFT;
            character.to_string()
        }
        KeyCode::F(number) => format!("f{number}"),
        KeyCode::Tab | KeyCode::BackTab => "tab".into(),
        KeyCode::Enter => "enter".into(),
        KeyCode::Esc => "escape".into(),
        KeyCode::Backspace => "backspace".into(),
        KeyCode::Delete => "delete".into(),
        KeyCode::Insert => "insert".into(),
        KeyCode::Up => "up".into(),
        KeyCode::Down => "down".into(),
        KeyCode::Left => "left".into(),
        KeyCode::Right => "right".into(),
        KeyCode::Home => "home".into(),
        KeyCode::End => "end".into(),
        KeyCode::PageUp => "pageup".into(),
        KeyCode::PageDown => "pagedown".into(),
        _ => return None,
    };
    let names = [
        (KeyModifiers::CONTROL, "ctrl"),
        (KeyModifiers::ALT, "alt"),
        (KeyModifiers::SHIFT, "shift"),
    ];
    let held = names.into_iter().filter(|(modifier, _)| modifiers.contains(*modifier));
    let modifiers = Some(held.map(|(_, name)| name.to_owned()).collect());
    Some(Event { kind: "key".into(), key: Some(key), modifiers, ..Event::default() })
}
