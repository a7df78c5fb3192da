//! Standard output and error. Unlike `println!`, nothing here panics on a closed pipe, and all of
//! it flushes.

use std::io::{self, IsTerminal, Write};

use agentsd_runtime::text::printable;

use super::failure::{Failure, Outcome};
use super::json;
use super::style::{GOOD, PLAIN, WARNING, paint};

/// Writes `text` and a line end. Styles are dropped unless a terminal wants them.
pub fn print(text: &str) -> Outcome {
    write(anstream::stdout().lock(), format!("{text}\n").as_bytes())
}

/// Says what has been done, as in "restored 3 files".
pub fn done(verb: &str, what: &str) -> Outcome {
    print(&format!("{} {}", paint(GOOD, verb), paint(PLAIN, what)))
}

/// Writes one line of JSON.
pub fn print_json(value: &serde_json::Value) -> Outcome {
    print_bytes(format!("{}\n", json::line(value)).as_bytes())
}

/// Writes exactly these bytes.
pub fn print_bytes(bytes: &[u8]) -> Outcome {
    write(io::stdout().lock(), bytes)
}

/// Writes a line to standard error, where a failure could not be told anyway.
pub fn note(text: &str) {
    let _ = write(anstream::stderr().lock(), format!("{text}\n").as_bytes());
}

pub fn warn(text: &str) {
    note(&format!("{} {}", paint(WARNING, "warning:"), paint(PLAIN, text)));
}

/// A note that names this program, for where it is mixed with the output of others.
pub fn remark(text: &str) {
    note(&format!("agentsd: {}", inert(text)));
}

/// Whether `stream` is a terminal on which the cursor can move.
pub fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

/// `text` with its lines and tabs, and nothing else that a terminal would act on.
pub fn inert(text: &str) -> String {
    let pieces = text.split_inclusive(['\n', '\t']).flat_map(|piece| {
        let content = piece.trim_end_matches(['\n', '\t']);
        [printable(content), piece[content.len()..].into()]
    });
    pieces.collect()
}

fn write(mut stream: impl Write, bytes: &[u8]) -> Outcome {
    let written = stream.write_all(bytes).and_then(|()| stream.flush());
    written.map_err(|cause| Failure::unwritable("the output", &cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_text_keeps_only_its_layout() {
        assert_eq!(inert("a\tb\n\n\x1b[2J\rc"), "a\tb\n\n\\u{1b}[2J\\rc");
    }
}
