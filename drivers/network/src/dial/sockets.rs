//! Look-ups and plain sockets. Nothing here knows of a grant.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::hosts::Host;
use agentsd_runtime::{Code, Error, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, UdpSocket};

use super::{Stream, Target};
use crate::availability;

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
const MOST_ADDRESSES: usize = 16;

pub async fn resolve(target: &Target, lookups: &Workers) -> Result<Vec<SocketAddr>> {
    let port = target.port;
    let name = match &target.host {
        &Host::Address(address) => return Ok(vec![(address, port).into()]),
        host if host.is_loopback() => {
            return Ok(vec![
                (Ipv4Addr::LOCALHOST, port).into(),
                (Ipv6Addr::LOCALHOST, port).into(),
            ]);
        }
        Host::Name(name) => name.clone(),
    };
    let cause = match lookups.run(move || Ok((name, port).to_socket_addrs())).await? {
        Ok(found) => return Ok(found.collect()),
        Err(cause) => cause.to_string(),
    };
    // The standard library keeps only the words of `EAI_AGAIN`, which are glibc's or musl's.
    let is_passing = cause.contains("Temporary") || cause.contains("Try again");
    let host = &target.host;
    Err(if !availability::has_route_out().await {
        Error::unavailable(format!("cannot look up {host}: this machine has no network"))
    } else if is_passing {
        Error::unavailable(format!("cannot look up {host}: no name server answers"))
    } else {
        Error::not_found(format!("there is no host {host}: {cause}"))
    })
}

/// The first of the addresses to answer.
pub async fn tcp(target: &Target, addresses: Vec<SocketAddr>) -> Result<Stream> {
    let mut untried = alternate(addresses).into_iter().take(MOST_ADDRESSES);
    let (mut attempts, mut failure) = (FuturesUnordered::new(), None);
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        match tokio::time::timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(stream))) => {
                let _ = stream.set_nodelay(true);
                return Ok(Box::new(stream));
            }
            Ok(Some(Err(cause))) => failure = most_telling(failure, cause),
            Ok(None) => return Err(unreachable(target, failure)),
            Err(_) => {}
        }
    }
}

/// To the first of the addresses that has a route, since nothing tells whether it listens.
pub async fn udp(target: &Target, addresses: Vec<SocketAddr>) -> Result<UdpSocket> {
    let mut failure = None;
    for address in addresses {
        let any: IpAddr = match address {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let connect = async {
            let socket = UdpSocket::bind((any, 0)).await?;
            socket.connect(address).await.map(|()| socket)
        };
        match connect.await {
            Ok(socket) => return Ok(socket),
            Err(cause) => failure = most_telling(failure, cause),
        }
    }
    Err(unreachable(target, failure))
}

/// The two families in turn, so that a broken one costs one head start.
fn alternate(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let mut seen = [0, 0];
    let place = |address: SocketAddr| {
        let count = &mut seen[usize::from(address.is_ipv6())];
        *count += 1;
        (*count, address)
    };
    let mut placed: Vec<_> = addresses.into_iter().map(place).collect();
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, address)| address).collect()
}

/// That a family has no route says less than what happened on the other.
fn most_telling(earlier: Option<io::Error>, later: io::Error) -> Option<io::Error> {
    earlier.filter(|earlier| !has_no_route(earlier)).or(Some(later))
}

fn has_no_route(cause: &io::Error) -> bool {
    use io::ErrorKind::{AddrNotAvailable, NetworkDown, NetworkUnreachable};
    matches!(cause.kind(), NetworkUnreachable | NetworkDown | AddrNotAvailable)
}

fn unreachable(target: &Target, cause: Option<io::Error>) -> Error {
    let cause = cause.unwrap_or_else(|| io::Error::other("it has no address"));
    let code = if has_no_route(&cause) { Code::Unavailable } else { Code::Io };
    Error { code, ..Error::from_io(format_args!("cannot connect to {target}"), cause) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_families_take_turns_from_the_resolvers_first_choice() {
        let list = |text: &str| text.split(' ').map(|one| one.parse().unwrap()).collect::<Vec<_>>();
        let found = list("[::1]:1 [::1]:2 [::1]:3 127.0.0.1:4 127.0.0.1:5");
        assert_eq!(alternate(found), list("[::1]:1 127.0.0.1:4 [::1]:2 127.0.0.1:5 [::1]:3"));
    }
}
