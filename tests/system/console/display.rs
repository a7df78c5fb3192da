//! The display driver, as a console sees it on the wire.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::display::{Clear, Follow, Image, Kind, Markup, Notify, Rich, Text};
use agentsd_runtime::syscalls::{input, sys};
use agentsd_runtime::wire::limits::KIB;
use agentsd_tests::{Daemon, fails, mentions};

use super::{CONFIG, next, png, result, show};

#[tokio::test]
async fn what_is_displayed_keeps_its_order_and_outlasts_floods_kills_and_replaces() {
    let daemon = Daemon::start(CONFIG).await;
    let (coder, other) = (daemon.client_as("coder").await, daemon.client_as("other").await);
    let operator = daemon.operator().await;

    let picture =
        coder.open(Image { data: png(400, 100, 100).into(), format: None }).await.unwrap();
    assert!(!show(&coder, "after the picture").await);
    result(picture).await;
    // Enough that the driver moves what it keeps to a fresh file.
    for _ in 0..60 {
        show(&other, &"x".repeat(190 * KIB)).await;
    }
    daemon.kill_driver("display").await;
    daemon.replace("display", "").await.unwrap();

    let mut console = operator.open(Follow::default()).await.unwrap();
    let picture = next(&mut console).await.picture.unwrap();
    assert_eq!([picture.width, picture.height, picture.full_width], [200, 50, 400]);
    assert_eq!(picture.pixels[..4], [255, 0, 0, 255]);
    assert_eq!(next(&mut console).await.text, "after the picture");
    for number in 40..=60 {
        assert_eq!(next(&mut console).await.number, number, "4 MiB hold the last 21");
    }

    daemon.kill_driver("display").await;
    other.call(Clear {}).await.unwrap();
    let clear = next(&mut console).await;
    assert_eq!((clear.kind, &*clear.agent), (Kind::Clear, "other"));
    daemon.replace("display", "").await.unwrap();
    assert!(show(&coder, "live").await);
    assert_eq!(next(&mut console).await.text, "live");

    let mut resumed = operator.open(Follow { after: Some(clear.id) }).await.unwrap();
    assert_eq!(next(&mut resumed).await.text, "live");
    let mut fresh = operator.open(Follow { after: Some("0-999".into()) }).await.unwrap();
    for kind in [Kind::Picture, Kind::Text, Kind::Clear, Kind::Text] {
        assert_eq!(next(&mut fresh).await.kind, kind);
    }
}

#[tokio::test]
async fn bad_input_and_the_operators_calls_are_refused_and_restart_nothing() {
    let daemon = Daemon::start(CONFIG).await;
    let agent = daemon.client_as("other").await;
    let good = png(8, 8, 8);
    for (data, format, code, cause) in [
        (b"shot.png".to_vec(), None, Code::Invalid, "neither a PNG nor a JPEG"),
        (good[..50].to_vec(), None, Code::Invalid, "damaged"),
        (png(8, 8, 2), None, Code::Invalid, "damaged"),
        (b"\xff\xd8\xff\xe0 and then nothing".to_vec(), None, Code::Invalid, "damaged"),
        (png(16_000, 16_000, 1), None, Code::TooLarge, "16000×16000"),
        (png(1, 2_000_000_000, 1), None, Code::TooLarge, "scale it down"),
        (good.clone(), Some("gif"), Code::Invalid, "png, jpeg"),
        (good.clone(), Some("jpeg"), Code::Invalid, "image/png"),
    ] {
        let image = Image { data: data.into(), format: format.map(str::to_owned) };
        mentions(fails(agent.call(image).await, code), &[cause]);
    }
    let json = Rich { markup: "{\"a\": }".into(), format: Markup::Json };
    mentions(fails(agent.call(json).await, Code::Invalid), &["column 7"]);
    let long = "x".repeat(200 * KIB);
    mentions(fails(agent.call(Text { content: long.clone() }).await, Code::TooLarge), &["192 KiB"]);
    let notify = Notify { message: String::new(), title: Some(long.clone()) };
    mentions(fails(agent.call(notify).await, Code::TooLarge), &["`title`"]);
    fails(agent.call(input::Text { prompt: Some(long) }).await, Code::TooLarge);

    mentions(fails(agent.call(Follow::default()).await, Code::Denied), &["`operator`"]);
    fails(agent.call(input::Follow::default()).await, Code::Denied);
    fails(agent.call(input::Reply::default()).await, Code::Denied);
    fails(daemon.operator().await.call(Clear {}).await, Code::Denied);
    let calls = agent.call(sys::Info::default()).await.unwrap().calls;
    assert!(calls.iter().any(|call| call.name == "input.text"));
    assert!(calls.iter().all(|call| !call.for_operator));

    assert!(daemon.status().await.drivers.iter().all(|driver| driver.restarts == 0));
}

#[tokio::test]
async fn a_call_that_comes_before_the_first_hello_is_checked_by_the_driver() {
    let late = "[sh, -c, 'until [ -e $T/go ]; do sleep 0.02; done; exec $0 driver run input', \
                $AGENTSD]";
    let config = CONFIG.replace("drivers: {", &format!("drivers: {{input: {{command: {late}}}, "));
    let site = agentsd_tests::Site::new(&config);
    let daemon = Daemon::spawn(&site, {
        let mut serve = site.command("serve");
        serve.stderr(std::process::Stdio::null());
        serve
    });
    agentsd_tests::until("the daemon to serve", async || {
        site.run("call sys.status").await.code == Some(0)
    })
    .await;
    let (agent, operator) = (daemon.client_as("other").await, daemon.operator().await);
    let follow = agent.open(input::Follow::default()).await.unwrap();
    let key = operator.open(input::Key {}).await.unwrap();
    agent.call(sys::Info::default()).await.unwrap();
    assert_eq!(daemon.driver("input").await.state, sys::State::Starting);
    site.write("go", "");
    fails(follow.finish().await, Code::Denied);
    fails(key.finish().await, Code::Denied);
}
