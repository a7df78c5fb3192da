//! Notes to write and search: the same ones in every run, and as many as are wanted.

use std::ops::Range;

use fastrand::Rng;

const VOCABULARY: usize = 200_000;
/// The commonest words of English. The rest of the vocabulary is made up.
const COMMONEST: &str = "the of and to a in is that it for was on with as be by at this not are";
/// Ranks in the vocabulary. Of 100,000 notes, a rare word is in 5 to 10, a common one in a tenth.
pub const RARE: Range<usize> = 50_000..100_000;
pub const COMMON: Range<usize> = 20..70;

/// Words that look like English and take its endings, as frequent as Zipf's law says.
pub struct Language {
    /// The commonest first.
    stems: Vec<String>,
    /// By rank: the frequencies up to it, summed.
    shares: Vec<f64>,
    random: Rng,
}

impl Language {
    pub fn new() -> Self {
        let made_up = (0..).map(made_up_stem);
        let stems =
            COMMONEST.split(' ').map(String::from).chain(made_up).take(VOCABULARY).collect();
        let shares = (1..=VOCABULARY).scan(0.0, |sum, rank| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        });
        Self { stems, shares: shares.collect(), random: Rng::with_seed(1) }
    }

    pub fn words(&mut self, ranks: Range<usize>, count: usize) -> Vec<String> {
        (0..count).map(|_| self.stems[self.random.usize(ranks.clone())].clone()).collect()
    }

    /// Sentences of 60 words in all, on average.
    pub fn note(&mut self) -> String {
        let mut note = String::new();
        for _ in 0..self.random.usize(40..=80) {
            let share = self.random.f64() * self.shares[VOCABULARY - 1];
            let rank = self.shares.partition_point(|&sum| sum < share);
            note.push_str(&self.stems[rank]);
            if rank >= COMMON.start {
                note.push_str(["s", "ed", "ing"].get(self.random.usize(..8)).unwrap_or(&""));
            }
            note.push_str([". ", ", "].get(self.random.usize(..16)).unwrap_or(&" "));
        }
        note
    }
}

/// A different one for each number, and longer for a larger. Its last letters are no suffix to any
/// stemmer, so both sides take the same words for the same.
fn made_up_stem(mut number: usize) -> String {
    const ONSETS: [&str; 20] = [
        "b", "c", "d", "f", "g", "h", "j", "l", "m", "n", "p", "r", "s", "t", "v", "w", "br", "ch",
        "pl", "st",
    ];
    const VOWELS: [&str; 5] = ["a", "e", "i", "o", "u"];
    const CODAS: [&str; 7] = ["ck", "mp", "nk", "rd", "sh", "rn", "ft"];

    let (coda, mut stem) = (CODAS[number % CODAS.len()], String::new());
    loop {
        stem.extend([ONSETS[number % ONSETS.len()], VOWELS[number / ONSETS.len() % VOWELS.len()]]);
        number /= ONSETS.len() * VOWELS.len();
        if number == 0 {
            return stem + coda;
        }
    }
}
