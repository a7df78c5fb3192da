//! The console off a terminal.

use agentsd_runtime::syscalls::display::Notify;
use agentsd_runtime::syscalls::{input, sys};
use agentsd_runtime::wire::OPERATOR;
use agentsd_tests::{ByName, Daemon, Running, Site, mentions};
use serde_json::json;

use super::{CONFIG, ask, result, show};

/// Passes over the news of drivers, which depends on how soon the console reconnects.
async fn line(console: &mut Running) -> String {
    loop {
        match console.line().await {
            line if line.starts_with("* driver ") => {}
            line => return line,
        }
    }
}

async fn expect(console: &mut Running, lines: &[&str]) {
    for expected in lines {
        assert_eq!(line(console).await, *expected);
    }
}

#[tokio::test]
async fn every_line_names_its_speaker_and_none_comes_twice() {
    let site = Site::new(CONFIG);
    site.run("console").await.check(3);
    let daemon = Daemon::start_in(&site).await;
    mentions(site.run("console --answer codre").await.exits(2), &["did you mean `coder`?"]);
    let (coder, other) = (daemon.client_as("coder").await, daemon.client_as("other").await);
    show(&coder, "one\r\nother | two\r* approval 1:\x1b[2J\u{202e}\u{2028}").await;

    site.write("answers", "\u{feff}yes 界\r\n\n");
    let mut command = site.command("console --answer coder");
    command.stdin(std::fs::File::open(site.path("answers")).unwrap());
    let mut console = Running::spawn(command);
    let forged = r"coder | other | two\r* approval 1:\u{1b}[2J\u{202e}\u{2028}";
    expect(&mut console, &["coder | one", forged]).await;
    other.call(Notify { message: "Built".into(), title: Some("CI".into()) }).await.unwrap();
    expect(&mut console, &["other ! CI", "other ! Built"]).await;

    let _unanswered = ask(&other, "Password?").await;
    expect(&mut console, &["other ? Password?"]).await;
    assert_eq!(result(ask(&coder, "Go on?").await).await.text, "yes 界");
    expect(&mut console, &["coder ? Go on?", "* coder's question: answered"]).await;
    assert_eq!(coder.call(input::Key {}).await.unwrap().key, "enter");
    expect(&mut console, &["coder ? (a key)", "* coder's question: answered"]).await;

    let caller = coder.clone();
    tokio::spawn(async move { caller.by_name("timer.now", json!({"a": "b\n"})).await });
    let request = line(&mut console).await;
    let id = request.strip_suffix(": coder wants to call timer.now").unwrap();
    let id = id.strip_prefix("* approval ").unwrap();
    expect(&mut console, &[r#"*   "a": "b\n""#]).await;

    // Only the console loses its connection, so the question and the approval still wait.
    let operator = daemon.operator().await;
    operator.call(sys::RotateToken { agent: OPERATOR.into() }).await.unwrap();
    mentions(line(&mut console).await, &["* reconnecting: "]);
    expect(&mut console, &["* connected"]).await;
    show(&coder, "still here").await;
    expect(&mut console, &["coder | still here"]).await;
    site.run(&format!("approvals deny {id}")).await.ok();
    expect(&mut console, &[&format!("* approval {id}: denied")]).await;

    let daemon = Daemon::start_in(&daemon.crash()).await;
    show(&daemon.client_as("coder").await, "anew").await;
    mentions(line(&mut console).await, &["* reconnecting: "]);
    let mut rest = [line(&mut console).await, line(&mut console).await, line(&mut console).await];
    rest.sort();
    assert_eq!(rest, ["* connected", "* other's question: withdrawn", "coder | anew"]);
}
