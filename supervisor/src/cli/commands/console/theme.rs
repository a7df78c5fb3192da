//! Colours, by what they mean. All are of middle brightness and none is a background, so they read
//! on light and on dark terminals. Nothing is told by colour alone.

use ratatui::style::{Color, Style};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = ink(244);
pub const GOOD: Style = ink(34);
pub const BAD: Style = ink(167);
pub const ACCENT: Style = ink(32);
pub const LITERAL: Style = ink(133);
/// The console's own voice. No text of an agent's has this colour.
pub const ALERT: Style = ink(172);

const AGENTS: [Style; 6] = [ink(32), ink(133), ink(36), ink(168), ink(64), ink(99)];

const fn ink(index: u8) -> Style {
    Style::new().fg(Color::Indexed(index))
}

pub fn agent(index: usize) -> Style {
    AGENTS[index % AGENTS.len()]
}

/// What the terminal can show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Colours {
    None,
    #[default]
    Indexed,
    True,
}

impl Colours {
    pub fn from_environment() -> Self {
        let value = |name| std::env::var(name).unwrap_or_default();
        match (value("NO_COLOR").as_str(), value("COLORTERM").as_str()) {
            ("", "truecolor" | "24bit") => Self::True,
            ("", _) => Self::Indexed,
            _ => Self::None,
        }
    }
}
