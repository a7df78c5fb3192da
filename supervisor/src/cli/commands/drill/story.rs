//! The opening of the drill: one fault of each kind, slowly, with what came of it.

use std::time::Duration;

use agentsd_runtime::syscalls::{fs, memory, proc, timer};
use tokio::time::sleep;

use super::daemon::{Daemon, PING_TIMEOUT};
use super::faults::{Faults, Serving};
use super::load::Caller;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::style::{FAINT, STRONG, paint};
use crate::cli::{human, output};

/// Time to read a scene before the next.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MARGIN: usize = 9;

#[derive(Clone, Copy)]
pub struct Narrator {
    pub is_silent: bool,
}

impl Narrator {
    pub fn begin(self, title: &str, text: &str) -> Outcome {
        self.say(&format!("\n{}", line(title, text)))
    }

    pub fn go_on(self, text: &str) -> Outcome {
        self.say(&line("", text))
    }

    fn say(self, text: &str) -> Outcome {
        if self.is_silent { Ok(()) } else { output::print(text) }
    }
}

/// `text`, with `title` in the margin.
pub fn line(title: &str, text: &str) -> String {
    format!("{}{text}", paint(STRONG, &format!("{title:MARGIN$}")))
}

pub fn introduce(narrator: Narrator, daemon: &Daemon, workers: usize, seed: u64) -> Outcome {
    let place = paint(FAINT, &format!("(pid {}, in {})", daemon.pid, daemon.home.display()));
    narrator.say(&line("drill", &format!("A daemon of its own {place}, seed {seed}.")))?;
    narrator.go_on(&format!(
        "{workers} workers write, count, set timers, run commands, fetch and display. None retries."
    ))
}

/// `length` is that of the whole drill.
pub async fn tell(
    narrator: Narrator,
    faults: &Faults<'_>,
    caller: &Caller,
    length: Duration,
) -> Outcome {
    let story = Story { narrator, faults, caller, pause: LONGEST_PAUSE.min(length / 15) };
    story.kill_memory().await?;
    story.kill_fs().await?;
    story.kill_proc().await?;
    story.freeze_timer().await?;
    story.replace_memory().await?;
    story.offer_fs_the_wrong_program().await?;
    sleep(story.pause).await;
    Ok(())
}

struct Story<'a> {
    narrator: Narrator,
    faults: &'a Faults<'a>,
    caller: &'a Caller,
    pause: Duration,
}

impl Story<'_> {
    async fn kill_memory(&self) -> Outcome {
        let (old, victim) = self.set_scene(memory::FAMILY).await?;
        self.narrator.begin("kill", &format!("SIGKILL to {victim}."))?;
        let pid = self.faults.kill(old).await?.process.pid;
        self.narrator.go_on(&format!("Pid {pid} took over, and was sent those calls again."))?;
        self.tell_cost(memory::FAMILY).await
    }

    async fn kill_fs(&self) -> Outcome {
        let (old, victim) = self.set_scene(fs::FAMILY).await?;
        let before = self.caller.tally.counts().interrupted;
        self.narrator.begin("kill", &format!("SIGKILL to {victim}."))?;
        let pid = self.faults.kill(old).await?.process.pid;
        self.caller.traffic.outwait(fs::FAMILY, Duration::ZERO).await;
        let appends = match self.caller.tally.counts().interrupted - before {
            0 => "No append was open, so nothing ended".to_owned(),
            count => format!("An append is unsafe to repeat, so {count} ended"),
        };
        self.narrator.go_on(&format!("Pid {pid} took over. {appends} in `interrupted`."))?;
        self.tell_cost(fs::FAMILY).await
    }

    async fn kill_proc(&self) -> Outcome {
        let (old, victim) = self.set_scene(proc::FAMILY).await?;
        self.narrator.begin("kill", &format!("SIGKILL to {victim}."))?;
        let pid = self.faults.kill(old).await?.process.pid;
        self.narrator.go_on(&format!("The commands ran on. Pid {pid} took up their output."))?;
        self.tell_cost(proc::FAMILY).await
    }

    async fn freeze_timer(&self) -> Outcome {
        let (old, victim) = self.set_scene(timer::FAMILY).await?;
        self.narrator.begin("freeze", &format!("SIGSTOP to {victim}."))?;
        let pid = self.faults.freeze(old).await?.process.pid;
        self.narrator.go_on(&format!(
            "The watchdog gave it {}, then killed it. Pid {pid} resumed the event stream.",
            human::elapsed(PING_TIMEOUT)
        ))?;
        self.tell_cost(timer::FAMILY).await
    }

    async fn replace_memory(&self) -> Outcome {
        let (old, victim) = self.set_scene(memory::FAMILY).await?;
        self.narrator.begin("replace", &format!("A hot replace of {victim}."))?;
        let pid = self.faults.replace(old).await?.process.pid;
        self.narrator.go_on(&format!("It finished its calls, and left its store to pid {pid}."))?;
        self.tell_cost(memory::FAMILY).await
    }

    async fn offer_fs_the_wrong_program(&self) -> Outcome {
        let program = std::env::current_exe();
        let program = program.map_err(|cause| Failure::io("cannot find this program", &cause))?;
        let command = [&program.to_string_lossy(), "driver", "run", timer::FAMILY];
        self.set_scene(fs::FAMILY).await?;
        self.narrator.begin("blunder", "Someone replaces fs with the wrong program.")?;
        let refusal = self.faults.offer_unfit(fs::FAMILY, command.map(Into::into).into()).await?;
        let reason = refusal.rsplit_once("refused: ").map_or(&*refusal, |(_, reason)| reason);
        self.narrator.go_on(&format!("Refused: {}.", output::inert(reason)))?;
        self.tell_cost(fs::FAMILY).await
    }

    /// The process to harm, and words for it.
    async fn set_scene(&self, driver: &'static str) -> Outcome<(Serving, String)> {
        sleep(self.pause).await;
        let (serving, traffic) = (self.faults.serving(driver).await?, &self.caller.traffic);
        traffic.take_longest(driver);
        let (pid, open) = (serving.process.pid, traffic.open_calls(driver));
        Ok((serving, format!("the {driver} driver (pid {pid}), with {open} calls open")))
    }

    async fn tell_cost(&self, driver: &str) -> Outcome {
        self.caller.traffic.outwait(driver, Duration::ZERO).await;
        let stall = paint(STRONG, &human::elapsed(self.caller.traffic.take_longest(driver)));
        let lost = self.caller.tally.counts().lost;
        self.narrator.go_on(&format!("The slowest call took {stall}. Lost so far: {lost}."))
    }
}
