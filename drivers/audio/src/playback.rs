//! One `audio.play`: from the caller to a decoder, and from that to a speaker.
//!
//! The speaker sets the pace, and each step holds only a little, so no length of sound costs memory.

use std::convert::Infallible;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::audio::{Piece, Play, Played};
use agentsd_runtime::{Data, Error, Result};

use crate::backend::{Server, Speaker};
use crate::controls::Panel;
use crate::decode::{self, Decoded, Feed, Run};
use crate::format::{Format, Layout};

pub async fn play<S: Server>(
    server: &S,
    panel: Panel<'_>,
    format: Option<Format>,
    whole: Option<Data>,
    call: &mut Call<Play>,
) -> Result<Played> {
    let stop = panel.next_stop()?;
    let agent = call.agent().to_owned();
    let mut player = Player { server, agent, panel, output: None, earlier_seconds: 0.0 };
    let stopped = tokio::select! {
        biased;
        stopped = stop => stopped.map(|()| true)?,
        played = player.play(format, whole, call) => played.map(|()| false)?,
    };
    Ok(Played { seconds: player.seconds(), stopped })
}

struct Player<'a, S: Server> {
    server: &'a S,
    agent: String,
    panel: Panel<'a>,
    /// Opened by the first samples, and again where a chain of sounds changes its layout.
    output: Option<Output<S::Speaker>>,
    earlier_seconds: f64,
}

struct Output<S> {
    speaker: S,
    layout: Layout,
    frames: usize,
    level: f64,
}

impl<S: Server> Player<'_, S> {
    async fn play(
        &mut self,
        format: Option<Format>,
        whole: Option<Data>,
        call: &mut Call<Play>,
    ) -> Result<()> {
        let is_upload = whole.is_none();
        let first = match whole {
            Some(data) => Some(Piece { data, format: None }),
            None => call.receive().await?,
        };
        let is_more = is_upload && first.is_some();
        let first = first.unwrap_or_default();
        let format = agree(format, &first, true)?;
        let (feed, decoded) = decode::start(format, first.data.0)?;
        let feed = is_more.then_some(feed);
        tokio::select! {
            Err(error) = upload(call, format, feed) => Err(error),
            played = self.sound(decoded) => played,
        }
    }

    async fn sound(&mut self, mut decoded: Decoded) -> Result<()> {
        loop {
            let idle = async { Some(self.output.as_mut()?.speaker.idle().await) };
            let next = tokio::select! {
                biased;
                next = decoded.next() => next,
                Some(lost) = idle => return Err(lost),
            };
            match next {
                Ok(Some(run)) => self.write(run).await?,
                // What came before any damage is played to its end.
                end => return self.finish().await.and(end.map(drop)),
            }
        }
    }

    async fn write(&mut self, Run { layout, mut samples }: Run) -> Result<()> {
        if self.output.as_ref().is_some_and(|output| output.layout != layout) {
            self.finish().await?;
        }
        let output = match &mut self.output {
            Some(output) => output,
            closed => {
                let speaker = match self.server.speaker(&self.agent, layout).await {
                    // `unavailable` would say that nothing was played.
                    Err(error) if self.earlier_seconds > 0.0 => Err(Error::io(error.message)),
                    opened => opened,
                }?;
                closed.insert(Output { speaker, layout, frames: 0, level: self.panel.level()? })
            }
        };
        let (mut rest, channels) = (&mut samples[..], usize::from(layout.channels));
        while !rest.is_empty() {
            let frames = output.speaker.room().await?.min(rest.len() / channels);
            let (now, later) = rest.split_at_mut(frames * channels);
            let level = self.panel.level()?;
            scale(now, std::mem::replace(&mut output.level, level), level);
            output.speaker.write(now).await?;
            output.frames += frames;
            rest = later;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if let Some(output) = &mut self.output {
            output.speaker.finish().await?;
            self.earlier_seconds += output.layout.seconds(output.frames);
            self.output = None;
        }
        Ok(())
    }

    fn seconds(&self) -> f64 {
        let current = self.output.as_ref().map(|Output { speaker, layout, frames, .. }| {
            layout.seconds(frames.saturating_sub(speaker.unplayed()))
        });
        self.earlier_seconds + current.unwrap_or(0.0)
    }
}

/// Returns only if the upload goes wrong.
async fn upload(
    call: &mut Call<Play>,
    format: Option<Format>,
    feed: Option<Feed>,
) -> Result<Infallible> {
    if let Some(feed) = feed {
        while let Some(piece) = call.receive().await? {
            agree(format, &piece, false)?;
            feed.send(piece.data.0).await;
        }
    }
    std::future::pending().await
}

/// The call or its first item may name the format. Later items may only say it again.
fn agree(known: Option<Format>, piece: &Piece, is_first: bool) -> Result<Option<Format>> {
    let Some(named) = piece.format.as_deref().map(str::parse::<Format>).transpose()? else {
        return Ok(known);
    };
    if known == Some(named) || known.is_none() && is_first {
        return Ok(Some(named));
    }
    let known = known.map_or("none".to_owned(), |known| known.to_string());
    Err(Error::invalid(format!(
        "an item's `format` is {named}, and the sound began with {known}; one call plays one format"
    )))
}

/// The volume is applied here and not by the server, whose own stays the person's to set. It glides,
/// since a step would click. Samples beyond full scale would drown every other sound in the mix.
#[expect(clippy::cast_possible_truncation)]
fn scale(samples: &mut [f32], from: f64, to: f64) {
    let (mut level, step) = (from, (to - from) / samples.len() as f64);
    for sample in samples {
        level += step;
        *sample = if sample.is_nan() { 0.0 } else { sample.clamp(-1.0, 1.0) * level as f32 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_level_glides_and_no_sample_passes_it() {
        let mut samples = [1.0, f32::NAN, f32::INFINITY, -1e30];
        scale(&mut samples, 0.0, 1.0);
        assert_eq!(samples, [0.25, 0.0, 0.75, -1.0]);
    }
}
