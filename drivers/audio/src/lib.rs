//! The audio driver: plays and records through the desktop's sound server.
//!
//! `backend` says what it needs of one, and `pulse` is that for PulseAudio and PipeWire. Each stream
//! has a connection of its own, so an idle driver has none, and a restarted server needs no notice.
//!
//! A playback stays with its process through a replace, and `controls` is how later processes reach
//! it. A `recording` moves to the next process. `docs/audio.md` is the manual.

mod backend;
mod controls;
mod decode;
mod format;
mod handlers;
mod kept;
mod listen;
mod playback;
mod pulse;
mod recording;
mod seats;

use std::process::ExitCode;
use std::sync::Arc;

use agentsd_runtime::driver::{self, Driver, Start, Supervisor};
use agentsd_runtime::{Code, Error, Result, syscalls};
use backend::Server;
use controls::Controls;
use pulse::Pulse;
use recording::{Order, Recordings};
use seats::Seats;

pub fn main() -> ExitCode {
    decode::silence_panics();
    driver::run(syscalls::audio::routes(), env!("CARGO_PKG_VERSION"), |start| {
        Audio::start(Pulse, start)
    })
}

struct Audio<S> {
    server: Arc<S>,
    supervisor: Supervisor,
    controls: Controls,
    recordings: Recordings<S>,
    seats: Seats,
}

impl<S: Server> Audio<S> {
    async fn start(server: S, mut start: Start) -> Result<Self> {
        start.refuse_settings(syscalls::audio::FAMILY)?;
        // What has been recorded can be collected without a server.
        if !recording::is_any_in(&start.kept) {
            server.probe().await?;
        }
        let (server, supervisor) = (Arc::new(server), start.supervisor);
        let controls = Controls::open(&mut start.kept, &supervisor)?;
        let recordings = Recordings::resume(server.clone(), start.kept, supervisor.clone())?;
        Ok(Self { server, supervisor, controls, recordings, seats: Seats::default() })
    }

    /// Makes the driver `absent` if a call has failed because the server is gone.
    fn look_into(&self, failure: &Error) {
        if matches!(failure.code, Code::Unavailable | Code::Io) {
            let (server, supervisor) = (self.server.clone(), self.supervisor.clone());
            tokio::spawn(async move {
                if let Err(gone) = server.probe().await {
                    supervisor.absent(gone.message);
                }
            });
        }
    }
}

impl<S: Server> Driver for Audio<S> {
    async fn drain(&self) -> Result<()> {
        self.recordings.let_go(Order::HandOver).await;
        Ok(())
    }

    async fn last_drain(&self) -> Result<()> {
        self.recordings.let_go(Order::Abandon).await;
        Ok(())
    }
}
