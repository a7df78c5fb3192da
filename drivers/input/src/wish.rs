//! Which of an owner's offers answers a call.

use agentsd_runtime::syscalls::input::Clipping;
use agentsd_runtime::{Error, Result, text};

const TEXT: &str = "text/plain";
/// X11's name for text in Latin-1.
pub const LATIN_1: &str = "STRING";
/// The names under which plain text is offered, the best first.
const TEXTS: [&str; 5] = ["UTF8_STRING", "text/plain;charset=utf-8", TEXT, LATIN_1, "TEXT"];
const LONGEST_TYPE: usize = 255;
const LONGEST_LIST: usize = 1000;

pub enum Wish {
    Text,
    Type(String),
}

impl Wish {
    pub fn new(mime: Option<String>) -> Result<Self> {
        match mime.as_deref().map(str::trim) {
            None | Some("") => Ok(Self::Text),
            Some(mime) if mime.len() > LONGEST_TYPE => Err(Error::invalid(format!(
                "`mime` has over {LONGEST_TYPE} bytes; name a type such as `image/png`"
            ))),
            Some(mime) if TEXTS.iter().any(|text| is_same(text, mime)) => Ok(Self::Text),
            Some(mime) => Ok(Self::Type(mime.to_owned())),
        }
    }

    pub fn choose<'a>(&self, offers: &'a [String]) -> Result<&'a str> {
        let find = |name: &str| offers.iter().map(String::as_str).find(|it| is_same(it, name));
        let as_text = TEXTS.into_iter().find_map(find);
        let (found, wanted) = match self {
            Self::Text => (as_text, "text".to_owned()),
            Self::Type(mime) => (find(mime), text::quote(mime)),
        };
        found.ok_or_else(|| {
            // The rest are X11's own names, such as `TARGETS`.
            let is_other = |offer: &&str| offer.contains('/') && !offer.starts_with(TEXT);
            let others = offers.iter().map(String::as_str).filter(is_other);
            let held: Vec<_> = as_text.map(|_| TEXT).into_iter().chain(others).collect();
            Error::not_found(match &*text::printable(&held.join(", ")) {
                "" => "the clipboard is empty".to_owned(),
                held => format!(
                    "the clipboard holds no {wanted}; set `mime` to one of: {}",
                    text::clip(held, LONGEST_LIST)
                ),
            })
        })
    }

    pub fn clipping(&self, offer: &str, data: Vec<u8>) -> Clipping {
        match self {
            Self::Type(_) => Clipping { data: data.into(), mime: offer.to_owned() },
            Self::Text => {
                // Owners put UTF-8 under the name of Latin-1, and the other way round.
                let text = String::from_utf8(data).unwrap_or_else(|other| {
                    other.as_bytes().iter().copied().map(char::from).collect()
                });
                Clipping { data: text.into(), mime: TEXT.to_owned() }
            }
        }
    }
}

fn is_same(one: &str, other: &str) -> bool {
    one.replace(' ', "").eq_ignore_ascii_case(&other.replace(' ', ""))
}
