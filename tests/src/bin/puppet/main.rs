//! A driver that fails as it is told to. It uses no driver harness, which would keep it in line.
//!
//! Each call carries a script (`agentsd_tests::puppet::Step`). [`Quirks`] are the faults that a
//! process has from its start.

mod link;
mod performance;
mod stage;

use agentsd_runtime::wire::{Frame, Payload};
use agentsd_tests::puppet::{HANDLE, Kind, NAME};
use clap::Parser;
use serde_json::json;

#[derive(Parser)]
struct Quirks {
    #[arg(long, default_value = NAME)]
    name: String,
    #[arg(long, default_value = "1")]
    version: String,
    #[arg(long, default_value_t = 1)]
    protocol: u32,
    /// Leave this call out of the hello
    #[arg(long)]
    without: Option<String>,
    /// Offer this call too. One named `stop` is marked as one that `stops`
    #[arg(long)]
    with: Option<String>,
    /// Mark its usual calls as the operator's
    #[arg(long)]
    for_operator: bool,
    /// Put so many more bytes in the hello
    #[arg(long, default_value_t = 0)]
    hello_padding: usize,
    /// Never say hello
    #[arg(long)]
    mute: bool,
    /// Answer `driver.start` with an error
    #[arg(long)]
    cannot_start: bool,
    /// Exit at the first call from an agent
    #[arg(long)]
    fragile: bool,
    /// Never answer `driver.drain`
    #[arg(long)]
    never_drains: bool,
    /// Serve one call at a time, and read nothing meanwhile
    #[arg(long)]
    serial: bool,
}

fn main() {
    let quirks = Quirks::parse();
    let (incoming, outgoing) = link::open();
    if !quirks.mute {
        outgoing.send(&Frame::Hello(hello(&quirks)));
    }
    stage::Stage::new(quirks, outgoing).serve(incoming);
}

fn hello(quirks: &Quirks) -> Payload {
    let call = |kind: Kind| {
        let name = kind.call_of(&quirks.name);
        (Some(&name) != quirks.without.as_ref()).then(|| {
            json!({
                "name": name,
                "repeatable": kind.is_repeatable(),
                "long": kind.is_long(),
                "for_operator": quirks.for_operator,
                "opens": HANDLE,
                "handle": HANDLE,
            })
        })
    };
    let added =
        quirks.with.iter().map(|name| json!({"name": name, "stops": name.ends_with(".stop")}));
    Payload::of(&json!({
        "protocol": quirks.protocol,
        "name": quirks.name,
        "version": quirks.version,
        "calls": Kind::ALL.into_iter().filter_map(call).chain(added).collect::<Vec<_>>(),
        "concurrent": !quirks.serial,
        "session_ended": true,
        "padding": " ".repeat(quirks.hello_padding),
    }))
}

fn forever() -> ! {
    loop {
        std::thread::park();
    }
}
