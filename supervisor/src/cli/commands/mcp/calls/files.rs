//! Files, folders and searches, as lines.

use std::borrow::Cow;
use std::path::Path;

use agentsd_runtime::Result;
use agentsd_runtime::client::Reply;
use agentsd_runtime::syscalls::fs::{self, Contents, Excerpt, Kind, Listing};
use agentsd_runtime::text::printable;
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::RESULT_DATA;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;

use super::Surroundings;
use crate::cli::commands::mcp::job::Job;
use crate::cli::commands::mcp::show::bytes::{as_text, is_picture, whole_characters};
use crate::cli::commands::mcp::show::{Answer, PAGE};
use crate::cli::commands::mcp::tools::Tool;
use crate::cli::commands::mcp::turn::Turn;

const GIT: &str = ".git";

/// A page, unless reading the rest of a picture would need a second approval.
pub fn usual_read_length(tool: &Tool) -> usize {
    if tool.asks { RESULT_DATA } else { PAGE }
}

pub async fn read(
    job: &mut Job,
    turn: &mut Turn<'_>,
    around: &Surroundings<'_>,
) -> Result<Option<Answer>> {
    let Some(Contents { data, size }) = job.result(turn).await? else { return Ok(None) };
    let (mut data, offset) = (data.unwrap_or_default().0, job.args["offset"].as_u64().unwrap_or(0));
    let mut answer = Answer::default();
    if offset == 0 && !around.base64 && is_picture(&data) {
        if size > RESULT_DATA as u64 {
            return Ok(Some(
                answer.noting(format!("A picture of {size} bytes, which is too large to show")),
            ));
        }
        if (data.len() as u64) < size && !job.tool.asks {
            let whole = fs::Read { length: None, ..Payload::of(&job.args).decode()? };
            let Some(whole) = turn.wait(around.client.call(whole)).await else { return Ok(None) };
            data = whole?.data.unwrap_or_default().0;
        }
        answer.picture(data).await;
        return Ok(Some(answer));
    }

    let room = if around.base64 { PAGE / 4 * 3 } else { PAGE };
    let mut page = &data[..data.len().min(room)];
    if around.base64 {
        answer.text = BASE64.encode(page);
    } else {
        if offset + (page.len() as u64) < size {
            let line_end = page.iter().rposition(|&byte| byte == b'\n');
            let line_end = line_end.filter(|&end| page.len() == PAGE && end > PAGE / 2);
            let cut = line_end.map_or_else(|| whole_characters(page), |end| &page[..=end]);
            page = if cut.is_empty() { page } else { cut };
        }
        match as_text(page) {
            Some(Cow::Borrowed(text)) => answer.text = text.into(),
            Some(Cow::Owned(mut text)) => {
                // Each bad byte has become three.
                text.truncate(text.floor_char_boundary(PAGE));
                let note = "Not UTF-8, so this is neither exact nor perhaps whole: use fs_view with \
                            `encoding`, or base64=true";
                return Ok(Some(Answer::text(text).noting(note)));
            }
            None => {
                let note =
                    format!("Binary data; the file has {size} bytes. base64=true gives them");
                return Ok(Some(answer.noting(note)));
            }
        }
    }
    match offset.saturating_add(page.len() as u64) {
        _ if page.is_empty() => answer.note(format!("Nothing here; the file has {size} bytes")),
        end if end < size => {
            answer.note(format!("Bytes {offset} to {end} of {size}; go on with offset={end}"))
        }
        _ => {}
    }
    Ok(Some(answer))
}

pub fn excerpt(Excerpt { text, start, end, more, notice }: Excerpt) -> Answer {
    let mut answer = Answer::default();
    let shown = text.split_inclusive('\n').take_while(|line| answer.try_line(line)).count() as u64;
    notice.into_iter().for_each(|notice| answer.note(notice));
    let next = start + shown;
    if more || next <= end {
        answer.note(format!("More follows; go on with start={next}"));
    }
    answer
}

pub fn listing(Listing { entries, next }: Listing) -> Answer {
    let mut answer = Answer::default();
    let shown = entries.iter().take_while(|entry| {
        let size =
            if entry.kind == Kind::File { format!("\t{}", entry.size) } else { String::new() };
        answer.try_line(&format!("{}{size}", named(&entry.name, entry.kind, None)))
    });
    match shown.last() {
        None => answer.noting("No entries"),
        Some(last) if next.is_some() || Some(last) != entries.last() => {
            let name = serde_json::Value::from(last.name.to_string_lossy());
            answer.noting(format!("More follow; go on with after={name}"))
        }
        Some(_) => answer,
    }
}

pub async fn glob(
    job: &mut Job,
    turn: &mut Turn<'_>,
    around: &Surroundings<'_>,
) -> Result<Option<Answer>> {
    // It sorts first, and its objects would fill the page before any of the project's own files.
    let wants_git = ["path", "pattern"].iter().any(|&name| {
        job.args[name].as_str().is_some_and(|text| text.split('/').any(|part| part == GIT))
    });
    let line = |fs::Found { path, kind, .. }| {
        let line = named(&path, kind, around.catalog.workspace());
        let is_in_git = Path::new(&line).iter().rev().skip(1).any(|part| part == GIT);
        (wants_git || !is_in_git).then_some(line)
    };
    search(job, turn, line).await
}

pub async fn grep(
    job: &mut Job,
    turn: &mut Turn<'_>,
    around: &Surroundings<'_>,
) -> Result<Option<Answer>> {
    let line = |fs::Line { path, line, text, context }| {
        let mark = if context { '-' } else { ':' };
        let path = named(&path, Kind::File, around.catalog.workspace());
        Some(format!("{path}{mark}{line}{mark}{text}"))
    };
    search(job, turn, line).await
}

/// What the results of both searches have in common.
#[derive(serde::Deserialize)]
struct Searched {
    #[serde(default)]
    truncated: bool,
    skipped: u64,
    notice: Option<String>,
}

async fn search<T: DeserializeOwned>(
    job: &mut Job,
    turn: &mut Turn<'_>,
    line: impl Fn(T) -> Option<String>,
) -> Result<Option<Answer>> {
    let mut answer = Answer::default();
    let result = loop {
        match turn.wait(job.next()).await {
            Some(Reply::Item(item)) => {
                if line(item.decode()?).is_some_and(|line| !answer.try_line(&line)) {
                    return Ok(Some(answer.noting("There are more; narrow `path` or the pattern")));
                }
            }
            Some(Reply::Answer(result)) => break result?,
            None if job.tool.asks && !job.has_begun => return Ok(None),
            None => return Ok(Some(answer.noting("Out of time before the end; narrow `path`"))),
        }
    };
    let Searched { truncated, skipped, notice } = result.decode()?;
    if answer.text.is_empty() {
        answer.note("No matches");
    }
    if truncated {
        answer.note("Stopped at `limit`, so there may be more; raise it, or narrow the search");
    }
    if skipped > 0 {
        answer.note(format!("{skipped} could not be read; {}", notice.unwrap_or_default()));
    }
    Ok(Some(answer))
}

/// On one line, and relative if it lies in the workspace.
fn named(path: &Path, kind: Kind, workspace: Option<&Path>) -> String {
    let inside = workspace.and_then(|workspace| path.strip_prefix(workspace).ok());
    let path = inside.filter(|inside| !inside.as_os_str().is_empty()).unwrap_or(path);
    let mark = match kind {
        Kind::Dir => "/",
        Kind::Symlink => "@",
        Kind::File | Kind::Other => "",
    };
    format!("{}{mark}", printable(&path.to_string_lossy()))
}
