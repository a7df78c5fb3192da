//! `network.listen`, whose socket outlives the process.
//!
//! The supervisor keeps each listening socket under its call's key, so the port stays bound through
//! a crash. Connections are left with it only at a drain, when no byte is on its way. The call's
//! cursor lists those that the agent believes open, so a repeat can tell it which were lost.

mod port;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::driver::{Call, Fate, Kept, Supervisor};
use agentsd_runtime::syscalls::network::{Event, Kind, Listen, Protocol};
use agentsd_runtime::text::quote;
use agentsd_runtime::wire::limits::DESCRIPTORS;
use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;
use port::Cursor;
pub use port::{Door, Port};

use crate::connection::{self, Handles};
use crate::{PIECE, kept};

const PER_AGENT: usize = 16;
/// At a drain, each leaves two descriptors with the supervisor.
const IN_ALL: usize = DESCRIPTORS / 2;
/// A call that is still open comes back at once, unless its agent has stopped reading. One that
/// comes later than this binds its port anew.
const UNCLAIMED: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Listeners {
    supervisor: Supervisor,
    handles: Handles,
    state: Arc<Mutex<State>>,
}

/// Both by the key of the call.
#[derive(Default)]
struct State {
    /// Inherited, and waiting for their calls to be repeated.
    unclaimed: HashMap<String, Port>,
    /// The agent of each call that is being served.
    served: HashMap<String, String>,
}

/// A call's hold on its port. However the call ends, the port is handed over or released.
struct Lease<'a> {
    listeners: &'a Listeners,
    key: String,
    fate: Arc<Fate>,
    port: Option<Port>,
}

impl Listeners {
    pub fn inherit(kept: BTreeMap<String, Kept>, supervisor: Supervisor, handles: Handles) -> Self {
        let mut state = State::default();
        for (key, kept) in kept {
            match kept::take(&key, kept, &handles) {
                Ok(port) => drop(state.unclaimed.insert(key, port)),
                Err(error) => {
                    error.log("cannot take over a listener, so it is bound anew");
                    supervisor.forget(&key);
                }
            }
        }
        let has_unclaimed = !state.unclaimed.is_empty();
        let listeners = Self { supervisor, handles, state: Arc::new(state.into()) };
        if has_unclaimed {
            let listeners = listeners.clone();
            tokio::spawn(async move {
                tokio::time::sleep(UNCLAIMED).await;
                listeners.release_unclaimed(|_| true);
            });
        }
        listeners
    }

    pub fn hand_over_unclaimed(&self) {
        for (_, port) in self.state.lock().unclaimed.drain() {
            kept::give(port, &self.supervisor);
        }
    }

    pub async fn serve(&self, args: Listen, call: &mut Call<Listen>) -> Result<Infallible> {
        let (key, cursor) = (call.key().to_owned(), call.cursor::<Cursor>()?);
        let (mut address, protocol) = check(&args, call)?;
        let port = self.state.lock().unclaimed.remove(&key);
        let mut lease = Lease { listeners: self, key: key.clone(), fate: call.fate()?, port };
        self.admit(&key, call)?;

        let port = match &mut lease.port {
            Some(port) => port,
            vacant => {
                address.set_port(cursor.as_ref().map_or(args.port, |cursor| cursor.port));
                // An agent's calls come in order, so the one that had this port has ended.
                let agent = call.agent();
                self.release_unclaimed(|old| old.agent == agent && old.number == address.port());
                let door = Door::bind(address, protocol).await?;
                let port = vacant.insert(Port::new(&key, agent, door, &self.handles)?);
                kept::keep(port, &self.supervisor, None)?.await?;
                port
            }
        };
        let items = call.split()?.0;
        if let Some(cursor) = cursor {
            port.resume(cursor);
        } else {
            let event =
                Event { kind: Kind::Listening, port: Some(port.number), ..Event::default() };
            items.send(event, port.cursor()).await?;
        }
        let mut buffer = vec![0; PIECE];
        loop {
            let room = connection::room(&items, |cx| port.poll_send(cx)).await?;
            let event = poll_fn(|cx| port.poll_event(cx, &mut buffer)).await;
            room.send(event, port.cursor())?;
        }
    }

    fn admit(&self, key: &str, call: &Call<Listen>) -> Result<()> {
        let mut state = self.state.lock();
        if state.served.values().filter(|agent| *agent == call.agent()).count() >= PER_AGENT {
            let message = format!("an agent may have {PER_AGENT} listeners; cancel one first");
            return Err(Error::busy(message));
        }
        if state.served.len() + state.unclaimed.len() >= IN_ALL {
            return Err(Error::busy(format!("the agents have {IN_ALL} listeners, which is all")));
        }
        state.served.insert(key.to_owned(), call.agent().to_owned());
        Ok(())
    }

    fn release_unclaimed(&self, is_due: impl Fn(&Port) -> bool) {
        for (key, _) in self.state.lock().unclaimed.extract_if(|_, port| is_due(port)) {
            self.supervisor.forget(&key);
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Listeners { supervisor, state, .. } = self.listeners;
        state.lock().served.remove(&self.key);
        match self.port.take() {
            Some(port) if self.fate.is_moving() => kept::give(port, supervisor),
            Some(_) => supervisor.forget(&self.key),
            None => {}
        }
    }
}

fn check(args: &Listen, call: &Call<Listen>) -> Result<(SocketAddr, Protocol)> {
    let (port, protocol) = (args.port, args.protocol.unwrap_or_default());
    if protocol == Protocol::Tls {
        return Err(Error::invalid("a listener's `protocol` is `tcp` or `udp`"));
    }
    let host: IpAddr = match args.host.as_deref() {
        None | Some("localhost") => Ipv4Addr::LOCALHOST.into(),
        Some(host) => host.trim_matches(['[', ']']).parse().map_err(|_| {
            let host = quote(host);
            Error::invalid(format!("`host` is {host}; give an address, such as `0.0.0.0` or `::1`"))
        })?,
    };
    if !call.grant().listen.contains(&port) {
        return Err(Error::denied(format!(
            "this agent may not listen on port {port}; to allow it, put `listen: [{port}]` under \
             `agents.{}` in the configuration",
            call.agent()
        )));
    }
    Ok(((host, port).into(), protocol))
}
