//! From anyone's text to rows of a given width. All that the console draws of an agent's passes here.

use agentsd_runtime::text::printable;
use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

pub type Row = Line<'static>;

const TAB: usize = 4;
/// The longest emoji has 35. A letter under a taller pile of accents spills into other rows.
const GRAPHEME_BYTES: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Break {
    BetweenWords,
    /// For code, in which every space counts.
    Anywhere,
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    symbol: &'a str,
    style: Style,
    width: usize,
}

/// `text` on one line, with its tabs and nothing else that a terminal acts on.
pub fn clean(text: &str) -> String {
    let mut text = text.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    for direction_mark in ['\u{61c}', '\u{200e}', '\u{200f}'] {
        if text.contains(direction_mark) {
            text = text.replace(direction_mark, &direction_mark.escape_default().to_string());
        }
    }
    text
}

/// Each line of `text`, in one style.
pub fn paragraphs(text: &str, style: Style, width: usize) -> Vec<Row> {
    let rows = |line| wrap(&[Span::styled(line, style)], width, Break::BetweenWords);
    text.lines().flat_map(rows).collect()
}

/// One line, as one row or more.
pub fn wrap(line: &[Span<'_>], width: usize, how: Break) -> Vec<Row> {
    let texts: Vec<_> = line.iter().map(|span| (clean(&span.content), span.style)).collect();
    let (mut rows, mut row, mut used) = (Vec::new(), Vec::<Cell<'_>>::new(), 0);
    for cell in cells(&texts) {
        if used + cell.width > width && !row.is_empty() {
            let is_gap = how == Break::BetweenWords && cell.symbol == " ";
            let keeps_word = how == Break::BetweenWords && !is_gap;
            let cut = keeps_word.then(|| last_word(&row)).flatten().unwrap_or(row.len());
            rows.push(join(row.drain(..cut)));
            used = row.iter().map(|cell| cell.width).sum();
            if is_gap {
                continue;
            }
        }
        used += cell.width;
        row.push(cell);
    }
    if !row.is_empty() || rows.is_empty() {
        rows.push(join(row.into_iter()));
    }
    rows
}

/// The start of a line, with an ellipsis if there is more.
pub fn first_row(line: &[Span<'_>], width: usize) -> Row {
    let mut rows = wrap(line, width.saturating_sub(1), Break::Anywhere).into_iter();
    let mut row = rows.next().unwrap_or_default();
    row.extend(rows.next().map(|_| Span::raw("…")));
    row
}

pub fn prefixed(prefix: impl IntoIterator<Item = Span<'static>>, row: Row) -> Row {
    prefix.into_iter().chain(row.spans).collect()
}

fn cells(texts: &[(String, Style)]) -> impl Iterator<Item = Cell<'_>> {
    let symbols =
        texts.iter().flat_map(|(text, style)| text.graphemes(true).map(move |g| (g, *style)));
    let mut column = 0;
    symbols.flat_map(move |(symbol, style)| {
        let (symbol, count) = match symbol {
            "\t" => (" ", TAB - column % TAB),
            _ if symbol.len() > GRAPHEME_BYTES => ("\u{fffd}", 1),
            _ => (symbol, 1),
        };
        let width = usize::from(symbol.cell_width());
        column += count * width;
        std::iter::repeat_n(Cell { symbol, style, width }, if width == 0 { 0 } else { count })
    })
}

/// Where it starts, unless it is the only one.
fn last_word(row: &[Cell<'_>]) -> Option<usize> {
    let space = row.iter().rposition(|cell| cell.symbol == " ")?;
    row[..space].iter().any(|cell| cell.symbol != " ").then_some(space + 1)
}

fn join<'a>(cells: impl Iterator<Item = Cell<'a>>) -> Row {
    let mut spans: Vec<Span<'static>> = Vec::new();
    for Cell { symbol, style, .. } in cells {
        match spans.last_mut().filter(|span| span.style == style) {
            Some(span) => span.content.to_mut().push_str(symbol),
            None => spans.push(Span::styled(symbol.to_owned(), style)),
        }
    }
    spans.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_by_cells_and_disarms() {
        for (text, expected) in [
            ("one two three", &["one two ", "three"][..]),
            ("12345678 next", &["12345678", "next"]),
            ("  unbreakable", &["  unbrea", "kable"]),
            ("a你好世界", &["a你好世", "界"]),
            ("a\tb\r\n\nc", &["a   b", "", "c"]),
            ("\r\x1b", &["\\r\\u{1b}"]),
            ("\u{200f}\u{202e}", &["\\u{200f}", "\\u{202e}"]),
            (&format!("e{}", "\u{301}".repeat(99)), &["\u{fffd}"]),
        ] {
            let rows = paragraphs(text, Style::new(), 8);
            assert_eq!(rows.iter().map(Row::to_string).collect::<Vec<_>>(), expected);
        }
    }
}
