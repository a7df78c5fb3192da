//! One handler for each call.

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::Empty;
use agentsd_runtime::syscalls::audio::{
    Handlers, Level, Play, Played, RecordStart, RecordStop, RecordStream, Recording, Stop, Volume,
};
use agentsd_runtime::{Error, Result};

use crate::backend::Server;
use crate::recording::Target;
use crate::{Audio, listen, playback};

impl<S: Server> Handlers for Audio<S> {
    async fn play(&self, args: Play, call: &mut Call<Play>) -> Result<Played> {
        let format = args.format.as_deref().map(str::parse).transpose()?;
        let _seat = self.seats.take(call.agent())?;
        let panel = self.controls.of(call.agent())?;
        let played = playback::play(&*self.server, panel, format, args.data, call).await;
        played.inspect_err(|failure| self.look_into(failure))
    }

    async fn stop(&self, _: Stop, call: &mut Call<Stop>) -> Result<Empty> {
        self.controls.of(call.agent())?.stop()?;
        Ok(Empty {})
    }

    async fn volume(&self, args: Volume, call: &mut Call<Volume>) -> Result<Level> {
        let panel = self.controls.of(call.agent())?;
        if let Some(level) = args.level {
            if !(0.0..=1.0).contains(&level) {
                return Err(Error::invalid(format!("`level` is {level}; it goes from 0 to 1")));
            }
            panel.set_level(level)?;
        }
        Ok(Level { level: panel.level()? })
    }

    async fn record_start(&self, args: RecordStart, call: &mut Call<RecordStart>) -> Result<Empty> {
        let target = Target::parse(args.format.as_deref())?;
        let started = self.recordings.start(call.agent(), target).await;
        started.map(|()| Empty {}).inspect_err(|failure| self.look_into(failure))
    }

    async fn record_stop(&self, _: RecordStop, call: &mut Call<RecordStop>) -> Result<Recording> {
        self.recordings.stop(call.agent()).await
    }

    async fn record_stream(
        &self,
        args: RecordStream,
        call: &mut Call<RecordStream>,
    ) -> Result<Empty> {
        let target = Target::parse(args.format.as_deref())?;
        let _seat = self.seats.take(call.agent())?;
        let failure = match self.server.microphone(call.agent(), target.raw).await {
            Ok(microphone) => listen::relay(microphone, target, call.split()?.0).await,
            Err(failure) => failure,
        };
        self.look_into(&failure);
        Err(failure)
    }
}
