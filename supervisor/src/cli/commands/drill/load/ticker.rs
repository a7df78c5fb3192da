//! Keeps one command running through every fault, and reads its numbered lines on one stream.

use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::proc;

use super::{Caller, Worker};

const SCRIPT: &str = "n=0; while :; do n=$((n + 1)); echo $n; sleep 0.02; done";

#[derive(Default)]
pub struct Ticker {
    running: Option<Running>,
}

struct Running {
    pid: u64,
    stream: OpenCall<proc::Stdout>,
    unfinished: String,
    last_tick: u64,
}

impl Ticker {
    async fn listen(&mut self, caller: &Caller) -> Option<()> {
        let mut running = match self.running.take() {
            Some(running) => running,
            None => Running::start(caller).await?,
        };
        let item = caller.next(&mut running.stream).await?;
        running.unfinished += &String::from_utf8_lossy(&item.data);
        while let Some((line, rest)) = running.unfinished.split_once('\n') {
            let (tick, due) = (line.parse().unwrap_or(u64::MAX), running.last_tick + 1);
            let finding = format_args!("a command's line {line:?} came in place of {due}");
            match tick.cmp(&due) {
                std::cmp::Ordering::Less => caller.tally.run_twice(1, finding),
                std::cmp::Ordering::Equal => {}
                std::cmp::Ordering::Greater => caller.tally.lost(1, finding),
            }
            (running.last_tick, running.unfinished) =
                (line.parse().unwrap_or(due), rest.to_owned());
        }
        self.running = Some(running);
        Some(())
    }

    /// Its exit status must be that of this kill, and it must be the only command left.
    async fn stop(&mut self, caller: &Caller) -> Option<()> {
        self.listen(caller).await?;
        let pid = self.running.take()?.pid;
        caller.call(proc::Kill { pid }).await?;
        let exit = caller.call(proc::Wait { pid }).await?;
        if exit.signal != Some(libc::SIGKILL) {
            caller.tally.lost(1, format_args!("a killed command ended as {exit:?}"));
        }
        let listed = caller.call(proc::List {}).await?.processes;
        let twins = listed.iter().filter(|it| it.status == proc::Status::Running).count();
        if twins > 0 {
            caller.tally.run_twice(twins as u64, "a command runs that nobody asked for");
        }
        Some(())
    }
}

impl Running {
    async fn start(caller: &Caller) -> Option<Self> {
        let args = Some(vec!["-c".into(), SCRIPT.into()]);
        let pid =
            caller.call(proc::Spawn { cmd: "sh".into(), args, ..Default::default() }).await?.pid;
        let stream = caller.open(proc::Stdout { pid, offset: None }).await?;
        Some(Self { pid, stream, unfinished: String::new(), last_tick: 0 })
    }
}

impl Worker for Ticker {
    async fn step(&mut self, caller: &Caller) {
        self.listen(caller).await;
    }

    async fn check(&mut self, caller: &Caller) {
        self.stop(caller).await;
    }
}
