//! Each agent's share of the driver, so that none can starve another or use another's connections.

use std::collections::HashMap;
use std::sync::Arc;

use agentsd_runtime::driver::{Call, Workers};
use agentsd_runtime::hosts::Hosts;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::dial::Dialer;
use crate::http::Pool;

/// Requests, connections and tunnels.
const OUTGOING: usize = 512;
/// Bodies that are being gathered, and bytes that wait for a peer to read them.
const HELD_BYTES: usize = 128 * MIB;
/// A look-up holds a thread for as long as the resolver is silent.
const LOOKUPS: u32 = 8;

#[derive(Default)]
pub struct Accounts(Mutex<HashMap<String, Arc<Account>>>);

pub struct Account {
    agent: String,
    outgoing: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    lookups: Workers,
    pool: Mutex<Option<Pool>>,
}

pub type Charge = OwnedSemaphorePermit;

impl Accounts {
    pub fn of<S: Syscall>(&self, call: &Call<S>) -> Arc<Account> {
        let agent = call.agent();
        let open = || Account {
            agent: agent.to_owned(),
            outgoing: Semaphore::new(OUTGOING).into(),
            bytes: Semaphore::new(HELD_BYTES).into(),
            lookups: Workers::new(LOOKUPS),
            pool: Mutex::default(),
        };
        self.0.lock().entry(agent.to_owned()).or_insert_with(|| open().into()).clone()
    }
}

impl Account {
    pub fn charge_outgoing(&self) -> Result<Charge> {
        self.outgoing.clone().try_acquire_owned().map_err(|_| {
            Error::busy(format!(
                "an agent may have {OUTGOING} requests and connections open; let one end first"
            ))
        })
    }

    pub fn charge_bytes(&self, count: usize) -> Result<Charge> {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        self.bytes.clone().try_acquire_many_owned(count).map_err(|_| {
            Error::busy(format!(
                "the driver holds {} MiB of this agent's responses and unsent data, which is the \
                 limit; use `stream`, or wait for other calls to end",
                HELD_BYTES / MIB
            ))
        })
    }

    pub fn dialer(&self, hosts: Hosts) -> Dialer {
        Dialer::new(self.agent.clone(), hosts, self.lookups.clone())
    }

    /// A pool serves one agent and one set of `hosts`, so each of its connections was checked
    /// against the very grant that uses it.
    pub fn pool(&self, hosts: Hosts) -> Pool {
        let mut pool = self.pool.lock();
        pool.take_if(|pool| *pool.dialer().hosts() != hosts || pool.is_spent());
        pool.get_or_insert_with(|| Pool::new(self.dialer(hosts))).clone()
    }
}
