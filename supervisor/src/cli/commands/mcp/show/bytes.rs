//! Bytes, as what they turn out to be.

use std::borrow::Cow;

use agentsd_runtime::wire::limits::KIB;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use encoding_rs::Encoding;
use rmcp::model::ContentBlock;

use super::{Answer, picture};
use crate::disk::blocking;

/// More base64 than this is of use to a model only now and then, and costs it much.
const SHOWN_UNASKED: usize = KIB;
/// How much is looked at, to tell text with a few bad bytes from what is no text.
const SAMPLE: usize = 8 * KIB;

/// `None` unless it is text, if perhaps with bytes that are not UTF-8.
pub fn as_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    if let Some((encoding, _)) =
        Encoding::for_bom(bytes).filter(|&(it, _)| it != encoding_rs::UTF_8)
    {
        return Some(encoding.decode(bytes).0);
    }
    if let Ok(text) = str::from_utf8(bytes) {
        return (!text.contains('\0')).then_some(text.into());
    }
    let is_odd = |&byte: &u8| byte < b' ' && !byte.is_ascii_whitespace() && byte != 0x1b;
    let has_words = bytes.iter().any(u8::is_ascii);
    (has_words && !bytes.iter().take(SAMPLE).any(is_odd)).then(|| String::from_utf8_lossy(bytes))
}

pub fn is_picture(bytes: &[u8]) -> bool {
    picture::mime_of(bytes).is_some()
        && str::from_utf8(bytes).ok().is_none_or(|it| it.contains('\0'))
}

/// `bytes` without a last character of which only the beginning is there.
pub fn whole_characters(bytes: &[u8]) -> &[u8] {
    let is_broken_off = |start: &usize| {
        str::from_utf8(&bytes[*start..])
            .is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none())
    };
    &bytes
        [..(bytes.len().saturating_sub(3)..bytes.len()).find(is_broken_off).unwrap_or(bytes.len())]
}

impl Answer {
    /// Adds a picture, or says why it cannot be shown.
    pub async fn picture(&mut self, bytes: Vec<u8>) {
        let fitted = blocking(|| picture::fit(bytes)).await;
        match fitted.unwrap_or_else(|error| Err(error.message)) {
            Ok(picture::Fitted { bytes, mime, change }) => {
                self.media.push(ContentBlock::image(BASE64.encode(bytes), mime));
                change.into_iter().for_each(|change| self.note(change));
            }
            Err(cause) => self.note(format!("A picture that cannot be shown: {cause}")),
        }
    }

    /// Adds bytes that cannot be had again, so none of them is lost.
    pub async fn bytes(&mut self, label: &str, bytes: Vec<u8>) {
        let is_sound = bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE");
        let colon = if label.is_empty() { "" } else { ":\n" };
        if is_picture(&bytes) {
            self.picture(bytes).await;
        } else if is_sound && bytes.len() <= picture::LARGEST {
            self.media.push(ContentBlock::audio(BASE64.encode(bytes), "audio/wav"));
        } else if let Some(Cow::Borrowed(text)) = as_text(&bytes) {
            self.line(&format!("{label}{colon}{text}"));
        } else {
            let (count, encoded) = (bytes.len(), BASE64.encode(&bytes));
            let encoded = format!("{count} bytes that are not UTF-8 text, as base64:\n{encoded}\n");
            if count <= SHOWN_UNASKED {
                self.line(&format!("{label}{colon}{encoded}"));
            } else {
                let text = as_text(&bytes)
                    .unwrap_or_else(|| format!("{count} bytes of binary data").into());
                self.line(&format!("{label}{colon}{text}"));
                self.withheld += &encoded;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_broken_off_character_is_dropped() {
        let text = "a界🙂".as_bytes();
        let lengths: Vec<_> = (0..=8).map(|end| whole_characters(&text[..end]).len()).collect();
        assert_eq!(lengths, [0, 1, 1, 1, 4, 4, 4, 4, 8]);
        assert_eq!(whole_characters(b"a\xff"), b"a\xff");
    }
}
