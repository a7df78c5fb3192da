//! Random notes, and their BM25 computed plainly, with none of the driver's code.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::memory::Hit;
use fastrand::Rng;

/// Spellings and their terms. Any other word is its own term.
const SPELLINGS: [(&str, &str); 8] = [
    ("Running", "run"),
    ("runs", "run"),
    ("CAFÉ", "cafe"),
    ("cafes", "cafe"),
    ("Ada's", "ada"),
    ("The", "the"),
    ("it's", "it"),
    ("NOT", "not"),
];
const STOP_WORDS: [&str; 3] = ["the", "it", "not"];

/// Up to `most` words, a few of them common and many rare.
pub fn some_words(random: &mut Rng, most: usize) -> String {
    let count = random.usize(1..=most);
    let word = |_| match random.u8(..3) {
        0 => SPELLINGS[random.usize(..SPELLINGS.len())].0.to_owned(),
        _ => format!("w{}", random.u32(..512) >> random.u32(..9)),
    };
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}

pub fn some_key(random: &mut Rng, keys: usize) -> String {
    let key = random.usize(..keys);
    format!("w{}/{key}", key % 3)
}

fn terms(text: &str) -> impl Iterator<Item = &str> {
    let term = |word| SPELLINGS.iter().find(|it| it.0 == word).map_or(word, |it| it.1);
    text.split([' ', '/']).filter(|word| !word.is_empty()).map(term)
}

/// The live keys of one scope, with their texts.
#[derive(Clone, Default)]
pub struct Oracle(pub BTreeMap<String, String>);

impl Oracle {
    fn scores(&self, query: &str) -> BTreeMap<&str, f64> {
        let is_word = |term: &&str| !STOP_WORDS.contains(term);
        let mut asked: Vec<_> = terms(query).filter(is_word).collect();
        if asked.is_empty() {
            asked = terms(query).collect();
        }
        let documents = self.0.iter().map(|(key, text)| {
            let terms: Vec<_> = terms(key).chain(terms(text)).collect();
            (key.as_str(), terms.iter().copied().filter(is_word).count() as f64, terms)
        });
        let documents: Vec<_> = documents.collect();
        let total = documents.len() as f64;
        let average = documents.iter().map(|document| document.1).sum::<f64>() / total;
        let mut scores = BTreeMap::new();
        for term in asked {
            let holders: Vec<_> = documents.iter().filter(|it| it.2.contains(&term)).collect();
            let having = holders.len() as f64;
            let idf = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
            for (key, length, terms) in holders {
                let count = terms.iter().filter(|&&other| other == term).count() as f64;
                let norm = 1.2 * (1.0 - 0.75 + 0.75 * length / average);
                *scores.entry(*key).or_default() += idf * count / (count + norm);
            }
        }
        scores
    }

    #[track_caller]
    pub fn check(&self, query: &str, prefix: &str, limit: usize, hits: &[Hit]) {
        let mut scores = self.scores(query);
        scores.retain(|key, _| key.starts_with(prefix));
        let mut best = Vec::from_iter(scores.values().copied());
        best.sort_by(|one, other| other.total_cmp(one));
        best.truncate(limit);
        assert_eq!(hits.len(), best.len(), "{query:?} under {prefix:?}");
        for (hit, at_its_rank) in hits.iter().zip(best) {
            let own = scores.get(&*hit.key).copied().unwrap_or(f64::NAN);
            let is_right = [own, at_its_rank].iter().all(|it| (it - hit.score).abs() < 1e-9);
            assert!(is_right, "{query:?}: {hit:?}, not {own} at a rank of {at_its_rank}");
            assert!(self.0[&hit.key].contains(hit.snippet.trim_matches('…')), "{hit:?}");
        }
        assert!(hits.is_sorted_by(|one, next| (-one.score, &one.key) < (-next.score, &next.key)));
    }
}
