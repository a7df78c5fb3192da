//! The hosts and ports of an agent's grant: HTTP, connections and listeners.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Empty;
use crate::Data;

syscalls! {
    family "network";

    /// Make an HTTP request, following redirects. Only GET and HEAD are repeated after a crash.
    request(Request) -> Response, items Part
        [repeatable_if(&[], &["stream"]), long, destructive, open_world, subject("url")];
    /// Connect to a host, and receive the connection's events until it closes.
    open_conn(OpenConn) -> Empty, items Event [long, opens("conn_id"), open_world, subject("addr")];
    /// Listen on a port, and receive the events of each connection to it.
    listen(Listen) -> Empty, items Event [repeatable, long, open_world, subject("port")];
    /// Send bytes on a connection, or one datagram. It waits while the peer does not read.
    send(SendTo) -> Empty
        [long, small, handle("conn_id"), destructive, open_world, subject("conn_id")];
    /// Close a connection, after what has been sent on it.
    close(Close) -> Empty [small, stops, handle("conn_id"), destructive, subject("conn_id")];
    /// Tell whether this machine has a route to other networks.
    available(Available) -> Availability [repeatable, small, read_only];
    /// Carry a TCP connection both ways, as a proxy needs. An empty item says that it is connected,
    /// and a second that the peer has closed its sending half; `end` closes the caller's.
    tunnel(Tunnel) -> Empty, items Chunk, uploads Chunk
        [long, destructive, open_world, subject("addr")];
}

/// The headers that say where a request goes and where it ends. No agent or credential sets them.
pub const DRIVERS_OWN_HEADERS: [&str; 9] = [
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Tls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Open,
    Listening,
    Accept,
    Data,
    Closed,
}

arguments! {
    pub struct Request {
        /// An `http` or `https` URL.
        pub url: String,
        /// Default: GET.
        pub method: Option<String>,
        pub headers: Option<BTreeMap<String, String>>,
        pub body: Option<Data>,
        /// Send the status and headers as an item, and then the body as it arrives, of any size.
        pub stream: Option<bool>,
        /// Seconds for the whole request. Default: 30, or no limit with `stream`.
        pub timeout: Option<f64>,
        /// Follow redirects, rather than return the first. Default: true.
        pub follow_redirects: Option<bool>,
    }

    pub struct OpenConn {
        /// `HOST:PORT`.
        pub addr: String,
        /// Default: `tcp`.
        pub protocol: Option<Protocol>,
    }

    pub struct Listen {
        /// With 0, the system chooses one.
        pub port: u16,
        /// `tcp`, the default, or `udp`, where each peer counts as a connection.
        pub protocol: Option<Protocol>,
        /// An address of this machine. Default: 127.0.0.1.
        pub host: Option<String>,
    }

    pub struct SendTo {
        pub conn_id: String,
        pub data: Data,
    }

    pub struct Close {
        pub conn_id: String,
    }

    pub struct Available {}

    pub struct Tunnel {
        /// `HOST:PORT`.
        pub addr: String,
    }
}

results! {
    pub struct Response {
        pub status: u16,
        /// By lower-case name.
        pub headers: BTreeMap<String, String>,
        /// Decompressed. Empty with `stream`.
        pub body: Data,
        /// Where the redirects ended.
        pub url: String,
    }

    /// The first has `status`, `headers` and `url`, and the others `data`.
    pub struct Part {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub status: Option<u16>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub headers: Option<BTreeMap<String, String>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub data: Option<Data>,
    }

    pub struct Event {
        /// With every kind but `listening`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub conn_id: Option<String>,
        pub kind: Kind,
        /// With `data`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub data: Option<Data>,
        /// With `closed`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
        /// With `listening`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub port: Option<u16>,
        /// With `accept`: the address and port of the other end.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub peer: Option<String>,
    }

    pub struct Availability {
        pub available: bool,
    }

    pub struct Chunk {
        pub data: Data,
    }
}
