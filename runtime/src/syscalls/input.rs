//! What the person gives an agent: answers and keys in the console, and the clipboard.

use super::Empty;
use crate::Data;

syscalls! {
    family "input";

    /// Ask the person a question, and wait for the answer.
    text(Text) -> Answer [repeatable, long, read_only];
    /// Wait for the person to press one key.
    key(Key) -> Pressed [repeatable, long, small, read_only];
    /// Read the desktop's clipboard.
    clipboard(Clipboard) -> Clipping [repeatable, large, read_only, subject("mime")];
    /// Receive what the person directs at this agent in the console.
    events(Events) -> Empty, items Event [repeatable, long, read_only];
}

arguments! {
    pub struct Text {
        /// The question.
        pub prompt: Option<String>,
    }

    pub struct Key {}

    pub struct Clipboard {
        /// Such as `image/png`. Default: text.
        pub mime: Option<String>,
    }

    pub struct Events {}
}

results! {
    pub struct Answer {
        pub text: String,
    }

    pub struct Pressed {
        pub key: String,
        pub modifiers: Vec<String>,
    }

    pub struct Clipping {
        pub data: Data,
        pub mime: String,
    }

    pub struct Event {
        /// `text`, `key`, `paste` or `resize`.
        pub kind: String,
    }
}
