//! Displays numbered texts, and sees them as a console does, on one stream that outlasts every fault.

use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::display;

use super::{Caller, Worker};

#[derive(Default)]
pub struct Texts {
    last_sent: u64,
    last_acknowledged: u64,
    /// With the last number that it has brought.
    console: Option<(OpenCall<display::Follow>, u64)>,
}

impl Texts {
    /// Numbers rise, and the last that was acknowledged comes. An interrupted one may be missing.
    async fn catch_up(&mut self, caller: &Caller) -> Option<()> {
        let (mut stream, mut seen) = match self.console.take() {
            Some(console) => console,
            None => (caller.open_as_operator(display::Follow::default()).await?, 0),
        };
        while seen < self.last_acknowledged {
            let text = caller.next(&mut stream).await?.text;
            match text.parse() {
                Ok(number) if number > seen => seen = number,
                _ => caller.tally.run_twice(1, format_args!("the text {text:?} came after {seen}")),
            }
        }
        self.console = Some((stream, seen));
        Some(())
    }
}

impl Worker for Texts {
    async fn step(&mut self, caller: &Caller) {
        self.last_sent += 1;
        if caller.call_once(display::Text { content: self.last_sent.to_string() }).await.is_some() {
            self.last_acknowledged = self.last_sent;
            self.catch_up(caller).await;
        }
    }

    /// A new console gets what has been kept.
    async fn check(&mut self, caller: &Caller) {
        self.console = None;
        self.catch_up(caller).await;
    }
}
