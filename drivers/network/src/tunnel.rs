//! A TCP connection as the items and uploads of one call.

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::network::{Chunk, Tunnel};
use agentsd_runtime::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::PIECE;
use crate::dial::{Stream, Target};

pub async fn carry(stream: Stream, target: &Target, call: &mut Call<Tunnel>) -> Result<()> {
    let lost = |cause| Error::from_io(format_args!("lost the connection to {target}"), cause);
    let (mut reading, mut writing) = tokio::io::split(stream);
    let (items, mut uploads) = call.split()?;
    items.send(Chunk::default(), ()).await?;

    let down = async {
        loop {
            let mut data = Vec::with_capacity(PIECE);
            let count = reading.read_buf(&mut data).await.map_err(lost)?;
            items.send(Chunk { data: data.into() }, ()).await?;
            if count == 0 {
                return Ok(());
            }
        }
    };
    // A peer that has stopped reading may have said why, so a failed write waits for `down`.
    let up = async {
        while let Some(Chunk { data }) = uploads.receive().await? {
            let written = async { writing.write_all(&data).await.and(writing.flush().await) };
            if let Err(cause) = written.await {
                return Ok(Err(lost(cause)));
            }
        }
        // This fails only if the peer has gone, which `down` reports.
        let _ = writing.shutdown().await;
        Ok::<_, Error>(Ok(()))
    };
    tokio::try_join!(down, up)?.1
}
