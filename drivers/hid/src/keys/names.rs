//! The names of keys: X11's own, and those of browsers, of automation tools and of key caps.

use std::ops::RangeInclusive;

use agentsd_runtime::{Error, Result, text};
use xkeysym::Keysym as K;

use super::{canonical, of_character};

const LONGEST_NAME: usize = 64;

/// The first of each row is the one that is suggested.
const MODIFIERS: [(&[&str], K); 8] = [
    (&["ctrl", "control", "ctl", "ControlLeft", "CtrlLeft", "Control_L"], K::Control_L),
    (&["shift", "ShiftLeft", "Shift_L"], K::Shift_L),
    (&["alt", "option", "opt", "AltLeft", "Alt_L"], K::Alt_L),
    (&["super", "meta", "cmd", "command", "win", "windows", "MetaLeft", "Super_L"], K::Super_L),
    (&["altgr", "AltGraph", "ISO_Level3_Shift"], K::ISO_Level3_Shift),
    (&["Control_R", "ControlRight", "CtrlRight"], K::Control_R),
    (&["Shift_R", "ShiftRight"], K::Shift_R),
    (&["Alt_R", "AltRight"], K::Alt_R),
];

const KEYS: [(&[&str], K); 27] = [
    (&["Enter", "ret"], K::Return),
    (&["Escape", "esc"], K::Escape),
    (&["Backspace", "bksp"], K::BackSpace),
    (&["Delete", "del"], K::Delete),
    (&["Insert", "ins"], K::Insert),
    (&["Space", "spacebar"], K::space),
    (&["Up", "ArrowUp", "UpArrow"], K::Up),
    (&["Down", "ArrowDown", "DownArrow"], K::Down),
    (&["Left", "ArrowLeft", "LeftArrow"], K::Left),
    (&["Right", "ArrowRight", "RightArrow"], K::Right),
    (&["PageUp", "pgup"], K::Prior),
    (&["PageDown", "pgdn", "pgdown"], K::Next),
    (&["CapsLock", "caps"], K::Caps_Lock),
    (&["PrintScreen", "prtsc", "prtscr", "prntscrn"], K::Print),
    (&["Menu", "ContextMenu", "apps"], K::Menu),
    (&["Minus", "dash"], K::minus),
    (&["Equal", "equals"], K::equal),
    (&["Period", "dot"], K::period),
    (&["Quote"], K::apostrophe),
    (&["Backquote", "backtick"], K::grave),
    (&["Tilde"], K::asciitilde),
    (&["VolumeUp", "AudioVolumeUp"], K::XF86_AudioRaiseVolume),
    (&["VolumeDown", "AudioVolumeDown"], K::XF86_AudioLowerVolume),
    (&["VolumeMute", "AudioVolumeMute", "mute"], K::XF86_AudioMute),
    (&["PlayPause", "MediaPlayPause"], K::XF86_AudioPlay),
    (&["BrowserBack"], K::XF86_Back),
    (&["BrowserForward"], K::XF86_Forward),
];

/// Where X11's names are looked for: keys without a character, Latin-1, dead keys, and media keys.
const NAMED: [RangeInclusive<u32>; 4] =
    [0xff00..=0xffff, 0x20..=0xff, 0xfe00..=0xfeff, 0x1008_ff00..=0x1008_ffff];

pub fn modifier(name: &str) -> Result<K> {
    among(&MODIFIERS, name).ok_or_else(|| {
        let hint = text::suggest(name.trim(), MODIFIERS.iter().map(|(names, _)| names[0]));
        Error::invalid(format!("there is no modifier {}; {hint}", text::quote(name)))
    })
}

pub fn key(name: &str) -> Result<K> {
    find(name).ok_or_else(|| {
        let usual = KEYS.iter().chain(&MODIFIERS).map(|(names, _)| names[0]);
        let of_x11: Vec<_> = named().map(|(name, _)| name).collect();
        let nearest = text::nearest(name, usual.chain(of_x11.iter().map(String::as_str)));
        let hint = nearest.map(|name| format!("did you mean `{name}`? ")).unwrap_or_default();
        let name = text::quote(name);
        Error::invalid(format!("there is no key {name}; {hint}(For text, set `action` to `type`.)"))
    })
}

pub fn find(name: &str) -> Option<K> {
    if name.len() > LONGEST_NAME {
        return None;
    }
    let plain = fold(name);
    let on_a_cap = plain.strip_prefix("key").or(plain.strip_prefix("digit")).and_then(single);
    single(name)
        .or_else(|| single(name.trim()))
        .or_else(|| among(&MODIFIERS, name))
        .or_else(|| among(&KEYS, name))
        .or(on_a_cap)
        .or_else(|| of_x11(name, &plain.replace("numpad", "kp")))
}

fn single(name: &str) -> Option<K> {
    name.parse().ok().and_then(of_character)
}

fn among(table: &[(&[&str], K)], name: &str) -> Option<K> {
    let plain = (name.len() <= LONGEST_NAME).then(|| fold(name))?;
    let row = table.iter().find(|(names, _)| names.iter().any(|known| fold(known) == plain));
    row.map(|&(_, key)| key)
}

/// Only the exact spelling tells `Eacute` from `eacute`.
fn of_x11(name: &str, plain: &str) -> Option<K> {
    let alike = named().filter(|(known, _)| fold(known) == plain);
    alike.max_by_key(|(known, _)| known == name).map(|(_, key)| canonical(key))
}

fn named() -> impl Iterator<Item = (String, K)> {
    let keys = NAMED.into_iter().flatten().map(K::new);
    keys.filter_map(|key| Some((key.name()?.replace("XK_", ""), key)))
}

/// Without case, and without what stands between words. A `-` at the end is a key.
fn fold(name: &str) -> String {
    let between: &[char] = if name.ends_with(['-', '_']) { &[' '] } else { &[' ', '_', '-'] };
    name.replace(between, "").to_ascii_lowercase()
}
