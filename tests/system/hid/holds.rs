//! Keys and buttons that are held down.

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::hid::KeyAction::{Down, Press, Up};
use agentsd_runtime::syscalls::hid::{Mouse, MouseAction};
use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::until;
use x11rb::protocol::xproto::KeyButMask;

use super::rig::{Desk, key};

/// A new session that holds Ctrl, a key that the layout lacks, and the left button.
async fn holder(desk: &Desk) -> Client {
    let holder = desk.daemon.client().await;
    holder.call(key("ctrl+界", Down)).await.unwrap();
    holder.call(Mouse { action: MouseAction::Down, ..Mouse::default() }).await.unwrap();
    assert_held(desk);
    holder
}

#[track_caller]
fn assert_held(desk: &Desk) {
    assert_eq!((desk.mask(), desk.keys_down()), (KeyButMask::CONTROL | KeyButMask::BUTTON1, 2));
}

fn is_free(desk: &Desk) -> bool {
    desk.mask() == KeyButMask::default() && desk.keys_down() == 0
}

#[tokio::test]
async fn what_a_session_holds_lasts_through_a_replace_and_ends_with_the_session() {
    let Some(desk) = Desk::start(&["xkbcomp"]).await else { return };
    let keymap = desk.keymap().await;

    let first = holder(&desk).await;
    for action in [Press, Up, Down, Up] {
        desk.client.call(key("ctrl", action)).await.unwrap();
        assert_held(&desk);
    }
    desk.daemon.replace("hid", "").await.unwrap();
    assert_held(&desk);
    drop(first);
    until("the session's keys to be let go", async || is_free(&desk)).await;

    // This one ends when the old process has let go, and the new one cannot hear of it yet.
    let second = holder(&desk).await;
    let slow =
        "while [ -e $T/state/drivers/hid/wait ]; do sleep 0.02; done; exec $AGENTSD driver run hid";
    desk.daemon.replace("hid", &format!("sh -c '{slow}'")).await.unwrap();
    desk.daemon.write("state/drivers/hid/wait", "");
    // A new cookie file brings a fresh process at the next call.
    desk.daemon.write(".Xauthority", "");
    let old = desk.daemon.pid_of("hid").await;
    let next = desk.client.open(key("ctrl", Up)).await.unwrap();
    desk.daemon.until_driver("hid", "be renewed", |hid| hid.pid != Some(old)).await;
    drop(second);
    desk.daemon.status().await;
    assert_held(&desk);
    std::fs::remove_file(desk.daemon.path("state/drivers/hid/wait")).unwrap();
    next.finish().await.unwrap();
    until("the session's keys to be let go", async || is_free(&desk)).await;
    until("the key to be given back", async || desk.keymap().await == keymap).await;
    assert_eq!(desk.daemon.driver("hid").await.restarts, 0);
}

#[tokio::test]
async fn what_is_held_is_let_go_when_the_driver_or_the_daemon_dies_or_stops() {
    let Some(mut desk) = Desk::start(&["xkbcomp"]).await else { return };
    let keymap = desk.keymap().await;

    let _holder = holder(&desk).await;
    desk.daemon.kill_driver("hid").await;
    assert!(is_free(&desk));

    let _holder = holder(&desk).await;
    desk.daemon.run("driver stop hid").await.ok();
    assert!(is_free(&desk));
    desk.daemon.run("driver start hid").await.ok();

    let _holder = holder(&desk).await;
    desk.daemon.crash();
    desk.daemon = desk.screen.daemon().await;
    assert_eq!(desk.daemon.driver("hid").await.state, State::Running);
    assert!(is_free(&desk));

    let _holder = holder(&desk).await;
    desk.daemon.signal(agentsd_tests::process::Signal::TERM);
    desk.daemon.until_ended().await;
    assert!(is_free(&desk));
    assert!(desk.keymap().await == keymap, "the keymap has changed");
}
