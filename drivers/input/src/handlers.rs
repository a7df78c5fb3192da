//! The calls.

use std::collections::VecDeque;
use std::time::Duration;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::input::{
    Answer, Clipboard, Clipping, Event, Events, Follow, Handlers, Key, Pressed, Reply, Text, Wants,
};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result, text};
use tokio::sync::oneshot;
use tokio::time::{timeout, timeout_at};

use crate::desk::Delivery;
use crate::{Input, follower};

/// Each is one item of a stream, with room to spare.
const PROMPT_BYTES: usize = 64 * KIB;
const EVENT_BYTES: usize = 192 * KIB;

/// A console has one event on its way at a time, so this is enough for as many consoles.
const REMEMBERED_EVENTS: usize = 16;
/// How long an event waits for an agent that does not read its stream.
const PATIENCE: Duration = Duration::from_secs(2);

impl Handlers for Input {
    async fn text(&self, Text { prompt }: Text, call: &mut Call<Text>) -> Result<Answer> {
        if let Some(size) = prompt.as_ref().map(String::len).filter(|&size| size > PROMPT_BYTES) {
            return Err(Error::too_large(format!(
                "`prompt` has {size} bytes, and the limit is {} KiB; show the rest with display.text",
                PROMPT_BYTES / KIB
            )));
        }
        let event = self.desk.seat(call, Wants::Text, prompt)?.answer().await?;
        Ok(Answer { text: event.text.unwrap_or_default() })
    }

    async fn key(&self, _: Key, call: &mut Call<Key>) -> Result<Pressed> {
        let Event { key, modifiers, .. } = self.desk.seat(call, Wants::Key, None)?.answer().await?;
        Ok(Pressed { key: key.unwrap_or_default(), modifiers: modifiers.unwrap_or_default() })
    }

    async fn clipboard(&self, args: Clipboard, _: &mut Call<Clipboard>) -> Result<Clipping> {
        self.clipboard.read(args.mime).await
    }

    async fn events(&self, _: Events, call: &mut Call<Events>) -> Result<Empty> {
        // The cursor has the keys of the latest deliveries, by which a repeated one is known.
        let mut delivered: VecDeque<String> = call.cursor()?.unwrap_or_default();
        let mut seat = self.desk.seat(call, Wants::Events, None)?;
        let (items, _) = call.split()?;
        loop {
            let room = items.room().await?;
            let Delivery { event, key, taken } = seat.next().await?;
            if !delivered.contains(&key) {
                delivered.truncate(REMEMBERED_EVENTS - 1);
                delivered.push_front(key);
                room.send(event, &delivered)?;
            }
            let _ = taken.send(());
        }
    }

    async fn follow(&self, Follow { known }: Follow, call: &mut Call<Follow>) -> Result<Empty> {
        follower::follow(&self.desk, known.unwrap_or_default(), call).await.map(|()| Empty {})
    }

    async fn answer(&self, Reply { id, event }: Reply, call: &mut Call<Reply>) -> Result<Empty> {
        let mut state = self.desk.watch();
        let found = loop {
            let settled_at = {
                let state = state.borrow_and_update();
                match state.find(&id) {
                    Some(waiter) => break Some((waiter.question.wants, waiter.deliveries.clone())),
                    None if state.is_settled() => break None,
                    None => state.settled_at,
                }
            };
            let _ = timeout_at(settled_at, state.changed()).await;
        };
        if let Some((wants, deliveries)) = found {
            check(&event, wants)?;
            let (taken, receipt) = oneshot::channel();
            let delivery = Delivery { event, key: call.key().to_owned(), taken };
            let deliver =
                async { deliveries.send(delivery).await.is_ok() && receipt.await.is_ok() };
            let unread = |_| Error::busy("the agent does not read its events");
            if timeout(PATIENCE, deliver).await.map_err(unread)? {
                return Ok(Empty {});
            }
        }
        match state.borrow().answered.by(&id) {
            Some(key) if key == call.key() => Ok(Empty {}),
            Some(_) => Err(Error::conflict("the question has been answered already")),
            None => Err(Error::not_found("the agent waits for this no more")),
        }
    }
}

fn check(event: &Event, wants: Wants) -> Result<()> {
    let kinds: &[&str] = match wants {
        Wants::Text => &["text"],
        Wants::Key => &["key"],
        Wants::Events | Wants::Unknown => &["text", "key", "paste", "resize"],
    };
    let kind = text::quote(&event.kind);
    if !kinds.contains(&event.kind.as_str()) {
        let kinds = kinds.join(", ");
        return Err(Error::invalid(format!("the agent waits for {kinds}, and not for {kind}")));
    }
    let (is_complete, needed) = match event.kind.as_str() {
        "key" => (event.key.is_some(), "`key`"),
        "resize" => (event.columns.and(event.rows).is_some(), "`columns` and `rows`"),
        _ => (event.text.is_some(), "`text`"),
    };
    if !is_complete {
        return Err(Error::invalid(format!("an event of the kind {kind} needs {needed}")));
    }
    if Payload::of(event).size() > EVENT_BYTES {
        return Err(Error::too_large(format!("an answer may have {} KiB", EVENT_BYTES / KIB)));
    }
    Ok(())
}
