//! The clipboard, on X11 and Wayland.

use std::process::Command;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::input::{Clipboard, Clipping};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Code, Result};
use agentsd_tests::desktop::{Background, Compositor, Screen, has};
use agentsd_tests::process::freeze;
use agentsd_tests::{Daemon, Site, fails, mentions, until, until_some};

const CONFIG: &str = "agents: {default: {allow: [input.clipboard]}}";
const GREETING: &str = "你好 É 🙂\r\n";

/// Makes the command that owns the clipboard, with standard input as content of this type.
type Owner<'a> = &'a dyn Fn(&str) -> Command;

async fn read(client: &Client, mime: Option<&str>) -> Result<Clipping> {
    client.call(Clipboard { mime: mime.map(Into::into) }).await
}

/// Gives the first outcome that is not `not_found`. The last owner must have been dropped.
async fn copy(
    daemon: &Daemon,
    owner: Owner<'_>,
    mime: &str,
    data: &[u8],
) -> (Background, Result<Clipping>) {
    let client = daemon.client().await;
    until("the clipboard to be empty", async || {
        read(&client, None).await.is_err_and(|error| error.message == "the clipboard is empty")
    })
    .await;
    daemon.write("content", data);
    let mut command = owner(mime);
    command.stdin(std::fs::File::open(daemon.path("content")).unwrap());
    let owner = Background::spawn(command);
    let found = until_some("the copy", async || {
        Some(read(&client, Some(mime)).await)
            .filter(|it| !it.as_ref().is_err_and(|error| error.code == Code::NotFound))
    });
    (owner, found.await)
}

async fn check_all(daemon: &Daemon, owner: Owner<'_>) {
    let client = daemon.client().await;
    let greeting = Clipping { data: GREETING.into(), mime: "text/plain".into() };
    {
        let _owner = copy(daemon, owner, "UTF8_STRING", GREETING.as_bytes()).await;
        for mime in [None, Some("text/plain"), Some("Text/Plain; charset=UTF-8")] {
            assert_eq!(read(&client, mime).await.unwrap(), greeting);
        }
        let refusal = fails(read(&client, Some("image/png")).await, Code::NotFound);
        mentions(refusal, &["no `image/png`", "one of: text/plain"]);
    }
    assert_eq!(
        *copy(daemon, owner, "STRING", b"caf\xe9").await.1.unwrap().data,
        *"café".as_bytes()
    );
    {
        // On X11, this much comes in pieces.
        let picture: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(12_000);
        let (_owner, found) = copy(daemon, owner, "image/png", &picture).await;
        assert!(found.unwrap() == Clipping { data: picture.into(), mime: "image/png".into() });
        mentions(fails(read(&client, None).await, Code::NotFound), &["no text", "image/png"]);
    }
    {
        let (_owner, found) = copy(daemon, owner, "video/mp4", &vec![1; 17 * MIB]).await;
        mentions(fails(found.map(drop), Code::TooLarge), &["16 MiB"]);
        mentions(fails(read(&client, None).await, Code::NotFound), &["video/mp4"]);
    }
    {
        let (owner, _) = copy(daemon, owner, "UTF8_STRING", b"stuck").await;
        freeze(owner.pid()).await;
        mentions(fails(read(&client, None).await, Code::Timeout), &["did not hand it over"]);
    }
    assert_eq!(copy(daemon, owner, "UTF8_STRING", GREETING.as_bytes()).await.1.unwrap(), greeting);
    assert_eq!(daemon.driver("input").await.restarts, 0);
}

#[tokio::test]
async fn on_x11_from_a_server_that_comes_late_and_again_with_another_cookie() {
    if !has(&["Xvfb", "xclip"]) {
        return;
    }
    let mut screen = Screen::off(&Site::new(CONFIG)).with_cookie();
    let daemon = screen.daemon().await;
    let client = daemon.client().await;
    mentions(fails(read(&client, None).await, Code::Unavailable), &["no X server answers"]);
    for _ in 0..2 {
        screen.turn_on().await;
        mentions(fails(read(&client, None).await, Code::NotFound), &["empty"]);
    }
    let xclip =
        |mime: &str| screen.command(&format!("xclip -quiet -selection clipboard -t {mime}"));
    check_all(&daemon, &xclip).await;
}

#[tokio::test]
async fn on_wayland_from_a_compositor_that_comes_late() {
    if !has(&["sway", "wl-copy"]) {
        return;
    }
    let site = Site::new(CONFIG);
    let (mut compositor, mut serve) = (Compositor::off(&site), site.command("serve"));
    compositor.attach(&mut serve);
    let daemon = Daemon::start_by(&site, serve).await;
    let client = daemon.client().await;
    mentions(fails(read(&client, None).await, Code::Unavailable), &["no Wayland compositor"]);
    compositor.turn_on().await;
    let wl_copy = |mime: &str| {
        let mut command = site.program("wl-copy");
        compositor.attach(command.args(["--foreground", "--type", mime]));
        command
    };
    check_all(&daemon, &wl_copy).await;
}

#[tokio::test]
async fn without_a_desktop_it_is_unavailable_and_without_a_compositor_x11_serves() {
    let site = Site::new(CONFIG);
    let daemon = Daemon::start_in(&site).await;
    let client = daemon.client().await;
    mentions(fails(read(&client, None).await, Code::Unavailable), &["WAYLAND_DISPLAY"]);
    fails(read(&client, Some(&"x".repeat(300))).await, Code::Invalid);
    drop(daemon);

    if has(&["Xvfb"]) {
        let (screen, mut serve) = (Screen::start(&site).await, site.command("serve"));
        let compositor = Compositor::off(&site);
        screen.attach(&mut serve);
        compositor.attach(&mut serve);
        let daemon = Daemon::start_by(&site, serve).await;
        mentions(fails(read(&daemon.client().await, None).await, Code::NotFound), &["empty"]);
    }
}
