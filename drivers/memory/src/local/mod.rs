//! The back end that needs no set-up: a redb file in the driver's state folder.

mod index;
mod indexer;
mod tables;

use std::path::PathBuf;

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::store::{Alarm, Store, now};
use agentsd_runtime::syscalls::memory::{Delete, Deleted, Hit, Stored, Write, Written};

use self::indexer::Indexer;
use crate::backend::{Backend, Put, Question, Range};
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
    async fn read(&self, scope: Scope, key: &str) -> Result<Option<Stored>> {
        let address = tables::address(&scope, key);
        self.store.read(move |snapshot| tables::read(snapshot, &address, now())).await
    }

    async fn write(&self, scope: Scope, put: Put, call: &mut Call<Write>) -> Result<Written> {
        let (address, alarm) = (tables::address(&scope, &put.key), self.alarm.clone());
        let indexer = self.indexer.clone();
        let written = self.store.write(call, put.value.size(), move |transaction| {
            let head = tables::write(transaction, &address, &put, now())?;
            indexer.note_change();
            if let Some(expires) = head.expires {
                alarm.ring_by(reclaim_time(expires));
            }
            Ok(Written { version: head.version })
        });
        written.await
    }

    async fn delete(&self, scope: Scope, key: &str, call: &mut Call<Delete>) -> Result<Deleted> {
        let (address, indexer) = (tables::address(&scope, key), self.indexer.clone());
        let deleted = self.store.write(call, 0, move |transaction| {
            indexer.note_change();
            Ok(Deleted { existed: tables::delete(transaction, &address, now())? })
        });
        deleted.await
    }

    async fn list(&self, scope: Scope, range: Range) -> Result<Vec<String>> {
        self.store.read(move |snapshot| tables::list(snapshot, &scope, &range, now())).await
    }

    async fn search(&self, scope: Scope, question: Question) -> Result<Vec<Hit>> {
        self.indexer.search(tables::address(&scope, ""), question).await
    }

    async fn close(&self) -> Result<()> {
        self.store.close().await
    }

    fn is_wedged(&self) -> bool {
        self.store.is_wedged()
    }
}
