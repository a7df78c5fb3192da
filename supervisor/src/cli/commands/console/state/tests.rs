//! Scripts of news, keys and passing time, with the real view on a terminal in memory.

use agentsd_runtime::syscalls::display::{Kind, Posting};
use agentsd_runtime::syscalls::input::Question;
use crossterm::event::{KeyCode, KeyEvent};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::*;
use crate::cli::commands::console::theme::Colours;
use crate::cli::commands::console::view::View;

struct Rig {
    state: State,
    view: View,
    terminal: Terminal<TestBackend>,
    now: Instant,
}

impl Rig {
    fn new(width: u16, height: u16) -> Self {
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let (state, view) = (State::default(), View::new(Colours::Indexed));
        Self { state, view, terminal, now: Instant::now() }
    }

    /// The first letter of an id is its agent.
    fn step(&mut self, step: &str) {
        let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
        let (id, agent) = (rest.to_owned(), rest.chars().take(1).collect());
        let question = |wants| Question { id: id.clone(), wants, ..Question::default() };
        let request = |size| {
            let arguments = vec![("data".into(), "x".repeat(size))];
            Request { id: id.clone(), arguments, ..Request::default() }
        };
        match verb {
            "ask" => self.news(News::Asked(Question { agent, ..question(Wants::Text) })),
            "ask-key" => self.news(News::Asked(Question { agent, ..question(Wants::Key) })),
            "listen" => self.news(News::Asked(Question { agent, ..question(Wants::Events) })),
            "request" => self.news(News::Requested(Request { agent, ..request(1) })),
            "request-long" => self.news(News::Requested(Request { agent, ..request(3000) })),
            "end" => self.news(News::Ended { id, how: "withdrawn".into() }),
            "type" => rest.chars().for_each(|letter| self.key(KeyCode::Char(letter))),
            "paste" => self.state.on_paste(rest, self.now),
            "enter" => self.key(KeyCode::Enter),
            "tab" => self.key(KeyCode::Tab),
            "last" => self.key(KeyCode::End),
            "escape" => self.key(KeyCode::Esc),
            "slow-request" => {
                self.news(News::Requested(Request { agent, ..request(1) }));
                self.pass(0);
                let began = self.now;
                self.now += Duration::from_secs(2);
                self.state.on_drawn(began, self.now);
            }
            "up" => self.key(KeyCode::PageUp),
            "wait" => self.pass(rest.parse().unwrap_or(1000)),
            _ => panic!("no step {step}"),
        }
        self.pass(20);
    }

    fn news(&mut self, news: News) {
        self.state.on_news(news, self.now);
    }

    fn key(&mut self, code: KeyCode) {
        self.state.on_key(KeyEvent::from(code), self.now);
        self.pass(20);
    }

    fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.state.on_tick(self.now);
        self.terminal.draw(|frame| self.view.draw(frame, &mut self.state, self.now)).unwrap();
    }

    fn rows(&self) -> Vec<String> {
        let buffer = self.terminal.backend().buffer();
        let rows = buffer.content.chunks(buffer.area.width.into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect()
    }

    fn sent(&self) -> String {
        let words = self.state.effects.iter().filter_map(|effect| match effect {
            Effect::Perform(deed) => Some(match &deed.action {
                Action::Decide { id, allow } => format!("{id}:{allow}"),
                Action::Answer(reply) | Action::Direct(reply) => {
                    let what = reply.event.text.as_ref().or(reply.event.key.as_ref());
                    format!("{}={}", reply.id, what.unwrap())
                }
            }),
            Effect::Quit => Some("quit".to_owned()),
            _ => None,
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_key_does_only_what_it_was_meant_for() {
    for (script, expected) in [
        ("request a; wait; type y", "a:true"),
        ("request a; request b; wait; type n; wait; wait; type y", "a:false b:true"),
        // Typed ahead, within a word, pasted with or without brackets, or held down.
        ("request a; type y", ""),
        ("request a; wait; type yes", ""),
        ("request a; wait; type okay", ""),
        ("request a; wait; paste y", ""),
        ("request a; wait; type y; enter", ""),
        ("request a; request b; wait; type y; wait 640; type yyyyyyyy", "a:true"),
        ("request a; wait 400; type n; wait 400; type y", ""),
        ("request a; wait; type a; wait 400; type n; wait 400; type n", ""),
        // Too soon, and so once more.
        ("request a; wait 400; type y; wait 400; type y", "a:true"),
        ("request a; type xy; wait 400; type y; wait 400; type y", "a:true"),
        ("request a; request b; wait; type y; wait 600; type y; wait 800; type y", "a:true b:true"),
        ("type xq; wait 400; type q; wait 400; type q", "quit"),
        // It has slid into the place of something else.
        ("request a; request b; wait; end a; wait; type y", ""),
        ("request a; request b; wait; type y; end a", ""),
        ("ask a; wait; end a; wait; request a2; wait; type y", ""),
        ("request a; request b; end a; wait; tab; type y", ""),
        ("request a; request b; end a; tab; wait; type y", "b:true"),
        // It is not on the screen, or not all of it.
        ("slow-request a; type y", ""),
        ("slow-request a; wait; type y", "a:true"),
        ("request-long a; wait; type y", ""),
        ("request-long a; last; wait; type y", "a:true"),
        ("request a; wait; type ?; wait; type yy", ""),
        ("ask a; request b; wait; type y; wait; enter", "a=y"),
        // What is typed for one agent reaches no other.
        ("ask a; ask b; type sec; end a; type ret; wait; enter", ""),
        ("ask a; ask b; type sec; end a; end b; ask b2; type ret; wait; enter", ""),
        ("ask a; ask b; type one; enter; end b; ask-key b2; type x", "a=one"),
        ("ask a; escape; end a; ask-key a2; wait; type x", ""),
        ("ask a; wait; end a; ask a2; end a2; ask a3; type on; enter", "a3=on"),
        ("ask a; ask b; type one; enter; type two; enter", "a=one"),
        ("ask a; ask-key b; type one; enter; type x", "a=one"),
        ("ask a; ask a2; type one; enter; enter; type two; enter", "a=one a2=two"),
        ("ask a; ask b; type x; tab; type y; tab; type z; enter", "a=xz"),
        ("listen a; type no; enter; tab; type hi; enter", "a=hi"),
        ("ask a; type kept; end a; ask a; wait; enter", "a=kept"),
        ("ask a; type <; paste 1\r\n2\x1b\r; type >; enter", "a=<1\n2>"),
        ("type q", "quit"),
        ("type quite", ""),
    ] {
        let mut rig = Rig::new(60, 16);
        script.split("; ").chain(["wait"]).for_each(|step| rig.step(step));
        assert_eq!(rig.sent(), expected, "{script}");
    }
}

#[test]
fn each_y_is_told_what_came_of_it() {
    for (script, expected) in [
        ("request a; wait; type y", "allowing…"),
        ("request a; wait; type n", "denying…"),
        ("request a; type y", "too soon"),
        ("request a; wait; type yy", "press y or n alone"),
        ("request-long a; wait; type y", "first read the call to its end"),
        ("request a; request b; end a; wait; type y", "first select the call with Tab"),
    ] {
        let mut rig = Rig::new(60, 16);
        script.split("; ").for_each(|step| rig.step(step));
        assert!(rig.rows().concat().contains(expected), "{script}: {:#?}", rig.rows());
    }
}

#[test]
fn only_the_name_of_an_argument_is_not_indented() {
    let mut rig = Rig::new(60, 16);
    rig.step("request-long a");
    let rows = rig.rows();
    let arguments = Vec::from_iter(rows.iter().filter_map(|row| row.strip_prefix("┃ │ ")));
    assert!(arguments.len() > 2 && arguments[0].starts_with("data: x"), "{rows:#?}");
    assert!(arguments[1..].iter().all(|row| row.starts_with("  x")), "{rows:#?}");
}

#[test]
fn an_agent_cannot_keep_the_bell_ringing() {
    let mut rig = Rig::new(60, 16);
    ["ask a", "end a", "ask a2", "end a2", "wait 3000", "ask a3"]
        .iter()
        .for_each(|step| rig.step(step));
    assert_eq!(rig.state.effects, [Effect::Bell, Effect::Bell]);
}

#[test]
fn nothing_is_decided_on_a_screen_too_small_to_show_it() {
    let mut rig = Rig::new(12, 2);
    ["request a", "wait", "type y", "wait"].into_iter().for_each(|step| rig.step(step));
    assert_eq!(rig.sent(), "");
    assert_eq!(rig.state.next_tick(rig.now), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_at_any_size_stays_behind_its_gutter(
        text in "([-#>*`|\\[\\]{}\",:+@ \t\r\n\x1b\u{202e}\u{301}\u{200d}界🙂x]|\n\\|-\\|\n|1\\. ){0,60}",
        kind in prop::sample::select(&[Kind::Text, Kind::Markdown, Kind::Diff, Kind::Json, Kind::Notification][..]),
        (width, height) in (1_u16..50, 1_u16..14),
        step in prop::sample::select(&["ask a", "ask-key a", "request-long a", "up"][..]),
    ) {
        let mut rig = Rig::new(width, height);
        for number in 1..3 {
            let (agent, text) = ("a".into(), text.clone());
            rig.news(News::Posted(Posting { agent, number, kind, text, ..Posting::default() }));
        }
        rig.pass(1);
        let rows = rig.rows();
        let feed = &rows[if height >= 10 { 2 } else { 0 }..rows.len() - usize::from(height >= 7)];
        for row in feed.iter().map(|row| row.trim()).filter(|row| !row.is_empty()) {
            prop_assert!(row.starts_with(['│', 'a']), "{row:?}");
            prop_assert!(!row.contains(['\x1b', '\r', '\u{202e}']), "{row:?}");
        }
        let top = feed.iter().map(|row| row.trim()).find(|row| !row.is_empty());
        prop_assert!(height == 1 || top.is_some_and(|row| row.starts_with('a')), "{feed:#?}");
        rig.step(step);
        rig.step(&format!("paste {text}"));
    }
}
