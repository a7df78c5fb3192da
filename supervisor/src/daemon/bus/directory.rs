//! What the bus knows: the agents, their sessions, and the drivers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use agentsd_runtime::syscalls::sys::{AgentStatus, State};
use agentsd_runtime::wire::limits::AGENT_CONNECTIONS;
use agentsd_runtime::wire::{CallSpec, OPERATOR};
use agentsd_runtime::{Error, Grant, Result, text};
use rustc_hash::FxHashMap;
use subtle::ConstantTimeEq;

use super::approvals::Approvals;
use super::offer::Revision;
use super::policy::{OBSERVERS, Role};
use super::rate::Rate;
use crate::config::{AgentConfig, Whitelist};
use crate::daemon::account::Account;
use crate::daemon::driver::Driver;
use crate::daemon::machine::{AgentId, Catalog, Event};
use crate::daemon::session::{Origin, Peer, Tap};

#[derive(Default)]
pub struct Directory {
    pub(super) agents: FxHashMap<String, Agent>,
    pub(super) routes: Routes,
    pub revision: Revision,
    pub approvals: Approvals,
    /// Numbers agents and their grants.
    serial: u64,
    /// How many sessions of clients have been opened.
    visits: u64,
}

/// By family.
pub(super) type Routes = FxHashMap<String, Route>;

pub(super) struct Agent {
    pub account: Arc<Account>,
    pub whitelist: Whitelist,
    pub grant: Arc<Grant>,
    /// Changes whenever the grant does.
    pub grant_serial: u64,
    pub rate: Rate,
    token: String,
    users: Vec<u32>,
    /// Only an agent for an occasion has one. A new configuration leaves such an agent alone.
    tap: Option<Tap>,
    sessions: FxHashMap<u64, (Arc<Peer>, Proof)>,
}

pub(super) struct Route {
    pub driver: Driver,
    /// `None` until the driver has first started.
    pub catalog: Option<Arc<Catalog>>,
    /// As of the driver's last notice.
    pub state: State,
}

/// An agent, or the operator, with its token.
#[derive(Default)]
pub struct Enrolment {
    pub config: AgentConfig,
    pub token: String,
}

/// Who is at the other end of a connection, by its own word and by the kernel's.
pub enum Credentials {
    Token(String),
    /// No token. `may_observe` says that the user is in the system service's group.
    User {
        uid: u32,
        may_observe: bool,
    },
    /// A plugin, whose agent the configuration names.
    Driver,
    /// The proxy in the sandbox of a command that the agent has started.
    Command,
}

/// What a session's admission rests on. It ends when that no longer holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Token,
    User(u32),
    Other,
}

impl Directory {
    /// Replaces the agents. Sessions stay open, unless what admitted them is gone.
    pub fn enrol(&mut self, mut enrolments: BTreeMap<String, Enrolment>) {
        enrolments.insert(OBSERVERS.to_owned(), Enrolment::default());
        let has_left = |name: &String, agent: &mut Agent| {
            agent.tap.is_none() && !enrolments.contains_key(name)
        };
        for (name, agent) in self.agents.extract_if(has_left) {
            agent.evict(|_, _| true, &format!("the agent `{name}` has left the configuration"));
        }
        for (name, enrolment) in enrolments {
            self.enter(name, enrolment, None);
        }
        self.revision.advance();
        self.review(None);
    }

    /// Adds an agent for an occasion. Its name must be free.
    pub fn admit(&mut self, name: String, enrolment: Enrolment, tap: Tap) {
        self.enter(name, enrolment, Some(tap));
    }

    pub fn tap_of(&self, name: &str) -> Option<Tap> {
        self.agents.get(name)?.tap.clone()
    }

    /// Takes it away again, with its sessions.
    pub fn dismiss(&mut self, name: &str) {
        if let Some(agent) = self.agents.remove(name) {
            agent.evict(|_, _| true, &format!("the grant of `{name}` has ended"));
        }
        self.review(None);
    }

    /// A number that changes with each new client. `None` while one is connected.
    pub fn past_visits(&self) -> Option<u64> {
        let mut sessions = self.agents.values().flat_map(|agent| agent.sessions.values());
        sessions.all(|(peer, _)| peer.origin != Origin::Client).then_some(self.visits)
    }

    fn enter(&mut self, name: String, Enrolment { config, token }: Enrolment, tap: Option<Tap>) {
        self.serial += 1;
        let agent = self.agents.entry(name.clone()).or_insert_with(|| Agent {
            account: Account::new(AgentId(self.serial), &name),
            whitelist: Whitelist::default(),
            grant: Arc::default(),
            grant_serial: self.serial,
            rate: Rate::default(),
            token: token.clone(),
            users: Vec::new(),
            tap,
            sessions: FxHashMap::default(),
        });
        agent.rate.set_limit(config.grant.limits.calls_per_second);
        if *agent.grant != config.grant {
            (agent.grant, agent.grant_serial) = (Arc::new(config.grant), self.serial);
        }
        (agent.whitelist, agent.users) = (config.whitelist, config.users);
        let unlisted = |_, proof| matches!(proof, Proof::User(uid) if !agent.users.contains(&uid));
        agent.evict(unlisted, "this user is no longer among the agent's `users`");
        self.set_token(&name, token, None);
    }

    /// Ends the sessions on the old token, but for `spared`, which waits to hear of this.
    pub fn set_token(&mut self, agent: &str, token: String, spared: Option<u64>) {
        if let Some(agent) = self.agents.get_mut(agent).filter(|agent| agent.token != token) {
            agent.token = token;
            agent.evict(
                |id, proof| proof == Proof::Token && Some(id) != spared,
                "the token was rotated; read it again",
            );
        }
    }

    /// Decides whether a connection may speak as `name`.
    pub fn authenticate(
        &self,
        name: &str,
        credentials: &Credentials,
    ) -> Result<(Arc<Account>, Proof)> {
        let may_observe = matches!(credentials, Credentials::User { may_observe: true, .. });
        let name = if may_observe && name == OPERATOR { OBSERVERS } else { name };
        let role = Role::of(name);
        let agent = self.agents.get(name).filter(|_| may_observe || role != Role::Observer);
        let agent = agent.ok_or_else(|| Error::denied(self.no_such_agent(name)))?;
        let proof = match *credentials {
            Credentials::Token(ref token)
                if token.as_bytes().ct_eq(agent.token.as_bytes()).into() =>
            {
                Proof::Token
            }
            Credentials::Token(_) => {
                return Err(Error::denied(format!(
                    "wrong token for `{name}`; the right one is in state/tokens/{name} under the \
                     daemon's home"
                )));
            }
            Credentials::User { uid, .. } if agent.users.contains(&uid) => Proof::User(uid),
            Credentials::User { .. } if role == Role::Observer => Proof::Other,
            Credentials::User { uid, .. } => {
                let cure = match role {
                    Role::Agent => format!("or add the user to `agents.{name}.users`"),
                    _ => "as root or the daemon's user can. For the status of the system service, \
                          it is enough to be in its group"
                        .to_owned(),
                };
                return Err(Error::denied(format!(
                    "user {uid} gave no token for `{name}`; send the one in state/tokens/{name}, {cure}"
                )));
            }
            Credentials::Driver | Credentials::Command => Proof::Other,
        };
        Ok((agent.account.clone(), proof))
    }

    /// Enters a session, if it still may be and its agent has room for one.
    pub fn open_session(&mut self, peer: Arc<Peer>, credentials: &Credentials) -> Result<()> {
        let name = &peer.account.name;
        let (_, proof) = self.authenticate(name, credentials)?;
        let room = |agent: &&mut Agent| agent.sessions.len() < AGENT_CONNECTIONS;
        let agent = self.agents.get_mut(name).filter(room).ok_or_else(|| {
            Error::busy(format!("`{name}` is at its limit of {AGENT_CONNECTIONS} connections"))
        })?;
        self.visits += u64::from(peer.origin == Origin::Client);
        agent.sessions.insert(peer.id, (peer, proof));
        Ok(())
    }

    pub fn close_session(&mut self, peer: &Peer) {
        self.agents.get_mut(&peer.account.name).map(|agent| agent.sessions.remove(&peer.id));
        for route in self.routes.values() {
            route.driver.tell(Event::SessionEnded { session: peer.id });
        }
    }

    pub fn add_driver(&mut self, name: String, driver: Driver) {
        self.routes.insert(name, Route { driver, catalog: None, state: State::Starting });
    }

    pub fn remove_driver(&mut self, name: &str) {
        self.routes.remove(name);
        self.revision.advance();
        self.review(None);
    }

    /// Notes how a driver now is, and its calls if a new process has told them.
    pub fn publish(&mut self, name: &str, state: State, catalog: Option<Arc<Catalog>>) {
        if let Some(route) = self.routes.get_mut(name) {
            (route.state, route.catalog) = (state, catalog.or(route.catalog.take()));
            self.revision.advance();
        }
    }

    pub fn driver(&self, name: &str) -> Option<&Driver> {
        self.routes.get(name).map(|route| &route.driver)
    }

    /// The calls of every driver that has started, sorted by family.
    pub fn calls(&self) -> impl Iterator<Item = &CallSpec> {
        calls_in(&self.routes)
    }

    pub fn agent_statuses(&self) -> Vec<AgentStatus> {
        let agents = self.agents.iter().filter(|(name, _)| Role::of(name) == Role::Agent);
        let statuses =
            agents.collect::<BTreeMap<_, _>>().into_iter().map(|(name, agent)| AgentStatus {
                name: name.clone(),
                sessions: agent.sessions.len() as u64,
                calls: agent.account.calls.load(Relaxed),
                denied: agent.account.denied.load(Relaxed),
                waiting: self.approvals.count_asking(agent.account.id) as u64,
            });
        statuses.collect()
    }

    pub fn no_such_agent(&self, name: &str) -> String {
        let nearest = text::nearest(name, self.names());
        let cure = nearest.map_or_else(
            || "agents are named under `agents` in the configuration".to_owned(),
            |nearest| format!("did you mean `{nearest}`?"),
        );
        format!("there is no agent {}; {cure}", text::quote(name))
    }

    pub fn check_agent(&self, name: &str) -> Result<()> {
        if self.agents.get(name).is_some_and(|agent| agent.tap.is_some()) {
            return Err(Error::conflict(format!(
                "`{name}` has its token for one occasion; end the command that holds its grant"
            )));
        }
        let known = self.names().find(|known| *known == name);
        known.map(drop).ok_or_else(|| Error::not_found(self.no_such_agent(name)))
    }

    /// Those that have a token.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.agents.keys().map(String::as_str).filter(|name| *name != OBSERVERS)
    }
}

pub(super) fn calls_in(routes: &Routes) -> impl Iterator<Item = &CallSpec> {
    let catalogs = routes.iter().filter_map(|(name, route)| Some((name, route.catalog.as_ref()?)));
    catalogs.collect::<BTreeMap<_, _>>().into_values().flat_map(|catalog| &catalog.hello.calls)
}

impl Agent {
    fn evict(&self, concerned: impl Fn(u64, Proof) -> bool, why: &str) {
        for (peer, _) in self.sessions.values().filter(|(peer, proof)| concerned(peer.id, *proof)) {
            peer.close(Some(Error::denied(why)));
        }
    }
}
