//! `agentsd drill`: harms the drivers of a daemon under load, then counts what that cost.
//!
//! `load` makes the calls and compares what is stored with what was acknowledged. Meanwhile `story`
//! and then `storm` deal the `faults`. Neither side tells the other what to expect.

mod daemon;
mod faults;
mod load;

mod report;
mod storm;
mod story;
mod tally;
mod traffic;
mod warden;

use std::time::Duration;

use agentsd_runtime::syscalls::{display, fs, memory, network, proc, timer};
use agentsd_runtime::text::{quote, suggest};
use daemon::Daemon;
use faults::Faults;
use load::{Caller, Load, Website};
use report::Report;
use story::Narrator;
use tokio::time::Instant;
use warden::Warden;

use super::driver::command;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::interrupt::Interrupt;
use crate::cli::output;

/// Those that need neither a desktop nor a person.
const DRIVERS: [&str; 6] =
    [fs::FAMILY, memory::FAMILY, proc::FAMILY, timer::FAMILY, network::FAMILY, display::FAMILY];

/// The drill gives up on anything after this long. It outlasts a call's deadline, so that a call
/// with no answer can be told from one that timed out.
const PATIENCE: Duration = Duration::from_secs(35);

#[derive(clap::Args)]
pub struct Args {
    /// How long to go on
    #[arg(long, value_name = "N", default_value_t = 15)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Deal each driver the same faults as an earlier drill did [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Drill this program in place of a built-in driver
    #[arg(long = "driver", value_name = "NAME=COMMAND", value_parser = parse_stand_in)]
    stand_ins: Vec<StandIn>,
    /// Print only the counts, as JSON
    #[arg(long)]
    json: bool,
    /// Be the process that cleans up after a drill. The drill starts this itself
    #[arg(long, hide = true)]
    warden: bool,
}

/// Another build of a driver.
#[derive(Clone)]
struct StandIn {
    driver: String,
    command: Vec<String>,
}

pub async fn run(args: Args) -> Outcome {
    if args.warden {
        return warden::serve().await;
    }
    let mut interrupt = Interrupt::catch()?;
    // Its commands are its own, so it can still drill them where they cannot be confined.
    let sandbox = crate::sandbox::trial();
    if let Err(refusal) = &sandbox {
        output::note(&format!("The drill's commands run unconfined, because {}", refusal.message));
    }
    let site = Website::open().await;
    let site = site.map_err(|cause| Failure::io("cannot listen on the loopback", &cause))?;
    let configuration = daemon::configuration(&args.stand_ins, sandbox.is_ok(), site.address);
    let warden = Warden::spawn(&configuration).await?;
    let home = warden.home.clone();
    let work = async { drill(&args, &Daemon::connect(home).await?, &site, &mut interrupt).await };
    let report = warden.watch_over(work).await;
    interrupt.conclude(report.and_then(|report| conclude(&report, args.json)))
}

async fn drill(
    args: &Args,
    daemon: &Daemon,
    site: &Website,
    interrupt: &mut Interrupt,
) -> Outcome<Report> {
    let (began, length) = (Instant::now(), Duration::from_secs(args.seconds.into()));
    // Short enough to type again.
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let (caller, faults) = (Caller::new(daemon), Faults::new(daemon));
    let (narrator, mut load) = (Narrator { is_silent: args.json }, Load::new(site));
    for driver in DRIVERS {
        faults.serving(driver).await?;
    }
    story::introduce(narrator, daemon, load.workers(), seed)?;

    let harm = async {
        story::tell(narrator, &faults, &caller, length).await?;
        storm::blow(narrator, &faults, &caller, seed, began + length).await
    };
    let footprints = load.run_during(&caller, async {
        tokio::select! {
            footprints = harm => footprints.map(Some),
            () = interrupt.pressed() => Ok(None),
        }
    });
    let footprints = footprints.await?;

    narrator.begin("check", "One last SIGKILL to each of them, so that no driver remembers.")?;
    for driver in DRIVERS {
        faults.kill(faults.serving(driver).await?).await?;
    }
    load.check(&caller).await;
    Ok(Report {
        seed,
        seconds: began.elapsed().as_secs_f64(),
        counts: caller.tally.counts(),
        faults: faults.dealt().total(),
        faults_by_kind: faults.dealt(),
        other_deaths: faults.other_deaths().await?,
        daemon: footprints,
        findings: caller.tally.findings(),
    })
}

fn conclude(report: &Report, as_json: bool) -> Outcome {
    let printed = if as_json {
        output::print_json(&serde_json::json!(report))
    } else {
        output::print(&report.render())
    };
    if report.has_passed() { printed } else { Err(Failure::silent(Exit::Failed)) }
}

fn parse_stand_in(text: &str) -> Result<StandIn, String> {
    let (driver, line) = text.split_once('=').ok_or("write it as in fs=./agentsd-fs")?;
    if !DRIVERS.contains(&driver) {
        let choices = suggest(driver, DRIVERS);
        return Err(format!("the drill has no driver {}; {choices}", quote(driver)));
    }
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words.ok_or("the command is empty, or has a quote that is not closed")?;
    let command = command::absolute(&words).map_err(|failure| failure.message)?;
    Ok(StandIn { driver: driver.to_owned(), command })
}
