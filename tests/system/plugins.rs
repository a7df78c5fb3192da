//! What a plugin may ask of the supervisor, and what it is told.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{self, Heirloom, Kind, Note, Puppet, Step, flag, script, stage};
use agentsd_tests::{Daemon, fails, mentions, until, until_some};
use serde_json::{Value, json};

use crate::shorthand::{read, until_open};

/// The puppet's grant is `helper`'s, whoever calls it.
const WITH_A_GRANT: &str = "
drivers: {puppet: {command: [$PUPPET], agent: helper}}
agents:
  default: {allow: [puppet.*, fs.*, timer.*]}
  helper: {allow: [fs.write, fs.read, puppet.once]}
";

fn keep(name: &str, value: Value, files: &[&str]) -> Step {
    Step::Keep { name: name.into(), value, files: files.iter().map(|&text| text.into()).collect() }
}

fn heirloom(name: &str, value: Value, files: &[&str]) -> (String, Heirloom) {
    (name.into(), Heirloom { value, files: files.iter().map(|&text| text.into()).collect() })
}

async fn all_succeed(puppet: &Puppet, steps: &[Step]) {
    for answer in puppet.run(Kind::Once, "steps", steps).await.unwrap().answers {
        answer.unwrap();
    }
}

async fn inherited(puppet: &Puppet) -> Vec<(String, Heirloom)> {
    puppet.run(Kind::Once, "heir", &[]).await.unwrap().kept.into_iter().collect()
}

fn holds(daemon: &Daemon, text: &str) -> bool {
    process::descriptors(daemon.pid())
        .iter()
        .any(|target| target.contains(&format!("memfd:{text}")))
}

#[tokio::test]
async fn a_plugin_makes_syscalls_under_its_own_grant_and_not_its_callers() {
    let daemon = Daemon::start(WITH_A_GRANT).await;
    daemon.write("workspaces/default/private", "x");
    let steps = [
        Step::call("fs.write", json!({"path": "note", "data": "mine"})),
        Step::call("puppet.once", json!({"tag": "inner"})),
        Step::call("fs.read", json!({"path": "../default/private"})),
        Step::call("timer.now", json!({})),
        Step::call("sys.shutdown", json!({})),
    ];
    let puppet = Puppet::of(&daemon).await;
    let answers = puppet.run(Kind::Once, "outer", &steps).await.unwrap().answers;
    assert_eq!(answers[0], Ok(json!({"written": 4})));
    assert_eq!(daemon.read("workspaces/helper/note"), "mine");
    assert_eq!(puppet.attempts("inner")[0].agent, "helper");
    for answer in &answers[2..] {
        fails(answer.clone(), Code::Denied);
    }
}

#[tokio::test]
async fn a_plugin_with_no_agent_makes_no_syscalls() {
    let (_daemon, puppet) = stage("").await;
    let outcome = puppet.run(Kind::Once, "a", &[Step::call("timer.now", json!({}))]).await.unwrap();
    mentions(fails(outcome.answers[0].clone(), Code::Denied), &["drivers.puppet.agent"]);
}

#[tokio::test]
async fn a_plugins_own_call_outlives_a_crash_of_the_driver_that_serves_it() {
    let daemon = Daemon::start(WITH_A_GRANT).await;
    let (puppet, fs) = (Puppet::of(&daemon).await, daemon.pid_of("fs").await);
    process::freeze(fs).await;
    let write = Step::call("fs.write", json!({"path": "note", "data": "mine"}));
    let call = puppet.begin(Kind::Once, "outer", &[write]).await;
    until_open(&daemon, "fs", 1).await;
    process::signal(fs, Signal::KILL);
    assert_eq!(call.finish().await.unwrap().answers, [Ok(json!({"written": 4}))]);
    daemon.client_as("helper").await.call(read("note")).await.unwrap();
}

#[tokio::test]
async fn a_plugin_can_still_make_syscalls_while_the_daemon_drains_it() {
    let mut daemon = Daemon::start(WITH_A_GRANT).await;
    let (puppet, pid) = (Puppet::of(&daemon).await, daemon.pid_of("puppet").await);
    let write = Step::call("fs.write", json!({"path": "note", "data": "last"}));
    let call = puppet.begin(Kind::Once, "outer", &[Step::wait_for("go"), write]).await;
    daemon.signal(Signal::TERM);
    puppet.until_noted(Note::Draining { pid }).await;
    puppet.raise("go");
    call.finish().await.unwrap();
    daemon.until_ended().await;
    assert_eq!(daemon.read("workspaces/helper/note"), "last");
}

#[tokio::test]
async fn kept_values_and_descriptors_come_back_after_a_crash_and_a_replace() {
    let (daemon, puppet) = stage("").await;
    let entries: [(_, _, &[_]); 3] = [
        ("z", json!({"port": 80}), &["z1", "z2"]),
        ("m", json!(null), &[]),
        ("a", json!(7), &["a1"]),
    ];
    all_succeed(&puppet, &entries.clone().map(|(name, value, files)| keep(name, value, files)))
        .await;
    let mut expected = entries.map(|(name, value, files)| heirloom(name, value, files));
    expected.reverse();

    daemon.kill_driver("puppet").await;
    assert_eq!(inherited(&puppet).await, expected);
    daemon.replace("puppet", "$PUPPET --cannot-start").await.unwrap_err();
    daemon.replace("puppet", "$PUPPET --version 2").await.unwrap();
    assert_eq!(inherited(&puppet).await, expected);
}

#[tokio::test]
async fn what_is_kept_during_the_drain_reaches_the_successor() {
    let (daemon, puppet) = stage("").await;
    let pid = daemon.pid_of("puppet").await;
    let steps = [Step::wait_for("go"), keep("last", json!(1), &["connection"])];
    let call = puppet.begin(Kind::Once, "handover", &steps).await;
    let (replaced, ()) = tokio::join!(daemon.replace("puppet", ""), async {
        puppet.until_noted(Note::Draining { pid }).await;
        puppet.raise("go");
    });
    replaced.and(call.finish().await).unwrap();
    assert_eq!(inherited(&puppet).await, [heirloom("last", json!(1), &["connection"])]);
}

#[tokio::test]
async fn what_is_forgotten_or_kept_anew_is_closed() {
    let (daemon, puppet) = stage("").await;
    all_succeed(&puppet, &[keep("a", json!(1), &["forgotten"]), keep("b", json!(1), &["older"])])
        .await;
    assert!(holds(&daemon, "forgotten") && holds(&daemon, "older"));

    let forget = Step::call("driver.forget", json!({"name": "a"}));
    all_succeed(&puppet, &[forget, keep("b", json!(2), &["newer"])]).await;
    assert!(!holds(&daemon, "forgotten") && !holds(&daemon, "older"));
    daemon.kill_driver("puppet").await;
    assert_eq!(inherited(&puppet).await, [heirloom("b", json!(2), &["newer"])]);

    daemon.reload("").await.unwrap();
    until("a removed plugin's descriptors to close", async || !holds(&daemon, "newer")).await;
}

#[tokio::test]
async fn a_bad_keep_is_refused_and_does_not_spoil_the_next() {
    let (daemon, puppet) = stage("").await;
    let steps = [
        Step::call("driver.keep", json!({"name": "short", "value": 1, "fds": 2})),
        keep("large", json!("x".repeat(1 << 20)), &["refused"]),
        keep("good", json!(1), &["good"]),
    ];
    let answers = puppet.run(Kind::Once, "keeps", &steps).await.unwrap().answers;
    fails(answers[0].clone(), Code::Invalid);
    fails(answers[1].clone(), Code::TooLarge);
    daemon.kill_driver("puppet").await;
    assert_eq!(inherited(&puppet).await, [heirloom("good", json!(1), &["good"])]);
}

#[tokio::test]
async fn a_driver_that_asks_is_told_when_a_session_ends() {
    let (daemon, puppet) = stage("").await;
    let staying = puppet.run(Kind::Once, "staying", &[]).await.unwrap().attempt.session;
    drop(daemon.raw().await);
    let mut leaving = daemon.raw().await;
    leaving.call(1, "puppet.once", &script("leaving", &[])).await.unwrap();
    drop(leaving);
    puppet.until_noted(Note::SessionEnded { session: puppet.attempts("leaving")[0].session }).await;
    assert!(!puppet.notes().contains(&Note::SessionEnded { session: staying }));
    let told = puppet.notes().into_iter().filter(|note| matches!(note, Note::SessionEnded { .. }));
    assert_eq!(told.count(), 1, "it was told of a session that never called it");
}

#[tokio::test]
async fn on_event_hears_of_a_death_a_failing_a_recovery_and_a_rollback() {
    let (daemon, puppet) = stage("backoff_max: 50ms, on_event: [sh, -c, 'cat >>$T/heard']").await;
    let hears = async |event: &str| {
        let what = format!("on_event to hear `{event}`");
        let heard = until_some(&what, async || {
            let heard = daemon.read("heard");
            let mut events = serde_json::Deserializer::from_str(&heard).into_iter::<Value>();
            events.find_map(|heard| heard.ok().filter(|heard| heard["event"] == event))
        });
        assert_eq!(heard.await["driver"], "puppet");
    };
    puppet.raise(flag::DOWN);
    process::signal(daemon.pid_of("puppet").await, Signal::KILL);
    hears("died").await;
    hears("failing").await;
    puppet.lower(flag::DOWN);
    hears("recovered").await;
    daemon.replace("puppet", "$PUPPET --fragile").await.unwrap();
    puppet.run(Kind::Repeatable, "first", &[]).await.unwrap();
    hears("rolled_back").await;
}

#[tokio::test]
async fn on_event_gets_no_secret_that_is_meant_for_a_driver() {
    let site = agentsd_tests::Site::new(
        "
supervision: {on_event: [sh, -c, 'echo \"${URL-no} ${KEY-no} ${OWN-no}\" >>$T/heard']}
drivers: {memory: {enabled: false, settings: {postgres_url_env: URL}}}
agents: {default: {credentials: [{host: localhost, header: Authorization, env: KEY}]}}
",
    );
    let mut serve = site.command("serve");
    serve.envs([("URL", "secret"), ("KEY", "secret"), ("OWN", "kept")]);
    let daemon = Daemon::start_by(&site, serve).await;
    daemon.kill_driver("timer").await;
    until("on_event to run", async || daemon.read("heard").ends_with('\n')).await;
    assert_eq!(daemon.read("heard").lines().next(), Some("no no kept"));
}

#[tokio::test]
async fn an_on_event_that_hangs_or_is_missing_holds_up_no_restart() {
    for command in ["[sleep, '999']", "[$T/missing]"] {
        let config = format!("{}supervision: {{on_event: {command}}}", puppet::CONFIG);
        let daemon = Daemon::start(&config).await;
        for restarts in 1..=3 {
            let status = daemon.kill_driver("puppet").await;
            assert_eq!((status.state, status.restarts), (State::Running, restarts));
        }
        let family = process::descendants(daemon.pid());
        daemon.stop().await;
        for pid in family {
            process::until_gone(pid).await;
        }
    }
}

#[tokio::test]
async fn a_grant_that_is_taken_away_ends_its_open_calls_and_no_rollback_brings_it_back() {
    let daemon = Daemon::start(WITH_A_GRANT).await;
    let puppet = Puppet::of(&daemon).await;
    daemon.replace("puppet", "$PUPPET --version 2").await.unwrap();
    let waiting = Step::call("puppet.once", json!(script("inner", &[Step::Idle])));
    let outer = puppet.begin(Kind::Once, "outer", &[waiting]).await;
    puppet.until_attempt("inner", 1).await;

    daemon.reload(puppet::CONFIG).await.unwrap();
    fails(outer.finish().await.unwrap().answers.remove(0), Code::Interrupted);
    daemon.run("driver rollback puppet").await.ok();
    let write = Step::call("fs.write", json!({"path": "note", "data": ""}));
    fails(puppet.run(Kind::Once, "after", &[write]).await.unwrap().answers.remove(0), Code::Denied);
}

#[tokio::test]
async fn a_plugin_is_drained_before_another_that_it_calls() {
    let daemon = Daemon::start(
        "drivers:
           puppet: {command: [$PUPPET], agent: front}
           back: {command: [$PUPPET, --name, back], agent: rear}\n\
         agents: {default: {allow: [puppet.*]}, front: {allow: [back.*]}, rear: {allow: [fs.*]}}",
    )
    .await;
    let puppet = Puppet::of(&daemon).await;
    let back = Puppet::named(&daemon, "back", "default").await;
    let steps = [Step::wait_for("go"), Step::call("back.once", json!({"tag": "inner"}))];
    let outer = puppet.begin(Kind::Once, "outer", &steps).await;
    daemon.signal(Signal::TERM);
    until("the stop", async || daemon.log().contains("puppet: stopped")).await;
    puppet.raise("go");
    outer.finish().await.unwrap();
    assert_eq!(back.attempts("inner").len(), 1);
}
