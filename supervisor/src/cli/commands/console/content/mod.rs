//! What an agent displays, as rows.

mod diff;
mod json;
mod markdown;
mod picture;
mod table;

use agentsd_runtime::syscalls::display::{Kind, Posting};
pub use picture::caption;
use ratatui::text::Span;

use super::rows::{Row, paragraphs, prefixed};
use super::theme::{ACCENT, Colours, PLAIN, STRONG};

/// The room that there is.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Canvas {
    pub width: usize,
    /// The most rows for a picture.
    pub height: usize,
    pub colours: Colours,
}

pub fn rows(posting: &Posting, canvas: Canvas) -> Vec<Row> {
    let (text, width) = (&posting.text, canvas.width);
    let rows = match (posting.kind, &posting.picture) {
        (_, Some(picture)) => picture::rows(picture, canvas),
        (Kind::Markdown, _) => markdown::rows(text, width),
        (Kind::Diff, _) => diff::rows(text, width),
        (Kind::Json, _) => json::rows(text, width),
        (Kind::Notification, _) => notification(posting.title.as_deref(), text, width),
        _ => paragraphs(text, PLAIN, width),
    };
    if rows.is_empty() { vec![Row::default()] } else { rows }
}

fn notification(title: Option<&str>, message: &str, width: usize) -> Vec<Row> {
    let width = width.saturating_sub(2);
    let title = paragraphs(title.unwrap_or_default(), STRONG, width);
    let rows = title.into_iter().chain(paragraphs(message, PLAIN, width));
    let marks = std::iter::once("◆ ").chain(std::iter::repeat("  "));
    rows.zip(marks).map(|(row, mark)| prefixed([Span::styled(mark, ACCENT)], row)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(kind: Kind, text: &str, width: usize) -> String {
        let posting = Posting { kind, text: text.into(), ..Posting::default() };
        let rows = rows(&posting, Canvas { width, ..Canvas::default() });
        rows.iter().map(|row| format!("{}\n", row.to_string().trim_end())).collect()
    }

    #[test]
    fn lays_out_markdown() {
        let source = "# Plan\r\nSee [it](http://a.b), *now*&#27;.\n\n9. one two three four five six \
                      seven\n   - [x] in\n1. two\n\n> said\n\n```sh\na  b\n\n```\n\n|n|name|\n|-:|-|\n\
                      |10|界|\n";
        let expected = "\
Plan

See it (http://a.b), now\\u{1b}.

9. one two three four five six
   seven
   • [x] in
10. two

▎ said

  a  b


 n  name
──  ────
10  界
";
        assert_eq!(drawn(Kind::Markdown, source, 32), expected);
    }

    #[test]
    fn indents_json_and_changes_no_value() {
        let source = r#"{"a":[ ],"a":{"b\",":[1.10,123456789012345678901234567890]}}"#;
        let expected = r#"{
  "a": [],
  "a": {
    "b\",": [
      1.10,
      123456789012345678901234567890
    ]
  }
}
"#;
        assert_eq!(drawn(Kind::Json, source, 40), expected);
    }

    #[test]
    fn deep_nesting_costs_no_more_than_its_size() {
        for (kind, unit) in [(Kind::Markdown, "> "), (Kind::Markdown, "- "), (Kind::Json, "[1,")] {
            let source = unit.repeat(2000) + "end";
            let drawn = drawn(kind, &source, 40);
            assert!(drawn.contains("end") && drawn.len() < 40 * source.len(), "{unit}");
        }
    }
}
