//! Writes out a scope's keys, in their order.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::memory::{Keys, List, Read, Stored};
use agentsd_runtime::{Code, Error};
use futures_util::{StreamExt, stream};

use super::line::Line;
use super::{Args, keys};
use crate::cli::context::Context;
use crate::cli::destination::{self, Sink};
use crate::cli::failure::Outcome;
use crate::cli::{output, progress};

/// Each may bring 16 MiB.
const READS_IN_FLIGHT: usize = 8;

pub async fn run(args: &Args, context: &Context) -> Outcome {
    let (client, count) = (context.connect(args.agent.as_deref()).await?, Cell::new(0));
    let export = destination::write_to(args.file(), async |sink| {
        let work = write_all(&client, args.scope.as_ref(), sink, &count);
        if args.file().is_none() && io::stdout().is_terminal() {
            return work.await;
        }
        progress::during_changing(|| format!("exported {}", keys(count.get())), work).await
    });
    export.await?;
    let Some(file) = args.file() else { return Ok(()) };
    let what = format!("{} to {}", keys(count.get()), file.display());
    output::done("exported", &what)
}

async fn write_all(
    client: &Client,
    scope: Option<&String>,
    mut sink: Sink,
    count: &Cell<u64>,
) -> Outcome {
    let mut after = None;
    loop {
        let list = List { after, scope: scope.cloned(), ..List::default() };
        let Keys { keys, next } = client.call(list).await?;
        let reads = stream::iter(keys).map(async |key| {
            let stored = client.call(Read { key: key.clone(), scope: scope.cloned() }).await;
            stored.map(|Stored { value, expires, .. }| Line { key, value, expires })
        });
        let mut reads = reads.buffered(READS_IN_FLIGHT);
        while let Some(line) = reads.next().await {
            // It has expired or been deleted since it was listed.
            if let Err(Error { code: Code::NotFound, .. }) = line {
                continue;
            }
            writeln!(sink, "{}", line?.to_text()).map_err(|cause| sink.failure(&cause))?;
            count.set(count.get() + 1);
        }
        if next.is_none() {
            return sink.flush().map_err(|cause| sink.failure(&cause));
        }
        after = next;
    }
}
