//! The `timer.*` calls, and the limits on their arguments.

use agentsd_runtime::clock::now;
use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::timer::{
    self, Ack, Cancel, Count, Counted, Cron, Events, Handlers, List, Next, Now, Once, Scheduled,
    Time, Times,
};
use agentsd_runtime::syscalls::{Empty, Syscall};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::{CLIENT_FRAME, FrameLimits, ITEM_BYTES, KIB};
use agentsd_runtime::{Any, Error, Result, text};

use crate::schedule::Schedule;
use crate::tables::read::{self, Page, Subscription};
use crate::tables::write::Tables;
use crate::timer::{Recurrence, Timer};
use crate::{Timers, clock};

const CALLBACK_BYTES: usize = 256;
/// Room to list every second, minute and hour.
const EXPR_BYTES: usize = KIB;
const DEFAULT_COUNT: usize = 5;
const LARGEST_COUNT: usize = 1000;

/// With its callback and its numbers, an event then fits a stream item.
const PAYLOAD: FrameLimits =
    FrameLimits { bytes: ITEM_BYTES - KIB, depth: CLIENT_FRAME.depth - 1, ..CLIENT_FRAME };

impl Handlers for Timers {
    async fn once(&self, args: Once, call: &mut Call<Once>) -> Result<Scheduled> {
        let due = match (args.delay, &args.at) {
            (Some(delay), None) => clock::after_delay(delay, now()),
            (None, Some(at)) => clock::time_of("at", at),
            _ => Err(Error::invalid("timer.once needs exactly one of `delay` and `at`")),
        };
        self.add(call, args.callback, args.payload, None, Ok(due?)).await
    }

    async fn cron(&self, args: Cron, call: &mut Call<Cron>) -> Result<Scheduled> {
        let Cron { expr, callback, payload, zone } = args;
        let cron = Recurrence { expr, zone };
        let due = self.search(cron.clone(), now(), 1).await.map(|times| times[0]);
        // The first attempt may have set the timer, for a last firing that has passed since.
        let due = if call.is_repeat() { due } else { Ok(due?) };
        self.add(call, callback, payload, Some(cron), due).await
    }

    async fn cancel(&self, args: Cancel, call: &mut Call<Cancel>) -> Result<Empty> {
        let agent = call.owner().to_owned();
        let cancelled = self.store.write(call, args.id.len(), move |transaction| {
            Tables::open(transaction)?.cancel(&agent, &args.id).map(|()| Empty {})
        });
        cancelled.await
    }

    async fn list(&self, _: List, call: &mut Call<List>) -> Result<timer::Timers> {
        let agent = call.owner().to_owned();
        let timers = self.store.read(move |snapshot| read::timers(snapshot, &agent)).await?;
        Ok(timer::Timers { timers })
    }

    async fn count(&self, _: Count, _: &mut Call<Count>) -> Result<Counted> {
        Ok(Counted { timers: self.store.read(read::count).await? })
    }

    async fn now(&self, args: Now, _: &mut Call<Now>) -> Result<Time> {
        Ok(clock::tell(&clock::zone(args.zone.as_deref())?))
    }

    async fn next(&self, args: Next, _: &mut Call<Next>) -> Result<Times> {
        let after = args.after.map_or_else(|| Ok(now()), |time| clock::time_of("after", &time))?;
        let count = match args.count.map_or(Ok(DEFAULT_COUNT), usize::try_from) {
            Ok(count @ 1..=LARGEST_COUNT) => count,
            _ => return Err(Error::invalid(format!("`count` must be from 1 to {LARGEST_COUNT}"))),
        };
        let cron = Recurrence { expr: args.expr, zone: args.zone };
        Ok(Times { times: self.search(cron, after, count).await? })
    }

    async fn events(&self, args: Events, call: &mut Call<Events>) -> Result<Empty> {
        args.callback.as_deref().map(check_callback).transpose()?;
        // Before the first read, so that no event falls between a read and the wait.
        let mut news = self.subscribers.join(call.owner());
        let mut subscription = Subscription {
            agent: call.owner().to_owned(),
            callback: args.callback,
            after_seq: call.cursor()?.unwrap_or(0),
        };
        loop {
            let page = self.next_page(&subscription).await?;
            for event in page.events {
                let cursor = event.seq;
                call.send(event, cursor).await?;
            }
            match page.last_seq {
                Some(seq) => subscription.after_seq = seq,
                None => news.changed().await.map_err(|_| Error::internal("no more events"))?,
            }
        }
    }

    async fn ack(&self, args: Ack, call: &mut Call<Ack>) -> Result<Empty> {
        let (agent, alarm) = (call.owner().to_owned(), self.alarm.clone());
        let acknowledged = self.store.write(call, 0, move |transaction| {
            if let Some(due) = Tables::open(transaction)?.acknowledge(&agent, args.seq)? {
                alarm.ring_by(due);
            }
            Ok(Empty {})
        });
        acknowledged.await
    }
}

impl Timers {
    /// An error in `due` ends the call only if no earlier attempt has a result.
    async fn add<S: Syscall<Output = Scheduled>>(
        &self,
        call: &mut Call<S>,
        callback: String,
        payload: Option<Any>,
        cron: Option<Recurrence>,
        due: Result<f64>,
    ) -> Result<Scheduled> {
        check_callback(&callback)?;
        let payload = payload.map(encode_payload).transpose()?;
        let payload_bytes = payload.as_ref().map_or(0, Payload::size);
        let (agent, alarm) = (call.owner().to_owned(), self.alarm.clone());
        let added = self.store.write(call, payload_bytes, move |transaction| {
            let due = due?;
            let timer = Timer { callback, cron, due: Some(due), event: None, payload_bytes };
            let id = Tables::open(transaction)?.add(&agent, &timer, payload)?;
            alarm.ring_by(due);
            Ok(Scheduled { id: id.to_string(), due })
        });
        added.await
    }

    /// The next firings: at least one, and at most `count`.
    async fn search(&self, cron: Recurrence, after: f64, count: usize) -> Result<Vec<f64>> {
        text::check_length(
            "expr",
            &cron.expr,
            EXPR_BYTES,
            "use ranges and steps in place of lists",
        )?;
        let times = self.searchers.run(move || {
            let schedule = Schedule::parse(&cron.expr, clock::zone(cron.zone.as_deref())?)?;
            let times: Vec<_> = schedule.after(after).take(count).collect();
            if times.is_empty() {
                return Err(Error::invalid(format!(
                    "`expr`: {} would never fire; check that its date exists, is still to come, \
                     and falls by the year {}",
                    text::quote(&cron.expr),
                    clock::LAST_YEAR
                )));
            }
            Ok(times)
        });
        times.await
    }

    /// A subscriber's next events, with the firings since they were made folded in.
    async fn next_page(&self, subscription: &Subscription) -> Result<Page> {
        let read = || {
            let subscription = subscription.clone();
            self.store.read(move |snapshot| read::events(snapshot, &subscription, now()))
        };
        let page = read().await?;
        if page.overdue.is_empty() {
            return Ok(page);
        }
        let (agent, overdue) = (subscription.agent.clone(), page.overdue);
        let folded = self
            .store
            .upkeep(move |transaction| Tables::open(transaction)?.fold(&agent, &overdue, now()));
        // A full disk must not hold events back. What is not folded here goes into the next event.
        let _ = folded.await;
        read().await
    }
}

fn check_callback(callback: &str) -> Result<()> {
    text::check_length(
        "callback",
        callback,
        CALLBACK_BYTES,
        "it is a label, so put data in `payload`",
    )
}

fn encode_payload(payload: Any) -> Result<Payload> {
    let payload = Payload::of(&payload);
    payload.fits(PAYLOAD).map_err(|cause| {
        Error::too_large(format!(
            "`payload` does not fit an event ({cause}); keep it in memory, and pass its key"
        ))
    })?;
    Ok(payload)
}
