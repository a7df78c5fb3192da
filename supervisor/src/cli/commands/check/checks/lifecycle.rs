//! A driver's life: start, pings, drain, succession and end.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::control;
use agentsd_runtime::text::clip;
use agentsd_runtime::wire::Payload;
use anyhow::{Context, bail, ensure};
use tokio::time::timeout;

use super::frames::samples;
use super::{Bench, Verdict, passed, skipped};
use crate::cli::commands::check::subject::{ending, failed};

pub async fn starts(bench: &Bench) -> Verdict {
    match bench.greeted().await?.try_start().await? {
        Ok(_) => passed("starts on an empty state folder"),
        Err(error) if error.code == Code::Unavailable => {
            let why = clip(&error.message, 300);
            skipped(format!("it is absent on this machine, so the rest is unchecked: {why}"))
        }
        Err(error) => Err(failed(control::START, &error)),
    }
}

pub async fn answers_pings(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    driver.ping().await?;
    if driver.probe.hello.session_ended {
        let ended = Payload::of(&control::SessionEnded { session: 1 });
        let id = driver.begin_control(control::SESSION_ENDED, ended);
        let _either_way = driver.answer(id).await?;
    }
    driver.ping().await?;
    passed("answers the watchdog")
}

pub async fn drains(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    let mut repeatable = Vec::new();
    for sample in samples(bench) {
        let id = driver.begin(&bench.caller(), &sample.call, sample.args.clone());
        let spec = driver.probe.hello.calls.iter().find(|spec| spec.name == sample.call);
        if spec.is_some_and(|spec| spec.is_repeatable(&sample.args)) {
            repeatable.push((id, sample.call));
        }
    }
    driver.drain().await?;
    for (id, call) in repeatable {
        ensure!(driver.is_answered(id), "it answered driver.drain while {call} was open");
    }
    driver.ping().await.context("after the drain")?;
    passed("drains, and lives on until it is dismissed")
}

pub async fn makes_way(bench: &Bench) -> Verdict {
    let mut old = bench.started().await?;
    let mut new = bench.replace(&mut old).await?;
    new.ping().await?;
    // A rollback is a replace too, and by then the first process may have gone.
    bench.replace(&mut new).await?.ping().await?;
    passed("a new process starts while the drained one lives")
}

pub async fn exits(bench: &Bench) -> Verdict {
    let (mut driver, patience) = (bench.started().await?, bench.plan.patience);
    driver.ping().await?;
    let mut child = driver.probe.close();
    match timeout(patience, child.wait()).await {
        Ok(status) => passed(format!("{} when descriptor 3 closed", ending(status?))),
        Err(_) => bail!("it still runs {patience:?} after descriptor 3 closed"),
    }
}

pub async fn starts_after_a_kill(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    for sample in samples(bench) {
        let id = driver.begin(&bench.caller(), &sample.call, sample.args);
        let _either_way = driver.answer(id).await?;
    }
    bench.crash(driver).await?.ping().await?;
    passed("starts again after SIGKILL")
}

pub async fn keeps_properly(bench: &Bench) -> Verdict {
    let seen = bench.seen.borrow();
    match (&seen.refused_keep, seen.keeps) {
        (Some(refusal), _) => bail!("{refusal}"),
        (None, 0) => skipped("it left nothing with the supervisor"),
        (None, _) => {
            passed("what it left with the supervisor was taken, and given to its successors")
        }
    }
}
