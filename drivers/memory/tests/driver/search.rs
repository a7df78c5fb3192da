//! `memory.search`: what is found, in which order, and that no fault changes either.

use std::time::Duration;

use agentsd_runtime::syscalls::control;
use agentsd_runtime::syscalls::memory::{Found, QUERY_BYTES, Search, Write};
use agentsd_runtime::wire::Frame;
use agentsd_runtime::{Code, clock};
use fastrand::Rng;
use rmpv::Value;

use crate::database::on_both;
use crate::oracle::{Oracle, some_key, some_words};
use crate::rig::{Rig, agent, attempt, delete, read, refused, search, until, write};

on_both!(
    english_is_stemmed_and_case_and_accents_are_folded,
    chinese_and_japanese_are_found_in_unspaced_text,
    nothing_in_a_query_is_syntax,
    text_is_found_at_any_depth_and_bytes_are_not_text,
    a_word_at_the_end_of_a_long_value_is_found_and_shown,
    another_scope_changes_neither_results_nor_scores,
    a_paragraph_finds_a_thousand_keys_and_equal_scores_are_sorted_by_key,
    scores_follow_the_formula_through_kills,
    long_searches_hold_up_no_other_call_and_end_with_a_cancel,
);

/// Asks while the notes are in the journal, as a rule, and again when they are in a segment.
async fn finds(mut rig: Rig, notes: &[(&str, &str)], searches: &[(&str, &[&str])]) {
    rig.write_all(notes.iter().copied()).await;
    for _ in 0..2 {
        for (query, keys) in searches {
            assert_eq!(rig.found(query).await, *keys, "{query}");
        }
        rig.until_indexed().await;
    }
}

async fn english_is_stemmed_and_case_and_accents_are_folded(rig: Rig) {
    let notes = [
        ("1", "Ada's servers were restarted"),
        ("2", "Crème brûlée in der Straße"),
        ("plans/holiday_2027", "to be or not to be"),
    ];
    let searches: [(_, &[_]); _] = [
        ("restarting", &["1"]),
        ("ADA server’s", &["1"]),
        ("creme BRULEE", &["2"]),
        ("strasse", &["2"]),
        ("holidays", &["plans/holiday_2027"]),
        ("to be", &["plans/holiday_2027"]),
        ("to be a server", &["1"]),
        ("serve", &[]),
    ];
    finds(rig, &notes, &searches).await;
}

async fn chinese_and_japanese_are_found_in_unspaced_text(rig: Rig) {
    let notes = [
        ("zh", "明天重启nginx服务器"),
        ("ja", "東京でサーバーを買った"),
        ("near", "重要な京都の服"),
    ];
    let searches: [(_, &[_]); _] = [
        ("重启", &["zh"]),
        ("服务器", &["zh"]),
        ("器", &["zh"]),
        ("nginx", &["zh"]),
        ("東京", &["ja"]),
        ("ｻｰﾊﾞｰ", &["ja"]),
        ("什么时候重启服务器？", &["zh", "near"]),
    ];
    finds(rig, &notes, &searches).await;
}

async fn nothing_in_a_query_is_syntax(rig: Rig) {
    let notes = [
        ("k1", "web-02 down"),
        ("k2", "web-01 down"),
        ("k3", "it's \"late\""),
        ("k4", "some modern C++ code"),
        ("k5", "vitamin C"),
        ("k6", "ratio a:b"),
        ("k7", "do NOT merge"),
    ];
    let searches: [(_, &[_]); _] = [
        ("web-02", &["k1", "k2"]),
        ("it's", &["k3"]),
        ("C++", &["k4", "k5"]),
        ("a:b", &["k6"]),
        ("\"", &[]),
        ("", &[]),
        ("\"late", &["k3"]),
        ("NOT", &["k7"]),
        ("vitamin NOT -ratio", &["k5", "k6"]),
        ("vit* (", &[]),
    ];
    finds(rig, &notes, &searches).await;
}

async fn text_is_found_at_any_depth_and_bytes_are_not_text(mut rig: Rig) {
    let tags = Value::Map(vec![("tags".into(), vec![Value::from("fjord"), 7.into()].into())]);
    rig.call(write("nested", Value::Array(vec![tags, "Oslo".into()]))).await.unwrap();
    rig.call(write("blob", b"fjord".to_vec())).await.unwrap();
    for (query, key, snippet) in [("fjords", "nested", "tags: fjord; Oslo"), ("blob", "blob", "")] {
        let hits = rig.call(search(query)).await.unwrap().results;
        assert_eq!(
            Vec::from_iter(hits.iter().map(|hit| (&*hit.key, &*hit.snippet))),
            [(key, snippet)]
        );
    }
}

async fn a_word_at_the_end_of_a_long_value_is_found_and_shown(mut rig: Rig) {
    let long = format!("{}the needle, at last", "hay and\r\nstraw ".repeat(12_000));
    rig.call(write("stack", &*long)).await.unwrap();
    let snippet = rig.call(search("needles")).await.unwrap().results.remove(0).snippet;
    assert!(snippet.starts_with('…') && snippet.ends_with("and straw the needle, at last"));
    assert!(snippet.len() < 250, "{snippet}");
}

async fn another_scope_changes_neither_results_nor_scores(mut rig: Rig) {
    rig.write_all([("x", "red fox"), ("y", "red deer")]).await;
    let before = rig.call(search("red fox")).await.unwrap();
    let (mut ada, scope) = (agent("ada"), || Some("ada".to_owned()));
    ada.grant.scopes = vec!["ada".into()];
    rig.probe.call(&agent("adam"), write("z", "fox")).await.unwrap();
    rig.probe.call(&ada, Write { scope: scope(), ..write("z", "fox fox") }).await.unwrap();
    rig.until_indexed().await;

    assert_eq!(rig.call(search("red fox")).await.unwrap(), before);
    let shared = || Search { scope: scope(), ..search("red fox") };
    assert_eq!(rig.probe.call(&ada, shared()).await.unwrap().results.len(), 1);
    refused(rig.call(shared()).await, Code::Denied, "`scopes: [ada]`");
}

async fn a_paragraph_finds_a_thousand_keys_and_equal_scores_are_sorted_by_key(mut rig: Rig) {
    let random = &mut Rng::with_seed(1);
    let notes = (0..1200).map(|key| (format!("w1/{key}"), some_words(random, 8) + " w1 same"));
    let oracle = Oracle(notes.collect());
    rig.write_all(oracle.0.iter().map(|(key, text)| (&**key, &**text))).await;
    let paragraph = (0..40).map(|_| some_words(random, 10)).collect::<Vec<_>>().join(" ");
    for (query, prefix) in [(&*paragraph, ""), ("same", ""), ("same", "w1/11"), ("same", "%")] {
        let args = Search { limit: Some(1000), prefix: Some(prefix.into()), ..search(query) };
        oracle.check(query, prefix, 1000, &rig.call(args).await.unwrap().results);
    }
    assert_eq!(rig.found("same").await.len(), 10);
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let mut rig = Rig::new().await;
    refused(rig.call(Search { limit: Some(0), ..search("x") }).await, Code::Invalid, "`limit`");
    rig.call(Search { limit: Some(u64::MAX), ..search(&" ".repeat(QUERY_BYTES)) }).await.unwrap();
    refused(rig.call(search(&" ".repeat(QUERY_BYTES + 1))).await, Code::TooLarge, "`query`");
    let numbers = |count| (0..count).map(|number| format!("{number} ")).collect::<String>();
    rig.call(search(&numbers(4096))).await.unwrap();
    refused(rig.call(search(&numbers(4097))).await, Code::TooLarge, "4096");
}

/// A search that comes after many changes has them flushed, so the kills fall amid upkeep.
async fn scores_follow_the_formula_through_kills(mut rig: Rig) {
    let random = &mut Rng::with_seed(2);
    let mut oracle = Oracle::default();
    for round in 0..16 {
        let mut open = Vec::new();
        for call in 0..random.usize(1..300) {
            let (key, text) = (some_key(random, 400), some_words(random, 12));
            let kind = random.u8(..8);
            match kind {
                0 | 1 => oracle.0.remove(&key),
                _ => oracle.0.insert(key.clone(), text.clone()),
            };
            open.push((format!("{round}-{call}"), kind, key, text));
        }
        let send =
            |rig: &mut Rig, (name, kind, key, text): &(String, u8, String, String), repeats| {
                let (caller, ttl) = (attempt(name, repeats), (*kind == 1).then_some(0.01));
                match kind {
                    0 => rig.begin(&caller, delete(key)),
                    _ => rig.begin(&caller, Write { ttl, ..write(key, &**text) }),
                }
            };
        let ids: Vec<_> = open.iter().map(|call| send(&mut rig, call, 0)).collect();
        if random.bool() {
            rig.probe.answer(ids[ids.len() - 1]).await.unwrap();
            open.pop();
        }
        rig.begin(&agent("ada"), search("w0"));
        tokio::time::sleep(Duration::from_millis(random.u64(..60))).await;
        rig.kill().await;
        let mut unanswered = Vec::new();
        for (call, id) in open.iter().zip(ids) {
            unanswered.extend(rig.probe.answer(id).await.is_err().then_some(call));
        }
        rig.restart().await.unwrap();
        for id in unanswered.into_iter().map(|call| send(&mut rig, call, 1)).collect::<Vec<_>>() {
            rig.probe.answer(id).await.unwrap();
        }

        let expired = clock::now() + 0.01;
        until(async || clock::now() > expired).await;
        for _ in 0..3 {
            let query = some_words(random, 4);
            let found = rig.call(Search { limit: Some(50), ..search(&query) }).await.unwrap();
            oracle.check(&query, "", 50, &found.results);
        }
    }
}

async fn long_searches_hold_up_no_other_call_and_end_with_a_cancel(mut rig: Rig) {
    rig.call(write("long", &*format!("{}needle", "hay ".repeat(100_000)))).await.unwrap();
    rig.probe.call(&agent("bob"), write("k", "needle")).await.unwrap();
    rig.until_indexed().await;
    let long: Vec<_> = (0..200).map(|_| rig.begin(&agent("ada"), search("needle"))).collect();

    rig.probe.control(control::PING).await.unwrap();
    rig.probe.call(&agent("bob"), read("k")).await.unwrap();
    rig.probe.call(&agent("bob"), write("k", "needles")).await.unwrap();
    let Found { results } = rig.probe.call(&agent("bob"), search("needle")).await.unwrap();
    assert_eq!(results.len(), 1);
    long.iter().for_each(|&id| rig.probe.send(Frame::Cancel { id }));
    // Had they been ahead of the others, they would all have ended by now.
    refused(rig.probe.answer(long[100]).await, Code::Cancelled, "gave up");
}
