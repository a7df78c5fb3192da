//! What is measured. Each measurement starts daemons of its own, so none depends on another.

mod capture;
mod commands;
mod files;
mod footprint;
mod kaos;
mod mcp;
mod recovery;
mod runs;
mod search;
mod speed;

use anyhow::Result;

use crate::table::Row;

type Measure = fn() -> Result<Vec<Row>>;

pub const MEASUREMENTS: &[(&str, Measure)] = &[
    ("latency", speed::latency),
    ("throughput", speed::throughput),
    ("audit", speed::audit),
    ("idle", footprint::idle),
    ("unread", footprint::unread),
    ("read", speed::read),
    ("write", speed::write),
    ("kill", recovery::kill),
    ("replace", recovery::replace),
    ("command", commands::start),
    ("output", commands::output),
    ("grep", files::grep),
    ("walks", files::walks),
    ("search", search::search),
    ("million", search::million),
    ("kaos", kaos::readtext),
    ("mcp", mcp::mcp),
    ("capture", capture::capture),
    ("run", runs::start),
];
