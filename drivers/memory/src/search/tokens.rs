//! Text into tokens, after Lucene's English analyzer, and in pairs where a script has no spaces.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};

use rust_stemmers::{Algorithm, Stemmer};

use super::fold::{Kind, fold, is_apostrophe, is_flag_letter, is_ideograph, kind_of};

/// A longer word is known by its beginning. A SHA-512 in hex just fits.
const LONGEST_WORD: usize = 128;
/// So many unspaced characters are a phrase rather than a word, and may hold words of just one.
const SHORTEST_PHRASE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Word,
    /// Adds nothing to a document's length. A query asks for it only if it has nothing else.
    Stop,
    /// One character of an unspaced word. A query asks for the word's pairs instead.
    Piece,
    /// A second reading of text that other tokens have counted: a pair, or `c++` beside `c`.
    Overlay,
}

pub struct Token<'a> {
    /// Folded, and not yet stemmed. Never empty, and its term starts with the same byte.
    pub word: &'a str,
    pub role: Role,
    /// Where it is in the text.
    pub span: Range<usize>,
}

impl<'a> Token<'a> {
    pub fn term(&self) -> Cow<'a, str> {
        if self.has_stem() {
            Stemmer::create(Algorithm::English).stem(self.word)
        } else {
            self.word.into()
        }
    }

    /// Whether its term may differ from its word, and so takes time to make.
    pub fn has_stem(&self) -> bool {
        let is_letter = |c: char| c.is_ascii_lowercase();
        let could_be_english = self.word.starts_with(is_letter) && self.word.ends_with(is_letter);
        self.role == Role::Word && self.word.len() > 2 && could_be_english
    }
}

/// Visits the tokens of a key and of its value's text, and gives the document's length.
pub fn tokens_of_document(key: &str, text: &str, mut visit: impl FnMut(&Token<'_>)) -> u32 {
    let mut length = 0;
    for part in [key, text] {
        tokens(part, |token| {
            length += u32::from(matches!(token.role, Role::Word | Role::Piece));
            visit(token);
            ControlFlow::Continue(())
        });
    }
    length
}

/// Visits the tokens of `text` in the order of their ends, until `visit` breaks.
pub fn tokens(text: &str, visit: impl FnMut(&Token<'_>) -> ControlFlow<()>) {
    let _ = Scanner { text, at: 0, word: String::with_capacity(32), visit }.run();
}

struct Scanner<'a, V> {
    text: &'a str,
    at: usize,
    word: String,
    visit: V,
}

impl<V: FnMut(&Token<'_>) -> ControlFlow<()>> Scanner<'_, V> {
    fn run(&mut self) -> ControlFlow<()> {
        while let Some(c) = self.text[self.at..].chars().next() {
            match kind_of(c) {
                Kind::Spaced => self.spaced_word()?,
                Kind::Unspaced => self.unspaced_run()?,
                Kind::Emoji => {
                    let mut span = self.character();
                    if is_flag_letter(c) && self.text[self.at..].starts_with(is_flag_letter) {
                        span.end = self.character().end;
                    }
                    self.fold(span.clone());
                    self.emit(Role::Word, span)?;
                }
                Kind::Mark | Kind::Separator => self.at += c.len_utf8(),
            }
        }
        ControlFlow::Continue(())
    }

    fn spaced_word(&mut self) -> ControlFlow<()> {
        let start = self.at;
        if !self.take_plain_word() {
            self.take_any_word();
        }
        let span = start..self.at;
        let suffix = match self.text.as_bytes()[self.at..] {
            [b'+', b'+', ..] => "++",
            [b'#', ..] if self.word.len() == 1 => "#",
            _ => "",
        };
        if is_stop_word(&self.word) {
            // Apart from the stems that look the same, such as that of `being`.
            self.word.insert(0, '_');
            return self.emit(Role::Stop, span);
        }
        self.emit(Role::Word, span)?;
        if suffix.is_empty() {
            return ControlFlow::Continue(());
        }
        self.word.push_str(suffix);
        self.emit(Role::Overlay, start..self.at + suffix.len())
    }

    /// Most words are ASCII with a space behind them, and need none of the rules.
    fn take_plain_word(&mut self) -> bool {
        self.word.clear();
        for &byte in self.text.as_bytes()[self.at..].iter().take(LONGEST_WORD) {
            if byte == b' ' {
                self.at += self.word.len();
                return true;
            }
            if !byte.is_ascii_alphanumeric() {
                break;
            }
            self.word.push(byte.to_ascii_lowercase().into());
        }
        false
    }

    fn take_any_word(&mut self) {
        let start = self.at;
        loop {
            self.at += self.length_of(|kind| matches!(kind, Kind::Spaced | Kind::Mark));
            let Some(joiner) = self.joiner() else { break };
            self.at += joiner.len_utf8();
        }
        self.fold(start..self.at);
        if self.word.ends_with("'s") {
            self.word.truncate(self.word.len() - 2);
        }
    }

    /// The next character, if the word goes on behind it: `10.0.0.1` and `we've` are one word each,
    /// `a.b` and `l'école` two.
    fn joiner(&self) -> Option<char> {
        let mut after = self.text[self.at..].chars();
        let next = after.next()?;
        let joins = if next == '.' {
            let is_digit = |c: char| c.is_ascii_digit();
            self.text[..self.at].ends_with(is_digit) && after.as_str().starts_with(is_digit)
        } else {
            let ending =
                after.take(3).take_while(|&c| matches!(kind_of(c), Kind::Spaced | Kind::Mark));
            is_apostrophe(next) && is_contraction(ending)
        };
        joins.then_some(next)
    }

    fn unspaced_run(&mut self) -> ControlFlow<()> {
        let end = self.at + self.length_of(|kind| matches!(kind, Kind::Unspaced | Kind::Mark));
        let characters = self.text[self.at..end].chars().filter(|&c| kind_of(c) != Kind::Mark);
        let count = characters.take(SHORTEST_PHRASE).count();
        let (mut pair, mut pair_start) = (String::new(), self.at);
        while self.at < end {
            let span = self.character();
            self.fold(span.clone());
            let may_be_word =
                count == 1 || count == SHORTEST_PHRASE && self.word.starts_with(is_ideograph);
            self.emit(if may_be_word { Role::Word } else { Role::Piece }, span.clone())?;
            if !pair.is_empty() {
                pair.push_str(&self.word);
                (self.visit)(&Token {
                    word: &pair,
                    role: Role::Overlay,
                    span: pair_start..span.end,
                })?;
            }
            pair.clone_from(&self.word);
            pair_start = span.start;
        }
        ControlFlow::Continue(())
    }

    /// Steps over one character and its marks.
    fn character(&mut self) -> Range<usize> {
        let start = self.at;
        self.at = self.text.ceil_char_boundary(start + 1);
        self.at += self.length_of(|kind| kind == Kind::Mark);
        start..self.at
    }

    /// The bytes from here on whose characters are all `wanted`.
    fn length_of(&self, wanted: impl Fn(Kind) -> bool) -> usize {
        let rest = &self.text[self.at..];
        rest.find(|c| !wanted(kind_of(c))).unwrap_or(rest.len())
    }

    fn fold(&mut self, span: Range<usize>) {
        // Enough for the longest word in any spelling, so that an endless one costs no memory.
        let written = &self.text[span];
        self.word.clear();
        fold(&written[..written.floor_char_boundary(8 * LONGEST_WORD)], &mut self.word);
        self.word.truncate(self.word.floor_char_boundary(LONGEST_WORD));
    }

    fn emit(&mut self, role: Role, span: Range<usize>) -> ControlFlow<()> {
        if self.word.is_empty() {
            return ControlFlow::Continue(());
        }
        (self.visit)(&Token { word: &self.word, role, span })
    }
}

/// Whether these letters, behind an apostrophe, end an English contraction or possessive.
fn is_contraction(ending: impl Iterator<Item = char>) -> bool {
    let ending: String = ending.map(|c| c.to_ascii_lowercase()).collect();
    matches!(&*ending, "s" | "t" | "d" | "m" | "ll" | "re" | "ve")
}

/// Lucene's list.
#[rustfmt::skip]
fn is_stop_word(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "and" | "are" | "as" | "at" | "be" | "but" | "by" | "for" | "if" | "in" | "into"
        | "is" | "it" | "no" | "not" | "of" | "on" | "or" | "such" | "that" | "the" | "their" | "then"
        | "there" | "these" | "they" | "this" | "to" | "was" | "will" | "with")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These terms are on people's disks: to change one is to change the stored format.
    #[test]
    fn terms_and_lengths() {
        for (text, terms, length) in [
            ("The servers were restarting", "_the server were restart", 3),
            ("Ada's, JAMES’S and the dogs' bowls", "ada jame _and _the dog bowl", 4),
            ("it's being NOT", "_it be _not", 1),
            ("don’t 'quote' l'école O'Brien", "don't quot l ecol o brien", 6),
            ("web-02 a:b x_y/z.rs \" *", "web 02 _a b x y z rs", 7),
            ("10.0.0.1:80, v1.2. 3,4", "10.0.0.1 80 v1.2 3 4", 5),
            ("C++17 C# issue#4 a+b", "c c++ 17 c c# issu 4 _a b", 6),
            ("CAFÉ cafe\u{301} Straße Łódź İzmir", "cafe cafe strass lodz izmir", 5),
            ("\u{feff}ＡＢＣ１\r\nﬁsh co\u{ad}op", "abc1 fish coop", 3),
            ("ΟΔΌΣ οδός Ёж", "οδοσ οδοσ еж", 3),
            ("काम कम", "काम कम", 2),
            ("重启nginx器。", "重 启 重启 nginx 器", 4),
            ("ガス ｶﾞｽ カ\u{3099}ス", "ガ ス ガス ガ ス ガス ガ ス ガス", 6),
            ("서울 \u{1109}\u{1165}", "서 울 서울 서", 3),
            ("ship🚀✔\u{fe0f}", "ship 🚀 ✔", 3),
            ("⭐\u{fe0f}⏰🆗🀄 🇳🇴🇸🇪🇳 🄾🄺", "⭐ ⏰ 🆗 🀄 🇳🇴 🇸🇪 🇳 ok", 8),
        ] {
            let mut found = Vec::new();
            let counted =
                tokens_of_document("", text, |token| found.push(token.term().into_owned()));
            assert_eq!((&*found.join(" "), counted), (terms, length), "{text}");
        }
    }

    #[test]
    fn any_text_gives_terms_that_an_index_can_hold() {
        let mut random = fastrand::Rng::with_seed(1);
        let awkward: Vec<char> = "ays'’.1+#界ｶﾞ\u{301}\u{640}\u{fe71}\0 ŉﷺ".chars().collect();
        for round in 0..3000 {
            let mut text = "é".repeat(round % 300 * usize::from(round % 7 == 0));
            for _ in 0..12 {
                let any = random.char('\0'..'\u{20100}');
                text.push(if random.u8(..4) == 0 {
                    any
                } else {
                    awkward[random.usize(..awkward.len())]
                });
            }
            tokens_of_document("", &text, |token| {
                let term = token.term();
                assert!(text.get(token.span.clone()).is_some(), "{text:?}");
                assert!(!term.contains('\0') && term.len() <= 2 * LONGEST_WORD, "{text:?}");
                assert_eq!(term.bytes().next(), Some(token.word.as_bytes()[0]), "{text:?}");
            });
        }
    }
}
