//! What an agent shows the person: in the console, and as a desktop notification.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
}

results! {
    pub struct Shown {
        /// Whether a console is attached. If none is, the next one shows it.
        pub shown: bool,
    }
}
