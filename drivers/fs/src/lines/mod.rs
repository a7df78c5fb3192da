//! A text file as lines, in memory that neither its size nor the length of a line decides.

mod blocks;
mod cut;
mod source;

use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result, text};
pub use blocks::{Block, Blocks, LONGEST_HELD};
pub use cut::shown;
use grep_regex::RegexMatcher;
use rustix::io::Errno;
pub use source::CHUNK;

use crate::access::Place;
use crate::background::Wanted;
use crate::read;

pub type Encoding = &'static encoding_rs::Encoding;

/// Going through this much holds up nobody.
const SMALL_FILE: u64 = MIB as u64;

/// The encoding that a call names, if it names one.
pub fn encoding(label: Option<&str>) -> Result<Option<Encoding>> {
    let Some(label) = label.filter(|label| !label.is_empty()) else { return Ok(None) };
    // Python and iconv spell many of them with other dashes than the web does.
    let dashed = label.replace('_', "-").replace("-16-", "-16");
    let spellings = [label.to_owned(), dashed, label.replace(['_', '-'], "")];
    let known = |label: String| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
    spellings.into_iter().find_map(known).map(Some).ok_or_else(|| {
        Error::invalid(format!(
            "there is no `encoding` {}; some are utf-8, utf-16le, latin1, gbk, gb18030, big5, \
             shift_jis, euc-kr and windows-1251",
            text::quote(label)
        ))
    })
}

/// The lines of `text`, each with its end.
pub fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
        rest.split_off(..length).filter(|line| !line.is_empty())
    })
}

pub fn without_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line)
}

pub fn count_ends(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// One line of a [`TextFile`].
pub enum Line<'a> {
    /// With its end, if it has one.
    Whole(&'a [u8]),
    /// Too long to hold. This is the part worth showing, and whether the line matched.
    Long(String, bool),
}

/// A file that a call has named.
pub struct TextFile {
    pub place: Place,
    pub blocks: Blocks,
    size: u64,
    wanted: Wanted,
}

impl TextFile {
    pub fn open(place: Place, encoding: Option<Encoding>, wanted: Wanted) -> Result<Self> {
        let (_, file, metadata) =
            read::open(&place).map_err(|cause| place.failed("read", cause))?;
        let blocks = Blocks::new(file, &metadata, encoding, 0);
        Ok(Self { place, blocks, size: metadata.len(), wanted })
    }

    pub fn is_small(&self) -> bool {
        self.size <= SMALL_FILE
    }

    pub fn use_up<T>(mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        let result = job(&mut self);
        self.blocks.close();
        result
    }

    /// Visits the lines from number `start` on, for as long as `visit` says true. If they run out
    /// first, it returns how many there are. `matcher` is for those that are too long to hold.
    pub fn each_line(
        &mut self,
        start: u64,
        matcher: Option<&RegexMatcher>,
        mut visit: impl FnMut(u64, Line<'_>) -> Result<bool>,
    ) -> Result<Option<u64>> {
        let mut last = 0;
        while let Some((first, block)) =
            self.blocks.next(matcher).map_err(|cause| self.place.failed("read", cause))?
        {
            self.wanted.check()?;
            match block {
                Block::Lines(text) => {
                    let count =
                        count_ends(text) + u64::from(text.last().is_some_and(|&it| it != b'\n'));
                    last = first + count - 1;
                    let lines = (first..).zip(split(if last < start { &[] } else { text }));
                    for (number, line) in lines.filter(|(number, _)| *number >= start) {
                        if !visit(number, Line::Whole(line))? {
                            return Ok(None);
                        }
                    }
                }
                Block::Long { text, is_match } => {
                    last = first;
                    if first >= start && !visit(first, Line::Long(text, is_match))? {
                        return Ok(None);
                    }
                }
            }
        }
        if last == 0 && self.blocks.met_nul() {
            let message = format!(
                "{} is binary: it has a NUL byte. Use `fs.read`; or, for UTF-16 with no byte-order \
                 mark, `fs.view` with `encoding`",
                self.place.quoted()
            );
            return Err(Error::invalid(message).with_errno(Errno::INVAL));
        }
        Ok(Some(last))
    }

    /// Says where the text ends, once it has run out after `count` lines.
    pub fn describe_end(&self, count: u64) -> String {
        let (path, lines) = (self.place.quoted(), if count == 1 { "line" } else { "lines" });
        let rest = if self.blocks.met_nul() { " of text, and then binary data" } else { "" };
        format!("{path} has {count} {lines}{rest}")
    }
}
