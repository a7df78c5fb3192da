//! Output as text. Wherever it is cut, the cut falls between characters.

use agentsd_runtime::syscalls::keeper::Ends;

/// Turns the pieces of one output into text.
pub struct Decoder {
    /// Where the next piece should begin.
    pub next: u64,
    /// The start of a character whose end has not come.
    unfinished: Vec<u8>,
}

impl Decoder {
    pub fn at(offset: u64) -> Self {
        Self { next: offset, unfinished: Vec::new() }
    }

    /// Where another decoder would go on from.
    pub fn cursor(&self) -> u64 {
        self.next - self.unfinished.len() as u64
    }

    /// The text of a piece, and how many bytes were dropped before that.
    pub fn feed(&mut self, offset: u64, piece: &[u8]) -> (String, u64) {
        let (mut bytes, mut gap) = (piece, 0);
        if offset > self.next {
            bytes = from_a_character(piece);
            gap = offset - self.cursor() + (piece.len() - bytes.len()) as u64;
            self.unfinished.clear();
        }
        self.next = offset + piece.len() as u64;
        self.unfinished.extend(bytes);
        let whole = to_a_character(&self.unfinished).len();
        let text = String::from_utf8_lossy(&self.unfinished[..whole]).into_owned();
        self.unfinished.drain(..whole);
        (text, gap)
    }

    /// What is left when the output has ended.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
    }
}

/// The whole output, or its start and its end with the count of what lay between.
pub fn summary(Ends { head, left_out, tail }: &Ends) -> String {
    if *left_out == 0 {
        return String::from_utf8_lossy(&[&**head, &**tail].concat()).into_owned();
    }
    let (start, end) = (to_a_character(head), from_a_character(tail));
    let left_out = left_out + (head.len() - start.len() + tail.len() - end.len()) as u64;
    let [start, end] = [start, end].map(String::from_utf8_lossy);
    format!("{start}\n[… {left_out} bytes left out …]\n{end}")
}

/// Less a last character that more bytes could finish.
fn to_a_character(bytes: &[u8]) -> &[u8] {
    let is_unfinished = |&start: &usize| {
        str::from_utf8(&bytes[start..])
            .is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none())
    };
    &bytes
        [..(bytes.len().saturating_sub(3)..bytes.len()).find(is_unfinished).unwrap_or(bytes.len())]
}

/// Less the end of a character that began earlier.
fn from_a_character(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIXED: &[u8] = b"a\xe7\x95\x8c\xff\xf0\x9f\x99\x82\xc3\xa9\xe7\x95z\xf0\x9f";

    #[test]
    fn any_two_cuts_and_a_crash_give_the_same_text() {
        for first in 0..=MIXED.len() {
            for second in first..=MIXED.len() {
                let mut decoder = Decoder::at(0);
                let mut text = decoder.feed(0, &MIXED[..first]).0;
                text += &decoder.feed(first as u64, &MIXED[first..second]).0;
                let cursor = decoder.cursor();
                let mut successor = Decoder::at(cursor);
                text += &successor.feed(cursor, &MIXED[usize::try_from(cursor).unwrap()..]).0;
                assert_eq!(text + &successor.finish(), String::from_utf8_lossy(MIXED));
            }
        }
    }

    #[test]
    fn a_gap_takes_in_the_characters_that_it_breaks() {
        let bytes = "界界界界".as_bytes();
        let mut decoder = Decoder::at(0);
        assert_eq!(decoder.feed(0, &bytes[..4]), ("界".to_owned(), 0));
        assert_eq!(decoder.feed(7, &bytes[7..]), ("界".to_owned(), 6));

        let ends = Ends { head: bytes[..4].into(), left_out: 3, tail: bytes[7..].into() };
        assert_eq!(summary(&ends), "界\n[… 6 bytes left out …]\n界");
        let ends = Ends { head: bytes[..4].into(), left_out: 0, tail: bytes[4..].into() };
        assert_eq!(summary(&ends), "界界界界");
    }
}
