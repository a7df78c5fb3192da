//! JSON, indented token by token: parsing it would round numbers and drop repeated keys.

use ratatui::text::Span;

use crate::cli::commands::console::rows::{Break, Row, prefixed, wrap};
use crate::cli::commands::console::theme::{ACCENT, FAINT, GOOD, LITERAL};

const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];

pub fn rows(text: &str, width: usize) -> Vec<Row> {
    let (mut rows, mut line, mut depth) = (Vec::new(), Vec::new(), 0_usize);
    let mut tokens = tokens(text).peekable();
    while let Some(token) = tokens.next() {
        let next = tokens.peek().copied();
        line.push(match token {
            ":" => Span::styled(": ", FAINT),
            _ if token.starts_with(PUNCTUATION) => Span::styled(token, FAINT),
            _ if next == Some(":") => Span::styled(token, ACCENT),
            _ if token.starts_with('"') => Span::styled(token, GOOD),
            _ => Span::styled(token, LITERAL),
        });
        let next_depth = match (matches!(token, "{" | "["), matches!(next, Some("}" | "]"))) {
            (true, false) => depth + 1,
            (false, true) => depth.saturating_sub(1),
            _ if token == "," || next.is_none() => depth,
            _ => continue,
        };
        let indent = (2 * depth).min(width / 2);
        let wrapped = wrap(&std::mem::take(&mut line), width - indent, Break::Anywhere);
        rows.extend(wrapped.into_iter().map(|row| prefixed([" ".repeat(indent).into()], row)));
        depth = next_depth;
    }
    rows
}

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let length = match text.chars().next()? {
            '"' => {
                let mut is_escaped = true;
                let end = text.find(|c| {
                    let ends = c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    ends
                });
                end.map(|end| end + 1)
            }
            first if PUNCTUATION.contains(&first) => Some(1),
            _ => text.find(|c: char| c.is_whitespace() || PUNCTUATION.contains(&c)),
        };
        let (token, rest) = text.split_at(length.unwrap_or(text.len()));
        text = rest;
        Some(token)
    })
}
