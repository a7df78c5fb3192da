//! Draws the state. Of that it changes only what depends on the layout: how far things are scrolled,
//! and whether they have been seen.

mod bars;
mod help;
mod history;
mod panel;

use std::time::Instant;

use history::History;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Color;
use ratatui::text::Span;

use super::content::Canvas;
use super::rows::Row;
use super::state::State;
use super::theme::{Colours, FAINT, STRONG};

const GUTTER: &str = "│ ";
const GUTTER_WIDTH: u16 = 2;

pub struct View {
    colours: Colours,
    history: History,
    panel: panel::Panel,
}

impl View {
    pub fn new(colours: Colours) -> Self {
        Self { colours, history: History::default(), panel: panel::Panel::default() }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, state: &mut State, now: Instant) {
        let whole = frame.area();
        // A small terminal gives up the strip, then the list of keys, and last what waits.
        let rows_from =
            |height: u16, rows| Constraint::Length(rows * u16::from(whole.height >= height));
        let [strip, middle, footer] =
            Layout::vertical([rows_from(10, 2), Constraint::Fill(1), rows_from(7, 1)]).areas(whole);
        let margin = Margin::new(u16::from(whole.width >= 40), 0);
        if state.shows_help {
            help::draw(frame, middle.inner(margin));
        } else {
            let panel = self.panel.draw(frame, middle, state, now);
            let gap = u16::from(panel > 0 && whole.height >= 20);
            let height = middle.height.saturating_sub(panel + gap);
            let area = Rect { height, ..middle }.inner(margin);
            state.room = (area.width.saturating_sub(GUTTER_WIDTH), area.height);
            let (width, height) = (state.room.0.into(), (whole.height / 2).into());
            self.history.draw(frame, area, state, Canvas { width, height, colours: self.colours });
        }
        bars::health(frame, strip.inner(margin), state);
        bars::footer(frame, footer.inner(margin), state, self.history.is_scrolled());
        if self.colours == Colours::None {
            for cell in &mut frame.buffer_mut().content {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }
}

fn draw_rows(frame: &mut Frame<'_>, area: Rect, rows: impl IntoIterator<Item = Row>) {
    for (row, place) in rows.into_iter().zip(area.rows()) {
        frame.render_widget(row, place);
    }
}

/// Keys, each with what it does.
fn hints(pairs: &[(&str, &str)]) -> Row {
    let spans = pairs.iter().enumerate().flat_map(|(index, (key, meaning))| {
        let gap = Span::raw(if index == 0 { "" } else { "   " });
        [gap, Span::styled((*key).to_owned(), STRONG), Span::styled(format!(" {meaning}"), FAINT)]
    });
    spans.collect()
}
