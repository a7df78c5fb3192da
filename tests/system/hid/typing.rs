//! Text and keys, as a real program gets them.

use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::hid::Capture;
use agentsd_runtime::syscalls::hid::KeyAction::{Down, Press};
use agentsd_tests::process::{self, Signal};
use agentsd_tests::{ByName, fails, mentions, until};
use serde_json::json;
use x11rb::CURRENT_TIME;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xkb::{self, ConnectionExt as _, Group};
use x11rb::protocol::xproto::{
    AtomEnum, ConnectionExt as _, EventMask, InputFocus, KeyButMask, ModMask, PropMode,
};
use x11rb::wrapper::ConnectionExt as _;

use super::rig::{CONFIG, Desk, connect, key, text, window};

/// Longer than a program is waited for that is not known to be busy.
const STALL: Duration = Duration::from_millis(500);
const PROGRAMS: &[&str] = &["xterm", "xkbcomp", "setxkbmap"];

/// So many different characters, of which no layout has any.
fn chinese(count: usize) -> String {
    ('\u{4e00}'..).take(count).collect()
}

/// The group and the modifiers that are locked.
fn locks(desk: &Desk) -> (Group, ModMask) {
    let state = desk.x.xkb_get_state(xkb::ID::USE_CORE_KBD.into()).unwrap().reply().unwrap();
    (state.locked_group, state.locked_mods)
}

fn lock(desk: &Desk, (group, modifiers): (Group, ModMask)) {
    desk.x.xkb_use_extension(1, 0).unwrap().reply().unwrap();
    let (keyboard, all, none) = (xkb::ID::USE_CORE_KBD.into(), 0xff_u16.into(), 0_u16.into());
    let asked = desk.x.xkb_latch_lock_state(keyboard, all, modifiers, true, group, none, false, 0);
    asked.unwrap().check().unwrap();
}

#[tokio::test]
async fn any_text_arrives_exactly_and_in_order_and_the_keymap_is_as_it_was() {
    let Some(desk) = Desk::start(PROGRAMS).await else { return };
    let (terminal, keymap) = (desk.terminal("").await, desk.keymap().await);

    let ascii: String = (' '..'~').collect();
    let mut texts = vec!["你好世界 É ß 🙂".repeat(50), ascii, chinese(45), "e\u{301}\t👩‍💻\n".into()];
    texts.extend((0..4).map(|round| format!("你好世界 É ß 🙂{round}")));
    let mut calls = Vec::new();
    for each in &texts {
        calls.push(desk.client.open(text(each)).await.unwrap());
    }
    for call in calls {
        call.finish().await.unwrap();
    }
    assert!(desk.keymap().await == keymap, "the keymap has changed");
    assert_eq!(desk.typed().await, texts.concat());

    process::freeze(terminal.pid()).await;
    let call = desk.client.open(text("迟")).await.unwrap();
    tokio::time::sleep(STALL).await;
    process::signal(terminal.pid(), Signal::CONT);
    call.finish().await.unwrap();
    assert_eq!(desk.typed().await, "迟");

    desk.client.call(text("\u{feff}one\r\ntwo\r\n")).await.unwrap();
    for name in ["Enter", "Ctrl+C", "shift+a", "ArrowUp", "é", "Space"] {
        desk.client.call(key(name, Press)).await.unwrap();
    }
    desk.does("hid.keyboard", json!({"key": "d", "modifiers": ["Control"]})).await;
    assert_eq!(desk.typed().await, "one\ntwo\n\n\x03A\x1b[Aé \x04");

    for (args, code, expected) in [
        (json!({"key": "Retrun"}), Code::Invalid, "did you mean `Return`?"),
        (json!({"key": "a", "modifiers": ["shfit"]}), Code::Invalid, "did you mean `shift`?"),
        (json!({"key": "a\u{7}", "action": "type"}), Code::Invalid, "U+0007"),
        (json!({"key": "a".repeat(70_000), "action": "type"}), Code::TooLarge, "in parts"),
    ] {
        mentions(fails(desk.client.by_name("hid.keyboard", args).await, code), &[expected]);
    }
    assert_eq!(desk.typed().await, "");
    assert_eq!((desk.keys_down(), desk.daemon.driver("hid").await.restarts), (0, 0));
}

#[tokio::test]
async fn the_text_is_the_same_under_every_layout_group_and_lock() {
    let Some(desk) = Desk::start(PROGRAMS).await else { return };
    let _terminal = desk.terminal("").await;
    let (unlocked, caps_and_num) = (ModMask::default(), ModMask::LOCK | ModMask::M2);
    for (layout, locked) in [
        ("de", (Group::M1, unlocked)),
        ("us,ru", (Group::M2, unlocked)),
        ("us,ru", (Group::M2, caps_and_num)),
        ("fr", (Group::M1, caps_and_num)),
    ] {
        desk.screen.run(&format!("setxkbmap -layout {layout}")).await.ok();
        lock(&desk, locked);
        let keymap = desk.keymap().await;
        desk.client.call(text("yz/@_ YZ 1^`€ äÄß яЯ éÉ")).await.unwrap();
        desk.client.call(key("ctrl+a", Press)).await.unwrap();
        assert_eq!(desk.typed().await, "yz/@_ YZ 1^`€ äÄß яЯ éÉ\x01", "{layout}");
        assert_eq!(locks(&desk), locked, "{layout}");
        assert!(desk.keymap().await == keymap, "the keymap of {layout} has changed");
    }
    desk.client.call(key("CapsLock", Press)).await.unwrap();
    assert_eq!(locks(&desk).1, ModMask::M2);
}

#[tokio::test]
async fn typing_that_is_cancelled_killed_or_stopped_leaves_the_keyboard_as_it_was() {
    let Some(desk) = Desk::start(PROGRAMS).await else { return };
    let _terminal = desk.terminal("").await;
    lock(&desk, (Group::M1, ModMask::LOCK));
    let (keymap, long) = (desk.keymap().await, chinese(5000));
    for is_killed in [false, true] {
        let call = desk.client.open(text(&long)).await.unwrap();
        until("the typing to begin", async || desk.daemon.read("keys").contains('一')).await;
        if is_killed {
            desk.daemon.kill_driver("hid").await;
            fails(call.finish().await, Code::Interrupted);
        } else {
            call.cancel();
            fails(call.finish().await, Code::Cancelled);
        }
        let typed = desk.typed().await;
        assert!(long.starts_with(&typed) && typed != long, "{typed}");
        assert!(desk.keymap().await == keymap, "the keymap has changed");
        assert_eq!((desk.mask(), desk.keys_down()), (KeyButMask::LOCK, 0));
    }
    let call = desk.client.open(text(&long)).await.unwrap();
    until("the typing to begin", async || desk.daemon.read("keys").contains('一')).await;
    desk.daemon.run("driver stop hid").await.ok();
    fails(call.finish().await, Code::Interrupted);
    assert!(desk.keymap().await == keymap, "the keymap has changed");
    assert_eq!((desk.mask(), desk.keys_down()), (KeyButMask::LOCK, 0));
}

#[tokio::test]
async fn a_replace_waits_for_no_text_and_every_call_keeps_its_turn() {
    let config = format!("{CONFIG}\nsupervision: {{drain_timeout: 1s}}");
    let Some(desk) = Desk::start_with(&config, PROGRAMS).await else { return };
    let (_terminal, keymap) = (desk.terminal("").await, desk.keymap().await);
    let (holder, leaver) = (desk.daemon.client().await, desk.daemon.client().await);
    holder.call(key("Shift_L", Down)).await.unwrap();
    leaver.call(key("Shift_R", Down)).await.unwrap();
    let begin = async |long: &str| {
        let call = desk.client.open(text(long)).await.unwrap();
        until("the typing to begin", async || desk.daemon.read("keys").contains('一')).await;
        call
    };

    let long = chinese(200);
    let mut texts = vec![begin(&long).await];
    let corner = Capture { width: Some(1), height: Some(1), ..Capture::default() };
    let picture = desk.client.open(corner).await.unwrap();
    drop(leaver);
    // The second process has no call of its own, and so is gone before the first has ended.
    desk.daemon.replace("hid", "").await.unwrap();
    for later in ["甲", "乙"] {
        desk.daemon.replace("hid", "").await.unwrap();
        texts.push(desk.client.open(text(later)).await.unwrap());
    }
    for call in texts {
        call.finish().await.unwrap();
    }
    picture.finish().await.unwrap();
    assert_eq!(desk.typed().await, format!("{long}甲乙"));
    assert_eq!((desk.keys_down(), desk.daemon.driver("hid").await.restarts), (1, 0));

    let (endless, old) = (begin(&chinese(5000)).await, desk.daemon.pid_of("hid").await);
    desk.daemon.replace("hid", "").await.unwrap();
    process::signal(old, Signal::KILL);
    fails(endless.finish().await, Code::Interrupted);
    desk.typed().await;
    assert!(desk.keymap().await == keymap, "the keymap has changed");
    assert_eq!(desk.keys_down(), 1);
    desk.daemon.kill_driver("hid").await;
    assert_eq!(desk.keys_down(), 0);
}

#[tokio::test]
async fn a_slow_program_that_answers_pings_is_waited_for() {
    let Some(desk) = Desk::start(&[]).await else { return };
    let (x, root) = connect(&desk.screen);
    let atom = |name: &str| x.intern_atom(false, name.as_bytes()).unwrap().reply().unwrap().atom;
    let (own, ping) = (window(&x, (0, 0), 50, 0, EventMask::KEY_PRESS), atom("_NET_WM_PING"));
    x.change_property32(PropMode::REPLACE, own, atom("WM_PROTOCOLS"), AtomEnum::ATOM, &[ping])
        .unwrap();
    x.set_input_focus(InputFocus::PARENT, own, CURRENT_TIME).unwrap().check().unwrap();
    let program = tokio::task::spawn_blocking(move || {
        let mut read = Vec::new();
        loop {
            match x.wait_for_event().unwrap() {
                Event::KeyPress(press) => {
                    std::thread::sleep(STALL);
                    let meanings =
                        x.get_keyboard_mapping(press.detail, 1).unwrap().reply().unwrap();
                    read.push(meanings.keysyms[0]);
                }
                Event::ClientMessage(mut answer) => {
                    answer.window = root;
                    let mask = EventMask::SUBSTRUCTURE_NOTIFY | EventMask::SUBSTRUCTURE_REDIRECT;
                    x.send_event(false, root, mask, answer).unwrap().check().unwrap();
                    return read;
                }
                _ => {}
            }
        }
    });
    desk.client.call(text("界")).await.unwrap();
    let read = agentsd_tests::within("a ping", program).await.unwrap();
    assert_eq!(read, [0x0100_0000 + u32::from('界')]);
}
