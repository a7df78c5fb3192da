//! Kinds of characters, and the one spelling that stands for all cases, accents and widths.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A letter or a digit of a script that parts its words with spaces.
    Spaced,
    /// A character of a script that does not. Korean counts, since it joins particles to words.
    Unspaced,
    /// Belongs to the character before it.
    Mark,
    Emoji,
    Separator,
}

#[inline]
pub fn kind_of(c: char) -> Kind {
    match c {
        '0'..='9' | 'A'..='Z' | 'a'..='z' => Kind::Spaced,
        '\0'..='\x7f' => Kind::Separator,
        _ => kind_beyond_ascii(c),
    }
}

fn kind_beyond_ascii(c: char) -> Kind {
    match c {
        _ if is_ideograph(c) => Kind::Unspaced,
        // The later parts of a decomposed Korean syllable, and half-width voicing marks.
        '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}' => Kind::Mark,
        _ if is_ignored(c) || is_combining_mark(c) => Kind::Mark,
        '\u{231a}'..='\u{23ff}' | '\u{2600}'..='\u{27bf}' | '\u{2b00}'..='\u{2bff}'
        // The gap is the squared letters, which fold to plain ones.
        | '\u{1f000}'..='\u{1f12f}' | '\u{1f14a}'..='\u{1faff}' => Kind::Emoji,
        _ if is_apostrophe(c) || !c.is_alphanumeric() => Kind::Separator,
        // Thai and Lao, Burmese, Khmer
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        // Kana and Bopomofo, half-width kana, Korean
        | '\u{3040}'..='\u{31ff}' | '\u{ff66}'..='\u{ffdc}'
        | '\u{1100}'..='\u{115f}' | '\u{ac00}'..='\u{d7a3}' => Kind::Unspaced,
        _ => Kind::Spaced,
    }
}

pub fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3005}'..='\u{3007}' | '\u{2e80}'..='\u{2fdf}' | '\u{3400}'..='\u{4dbf}'
        | '\u{4e00}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// A country's flag is two of these.
pub fn is_flag_letter(c: char) -> bool {
    matches!(c, '\u{1f1e6}'..='\u{1f1ff}')
}

pub fn is_apostrophe(c: char) -> bool {
    matches!(c, '\'' | '’' | 'ʼ' | '＇')
}

/// Marks that writers put or leave out at will. Others, such as the vowels of Hindi and the voicing
/// of kana, make another word.
fn is_ignored(c: char) -> bool {
    matches!(c,
        // Accents
        '\u{300}'..='\u{36f}' | '\u{1ab0}'..='\u{1aff}' | '\u{1dc0}'..='\u{1dff}' | '\u{20d0}'..='\u{20ff}'
        // The points of Hebrew and Arabic
        | '\u{591}'..='\u{5bd}' | '\u{5c1}' | '\u{5c2}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{670}'
        // The soft hyphen, joiners, and selectors of a glyph
        | '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{2060}' | '\u{fe00}'..='\u{fe0f}'
        | '\u{e0100}'..='\u{e01ef}')
}

/// Appends the folded spelling of `word` to `out`.
pub fn fold(word: &str, out: &mut String) {
    if word.is_ascii() {
        let start = out.len();
        out.push_str(word);
        return out[start..].make_ascii_lowercase();
    }
    // The common ideographs have one spelling, and normalizing is slow.
    if word.chars().all(|c| matches!(c, '\u{4e00}'..='\u{9fff}')) {
        return out.push_str(word);
    }
    let plain = word.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_ignored(c));
    for c in plain.nfc() {
        // Unicode takes these for letters of their own, but people type them plainly.
        match c {
            'ß' => out.push_str("ss"),
            'æ' => out.push_str("ae"),
            'œ' => out.push_str("oe"),
            'þ' => out.push_str("th"),
            'ð' | 'đ' => out.push('d'),
            'ħ' => out.push('h'),
            'ı' => out.push('i'),
            'ł' => out.push('l'),
            'ø' => out.push('o'),
            'ς' => out.push('σ'),
            _ if is_apostrophe(c) => out.push('\''),
            _ => out.push(c),
        }
    }
}
