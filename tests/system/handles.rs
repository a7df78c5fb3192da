//! A call that names a handle goes to the process that announced it, even one that has been replaced.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::{self, State};
use agentsd_runtime::wire::Options;
use agentsd_tests::fails;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{Kind, NAME, Note, Pending, Puppet, Script, Step, flag, script, stage};

use crate::shorthand::until_open;

const SECOND: &str = "$PUPPET --version 2";

/// A call that has announced `handle`, and lasts until the flag of that name is raised.
async fn open(puppet: &Puppet, kind: Kind, handle: &str) -> Pending {
    let steps = [Step::Announce(handle.into()), Step::wait_for(handle)];
    let mut opener = puppet.send(kind, handle, &steps, Options::default()).await;
    opener.next().await.expect("an item");
    opener
}

async fn send(puppet: &Puppet, kind: Kind, handle: &str, tag: &str, steps: &[Step]) -> Pending {
    let script = Script { handle: Some(handle.into()), ..script(tag, steps) };
    puppet.send_script(kind, &script, Options::default()).await
}

/// The process that a call on `handle` comes to.
async fn reached(puppet: &Puppet, handle: &str) -> u32 {
    send(puppet, Kind::Once, handle, "probe", &[]).await.finish().await.unwrap().attempt.pid
}

#[tokio::test]
async fn each_handle_leads_to_its_own_process_across_two_replaces_and_a_rollback() {
    let (daemon, puppet) = stage("").await;
    let mut opened = vec![(daemon.pid_of(NAME).await, open(&puppet, Kind::Long, "a").await)];
    for (handle, command) in [("b", SECOND), ("c", "$PUPPET --version 3")] {
        let pid = daemon.replace(NAME, command).await.unwrap().pid.unwrap();
        opened.push((pid, open(&puppet, Kind::Long, handle).await));
    }
    let rollback = sys::Rollback { driver: NAME.into() };
    let serving = daemon.operator().await.call(rollback).await.unwrap().pid.unwrap();

    let other = Puppet::named(&daemon, NAME, "other").await;
    assert_eq!(reached(&puppet, "unheard of").await, serving);
    for (handle, (pid, opener)) in ["a", "b", "c"].into_iter().zip(opened) {
        assert_eq!(reached(&puppet, handle).await, pid);
        assert_eq!(reached(&other, handle).await, serving, "a handle is one agent's");
        puppet.raise(handle);
        opener.finish().await.unwrap();
        assert_eq!(reached(&puppet, handle).await, serving);
        process::until_gone(pid).await;
    }
}

#[tokio::test]
async fn calls_on_a_handle_wait_for_the_drain_but_not_for_the_successor_and_keep_their_order() {
    let (daemon, puppet) = stage("").await;
    let pid = daemon.pid_of(NAME).await;
    let _opener = open(&puppet, Kind::Long, "a").await;
    let _short = puppet.begin(Kind::Once, "short", &[Step::wait_for("go")]).await;
    puppet.raise(flag::SLOW);
    let tags: Vec<String> = (0..400).map(|number| number.to_string()).collect();
    let meanwhile = async {
        puppet.until_noted(Note::Draining { pid }).await;
        let mut calls = Vec::new();
        for tag in &tags {
            calls.push(send(&puppet, Kind::Once, "a", tag, &[]).await);
            if tag == "299" {
                until_open(&daemon, NAME, 302).await;
                assert_eq!(puppet.all_attempts().len(), 2, "a call came before the drain's end");
                puppet.raise("go");
            }
        }
        for call in calls {
            assert_eq!(call.finish().await.unwrap().attempt.pid, pid);
        }
        puppet.lower(flag::SLOW);
    };
    tokio::join!(daemon.replace(NAME, SECOND), meanwhile).0.unwrap();
    let arrived: Vec<_> = puppet.all_attempts().into_iter().map(|attempt| attempt.tag).collect();
    assert_eq!(arrived[2..], tags);
}

#[tokio::test]
async fn a_repeatable_call_takes_its_handles_along() {
    let (daemon, puppet) = stage("").await;
    let _keeps_the_old_process = open(&puppet, Kind::Long, "a").await;
    let _listener = open(&puppet, Kind::Stream, "b").await;
    let new = daemon.replace(NAME, SECOND).await.unwrap().pid.unwrap();
    assert_eq!(reached(&puppet, "b").await, new);
}

#[tokio::test]
async fn a_moved_call_follows_its_handle_back_but_only_once() {
    let (daemon, puppet) = stage("").await;
    let old = daemon.pid_of(NAME).await;
    let _opener = open(&puppet, Kind::Long, "a").await;
    let watcher = send(&puppet, Kind::Stream, "a", "watcher", &[Step::Idle.at_first()]).await;
    puppet.until_attempt("watcher", 1).await;
    daemon.replace(NAME, SECOND).await.unwrap();
    assert_eq!(watcher.finish().await.unwrap().attempt.pid, old);

    let restless = send(&puppet, Kind::Stream, "a", "restless", &[Step::Move]).await;
    fails(restless.finish().await, Code::Interrupted);
    assert_eq!(puppet.attempts("restless").len(), 1);
}

#[tokio::test]
async fn the_death_of_the_old_process_ends_its_handles_and_spares_the_new_one() {
    let (daemon, puppet) = stage("").await;
    let old = daemon.pid_of(NAME).await;
    let opener = open(&puppet, Kind::Long, "a").await;
    let new = daemon.replace(NAME, SECOND).await.unwrap().pid.unwrap();
    let follower = send(&puppet, Kind::Once, "a", "follower", &[Step::Idle]).await;
    assert_eq!(puppet.until_attempt("follower", 1).await.pid, old);

    process::signal(old, Signal::KILL);
    fails(opener.finish().await, Code::Interrupted);
    fails(follower.finish().await, Code::Interrupted);
    assert_eq!(reached(&puppet, "a").await, new);
}

#[tokio::test]
async fn a_handle_is_served_while_the_driver_is_failing() {
    let (daemon, puppet) = stage("").await;
    let old = daemon.pid_of(NAME).await;
    let _opener = open(&puppet, Kind::Long, "a").await;
    let new = daemon.replace(NAME, SECOND).await.unwrap().pid.unwrap();
    puppet.raise(flag::DOWN);
    process::signal(new, Signal::KILL);
    daemon.until_state(NAME, State::Failing).await;
    fails(puppet.run(Kind::Once, "new", &[]).await, Code::Unavailable);
    assert_eq!(reached(&puppet, "a").await, old);
}
