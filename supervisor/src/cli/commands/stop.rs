//! `agentsd stop`. It returns only when a new daemon could start.

use agentsd_runtime::client::Endpoint;
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{self, ClientHello, Frame, FrameReader, OPERATOR, Outbox, Payload};
use agentsd_runtime::{Code, Error};

use crate::cli::context::{Context, ask_status};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::process::Process;
use crate::cli::{output, progress};

pub async fn run(context: &Context) -> Outcome {
    let client = context.operator().await?;
    let sys::Report { pid, .. } = ask_status(&client).await?;
    let ended = watch(context.endpoint(Some(OPERATOR))?, pid).await?;
    let stop = async {
        match client.call(sys::Shutdown {}).await {
            // It may be gone before its answer is out.
            Ok(_) | Err(Error { code: Code::Interrupted, .. }) => ended.await,
            Err(error) => return Err(error),
        }
        Ok(())
    };
    progress::during("waiting for the drivers to finish their calls", stop).await?;
    output::print(&format!("stopped the daemon (pid {pid})"))
}

/// Takes hold of the daemon while it still lives. The future ends once it does not.
async fn watch(endpoint: Endpoint, pid: u32) -> Outcome<impl Future<Output = ()>> {
    let socket = wire::connect(&endpoint.socket).await;
    let socket = socket.map_err(|cause| Failure::io("cannot connect to the daemon", &cause))?;
    // Seen from another PID namespace, the daemon's own number is some other process.
    let peer = socket.peer_cred().ok().and_then(|peer| peer.pid());
    let peer = peer.filter(|&peer| u32::try_from(peer) == Ok(pid));
    let process = peer.and_then(|_| Process::hold(pid).ok()?);

    let (reading, writing) = socket.into_split();
    let (outbox, writer) = Outbox::<()>::new(writing);
    tokio::spawn(writer);
    let Endpoint { agent, token, .. } = endpoint;
    let hello = ClientHello { protocol: wire::PROTOCOL, agent: Some(agent), token };
    outbox.send(Frame::Hello(Payload::of(&hello)));
    Ok(async move {
        let _open = outbox;
        let mut frames = FrameReader::new(reading, DRIVER_FRAME);
        while frames.next().await.is_ok() {}
        if let Some(process) = process {
            process.ended().await;
        }
    })
}
