//! BM25 as Lucene has it, with exact lengths, and the best few of many scores.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::Query;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// Of the live documents of one scope.
#[derive(Clone)]
pub struct Statistics {
    pub documents: u64,
    /// The sum of their lengths.
    pub length: u64,
    /// By place: how many documents have the term.
    pub holders: Vec<u64>,
}

pub struct Ranking {
    /// By place. A term that no document has weighs nothing.
    weights: Vec<f64>,
    damping_per_word: f64,
}

impl Statistics {
    pub fn of_nothing(query: &Query) -> Self {
        Self { documents: 0, length: 0, holders: vec![0; query.terms().len()] }
    }

    /// Counts a document in, as [`Query::look_in`] has read it.
    pub fn add(&mut self, length: u32, terms: &[(usize, u32)]) {
        self.documents += 1;
        self.length += u64::from(length);
        terms.iter().for_each(|&(place, _)| self.holders[place] += 1);
    }
}

impl Ranking {
    pub fn new(query: &Query, statistics: &Statistics) -> Self {
        let documents = statistics.documents as f64;
        let weight = |(&holders, repeats): (&u64, u32)| {
            let rarity = (documents - holders as f64 + 0.5) / (holders as f64 + 0.5);
            if holders == 0 { 0.0 } else { f64::from(repeats) * rarity.ln_1p() }
        };
        Self {
            weights: statistics.holders.iter().zip(query.repeats()).map(weight).collect(),
            damping_per_word: K1 * B * documents / statistics.length.max(1) as f64,
        }
    }

    /// What a term adds to a document of `length` that has it `count` times. Add them up in the
    /// order of their places, so that equal documents get equal scores to the last bit.
    #[inline]
    pub fn score(&self, place: usize, count: u32, length: u32) -> f64 {
        let (count, length) = (f64::from(count), f64::from(length));
        self.weights[place] * count / (count + K1 * (1.0 - B) + self.damping_per_word * length)
    }

    /// The score of a document, as [`Query::look_in`] has read it.
    pub fn total(&self, terms: &[(usize, u32)], length: u32) -> f64 {
        terms.iter().map(|&(place, count)| self.score(place, count, length)).sum()
    }

    pub(super) fn weights(&self) -> &[f64] {
        &self.weights
    }
}

/// The highest scores, and among equal ones the first keys.
pub struct Best {
    /// The worst is on top.
    heap: BinaryHeap<Ranked>,
    limit: usize,
}

struct Ranked(f64, String);

impl Best {
    pub fn new(limit: usize) -> Self {
        Self { heap: BinaryHeap::new(), limit }
    }

    /// Whether it is worth finding the key that has this score.
    #[inline]
    pub fn may_take(&self, score: f64) -> bool {
        self.heap.len() < self.limit || self.heap.peek().is_some_and(|worst| score >= worst.0)
    }

    pub fn offer(&mut self, score: f64, key: &str) {
        if self.heap.len() < self.limit {
            self.heap.push(Ranked(score, key.to_owned()));
        } else if let Some(mut worst) = self.heap.peek_mut()
            && order((score, key), (worst.0, &worst.1)).is_lt()
        {
            *worst = Ranked(score, key.to_owned());
        }
    }

    pub fn in_order(self) -> impl Iterator<Item = (f64, String)> {
        self.heap.into_sorted_vec().into_iter().map(|Ranked(score, key)| (score, key))
    }
}

fn order(one: (f64, &str), other: (f64, &str)) -> Ordering {
    other.0.total_cmp(&one.0).then_with(|| one.1.cmp(other.1))
}

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        order((self.0, &self.1), (other.0, &other.1))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}
