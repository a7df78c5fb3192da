//! Captures, and reading the screen.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::hid::{Capture, Ocr};
use agentsd_tests::{ByName, Daemon, fails, mentions, until_some};
use futures_util::future::try_join_all;
use image::RgbImage;
use serde_json::json;
use x11rb::protocol::xproto::EventMask;

use super::rig::{Desk, connect, text, window};

async fn capture(desk: &Desk, args: Capture) -> (RgbImage, f64) {
    let picture = desk.client.call(args).await.unwrap();
    let pixels = image::load_from_memory_with_format(&picture.data, image::ImageFormat::Png);
    let pixels = pixels.unwrap().into_rgb8();
    assert_eq!((pixels.dimensions(), &*picture.format), ((picture.width, picture.height), "png"));
    (pixels, picture.scale)
}

fn region(x: i64, y: i64, width: u32, height: u32) -> Capture {
    Capture { x: Some(x), y: Some(y), width: Some(width), height: Some(height), max_width: None }
}

#[tokio::test]
async fn a_capture_has_the_screens_pixels_at_any_depth() {
    let Some(mut desk) = Desk::start(&[]).await else { return };
    window(&desk.x, (1200, 700), 80, 0x12_34_56, EventMask::NO_EVENT);
    let (whole, scale) = capture(&desk, Capture::default()).await;
    assert_eq!((whole.dimensions(), scale), ((1280, 800), 1.0));
    assert_eq!([whole[(1199, 700)].0, whole[(1200, 700)].0], [[0; 3], [0x12, 0x34, 0x56]]);

    let corner = Capture { x: Some(1120), y: Some(700), max_width: Some(40), ..Capture::default() };
    let (small, scale) = capture(&desk, corner).await;
    assert_eq!((small.dimensions(), scale), ((40, 25), 0.25));
    assert_eq!([small[(10, 10)].0, small[(30, 10)].0], [[0; 3], [0x12, 0x34, 0x56]]);

    for (args, expected) in [
        (json!({"x": 1280}), "0 to 1279"),
        (json!({"y": -1}), "off the screen of 1280×800"),
        (json!({"x": 1000, "width": 281}), "280 at most"),
        (json!({"height": u32::MAX}), "800 at most"),
        (json!({"width": 0}), "`width` is 0"),
    ] {
        for call in ["hid.capture", "hid.ocr"] {
            let refused = desk.client.by_name(call, args.clone()).await;
            mentions(fails(refused, Code::Invalid), &[expected]);
        }
    }
    fails(desk.client.by_name("hid.capture", json!({"max_width": 0})).await, Code::Invalid);

    for (depth, magenta) in [(16, 0xf81f), (30, 0x3ff0_03ff)] {
        desk.screen.turn_on_with(&["-screen", "0", &format!("64x64x{depth}")]).await;
        let (x, _) = connect(&desk.screen);
        window(&x, (2, 1), 9, magenta, EventMask::NO_EVENT);
        // An odd width, so that the rows are padded.
        let (pixels, _) = capture(&desk, region(0, 0, 3, 2)).await;
        assert_eq!(*pixels, [&[0; 15][..], &[255, 0, 255]].concat(), "depth {depth}");
    }
    assert_eq!(desk.daemon.driver("hid").await.restarts, 0);
}

#[tokio::test]
async fn what_is_typed_into_a_terminal_is_read_back_with_its_place() {
    let Some(desk) = Desk::start(&["xterm", "tesseract"]).await else { return };
    let _terminal = desk.terminal("-fa Monospace -fs 14 -geometry 40x6+60+50").await;
    desk.client.call(text("The quick brown fox\njumps over 42 dogs\n")).await.unwrap();
    let lines =
        Ocr { x: Some(62), y: Some(52), width: Some(300), height: Some(48), language: None };
    let found = until_some("the terminal to show the text", async || {
        Some(desk.client.call(lines.clone()).await.unwrap()).filter(|it| it.text.contains("dogs"))
    })
    .await;
    assert_eq!(found.text, "The quick brown fox\njumps over 42 dogs");

    let word = found.words.into_iter().find(|word| word.text == "brown").unwrap();
    let (x, y) = (Some(i64::from(word.x) - 4), Some(i64::from(word.y) - 3));
    let around =
        Ocr { x, y, width: Some(word.width + 8), height: Some(word.height + 6), language: None };
    assert_eq!(desk.client.call(around).await.unwrap().text, "brown");

    // More than go to the driver at once. The key is slow to type, so a late one would show it.
    let mut pictures = Vec::new();
    for _ in 0..9 {
        pictures.push(desk.client.open(region(62, 52, 60, 130)).await.unwrap());
    }
    desk.client.call(text("é\n")).await.unwrap();
    let pictures = try_join_all(pictures.into_iter().map(|call| call.finish())).await.unwrap();
    assert!(pictures[7] == pictures[8] && pictures[5] == pictures[8], "a key overtook a capture");

    let blank = desk.does("hid.ocr", json!({"x": 1200, "y": 700})).await;
    assert_eq!(blank, json!({"text": "", "words": []}));

    for (language, expected) in [
        ("klingon", "one of: "),
        ("eng+klingon", "`klingon`"),
        ("../x", "no language"),
        ("en-US", "three letters"),
    ] {
        let args = json!({"width": 9, "height": 9, "language": language});
        mentions(fails(desk.client.by_name("hid.ocr", args).await, Code::Invalid), &[expected]);
    }
}

#[tokio::test]
async fn only_ocr_needs_tesseract_and_finds_it_once_it_is_installed() {
    let Some(Desk { daemon, screen, .. }) = Desk::start(&["tesseract"]).await else { return };
    let site = daemon.crash();
    let mut serve = site.command("serve");
    screen.attach(serve.env("PATH", site.root()));
    let daemon = Daemon::start_by(&site, serve).await;
    let (client, ocr) = (daemon.client().await, json!({"width": 40, "height": 40}));
    client.call(region(0, 0, 1, 1)).await.unwrap();
    let refusal = fails(client.by_name("hid.ocr", ocr.clone()).await, Code::Unavailable);
    mentions(refusal, &["tesseract-ocr"]);

    screen.run("sh -c 'ln -s \"$(command -v tesseract)\" .'").await.ok();
    client.by_name("hid.ocr", ocr).await.unwrap();
}
