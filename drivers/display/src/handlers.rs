//! The calls.

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::display::{
    Clear, Follow, Handlers, Image, Kind, Markup, Notify, Posting, Rich, Shown, Text,
};
use agentsd_runtime::syscalls::{Empty, Syscall};
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result};
use serde::de::IgnoredAny;
use tokio::sync::OwnedMutexGuard;

use crate::{Display, picture};

/// A posting is one item of a stream, with room to spare.
const TEXT_BYTES: usize = 192 * KIB;
const TITLE_BYTES: usize = KIB;

impl Handlers for Display {
    async fn text(&self, Text { content }: Text, call: &mut Call<Text>) -> Result<Shown> {
        let posting = written(Kind::Text, "content", content)?;
        self.post(self.turn(call).await, posting)
    }

    async fn rich(&self, Rich { markup, format }: Rich, call: &mut Call<Rich>) -> Result<Shown> {
        let kind = match format {
            Markup::Markdown => Kind::Markdown,
            Markup::Diff => Kind::Diff,
            Markup::Json => Kind::Json,
        };
        let posting = written(kind, "markup", markup)?;
        if kind == Kind::Json {
            serde_json::from_str::<IgnoredAny>(&posting.text).map_err(|cause| {
                Error::invalid(format!(
                    "`markup` is not JSON: {cause}; display.text takes any text"
                ))
            })?;
        }
        self.post(self.turn(call).await, posting)
    }

    async fn image(&self, Image { data, format }: Image, call: &mut Call<Image>) -> Result<Shown> {
        let turn = self.turn(call).await;
        let picture = self.decoder.run(move || picture::shrink(&data, format.as_deref())).await?;
        let posting = Posting { kind: Kind::Picture, picture: Some(picture), ..Posting::default() };
        self.post(turn, posting)
    }

    async fn clear(&self, _: Clear, call: &mut Call<Clear>) -> Result<Shown> {
        self.post(self.turn(call).await, Posting { kind: Kind::Clear, ..Posting::default() })
    }

    async fn notify(&self, args: Notify, call: &mut Call<Notify>) -> Result<Shown> {
        let title = args.title.filter(|title| !title.is_empty());
        check_size("title", title.as_deref().unwrap_or_default(), TITLE_BYTES)?;
        let posting = Posting { title, ..written(Kind::Notification, "message", args.message)? };
        let turn = self.turn(call).await;
        self.desktop.notify(&turn.agent, posting.title.as_deref(), &posting.text);
        self.post(turn, posting)
    }

    async fn follow(&self, Follow { after }: Follow, call: &mut Call<Follow>) -> Result<Empty> {
        let mut postings = self.consoles.subscribe();
        let mut after = call.cursor::<String>()?.or(after);
        loop {
            let next = self.board.lock().next(after.as_deref())?;
            if let Some(posting) = next {
                let id = after.insert(posting.id.clone());
                call.send(posting, &*id).await?;
            } else if postings.changed().await.is_err() {
                return Ok(Empty {});
            }
        }
    }
}

/// An agent's turn to post.
struct Turn {
    agent: String,
    _held: OwnedMutexGuard<()>,
}

impl Display {
    async fn turn<S: Syscall>(&self, call: &Call<S>) -> Turn {
        let agent = call.agent().to_owned();
        let line = self.turns.lock().entry(agent.clone()).or_default().clone();
        Turn { agent, _held: line.lock_owned().await }
    }

    fn post(&self, turn: Turn, posting: Posting) -> Result<Shown> {
        self.board.lock().post(Posting { agent: turn.agent, ..posting })?;
        Ok(Shown { shown: self.consoles.send(()).is_ok() })
    }
}

fn written(kind: Kind, argument: &str, mut text: String) -> Result<Posting> {
    check_size(argument, &text, TEXT_BYTES)?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(Posting { kind, text, ..Posting::default() })
}

fn check_size(argument: &str, text: &str, limit: usize) -> Result<()> {
    if text.len() <= limit {
        return Ok(());
    }
    let (size, limit) = (text.len(), limit / KIB);
    Err(Error::too_large(format!(
        "`{argument}` has {size} bytes, and the limit is {limit} KiB; show less at a time"
    )))
}
