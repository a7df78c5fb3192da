//! `view`: some lines of a file, for a model to read.

use std::collections::VecDeque;

use agentsd_runtime::syscalls::fs::{Excerpt, View};
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result, text};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

use crate::lines::{self, Line, TextFile};

const DEFAULT_COUNT: u64 = 200;

/// More than a model takes in at once, and so little that an agent may have many calls open.
const LARGEST_TEXT: usize = 256 * KIB;

const LONGEST_KEYWORD: usize = 1024;

/// Which lines a call wants.
pub struct Window {
    start: u64,
    count: u64,
    keyword: Option<String>,
    has_numbers: bool,
}

/// The lines that will be shown, as far as is known.
#[derive(Default)]
struct Page {
    lines: VecDeque<String>,
    bytes: usize,
    /// The number of the last.
    end: u64,
}

impl Window {
    pub fn of(args: &View) -> Result<Self> {
        let (start, count) = (args.start.unwrap_or(1), args.count.unwrap_or(DEFAULT_COUNT));
        let keyword = args.keyword.as_deref().filter(|keyword| !keyword.is_empty());
        let fault = match keyword {
            _ if start == 0 => "`start` is 0; lines are counted from 1".to_owned(),
            _ if count == 0 => "`count` is 0; pass 1 or more".to_owned(),
            Some(it) if it.len() > LONGEST_KEYWORD || it.contains(['\n', '\r']) => {
                format!("`keyword` must be on one line, and at most {LONGEST_KEYWORD} bytes")
            }
            _ => {
                let (keyword, has_numbers) =
                    (keyword.map(Into::into), args.line_numbers != Some(false));
                return Ok(Self { start, count, keyword, has_numbers });
            }
        };
        Err(Error::invalid(format!("fs.view: {fault}")))
    }

    pub fn show(&self, file: &mut TextFile) -> Result<Excerpt> {
        let matcher = self.keyword.as_deref().map(matcher_of).transpose()?;
        let mut sought = matcher.as_ref();
        let mut page = Page { end: self.start - 1, ..Page::default() };
        let total = file.each_line(self.start, matcher.as_ref(), |number, line| {
            if sought.is_none() && page.lines.len() as u64 == self.count {
                return Ok(false);
            }
            let (shown, is_match) = match line {
                Line::Whole(line) => {
                    let line = lines::without_end(line);
                    let found = sought.and_then(|it| it.find(line).ok()?).map(|it| it.start());
                    (lines::shown(line, || found), found.is_some())
                }
                Line::Long(shown, is_match) => (shown, is_match),
            };
            let shown =
                if self.has_numbers { format!("{number}\t{shown}\n") } else { shown + "\n" };
            if page.bytes + shown.len() > LARGEST_TEXT {
                return Ok(false);
            }
            page.push(number, shown);
            sought = sought.filter(|_| !is_match);
            if sought.is_some() {
                page.keep_last(self.count / 3, LARGEST_TEXT / 3);
            }
            Ok(true)
        })?;

        if let Some(keyword) = self.keyword.as_deref().filter(|_| sought.is_some()) {
            let (keyword, start) = (text::quote(keyword), self.start);
            let end = file.describe_end(total.unwrap_or(0));
            return Err(Error::not_found(format!(
                "{keyword} is on no line from {start} on; {end}"
            )));
        }
        let start = page.end - page.lines.len() as u64 + 1;
        let text: String = page.lines.into_iter().collect();
        let notice = match total {
            Some(total) if text.is_empty() || file.blocks.met_nul() => {
                Some(file.describe_end(total))
            }
            _ => text.contains(char::REPLACEMENT_CHARACTER).then(|| {
                let encoding = file.blocks.encoding().name();
                format!(
                    "\u{fffd} may stand for bytes that are not {encoding}; if so, pass `encoding`"
                )
            }),
        };
        Ok(Excerpt { text, start, end: page.end, more: total.is_none(), notice })
    }
}

impl Page {
    fn push(&mut self, number: u64, line: String) {
        (self.bytes, self.end) = (self.bytes + line.len(), number);
        self.lines.push_back(line);
    }

    fn keep_last(&mut self, count: u64, bytes: usize) {
        while self.lines.len() as u64 > count || self.bytes > bytes {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
        }
    }
}

fn matcher_of(keyword: &str) -> Result<RegexMatcher> {
    let built =
        RegexMatcherBuilder::new().fixed_strings(true).case_insensitive(true).build(keyword);
    built.map_err(|cause| Error::invalid(format!("fs.view: bad `keyword`: {cause}")))
}
