//! The index against the formula, with every step of upkeep at any moment and on a made-up clock.

#[path = "../../../tests/driver/oracle.rs"]
mod oracle;

use std::collections::BTreeMap;

use agentsd_runtime::store::redb::backends::InMemoryBackend;
use agentsd_runtime::store::redb::{Builder, Database, ReadableDatabase, ReadableTableMetadata};
use agentsd_runtime::syscalls::memory::Hit;
use agentsd_runtime::wire::Payload;
use fastrand::Rng;
use oracle::{Oracle, some_key, some_words};

use super::segment::PAGE_DOCS;
use super::*;
use crate::backend::{Put, Question};
use crate::local::tables::{self, FORMAT};
use crate::scope::Scope;

const SLOW: Pace = Pace { entries: 9, text_bytes: 600, merged_bytes: 700, discarded_rows: 3 };

struct World {
    database: Database,
    now: f64,
}

impl World {
    fn new() -> Self {
        let database = Builder::new().create_with_backend(InMemoryBackend::new()).unwrap();
        let world = Self { database, now: 1000.0 };
        for &table in FORMAT.tables {
            world.commit(|transaction| Ok(transaction.open_table(table).map(drop)?));
        }
        world
    }

    fn commit<T>(&self, job: impl FnOnce(&WriteTransaction) -> Outcome<T>) -> T {
        let transaction = self.database.begin_write().unwrap();
        let result = job(&transaction).unwrap();
        transaction.commit().unwrap();
        result
    }

    /// An empty text stands for a value that has none.
    fn write(
        &self,
        transaction: &WriteTransaction,
        scope: &[u8],
        key: &str,
        text: &str,
        ttl: Option<f64>,
    ) -> Outcome<()> {
        let value = if text.is_empty() { Payload::of(&7) } else { Payload::of(text) };
        let put = Put {
            value: value.as_bytes().into(),
            version: 1,
            expires: ttl.map(|ttl| self.now + ttl),
        };
        tables::write(transaction, &[scope, key.as_bytes()].concat(), &put)
    }

    fn step(&self, scope: &[u8], flush: bool, pace: &Pace) -> bool {
        let plan = if flush { plan_flush } else { plan_chore };
        let change = plan(&self.database.begin_read().unwrap(), scope, pace).unwrap();
        change.map(|change| self.commit(|transaction| change.apply(transaction))).is_some()
    }

    fn settle(&self, scope: &[u8], pace: &Pace) {
        while self.step(scope, true, pace) | self.step(scope, false, pace) {}
    }

    fn ask(&self, scope: &[u8], question: Question, awaited: Option<u64>) -> Answer {
        let inquiry = Inquiry { scope: scope.to_vec(), question, abandoned: Default::default() };
        search(&self.database.begin_read().unwrap(), &inquiry, awaited, self.now).unwrap()
    }

    fn search(&self, scope: &[u8], text: &str, prefix: &str, limit: usize) -> Vec<Hit> {
        match self.ask(
            scope,
            Question { text: text.into(), prefix: prefix.into(), limit, ..Question::default() },
            Some(0),
        ) {
            Answer::Found(findings) => findings.hits,
            _ => panic!("no answer"),
        }
    }

    fn manifest(&self, scope: &[u8]) -> Manifest {
        self.commit(|transaction| Manifest::load(&transaction.open_table(MANIFESTS)?, scope))
    }

    fn rows(&self, table: Table) -> u64 {
        self.database.begin_read().unwrap().open_table(table).unwrap().len().unwrap()
    }
}

fn own(agent: &str) -> Vec<u8> {
    tables::address(&Scope::Own(agent.into()), "")
}

#[test]
fn scores_follow_the_formula_through_any_history() {
    let mut burials_in_a_copy = 0;
    for seed in 0..6 {
        let (mut world, random) = (World::new(), &mut Rng::with_seed(seed));
        let (scopes, keys) = ([own("ada"), own("adam")], [12, 60, 150][random.usize(..3)]);
        // So that the documents lie on both sides of a page's end.
        let near_the_edge =
            Manifest { flushed_to: PAGE_DOCS as u64 - 100, ..world.manifest(&scopes[0]) };
        world.commit(|transaction| near_the_edge.save(transaction, &scopes[0]));
        let mut notes = [BTreeMap::<String, (String, f64)>::new(), BTreeMap::new()];
        for _ in 0..900 {
            let which = usize::from(random.u8(..5) == 0);
            let (scope, notes, key) = (&scopes[which], &mut notes[which], some_key(random, keys));
            match random.u8(..20) {
                0..8 => {
                    let text =
                        if random.u8(..4) == 0 { String::new() } else { some_words(random, 50) };
                    let ttl = (random.u8(..4) == 0).then(|| 20.0 * random.f64());
                    world.commit(|transaction| world.write(transaction, scope, &key, &text, ttl));
                    notes.insert(key, (text, world.now + ttl.unwrap_or(f64::INFINITY)));
                }
                8 | 9 => {
                    let address = [scope, key.as_bytes()].concat();
                    world.commit(|transaction| tables::delete(transaction, &address));
                    notes.remove(&key);
                }
                10 if random.u8(..3) > 0 => world.now += 3.0 * random.f64(),
                10 => drop(world.commit(|transaction| tables::reclaim(transaction, world.now))),
                11 | 12 => {
                    world.step(scope, true, &SLOW);
                    let merge = world.manifest(scope).merge;
                    burials_in_a_copy += merge.map_or(0, |merge| merge.output.dead.documents);
                }
                13..17 => drop(world.step(scope, false, &SLOW)),
                _ => {
                    let live = notes.iter().filter(|(_, (_, expires))| world.now < *expires);
                    let oracle =
                        Oracle(live.map(|(key, it)| (key.clone(), it.0.clone())).collect());
                    let (query, prefix) =
                        (some_words(random, 4), ["", "", "w1/"][random.usize(..3)]);
                    let limit = [1, 5, 1000][random.usize(..3)];
                    oracle.check(
                        &query,
                        prefix,
                        limit,
                        &world.search(scope, &query, prefix, limit),
                    );
                }
            }
        }

        for (scope, notes) in scopes.iter().zip(notes) {
            for key in notes.keys() {
                let address = [scope, key.as_bytes()].concat();
                world.commit(|transaction| tables::delete(transaction, &address));
            }
            world.settle(scope, &SLOW);
        }
        assert_eq!(
            [JOURNAL, SEGMENTS, CHORES].map(|table| world.rows(table)),
            [0; 3],
            "seed {seed}"
        );
    }
    assert!(burials_in_a_copy > 0, "no document died in the middle of a merge");
}

#[test]
fn lists_longer_than_a_block_survive_merges_and_segments_stay_few() {
    let (world, scope, random) = (World::new(), own("ada"), &mut Rng::with_seed(1));
    let (pace, mut oracle) = (Pace { entries: 100, merged_bytes: 9000, ..PACE }, Oracle::default());
    for _ in 0..6 {
        world.commit(|transaction| {
            for _ in 0..PAGE_DOCS / 5 {
                let (key, text) = (some_key(random, 6000), some_words(random, 3) + " w0");
                world.write(transaction, &scope, &key, &text, None)?;
                oracle.0.insert(key, text);
            }
            Ok(())
        });
        world.settle(&scope, &pace);
        assert!(world.manifest(&scope).segments.len() <= 3);
        oracle.check("w0 runs w3", "w2/", 1000, &world.search(&scope, "w0 runs w3", "w2/", 1000));
    }
}

#[test]
fn a_long_journal_is_left_to_upkeep_unless_that_has_been_waited_for() {
    for (entries, text) in [(200, "w1".to_owned()), (1, "w1 ".repeat(50_000))] {
        let (world, scope) = (World::new(), own("ada"));
        world.commit(|transaction| {
            (0..entries)
                .try_for_each(|key| world.write(transaction, &scope, &key.to_string(), &text, None))
        });
        let question = || Question { text: "w1".into(), limit: 1, ..Question::default() };
        for awaited in [None, Some(entries + 1)] {
            let answer = world.ask(&scope, question(), awaited);
            assert!(matches!(answer, Answer::Behind { journal_end } if journal_end == entries + 1));
        }
        assert_eq!(world.search(&scope, "w1", "", 1)[0].key, "0");
    }
}

#[test]
fn a_value_without_text_is_rewritten_at_no_cost_to_the_index() {
    let (world, scope) = (World::new(), own("ada"));
    for _ in 0..3 {
        world.commit(|transaction| world.write(transaction, &scope, "counter", "", None));
    }
    assert_eq!(world.rows(JOURNAL), 1);
}
