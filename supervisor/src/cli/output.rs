//! Standard output and error. Unlike `println!`, nothing here panics on a closed pipe, and all of
//! it flushes.

use std::io::{self, IsTerminal, Write};

use agentsd_runtime::text::printable;

use super::failure::{Exit, Failure, Outcome};
use super::json;

/// Writes `text` and a line end. Styles are dropped unless a terminal wants them.
pub fn print(text: &str) -> Outcome {
    write(anstream::stdout().lock(), format!("{text}\n").as_bytes())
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
    stream.write_all(bytes).and_then(|()| stream.flush()).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Failure::silent(Exit::ReaderLeft),
        _ => Failure::io("cannot write the output", &cause),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_text_keeps_only_its_layout() {
        assert_eq!(inert("a\tb\n\n\x1b[2J\rc"), "a\tb\n\n\\u{1b}[2J\\rc");
    }
}
