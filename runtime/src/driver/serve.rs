//! The loop of a driver: one turn for each frame, and for each call that ends.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use rustc_hash::FxHashMap;
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;

use super::call::{Receipt, Untyped};
use super::routes::Running;
use super::stream::{Fate, Stream};
use super::{Driver, Kept, Routes, Start, Supervisor};
use crate::syscalls::control;
use crate::wire::limits::{DRIVER_FRAME, GRANT_SLOTS, STREAM_WINDOW};
use crate::wire::{
    Context, DescriptorReader, DriverHello, Frame, FrameReader, Outbox, PROTOCOL, Payload,
    ReadError,
};
use crate::{Error, Grant, Result};

/// The first answers of a long batch leave early, so the supervisor works on them meanwhile.
const TURNS_PER_WRITE: u64 = 24;

/// Serves `socket` until the supervisor closes it.
pub async fn serve<D: Driver, Started: Future<Output = Result<D>>>(
    socket: UnixStream,
    routes: Routes<D>,
    version: &str,
    start: impl FnOnce(Start) -> Started,
) -> Result<()> {
    let (reading, writing) = socket.into_split();
    let mut frames = FrameReader::new(DescriptorReader::new(reading), DRIVER_FRAME);
    let (outbox, writer) = Outbox::new(writing);
    tokio::spawn(writer);
    outbox.send(Frame::Hello(Payload::of(&DriverHello {
        protocol: PROTOCOL,
        name: routes.family().to_owned(),
        version: version.to_owned(),
        calls: routes.specs(),
        grant_slots: true,
        session_ended: D::FOLLOWS_SESSIONS,
        concurrent: true,
    })));

    let supervisor = Supervisor::new(outbox.clone());
    let mut start = Some(start);
    let mut server = Server {
        routes,
        outbox,
        driver: None,
        grants: FxHashMap::default(),
        open: FxHashMap::default(),
        tasks: JoinSet::new(),
        drain: None,
    };
    for turn in 1_u64.. {
        if turn % TURNS_PER_WRITE == 0 && frames.has_frame() {
            tokio::task::yield_now().await;
        }
        let frame = tokio::select! {
            biased;
            Some(Ok(id)) = server.tasks.join_next() => {
                server.on_ended(id);
                continue;
            }
            frame = frames.next() => frame,
        };
        match frame {
            Ok(Frame::Call { id, name, args, .. })
                if name == control::START
                    && let Some(start) = start.take() =>
            {
                let control::Start { settings, state_dir, kept } = args.decode()?;
                let kept = kept.into_iter().map(|(name, control::Kept { value, fds })| {
                    let descriptors = frames.source().take(fds).unwrap_or_default();
                    (name, Kept { value, descriptors })
                });
                let (state_dir, kept, supervisor) =
                    (state_dir.0, kept.collect(), supervisor.clone());
                let started = start(Start { settings, state_dir, kept, supervisor }).await;
                let result = started.map(|driver| server.driver = Some(Arc::new(driver)));
                server.answer(id, result.map(|()| Payload::EMPTY_MAP));
            }
            Ok(Frame::Answer { id, result }) => {
                supervisor.on_answer(id, result, |count| frames.source().take(count));
            }
            Ok(frame) => server.on_frame(frame),
            Err(ReadError::Malformed(cause)) => return Err(cause.into()),
            Err(ReadError::Closed | ReadError::CutOff | ReadError::Io(_)) => break,
        }
    }
    Ok(())
}

struct Server<D> {
    routes: Routes<D>,
    outbox: Outbox<Receipt>,
    driver: Option<Arc<D>>,
    grants: FxHashMap<usize, Arc<Grant>>,
    open: FxHashMap<u64, Open>,
    /// Each task gives the id that it has answered.
    tasks: JoinSet<u64>,
    drain: Option<Drain>,
}

/// A call whose handler is waiting.
struct Open {
    repeatable: bool,
    /// Drops the handler, and ends the call with this error.
    stop: Option<oneshot::Sender<Error>>,
    feed: Option<Feed>,
}

/// The loop's end of a long call's [`Stream`].
struct Feed {
    credit: Arc<Semaphore>,
    uploads: Option<mpsc::Sender<Payload>>,
    fate: Arc<Fate>,
}

struct Drain {
    id: u64,
    stopping: bool,
    awaited: Vec<u64>,
}

impl<D: Driver> Server<D> {
    fn on_frame(&mut self, frame: Frame) {
        match frame {
            Frame::Call { id, name, args, extra } => match name.as_str() {
                control::PING if self.driver.as_ref().is_some_and(|driver| driver.is_wedged()) => {}
                control::PING => self.answer(id, Ok(Payload::EMPTY_MAP)),
                control::DRAIN => self.begin_drain(id, args.decode().unwrap_or_default()),
                control::SESSION_ENDED => self.end_session(id, &args),
                _ => {
                    let context = extra.unwrap_or(Payload::EMPTY_MAP);
                    if let Err(error) = self.begin_call(id, &name, &args, &context) {
                        self.answer(id, Err(error));
                    }
                }
            },
            frame => {
                if let Some(open) = self.open.get_mut(&frame.id()) {
                    open.on_frame(frame);
                }
            }
        }
    }

    fn begin_call(&mut self, id: u64, name: &str, args: &Payload, context: &Payload) -> Result<()> {
        let mut context: Context<'_> = context.decode()?;
        let grant = self.grant(&mut context)?;
        let route = self.routes.find(name)?;
        let driver = self.driver.clone().ok_or_else(|| Error::unavailable("not started"))?;
        let (feed, stream) = route
            .spec
            .is_long(args)
            .then(|| self.open_stream(id, context.window, route.spec.paced_upload))
            .unzip();
        let call = Untyped {
            agent: context.agent.to_owned(),
            grant,
            session: context.session,
            key: context.key.to_owned(),
            attempt: context.attempt,
            cursor: context.cursor,
            has_deadline: context.timeout_ms.is_some(),
            stream,
        };
        let running = route.begin(driver, args, call)?;
        self.run(id, running, route.spec.is_repeatable(args), feed);
        Ok(())
    }

    fn run(&mut self, id: u64, running: Running, repeatable: bool, feed: Option<Feed>) {
        let mut running = survive_panic(running);

        // The first step runs here, so that calls begin in order and one that never waits costs no
        // task. Tokio's budget would otherwise make a free lock look taken, and reorder them.
        if let Some(ended) = tokio::task::coop::unconstrained(&mut running).now_or_never() {
            return send_answer(&self.outbox, id, ended);
        }
        let (stop, stopped) = oneshot::channel();
        self.open.insert(id, Open { repeatable, stop: Some(stop), feed });
        let outbox = self.outbox.clone();
        self.tasks.spawn(async move {
            let ended = tokio::select! {
                biased;
                Ok(error) = stopped => (Err(error), None),
                ended = running => ended,
            };
            send_answer(&outbox, id, ended);
            id
        });
    }

    fn grant(&mut self, context: &mut Context<'_>) -> Result<Arc<Grant>> {
        let sent = context.grant.take().map(|grant| Arc::new(grant.into_owned()));
        let Some(slot) = context.grant_slot.filter(|&slot| slot < GRANT_SLOTS) else {
            return Ok(sent.unwrap_or_default());
        };
        self.grants.extend(sent.map(|grant| (slot, grant)));
        let grant = self.grants.get(&slot).cloned();
        grant.ok_or_else(|| Error::internal(format!("no grant was sent for slot {slot}")))
    }

    fn open_stream(&self, id: u64, window: u32, takes_upload: bool) -> (Feed, Stream) {
        let credit = Arc::new(Semaphore::new(window as usize));
        let (sender, uploads) = mpsc::channel(STREAM_WINDOW as usize);
        // Items for a call that would never read them are dropped as they come.
        let (sender, fate) = (takes_upload.then_some(sender), Arc::<Fate>::default());
        let feed = Feed { credit: credit.clone(), uploads: sender, fate: fate.clone() };
        (feed, Stream { id, outbox: self.outbox.clone(), credit, uploads, fate })
    }

    fn end_session(&mut self, id: u64, args: &Payload) {
        let (driver, ended) = (self.driver.clone(), args.decode::<control::SessionEnded>());
        let running = Box::pin(async move {
            if let (Some(driver), Ok(ended)) = (driver, &ended) {
                driver.session_ended(ended.session).await;
            }
            (ended.map(|_| Payload::EMPTY_MAP), None)
        });
        self.run(id, running, false, None);
    }

    fn begin_drain(&mut self, id: u64, control::Drain { stopping }: control::Drain) {
        let mut awaited = Vec::new();
        for (&call, open) in &mut self.open {
            let can_move = open.repeatable && open.stop.is_some();
            if can_move && open.feed.as_ref().is_some_and(|feed| feed.fate.try_move()) {
                open.stop(Error::moved("the driver is being replaced"));
            }
            if open.feed.is_none() || open.stop.is_none() {
                awaited.push(call);
            }
        }
        self.drain = Some(Drain { id, stopping, awaited });
        self.finish_drain();
    }

    fn on_ended(&mut self, id: u64) {
        self.open.remove(&id);
        if let Some(drain) = &mut self.drain {
            drain.awaited.retain(|&call| call != id);
            self.finish_drain();
        }
    }

    fn finish_drain(&mut self) {
        let Some(Drain { id, stopping, .. }) = self.drain.take_if(|drain| drain.awaited.is_empty())
        else {
            return;
        };
        let (driver, outbox) = (self.driver.clone(), self.outbox.clone());
        self.tasks.spawn(async move {
            let drained = match driver {
                Some(driver) if stopping => driver.last_drain().await,
                Some(driver) => driver.drain().await,
                None => Ok(()),
            };
            outbox.send(Frame::Answer { id, result: drained.map(|()| Payload::EMPTY_MAP) });
            id
        });
    }

    fn answer(&self, id: u64, result: Result<Payload>) {
        self.outbox.send(Frame::Answer { id, result });
    }
}

impl Open {
    fn on_frame(&mut self, frame: Frame) {
        match (frame, &mut self.feed) {
            (Frame::Cancel { .. }, _) => self.stop(Error::cancelled("the caller gave up")),
            (Frame::More { count, .. }, Some(feed)) => {
                let room = Semaphore::MAX_PERMITS - feed.credit.available_permits();
                feed.credit.add_permits(usize::try_from(count).unwrap_or(room).min(room / 2));
            }
            (Frame::Item { value, .. }, Some(Feed { uploads: Some(uploads), .. })) => {
                if let Err(mpsc::error::TrySendError::Full(_)) = uploads.try_send(value) {
                    self.stop(Error::invalid("more items were uploaded than the call takes"));
                }
            }
            (Frame::End { .. }, Some(feed)) => feed.uploads = None,
            _ => {}
        }
    }

    fn stop(&mut self, error: Error) {
        if let Some(stop) = self.stop.take() {
            let _ = stop.send(error);
        }
    }
}

/// A handler's panic costs its own call, and not its neighbours'.
fn survive_panic(
    running: Running,
) -> impl Future<Output = (Result<Payload>, Option<Receipt>)> + Unpin {
    AssertUnwindSafe(running).catch_unwind().map(|ended| {
        ended.unwrap_or_else(|_| (Err(Error::internal("the driver panicked; see its log")), None))
    })
}

fn send_answer(outbox: &Outbox<Receipt>, id: u64, ended: (Result<Payload>, Option<Receipt>)) {
    let (result, receipt) = ended;
    match receipt {
        Some(receipt) => outbox.send_with(Frame::Answer { id, result }, receipt),
        None => outbox.send(Frame::Answer { id, result }),
    }
}
