//! The back end that needs no set-up: a redb file in the driver's state folder.

mod index;
mod indexer;
mod tables;

use std::path::PathBuf;

use agentsd_runtime::Result;
use agentsd_runtime::clock::now;
use agentsd_runtime::driver::Call;
use agentsd_runtime::store::{Alarm, Store};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::Stored;

use self::indexer::Indexer;
use crate::backend::{
    Backend, Change, Decision, Edit, Findings, Place, Put, Question, Range, Sight,
};
use crate::scope::Scope;

pub struct Local {
    store: Store,
    /// Rings when expired keys can be reclaimed.
    alarm: Alarm,
    indexer: Indexer,
}

impl Local {
    pub async fn open(folder: PathBuf) -> Result<Self> {
        let alarm = Alarm::new()?;
        let store = Store::open_upgrading(folder, tables::FORMAT, Some(index::upgrade)).await?;
        let indexer = Indexer::spawn(store.clone())?;
        let (reclaiming, told) = (store.clone(), indexer.clone());
        tokio::spawn(alarm.clone().run(move || reclaim(reclaiming.clone(), told.clone())));
        Ok(Self { store, alarm, indexer })
    }
}

async fn reclaim(store: Store, indexer: Indexer) -> Result<Option<f64>> {
    let next_expiry = store.upkeep(move |transaction| {
        let turn = tables::reclaim(transaction, now())?;
        if turn.changed {
            indexer.note_change();
        }
        Ok(turn)
    });
    Ok(next_expiry.await?.map(reclaim_time))
}

/// Keys that expire within one second share a commit. They are hidden on time regardless.
fn reclaim_time(expires: f64) -> f64 {
    expires.ceil()
}

impl Backend for Local {
    async fn read(&self, place: &Place) -> Result<Option<Stored>> {
        let address = tables::address(&place.scope, &place.key);
        self.store.read(move |snapshot| tables::read(snapshot, &address, now())).await
    }

    async fn look(&self, places: Vec<Place>) -> Result<Sight> {
        self.store
            .read(move |snapshot| tables::look(|table| snapshot.open_table(table), &places, now()))
            .await
    }

    async fn commit<S: Syscall>(
        &self,
        Change { places, bytes, decide }: Change<S::Output>,
        call: &mut Call<S>,
    ) -> Result<S::Output> {
        let (alarm, indexer) = (self.alarm.clone(), self.indexer.clone());
        let committed = self.store.write(call, bytes, move |transaction| {
            let sight = tables::look(|table| transaction.open_table(table), &places, now())?;
            let Decision { edits, result } = decide(&sight)?;
            for (index, edit) in edits {
                tables::edit(transaction, &places[index], &edit)?;
                if !places[index].scope.holds_records() {
                    indexer.note_change();
                }
                if let Edit::Put(Put { expires: Some(expires), .. }) = edit {
                    alarm.ring_by(reclaim_time(expires));
                }
            }
            Ok(result)
        });
        committed.await
    }

    async fn list(&self, scope: Scope, range: Range) -> Result<Vec<String>> {
        self.store.read(move |snapshot| tables::list(snapshot, &scope, &range, now())).await
    }

    async fn search(&self, scope: Scope, question: Question) -> Result<Findings> {
        self.indexer.search(tables::address(&scope, ""), question).await
    }

    async fn close(&self) -> Result<()> {
        self.store.close().await
    }

    fn is_wedged(&self) -> bool {
        self.store.is_wedged()
    }
}
