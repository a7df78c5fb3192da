//! From a host's name to a connected socket, by way of the grant's `hosts`.
//!
//! A name is looked up once, and only the addresses that were checked are dialled, so a resolver
//! that changes its answer gains nothing.

mod proxy;
mod sockets;
mod target;
mod tls;

use std::net::SocketAddr;
use std::time::Duration;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::hosts::{Host, Hosts};
use agentsd_runtime::{Error, Result};
pub use proxy::Proxy;
pub use target::Target;
pub use tls::Offer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UdpSocket;

/// For the look-up, the proxy and the handshakes together.
const PATIENCE: Duration = Duration::from_secs(30);
/// Behind a proxy there may be no resolver that answers, and each connection then waits this long.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(1);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
pub type Stream = Box<dyn Io>;

/// Dials for one agent.
pub struct Dialer {
    agent: String,
    hosts: Hosts,
    lookups: Workers,
}

impl Dialer {
    pub fn new(agent: String, hosts: Hosts, lookups: Workers) -> Self {
        Self { agent, hosts, lookups }
    }

    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    pub async fn tcp(&self, target: &Target) -> Result<Stream> {
        patiently(target, self.stream(target)).await
    }

    /// Also says whether the peer chose HTTP/2.
    pub async fn tls(&self, target: &Target, offer: Offer) -> Result<(Stream, bool)> {
        patiently(target, async { tls::secure(self.stream(target).await?, target, offer).await })
            .await
    }

    /// For plain HTTP, which a proxy takes whole. Also says whether the peer is a proxy.
    pub async fn http(&self, target: &Target) -> Result<(Stream, bool)> {
        let connect = async {
            self.check_host(target)?;
            let Some(proxy) = Proxy::for_plain_http(target)? else {
                return Ok((self.directly(target).await?, false));
            };
            self.check_for_proxy(target).await?;
            Ok((proxy.connect(&self.lookups).await?, true))
        };
        patiently(target, connect).await
    }

    pub async fn udp(&self, target: &Target) -> Result<UdpSocket> {
        self.check_host(target)?;
        patiently(target, async { sockets::udp(target, self.addresses(target).await?).await }).await
    }

    pub fn check_host(&self, target: &Target) -> Result<()> {
        if self.hosts.allows_host(&target.host, target.port) {
            return Ok(());
        }
        Err(self.refusal(format!("{target} is not among the hosts of this agent"), target))
    }

    async fn stream(&self, target: &Target) -> Result<Stream> {
        self.check_host(target)?;
        let Some(proxy) = Proxy::for_tunnel(target)? else { return self.directly(target).await };
        self.check_for_proxy(target).await?;
        proxy.tunnel(target, &self.lookups).await
    }

    async fn directly(&self, target: &Target) -> Result<Stream> {
        sockets::tcp(target, self.addresses(target).await?).await
    }

    /// Those of the target's addresses that may be dialled, which are at least one.
    async fn addresses(&self, target: &Target) -> Result<Vec<SocketAddr>> {
        let found = sockets::resolve(target, &self.lookups).await?;
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|&address| self.hosts.allows_address(address));
        match refused.first() {
            Some(&address) if allowed.is_empty() => Err(self.refuse_address(target, address)),
            _ => Ok(allowed),
        }
    }

    /// A proxy chooses among the addresses itself, so all that are known here must pass. A name
    /// that only the proxy can look up is left to it.
    async fn check_for_proxy(&self, target: &Target) -> Result<()> {
        if target.host.is_loopback() {
            return self.addresses(target).await.map(drop);
        }
        let found = sockets::resolve(target, &self.lookups);
        let found = tokio::time::timeout(LOOKUP_BEHIND_PROXY, found).await;
        let mut found = found.into_iter().flatten().flatten();
        let refused = found.find(|&address| !self.hosts.allows_address(address));
        refused.map_or(Ok(()), |address| Err(self.refuse_address(target, address)))
    }

    fn refuse_address(&self, target: &Target, address: SocketAddr) -> Error {
        let address = Target { host: Host::address(address.ip()), port: address.port() };
        let what = if address == *target { "is" } else { &format!("leads to {address},") };
        let cause = format!("{target} {what} a local or private address that is not granted");
        self.refusal(cause, &address)
    }

    fn refusal(&self, cause: String, cure: &Target) -> Error {
        Error::denied(format!(
            "{cause}; to allow it, put `hosts: [\"{cure}\"]` under `agents.{}` in the configuration",
            self.agent
        ))
    }
}

/// For an address that the operator chose, and no agent.
pub async fn unchecked(target: &Target, lookups: &Workers) -> Result<Stream> {
    sockets::tcp(target, sockets::resolve(target, lookups).await?).await
}

async fn patiently<T>(target: &Target, connect: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::timeout(format!("could not connect to {target} within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, connect).await.map_err(late)?
}
