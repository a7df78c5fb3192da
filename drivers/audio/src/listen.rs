//! One `audio.record_stream`. It ends rather than leave a gap.

use std::collections::VecDeque;

use agentsd_runtime::driver::Items;
use agentsd_runtime::syscalls::audio::{RecordStream, Recording};
use agentsd_runtime::wire::limits::{ITEM_BYTES, MIB};
use agentsd_runtime::{Data, Error, Result};

use crate::backend::Microphone;
use crate::recording::Target;

/// The server would drop what is not read, and say nothing. So it waits here.
const BACKLOG_BYTES: usize = 4 * MIB;
const PIECE_BYTES: usize = ITEM_BYTES / 2;

/// Sends all that was heard, and then says why no more comes.
pub async fn relay(
    microphone: impl Microphone,
    target: Target,
    items: Items<'_, RecordStream>,
) -> Error {
    let (mut header, mut backlog) = (target.header(None), VecDeque::new());
    let mut source: Result<_> = Ok(microphone);
    loop {
        let ready = target.raw.whole(backlog.len().min(PIECE_BYTES));
        if let (Err(end), 0) = (&source, ready) {
            return end.clone();
        }
        let heard = async { Some(source.as_mut().ok()?.next().await) };
        tokio::select! {
            biased;
            room = items.room(), if ready > 0 => {
                let mut data = std::mem::take(&mut header);
                data.extend(backlog.drain(..ready));
                let item = Recording { data: Data(data), format: target.to_string(), lost: None };
                if let Err(error) = room.and_then(|room| room.send(item, ())) {
                    return error;
                }
            }
            Some(heard) = heard => match heard {
                Ok(bytes) if backlog.len() < BACKLOG_BYTES => backlog.extend(bytes),
                Ok(_) => source = Err(fell_behind(target)),
                Err(error) => source = Err(error),
            },
        }
    }
}

fn fell_behind(target: Target) -> Error {
    let (size, seconds) = (BACKLOG_BYTES / MIB, target.raw.seconds(BACKLOG_BYTES));
    Error::busy(format!(
        "the reader fell {size} MiB ({seconds:.1} s) behind the microphone; read the stream faster"
    ))
}
