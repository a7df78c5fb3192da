//! How fast `memory.search` is, beside SQLite's FTS5 over the same notes.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use agentsd_runtime::syscalls::memory;
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::host;
use crate::rounds::{self, ROUND, median_time};
use crate::table::{Row, Target, Unit};

const VOCABULARY: usize = 200_000;
/// The commonest words of English. The rest of the vocabulary is made up.
const COMMONEST: &str = "the of and to a in is that it for was on with as be by at this not are";
/// Ranks in the vocabulary. Of 100,000 notes, a rare word is in 5 to 10, a common one in a tenth.
const RARE: Range<usize> = 50_000..100_000;
const COMMON: Range<usize> = 20..70;
const IN_FLIGHT: usize = 256;
const NOTES_AT_ONCE: usize = 10_000;

/// At 100,000 notes.
pub fn search() -> Result<Vec<Row>> {
    let mut contest = Contest::start()?;
    let mut rows = vec![contest.fill_to(100_000)?];
    let targets = [Some(Target::AtMost(2.0)), Some(Target::Below(1.0)), None, None];
    for (kind, target) in contest.kinds().iter().zip(targets) {
        rows.extend(kind.rows(contest.race(kind)?, target));
    }
    rows.push(contest.peak_memory()?);
    Ok(rows)
}

/// With ten times the notes, each word is in ten times as many, so that is ten times the work.
pub fn million() -> Result<Vec<Row>> {
    let mut contest = Contest::start()?;
    let [rare, common, ..] = contest.kinds();
    contest.fill_to(100_000)?;
    let before = [contest.race(&rare)?, contest.race(&common)?];
    let mut rows = vec![contest.fill_to(1_000_000)?];
    for (kind, [earlier, _]) in [rare, common].iter().zip(before) {
        let times = contest.race(kind)?;
        rows.extend(kind.rows(times, None));
        let growth = Row::new("growth since 100,000 notes", times[0] / earlier, Unit::Times);
        rows.push(growth.with_target(Target::AtMost(10.0)));
    }
    rows.push(contest.peak_memory()?);
    Ok(rows)
}

/// Queries of one kind.
struct Kind {
    name: &'static str,
    limit: u64,
    queries: Vec<String>,
}

impl Kind {
    fn rows(&self, [ours, theirs]: [f64; 2], target: Option<Target>) -> [Row; 3] {
        let ratio = Row::new("ratio", ours / theirs, Unit::Times);
        [
            Row::new(format!("memory.search, {}", self.name), ours, Unit::Seconds),
            Row::new("FTS5, in its own process", theirs, Unit::Seconds),
            target.into_iter().fold(ratio, Row::with_target),
        ]
    }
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
            Kind { name: "a common word, limit 1,000", limit: 1000, queries: common },
        ]
    }

    /// Gives both sides the same notes, and checks that they find the same.
    fn fill_to(&mut self, total: usize) -> Result<Row> {
        let (added, mut seconds) = (total - self.notes, 0.0);
        while self.notes < total {
            let numbers = self.notes..self.notes + NOTES_AT_ONCE;
            let notes =
                Vec::from_iter(numbers.map(|n| (format!("note/{n}"), self.language.note())));
            self.notes += notes.len();
            let began = Instant::now();
            self.write(&notes)?;
            // A search waits for the index, so that its upkeep is paid for.
            self.agent.call(search_for("nothing", 1))?;
            seconds += began.elapsed().as_secs_f64();
            self.peer.tell(&json!(["add", notes]))?;
            self.peer.ask(&json!(["count", "nothing"]))?;
        }
        for word in self.language.words(RARE, 20) {
            let ours = self.agent.call(search_for(&word, 10_000))?.results.len();
            let theirs = self.peer.ask(&json!(["count", word]))?;
            ensure!(ours as f64 == theirs, "{ours} notes have `{word}`, and {theirs} for FTS5");
        }
        let what = format!("notes written and indexed, up to {total}");
        Ok(Row::new(what, added as f64 / seconds, Unit::PerSecond))
    }

    fn write(&mut self, notes: &[(String, String)]) -> Result<()> {
        for turn in 0..notes.len() + IN_FLIGHT {
            if turn >= IN_FLIGHT && self.agent.receive()?.0 != "ok" {
                self.agent.result()?;
            }
            if let Some((key, text)) = notes.get(turn) {
                let (key, value) = (key.clone(), text.as_str().into());
                self.agent.queue(&Request::new(memory::Write { key, value, ..Default::default() }));
            }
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
        let round = json!(["search", ROUND.as_secs_f64(), limit, queries]);
        rounds::alternate([&mut ours, &mut || self.peer.ask(&round)])
    }

    fn peak_memory(&self) -> Result<Row> {
        let driver = self.daemon.drivers()?.into_iter().find(|it| it.name == memory::FAMILY);
        let driver = driver.filter(|driver| driver.restarts == 0).and_then(|driver| driver.pid);
        let pid = driver.context("the memory driver did not last")?;
        let peak = host::mebibytes(&format!("/proc/{pid}/status"), "VmHWM")?;
        let row = Row::new("peak RSS of the memory driver", peak, Unit::Mebibytes);
        Ok(row.with_target(Target::Below(100.0)))
    }
}

fn search_for(query: &str, limit: u64) -> memory::Search {
    memory::Search { query: query.into(), limit: Some(limit), ..Default::default() }
}

/// Words that look like English and take its endings, as frequent as Zipf's law says.
struct Language {
    /// The commonest first.
    stems: Vec<String>,
    /// By rank: the frequencies up to it, summed.
    shares: Vec<f64>,
    random: Rng,
}

impl Language {
    fn new() -> Self {
        let made_up = (0..).map(made_up_stem);
        let stems =
            COMMONEST.split(' ').map(String::from).chain(made_up).take(VOCABULARY).collect();
        let shares = (1..=VOCABULARY).scan(0.0, |sum, rank| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        });
        Self { stems, shares: shares.collect(), random: Rng::with_seed(1) }
    }

    fn words(&mut self, ranks: Range<usize>, count: usize) -> Vec<String> {
        (0..count).map(|_| self.stems[self.random.usize(ranks.clone())].clone()).collect()
    }

    /// Sentences of 60 words in all, on average.
    fn note(&mut self) -> String {
        let mut note = String::new();
        for _ in 0..self.random.usize(40..=80) {
            let share = self.random.f64() * self.shares[VOCABULARY - 1];
            let rank = self.shares.partition_point(|&sum| sum < share);
            note.push_str(&self.stems[rank]);
            if rank >= COMMON.start {
                note.push_str(["s", "ed", "ing"].get(self.random.usize(..8)).unwrap_or(&""));
            }
            note.push_str([". ", ", "].get(self.random.usize(..16)).unwrap_or(&" "));
        }
        note
    }
}

/// A different one for each number, and longer for a larger. Its last letters are no suffix to any
/// stemmer, so both sides take the same words for the same.
fn made_up_stem(mut number: usize) -> String {
    const ONSETS: [&str; 20] = [
        "b", "c", "d", "f", "g", "h", "j", "l", "m", "n", "p", "r", "s", "t", "v", "w", "br", "ch",
        "pl", "st",
    ];
    const VOWELS: [&str; 5] = ["a", "e", "i", "o", "u"];
    const CODAS: [&str; 7] = ["ck", "mp", "nk", "rd", "sh", "rn", "ft"];

    let (coda, mut stem) = (CODAS[number % CODAS.len()], String::new());
    loop {
        stem.extend([ONSETS[number % ONSETS.len()], VOWELS[number / ONSETS.len() % VOWELS.len()]]);
        number /= ONSETS.len() * VOWELS.len();
        if number == 0 {
            return stem + coda;
        }
    }
}

/// `fts5.py`, which says what the commands are.
struct Fts5 {
    process: Child,
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    _folder: TempDir,
}

impl Fts5 {
    fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("fts5.py")]).arg(folder.path().join("notes.db"));
        let process = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.context("cannot run python3, which brings SQLite; install it")?;
        let (commands, answers) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        Ok(Self { process, commands, answers: BufReader::new(answers), _folder: folder })
    }

    fn tell(&mut self, command: &Value) -> Result<()> {
        Ok(self.commands.write_all(format!("{command}\n").as_bytes())?)
    }

    fn ask(&mut self, command: &Value) -> Result<f64> {
        self.tell(command)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        answer.trim().parse().context("FTS5 gave no answer")
    }
}

impl Drop for Fts5 {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
