//! What an agent shows the person: in the console, and as a desktop notification.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Empty;
use crate::Data;

syscalls! {
    family "display";

    /// Show text to the person, in the console.
    text(Text) -> Shown [small, in_order];
    /// Show Markdown, a diff or JSON to the person, in the console.
    rich(Rich) -> Shown [small, in_order, subject("format")];
    /// Show a PNG or JPEG picture to the person, in the console.
    image(Image) -> Shown [small, in_order];
    /// Take all that this agent has shown off the console.
    clear(Clear) -> Shown [small, in_order];
    /// Notify the person, on the desktop where there is one, and in the console.
    notify(Notify) -> Shown [small, in_order];
    /// Be a console: receive what is kept, oldest first, and then all that agents display.
    follow(Follow) -> Empty, items Posting [for_operator, repeatable, long, read_only];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Markup {
    #[default]
    Markdown,
    Diff,
    Json,
}

arguments! {
    pub struct Text {
        pub content: String,
    }

    pub struct Rich {
        pub markup: String,
        pub format: Markup,
    }

    pub struct Image {
        pub data: Data,
        /// `png` or `jpeg`. Default: what the data is.
        pub format: Option<String>,
    }

    pub struct Clear {}

    pub struct Notify {
        pub message: String,
        pub title: Option<String>,
    }

    pub struct Follow {
        /// The `id` of the last item that the caller has.
        pub after: Option<String>,
    }
}

results! {
    pub struct Shown {
        /// Whether a console is attached. If none is, the next one shows it.
        pub shown: bool,
    }

    #[serde(default)]
    pub struct Posting {
        pub id: String,
        pub agent: String,
        pub time: f64,
        /// Counts the agent's items from 1, and anew after a `clear`. A gap is what was not kept.
        pub number: u64,
        pub kind: Kind,
        /// As the agent gave it, with any control characters.
        pub text: String,
        pub title: Option<String>,
        pub picture: Option<Picture>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Kind {
        #[default]
        Text,
        Markdown,
        Diff,
        Json,
        Picture,
        Notification,
        Clear,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    pub struct Picture {
        pub width: u32,
        pub height: u32,
        /// Red, green, blue and alpha of each pixel, row by row.
        pub pixels: Data,
        /// Before it was shrunk.
        pub full_width: u32,
        pub full_height: u32,
    }
}
