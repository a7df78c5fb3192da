//! The screen, mouse and keyboard of an X11 desktop.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Empty;
use crate::Data;

// No call is `small`, since that would let it overtake the captures that wait their turn. Each
// is `long`, since it may wait behind a long text, and a replace must wait for neither.
syscalls! {
    family "hid";

    /// Take a picture of the screen, or of a region of it.
    capture(Capture) -> Picture [repeatable, long, large, read_only, in_order];
    /// Move the pointer, click or scroll.
    mouse(Mouse) -> Empty [long, destructive, open_world, in_order, subject("action")];
    /// Press a key, or type any text.
    keyboard(Keyboard) -> Empty [long, destructive, open_world, in_order, subject("action")];
    /// Read the text on the screen, or in a region of it, with the place of each word.
    ocr(Ocr) -> Recognized [repeatable, long, read_only, in_order];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MouseAction {
    #[default]
    Move,
    Click,
    DoubleClick,
    Down,
    Up,
    Scroll,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    #[default]
    Left,
    Middle,
    Right,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeyAction {
    #[default]
    Press,
    Down,
    Up,
    Type,
}

arguments! {
    pub struct Capture {
        pub x: Option<i64>,
        pub y: Option<i64>,
        pub width: Option<u32>,
        pub height: Option<u32>,
        /// Shrink a wider picture to this.
        pub max_width: Option<u32>,
    }

    pub struct Mouse {
        pub x: Option<f64>,
        pub y: Option<f64>,
        pub action: MouseAction,
        /// Default: `left`.
        pub button: Option<Button>,
        /// Notches to scroll: down if positive, up if negative.
        pub amount: Option<i32>,
        /// The `scale` of the capture that `x` and `y` are from. Default: 1.
        pub scale: Option<f64>,
    }

    pub struct Keyboard {
        /// A key, such as `a`, `Enter`, `F5` or `ctrl+c`. With `type`, any text.
        pub key: String,
        /// Default: `press`.
        pub action: Option<KeyAction>,
        /// Such as `ctrl`, `shift`, `alt` and `super`.
        pub modifiers: Option<Vec<String>>,
    }

    pub struct Ocr {
        pub x: Option<i64>,
        pub y: Option<i64>,
        pub width: Option<u32>,
        pub height: Option<u32>,
        /// Tesseract's name for it, such as `deu` or `chi_sim`. Default: `eng`.
        pub language: Option<String>,
    }
}

results! {
    pub struct Picture {
        pub data: Data,
        /// `png`.
        pub format: String,
        pub width: u32,
        pub height: u32,
        /// Below 1 when `max_width` shrank it.
        pub scale: f64,
    }

    pub struct Recognized {
        pub text: String,
        pub words: Vec<Word>,
    }

    pub struct Word {
        pub text: String,
        pub x: u32,
        pub y: u32,
        pub width: u32,
        pub height: u32,
    }
}
