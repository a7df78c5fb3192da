//! Documents turned inside out, in memory: for each term, the documents that have it.
//!
//! One value can hold millions of different terms, so none gets an allocation of its own.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::block::{Posting, ROSTER, Writer};
use super::manifest::Tally;
use crate::search::{Token, tokens_of_document};

/// Stemming is the dearest step, so its results are kept for so many words.
const STEMS_KEPT: usize = 1 << 16;

#[derive(Default)]
pub struct Batch {
    /// Number, length and key.
    documents: Vec<(u64, u32, String)>,
    terms: Words,
    /// By term: its first and last link.
    lists: Vec<[u32; 2]>,
    links: Vec<Link>,
    stemmed: Words,
    /// By stemmed word: its term.
    stems: Vec<u32>,
}

struct Link {
    /// A place in `documents`.
    document: u32,
    count: u32,
    /// 0 at the end of a list.
    next: u32,
}

impl Batch {
    /// Documents must come in the order of their numbers.
    pub fn add(&mut self, doc: u64, key: String, text: &str) {
        let document = small(self.documents.len());
        let length = tokens_of_document(&key, text, |token| {
            let (term, new) = (self.term_of(token) as usize, small(self.links.len()));
            match self.lists.get_mut(term) {
                Some([_, last]) if self.links[*last as usize].document == document => {
                    return self.links[*last as usize].count += 1;
                }
                Some([_, last]) => self.links[std::mem::replace(last, new) as usize].next = new,
                None => self.lists.push([new, new]),
            }
            self.links.push(Link { document, count: 1, next: 0 });
        });
        self.documents.push((doc, length, key));
    }

    pub fn write(mut self, writer: &mut Writer) -> Tally {
        let mut tally = Tally::default();
        writer.begin(ROSTER);
        for &(doc, length, ref key) in &self.documents {
            writer.push(Posting { doc, count: small(key.len()), length }, key.as_bytes());
            tally.add(length);
        }
        self.terms.numbers = HashTable::new();
        for term in self.terms.spellings.in_order() {
            writer.begin(self.terms.spellings.get(term));
            let first = &self.links[self.lists[term as usize][0] as usize];
            let next = |link: &&Link| (link.next > 0).then(|| &self.links[link.next as usize]);
            for link in std::iter::successors(Some(first), next) {
                let (doc, length, _) = self.documents[link.document as usize];
                writer.push(Posting { doc, count: link.count, length }, &[]);
            }
        }
        tally
    }

    fn term_of(&mut self, token: &Token<'_>) -> u32 {
        if !token.has_stem() {
            return self.terms.number(token.word);
        }
        if self.stems.len() == STEMS_KEPT {
            (self.stemmed, self.stems) = Default::default();
        }
        let word = self.stemmed.number(token.word) as usize;
        if word == self.stems.len() {
            self.stems.push(self.terms.number(&token.term()));
        }
        self.stems[word]
    }
}

/// Numbers words in the order that they first come.
#[derive(Default)]
struct Words {
    spellings: Spellings,
    numbers: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

#[derive(Default)]
struct Spellings {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Words {
    fn number(&mut self, word: &str) -> u32 {
        let (Self { spellings, numbers, hasher }, word) = (self, word.as_bytes());
        let is_it = |&number: &u32| spellings.get(number) == word;
        let rehash = |&number: &u32| hasher.hash_one(spellings.get(number));
        let entry = numbers.entry(hasher.hash_one(word), is_it, rehash);
        *entry.or_insert_with(|| spellings.push(word)).get()
    }
}

impl Spellings {
    fn get(&self, number: u32) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start as usize..self.ends[number as usize] as usize]
    }

    fn in_order(&self) -> impl Iterator<Item = u32> {
        // The first bytes decide most comparisons, with no look into scattered memory.
        let opening =
            |word: &[u8]| u32::from_be_bytes([0, 1, 2, 3].map(|at| *word.get(at).unwrap_or(&0)));
        let numbers = 0..small(self.ends.len());
        let mut order = Vec::from_iter(numbers.map(|number| (opening(self.get(number)), number)));
        order.sort_unstable_by(|one, other| {
            one.0.cmp(&other.0).then_with(|| self.get(one.1).cmp(self.get(other.1)))
        });
        order.into_iter().map(|(_, number)| number)
    }

    fn push(&mut self, word: &[u8]) -> u32 {
        self.bytes.extend_from_slice(word);
        self.ends.push(small(self.bytes.len()));
        small(self.ends.len() - 1)
    }
}

/// A batch is little more than the largest value.
fn small(number: usize) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}
