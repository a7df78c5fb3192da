//! The mouse, as a window sees it.

use agentsd_runtime::Code;
use agentsd_tests::{ByName, fails, mentions};
use serde_json::json;
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::EventMask;

use super::rig::{Desk, window};

/// As in `+1@10,20` for the left button going down there.
fn seen(desk: &Desk) -> String {
    desk.mask();
    let events = std::iter::from_fn(|| desk.x.poll_for_event().unwrap());
    let words = events.filter_map(|event| match event {
        Event::ButtonPress(it) => Some(format!("+{}@{},{}", it.detail, it.root_x, it.root_y)),
        Event::ButtonRelease(it) => Some(format!("-{}@{},{}", it.detail, it.root_x, it.root_y)),
        _ => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn each_action_reaches_the_window_and_a_bad_one_does_nothing() {
    let Some(desk) = Desk::start(&[]).await else { return };
    window(&desk.x, (0, 0), 1280, 0, EventMask::BUTTON_PRESS | EventMask::BUTTON_RELEASE);
    for (args, expected) in [
        (json!({"action": "move", "x": 1, "y": 2}), ""),
        (json!({"action": "click"}), "+1@1,2 -1@1,2"),
        (
            json!({"action": "click", "button": "right", "x": 1279, "y": 799.9}),
            "+3@1279,799 -3@1279,799",
        ),
        (json!({"action": "double_click", "x": 0, "y": 0}), "+1@0,0 -1@0,0 +1@0,0 -1@0,0"),
        (
            json!({"action": "down", "button": "middle", "x": 10, "y": 20, "scale": 0.25}),
            "+2@42,82",
        ),
        (json!({"action": "up", "button": "middle", "x": 3, "y": 4}), "-2@3,4"),
        (json!({"action": "scroll", "amount": 2}), "+5@3,4 -5@3,4 +5@3,4 -5@3,4"),
        (json!({"action": "scroll", "amount": -1}), "+4@3,4 -4@3,4"),
    ] {
        desk.does("hid.mouse", args.clone()).await;
        assert_eq!(seen(&desk), expected, "{args}");
    }
    for (args, expected) in [
        (json!({"action": "click", "x": 1280, "y": 0}), "off the screen of 1280×800"),
        (json!({"action": "click", "x": 0, "y": -1}), "off the screen"),
        (json!({"action": "click", "x": 700, "y": 0, "scale": 0.5}), "at scale 0.5"),
        (json!({"action": "click", "x": 1, "y": 1, "scale": 0}), "`scale`"),
        (json!({"action": "click", "x": 1}), "both `x` and `y`"),
        (json!({"action": "move"}), "both `x` and `y`"),
        (json!({"action": "scroll"}), "`amount`"),
        (json!({"action": "scroll", "amount": i32::MIN}), "`amount`"),
        (json!({"action": "drag"}), "double_click"),
    ] {
        mentions(fails(desk.client.by_name("hid.mouse", args).await, Code::Invalid), &[expected]);
    }
    assert_eq!(seen(&desk), "");
}
