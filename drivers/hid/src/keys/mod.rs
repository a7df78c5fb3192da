//! What a `hid.keyboard` call asks for, in keysyms, which X11 and Wayland share.

mod names;

use agentsd_runtime::syscalls::hid::{KeyAction, Keyboard};
use agentsd_runtime::{Error, Result};
use xkeysym::Keysym;

const LONGEST_TEXT: usize = 65_536;
const MOST_MODIFIERS: usize = 16;
/// Past Latin-1, a character's keysym is its code point with this added.
const UNICODE: u32 = 0x0100_0000;

pub struct Keystrokes {
    /// Down for as long as the action lasts.
    pub modifiers: Vec<Keysym>,
    pub action: Action,
}

pub enum Action {
    Tap(Vec<Keysym>),
    Down(Keysym),
    Up(Keysym),
}

impl Keystrokes {
    pub fn of(Keyboard { key, action, modifiers }: &Keyboard) -> Result<Self> {
        let named = modifiers.as_deref().unwrap_or_default();
        if named.len() > MOST_MODIFIERS {
            return Err(Error::invalid(format!("there are over {MOST_MODIFIERS} `modifiers`")));
        }
        let mut modifiers = named.iter().map(|it| names::modifier(it)).collect::<Result<_>>()?;
        let action = match action.unwrap_or_default() {
            KeyAction::Type => Action::Tap(of_text(key)?),
            KeyAction::Press => Action::Tap(vec![of_chord(key, &mut modifiers)?]),
            KeyAction::Down => Action::Down(of_chord(key, &mut modifiers)?),
            KeyAction::Up => Action::Up(of_chord(key, &mut modifiers)?),
        };
        Ok(Self { modifiers, action })
    }
}

/// The character that a key puts into a text. Keys of the keypad are not counted.
pub fn character(key: Keysym) -> Option<char> {
    key.key_char().filter(|character| !character.is_control() && !key.is_keypad_key())
}

/// Many characters have an older keysym too. This gives the one that the driver uses.
pub fn canonical(key: Keysym) -> Keysym {
    character(key).and_then(of_character).unwrap_or(key)
}

fn of_character(character: char) -> Option<Keysym> {
    match character {
        '\n' | '\r' => Some(Keysym::Return),
        '\t' => Some(Keysym::Tab),
        '\u{8}' => Some(Keysym::BackSpace),
        '\u{1b}' => Some(Keysym::Escape),
        _ if character.is_control() => None,
        ..='\u{ff}' => Some(Keysym::new(character.into())),
        _ => Some(Keysym::new(UNICODE + u32::from(character))),
    }
}

fn of_text(text: &str) -> Result<Vec<Keysym>> {
    if text.chars().nth(LONGEST_TEXT).is_some() {
        let message = format!("the text has over {LONGEST_TEXT} characters; type it in parts");
        return Err(Error::too_large(message));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    let key = |character| {
        of_character(character).ok_or_else(|| {
            Error::invalid(format!(
                "no key types the control character U+{:04X}; `press` a key with `ctrl` instead",
                u32::from(character)
            ))
        })
    };
    text.chars().map(key).collect()
}

/// A key, perhaps after modifiers, as in `ctrl+shift+t` or `Alt-F4`.
fn of_chord(mut chord: &str, modifiers: &mut Vec<Keysym>) -> Result<Keysym> {
    while modifiers.len() < MOST_MODIFIERS
        && names::find(chord).is_none()
        && let Some((first, rest)) = chord.split_once(['+', '-'])
        && !rest.is_empty()
    {
        match names::modifier(first) {
            Ok(modifier) => modifiers.push(modifier),
            Err(error) if chord[first.len()..].starts_with('+') => return Err(error),
            Err(_) => break,
        }
        chord = rest;
    }
    let key = names::key(chord)?;
    // Whoever writes `Ctrl+C` means no shift.
    let letter = character(key).filter(|_| !modifiers.is_empty());
    Ok(letter.and_then(|it| of_character(it.to_ascii_lowercase())).unwrap_or(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn press(key: &str) -> Result<Vec<Keysym>> {
        let Keystrokes { modifiers, action } =
            Keystrokes::of(&Keyboard { key: key.into(), ..Keyboard::default() })?;
        let Action::Tap(keys) = action else { unreachable!("a press is a tap") };
        Ok([modifiers, keys].concat())
    }

    #[test]
    fn reads_keys_as_they_are_written() {
        use Keysym as K;
        for (spellings, expected) in [
            (&["Enter", "return", "RETURN", "\n", " enter "][..], &[K::Return][..]),
            (&["PageDown", "page_down", "Page Down", "page-down", "PgDn", "Next"], &[K::Next]),
            (&["ArrowLeft", "left", "Left Arrow"], &[K::Left]),
            (&[" ", "space", "Spacebar"], &[K::space]),
            (&["a", "KeyA"], &[K::a]),
            (&["A"], &[K::A]),
            (&["é", "eacute"], &[K::eacute]),
            (&["É", "Eacute"], &[K::Eacute]),
            (&["f5", "F5"], &[K::F5]),
            (&["KP_1", "Numpad1"], &[K::KP_1]),
            (&["XF86AudioMute", "VolumeMute"], &[K::XF86_AudioMute]),
            (&["+", "plus"], &[K::plus]),
            (&["cmd", "Win", "meta", "Super_L"], &[K::Super_L]),
            (&["shift-r", "ShiftRight"], &[K::Shift_R]),
            (&["ctrl+c", "Ctrl+C", "Control-c", "ctrl + c"], &[K::Control_L, K::c]),
            (&["ctrl++", "ctrl+plus"], &[K::Control_L, K::plus]),
            (&["ctrl+-", "ctrl--"], &[K::Control_L, K::minus]),
            (&["ctrl+shift+Page-Up"], &[K::Control_L, K::Shift_L, K::Prior]),
        ] {
            for spelling in spellings {
                assert_eq!(press(spelling).as_deref(), Ok(expected), "{spelling:?}");
            }
        }
    }

    #[test]
    fn says_what_was_likely_meant() {
        for (key, expected) in [
            ("Entr", "did you mean `Enter`?"),
            ("ctrl+Backspce", "did you mean `Backspace`?"),
            ("crtl+c", "did you mean `ctrl`?"),
            ("hello, world", "`type`"),
            ("", "`type`"),
        ] {
            let message = press(key).expect_err(key).message;
            assert!(message.contains(expected), "{key}: {message}");
        }
    }
}
