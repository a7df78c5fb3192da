//! The daemon's side of one keeper, from its brief until it is reaped.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::grant::Limits;
use agentsd_runtime::wire::limits::CLIENT_HELLO;
use agentsd_runtime::wire::{FrameReader, Outbox, Parcel};
use agentsd_runtime::{Error, FilePath, Grant, Result};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::Keepers;
use super::recruit::Recruit;
use crate::daemon::host::blocking;
use crate::keeper::protocol::{Brief, Cgroup, Notice, Order};
use crate::sandbox::secrets;

/// To look for them takes longer than to start a command.
const SECRETS_LAST: Duration = Duration::from_secs(10);

pub struct Tender {
    pub keepers: Keepers,
    pub pid: u64,
    pub agent: String,
    pub grant: Arc<Grant>,
    pub session: Option<OwnedFd>,
    pub sockets: mpsc::Receiver<OwnedFd>,
}

/// What to hide in the system folders, under one configuration.
#[derive(Default)]
pub struct Secrets {
    workspaces: Vec<FilePath>,
    found: Mutex<Option<(Instant, Vec<FilePath>)>>,
}

impl Tender {
    pub async fn tend(
        mut self,
        Recruit { control, process }: Recruit,
        _alive: [Option<watch::Receiver<()>>; 2],
    ) {
        let (reading, writing) = control.into_split();
        let (orders, writer) = Outbox::new(writing);
        tokio::spawn(writer);
        let mut notices = FrameReader::new(reading, CLIENT_HELLO);
        orders
            .post(self.brief().await.unwrap_or_else(|error| Order::Refuse(error).with(Vec::new())));
        let roll = &self.keepers.0.roll;
        loop {
            tokio::select! {
                socket = self.sockets.recv() => match socket {
                    Some(socket) => orders.post(Order::Serve.with(vec![socket])),
                    None => break,
                },
                notice = notices.next() => match notice.ok().and_then(Notice::of) {
                    Some(Notice::Exited { kept_bytes }) => roll.lock().on_exited(self.pid, kept_bytes),
                    Some(Notice::Collected) => roll.lock().on_collected(self.pid),
                    None => break,
                },
            }
        }
        roll.lock().remove(self.pid);
        drop(orders);
        process.reap().await;
    }

    async fn brief(&mut self) -> Result<Parcel<()>> {
        let shared = self.keepers.0.clone();
        let secrets = if self.grant.sandbox { self.keepers.secrets().await? } else { Vec::new() };
        let (agent, limits) = (self.agent.clone(), self.grant.limits);
        let group = match limits {
            Limits { memory: None, processes: None, .. } => None,
            _ => blocking(move || shared.cgroups.for_agent(&agent, &limits)).await?.map_err(
                |cause| Error::unavailable(format!("cannot set the agent's `limits`: {cause}")),
            )?,
        };
        let cgroup = group.as_ref().map(|group| Cgroup {
            holds_memory: group.holds_memory,
            holds_processes: group.holds_processes,
        });
        let brief = Brief {
            agent: self.agent.clone(),
            grant: Grant::clone(&self.grant),
            secrets,
            cgroup,
            has_doors: false,
        };
        let descriptors = group.map(|group| group.procs).into_iter().chain(self.session.take());
        Ok(Order::Brief(brief.into()).with(descriptors.collect()))
    }
}

impl Secrets {
    pub fn new(workspaces: Vec<FilePath>) -> Self {
        Self { workspaces, found: Mutex::default() }
    }

    pub async fn get(self: Arc<Self>) -> Result<Vec<FilePath>> {
        if let Some((_, secrets)) =
            self.found.lock().as_ref().filter(|(at, _)| at.elapsed() < SECRETS_LAST)
        {
            return Ok(secrets.clone());
        }
        let seeker = self.clone();
        let secrets = blocking(move || secrets::find(&seeker.workspaces)).await?;
        *self.found.lock() = Some((Instant::now(), secrets.clone()));
        Ok(secrets)
    }
}
