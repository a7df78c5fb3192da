//! The terms that a search asks for. Nothing in a query is syntax.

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
    /// By first byte: whether a term starts so. This spares most words their stemming.
    initials: [bool; 256],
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
        let mut initials = [false; 256];
        terms.iter().for_each(|(term, _)| initials[initial(term)] = true);
        let places = terms.iter().map(|(term, _)| term.clone()).zip(0..).collect();
        Ok(Self { terms, places, initials })
    }

    /// Elsewhere a term is known by its *place* in this list.
    pub fn terms(&self) -> impl ExactSizeIterator<Item = &str> {
        self.terms.iter().map(|(term, _)| term.as_str())
    }

    pub(super) fn repeats(&self) -> impl Iterator<Item = u32> {
        self.terms.iter().map(|&(_, repeats)| repeats)
    }

    pub(super) fn place_of(&self, token: &Token<'_>) -> Option<usize> {
        self.initials[initial(token.word)].then(|| self.places.get(&*token.term()).copied())?
    }

    /// Reads a document that no index holds. Gives its length, and by place the terms that it
    /// has, with their counts.
    pub fn look_in(&self, key: &str, text: &str) -> (u32, Vec<(usize, u32)>) {
        let mut counts = std::collections::BTreeMap::new();
        let length = tokens_of_document(key, text, |token| {
            if let Some(place) = self.place_of(token) {
                *counts.entry(place).or_default() += 1;
            }
        });
        (length, counts.into_iter().collect())
    }
}

fn initial(word: &str) -> usize {
    word.bytes().next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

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
