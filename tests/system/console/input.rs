//! The input driver, as a console sees it on the wire.

use agentsd_runtime::Code;
use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::input::{Event, Events, Follow, Key, Question, Reply, Wants};
use agentsd_tests::process::{Signal, freeze, signal};
use agentsd_tests::{Daemon, fails, mentions};

use super::{CONFIG, ask, next, result};

fn reply(question: &Question, text: &str) -> Reply {
    let event = Event { kind: "text".into(), text: Some(text.into()), ..Event::default() };
    Reply { id: question.id.clone(), event }
}

async fn expect_end(console: &mut OpenCall<Follow>, question: &Question, how: &str) {
    let Question { id, ended, .. } = next(console).await;
    assert_eq!((id, ended.as_deref()), (question.id.clone(), Some(how)));
}

#[tokio::test]
async fn a_question_is_asked_once_and_answered_once_through_kills_and_replaces() {
    let daemon = Daemon::start(CONFIG).await;
    let (coder, operator) = (daemon.client_as("coder").await, daemon.operator().await);
    let asked = ask(&coder, "Which?").await;
    let mut first = operator.open(Follow::default()).await.unwrap();
    let mut second = operator.open(Follow::default()).await.unwrap();
    let question = next(&mut first).await;
    assert_eq!((&*question.agent, question.prompt.as_deref()), ("coder", Some("Which?")));
    assert_eq!(next(&mut second).await, question);

    daemon.kill_driver("input").await;
    daemon.replace("input", "").await.unwrap();
    let key = Event { kind: "key".into(), key: Some("y".into()), ..Event::default() };
    fails(operator.call(Reply { id: question.id.clone(), event: key }).await, Code::Invalid);

    // The answer is in the socket of a process that never reads it.
    let pid = daemon.pid_of("input").await;
    freeze(pid).await;
    let answering = operator.open(reply(&question, "this")).await.unwrap();
    daemon.status().await;
    signal(pid, Signal::KILL);
    assert_eq!(result(asked).await.text, "this");
    result(answering).await;
    expect_end(&mut first, &question, "answered").await;
    expect_end(&mut second, &question, "answered").await;

    // No process ever hears of this cancel.
    let asked = ask(&coder, "Never mind").await;
    let cancelled = next(&mut first).await;
    let pid = daemon.pid_of("input").await;
    freeze(pid).await;
    asked.cancel();
    fails(asked.finish().await, Code::Cancelled);
    signal(pid, Signal::KILL);
    expect_end(&mut first, &cancelled, "withdrawn").await;
    fails(operator.call(reply(&cancelled, "late")).await, Code::NotFound);
    fails(operator.call(reply(&question, "again")).await, Code::Conflict);

    let mut many = Vec::new();
    for _ in 0..16 {
        many.push(ask(&coder, "More?").await);
        next(&mut first).await;
    }
    mentions(fails(coder.call(Key {}).await, Code::Busy), &["`coder`", "16"]);
    let _waiting = daemon.client_as("other").await.open(Key {}).await.unwrap();
    assert_eq!(next(&mut first).await.wants, Wants::Key);
}

#[tokio::test]
async fn nothing_typed_is_lost_doubled_or_misdirected_while_the_driver_is_killed() {
    let daemon = Daemon::start(CONFIG).await;
    let (coder, other) = (daemon.client_as("coder").await, daemon.client_as("other").await);
    let operator = daemon.operator().await;
    let mut console = operator.open(Follow::default()).await.unwrap();
    let mut events = coder.open(Events {}).await.unwrap();
    let listener = next(&mut console).await;
    let mut others = other.open(Events {}).await.unwrap();
    let bystander = next(&mut console).await;

    let is_done = std::cell::Cell::new(false);
    let faults = async {
        for _ in 0..5 {
            daemon.kill_driver("input").await;
            daemon.kill_driver("input").await;
            daemon.replace("input", "").await.unwrap();
        }
        is_done.set(true);
    };
    let typing = async {
        let mut asked_once = std::collections::BTreeSet::new();
        for line in (0..).take_while(|_| !is_done.get()).map(|number: u32| number.to_string()) {
            operator.call(reply(&listener, &line)).await.unwrap();
            assert_eq!(next(&mut events).await.text.as_ref(), Some(&line));

            let asked = ask(&coder, &line).await;
            let mut question = next(&mut console).await;
            while let Some(how) = question.ended {
                assert_eq!(how, "answered");
                question = next(&mut console).await;
            }
            assert!(asked_once.insert(question.id.clone()));
            operator.call(reply(&question, &line)).await.unwrap();
            assert_eq!(result(asked).await.text, line);
        }
    };
    tokio::join!(faults, typing);
    operator.call(reply(&bystander, "its first")).await.unwrap();
    assert_eq!(next(&mut others).await.text.as_deref(), Some("its first"));
}
