//! The box at the bottom, with the question or the approval that is in front.

use std::time::Instant;

use agentsd_runtime::syscalls::input::Wants;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Padding};
use tui_input::Input;

use super::{GUTTER, GUTTER_WIDTH, draw_rows, hints};
use crate::cli::commands::console::request::Request;
use crate::cli::commands::console::rows::{Break, Row, clean, paragraphs, prefixed, wrap};
use crate::cli::commands::console::state::{Item, Matter, Mode, State};
use crate::cli::commands::console::theme::{self, ACCENT, ALERT, BAD, FAINT, GOOD, PLAIN, STRONG};

/// The borders and the padding.
const FRAME: (u16, u16) = (4, 2);
const NARROWEST: u16 = 20;
const INDENT: &str = "  ";

#[derive(Default)]
pub struct Panel {
    /// The id and the width for which `body` was laid out.
    laid_out: (String, u16),
    body: Vec<Row>,
}

impl Panel {
    /// Takes the bottom of `area`, and says how many rows.
    pub fn draw(
        &mut self,
        frame: &mut Frame<'_>,
        area: Rect,
        state: &mut State,
        now: Instant,
    ) -> u16 {
        let Some(item) = state.desk.current() else { return 0 };
        let colour = theme::agent(state.feed.colour_of(item.agent()));
        let (is_request, width) = (item.wants().is_none(), area.width.saturating_sub(FRAME.0));
        let around = FRAME.1 + u16::from(!is_request);
        if area.width < NARROWEST || area.height <= around {
            let words = format!("{} waits; enlarge this", item.agent());
            draw_rows(frame, area, paragraphs(&words, ALERT, area.width.into()));
            state.look_afresh();
            return area.height;
        }
        if (item.id(), width) != (&self.laid_out.0, self.laid_out.1) {
            *self =
                Self { laid_out: (item.id().to_owned(), width), body: body(item, colour, width) };
        }
        let most = (area.height * 2 / 3).max(area.height.min(8)) - around;
        let shown = u16::try_from(self.body.len()).unwrap_or(most).min(most);
        let (above, below) = self.scroll(state, shown.into(), is_request, now);

        let Some(item) = state.desk.current() else { return 0 };
        let area = Rect { y: area.bottom() - shown - around, height: shown + around, ..area };
        let block = border(item, state, colour).title_bottom(spaced(keys(state, below, now)));
        let block = match (above, below) {
            (0, 0) => block,
            (_, 0) => block.title_bottom(aside(format!("↑ {above} more"))),
            _ => block.title_bottom(aside(format!("↓ {below} more"))),
        };
        // The row that names the call has scrolled away.
        let block = match &item.matter {
            Matter::Request(Request { call, .. }) if above > 0 => {
                block.title(spaced(Span::styled(clean(call), STRONG).into()))
            }
            _ => block,
        };
        let inner = block.inner(area);
        frame.render_widget(block, area);
        draw_rows(frame, inner, self.body.iter().skip(above).take(shown.into()).cloned());
        if !is_request {
            answer_line(frame, Rect { y: inner.bottom() - 1, height: 1, ..inner }, item, state);
        }
        area.height
    }

    /// Takes the keys that scroll, if it is selected and has more than fits. Gives the rows that are
    /// above and below those shown.
    fn scroll(
        &self,
        state: &mut State,
        shown: usize,
        is_request: bool,
        now: Instant,
    ) -> (usize, usize) {
        let hidden = self.body.len() - shown;
        let Some(front) = &mut state.desk.front else { return (0, hidden) };
        front.scroll = front.scroll.min(hidden);
        if hidden > 0 && front.is_selected {
            for scroll in state.scrolls.drain(..) {
                front.scroll = front.scroll.saturating_add_signed(scroll.rows(shown)).min(hidden);
            }
        }
        if !is_request || front.scroll == hidden {
            front.seen_at.get_or_insert(now);
        }
        (front.scroll, hidden - front.scroll)
    }
}

fn body(item: &Item, colour: Style, width: u16) -> Vec<Row> {
    let inside = usize::from(width - GUTTER_WIDTH);
    let quoted = |rows: Vec<Row>| {
        rows.into_iter().map(move |row| prefixed([Span::styled(GUTTER, colour)], row))
    };
    let Request { agent, call, arguments, warnings, .. } = match &item.matter {
        Matter::Request(request) => request,
        Matter::Question(question) => {
            let prompt = question.prompt.as_deref().unwrap_or_default().trim_end();
            return quoted(paragraphs(prompt, PLAIN, inside)).collect();
        }
    };
    let who =
        [Span::styled(agent, colour.bold()), " wants to call ".into(), Span::styled(call, STRONG)];
    let mut rows = wrap(&who, width.into(), Break::BetweenWords);
    for (name, value) in arguments {
        // A script or a file reads best by lines. Only a name is not indented, so nothing in a value
        // can pass for another argument.
        let mut start = vec![Span::styled(name, ACCENT), Span::styled(": ", FAINT)];
        let lines = value.split_inclusive("\\n").flat_map(|line| {
            start.push(Span::raw(line));
            wrap(&std::mem::take(&mut start), inside - INDENT.len(), Break::Anywhere)
        });
        let indents = std::iter::once("").chain(std::iter::repeat(INDENT));
        let lines = lines.zip(indents).map(|(row, indent)| prefixed([indent.into()], row));
        rows.extend(quoted(lines.collect()));
    }
    rows.extend(warnings.iter().flat_map(|warning| paragraphs(warning, ALERT, width.into())));
    rows
}

fn border(item: &Item, state: &State, colour: Style) -> Block<'static> {
    let name = Span::styled(clean(item.agent()), colour.bold());
    let asking =
        |verb| (BorderType::Rounded, colour, vec![name.clone(), Span::styled(verb, colour)]);
    let (kind, style, title) = match item.wants() {
        None => {
            let badge = Span::styled(" APPROVAL ", ALERT.bold().reversed());
            (BorderType::Thick, ALERT, vec![badge, " ".into(), name.clone()])
        }
        Some(Wants::Events) => asking(" listens"),
        Some(Wants::Key) => asking(" waits for a key"),
        Some(_) => asking(" asks"),
    };
    let style = if state.mode() == Mode::Reading { FAINT } else { style };
    let block = Block::bordered().border_type(kind).border_style(style);
    let block = block.padding(Padding::horizontal(1)).title(spaced(title.into()));
    let place = state.desk.open().position(|other| other.id() == item.id()).unwrap_or(0) + 1;
    match state.desk.open().count() {
        1 => block,
        count => block.title(aside(format!("{place} of {count}"))),
    }
}

fn keys(state: &State, below: usize, now: Instant) -> Row {
    let is_listener = state.desk.current().is_some_and(Item::is_listener);
    let is_seen = state.desk.front.as_ref().is_some_and(|front| front.seen_at.is_some());
    match state.mode() {
        Mode::Reading => hints(&[("Tab", "to select this")]),
        Mode::Deciding if state.verdict() == Some(true) => Span::styled("allowing…", GOOD).into(),
        Mode::Deciding if state.verdict() == Some(false) => Span::styled("denying…", BAD).into(),
        Mode::Deciding if state.is_armed(now) => hints(&[("y", "allow"), ("n", "deny")]),
        Mode::Deciding if below > 0 && !is_seen => hints(&[("PgDn, End", "read on")]),
        Mode::Deciding => Span::styled("one moment…", FAINT).into(),
        Mode::Writing if is_listener => {
            hints(&[("Enter", "send"), ("Ctrl-T", "pass each key"), ("Esc", "leave")])
        }
        Mode::Writing => hints(&[("Enter", "answer")]),
        Mode::Passing if is_listener => hints(&[("Ctrl-T", "write lines")]),
        Mode::Passing => hints(&[("Ctrl-V", "before a key of the console's")]),
    }
}

fn answer_line(frame: &mut Frame<'_>, area: Rect, item: &Item, state: &State) {
    let (row, cursor) = match state.mode() {
        Mode::Passing => {
            let words = if item.is_listener() { "each key goes to it" } else { "press a key" };
            (Span::styled(words, FAINT).into(), 0)
        }
        _ => draft(&item.draft, usize::from(area.width - GUTTER_WIDTH)),
    };
    frame.render_widget(prefixed([Span::styled("› ", STRONG)], row), area);
    if state.mode() == Mode::Writing {
        frame.set_cursor_position((area.x + GUTTER_WIDTH + cursor, area.y));
    }
}

/// The part around the cursor that fits, and the cursor's column.
fn draft(input: &Input, width: usize) -> (Row, u16) {
    let part = |from: usize, count: usize| {
        let text: String = input.value().chars().skip(from).take(count).collect();
        clean(&text.replace('\n', "↵").replace('\t', "→"))
    };
    let from = input.cursor().saturating_sub(width);
    let mut before = Span::raw(part(from, input.cursor() - from));
    while before.width() >= width {
        before.content.to_mut().remove(0);
    }
    let column = u16::try_from(before.width()).unwrap_or(0);
    (vec![before, part(input.cursor(), width).into()].into(), column)
}

/// Clear of the border, and of its colour.
fn spaced(mut row: Row) -> Row {
    row.push_span(" ");
    prefixed([" ".into()], row).style(Style::reset())
}

fn aside(text: String) -> Row {
    spaced(Span::styled(text, FAINT).into()).right_aligned()
}
