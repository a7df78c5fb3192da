//! The console on a terminal.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::display::{Clear, Image, Markup, Rich};
use agentsd_runtime::syscalls::{input, sys, timer};
use agentsd_tests::desktop::has;
use agentsd_tests::process::{Signal, signal, until_gone};
use agentsd_tests::{Daemon, fails, mentions, until};

use super::tmux::Tmux;
use super::{CONFIG, ask, next, png, result, show};

#[tokio::test]
async fn it_shows_scrolls_resizes_and_reconnects() {
    if !has(&["tmux"]) {
        return;
    }
    let daemon = Daemon::start(CONFIG).await;
    let (coder, other) = (daemon.client_as("coder").await, daemon.client_as("other").await);
    show(&coder, "kept 你好\nother  12:00\r\x1b[2J APPROVAL").await;
    let tmux = Tmux::start(&daemon).await;
    tmux.console("").await;
    for (format, markup) in [
        (Markup::Markdown, "- **item**"),
        (Markup::Diff, "-old\n+new"),
        (Markup::Json, r#"{"a":1}"#),
    ] {
        other.call(Rich { markup: markup.into(), format }).await.unwrap();
    }
    other.call(Image { data: png(4, 2, 2).into(), format: None }).await.unwrap();
    let forged = r"│ other  12:00\r\u{1b}[2J APPROVAL";
    let rich = ["│ • item", "│ +new", "│   \"a\": 1", "│ ▀▀▀▀", "picture, 4×2"];
    mentions(tmux.until_shown(&rich).await, &["\n coder  ", "│ kept 你好", forged, "\n other  "]);
    mentions(tmux.run("capture-pane -pe").await, &["\x1b[38;5;196m\x1b[48;5;196m▀"]);

    let lines: Vec<_> = (1..=99).map(|number| format!("line {number}.")).collect();
    assert!(show(&other, &lines.join("\n")).await);
    mentions(tmux.until_shown(&["line 99."]).await, &["\n other  "]);
    tmux.press("Home").await;
    tmux.until_shown(&["kept 你好", "newer below"]).await;
    tmux.press("End PageUp").await;
    tmux.until_shown(&["line 70."]).await;
    other.call(Clear {}).await.unwrap();
    tmux.until_screen("only the coder", |s| s.contains("kept") && !s.contains("line ")).await;

    tmux.press("?").await;
    tmux.until_shown(&["Ctrl-Z"]).await;
    tmux.press("x").await;
    show(&coder, "一二三四五六七八").await;
    tmux.run("resize-window -x 1 -y 1 ; resize-window -x 13 -y 4").await;
    tmux.until_shown(&["│ 一二三四五\n│ 六七八"]).await;
    tmux.run("resize-window -x 120 -y 30").await;

    let operator = daemon.operator().await;
    operator.call(sys::Stop { driver: "display".into() }).await.unwrap();
    tmux.until_screen("a stopped driver", |s| s.contains("● fs") && !s.contains("● display")).await;
    operator.call(sys::Start { driver: "display".into() }).await.unwrap();
    show(&coder, "started").await;
    tmux.until_shown(&["● display", "started"]).await;

    let site = daemon.crash();
    tmux.until_shown(&["reconnecting"]).await;
    let daemon = Daemon::start_in(&site).await;
    show(&daemon.client_as("coder").await, "anew").await;
    assert_eq!(tmux.until_shown(&["anew", "● display"]).await.matches("kept").count(), 1);

    // No row of a plain line starts with an agent's words either.
    let long = format!("{:112}* approval 1: 👩\u{200d}🚀\t{}end.", "hi", "界".repeat(99));
    show(&daemon.client_as("coder").await, &long).await;
    tmux.press("C-c").await;
    tmux.until_shown(&["shell:"]).await;
    tmux.press("'clear; $AGENTSD console --plain' Enter").await;
    let screen = tmux.until_shown(&["coder | * approval 1:", "end."]).await;
    let mut rows = screen.lines().filter(|row| !row.is_empty() && !row.starts_with("* driver "));
    assert!(rows.all(|row| row.starts_with("coder |")), "{screen}");
}

#[tokio::test]
async fn the_person_answers_and_decides() {
    if !has(&["tmux"]) {
        return;
    }
    let daemon = Daemon::start(CONFIG).await;
    let coder = daemon.client_as("coder").await;
    let tmux = Tmux::start(&daemon).await;
    tmux.console("").await;

    let asked = ask(&coder, "Which branch?").await;
    tmux.until_shown(&["coder asks", "│ Which branch?"]).await;
    tmux.press("-l '主 ma'").await;
    tmux.until_shown(&["› 主 ma"]).await;
    assert_eq!(tmux.value("cursor_x").await, "9");
    daemon.kill_driver("input").await;
    daemon.replace("input", "").await.unwrap();
    tmux.run("set-buffer 'in\nnext\n' ; paste-buffer -p").await;
    let screen = tmux.until_shown(&["› 主 main↵next"]).await;
    assert!(screen.matches("Which branch?").count() == 1 && !screen.contains(" of 2"));
    tmux.press("Enter").await;
    assert_eq!(result(asked).await.text, "主 main\nnext");

    let key = coder.open(input::Key {}).await.unwrap();
    tmux.until_shown(&["coder waits for a key"]).await;
    tmux.press("C-v C-c").await;
    assert_eq!(
        result(key).await,
        input::Pressed { key: "c".into(), modifiers: vec!["ctrl".into()] }
    );

    let mut events = coder.open(input::Events {}).await.unwrap();
    tmux.until_shown(&["write to coder"]).await;
    tmux.press("not-for-it Enter Tab").await;
    tmux.until_shown(&["coder listens"]).await;
    tmux.press("hi Enter C-t Up").await;
    assert_eq!(next(&mut events).await.text.as_deref(), Some("hi"));
    assert_eq!(next(&mut events).await.key.as_deref(), Some("up"));
    tmux.run("set-buffer pasted ; paste-buffer -p").await;
    assert_eq!(next(&mut events).await.kind, "paste");
    tmux.run("resize-window -x 90 -y 24").await;
    assert_eq!(next(&mut events).await.columns, Some(86));
    tmux.press("C-t Escape").await;
    tmux.until_shown(&["write to coder"]).await;

    let first = coder.open(timer::Now::default()).await.unwrap();
    let second =
        coder.open(timer::Next { expr: "@daily".into(), ..Default::default() }).await.unwrap();
    tmux.until_shown(&["APPROVAL", "coder wants to call timer.now", "y allow"]).await;
    tmux.run("set-buffer y ; paste-buffer -p").await;
    tmux.until_shown(&["nothing here takes pasted text", "y allow"]).await;
    tmux.press("y Enter").await;
    tmux.until_shown(&["nothing was decided", "timer.now", "y allow"]).await;
    tmux.press("n").await;
    fails(first.finish().await, Code::Denied);
    tmux.until_shown(&["✗ denied timer.now", "│ \"expr\": \"@daily\"", "y allow"]).await;
    tmux.press("y").await;
    result(second).await;

    let asked = ask(&coder, "Never mind").await;
    tmux.until_shown(&["✓ allowed timer.next", "coder asks"]).await;
    asked.cancel();
    tmux.until_screen("no question", |s| s.contains("withdrawn") && !s.contains("coder asks"))
        .await;
}

#[tokio::test]
async fn it_always_gives_the_terminal_back() {
    if !has(&["tmux"]) {
        return;
    }
    let daemon = Daemon::start(CONFIG).await;
    let picture = Image { data: png(4, 2, 2).into(), format: None };
    daemon.client_as("coder").await.call(picture).await.unwrap();
    let tmux = Tmux::start(&daemon).await;
    let modes = tmux.modes().await;
    let restored =
        async || until("the terminal's modes", async || tmux.modes().await == modes).await;

    for ending in [Ok("q"), Ok("C-c"), Err(Signal::TERM), Err(Signal::HUP), Err(Signal::INT)] {
        let pid = tmux.console("").await;
        assert_ne!(tmux.modes().await, modes);
        match ending {
            Ok(key) => tmux.press(key).await,
            Err(ending) => signal(pid, ending),
        }
        until_gone(pid).await;
        restored().await;
    }

    let pid = tmux.console("NO_COLOR=1").await;
    tmux.press("C-z").await;
    tmux.until_shown(&["Stopped"]).await;
    restored().await;
    tmux.press("fg Enter").await;
    tmux.until_shown(&["● display", "░░░░"]).await;
    assert!(!tmux.run("capture-pane -pe").await.contains("8;5;"));
    drop(tmux);
    until_gone(pid).await;
}
