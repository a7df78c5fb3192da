//! Each call, as calls to a keeper.

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::keeper::{self, Digests, Piece};
use agentsd_runtime::syscalls::proc::{self, Exit, Outcome, Output, Ran, Stream, Text};
use agentsd_runtime::syscalls::{Empty, Syscall};
use agentsd_runtime::{Error, Result};

use crate::keepers::Keeper;
use crate::text::{Decoder, summary};
use crate::{Commands, requests};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

impl proc::Handlers for Commands {
    async fn spawn(
        &self,
        args: proc::Spawn,
        call: &mut Call<proc::Spawn>,
    ) -> Result<proc::Spawned> {
        let keeper = self.keepers.launch(call, requests::spawn(args)?, true).await?;
        Ok(proc::Spawned { pid: keeper.pid })
    }

    async fn wait(&self, args: proc::Wait, call: &mut Call<proc::Wait>) -> Result<Exit> {
        self.keepers.call(call, args.pid, keeper::Wait {}).await
    }

    async fn kill(&self, args: proc::Kill, call: &mut Call<proc::Kill>) -> Result<Empty> {
        self.keepers.call(call, args.pid, keeper::Kill {}).await
    }

    async fn signal(&self, args: proc::Signal, call: &mut Call<proc::Signal>) -> Result<Empty> {
        let number = requests::signal(&args.sig)?;
        self.keepers.call(call, args.pid, keeper::Signal { number }).await
    }

    async fn stdin(&self, args: proc::Stdin, call: &mut Call<proc::Stdin>) -> Result<Empty> {
        let (data, close) = (args.data.unwrap_or_default(), args.close.unwrap_or(false));
        self.keepers.call(call, args.pid, keeper::Write { data, close }).await
    }

    async fn stdout(&self, args: proc::Stdout, call: &mut Call<proc::Stdout>) -> Result<Empty> {
        self.follow(call, args.pid, Stream::Stdout, args.offset).await
    }

    async fn stderr(&self, args: proc::Stderr, call: &mut Call<proc::Stderr>) -> Result<Empty> {
        self.follow(call, args.pid, Stream::Stderr, args.offset).await
    }

    async fn resize(&self, args: proc::Resize, call: &mut Call<proc::Resize>) -> Result<Empty> {
        let proc::Resize { pid, rows, cols } = args;
        if rows == 0 || cols == 0 {
            return Err(Error::invalid("`rows` and `cols` must each be at least 1"));
        }
        self.keepers.call(call, pid, keeper::Resize { rows, cols }).await
    }

    async fn list(&self, _: proc::List, call: &mut Call<proc::List>) -> Result<proc::Listing> {
        self.keepers.list(call).await
    }

    /// The supervisor ends the command with the call, so a cancel needs nothing here.
    async fn run(&self, args: proc::Run, call: &mut Call<proc::Run>) -> Result<Ran> {
        let keep = args.keep.unwrap_or(false);
        let keeper = self.keepers.launch(call, requests::run(args)?, keep).await?;
        if keep && call.cursor::<[u64; 2]>()?.is_none() {
            call.send(Text { pid: Some(keeper.pid), ..Text::default() }, [0_u64; 2]).await?;
        }
        narrate(&keeper, call).await?;
        let ended = tokio::try_join!(keeper.call(keeper::Wait {}), keeper.call(keeper::Digest {}));
        let (Exit { exit_code, signal, timed_out, reason }, Digests { stdout, stderr }) = ended?;
        Ok(Ran {
            status: if exit_code == Some(0) { Outcome::Success } else { Outcome::Error },
            truncated: stdout.left_out > 0 || stderr.left_out > 0,
            stdout: summary(&stdout),
            stderr: summary(&stderr),
            exit_code,
            signal,
            timed_out,
            reason,
        })
    }
}

impl Commands {
    async fn follow<S: Syscall<Item = Output>>(
        &self,
        call: &mut Call<S>,
        pid: u64,
        stream: Stream,
        offset: Option<u64>,
    ) -> Result<Empty> {
        let mut next = call.cursor()?.or(offset).unwrap_or(0);
        loop {
            let read = keeper::Read { from: vec![(stream, next)] };
            let piece = self.keepers.call(call, pid, read).await?.pieces.pop();
            let Some(Piece { offset, data, .. }) = piece else { return Ok(Empty {}) };
            let gap = offset.checked_sub(next).filter(|&gap| gap > 0);
            next = offset + data.len() as u64;
            call.send(Output { data, offset, gap }, next).await?;
        }
    }
}

/// Streams both outputs as text, to their ends.
async fn narrate(keeper: &Keeper, call: &mut Call<proc::Run>) -> Result<()> {
    let mut decoders = call.cursor::<[u64; 2]>()?.unwrap_or_default().map(Decoder::at);
    loop {
        let from = STREAMS.map(|stream| (stream, decoders[stream as usize].next)).into();
        let pieces = keeper.call(keeper::Read { from }).await?.pieces;
        if pieces.is_empty() {
            break;
        }
        for Piece { stream, offset, data } in pieces {
            let (text, gap) = decoders[stream as usize].feed(offset, &data);
            let gap = (gap > 0).then_some(gap);
            tell(call, Text { stream, text, gap, pid: None }, &decoders).await?;
        }
    }
    for stream in STREAMS {
        let text = decoders[stream as usize].finish();
        tell(call, Text { stream, text, gap: None, pid: None }, &decoders).await?;
    }
    Ok(())
}

async fn tell(call: &mut Call<proc::Run>, item: Text, decoders: &[Decoder; 2]) -> Result<()> {
    if item.text.is_empty() && item.gap.is_none() {
        return Ok(());
    }
    call.send(item, decoders.each_ref().map(Decoder::cursor)).await
}
