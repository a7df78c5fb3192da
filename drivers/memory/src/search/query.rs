//! The terms that a search asks for. Nothing in a query is syntax.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use agentsd_runtime::{Error, Result};
use hashbrown::HashMap;

use super::tokens::{Role, Token, tokens, tokens_of_document};

/// A search holds a page of the index for each. Several pages of prose have fewer.
const MOST_TERMS: usize = 4096;

pub struct Query {
    /// Each once, in the order of their bytes, with how often the query has it.
    terms: Vec<(String, u32)>,
    places: HashMap<String, usize>,
    /// By a word's first byte: the second bytes, as bits, with which it could have one of the terms.
    /// This spares most words their stemming.
    openings: [u32; 256],
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        let [mut words, mut stop_words] = [HashMap::<String, u32>::new(), HashMap::new()];
        tokens(text, |token| {
            match token.role {
                Role::Word | Role::Overlay => *words.entry_ref(&*token.term()).or_default() += 1,
                Role::Stop => *stop_words.entry_ref(token.word).or_default() += 1,
                Role::Piece => {}
            }
            ControlFlow::Continue(())
        });
        let mut terms = Vec::from_iter(if words.is_empty() { stop_words } else { words });
        if terms.len() > MOST_TERMS {
            return Err(Error::too_large(format!(
                "`query` has {} different words, and the limit is {MOST_TERMS}; search for a part of it",
                terms.len()
            )));
        }
        terms.sort_unstable();
        let mut openings = [0; 256];
        for (term, _) in &terms {
            let (first, second) = opening(term);
            // A stem differs from its word in its last two letters at most, as `die` from `dying`.
            openings[first] |= if term.len() < 4 { u32::MAX } else { second };
        }
        let places = terms.iter().map(|(term, _)| term.clone()).zip(0..).collect();
        Ok(Self { terms, places, openings })
    }

    /// Elsewhere a term is known by its *place* in this list.
    pub fn terms(&self) -> impl ExactSizeIterator<Item = &str> {
        self.terms.iter().map(|(term, _)| term.as_str())
    }

    pub(super) fn repeats(&self) -> impl Iterator<Item = u32> {
        self.terms.iter().map(|&(_, repeats)| repeats)
    }

    pub(super) fn place_of(&self, token: &Token<'_>) -> Option<usize> {
        let (first, second) = opening(token.word);
        (self.openings[first] & second != 0).then(|| self.places.get(&*token.term()).copied())?
    }

    /// Reads a document that no index holds. Gives its length, and by place the terms that it
    /// has, with their counts.
    pub fn look_in(&self, key: &str, text: &str) -> (u32, Vec<(usize, u32)>) {
        let mut counts = BTreeMap::new();
        let length = tokens_of_document(key, text, |token| {
            if let Some(place) = self.place_of(token) {
                *counts.entry(place).or_default() += 1;
            }
        });
        (length, counts.into_iter().collect())
    }
}

fn opening(word: &str) -> (usize, u32) {
    let byte = |at: usize| word.as_bytes().get(at).copied().unwrap_or_default();
    (byte(0).into(), 1 << (byte(1) % 32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_finds_itself() {
        let endings = "ying ies ied ed ing y ly bility bly ational ization ency s ss e ful";
        let endings = || endings.split(' ').chain([""]);
        for start in ["a", "d", "y", "o", "sk", "ey", "by", "ho", "id", "poss", "é"] {
            for (first, second) in endings().flat_map(|first| endings().map(move |it| (first, it)))
            {
                let word = [start, first, second].concat();
                assert_eq!(Query::parse(&word).unwrap().look_in("", &word).1, [(0, 1)], "{word}");
            }
        }
    }

    #[test]
    fn what_a_query_asks_for() {
        for (text, terms) in [
            ("the cats AND NOT the dog", "cat dog"),
            ("To be, or NOT to be", "_be _not _or _to"),
            ("\"", ""),
            ("器", "器"),
            ("服务器", "务器 服务"),
            ("猫が好き", "が好 好 好き 猫 猫が"),
        ] {
            let query = Query::parse(text).unwrap();
            assert_eq!(Vec::from_iter(query.terms()).join(" "), terms);
        }
    }
}
