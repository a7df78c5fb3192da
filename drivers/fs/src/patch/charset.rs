//! Carries an edit of decoded text over to the file's own bytes.

use encoding_rs::{UTF_16BE, UTF_16LE};

use super::edit::Edit;
use crate::lines::Encoding;

/// Bytes decoded at a time. Each gives at most three of UTF-8.
const STRIDE: usize = 4096;

/// `text` is what `bytes` decode to.
pub fn translate(edit: Edit, encoding: Encoding, text: &str, bytes: &[u8]) -> Result<Edit, String> {
    let name = encoding.name();
    let (old, new) = (&text[edit.range.clone()], String::from_utf8_lossy(&edit.replacement));
    // What the two share keeps its bytes, even those that decode to nothing.
    let head = shared(old.chars(), new.chars());
    let tail = shared(old[head..].chars().rev(), new[head..].chars().rev());
    let (start, end, new) =
        (edit.range.start + head, edit.range.end - tail, &new[head..new.len() - tail]);

    let replacement =
        encode(new, encoding).ok_or_else(|| format!("`new` cannot be written in {name}"))?;
    let range = offset_in(bytes, encoding, start)..offset_in(bytes, encoding, end);
    let patched =
        [&bytes[..range.start], &replacement, &bytes[range.end.max(range.start)..]].concat();
    let is_exact = range.start <= range.end
        && encoding.decode_without_bom_handling(&patched).0
            == [&text[..start], new, &text[end..]].concat();
    if !is_exact {
        return Err(format!(
            "as {name}, the text beside `old` would change; is that its `encoding`?"
        ));
    }
    Ok(Edit { range, replacement, line: edit.line })
}

/// The bytes of the characters with which both begin.
fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(same, _)| same.len_utf8()).sum()
}

fn encode(text: &str, encoding: Encoding) -> Option<Vec<u8>> {
    // The library reads UTF-16, and does not write it.
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Some(text.encode_utf16().flat_map(order).collect());
    }
    let (bytes, _, lacks_some) = encoding.encode(text);
    (!lacks_some).then(|| bytes.into_owned())
}

/// How many of `bytes` it takes to decode `length` bytes of UTF-8.
fn offset_in(bytes: &[u8], encoding: Encoding, length: usize) -> usize {
    let (mut decoder, mut room) = (encoding.new_decoder_without_bom_handling(), [0; 4 * STRIDE]);
    let (mut read, mut written) = (0, 0);
    while written < length && read < bytes.len() {
        let stride = ((length - written) / 16).clamp(1, STRIDE).min(bytes.len() - read);
        let (_, taken, given, _) =
            decoder.decode_to_utf8(&bytes[read..][..stride], &mut room, false);
        (read, written) = (read + taken, written + given);
    }
    read
}
