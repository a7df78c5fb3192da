//! What is measured. Each measurement starts daemons of its own, so none depends on another.

mod calls;
mod capture;
mod commands;
mod files;
mod idle;
mod kaos;
mod mcp;
mod recovery;
mod runs;
mod scale;
mod search;
mod unread;
mod writes;

use anyhow::Result;

use crate::report::Row;

type Measurement = (&'static str, fn() -> Result<Vec<Row>>);

const USUAL: &[Measurement] = &[
    ("latency", calls::latency),
    ("read", calls::read),
    ("dbus", calls::dbus),
    ("throughput", calls::throughput),
    ("stream", files::stream),
    ("kill", recovery::kill),
    ("replace", recovery::replace),
    ("write", writes::bytes),
    ("notes", writes::notes),
    ("idle", idle::footprint),
    ("status", idle::status),
    ("sessions", scale::sessions),
    ("timers", scale::timers),
    ("unread", unread::unread),
    ("command", commands::start),
    ("output", commands::output),
    ("grep", files::grep),
    ("search", search::search),
    ("kaos", kaos::readtext),
    ("mcp", mcp::mcp),
    ("capture", capture::capture),
    ("run", runs::start),
];

/// Each takes minutes, so it runs only by name.
const SLOW: &[Measurement] =
    &[("walks", files::walks), ("million", search::million), ("audit", calls::audit)];

pub fn names() -> impl Iterator<Item = &'static str> {
    USUAL.iter().chain(SLOW).map(|&(name, _)| name)
}

pub fn chosen(names: &[String]) -> Vec<Measurement> {
    if names.is_empty() {
        return USUAL.to_vec();
    }
    let is_named = |(name, _): &Measurement| names.iter().any(|it| it == name);
    USUAL.iter().chain(SLOW).copied().filter(is_named).collect()
}
