//! The pointer.

use std::ops::RangeInclusive;

use agentsd_runtime::syscalls::hid::Button;

use super::X11;
use super::fault::Outcome;
use super::ledger::{Control, Hold};
use crate::caller::Caller;
use crate::gesture::{Action, Gesture};

pub const BUTTONS: RangeInclusive<u8> = 1..=WHEEL_DOWN;
const WHEEL_UP: u8 = 4;
const WHEEL_DOWN: u8 = 5;

impl X11 {
    pub(super) fn perform(&mut self, gesture: &Gesture, caller: &Caller) -> Outcome<()> {
        if let Some(target) = gesture.target {
            self.server.move_to(target.on(self.server.size()?)?)?;
        }
        let hold =
            |button| Hold { session: caller.session, control: control(button), keysym: None };
        match gesture.action {
            Action::Move => Ok(()),
            Action::Click { button, times } => {
                (0..times).try_for_each(|_| self.tap(control(button)))
            }
            Action::Down(button) => self.hold(hold(button)),
            Action::Up(button) => self.end_holds(|held| *held == hold(button)),
            Action::Scroll { downwards, notches } => {
                let wheel = Control::Button(if downwards { WHEEL_DOWN } else { WHEEL_UP });
                (0..notches).try_for_each(|_| self.tap(wheel))
            }
        }
    }
}

fn control(button: Button) -> Control {
    Control::Button(match button {
        Button::Left => 1,
        Button::Middle => 2,
        Button::Right => 3,
    })
}
