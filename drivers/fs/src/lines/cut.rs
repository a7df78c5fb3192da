//! The part of a line that is shown.

use std::ops::Range;

/// More than anyone writes by hand.
const SHOWN: usize = 2000;

/// How much is shown before a match that lies far into a line.
const LEAD: usize = SHOWN / 4;

/// `line`, or if that is long, the part around the offset that `focus` finds in it.
pub fn shown(line: &[u8], focus: impl FnOnce() -> Option<usize>) -> String {
    if line.len() <= SHOWN {
        return String::from_utf8_lossy(line).into_owned();
    }
    let part = around(line, focus().unwrap_or(0));
    marked(&line[part.clone()], part.start as u64, line.len() as u64)
}

/// Its ends fall between characters.
pub fn around(text: &[u8], focus: usize) -> Range<usize> {
    let is_inside = |&at: &usize| text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let floor = |at: usize| (at.saturating_sub(3)..=at).rfind(|at| !is_inside(at)).unwrap_or(at);
    let start = if focus < SHOWN - LEAD { 0 } else { floor(focus - LEAD) };
    start..floor(text.len().min(start + SHOWN))
}

/// `part` begins at `offset` in a line of `length` bytes.
pub fn marked(part: &[u8], offset: u64, length: u64) -> String {
    let mark =
        |bytes| if bytes == 0 { String::new() } else { format!("[… {bytes} bytes cut …]") };
    let after = length.saturating_sub(offset + part.len() as u64);
    format!("{}{}{}", mark(offset), String::from_utf8_lossy(part), mark(after))
}
