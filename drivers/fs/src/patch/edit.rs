//! Finds `old` whatever the file's line ends are, and gives `new` the same.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use memchr::memmem::{Finder, find_iter};
use memchr::{memchr, memrchr};

use crate::lines::{count_ends, split, without_end};

/// How many of the lines are named when `old` is there more than once.
const LINES_NAMED: usize = 20;

pub struct Edit {
    pub range: Range<usize>,
    pub replacement: Vec<u8>,
    pub line: u64,
}

pub enum Miss {
    Absent,
    Repeated { lines: Vec<u64>, has_more: bool },
}

pub fn find(text: &[u8], old: &str, new: &str) -> Result<Edit, Miss> {
    let (old, new) = (old.as_bytes(), new.as_bytes());
    // A caller who spells out the file's line ends means those of `new` too.
    let spells_ends = old.contains(&b'\r');
    if spells_ends {
        match only_place(text, old) {
            Err(Miss::Absent) => {}
            found => {
                let (start, line) = found?;
                return Ok(Edit { range: start..start + old.len(), replacement: new.into(), line });
            }
        }
    }
    let old = with_plain_ends(old);
    let new = if spells_ends { with_plain_ends(new) } else { new.into() };
    let (start, line) = only_place(&with_plain_ends(text), &old)?;
    let range = restore(text, start)..restore(text, start + old.len());
    let replacement = with_ends_of(&text[range.clone()], end_near(text, range.start), &new);
    Ok(Edit { range, replacement, line })
}

pub fn with_plain_ends(text: &[u8]) -> Vec<u8> {
    let (mut plain, mut copied) = (Vec::with_capacity(text.len()), 0);
    for end in find_iter(text, b"\r\n") {
        plain.extend_from_slice(&text[copied..end]);
        copied = end + 1;
    }
    plain.extend_from_slice(&text[copied..]);
    plain
}

/// The offset and the line of `old`. Places that overlap count, since either could be meant.
pub fn only_place(text: &[u8], old: &[u8]) -> Result<(usize, u64), Miss> {
    let finder = Finder::new(old);
    let after = |&last: &usize| Some(last + 1 + finder.find(text.get(last + 1..)?)?);
    let places: Vec<_> =
        std::iter::successors(finder.find(text), after).take(LINES_NAMED + 1).collect();
    let line_of = |&offset: &usize| count_ends(&text[..offset]) + 1;
    match &*places {
        [] => Err(Miss::Absent),
        [only] => Ok((*only, line_of(only))),
        _ => Err(Miss::Repeated {
            lines: places.iter().take(LINES_NAMED).map(line_of).collect(),
            has_more: places.len() > LINES_NAMED,
        }),
    }
}

/// The offset in `text` that is `plain` once it has plain ends.
fn restore(text: &[u8], plain: usize) -> usize {
    let ends = find_iter(text, b"\r\n").enumerate();
    plain + ends.take_while(|(earlier, end)| end - earlier < plain).count()
}

/// How the line at `offset` ends, or else the line before it.
fn end_near(text: &[u8], offset: usize) -> &'static [u8] {
    let end = memchr(b'\n', &text[offset..]).map(|end| offset + end).or(memrchr(b'\n', text));
    if end.is_some_and(|end| text[..end].ends_with(b"\r")) { b"\r\n" } else { b"\n" }
}

/// A line of `new` that is in `old` keeps its end. Any other ends as the one before it does.
fn with_ends_of<'a>(old: &'a [u8], mut end: &'a [u8], new: &[u8]) -> Vec<u8> {
    let parts = |line: &'a [u8]| line.split_at(without_end(line).len());
    let mut old_lines = split(old).map(parts).filter(|(_, end)| !end.is_empty());
    let is_line_for_line = count_ends(old) == count_ends(new);
    let mut ends_by_text = HashMap::<_, VecDeque<_>>::new();
    if !is_line_for_line {
        (&mut old_lines)
            .for_each(|(text, end)| ends_by_text.entry(text).or_default().push_back(end));
    }

    let mut result = Vec::with_capacity(new.len());
    for line in split(new) {
        let text = without_end(line);
        let own = old_lines.next().map(|(_, end)| end);
        end = own.or_else(|| ends_by_text.get_mut(text)?.pop_front()).unwrap_or(end);
        result.extend_from_slice(text);
        result.extend_from_slice(match &line[text.len()..] {
            b"\n" => end,
            spelt => spelt,
        });
    }
    result
}
