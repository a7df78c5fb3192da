//! What a command has printed during one tool call: all of it, or both of its ends.

use std::collections::VecDeque;

use agentsd_runtime::syscalls::proc::Stream;
use agentsd_runtime::wire::limits::KIB;

use super::bytes::whole_characters;
use super::{Answer, PAGE};

/// Leaves room for the lines in between.
const ROOM: usize = PAGE - KIB;
/// The end gets the larger share, since that is where a build or a test says how it went.
const HEAD_SHARE: usize = 4;

pub struct Transcript([Printed; 2]);

/// The bytes from `start` to `end` of one output, less what lies between `head` and `tail`.
struct Printed {
    start: u64,
    end: u64,
    head: Vec<u8>,
    tail: VecDeque<u8>,
}

impl Transcript {
    pub fn from(offsets: [u64; 2]) -> Self {
        Self(offsets.map(|start| Printed {
            start,
            end: start,
            head: Vec::new(),
            tail: VecDeque::new(),
        }))
    }

    /// `gap` bytes before these were lost.
    pub fn add(&mut self, stream: Stream, gap: Option<u64>, bytes: &[u8]) {
        let printed = &mut self.0[stream as usize];
        if let Some(gap) = gap {
            printed.end += gap;
            printed.tail.clear();
        }
        if printed.start + printed.head.len() as u64 == printed.end {
            printed.head.extend(&bytes[..bytes.len().min(ROOM - printed.head.len())]);
        }
        printed.end += bytes.len() as u64;
        printed.tail.extend(&bytes[bytes.len().saturating_sub(ROOM)..]);
        printed.tail.drain(..printed.tail.len().saturating_sub(ROOM));
    }

    pub fn ends(&self) -> [u64; 2] {
        self.0.each_ref().map(|printed| printed.end)
    }

    /// With a `pid`, it says how to read what is left out.
    pub fn show(self, pid: Option<u64>) -> Answer {
        let [out, err] = self.0;
        let room_beside = |other: &Printed| ROOM - other.tail.len().min(ROOM / 2);
        let (for_out, for_err) = (room_beside(&err), room_beside(&out));
        let mut answer = Answer::text(out.show(for_out, pid.map(|pid| ("proc_stdout", pid))));
        let errors = err.show(for_err, pid.map(|pid| ("proc_stderr", pid)));
        if !errors.is_empty() {
            answer.line(&format!("[stderr]\n{errors}"));
        }
        answer
    }
}

impl Printed {
    fn show(mut self, room: usize, reader: Option<(&str, u64)>) -> String {
        let tail = &*self.tail.make_contiguous();
        if self.end - self.start == tail.len() as u64 && tail.len() <= room {
            return settled(tail);
        }
        let head = whole_characters(&self.head[..self.head.len().min(room / HEAD_SHARE)]);
        let head = head.iter().rposition(|&byte| byte == b'\n').map_or(head, |end| &head[..=end]);
        let tail = &tail[tail.len().saturating_sub(room - head.len())..];
        let line = tail.iter().take(KIB).position(|&byte| byte == b'\n').map(|end| end + 1);
        let character = || tail.iter().take(3).take_while(|&byte| byte & 0xc0 == 0x80).count();
        let tail = &tail[line.unwrap_or_else(character)..];

        let offset = self.start + head.len() as u64;
        let left_out = (self.end - tail.len() as u64).saturating_sub(offset);
        let cure = reader.map_or_else(
            || "to see them, send the output to a file".to_owned(),
            |(tool, pid)| format!("{tool} pid={pid} offset={offset} has them"),
        );
        let mut text = Answer::text(settled(head));
        text.line(&format!("[{left_out} bytes are left out here; {cure}]\n{}", settled(tail)));
        text.text
    }
}

/// Without the colours and the moves of the cursor. It is never longer than `bytes`, so what was
/// cut to fit still does.
pub fn readable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        // Line by line, or a sequence that is never closed would swallow all that follows.
        for line in chunk.valid().split_inclusive('\n') {
            let (line, end) = line.strip_suffix('\n').map_or((line, ""), |line| (line, "\n"));
            text.extend(anstream::adapter::strip_str(line).chain([end]));
        }
        text.extend(chunk.invalid().first().map(|_| '?'));
    }
    text
}

/// As [`readable`], and of a line that was drawn again and again, as a progress bar is, the last.
fn settled(bytes: &[u8]) -> String {
    let text = readable(bytes);
    let last_drawn = text.split_inclusive('\n').map(|line| {
        let start = line.trim_end().rfind('\r').map_or(0, |back| back + 1);
        &line[start..]
    });
    last_drawn.collect()
}
