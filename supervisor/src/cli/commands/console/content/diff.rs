//! A unified diff.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::cli::commands::console::rows::{Break, Row, prefixed, wrap};
use crate::cli::commands::console::theme::{ACCENT, BAD, FAINT, GOOD, PLAIN, STRONG};

pub fn rows(text: &str, width: usize) -> Vec<Row> {
    let lines: Vec<_> = text.lines().collect();
    let names_files = |at: usize| matches!(lines.get(at..at + 2), Some([a, b]) if a.starts_with("--- ") && b.starts_with("+++ "));
    let mut rows = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let is_heading = names_files(at) || at.checked_sub(1).is_some_and(names_files);
        match line.split_at_checked(1).filter(|_| !is_heading) {
            Some((sign @ "+", rest)) => rows.extend(signed(sign, rest, GOOD, width)),
            Some((sign @ "-", rest)) => rows.extend(signed(sign, rest, BAD, width)),
            Some((sign @ " ", rest)) => rows.extend(signed(sign, rest, PLAIN, width)),
            other => {
                let style = match other {
                    Some(("@", _)) => ACCENT,
                    _ if is_heading => STRONG,
                    _ => FAINT,
                };
                rows.extend(wrap(&[Span::styled(*line, style)], width, Break::Anywhere));
            }
        }
    }
    rows
}

/// The column of the signs stays clear, so that the rest of a long line cannot pass for a change.
fn signed(sign: &str, line: &str, style: Style, width: usize) -> impl Iterator<Item = Row> {
    let signs = std::iter::once(Span::styled(sign.to_owned(), style));
    let signs = signs.chain(std::iter::repeat(Span::styled("…", FAINT)));
    let rows = wrap(&[Span::styled(line, style)], width.saturating_sub(1), Break::Anywhere);
    signs.zip(rows).map(|(sign, row)| prefixed([sign], row))
}
