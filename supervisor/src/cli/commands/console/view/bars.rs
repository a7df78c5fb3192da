//! The strip of driver health at the top, and the keys at the bottom.

use agentsd_runtime::syscalls::sys::{DriverStatus, State as Health};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{draw_rows, hints};
use crate::cli::commands::console::rows::{Row, clean, first_row};
use crate::cli::commands::console::state::{Item, Mode, State};
use crate::cli::commands::console::theme::{ALERT, BAD, FAINT, GOOD, PLAIN};

pub fn health(frame: &mut Frame<'_>, area: Rect, state: &State) {
    let width = usize::from(area.width);
    let every: Row = state.drivers.iter().flat_map(driver).collect();
    let row = match &state.lost {
        Some(reason) => {
            first_row(&[Span::styled("✗ reconnecting: ", BAD), Span::styled(reason, FAINT)], width)
        }
        None if every.width() <= width + 2 => every,
        None => {
            let is_well =
                |driver: &&DriverStatus| driver.state == Health::Running && driver.healthy;
            let (well, mut others): (Vec<_>, Vec<_>) = state.drivers.iter().partition(is_well);
            others.sort_by_key(|driver| driver.healthy);
            let well = [Span::styled("● ", GOOD), format!("{} running  ", well.len()).into()];
            well.into_iter().chain(others.into_iter().flat_map(driver)).collect()
        }
    };
    draw_rows(frame, area, [row, Span::styled("─".repeat(width), FAINT).into()]);
}

fn driver(driver: &DriverStatus) -> [Span<'static>; 2] {
    let name = clean(&driver.name);
    let in_words = format!("{name} {}", driver.state);
    let (mark, style, words, words_style) = match driver.state {
        Health::Running if driver.healthy => ("● ", GOOD, name, PLAIN),
        Health::Absent | Health::Stopped if driver.healthy => ("○ ", FAINT, name, FAINT),
        Health::Absent | Health::Stopped | Health::Failing => ("✗ ", BAD, in_words, BAD),
        _ => ("◐ ", ALERT, in_words, ALERT),
    };
    [Span::styled(mark, style), Span::styled(words + "  ", words_style)]
}

pub fn footer(frame: &mut Frame<'_>, area: Rect, state: &State, is_scrolled: bool) {
    let width = usize::from(area.width);
    // With no strip, this is the only place to say it.
    let lost = state.lost.as_ref().filter(|_| area.y < 9).map(|_| "reconnecting");
    if let Some(notice) = state.notice.as_deref().or(lost) {
        return draw_rows(frame, area, [first_row(&[Span::styled(notice, ALERT)], width)]);
    }
    if state.shows_help {
        return draw_rows(frame, area, [hints(&[("Any key", "closes this")])]);
    }
    let takes_letters = matches!(state.mode(), Mode::Writing | Mode::Passing);
    let others =
        || state.desk.open().filter(|it| Some(it.id()) != state.desk.current().map(Item::id));
    let next = match (others().filter(|item| !item.is_listener()).count(), others().next()) {
        (0, None) => None,
        (0, Some(listener)) => Some(format!("write to {}", clean(listener.agent()))),
        (waiting, _) => Some(format!("{waiting} more waiting")),
    };
    let mut keys = Vec::from_iter(next.as_deref().map(|next| ("Tab", next)));
    keys.push(match (is_scrolled, takes_letters) {
        (true, true) => ("PgDn", "newer below"),
        (true, false) => ("End", "newer below"),
        (false, _) => ("PgUp", "scroll"),
    });
    keys.extend(match takes_letters {
        true => [("F1", "keys"), ("Ctrl-C", "quit")],
        false => [("?", "keys"), ("q", "quit")],
    });
    while keys.len() > 1 && hints(&keys).width() > width {
        keys.pop();
    }
    draw_rows(frame, area, [hints(&keys)]);
}
