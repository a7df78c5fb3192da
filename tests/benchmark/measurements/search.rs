//! How fast `memory.search` is, beside SQLite's FTS5 over the same notes.

use agentsd_runtime::syscalls::memory;
use anyhow::{Context, Result, ensure};

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::host;
use crate::language::{COMMON, Language, RARE};
use crate::peers::fts5::{self, Fts5};
use crate::report::Bound::{AtMost, Below};
use crate::report::{Row, TENTH, Unit};
use crate::rounds::{self, median_time};

const NOTES_AT_ONCE: usize = 10_000;

pub fn search() -> Result<Vec<Row>> {
    let mut contest = Contest::start()?;
    contest.fill_to(100_000)?;
    let [rare, common, paragraph, many] = contest.kinds().map(|kind| -> Result<Row> {
        let what = format!("Search of 100,000 notes, {}", kind.name);
        Ok(Row::beside(fts5::NAME, what, contest.race(&kind)?, Unit::Seconds))
    });
    let (rare, common) = (rare?.ratio_must_be(AtMost(2.0)), common?.ratio_must_be(Below(1.0)));
    Ok(vec![rare, common, paragraph?, many?, contest.peak_memory()?])
}

/// With ten times the notes, each word is in ten times as many, so that is ten times the work.
pub fn million() -> Result<Vec<Row>> {
    let (mut contest, mut rows) = (Contest::start()?, Vec::new());
    let [rare, common, ..] = contest.kinds();
    contest.fill_to(100_000)?;
    let before = [contest.race(&rare)?, contest.race(&common)?];
    contest.fill_to(1_000_000)?;
    for (kind, [earlier, _]) in [rare, common].iter().zip(before) {
        let (what, times) =
            (format!("Search of a million notes, {}", kind.name), contest.race(kind)?);
        rows.extend([
            Row::beside(TENTH, what, [times[0], earlier], Unit::Seconds)
                .ratio_must_be(AtMost(10.0)),
            Row::beside(fts5::NAME, "The same", times, Unit::Seconds),
        ]);
    }
    rows.push(contest.peak_memory()?);
    Ok(rows)
}

/// A search waits until all that was written before it is in the index.
pub fn wait_for_index(agent: &mut Connection) -> Result<()> {
    agent.call(search_for("nothing", 1)).map(drop)
}

/// Queries of one kind.
struct Kind {
    name: &'static str,
    limit: u64,
    queries: Vec<String>,
}

struct Contest {
    agent: Connection,
    daemon: Daemon,
    peer: Fts5,
    language: Language,
    notes: usize,
}

impl Contest {
    fn start() -> Result<Self> {
        let daemon = Daemon::start()?;
        let (agent, peer) = (daemon.connect(AGENT)?, Fts5::start()?);
        Ok(Self { agent, daemon, peer, language: Language::new(), notes: 0 })
    }

    fn kinds(&mut self) -> [Kind; 4] {
        let language = &mut self.language;
        let (rare, common) = (language.words(RARE, 500), language.words(COMMON, 50));
        let paragraphs = (0..20).map(|_| language.note()).collect();
        [
            Kind { name: "a rare word", limit: 10, queries: rare },
            Kind { name: "a common word", limit: 10, queries: common.clone() },
            Kind { name: "a paragraph", limit: 10, queries: paragraphs },
            Kind { name: "1,000 results", limit: 1000, queries: common },
        ]
    }

    /// Gives both sides the same notes, and checks that they find the same.
    fn fill_to(&mut self, total: usize) -> Result<()> {
        while self.notes < total {
            let numbers = self.notes..self.notes + NOTES_AT_ONCE;
            let notes =
                Vec::from_iter(numbers.map(|n| (format!("note/{n}"), self.language.note())));
            self.notes += notes.len();
            self.peer.add(&notes)?;
            self.agent.call_all(notes.into_iter().map(|(key, text)| memory::Write {
                key,
                value: text.as_str().into(),
                ..Default::default()
            }))?;
            wait_for_index(&mut self.agent)?;
        }
        for word in self.language.words(RARE, 20) {
            let ours = self.agent.call(search_for(&word, 10_000))?.results.len();
            let theirs = self.peer.count(&word)?;
            ensure!(ours as f64 == theirs, "{ours} notes have `{word}`, and {theirs} for FTS5");
        }
        Ok(())
    }

    /// Our median seconds, and FTS5's.
    fn race(&mut self, Kind { limit, queries, .. }: &Kind) -> Result<[f64; 2]> {
        let requests =
            Vec::from_iter(queries.iter().map(|it| Request::new(search_for(it, *limit))));
        let mut ours = || {
            // From the first in each round, as FTS5 is asked.
            let mut requests = requests.iter().cycle();
            median_time(|| self.agent.round_trip(requests.next().context("no queries")?))
        };
        rounds::alternate([&mut ours, &mut || self.peer.search(*limit, queries)])
    }

    fn peak_memory(&self) -> Result<Row> {
        let driver = self.daemon.drivers()?.into_iter().find(|it| it.name == memory::FAMILY);
        let driver = driver.filter(|driver| driver.restarts == 0).and_then(|driver| driver.pid);
        let pid = driver.context("the memory driver did not last")?;
        let row = Row::new("Peak RSS of the memory driver", host::peak_rss(pid)?, Unit::Mebibytes);
        Ok(row.figure_must_be(Below(100.0)))
    }
}

fn search_for(query: &str, limit: u64) -> memory::Search {
    memory::Search { query: query.into(), limit: Some(limit), ..Default::default() }
}
