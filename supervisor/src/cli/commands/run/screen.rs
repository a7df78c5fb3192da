//! Shows the program's output: as it is to a pipe or a file, and as mere text to a terminal.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use agentsd_runtime::syscalls::proc::Stream;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::cli::output;
use crate::disk::blocking;

#[derive(Default)]
pub struct Screen {
    sides: [Side; 2],
    /// At most what a keeper holds.
    waiting: RefCell<Vec<(Stream, Vec<u8>)>>,
    /// Held while a thread writes.
    turn: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Side {
    is_mid_line: Cell<bool>,
    /// The start of a character whose rest is yet to come.
    held: RefCell<Vec<u8>>,
}

impl Screen {
    pub fn add(&self, stream: Stream, bytes: Vec<u8>) {
        let side = &self.sides[stream as usize];
        let bytes = if is_terminal(stream) { side.as_text(bytes) } else { bytes };
        let Some(&last) = bytes.last() else { return };
        side.is_mid_line.set(last != b'\n');
        self.waiting.borrow_mut().push((stream, bytes));
    }

    /// A reader that is slow holds up the program, but not its calls, its end or its archive.
    /// Dropping the future loses nothing.
    pub async fn flush(&self) {
        let turn = self.turn.clone().lock_owned().await;
        let waiting = self.waiting.take();
        let written = blocking(move || {
            waiting.iter().for_each(|(stream, bytes)| write(*stream, bytes));
            drop(turn);
        });
        let _ = written.await;
    }

    /// It comes after the output.
    pub fn warn(&self, text: &str) {
        let start = if self.sides[Stream::Stderr as usize].is_mid_line.get() { "\n" } else { "" };
        self.add(Stream::Stderr, format!("{start}agentsd: {}\n", output::inert(text)).into());
    }

    /// So that a note begins a line of its own.
    pub fn end_lines(&self) {
        self.end_line(Stream::Stderr);
        if is_terminal(Stream::Stdout) {
            self.end_line(Stream::Stdout);
        }
    }

    pub fn last_line(&self, value: &Value) {
        self.end_line(Stream::Stdout);
        let _ = output::print_json(value);
    }

    fn end_line(&self, stream: Stream) {
        if self.sides[stream as usize].is_mid_line.take() {
            write(stream, b"\n");
        }
    }
}

impl Side {
    fn as_text(&self, bytes: Vec<u8>) -> Vec<u8> {
        let mut bytes = [self.held.take(), bytes].concat();
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(last).is_err_and(|it| it.error_len().is_none());
        let whole = bytes.len() - if is_unfinished { last.len() } else { 0 };
        self.held.replace(bytes.split_off(whole));
        output::inert(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n")).into_bytes()
    }
}

fn is_terminal(stream: Stream) -> bool {
    match stream {
        Stream::Stdout => io::stdout().is_terminal(),
        Stream::Stderr => io::stderr().is_terminal(),
    }
}

/// The run goes on when its reader has left.
fn write(stream: Stream, bytes: &[u8]) {
    let _ = match stream {
        Stream::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Stream::Stderr => io::stderr().write_all(bytes),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_whole_characters_and_no_escape() {
        let side = Side::default();
        let shown = [&b"a\xc3"[..], b"\xa9\x1b[2J\xff\r\n"].map(|it| side.as_text(it.to_vec()));
        assert_eq!(String::from_utf8_lossy(&shown.concat()), "aé\\u{1b}[2J\u{fffd}\n");
    }
}
