//! A Rust client: it counts its own runs, keeps a log of them, and waits for a timer.
//!
//!     agentsd serve &
//!     cargo run -p agentsd-runtime --example client

use agentsd_runtime::client::Client;
use agentsd_runtime::home::Home;
use agentsd_runtime::syscalls::{fs, memory, timer};
use agentsd_runtime::{Code, Result};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    let Err(error) = run().await else { return std::process::ExitCode::SUCCESS };
    eprintln!("{error}");
    std::process::ExitCode::FAILURE
}

async fn run() -> Result<()> {
    // The daemon and the agent that `agentsd call` would use.
    let client = Client::connect(Home::for_client(None)?.endpoint(None)?).await?;

    let run = count(&client, "runs").await?;
    let data = Some(format!("run {run}\n").into());
    let path = "runs.log".into();
    client.call(fs::Write { path, data, append: Some(true), ..Default::default() }).await?;
    println!("this is run {run}");

    let callback = format!("run-{run}");
    let alarm = timer::Once { delay: Some(0.1), callback: callback.clone(), ..Default::default() };
    client.call(alarm).await?;
    let mut events = client.open(timer::Events { callback: Some(callback) }).await?;
    if let Some(event) = events.next().await? {
        client.call(timer::Ack { seq: event.seq }).await?;
        println!("the timer {} has fired", event.callback);
    }
    Ok(())
}

/// Adds one to a counter. Of several programs that do so at once, each gets a number of its own.
async fn count(client: &Client, key: &str) -> Result<u64> {
    loop {
        let read = client.call(memory::Read { key: key.into(), ..Default::default() }).await;
        let (count, version) = match read {
            Ok(stored) => (stored.value.0.as_u64().unwrap_or(0) + 1, stored.version),
            Err(error) if error.code == Code::NotFound => (1, 0),
            Err(error) => return Err(error),
        };
        let (key, value, if_version) = (key.into(), count.into(), Some(version));
        match client.call(memory::Write { key, value, if_version, ..Default::default() }).await {
            Err(error) if error.code == Code::Conflict => {}
            written => return written.map(|_| count),
        }
    }
}
