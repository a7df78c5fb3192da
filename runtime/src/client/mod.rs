//! A typed async client.
//!
//! ```no_run
//! use agentsd_runtime::client::{Client, Endpoint};
//! use agentsd_runtime::syscalls::{fs, timer};
//!
//! # async fn example(endpoint: Endpoint) -> agentsd_runtime::Result<()> {
//! let client = Client::connect(endpoint).await?;
//! let file = client.call(fs::Read { path: "a.txt".into(), ..Default::default() }).await?;
//!
//! let mut events = client.open(timer::Events::default()).await?;
//! while let Some(event) = events.next().await? {
//!     client.call(timer::Ack { seq: event.seq }).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! When the connection is lost, its calls end in `interrupted` and are not sent again. The next call
//! connects afresh.

mod connection;
mod open_call;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;

use connection::Connection;
pub use open_call::{OpenCall, RawCall, Reply};
use tokio::sync::Mutex;
pub use upload::Uploader;

use crate::Result;
use crate::syscalls::Syscall;
use crate::wire::limits::{self, STREAM_WINDOW};
use crate::wire::{Options, Payload};

/// Where a daemon listens, and who calls it.
#[derive(Clone)]
pub struct Endpoint {
    pub socket: PathBuf,
    pub agent: String,
    /// Without one, the daemon goes by the user that this process runs as.
    pub token: Option<String>,
}

/// One connection. Clones share it, and their calls run concurrently.
#[derive(Clone)]
pub struct Client {
    /// Where to connect afresh, if there is such a place.
    endpoint: Option<Arc<Endpoint>>,
    connection: Arc<Mutex<Arc<Connection>>>,
}

impl Client {
    /// Fails with `unavailable` if no daemon listens, and with `denied` if it refuses the caller.
    pub async fn connect(endpoint: Endpoint) -> Result<Self> {
        let connection = Arc::new(Mutex::new(Connection::open(&endpoint).await?));
        Ok(Self { endpoint: Some(Arc::new(endpoint)), connection })
    }

    /// On a socket whose other end knows the caller already, and needs no `hello`.
    pub fn over(socket: tokio::net::UnixStream) -> Self {
        Self { endpoint: None, connection: Arc::new(Mutex::new(Connection::over(socket))) }
    }

    /// Whether the connection is known to be lost.
    pub fn is_lost(&self) -> bool {
        self.connection.try_lock().is_ok_and(|connection| connection.is_lost())
    }

    /// Makes a call and waits for its result. Dropping the future cancels the call.
    pub async fn call<S: Syscall>(&self, args: S) -> Result<S::Output> {
        self.open_with(args, Options::default()).await?.finish().await
    }

    /// Begins a call that streams or takes an upload.
    pub async fn open<S: Syscall>(&self, args: S) -> Result<OpenCall<S>> {
        self.open_with(args, Options::default()).await
    }

    pub async fn open_with<S: Syscall>(&self, args: S, options: Options) -> Result<OpenCall<S>> {
        let window = options.window.or(Some(limits::window(S::SMALL_ITEMS).into()));
        let options = Options { window, ..options };
        Ok(OpenCall::new(self.open_raw(S::NAME, Payload::of(&args), options).await?))
    }

    /// Begins a call by its name, such as a plugin's.
    pub async fn open_raw(&self, name: &str, args: Payload, options: Options) -> Result<RawCall> {
        // With a window, a stream that nobody reads holds up neither memory nor the other calls.
        let window = options.window.unwrap_or(STREAM_WINDOW.into()).max(1);
        let options = Options { window: Some(window), ..options };
        self.connection().await?.begin(name, args, options).await
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut connection = self.connection.lock().await;
        if let Some(endpoint) = self.endpoint.as_ref().filter(|_| connection.is_lost()) {
            *connection = Connection::open(endpoint).await?;
        }
        Ok(connection.clone())
    }
}
