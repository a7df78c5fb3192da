//! The passage of a text that shows best why it was found.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use agentsd_runtime::wire::limits::KIB;

use super::tokens::tokens;
use super::{Query, Ranking};

/// Of the text: some forty English words, or eighty Chinese characters.
const SNIPPET_BYTES: usize = 240;
/// The matches in a snippet lie this close together, which leaves room for their context.
const MATCHES_BYTES: usize = 200;
/// A cut moves this far to fall between words.
const LONGEST_SHIFT: usize = 20;
/// The hunt for a better passage ends this far behind the best so far.
const PATIENCE_BYTES: usize = 64 * KIB;

/// One line of plain text, with `…` where it is cut. With no match, it is the text's beginning.
pub fn snippet(text: &str, query: &Query, ranking: &Ranking) -> String {
    let text = text.trim();
    let shown = if text.len() <= SNIPPET_BYTES {
        0..text.len()
    } else {
        surround(text, best_matches(text, query, ranking.weights()))
    };
    let mut line = String::with_capacity(shown.len() + 2 * '…'.len_utf8());
    line.extend((shown.start > 0).then_some('…'));
    let passage = text[shown.clone()].trim();
    if passage.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !passage.contains("  ") {
        line.push_str(passage);
    } else {
        let words = passage.split(|c: char| c.is_whitespace() || c.is_control());
        line.push_str(&Vec::from_iter(words.filter(|word| !word.is_empty())).join(" "));
    }
    line.extend((shown.end < text.len()).then_some('…'));
    line
}

/// The first stretch whose different terms weigh the most.
fn best_matches(text: &str, query: &Query, weights: &[f64]) -> Range<usize> {
    /// Less than any weight, and more than their sums' rounding.
    const NOISE: f64 = 1e-10;

    let all: f64 = weights.iter().sum();
    let (mut window, mut counts) = (VecDeque::new(), vec![0_u32; weights.len()]);
    let (mut weight, mut best_weight, mut best) = (0.0, 0.0, 0..0);
    tokens(text, |token| {
        if let Some(place) = query.place_of(token) {
            let is_behind =
                |&mut (start, _): &mut (usize, usize)| token.span.end - start > MATCHES_BYTES;
            while let Some((_, gone)) = window.pop_front_if(is_behind) {
                counts[gone] -= 1;
                weight -= if counts[gone] == 0 { weights[gone] } else { 0.0 };
            }
            weight += if counts[place] == 0 { weights[place] } else { 0.0 };
            counts[place] += 1;
            window.push_back((token.span.start, place));
            if weight > best_weight + NOISE {
                (best_weight, best) = (weight, window[0].0.min(token.span.start)..token.span.end);
            }
        }
        let is_far_behind = !best.is_empty() && token.span.end > best.end + PATIENCE_BYTES;
        if best_weight + NOISE >= all || is_far_behind {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    best
}

/// Adds context to `matches`, more of it behind them than ahead.
fn surround(text: &str, matches: Range<usize>) -> Range<usize> {
    let ahead = SNIPPET_BYTES.saturating_sub(matches.len()) / 3;
    let start = matches.start.saturating_sub(ahead).min(text.len() - SNIPPET_BYTES);
    let mut end = text.floor_char_boundary(start + SNIPPET_BYTES);
    let mut start = text.ceil_char_boundary(start);
    if start > 0 {
        let space = text[start..matches.start].find(char::is_whitespace);
        start += space.filter(|&shift| shift <= LONGEST_SHIFT).unwrap_or(0);
    }
    if (matches.end..text.len()).contains(&end) {
        let space = text[matches.end..end].rfind(char::is_whitespace).map(|at| matches.end + at);
        end = space.filter(|space| end - space <= LONGEST_SHIFT).unwrap_or(end);
    }
    start..end
}

#[cfg(test)]
mod tests {
    use super::super::Statistics;
    use super::*;

    /// Terms that sort earlier are rarer.
    fn of(text: &str, query: &str) -> String {
        let query = Query::parse(query).unwrap();
        let holders = (1..).step_by(20).take(query.terms().len()).collect();
        let statistics = Statistics { documents: 100, length: 100, holders };
        snippet(text, &query, &Ranking::new(&query, &statistics))
    }

    #[test]
    fn a_short_text_is_shown_whole_on_one_line() {
        assert_eq!(of(" Café\r\n\r\n\x1b open\t", "cafe"), "Café open");
    }

    #[test]
    fn the_passage_has_the_most_of_the_query_and_whole_words() {
        let gap = "filler ".repeat(60);
        let text = format!("zebra zebra zebra {gap}One apple. {gap}Zebras eat Apples. {gap}");
        let shown = of(&text, "apple zebra");
        assert!(shown.starts_with("…filler ") && shown.ends_with(" filler…"), "{shown}");
        assert!(shown.contains("filler Zebras eat Apples. filler"), "{shown}");
        assert!(of(&format!("zebra {gap}apple"), "apple zebra").ends_with("filler apple"));
        assert!(of(&text, "absent").starts_with("zebra zebra"));
    }

    #[test]
    fn a_match_is_shown_wherever_it_is() {
        let long_word = "x".repeat(400);
        for filler in ["界", "é ", "\u{3000}", "🚀"] {
            for (ahead, behind) in (0..130).flat_map(|n| [(n, 130 - n), (n, 0)]) {
                for (word, shows) in [("重启", "重启"), (&long_word, &long_word[..200])] {
                    let text = [&filler.repeat(ahead), word, &filler.repeat(behind)].concat();
                    let shown = of(&text, word);
                    assert!(shown.contains(shows) && shown.len() <= SNIPPET_BYTES + 6, "{shown}");
                }
            }
        }
    }
}
