//! A capture of a real X server.

use agentsd_tests::Site;
use agentsd_tests::desktop::{Screen, has};
use serde_json::{Value, json};

use super::host::{Era, Host, PNG_BASE64, config, text_of};

#[tokio::test]
async fn a_capture_is_an_image_with_the_scale_to_point_by() {
    if !has(&["Xvfb"]) {
        return;
    }
    let site = Site::new(&config("allow: [hid.*]"));
    let mut screen = Screen::off(&site);
    screen.turn_on_with(&["-screen", "0", "2912x100x24"]).await;
    let _daemon = screen.daemon().await;
    let mut host = Host::start(&site, Era::Stateless).await;

    let result = host.call("hid_capture", json!({})).await;
    let image = &result["content"][0];
    assert_eq!((&image["type"], &image["mimeType"]), (&json!("image"), &json!("image/png")));
    assert!(image["data"].as_str().unwrap().starts_with(&PNG_BASE64[..20]));
    let facts: Value = text_of(&result, false).parse().unwrap();
    assert_eq!(facts, json!({"format": "png", "width": 1456, "height": 50, "scale": 0.5}));
    let point = json!({"action": "move", "x": 1400, "y": 40, "scale": facts["scale"]});
    assert_eq!(host.ok("hid_mouse", point).await, "ok");
}
