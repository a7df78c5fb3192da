//! Colours, by what they mean.

use agentsd_runtime::text::printable;
use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// `text` in a style, on one line. It may come from anyone: its own escape sequences are disarmed.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// `text` as it reads where there is no colour.
#[cfg(test)]
pub fn unpainted(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}
