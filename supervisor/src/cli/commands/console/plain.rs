//! The console as plain lines. Each of an agent's begins with its name and a mark, and each of the
//! console's own with `*`, with which no name begins.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Read, stdin, stdout};

use agentsd_runtime::syscalls::display::{Kind, Posting};
use agentsd_runtime::syscalls::input::{Event, Question, Reply, Wants};
use agentsd_runtime::syscalls::sys::{DriverStatus, Report};
use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::wire::limits::KIB;
use ratatui::buffer::CellWidth;
use rustix::termios::tcgetwinsize;
use tokio::sync::mpsc;

use super::content::caption;
use super::link::{Action, Link, News};
use super::request::Request;
use super::rows::clean;
use super::state::{ANSWER_BYTES, Gaps};
use crate::cli::context::ask_status;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;

#[derive(Default)]
struct Printer {
    gaps: Gaps,
    /// Oldest first.
    questions: Vec<Question>,
    requests: BTreeSet<String>,
    /// By driver, of those that are not healthy.
    troubles: BTreeMap<String, String>,
    is_lost: bool,
}

pub async fn run(link: &Link, mut news: mpsc::Receiver<News>, answer: Option<String>) -> Outcome {
    let mut printer = Printer::default();
    let mut typed = None;
    if let Some(agent) = &answer {
        check_agent(link, agent).await?;
        typed = Some(read_lines());
    }
    // Answered, though its end may not have been heard of yet.
    let mut answered = Vec::new();
    loop {
        answered.retain(|id| printer.questions.iter().any(|question| question.id == *id));
        let is_next =
            |q: &&Question| Some(&q.agent) == answer.as_ref() && !answered.contains(&q.id);
        let next = printer.questions.iter().find(is_next).map(|q| (q.id.clone(), q.wants));
        let line = async {
            let question = next?;
            Some((question, typed.as_mut()?.recv().await?))
        };
        let lines = tokio::select! {
            biased;
            Some(news) = news.recv() => printer.lines(news),
            Some(((id, wants), line)) = line => {
                answered.push(id.clone());
                let reply = Reply { id, event: event(wants, line?) };
                // The next line must not slip into the place of one that was not delivered.
                link.perform(Action::Answer(reply)).await.map_err(|error| {
                    Failure::failed(format!("an answer was not delivered: {}", error.message))
                })?;
                continue;
            }
            else => return Ok(()),
        };
        let columns = tcgetwinsize(stdout()).ok().map(|size| size.ws_col).filter(|&it| it > 0);
        let columns = columns.map_or(usize::MAX, usize::from);
        let text: String = lines.iter().map(|line| folded(&clean(line), columns)).collect();
        output::print_bytes(text.as_bytes())?;
    }
}

async fn check_agent(link: &Link, name: &str) -> Outcome {
    let Report { agents, .. } = ask_status(&link.client()).await?;
    let names = || agents.iter().map(|agent| agent.name.as_str());
    if names().any(|known| known == name) {
        return Ok(());
    }
    Err(Failure::usage(format!("there is no agent {}; {}", quote(name), suggest(name, names()))))
}

fn read_lines() -> mpsc::Receiver<Outcome<String>> {
    let (sender, lines) = mpsc::channel(1);
    let read = || {
        let mut line = String::new();
        let read = stdin().lock().take(ANSWER_BYTES as u64 + 1).read_line(&mut line);
        match read.map_err(|cause| Failure::io("cannot read an answer", &cause))? {
            0 => Ok(None),
            1..=ANSWER_BYTES => {
                Ok(Some(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
            }
            _ => Err(Failure::failed(format!("an answer may have {} KiB", ANSWER_BYTES / KIB))),
        }
    };
    std::thread::spawn(move || {
        std::iter::from_fn(|| read().transpose()).try_for_each(|line| sender.blocking_send(line))
    });
    lines
}

fn event(wants: Wants, line: String) -> Event {
    if wants == Wants::Text {
        return Event { kind: "text".into(), text: Some(line), ..Event::default() };
    }
    let key = if line.is_empty() { "enter".to_owned() } else { line };
    Event { kind: "key".into(), key: Some(key), ..Event::default() }
}

impl Printer {
    fn lines(&mut self, news: News) -> Vec<String> {
        match news {
            News::Posted(posting) => self.posting(&posting),
            News::Asked(question) => {
                let prompt = match question.wants {
                    Wants::Text => question.prompt.as_deref().unwrap_or_default(),
                    Wants::Key => "(a key)",
                    Wants::Events | Wants::Unknown => return Vec::new(),
                };
                let lines = marked(&question.agent, '?', prompt);
                self.questions.push(question);
                lines
            }
            News::Requested(Request { id, agent, call, arguments, warnings }) => {
                let mut lines = vec![format!("* approval {id}: {agent} wants to call {call}")];
                lines.extend(arguments.iter().map(|(name, value)| format!("*   {name}: {value}")));
                lines.extend(warnings.iter().map(|warning| format!("*   {warning}")));
                self.requests.insert(id);
                lines
            }
            News::Ended { id, how } if self.requests.remove(&id) => {
                vec![format!("* approval {id}: {how}")]
            }
            News::Ended { id, how } => {
                let ended = self.questions.extract_if(.., |question| question.id == id);
                ended.map(|question| format!("* {}'s question: {how}", question.agent)).collect()
            }
            News::Health(drivers) => self.health(&drivers),
            News::Lost(_) if self.is_lost => Vec::new(),
            News::Lost(reason) => {
                self.is_lost = true;
                vec![format!("* reconnecting: {reason}")]
            }
        }
    }

    fn posting(&mut self, posting: &Posting) -> Vec<String> {
        let Posting { agent, text, title, .. } = posting;
        let gap = self.gaps.before(posting).map(|gap| format!("* {agent}: {gap}"));
        let lines = match (posting.kind, &posting.picture) {
            (_, Some(picture)) => marked(agent, '|', &format!("({})", caption(picture))),
            (Kind::Clear, _) => vec![format!("* {agent} cleared its display")],
            (Kind::Notification, _) => {
                title.iter().chain([text]).flat_map(|text| marked(agent, '!', text)).collect()
            }
            _ => marked(agent, '|', text),
        };
        gap.into_iter().chain(lines).collect()
    }

    fn health(&mut self, drivers: &[DriverStatus]) -> Vec<String> {
        let mut lines = Vec::new();
        if std::mem::take(&mut self.is_lost) {
            lines.push("* connected".to_owned());
        }
        for DriverStatus { name, state, healthy, .. } in drivers {
            let line = format!("* driver {name}: {state}");
            let is_news = match healthy {
                true => self.troubles.remove(name).is_some(),
                false => self.troubles.insert(name.clone(), line.clone()).as_ref() != Some(&line),
            };
            lines.extend(is_news.then_some(line));
        }
        lines
    }
}

fn marked(agent: &str, mark: char, text: &str) -> Vec<String> {
    let lines = text.lines().chain(text.is_empty().then_some(""));
    lines.map(|line| format!("{agent} {mark} {line}")).collect()
}

/// With line ends. If a terminal broke a long line, an agent could choose what starts the next row.
fn folded(line: &str, columns: usize) -> String {
    let again = match line.split_once(' ') {
        Some(("*", _)) | None => "*     ",
        Some((agent, _)) => &line[..agent.len() + " | ".len()],
    };
    let (mut text, mut used) = (String::new(), 0);
    for character in line.chars() {
        // Terminals disagree on which characters join, so this is the most that it may take.
        let width = match character {
            '\t' => 8,
            _ => usize::from(character.encode_utf8(&mut [0; 4]).cell_width()).max(1),
        };
        if used + width > columns && used > again.len() {
            text.extend(["\n", again]);
            used = again.len();
        }
        text.push(character);
        used += width;
    }
    text + "\n"
}
