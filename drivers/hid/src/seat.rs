//! The desktop, for one call at a time.

use std::io::ErrorKind;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use agentsd_runtime::driver::{Call, Start, Supervisor, Workers};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::{Error, Result, wire};
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::Notify;

use crate::backend::Desktop;
use crate::caller::Caller;
use crate::kept::Baton;
use crate::x11::{self, X11};

/// Well within the supervisor's `start_timeout`, past which a frozen server would count as a crash.
const LONGEST_CONNECT: Duration = Duration::from_secs(4);
/// For the open calls at a stop. It leaves time to tidy up within the default `drain_timeout`.
const LAST_CALLS: Duration = Duration::from_secs(2);

/// Jobs run in the order that they were asked for, and after those of the driver's earlier processes.
pub struct Seat {
    desktop: Arc<Mutex<dyn Desktop>>,
    worker: Workers,
    baton: Mutex<Baton>,
    supervisor: Supervisor,
    closing: Notify,
}

impl Seat {
    pub async fn take(Start { state_dir, supervisor, mut kept, .. }: Start) -> Result<Self> {
        let (display, worker, baton) = (x11::display()?, Workers::new(1), Baton::find(&mut kept)?);
        let silent = display.unreachable(format!("it was silent for {LONGEST_CONNECT:?}"));
        let gone = display.unreachable("it has closed the connection");
        let found = baton.clone();
        let connecting = worker.run(move || {
            let mut desktop = X11::connect(&display, &state_dir)?;
            if found.is_free() {
                desktop.take_over(&found.holders)?;
            }
            Ok(desktop)
        });
        let desktop = tokio::time::timeout(LONGEST_CONNECT, connecting).await.or(Err(silent))??;
        let socket = desktop.socket().and_then(wire::adopt);
        let socket = socket.map_err(|cause| Error::from_io("cannot watch the X server", cause))?;
        tokio::spawn(report_hang_up(socket, supervisor.clone(), gone.message));
        baton.claim(&supervisor)?;

        let (desktop, closing) = (Arc::new(Mutex::new(desktop)), Notify::new());
        let seat = Self { desktop, worker, baton: Mutex::new(baton.clone()), supervisor, closing };
        if !baton.is_free() {
            seat.queue(move |desktop| {
                baton.until_free();
                desktop.take_over(&baton.holders)
            });
        }
        Ok(seat)
    }

    /// Runs a call's job. A replace leaves the call here, since to move it would put a capture after
    /// the clicks that follow it.
    pub async fn serve<S: Syscall, T: Send + 'static>(
        &self,
        call: &mut Call<S>,
        job: impl FnOnce(&mut dyn Desktop, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        call.fate()?.stay();
        let (caller, waiting) = Caller::new(call.session());
        tokio::select! {
            biased;
            done = self.run(move |desktop| job(desktop, &caller)) => done,
            error = waiting.stalled(), if !call.has_deadline() => Err(error),
            () = self.closing.notified() => Err(Error::interrupted(
                "the hid driver was stopped during the call; it may have taken effect"
            )),
        }
    }

    /// Comes before the job that may leave something of the session's down.
    pub fn note_holder(&self, session: u64) {
        self.baton.lock().holders.insert(session);
    }

    pub fn end_session(&self, session: u64) {
        if self.baton.lock().holders.remove(&session) {
            self.queue(move |desktop| desktop.let_go(Some(session)));
        }
    }

    /// What is held is the successor's from here on, which is told of the sessions that end.
    pub async fn hand_over(&self) -> Result<()> {
        let baton = std::mem::take(&mut *self.baton.lock());
        let at_work = baton.pass_on(&self.supervisor).await?;
        self.queue(move |_| {
            drop(at_work);
            Ok(())
        });
        Ok(())
    }

    /// Cuts a long text short, since no process follows that could tidy up after a kill.
    pub async fn leave(&self) -> Result<()> {
        if tokio::time::timeout(LAST_CALLS, self.worker.settle()).await.is_err() {
            self.closing.notify_waiters();
        }
        self.run(|desktop| desktop.let_go(None)).await
    }

    /// For a job that nothing may wait for. It fails only where the server has gone.
    fn queue(&self, job: impl FnOnce(&mut dyn Desktop) -> Result<()> + Send + 'static) {
        let mut queued = Box::pin(tokio::task::coop::unconstrained(self.run(job)));
        // It takes its place now. A task would begin only after the calls that have come since.
        if queued.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(queued);
        }
    }

    fn run<T: Send + 'static, Job: FnOnce(&mut dyn Desktop) -> Result<T> + Send + 'static>(
        &self,
        job: Job,
    ) -> impl Future<Output = Result<T>> + use<T, Job> {
        let (desktop, worker) = (self.desktop.clone(), self.worker.clone());
        let job = move || job(&mut *desktop.lock());
        async move { worker.run(job).await }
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
