//! Writes that wait for the operator.

use std::time::Duration;

use agentsd_runtime::driver::Caller;
use agentsd_runtime::syscalls::memory::{
    Accept, Accepted, CANDIDATE_BYTES, CANDIDATE_KEYS, Candidates, List, Read, Reject, Search,
    Write,
};
use agentsd_runtime::wire::OPERATOR;
use agentsd_runtime::{Code, clock};
use fastrand::Rng;

use crate::database::on_both;
use crate::oracle::{Oracle, some_key, some_words};
use crate::rig::{Rig, agent, attempt, delete, read, refused, search, until, write};

on_both!(
    staged_changes_are_seen_by_their_author_alone_until_they_are_accepted,
    keys_that_changed_meanwhile_stop_all_unless_they_are_overwritten,
    lists_and_scores_are_those_that_acceptance_will_bring,
    staging_and_accepting_happen_once_through_kills,
);

fn staging(id: &str) -> Caller {
    let mut caller = agent("ada");
    (caller.grant.candidate, caller.grant.scopes) = (Some(id.into()), vec!["team".into()]);
    caller
}

fn accept(id: &str) -> Accept {
    Accept { candidate: id.into(), overwrite: None }
}

/// In pages of two.
async fn staged(rig: &mut Rig, id: &str) -> Vec<String> {
    let (mut lines, mut after) = (Vec::new(), None);
    loop {
        let page =
            rig.operate(Candidates { candidate: id.into(), limit: Some(2), after }).await.unwrap();
        lines.extend(page.keys.into_iter().map(|it| {
            let marks =
                [(it.shared, " shared"), (it.deleted, " deleted"), (it.changed, " changed")];
            let marks = String::from_iter(marks.iter().filter(|mark| mark.0).map(|mark| mark.1));
            format!("{}/{}{marks}", it.scope, it.key)
        }));
        after = page.next;
        if after.is_none() {
            return lines;
        }
    }
}

async fn staged_changes_are_seen_by_their_author_alone_until_they_are_accepted(mut rig: Rig) {
    let (run, other, team) = (staging("run"), staging("ru"), || Some("team".to_owned()));
    rig.write_all([("kept", "old"), ("edited", "old"), ("gone", "old"), ("brief", "old")]).await;
    let guarded = |key, version| Write { if_version: Some(version), ..write(key, "new") };
    for (args, version) in [
        (guarded("edited", 1), 2),
        (guarded("edited", 2), 3),
        (guarded("added", 0), 1),
        (Write { scope: team(), ttl: Some(3600.0), ..write("edited", "ours") }, 1),
        (Write { ttl: Some(0.01), ..write("brief", "new") }, 2),
    ] {
        assert_eq!(rig.probe.call(&run, args).await.unwrap().version, version);
    }
    let expired = clock::now() + 0.01;
    refused(rig.probe.call(&run, guarded("edited", 1)).await, Code::Conflict, "at version 3");
    for (key, existed) in [("gone", true), ("gone", false), ("never", false), ("added", true)] {
        assert_eq!(rig.probe.call(&run, delete(key)).await.unwrap().existed, existed);
    }
    assert_eq!(rig.probe.call(&run, guarded("added", 0)).await.unwrap().version, 2);
    rig.restart().await.unwrap();
    until(async || clock::now() > expired).await;

    let own_view = rig.probe.call(&run, read("edited")).await.unwrap();
    assert_eq!((&own_view.value, own_view.version), (&"new".into(), 3));
    assert_eq!(rig.probe.call(&run, read("kept")).await.unwrap().value, "old".into());
    for key in ["gone", "brief"] {
        refused(rig.probe.call(&run, read(key)).await, Code::NotFound, key);
    }
    assert_eq!(
        rig.probe.call(&run, List::default()).await.unwrap().keys,
        ["added", "edited", "kept"]
    );
    for outsider in [&agent("ada"), &other] {
        let keys = rig.probe.call(outsider, List::default()).await.unwrap().keys;
        assert_eq!(keys, ["brief", "edited", "gone", "kept"]);
        assert_eq!(rig.probe.call(outsider, read("edited")).await.unwrap().value, "old".into());
        assert!(rig.probe.call(outsider, search("new")).await.unwrap().results.is_empty());
    }
    let all =
        ["ada/added", "ada/brief deleted", "ada/edited", "ada/gone deleted", "team/edited shared"];
    assert_eq!(staged(&mut rig, "run").await, all);

    refused(rig.probe.call(&run, accept("run")).await, Code::Denied, OPERATOR);
    let applied = Accepted { written: 3, deleted: 2, overwritten: 0 };
    assert_eq!(rig.operate(accept("run")).await.unwrap(), applied);
    assert_eq!(rig.operate(accept("run")).await.unwrap(), Accepted::default());
    assert!(staged(&mut rig, "run").await.is_empty());
    assert_eq!(rig.keys("").await, ["added", "edited", "kept"]);
    assert_eq!(rig.call(read("edited")).await.unwrap(), own_view);
    let shared = rig.probe.call(&other, Read { scope: team(), ..read("edited") }).await.unwrap();
    assert!(shared.value == "ours".into() && shared.expires > Some(expired));
    refused(rig.operate(accept("")).await, Code::Invalid, "`candidate`");
}

async fn keys_that_changed_meanwhile_stop_all_unless_they_are_overwritten(mut rig: Rig) {
    rig.write_all([("calm", "old"), ("deleted", "old"), ("raced", "old")]).await;
    for id in ["one", "two"] {
        for key in ["calm", "created", "deleted", "raced"] {
            rig.probe.call(&staging(id), write(key, id)).await.unwrap();
        }
    }
    rig.write_all([("created", "theirs"), ("raced", "theirs"), ("raced", "theirs")]).await;
    rig.call(delete("deleted")).await.unwrap();
    // Writing it again does not make the change go unnoticed.
    rig.probe.call(&staging("one"), write("raced", "one")).await.unwrap();

    refused(
        rig.operate(accept("one")).await,
        Code::Conflict,
        "`created`, `deleted`, `raced` changed",
    );
    let all = ["ada/calm", "ada/created changed", "ada/deleted changed", "ada/raced changed"];
    assert_eq!(staged(&mut rig, "one").await, all);
    assert_eq!(rig.call(read("calm")).await.unwrap().value, "old".into());

    let forced = rig.operate(Accept { overwrite: Some(true), ..accept("one") }).await.unwrap();
    assert_eq!(forced, Accepted { written: 4, deleted: 0, overwritten: 3 });
    for discarded in [4, 0] {
        assert_eq!(
            rig.operate(Reject { candidate: "two".into() }).await.unwrap().discarded,
            discarded
        );
    }
    assert_eq!(rig.operate(accept("two")).await.unwrap(), Accepted::default());
    let raced = rig.probe.call(&staging("two"), read("raced")).await.unwrap();
    assert_eq!((raced.value, raced.version), ("one".into(), 4));
}

async fn lists_and_scores_are_those_that_acceptance_will_bring(mut rig: Rig) {
    let (run, random, mut oracle) = (staging("run"), &mut Rng::with_seed(4), Oracle::default());
    for caller in [&agent("ada"), &agent("ada"), &run] {
        // The local index then has the first round in a segment, and the second in its journal.
        if oracle.0.len() < 60 {
            rig.until_indexed().await;
        }
        let change = |_| {
            let (key, text) = (some_key(random, 120), some_words(random, 12));
            if random.u8(..4) == 0 {
                oracle.0.remove(&key);
                return rig.begin(caller, delete(&key));
            }
            oracle.0.insert(key.clone(), text.clone());
            rig.begin(caller, write(&key, &*text))
        };
        for id in Vec::from_iter((0..80).map(change)) {
            rig.probe.answer(id).await.unwrap();
        }
    }
    let questions = ["", "w1/"].repeat(4).into_iter().map(|prefix| (prefix, some_words(random, 4)));
    let (questions, mut answers) = (Vec::from_iter(questions), Vec::new());
    for caller in [&run, &agent("ada")] {
        for (prefix, query) in &questions {
            let args = Search { limit: Some(15), prefix: Some((*prefix).into()), ..search(query) };
            let hits = rig.probe.call(caller, args).await.unwrap().results;
            oracle.check(query, prefix, 15, &hits);
            answers.push(hits);
        }
        let (mut keys, mut after) = (Vec::new(), Some(String::new()));
        while after.is_some() {
            let args = List { prefix: Some("w1/".into()), limit: Some(3), after, scope: None };
            let page = rig.probe.call(caller, args).await.unwrap();
            keys.extend(page.keys);
            after = page.next;
        }
        assert!(keys.iter().eq(oracle.0.keys().filter(|key| key.starts_with("w1/"))), "{keys:?}");
        rig.operate(accept("run")).await.unwrap();
    }
    assert_eq!(answers[..questions.len()], answers[questions.len()..]);
}

async fn staging_and_accepting_happen_once_through_kills(mut rig: Rig) {
    let keys = Vec::from_iter((0..20).map(|key| format!("{key:02}")));
    for round in 1..=6 {
        let staged = |key: &str, repeats| Caller {
            key: Some(format!("{round}-{key}")),
            repeats,
            ..staging("run")
        };
        let ids = Vec::from_iter(keys.iter().map(|key| rig.begin(&staged(key, 0), write(key, 0))));
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..30))).await;
        rig.kill().await;
        let mut unanswered = Vec::new();
        for (key, id) in keys.iter().zip(ids) {
            unanswered.extend(rig.probe.answer(id).await.is_err().then_some(key));
        }
        rig.restart().await.unwrap();
        for key in unanswered {
            assert_eq!(
                rig.probe.call(&staged(key, 1), write(key, 0)).await.unwrap().version,
                round
            );
        }

        let operator = |repeats| Caller { agent: OPERATOR.into(), ..attempt(round, repeats) };
        rig.begin(&operator(0), accept("run"));
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..30))).await;
        rig.restart().await.unwrap();
        assert_eq!(rig.probe.call(&operator(1), accept("run")).await.unwrap().written, 20);
        for key in &keys {
            assert_eq!(rig.call(read(key)).await.unwrap().version, round);
        }
    }
}

/// The bound is the layer's, so one back end shows it.
#[tokio::test]
async fn a_candidate_is_bounded_and_leaves_nothing_behind() {
    let (mut rig, run) = (Rig::new().await, staging("run"));
    let large = |key| write(key, vec![0_u8; CANDIDATE_BYTES / 3]);
    for key in ["a", "b", "b"] {
        rig.probe.call(&run, large(key)).await.unwrap();
    }
    refused(rig.probe.call(&run, large("c")).await, Code::TooLarge, &CANDIDATE_KEYS.to_string());
    rig.probe.call(&run, delete("a")).await.unwrap();
    rig.probe.call(&run, large("c")).await.unwrap();
    assert_eq!(rig.operate(Reject { candidate: "run".into() }).await.unwrap().discarded, 3);
    until(async || ["heads", "retired"].iter().all(|table| rig.rows(table) == Some(0))).await;
}
