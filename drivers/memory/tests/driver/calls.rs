//! What each call does while nothing goes wrong with the driver.

use agentsd_runtime::syscalls::memory::{Delete, List, Read, Write, Written};
use agentsd_runtime::wire::limits::RESULT_DATA;
use agentsd_runtime::{Any, Code, clock};
use rmpv::Value;

use crate::database::on_both;
use crate::rig::{Rig, agent, delete, read, refused, until, write};

on_both!(
    values_come_back_as_they_went_in,
    versions_go_on_after_a_delete,
    writes_commit_in_order_and_a_conflict_fails_alone,
    scopes_are_apart_even_with_the_same_name,
    a_prefix_is_plain_text_and_pages_join_up,
    any_text_is_a_key_and_keys_sort_by_their_bytes,
    an_expired_key_is_gone_at_once_and_its_version_goes_on,
);

async fn values_come_back_as_they_went_in(mut rig: Rig) {
    let map = vec![(2.into(), "b".into()), (Value::Nil, 1.into()), (2.into(), "again".into())];
    for value in [
        Value::Nil,
        false.into(),
        u64::MAX.into(),
        i64::MIN.into(),
        Value::F32(0.1),
        Value::F64(1.0),
        "明天\0".into(),
        Value::Binary(b"text".to_vec()),
        Value::Binary(vec![0xff; RESULT_DATA - 5]),
        Value::Ext(-1, vec![0, 0, 0, 1]),
        Value::Map(map),
        (0..62).fold(Value::Nil, |inner, _| Value::Array(vec![inner])),
    ] {
        rig.call(write("k", value.clone())).await.unwrap();
        assert!(rig.call(read("k")).await.unwrap().value.0 == value, "{value:.80}");
    }
}

async fn versions_go_on_after_a_delete(mut rig: Rig) {
    let guarded = |version| Write { if_version: Some(version), ..write("k", 0) };
    assert_eq!(rig.version_after(guarded(0)).await, 1);
    assert_eq!(rig.version_after(guarded(1)).await, 2);
    refused(rig.call(guarded(0)).await, Code::Conflict, "at version 2");
    refused(rig.call(guarded(1)).await, Code::Conflict, "at version 2");

    assert!(rig.call(delete("k")).await.unwrap().existed);
    assert!(!rig.call(delete("k")).await.unwrap().existed);
    refused(rig.call(read("k")).await, Code::NotFound, "`k`");
    rig.restart().await.unwrap();
    refused(rig.call(guarded(2)).await, Code::Conflict, "does not exist");
    assert_eq!(rig.version_after(guarded(0)).await, 3);
}

async fn writes_commit_in_order_and_a_conflict_fails_alone(mut rig: Rig) {
    let mut pairs = Vec::new();
    for version in 0..200 {
        let mut begin =
            || rig.begin(&agent("ada"), Write { if_version: Some(version), ..write("k", 0) });
        pairs.push((begin(), begin()));
    }
    for (version, (winner, loser)) in (1..).zip(pairs) {
        assert_eq!(rig.probe.answer(winner).await.unwrap().decode(), Ok(Written { version }));
        refused(rig.probe.answer(loser).await, Code::Conflict, "`k`");
    }
}

async fn scopes_are_apart_even_with_the_same_name(mut rig: Rig) {
    let [mut ada, mut bob] = [agent("ada"), agent("bob")];
    (ada.grant.scopes, bob.grant.scopes) = (vec!["ada".into()], vec!["ada".into()]);
    let scope = || Some("ada".to_owned());
    rig.probe.call(&ada, write("k", "own")).await.unwrap();
    rig.probe.call(&ada, Write { scope: scope(), ..write("k", "shared") }).await.unwrap();

    assert_eq!(rig.probe.call(&ada, read("k")).await.unwrap().value, "own".into());
    let shared = rig.probe.call(&bob, Read { scope: scope(), ..read("k") }).await.unwrap();
    assert_eq!((shared.value, shared.version), ("shared".into(), 1));
    refused(rig.probe.call(&bob, read("k")).await, Code::NotFound, "`bob`");
    refused(rig.probe.call(&agent("ad"), read("ak")).await, Code::NotFound, "`ad`");
    assert!(rig.probe.call(&agent("ad"), List::default()).await.unwrap().keys.is_empty());
}

#[tokio::test]
async fn a_scope_outside_the_grant_is_denied_with_the_line_that_allows_it() {
    let mut rig = Rig::new().await;
    let (scope, line) = (|| Some("team".to_owned()), "`scopes: [team]` under `agents.ada`");
    refused(rig.call(Read { scope: scope(), ..read("k") }).await, Code::Denied, line);
    refused(rig.call(Write { scope: scope(), ..write("k", 1) }).await, Code::Denied, line);
    refused(rig.call(Delete { scope: scope(), ..delete("k") }).await, Code::Denied, line);
    refused(rig.call(List { scope: scope(), ..List::default() }).await, Code::Denied, line);
}

async fn a_prefix_is_plain_text_and_pages_join_up(mut rig: Rig) {
    for key in ["axb/1", "a_b/3", "a_b/1", "a", "a_b/2", "é"] {
        rig.call(write(key, 0)).await.unwrap();
    }
    assert_eq!(rig.keys("").await, ["a", "a_b/1", "a_b/2", "a_b/3", "axb/1", "é"]);
    assert!(rig.keys("%").await.is_empty());

    for (after, keys, next) in [
        (None, &["a_b/1", "a_b/2"][..], Some("a_b/2")),
        (Some("0"), &["a_b/1", "a_b/2"], Some("a_b/2")),
        (Some("a_b/1"), &["a_b/2", "a_b/3"], None),
        (Some("a_b/2"), &["a_b/3"], None),
        (Some("z"), &[], None),
    ] {
        let (prefix, after) = (Some("a_b".into()), after.map(Into::into));
        let page = rig.call(List { prefix, after, limit: Some(2), scope: None }).await.unwrap();
        assert_eq!(page.keys, keys);
        assert_eq!(page.next.as_deref(), next);
    }
}

async fn any_text_is_a_key_and_keys_sort_by_their_bytes(mut rig: Rig) {
    let long = String::from_iter((0..256).map(|_| fastrand::char('\u{10000}'..='\u{10fff0}')));
    let keys =
        ["\0", "%", "'; --", "B", "\\", "_", "a", "a\0", "a\0b", "a b", "é", "\u{ffff}", &long];
    rig.write_all(keys.iter().rev().map(|&key| (key, key))).await;
    assert_eq!(rig.keys("").await, keys);
    assert_eq!(rig.keys("a\0").await, ["a\0", "a\0b"]);
    let page = rig.call(List { after: Some("a".into()), ..List::default() }).await.unwrap();
    assert_eq!(page.keys[0], "a\0");
    for key in keys {
        assert_eq!(rig.call(read(key)).await.unwrap().value, key.into());
    }
}

async fn an_expired_key_is_gone_at_once_and_its_version_goes_on(mut rig: Rig) {
    rig.call(Write { ttl: Some(3600.0), ..write("long", 0) }).await.unwrap();
    rig.call(Write { ttl: Some(0.01), ..write("short", 0) }).await.unwrap();
    let expired = clock::now() + 0.01;
    until(async || clock::now() > expired).await;

    refused(rig.call(read("short")).await, Code::NotFound, "`short`");
    assert_eq!(rig.keys("").await, ["long"]);
    assert!(rig.call(read("long")).await.unwrap().expires > Some(expired));
    assert_eq!(rig.version_after(Write { if_version: Some(0), ..write("short", 0) }).await, 2);
    assert_eq!(rig.call(read("short")).await.unwrap().expires, None);
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let mut rig = Rig::new().await;
    refused(rig.call(write("", 0)).await, Code::Invalid, "`key`");
    rig.call(write(&"k".repeat(1024), 0)).await.unwrap();
    refused(rig.call(write(&"k".repeat(1025), 0)).await, Code::TooLarge, "1024");
    refused(rig.call(write("k", vec![0_u8; RESULT_DATA])).await, Code::TooLarge, "`value`");
    refused(rig.call(List { limit: Some(0), ..List::default() }).await, Code::Invalid, "`limit`");
    rig.call(List { limit: Some(u64::MAX), ..List::default() }).await.unwrap();
    for ttl in [0.0, -1.0, 1e300, f64::NAN] {
        refused(rig.call(Write { ttl: Some(ttl), ..write("k", 0) }).await, Code::Invalid, "`ttl`");
    }
}

#[tokio::test]
async fn a_bad_setting_is_refused_and_a_url_in_its_place_is_not_repeated() {
    for (key, naming) in [("cache", "`cache`"), ("postgres_url_env", "name of an environment")] {
        let mut rig = Rig::unstarted().await;
        let settings = Any(Value::Map(vec![(key.into(), "postgres://u:hush@h".into())]));
        let error =
            refused(rig.probe.start(rig.folder.path(), settings).await, Code::Invalid, naming);
        assert!(!error.message.contains("hush"), "{error}");
    }
}
