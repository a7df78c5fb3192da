//! The feed. Only an agent's name and the console's own remarks start at the margin; every row of an
//! agent's has the gutter. Only the entries in view are laid out.

use std::collections::BTreeMap;
use std::mem::take;
use std::rc::Rc;

use agentsd_runtime::clock;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{GUTTER, draw_rows};
use crate::cli::commands::console::content::{self, Canvas};
use crate::cli::commands::console::rows::{Row, clean, first_row, paragraphs, prefixed};
use crate::cli::commands::console::state::{Entry, Feed, Remark, Scroll, State};
use crate::cli::commands::console::theme::{self, BAD, FAINT, GOOD, PLAIN, STRONG};

/// Entries of one agent that are closer in time share a heading.
const PAUSE_S: f64 = 60.0;
const DAY_S: f64 = 86_400.0;

/// The serial of an entry, and a row of it.
type Place = (u64, usize);

#[derive(Default)]
pub struct History {
    /// The top row. With none, the view follows the newest.
    anchor: Option<Place>,
    canvas: Canvas,
    /// The entries that the last drawing needed.
    laid_out: BTreeMap<u64, Rc<[Row]>>,
}

/// The feed as one long page.
struct Page<'a> {
    feed: &'a Feed,
    canvas: Canvas,
    earlier: BTreeMap<u64, Rc<[Row]>>,
    laid_out: BTreeMap<u64, Rc<[Row]>>,
}

impl History {
    pub fn is_scrolled(&self) -> bool {
        self.anchor.is_some()
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, state: &mut State, canvas: Canvas) {
        let (feed, scrolls, height) = (&state.feed, take(&mut state.scrolls), area.height.into());
        if feed.entries.is_empty() {
            self.anchor = None;
            let words = "Nothing yet. What agents display, ask or need approved will be here.";
            return draw_rows(frame, area, paragraphs(words, FAINT, area.width.into()));
        }
        let mut earlier = take(&mut self.laid_out);
        earlier.retain(|_, _| canvas == self.canvas);
        let mut page = Page { feed, canvas, earlier, laid_out: BTreeMap::new() };

        let last_top = page.up((u64::MAX, 0), height);
        let mut top = self.anchor.map_or(last_top, |anchor| page.nearest(anchor).min(last_top));
        for scroll in scrolls {
            top = match scroll.rows(height) {
                isize::MIN => page.nearest((0, 0)),
                isize::MAX => last_top,
                rows @ ..0 => page.up(top, rows.unsigned_abs()),
                rows => page.down(top, rows.unsigned_abs()).min(last_top),
            };
        }
        draw_rows(frame, area, page.rows(top, height));
        *self = Self { anchor: (top < last_top).then_some(top), canvas, laid_out: page.laid_out };
    }
}

impl Scroll {
    pub(super) fn rows(self, height: usize) -> isize {
        match self {
            Self::Rows(rows) => rows,
            Self::Pages(pages) => pages * height.saturating_sub(2).max(1).cast_signed(),
            Self::Top => isize::MIN,
            Self::Bottom => isize::MAX,
        }
    }
}

impl Page<'_> {
    fn rows(&mut self, (first, skipped): Place, height: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        for (&serial, entry) in self.feed.entries.range(first..) {
            let (head, body) = (self.head(serial), self.body(serial));
            let skipped = if serial == first { skipped } else { 0 };
            rows.extend(head.iter().chain(&*body).skip(skipped).take(height - rows.len()).cloned());
            // Whoever speaks at the top is named there, however far back it began.
            let has_gutter = |row: &Row| row.spans.first().is_some_and(|it| it.content == GUTTER);
            let is_unnamed = skipped >= head.len() || head.first().is_some_and(has_gutter);
            if serial == first && is_unnamed && height > 1 {
                rows.splice(..rows.len().min(1), [heading(self.feed, entry)]);
            }
            if rows.len() >= height {
                break;
            }
        }
        // A name with nothing left under it.
        if let [top, next, ..] = &mut rows[..]
            && next.spans.is_empty()
        {
            *top = Row::default();
        }
        rows
    }

    /// Entries go, and change their height with the width.
    fn nearest(&mut self, (serial, row): Place) -> Place {
        match self.feed.entries.range(serial..).next() {
            Some((&found, _)) if found == serial => (serial, row.min(self.height(serial) - 1)),
            Some((&next, _)) => (next, 0),
            None => (u64::MAX, 0),
        }
    }

    fn up(&mut self, (mut serial, mut row): Place, rows: usize) -> Place {
        while row < rows
            && let Some((&previous, _)) = self.feed.entries.range(..serial).next_back()
        {
            (serial, row) = (previous, row + self.height(previous));
        }
        (serial, row.saturating_sub(rows))
    }

    fn down(&mut self, (first, row): Place, rows: usize) -> Place {
        let mut row = row + rows;
        for (&serial, _) in self.feed.entries.range(first..) {
            match row.checked_sub(self.height(serial)) {
                Some(beyond) => row = beyond,
                None => return (serial, row),
            }
        }
        (u64::MAX, 0)
    }

    /// At least 1.
    fn height(&mut self, serial: u64) -> usize {
        self.head(serial).len() + self.body(serial).len()
    }

    /// What sets an entry off from the one before.
    fn head(&self, serial: u64) -> Vec<Row> {
        let entry = &self.feed.entries[&serial];
        let Some((_, previous)) = self.feed.entries.range(..serial).next_back() else {
            return vec![heading(self.feed, entry)];
        };
        if previous.agent != entry.agent || (entry.time - previous.time).abs() > PAUSE_S {
            return vec![Row::default(), heading(self.feed, entry)];
        }
        let is_spaced = entry.is_block() || previous.is_block();
        let is_spaced = is_spaced && entry.remark.is_none() && previous.remark.is_none();
        Vec::from_iter(is_spaced.then(|| gutter(self.feed, entry).into()))
    }

    fn body(&mut self, serial: u64) -> Rc<[Row]> {
        let Self { feed, canvas, earlier, laid_out } = self;
        let lay_out = || {
            let entry = &feed.entries[&serial];
            let posted = entry.posting.iter().flat_map(|posting| content::rows(posting, *canvas));
            let posted = posted.map(|row| prefixed([gutter(feed, entry)], row));
            posted.chain(entry.remark.iter().flat_map(|it| remark(it, canvas.width))).collect()
        };
        laid_out
            .entry(serial)
            .or_insert_with(|| earlier.remove(&serial).unwrap_or_else(lay_out))
            .clone()
    }
}

fn gutter(feed: &Feed, entry: &Entry) -> Span<'static> {
    Span::styled(GUTTER, theme::agent(feed.colour_of(&entry.agent)))
}

fn heading(feed: &Feed, entry: &Entry) -> Row {
    let format =
        if clock::now() - entry.time < DAY_S / 2.0 { "  %H:%M" } else { "  %b %-d, %H:%M" };
    let since_epoch = jiff::SignedDuration::try_from_secs_f64(entry.time);
    let time = since_epoch.and_then(Timestamp::from_duration).unwrap_or_default();
    let time = time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string();
    let name = Span::styled(clean(&entry.agent), theme::agent(feed.colour_of(&entry.agent)).bold());
    Row::from(vec![name, Span::styled(time, FAINT)])
}

fn remark(remark: &Remark, width: usize) -> Vec<Row> {
    // A call's arguments are the agent's words, so they get no row of their own.
    let decided = |verdict, style, call: &str| {
        vec![first_row(&[Span::styled(verdict, style), Span::styled(call, FAINT)], width + 2)]
    };
    let (mark, mut rows) = match remark {
        Remark::Allowed(call) => return decided("✓ allowed ", GOOD, call),
        Remark::Denied(call) => return decided("✗ denied ", BAD, call),
        Remark::Typed(text) => (Span::styled("› ", STRONG), paragraphs(text, PLAIN, width)),
        Remark::Note(text) => (Span::styled("· ", FAINT), paragraphs(text, FAINT, width)),
    };
    rows.resize(rows.len().max(1), Row::default());
    rows.into_iter().map(|row| prefixed([mark.clone()], row)).collect()
}
