//! Replaces text that occurs once in a file.
//!
//! The file is never decoded and written back: only the bytes of the match are exchanged.

mod charset;
mod edit;
mod miss;

use agentsd_runtime::syscalls::fs::{self, Patched};
use agentsd_runtime::{Error, Result};
use encoding_rs::UTF_8;

use self::edit::{Edit, Miss};
use crate::access::Place;
use crate::content::Content;
use crate::lines::{self, Encoding};
use crate::{read, write};

const PASS_ENCODING: &str = "pass its `encoding`, such as gbk or latin1";

pub struct Patch {
    old: String,
    new: String,
    encoding: Option<Encoding>,
    largest: Option<u64>,
}

impl Patch {
    pub fn of(args: fs::Patch, largest: Option<u64>) -> Result<Self> {
        if args.old.is_empty() {
            let message = "fs.patch: `old` is empty; `fs.write` makes a file, or appends to one";
            return Err(Error::invalid(message));
        }
        let encoding = lines::encoding(args.encoding.as_deref())?;
        Ok(Self { old: args.old, new: args.new, encoding, largest })
    }

    pub fn apply(&self, place: &Place) -> Result<Patched> {
        let (_, file, metadata) = read::open(place).map_err(|it| place.failed("patch", it))?;
        let mut bytes = read::entire(place, "patch", &file, &metadata)?;
        let marked = encoding_rs::Encoding::for_bom(&bytes);
        let (encoding, mark) = marked.map_or((self.encoding, 0), |(it, mark)| (Some(it), mark));
        // A caller who has read the file's bytes may quote the mark too.
        let mark = if self.old.starts_with('\u{feff}') { 0 } else { mark };
        let body = &bytes[mark..];
        let edit = match encoding {
            None if body[..body.len().min(lines::CHUNK)].contains(&0) => {
                Err(Error::invalid(format!(
                    "{} is binary: it has a NUL byte. If it is UTF-16 with no byte-order mark, \
                     pass its `encoding`: utf-16le or utf-16be",
                    place.quoted()
                )))
            }
            None if str::from_utf8(body).is_err() => self.edit_unknown(place, body),
            Some(encoding) if encoding != UTF_8 => {
                let (text, _) = encoding.decode_without_bom_handling(body);
                let edit = self.edit(place, text.as_bytes())?;
                charset::translate(edit, encoding, &text, body).map_err(|cause| {
                    Error::invalid(format!("cannot patch {}: {cause}", place.quoted()))
                })
            }
            _ => self.edit(place, body),
        };
        let Edit { range, mut replacement, line } = edit?;
        // One mark is enough.
        if range.start == 0 && replacement.starts_with(&bytes[..mark]) {
            replacement.drain(..mark);
        }

        if body[range.clone()] != replacement {
            // A file that is past the limit already may still be mended, as long as it does not grow.
            let largest = self.largest.filter(|_| replacement.len() > range.len());
            bytes.splice(mark + range.start..mark + range.end, replacement);
            let options = write::Options { append: false, parents: false, largest };
            write::write(place, &Content::Whole(bytes), options)?;
        }
        Ok(Patched { line })
    }

    fn edit(&self, place: &Place, text: &[u8]) -> Result<Edit> {
        let path = place.quoted();
        edit::find(text, &self.old, &self.new).map_err(|miss| match miss {
            Miss::Absent => {
                let nearest = miss::explain(text, &self.old, &self.new);
                Error::not_found(format!("`old` is not in {path}; {nearest}"))
            }
            Miss::Repeated { lines, has_more } => {
                let lines: Vec<_> = lines.iter().map(u64::to_string).collect();
                let (lines, more) = (lines.join(", "), if has_more { " and more" } else { "" });
                Error::conflict(format!(
                    "`old` is in {path} more than once, at lines {lines}{more}; add some of the \
                     text around it to `old` and `new`"
                ))
            }
        })
    }

    /// ASCII is the same in nearly all encodings, so it can be patched without knowing which this is.
    fn edit_unknown(&self, place: &Place, bytes: &[u8]) -> Result<Edit> {
        let edit = self.edit(place, bytes).map_err(|mut error| {
            error.message +=
                &format!("; the file is not UTF-8, so you may have to {PASS_ENCODING}");
            error
        })?;
        // GBK, Big5 and Shift JIS end many a pair of bytes with one that looks like ASCII.
        let before = bytes[..edit.range.start].iter().rev().take_while(|byte| !byte.is_ascii());
        let risk = if self.old.is_ascii() && !self.new.is_ascii() {
            "`new` is not ASCII"
        } else if before.count() % 2 == 1 && (b'@'..=b'~').contains(&bytes[edit.range.start]) {
            "`old` may begin in the middle of a character"
        } else {
            return Ok(edit);
        };
        Err(Error::invalid(format!("{} is not UTF-8, and {risk}; {PASS_ENCODING}", place.quoted())))
    }
}
