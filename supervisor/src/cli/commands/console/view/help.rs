//! The list of keys.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::draw_rows;
use crate::cli::commands::console::rows::Row;
use crate::cli::commands::console::theme::STRONG;

const KEYS: [(&str, &str); 17] = [
    ("Tab, Shift-Tab", "select the next or the previous thing that waits"),
    ("Esc", "select nothing"),
    ("y, n", "allow or deny the call; press it alone, once it is offered"),
    ("Enter", "send the line"),
    ("Ctrl-A E K U W", "edit the line, as in a shell"),
    ("Ctrl-T", "give an agent that listens each key, or lines again"),
    ("Ctrl-V", "give the agent the next key, even one of these"),
    ("", ""),
    ("↑ ↓, PgUp PgDn", "scroll the selected box if it has more, or else the history"),
    ("Home, End", "go to the first or the last row"),
    ("", ""),
    ("?, F1", "list the keys"),
    ("Ctrl-L", "draw the screen afresh"),
    ("Ctrl-Z", "suspend"),
    ("q, Ctrl-C", "quit; what waits goes on waiting"),
    ("", ""),
    ("Drivers", "● running   ○ absent or stopped   ◐ on its way   ✗ in trouble"),
];

pub fn draw(frame: &mut Frame<'_>, area: Rect) {
    let has_room = usize::from(area.height) >= KEYS.len();
    let keys = KEYS.into_iter().filter(|(key, _)| has_room || !key.is_empty());
    let row = |(key, meaning): (&str, &'static str)| {
        Row::from(vec![Span::styled(format!("{key:16}"), STRONG), meaning.into()])
    };
    draw_rows(frame, area, keys.map(row));
}
