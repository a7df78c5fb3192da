//! What a model reads.

pub mod bytes;
mod picture;
pub mod shape;
pub mod transcript;

use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Code, Error};
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock};

use super::tools::Tool;

/// The text of one result. Even as base64, it stays within the 25,000 tokens at which hosts cut.
pub const PAGE: usize = 32 * KIB;

#[derive(Default)]
pub struct Answer {
    pub text: String,
    /// Pictures and sounds.
    pub media: Vec<ContentBlock>,
    /// Text that is given only on request.
    withheld: String,
    /// This server's own lines. They come last, and are never cut.
    notes: Vec<String>,
    is_error: bool,
    /// Whether the call is still open.
    pub goes_on: bool,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    #[must_use]
    pub fn going_on(self) -> Self {
        Self { goes_on: true, ..self }
    }

    /// Adds `text` on a line of its own.
    pub fn line(&mut self, text: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text.push_str(text);
    }

    /// Adds a line unless the page is full.
    pub fn try_line(&mut self, text: &str) -> bool {
        let fits = self.text.len() + text.len() < PAGE || self.text.is_empty();
        if fits {
            self.line(text);
        }
        fits
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(format!("[{}]", note.into()));
    }

    #[must_use]
    pub fn noting(mut self, note: impl Into<String>) -> Self {
        self.note(note);
        self
    }

    /// Ends in `error`, and in what to do about it.
    #[must_use]
    pub fn failing(mut self, error: &Error, tool: Option<&Tool>) -> Self {
        self.is_error = true;
        self.notes.push(agentsd_runtime::text::clip(&error.to_string(), PAGE).into());
        let signature = tool.map(|tool| (&tool.name, tool.signature()));
        let advice = match (&error.code, signature) {
            (Code::Invalid, Some((name, signature))) if !signature.is_empty() => {
                return self.noting(format!("{name} takes {signature}"));
            }
            (Code::Denied, _) => "Do not try to get around this. If you need it, ask the person",
            (Code::Unavailable, _) => {
                "Nothing was done. Try again shortly; if it lasts, tell the person"
            }
            (Code::TooLarge, _) => "Send or ask for less at a time",
            (Code::Busy, _) => "Wait a little, and try again",
            (Code::Interrupted | Code::Timeout, _) if tool.is_some_and(|it| it.spec.read_only) => {
                "Try again"
            }
            (Code::Interrupted | Code::Timeout, _) => {
                "It may have taken effect; check before you repeat it"
            }
            _ => return self,
        };
        self.noting(advice)
    }

    /// Takes away what does not fit on a page, from the end of a line if one is near.
    pub fn split_off_rest(&mut self) -> Option<String> {
        let mut rest = String::new();
        if self.text.len() > PAGE {
            let most = self.text.floor_char_boundary(PAGE);
            let line_end = self.text[..most].rfind('\n').filter(|&end| end > PAGE / 2);
            rest = self.text.split_off(line_end.map_or(most, |end| end + 1));
        }
        if !rest.is_empty() && !self.withheld.is_empty() {
            rest.push('\n');
        }
        rest += &std::mem::take(&mut self.withheld);
        (!rest.is_empty()).then_some(rest)
    }
}

impl From<Answer> for CallToolResponse {
    fn from(mut answer: Answer) -> Self {
        std::mem::take(&mut answer.notes).iter().for_each(|note| answer.line(note));
        let Answer { text, media: mut content, is_error, .. } = answer;
        // Providers refuse a block of no text.
        match (text.is_empty(), content.is_empty()) {
            (true, true) => content.push(ContentBlock::text("[Empty]")),
            (true, false) => {}
            (false, _) => content.push(ContentBlock::text(text)),
        }
        if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into()
    }
}
