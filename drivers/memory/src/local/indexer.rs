//! Runs the index's upkeep and its searches, on threads that no small call waits for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use agentsd_runtime::Result;
use agentsd_runtime::clock::now;
use agentsd_runtime::driver::Workers;
use agentsd_runtime::store::redb::ReadTransaction;
use agentsd_runtime::store::{Alarm, Outcome, Store, Upkeep};
use tokio::sync::watch;

use super::index::{self, Answer, Change, Inquiry, PACE, Pace};
use crate::backend::{Findings, Question};

/// The changes of this long make one segment. Searches see them meanwhile.
const GATHER_SECONDS: f64 = 0.25;
/// What is flushed gets merged several times over, so merging needs more steps to keep up.
const CHORES_PER_FLUSH: usize = 8;
/// Several agents' turns.
const SEARCHERS: u32 = 8;

type Plan = fn(&ReadTransaction, &[u8], &Pace) -> Outcome<Option<Change>>;

#[derive(Clone)]
pub struct Indexer(Arc<Shared>);

struct Shared {
    store: Store,
    alarm: Alarm,
    planner: Workers,
    searchers: Workers,
    /// How upkeep fared last. It changes with each flush, for the searches that wait.
    progress: watch::Sender<Result<()>>,
}

/// Tells a search's thread when its caller has gone.
#[derive(Default)]
struct Interest(Arc<AtomicBool>);

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Indexer {
    pub fn spawn(store: Store) -> Result<Self> {
        let (planner, searchers) = (Workers::new(1), Workers::new(SEARCHERS));
        let (alarm, progress) = (Alarm::new()?, watch::Sender::new(Ok(())));
        let indexer =
            Self(Arc::new(Shared { store, alarm: alarm.clone(), planner, searchers, progress }));
        let running = indexer.clone();
        tokio::spawn(alarm.run(move || running.clone().upkeep()));
        Ok(indexer)
    }

    /// Call it inside a write that may have added to the journal.
    pub fn note_change(&self) {
        self.0.alarm.ring_by(now() + GATHER_SECONDS);
    }

    pub async fn search(&self, scope: Vec<u8>, question: Question) -> Result<Findings> {
        let interest = Interest::default();
        let inquiry = Arc::new(Inquiry { scope, question, abandoned: interest.0.clone() });
        let (mut progress, mut awaited) = (self.0.progress.subscribe(), None);
        let mut last_upkeep = Ok(());
        loop {
            let inquiry = inquiry.clone();
            let search = move |snapshot: &_| index::search(snapshot, &inquiry, awaited, now());
            match self.0.store.read_on(&self.0.searchers, search).await? {
                Answer::Found(findings) => return Ok(findings),
                // Only up to where the journal ended at first, or steady writes would starve it.
                Answer::Behind { journal_end } => awaited = awaited.or(Some(journal_end)),
                Answer::Backfilling => last_upkeep?,
            }
            self.0.alarm.ring_by(0.0);
            let _never_closed = progress.changed().await;
            last_upkeep = progress.borrow_and_update().clone();
            if last_upkeep.is_err() {
                // As on a full disk. Reading the whole journal is slow, but it is right.
                awaited = Some(0);
            }
        }
    }

    async fn upkeep(self) -> Result<Option<f64>> {
        let has_more = self.round().await;
        self.report(has_more.clone().map(drop));
        Ok(has_more?.then_some(0.0))
    }

    fn report(&self, outcome: Result<()>) {
        self.0.progress.send_modify(|last| *last = outcome);
    }

    /// Gives each scope that has work a turn, and says whether there is more.
    async fn round(&self) -> Result<bool> {
        // Through the writer, so that the write which rang the alarm has been committed.
        let scopes = self.0.store.upkeep(|transaction| {
            Ok(Upkeep { result: index::scopes_with_work(transaction)?, changed: false })
        });
        let mut has_more = false;
        for (scope, is_backfilling) in scopes.await? {
            if is_backfilling {
                let scope = scope.clone();
                self.0
                    .store
                    .upkeep(move |transaction| {
                        index::backfill(transaction, &scope, &PACE).map(changed)
                    })
                    .await?;
            }
            has_more |= self.step(&scope, index::plan_flush).await? | is_backfilling;
            self.report(Ok(()));
            let mut chores = 1;
            while self.step(&scope, index::plan_chore).await? {
                if chores == CHORES_PER_FLUSH {
                    has_more = true;
                    break;
                }
                chores += 1;
            }
        }
        Ok(has_more)
    }

    /// Works a change out on a snapshot, so that writes wait only while its rows are put in. Says
    /// whether another step should follow at once.
    async fn step(&self, scope: &[u8], plan: Plan) -> Result<bool> {
        let (store, scope) = (&self.0.store, scope.to_vec());
        let planned = store.read_on(&self.0.planner, move |snapshot| plan(snapshot, &scope, &PACE));
        let Some(change) = planned.await? else { return Ok(false) };
        store.upkeep(move |transaction| change.apply(transaction).map(changed)).await
    }
}

fn changed<T>(result: T) -> Upkeep<T> {
    Upkeep { result, changed: true }
}
