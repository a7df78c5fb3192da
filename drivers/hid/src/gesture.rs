//! What a `hid.mouse` call asks for.

use agentsd_runtime::syscalls::hid::{Button, Mouse, MouseAction};
use agentsd_runtime::{Error, Result};

use crate::region::Size;

const MOST_NOTCHES: u32 = 1000;

pub struct Gesture {
    /// Where the pointer goes first.
    pub target: Option<Target>,
    pub action: Action,
}

pub enum Action {
    Move,
    Click { button: Button, times: u32 },
    Down(Button),
    Up(Button),
    Scroll { downwards: bool, notches: u32 },
}

/// A pixel of a picture of the whole screen.
#[derive(Clone, Copy)]
pub struct Target {
    x: f64,
    y: f64,
    scale: f64,
}

impl Gesture {
    pub fn of(&Mouse { x, y, action, button, amount, scale }: &Mouse) -> Result<Self> {
        let (button, scale) = (button.unwrap_or_default(), scale.unwrap_or(1.0));
        if !(scale.is_finite() && scale > 0.0) {
            return Err(Error::invalid(format!("`scale` is {scale}; pass the one of a capture")));
        }
        let target = match (x, y) {
            (Some(x), Some(y)) => Some(Target { x, y, scale }),
            (None, None) if action != MouseAction::Move => None,
            _ => return Err(Error::invalid("to move the pointer takes both `x` and `y`")),
        };
        let action = match (action, amount) {
            (MouseAction::Scroll, amount) => scroll(amount)?,
            (_, Some(_)) => return Err(Error::invalid("`amount` is only for `scroll`")),
            (MouseAction::Move, None) => Action::Move,
            (MouseAction::Click, None) => Action::Click { button, times: 1 },
            (MouseAction::DoubleClick, None) => Action::Click { button, times: 2 },
            (MouseAction::Down, None) => Action::Down(button),
            (MouseAction::Up, None) => Action::Up(button),
        };
        Ok(Self { target, action })
    }
}

fn scroll(amount: Option<i32>) -> Result<Action> {
    let amount = amount.filter(|amount| amount.unsigned_abs() <= MOST_NOTCHES).ok_or_else(|| {
        Error::invalid(format!(
            "`scroll` needs an `amount` of up to {MOST_NOTCHES} notches: down if positive, up if \
             negative"
        ))
    })?;
    Ok(Action::Scroll { downwards: amount > 0, notches: amount.unsigned_abs() })
}

impl Target {
    /// The pixel of the screen under this one's middle.
    pub fn on(self, screen: Size) -> Result<(u16, u16)> {
        let Self { x, y, scale } = self;
        #[expect(clippy::cast_possible_truncation, reason = "the range is checked")]
        let place = |at: f64, end: u16| {
            let is_on = at >= 0.0 && at / scale < end.into();
            is_on.then(|| (((at + 0.5) / scale) as u16).min(end - 1))
        };
        place(x, screen.width).zip(place(y, screen.height)).ok_or_else(|| {
            let scaled = if scale == 1.0 { String::new() } else { format!(" at scale {scale}") };
            Error::invalid(format!("the point {x}, {y}{scaled} is off the screen of {screen}"))
        })
    }
}
