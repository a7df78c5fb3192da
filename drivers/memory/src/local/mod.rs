//! The back end that needs no set-up: a redb file in the driver's state folder.

mod tables;

use std::path::PathBuf;

use agentsd_runtime::Result;
use agentsd_runtime::driver::Call;
use agentsd_runtime::store::{Alarm, Store, now};
use agentsd_runtime::syscalls::memory::{Delete, Deleted, Stored, Write, Written};

use crate::backend::{Backend, Put, Range};
use crate::scope::Scope;

pub struct Local {
    store: Store,
    /// Rings when expired keys can be reclaimed.
    alarm: Alarm,
}

impl Local {
    pub async fn open(folder: PathBuf) -> Result<Self> {
        let alarm = Alarm::new()?;
        let store = Store::open(folder, tables::FORMAT).await?;
        let reclaiming = store.clone();
        tokio::spawn(alarm.clone().run(move || reclaim(reclaiming.clone())));
        Ok(Self { store, alarm })
    }
}

async fn reclaim(store: Store) -> Result<Option<f64>> {
    let next_expiry = store.upkeep(|transaction| tables::reclaim(transaction, now())).await?;
    Ok(next_expiry.map(reclaim_time))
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
        let written = self.store.write(call, put.value.size(), move |transaction| {
            let head = tables::write(transaction, &address, &put, now())?;
            if let Some(expires) = head.expires {
                alarm.ring_by(reclaim_time(expires));
            }
            Ok(Written { version: head.version })
        });
        written.await
    }

    async fn delete(&self, scope: Scope, key: &str, call: &mut Call<Delete>) -> Result<Deleted> {
        let address = tables::address(&scope, key);
        let deleted = self.store.write(call, 0, move |transaction| {
            Ok(Deleted { existed: tables::delete(transaction, &address, now())? })
        });
        deleted.await
    }

    async fn list(&self, scope: Scope, range: Range) -> Result<Vec<String>> {
        self.store.read(move |snapshot| tables::list(snapshot, &scope, &range, now())).await
    }

    async fn close(&self) -> Result<()> {
        self.store.close().await
    }

    fn is_wedged(&self) -> bool {
        self.store.is_wedged()
    }
}
