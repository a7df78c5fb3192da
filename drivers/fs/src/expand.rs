//! `expand`: the references in a text, and the lines that each stands for.

use std::ops::Range;
use std::path::PathBuf;

use agentsd_runtime::wire::limits::RESULT_DATA;
use agentsd_runtime::{Error, Result, text};

use crate::lines::{self, LONGEST_HELD, Line, TextFile};

const OPENING: &str = "{{file:";
const CLOSING: &str = "}}";

const MOST_REFERENCES: usize = 1000;

pub struct Reference {
    /// Where it stands in the text.
    pub span: Range<usize>,
    pub path: PathBuf,
    first: u64,
    last: u64,
}

/// Whatever lacks the form of a reference is plain text.
pub fn references(text: &str) -> Result<Vec<Reference>> {
    let (mut found, mut end) = (Vec::new(), 0);
    for piece in text.split_inclusive(CLOSING) {
        end += piece.len();
        let Some(opening) = piece.rfind(OPENING) else { continue };
        let written = &piece[opening..];
        let Some((path, first, last)) = parse(written) else { continue };
        if first == 0 || last < first {
            return Err(Error::invalid(format!(
                "{} names no lines: they are counted from 1, and LAST is at least FIRST",
                text::quote(written)
            )));
        }
        if found.len() == MOST_REFERENCES {
            let message =
                format!("`text` has over {MOST_REFERENCES} references; expand it in parts");
            return Err(Error::too_large(message));
        }
        found.push(Reference { span: end - written.len()..end, path: path.into(), first, last });
    }
    Ok(found)
}

fn parse(written: &str) -> Option<(&str, u64, u64)> {
    let inner = written.strip_prefix(OPENING)?.strip_suffix(CLOSING)?;
    let (rest, last) = inner.rsplit_once(':')?;
    let (path, first) = rest.rsplit_once(':')?;
    let is_path = !path.is_empty() && !path.contains('\n');
    is_path.then_some((path, first.parse().ok()?, last.parse().ok()?))
}

impl Reference {
    /// The result is often written to a file, so nothing in it is cut or replaced.
    pub fn add_to(&self, mut text: String, file: &mut TextFile) -> Result<String> {
        let path = file.place.quoted();
        let not_text = || {
            Error::invalid(format!("{path} is not UTF-8; `fs.view` with `encoding` can show it"))
        };
        let total = file.each_line(self.first, None, |number, line| {
            let Line::Whole(line) = line else {
                return Err(Error::too_large(format!(
                    "line {number} of {path} has over {LONGEST_HELD} bytes; use `fs.read`"
                )));
            };
            let bare = lines::without_end(line);
            text += str::from_utf8(bare).map_err(|_| not_text())?;
            text.extend((bare.len() < line.len()).then_some('\n'));
            if text.len() > RESULT_DATA {
                return Err(Error::too_large(format!(
                    "the text passes {RESULT_DATA} bytes at line {number} of {path}; ask for less"
                )));
            }
            Ok(number < self.last)
        })?;
        match total {
            _ if file.blocks.was_lossy() => Err(not_text()),
            Some(total) => {
                let (last, end) = (self.last, file.describe_end(total));
                Err(Error::invalid(format!("there is no line {last} to expand: {end}")))
            }
            None => Ok(text),
        }
    }
}
