//! The desktop, for one call at a time.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use agentsd_runtime::driver::{Start, Supervisor, Workers};
use agentsd_runtime::{Error, Result, wire};
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::desktop::Desktop;
use crate::x11::{self, X11};

/// Well within the supervisor's `start_timeout`, past which a frozen server would count as a crash.
const LONGEST_CONNECT: Duration = Duration::from_secs(4);

pub struct Seat {
    desktop: Arc<Mutex<dyn Desktop>>,
    worker: Workers,
}

impl Seat {
    pub async fn take(Start { state_dir, supervisor, .. }: Start) -> Result<Self> {
        let (display, worker) = (x11::display()?, Workers::new(1));
        let silent = display.unreachable(format!("it was silent for {LONGEST_CONNECT:?}"));
        let gone = display.unreachable("it has closed the connection");
        let connecting = worker.run(move || X11::connect(&display, &state_dir));
        let desktop = tokio::time::timeout(LONGEST_CONNECT, connecting).await.or(Err(silent))??;
        let socket = desktop.socket().and_then(wire::adopt);
        let socket = socket.map_err(|cause| Error::from_io("cannot watch the X server", cause))?;
        tokio::spawn(report_hang_up(socket, supervisor, gone.message));
        Ok(Self { desktop: Arc::new(Mutex::new(desktop)), worker })
    }

    /// Jobs run in the order that they were asked for.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut dyn Desktop) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let desktop = self.desktop.clone();
        let job = move || job(&mut *desktop.lock().unwrap_or_else(PoisonError::into_inner));
        self.worker.run(job).await
    }
}

/// Reads nothing from `socket`, which may as well be one of TCP.
async fn report_hang_up(socket: UnixStream, supervisor: Supervisor, reason: String) {
    while let Ok(ready) = socket.ready(Interest::READABLE).await {
        if ready.is_read_closed() {
            return supervisor.absent(reason);
        }
        // This waits for the next change, though what has come is left to the worker.
        let _ = socket.try_io(Interest::READABLE, || Err::<(), _>(ErrorKind::WouldBlock.into()));
    }
}
