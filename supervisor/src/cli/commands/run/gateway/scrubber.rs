//! Takes the key out of an answer. Some servers repeat it in their errors.

/// Anything shorter is a stand-in such as `none` or `ollama`, and may well occur by chance.
pub const SHORTEST_SECRET: usize = 12;
const MARK: &[u8] = b"[the key]";

pub struct Scrubber<'a> {
    key: Option<&'a str>,
    /// The end of what came last, if that may be the start of the key.
    held: Vec<u8>,
}

impl<'a> Scrubber<'a> {
    pub fn new(key: &'a str) -> Self {
        Self { key: Some(key).filter(|key| key.len() >= SHORTEST_SECRET), held: Vec::new() }
    }

    pub fn finds(&self, text: &str) -> bool {
        self.key.is_some_and(|key| text.contains(key))
    }

    /// An event of a stream ends in a blank line, which no key begins with, so none is held back.
    pub fn pass(&mut self, piece: &[u8]) -> Vec<u8> {
        let Some(key) = self.key.map(str::as_bytes) else { return piece.to_vec() };
        let bytes = [&std::mem::take(&mut self.held), piece].concat();
        let (mut rest, mut passed) = (&*bytes, Vec::with_capacity(bytes.len()));
        while let [first, after @ ..] = rest {
            if let Some(after) = rest.strip_prefix(key) {
                passed.extend(MARK);
                rest = after;
            } else if key.starts_with(rest) {
                self.held = rest.to_vec();
                break;
            } else {
                passed.push(*first);
                rest = after;
            }
        }
        passed
    }

    pub fn rest(self) -> Vec<u8> {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_key_wherever_the_pieces_are_cut() {
        let text = b"sk-sk-0123456789, sk-0123456789 sk-01";
        for size in 1..text.len() {
            let mut scrubber = Scrubber::new("sk-0123456789");
            let mut passed: Vec<_> = text.chunks(size).flat_map(|it| scrubber.pass(it)).collect();
            passed.extend(scrubber.rest());
            assert_eq!(passed, b"sk-[the key], [the key] sk-01");
        }
    }
}
