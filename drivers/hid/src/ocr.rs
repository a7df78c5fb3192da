//! Reads a page with the `tesseract` program, which gets and gives everything through pipes.

use std::io::{self, ErrorKind};
use std::process::Stdio;
use std::time::Duration;

use agentsd_runtime::syscalls::hid::{Recognized, Word};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result, text};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::picture::Page;

const RUNNING: usize = 2;
/// Each holds a picture.
const OPEN: usize = 8;
const LONGEST_RUN: Duration = Duration::from_secs(120);
const MOST_OUTPUT: usize = 4 * MIB;
const LONGEST_LANGUAGE: usize = 100;
const LONGEST_COMPLAINT: usize = 500;

/// How Tesseract looks for text: as columns and paragraphs, and failing that as scattered words.
const LAYOUTS: [&str; 2] = ["3", "11"];

pub struct Tesseract {
    open: Semaphore,
    running: Semaphore,
}

/// A place in the queue.
pub struct Ticket<'a> {
    running: &'a Semaphore,
    _place: SemaphorePermit<'a>,
}

/// One name or several, as in `eng+deu`.
pub struct Language(String);

struct Output {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Default for Tesseract {
    fn default() -> Self {
        Self { open: Semaphore::new(OPEN), running: Semaphore::new(RUNNING) }
    }
}

impl Tesseract {
    pub fn ticket(&self) -> Result<Ticket<'_>> {
        let full = |_| Error::busy(format!("{OPEN} calls to hid.ocr are open; wait for one"));
        Ok(Ticket { running: &self.running, _place: self.open.try_acquire().map_err(full)? })
    }
}

impl Language {
    pub fn new(name: Option<String>) -> Result<Self> {
        let name = name.as_deref().map(str::trim).filter(|it| !it.is_empty()).unwrap_or("eng");
        let is_name = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphabetic())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-/".contains(c))
        };
        if name.len() > LONGEST_LANGUAGE || !name.split('+').all(is_name) {
            let name = text::quote(name);
            return Err(Error::invalid(format!("{name} is no language, as `deu` or `eng+fra` is")));
        }
        Ok(Self(name.to_owned()))
    }
}

impl Ticket<'_> {
    pub async fn read(self, page: &Page, Language(language): &Language) -> Result<Recognized> {
        let _turn = self.running.acquire().await;
        for layout in LAYOUTS {
            let table = "tessedit_create_tsv=1";
            let arguments = ["stdin", "stdout", "-l", language, "--psm", layout, "-c", table];
            let Output { succeeded, stdout, stderr } = run(&arguments, &page.file).await?;
            // Of several languages, it would go on with those that it has.
            if let Some((_, rest)) = stderr.split_once("Failed loading language '") {
                return Err(lacks(rest.split('\'').next().unwrap_or(language)).await);
            }
            if !succeeded {
                let complaint = text::clip(stderr.trim(), LONGEST_COMPLAINT);
                let complaint = text::printable(&complaint);
                return Err(Error::unavailable(format!("Tesseract failed: {complaint}")));
            }
            let Recognized { text, words } = parse(&stdout);
            if !words.is_empty() {
                let words = words.into_iter().map(|word| page.to_screen(word)).collect();
                return Ok(Recognized { text, words });
            }
        }
        Ok(Recognized::default())
    }
}

async fn lacks(language: &str) -> Error {
    let list = run(&["--list-langs"], &[]).await.map(|output| output.stdout).unwrap_or_default();
    let installed: Vec<_> = list.lines().skip(1).filter(|name| *name != "osd").collect();
    let package = format!("tesseract-ocr-{}", language.replace(['_', '/'], "-").to_lowercase());
    // No package has a name such as `en` or `de-AT`.
    let cure = match language.split(['-', '_']).next().map(str::len) {
        Some(..3) => "write it in three letters, as `eng` or `deu`".to_owned(),
        _ => format!("install it (on Debian, `{package}`)"),
    };
    Error::invalid(format!(
        "Tesseract has no language {}; {cure}, or use one of: {}",
        text::quote(language),
        installed.join(", ")
    ))
}

async fn run(arguments: &[&str], input: &[u8]) -> Result<Output> {
    let mut command = Command::new("tesseract");
    // Its threads wait by spinning, which makes it slower on a machine that has other work.
    command.args(arguments).env("OMP_THREAD_LIMIT", "1").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|cause| match cause.kind() {
        // A confined driver may start no process at all where there is no Tesseract.
        ErrorKind::NotFound | ErrorKind::PermissionDenied => Error::unavailable(
            "hid.ocr needs `tesseract` on the daemon's PATH; install it (on Debian, `tesseract-ocr`)",
        ),
        _ => Error::from_io("cannot run tesseract", cause),
    })?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // If it stops reading, it says why.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let ran = async { tokio::try_join!(feed, collect(stdout), collect(stderr), child.wait()) };
    let slow = |_| Error::timeout(format!("Tesseract took over {LONGEST_RUN:?}; read a region"));
    let ran = tokio::time::timeout(LONGEST_RUN, ran).await.map_err(slow)?;
    let ((), stdout, stderr, status) =
        ran.map_err(|cause| Error::from_io("cannot read from tesseract", cause))?;
    Ok(Output { succeeded: status.success(), stdout, stderr })
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.ok_or(ErrorKind::BrokenPipe)?.take(MOST_OUTPUT as u64).read_to_end(&mut bytes).await?;
    if bytes.len() == MOST_OUTPUT {
        return Err(io::Error::other(format!("it wrote over {} MiB", MOST_OUTPUT / MIB)));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Tesseract's table has a row for each block, paragraph, line and word. Only a word's has text.
fn parse(table: &str) -> Recognized {
    let (mut found, mut last_line) = (Recognized::default(), None);
    for (line, word) in table.lines().filter_map(parse_row) {
        let is_glued = found.text.ends_with(is_unspaced) && word.text.starts_with(is_unspaced);
        match last_line.replace(line) {
            Some(last) if last != line => found.text.push('\n'),
            Some(_) if !is_glued => found.text.push(' '),
            _ => {}
        }
        found.text.push_str(&word.text);
        found.words.push(word);
    }
    found
}

fn parse_row(row: &str) -> Option<([&str; 3], Word)> {
    let cells: Vec<_> = row.split('\t').map(str::trim).collect();
    let [_, _, block, paragraph, line, _, x, y, width, height, _, text] = cells[..] else {
        return None;
    };
    let [x, y, width, height] = [x, y, width, height].map(|number| number.parse().ok());
    let word = Word { text: text.to_owned(), x: x?, y: y?, width: width?, height: height? };
    (!text.is_empty()).then_some(([block, paragraph, line], word))
}

/// Chinese and Japanese put no spaces between words.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3000}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}')
}

#[cfg(test)]
mod tests {
    #[test]
    fn joins_words_as_their_script_does() {
        let word = |line, text| format!("5\t1\t1\t1\t{line}\t1\t10\t20\t30\t40\t96.5\t{text}\n");
        let rows = [(1, ""), (1, "one"), (1, "two"), (2, "你好"), (2, "世界"), (2, "!"), (3, " ")];
        let found = super::parse(&rows.map(|(line, text)| word(line, text)).concat());
        assert_eq!((found.text.as_str(), found.words.len()), ("one two\n你好世界 !", 5));
    }
}
