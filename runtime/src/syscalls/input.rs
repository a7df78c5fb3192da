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
    /// Be a console: receive each call that waits for the person, oldest first, and its end.
    follow(Follow) -> Empty, items Question [for_operator, repeatable, long, read_only];
    /// Give a call that waits what the person has typed. Answers once that is on its way.
    answer(Reply) -> Empty [for_operator, repeatable, long, small, subject("id")];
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

    pub struct Follow {
        /// The ids that the caller has already. Of these, only the end is sent.
        pub known: Option<Vec<String>>,
    }

    pub struct Reply {
        pub id: String,
        /// Of the kind that is wanted. `events` takes any.
        pub event: Event,
    }
}

results! {
    pub struct Answer {
        pub text: String,
    }

    pub struct Pressed {
        /// A character, or a name such as `enter`, `escape`, `up` or `f1`.
        pub key: String,
        /// Of `ctrl`, `alt` and `shift`. A capital letter comes as itself, with no `shift`.
        pub modifiers: Vec<String>,
    }

    pub struct Clipping {
        pub data: Data,
        pub mime: String,
    }

    pub struct Event {
        /// `text`, `key`, `paste` or `resize`.
        pub kind: String,
        /// Of `text` and `paste`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub text: Option<String>,
        /// Of `key`, as `input.key` gives them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub key: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub modifiers: Option<Vec<String>>,
        /// Of `resize`: the room that the console has for what the agent displays.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub columns: Option<u16>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rows: Option<u16>,
    }

    #[serde(default)]
    pub struct Question {
        /// The same through a crash or a replace of the driver.
        pub id: String,
        pub agent: String,
        pub wants: Wants,
        /// As the agent gave it, with any control characters.
        pub prompt: Option<String>,
        /// Set, with only `id` beside it, once it waits no more: `answered` or `withdrawn`.
        pub ended: Option<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Wants {
        #[default]
        Text,
        Key,
        Events,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}
