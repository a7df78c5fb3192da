//! What an agent that reads none of its answers costs the daemon, and its neighbour.

use std::time::Duration;

use agentsd_runtime::wire::limits::{KIB, MIB};
use anyhow::Result;

use crate::connection::Request;
use crate::daemon::{AGENT, Daemon, NEIGHBOUR};
use crate::report::Bound::Below;
use crate::report::{Row, Unit};
use crate::rounds::{self, quantile};

const UNREAD_BYTES: usize = 2048 * MIB;
/// Enough for a daemon with no bound to take it all in.
const NEGLECT: Duration = Duration::from_secs(5);

/// With as many answers as a connection may have open, and with answers as large as a frame allows.
pub fn unread() -> Result<Vec<Row>> {
    Ok([in_answers_of(2 * MIB)?, in_answers_of(15 * MIB)?].into_iter().flatten().collect())
}

fn in_answers_of(bytes: usize) -> Result<[Row; 4]> {
    let daemon = Daemon::start()?;
    let (mut agent, mut neighbour) = (daemon.connect(AGENT)?, daemon.connect(NEIGHBOUR)?);
    // From the driver that the neighbour keeps busy, which is the harder case.
    let small = Request::new(daemon.file_to_read(AGENT, KIB)?);
    let large = Request::new(daemon.file_to_read(NEIGHBOUR, bytes)?);
    let calls = UNREAD_BYTES.div_ceil(bytes);
    (0..calls).for_each(|_| neighbour.queue(&large));
    neighbour.flush()?;

    let mut times = rounds::time_each(rounds::lasting(NEGLECT), || agent.round_trip(&small))?;
    let peak = daemon.peak_rss()?;
    // Refusing the calls would be a cheap way to stay small.
    let mut delivered = 0;
    for _ in 0..calls {
        delivered += u32::from(neighbour.receive()?.0 == "ok");
    }

    let what = format!("Peak RSS, 2 GiB unread in answers of {} MiB", bytes / MIB);
    let share = 100.0 * f64::from(delivered) / calls as f64;
    Ok([
        Row::new(what, peak, Unit::Mebibytes).figure_must_be(Below(400.0)),
        Row::new("Another agent's `fs.read` meanwhile", quantile(&mut times, 50), Unit::Seconds),
        Row::new("Its slowest", quantile(&mut times, 100), Unit::Seconds),
        Row::new("Answers that were `ok` when read at last", share, Unit::Percent),
    ])
}
