//! Says where the text is that comes nearest to an `old` that is not there.

use std::cmp::Reverse;
use std::collections::HashMap;

use agentsd_runtime::text;
use memchr::memmem;

use super::edit::{only_place, with_plain_ends};
use crate::lines::{count_ends, split, without_end};

/// How much of a line a message quotes.
const QUOTED: usize = 200;

/// So many lines of `old` are enough to find its place, and bound the work.
const LINES_COMPARED: usize = 64;

/// Lines so frequent, such as a lone brace, say little about where `old` belongs.
const MOST_VOTES: usize = 100_000;

pub fn explain(text: &[u8], old: &str, new: &str) -> String {
    // The first line of `old` with something on it is the one that is placed.
    let blank = old.len() - old.trim_ascii_start().len();
    let old = &old.as_bytes()[old[..blank].rfind('\n').map_or(0, |end| end + 1)..];
    let mut message = match but_for_whitespace(text, old) {
        Some(index) => {
            let line = first_difference(text, old, index, |a, b| a == b);
            format!("only whitespace differs from the text at line {}; {line}", index + 1)
        }
        None => match by_whole_lines(text, old).or_else(|| by_likeness(text, old)) {
            Some(index) => {
                let line =
                    first_difference(text, old, index, |a, b| a.trim_ascii() == b.trim_ascii());
                format!("the nearest text is at line {}; {line}", index + 1)
            }
            None => "nothing in it comes near: view the file again".to_owned(),
        },
    };
    let new = with_plain_ends(new.as_bytes());
    if let Some(Ok((_, line))) = (!new.is_empty()).then(|| only_place(&with_plain_ends(text), &new))
    {
        message += &format!("; `new` is at line {line} already");
    }
    message
}

/// This and the next two give the index of the line on which `old` would begin.
fn but_for_whitespace(text: &[u8], old: &[u8]) -> Option<usize> {
    let is_solid = |byte: &u8| !byte.is_ascii_whitespace();
    let solid = |text: &[u8]| text.iter().copied().filter(is_solid).collect::<Vec<_>>();
    let old = Some(solid(old)).filter(|old| !old.is_empty())?;
    let found = memmem::find(&solid(text), &old)?;
    let (offset, _) = text.iter().enumerate().filter(|(_, byte)| is_solid(byte)).nth(found)?;
    usize::try_from(count_ends(&text[..offset])).ok()
}

/// Each line that the two share votes for a place, with its length.
fn by_whole_lines(text: &[u8], old: &[u8]) -> Option<usize> {
    let mut indices = HashMap::new();
    for (index, line) in split(old).take(LINES_COMPARED).map(<[u8]>::trim_ascii).enumerate() {
        indices.entry(line).or_insert(index);
    }
    let lines =
        split(text).map(<[u8]>::trim_ascii).enumerate().filter(|(_, line)| !line.is_empty());
    let shared = lines.filter_map(|(at, line)| Some((at.checked_sub(*indices.get(line)?)?, line)));
    let mut votes = HashMap::<usize, usize>::new();
    for (start, line) in shared.take(MOST_VOTES) {
        *votes.entry(start).or_default() += line.len();
    }
    // A few braces in common are no likeness.
    let least = old.len().min(QUOTED) / 8;
    let votes = votes.into_iter().filter(|&(_, weight)| weight > least);
    votes.max_by_key(|&(start, weight)| (weight, Reverse(start))).map(|(start, _)| start)
}

/// The line that shares most pairs of bytes with the first of `old`, for their lengths.
fn by_likeness(text: &[u8], old: &[u8]) -> Option<usize> {
    let first = split(old).next()?.trim_ascii();
    let key = |pair: &[u8]| {
        usize::from(pair[0].to_ascii_lowercase()) << 8 | usize::from(pair[1].to_ascii_lowercase())
    };
    // For each pair of `old`, the last line that it was counted on.
    let mut counted_on = vec![None; 1 << 16];
    first.windows(2).for_each(|pair| counted_on[key(pair)] = Some(usize::MAX));
    let scores = split(text).map(<[u8]>::trim_ascii).enumerate().map(|(index, line)| {
        let is_new = |last: &mut usize| std::mem::replace(last, index) != index;
        let shared =
            line.windows(2).filter(|pair| counted_on[key(pair)].as_mut().is_some_and(is_new));
        (index, shared.count() * 1000 / (3 * first.len() + line.len()).max(1))
    });
    let best =
        scores.filter(|&(_, score)| score > 0).max_by_key(|&(at, score)| (score, Reverse(at)));
    best.map(|(index, _)| index)
}

fn first_difference(
    text: &[u8],
    old: &[u8],
    index: usize,
    same: fn(&[u8], &[u8]) -> bool,
) -> String {
    let pairs = || {
        let lines = split(text).map(without_end).enumerate().skip(index);
        lines.zip(split(old).map(without_end))
    };
    let differing =
        pairs().find(|((_, ours), theirs)| !same(ours, theirs)).or_else(|| pairs().next());
    differing.map_or_else(String::new, |((index, ours), theirs)| {
        format!("line {} has {} where `old` has {}", index + 1, quote(ours), quote(theirs))
    })
}

fn quote(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(&line[..line.len().min(2 * QUOTED)]);
    format!("`{}`", text::printable(&text::clip(&line, QUOTED)))
}
