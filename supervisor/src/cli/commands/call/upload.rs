//! Sends data of any size as a call's items, in flat memory.

use std::cell::Cell;
use std::io::{self, Read};

use agentsd_runtime::Data;
use agentsd_runtime::client::RawCall;
use agentsd_runtime::wire::Payload;
use tokio::sync::mpsc;

use super::DATA;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::{human, progress};
use crate::disk::blocking;

const CHUNK_BYTES: u64 = 128 << 10;

pub struct Upload(Box<dyn Read + Send>);

impl Upload {
    pub fn new(source: impl Read + Send + 'static) -> Self {
        Self(Box::new(source))
    }

    /// Ends the upload only once the source has ended, so half a file is never taken for the whole.
    pub async fn send(self, call: &mut RawCall) -> Outcome {
        let (sender, mut chunks) = mpsc::channel(2);
        drop(blocking(move || self.read_into(&sender)));
        let sent = Cell::new(0);
        let work = async {
            while let Some(chunk) = chunks.recv().await {
                let chunk = chunk.map_err(|cause| Failure::io("cannot read the data", &cause))?;
                sent.set(sent.get() + chunk.len() as u64);
                call.send(Payload::map([(DATA, &Payload::of(&chunk))])).await?;
            }
            call.end();
            Ok(())
        };
        progress::during_changing(|| format!("sent {}", human::size(sent.get())), work).await
    }

    fn read_into(mut self, chunks: &mpsc::Sender<io::Result<Data>>) {
        loop {
            let mut chunk = Vec::new();
            let read = self.0.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            if matches!(read, Ok(0)) || chunks.blocking_send(read.map(|_| Data(chunk))).is_err() {
                return;
            }
        }
    }
}
