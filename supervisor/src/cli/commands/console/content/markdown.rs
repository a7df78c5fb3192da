//! Markdown, with tables, task lists and strikethrough. HTML stays text, and a link shows its target.

use std::mem::take;

use agentsd_runtime::text::clip;
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use super::table::Table;
use crate::cli::commands::console::rows::{Break, Row, prefixed, wrap};
use crate::cli::commands::console::theme::{ACCENT, FAINT, LITERAL, PLAIN, STRONG};

/// Blocks that nest more deeply are indented no further.
const DEEPEST: usize = 6;
const TARGET_BYTES: usize = 500;

#[derive(Default)]
struct Writer {
    width: usize,
    rows: Vec<Row>,
    /// The line that is being gathered.
    line: Vec<Span<'static>>,
    /// One for each open tag.
    styles: Vec<Style>,
    /// One for each open quote, list item or block of code.
    margins: Vec<Margin>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    targets: Vec<Option<String>>,
    table: Option<Table>,
    is_verbatim: bool,
    owes_blank_row: bool,
}

struct Margin {
    next: String,
    later: String,
}

pub fn rows(text: &str, width: usize) -> Vec<Row> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let mut writer = Writer { width, ..Writer::default() };
    Parser::new_ext(text, options).for_each(|event| writer.take(event));
    writer.rows
}

impl Writer {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => {
                let style = self.style().patch(style_of(&tag));
                self.open(tag);
                self.styles.push(style);
            }
            Event::End(tag) => {
                self.styles.pop();
                self.close(tag);
            }
            Event::Text(text) | Event::Html(text) if self.is_verbatim => {
                for piece in text.split_inclusive('\n') {
                    self.add(piece.trim_end_matches(['\r', '\n']), PLAIN);
                    if piece.ends_with('\n') {
                        self.end_line();
                    }
                }
            }
            Event::Text(text) | Event::Html(text) => self.add(&text, PLAIN),
            Event::InlineHtml(text) => self.add(&text.replace(['\r', '\n'], " "), PLAIN),
            Event::Code(text) => self.add(&text, LITERAL),
            Event::SoftBreak => self.add(" ", PLAIN),
            Event::HardBreak => self.end_line(),
            Event::TaskListMarker(done) => self.add(if done { "[x] " } else { "[ ] " }, FAINT),
            Event::Rule => {
                self.begin_block();
                self.add(&"─".repeat(self.room().min(40)), FAINT);
                self.end_block();
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Paragraph | Tag::Heading { .. } => self.begin_block(),
            Tag::BlockQuote(_) => self.indent("▎ ", "▎ "),
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                self.indent("  ", "  ");
                self.is_verbatim = true;
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|number| std::mem::replace(number, *number + 1));
                let mark = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                self.indent(&mark, &" ".repeat(mark.chars().count()));
            }
            Tag::Table(alignments) => {
                self.begin_block();
                self.table = Some(Table { alignments, lines: Vec::new() });
            }
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|table| table.lines.push(Vec::new()));
            }
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                let is_shown = matches!(link_type, LinkType::Autolink | LinkType::Email);
                self.targets.push((!is_shown).then(|| clip(&dest_url, TARGET_BYTES).into()));
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                self.end_block();
                self.margins.pop();
                self.is_verbatim = false;
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.owes_blank_row |= self.lists.is_empty();
            }
            TagEnd::Item => {
                self.flush();
                self.margins.pop();
            }
            TagEnd::TableCell => {
                let line = self.table.as_mut().and_then(|table| table.lines.last_mut());
                line.into_iter().for_each(|line| line.push(take(&mut self.line)));
            }
            TagEnd::Table => {
                let rows = self.table.take().map(|table| table.rows(self.room()));
                self.emit(rows.unwrap_or_default());
                self.end_block();
            }
            TagEnd::Link | TagEnd::Image => {
                if let Some(target) = self.targets.pop().flatten() {
                    self.add(&format!(" ({target})"), FAINT);
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn add(&mut self, text: &str, style: Style) {
        self.line.push(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    fn indent(&mut self, next: &str, later: &str) {
        self.begin_block();
        self.margins.push(Margin { next: next.to_owned(), later: later.to_owned() });
    }

    fn begin_block(&mut self) {
        self.flush();
        if take(&mut self.owes_blank_row) {
            self.emit(vec![Row::default()]);
        }
    }

    fn end_block(&mut self) {
        self.flush();
        self.owes_blank_row = true;
    }

    fn flush(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let how = if self.is_verbatim { Break::Anywhere } else { Break::BetweenWords };
        let rows = wrap(&take(&mut self.line), self.room(), how);
        self.emit(rows);
    }

    fn room(&self) -> usize {
        let margins = self.margins.iter().take(DEEPEST).map(|margin| margin.later.chars().count());
        self.width.saturating_sub(margins.sum())
    }

    fn emit(&mut self, rows: Vec<Row>) {
        for row in rows {
            let margins = self.margins.iter_mut().take(DEEPEST);
            let marks = margins.map(|m| std::mem::replace(&mut m.next, m.later.clone()));
            self.rows.push(prefixed([Span::styled(marks.collect::<String>(), FAINT)], row));
        }
    }
}

fn style_of(tag: &Tag<'_>) -> Style {
    match tag {
        Tag::Heading { level: HeadingLevel::H1, .. } => STRONG.underlined(),
        Tag::Heading { .. } | Tag::Strong | Tag::TableHead => STRONG,
        Tag::Emphasis => PLAIN.italic(),
        Tag::Strikethrough => PLAIN.crossed_out(),
        Tag::Link { .. } | Tag::Image { .. } => ACCENT.underlined(),
        Tag::CodeBlock(_) => LITERAL,
        _ => PLAIN,
    }
}
