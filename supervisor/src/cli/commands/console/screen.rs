//! The loop of the console on a terminal. It wakes only for a key, a signal or news.

use std::io::{self, Write, stdout};
use std::time::{Duration, Instant};

use agentsd_runtime::{Error, Result};
use crossterm::event::Event;
use futures_util::StreamExt;
use rustix::process::{Signal, kill_current_process_group};
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::low_level;
use signal_hook_tokio::Signals;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::link::{Link, News};
use super::state::{Deed, Effect, State};
use super::terminal::{self, Screen};
use super::theme::Colours;
use super::view::View;
use crate::cli::failure::{Failure, Outcome};

/// The least rest between two drawings.
const FRAME: Duration = Duration::from_millis(16);
const LONGEST_REST: Duration = Duration::from_millis(500);
const OPEN_DEEDS: usize = 512;
/// For an answer that was sent just before the person quit.
const PATIENCE_AT_QUIT: Duration = Duration::from_secs(1);

struct Console<'a> {
    link: &'a Link,
    screen: Screen,
    state: State,
    deeds: JoinSet<(Deed, Result<()>)>,
}

pub async fn run(link: &Link, news: mpsc::Receiver<News>) -> Outcome {
    let ended = async {
        let signals = Signals::new([SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
        let (screen, state, deeds) = (Screen::take()?, State::default(), JoinSet::new());
        let mut console = Console { link, screen, state, deeds };
        let signal = console.turn(news, signals).await?;
        drop(console.screen);
        let _ = tokio::time::timeout(PATIENCE_AT_QUIT, console.deeds.join_all()).await;
        signal.map_or(Ok(()), low_level::emulate_default_handler)
    };
    ended.await.map_err(|cause| Failure::io("cannot use the terminal", &cause))
}

impl Console<'_> {
    /// Gives the signal that has ended it, if one has.
    async fn turn(
        &mut self,
        mut news: mpsc::Receiver<News>,
        mut signals: Signals,
    ) -> io::Result<Option<i32>> {
        let (mut view, mut events) = (View::new(Colours::from_environment()), terminal::events());
        let (mut drawn_at, mut is_stale, mut is_resized) = (Instant::now(), true, false);
        let (mut rests_from, mut rest) = (drawn_at, FRAME);
        loop {
            let tick = self.state.next_tick(drawn_at);
            let state = &mut self.state;
            tokio::select! {
                // Keys go before the tick, so that one which came in time does interrupt an intent.
                biased;
                Some(signal) = signals.next() => match signal {
                    SIGTSTP => {
                        terminal::restore();
                        low_level::emulate_default_handler(SIGTSTP)?;
                    }
                    SIGCONT => state.effects.push(Effect::Repaint),
                    _ => return Ok(Some(signal)),
                },
                event = events.recv() => match event.flatten().inspect(|_| rest = FRAME) {
                    Some((Event::Key(key), at)) => state.on_key(key, at),
                    Some((Event::Paste(text), at)) => state.on_paste(&text, at),
                    Some((Event::Resize(..), _)) => {
                        state.look_afresh();
                        is_resized = true;
                    }
                    Some(_) => {}
                    None => return Ok(Some(SIGHUP)),
                },
                () = sleep_until((rests_from + rest).into()), if is_stale => {
                    drawn_at = Instant::now();
                    self.screen.draw(|frame| view.draw(frame, state, drawn_at))?;
                    // Unless a key comes, news gets as much time as drawing. Of a flood of huge
                    // items, most are then never laid out.
                    rests_from = Instant::now();
                    rest = (rests_from - drawn_at).clamp(FRAME, LONGEST_REST);
                    state.on_drawn(drawn_at, rests_from);
                    is_stale = std::mem::take(&mut is_resized);
                    if !is_stale {
                        continue;
                    }
                    state.on_resized(drawn_at);
                }
                () = sleep_until(tick.unwrap_or(drawn_at).into()), if tick.is_some() && !is_stale => {
                    state.on_tick(Instant::now());
                }
                Some(Ok((deed, result))) = self.deeds.join_next() => {
                    state.on_done(deed, result, Instant::now());
                }
                Some(news) = news.recv() => state.on_news(news, Instant::now()),
            }
            is_stale = true;
            for effect in std::mem::take(&mut self.state.effects) {
                match effect {
                    Effect::Perform(deed) => self.perform(*deed),
                    Effect::Bell => stdout().write_all(b"\x07")?,
                    Effect::Repaint => {
                        self.state.look_afresh();
                        self.screen.resume()?;
                    }
                    Effect::Suspend => {
                        terminal::restore();
                        // As the terminal would: a shell waits for the whole job to stop.
                        kill_current_process_group(Signal::TSTP)?;
                    }
                    Effect::Quit => return Ok(None),
                }
            }
        }
    }

    fn perform(&mut self, deed: Deed) {
        if self.deeds.len() >= OPEN_DEEDS {
            let busy = Error::busy("too much is on its way already");
            return self.state.on_done(deed, Err(busy), Instant::now());
        }
        let done = self.link.perform(deed.action.clone());
        self.deeds.spawn(async { (deed, done.await) });
    }
}
