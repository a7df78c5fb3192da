//! The console in tmux, with the display and input drivers.

mod display;
mod input;
mod notifications;
mod plain;
mod terminal;
mod tmux;

use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::display::Text;
use agentsd_runtime::syscalls::input::Text as Ask;
use agentsd_tests::within;

use crate::shorthand::png_of;

const CONFIG: &str = "
drivers: {audio: {enabled: false}, hid: {enabled: false}, network: {enabled: false}}
agents:
  coder: {allow: [display.*, input.*], ask: [timer.*]}
  other: {allow: ['*']}";

/// Whether a console is attached.
async fn show(agent: &Client, text: &str) -> bool {
    agent.call(Text { content: text.into() }).await.unwrap().shown
}

async fn ask(agent: &Client, prompt: &str) -> OpenCall<Ask> {
    agent.open(Ask { prompt: Some(prompt.into()) }).await.unwrap()
}

async fn next<S: Syscall>(stream: &mut OpenCall<S>) -> S::Item {
    within(&format!("an item of {}", S::NAME), stream.next()).await.unwrap().expect("an item")
}

async fn result<S: Syscall>(call: OpenCall<S>) -> S::Output {
    within(&format!("the result of {}", S::NAME), call.finish()).await.unwrap()
}

/// A red PNG. With more than `rows`, it claims a height that it does not have.
fn png(width: u32, height: u32, rows: usize) -> Vec<u8> {
    use std::io::Write;

    let row = [vec![0], [255, 0, 0].repeat(width as usize)].concat();
    let mut pixels = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    pixels.write_all(&row.repeat(rows)).unwrap();
    let header = [&width.to_be_bytes()[..], &height.to_be_bytes(), &[8, 2, 0, 0, 0]].concat();
    png_of([("IHDR", header), ("IDAT", pixels.finish().unwrap())])
}
