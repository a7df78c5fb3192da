//! Shows that a long wait is going somewhere.

use std::convert::Infallible;
use std::io::{self, Write};
use std::time::Duration;

use agentsd_runtime::text::printable;
use tokio::time::{Instant, sleep};

use super::{human, output};

/// Most waits end sooner, and should leave no flicker.
const QUIET: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(80);
const SPINNER: &str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

/// Awaits `work`. Meanwhile, if standard error is a terminal, a line there tells the time spent.
pub async fn during<T>(doing: &str, work: impl Future<Output = T>) -> T {
    during_changing(|| doing.to_owned(), work).await
}

/// The same, with a label that is asked for at each frame.
pub async fn during_changing<T>(doing: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    tokio::select! {
        result = work => result,
        never = spin(&doing), if output::is_screen(&io::stderr()) => match never {},
    }
}

async fn spin(doing: &dyn Fn() -> String) -> Infallible {
    let start = Instant::now();
    sleep(QUIET).await;
    let line = Line;
    loop {
        for spinner in SPINNER.chars() {
            let spent = human::age(start.elapsed().as_secs_f64());
            line.show(&format!("{spinner} {} ({spent})", printable(&doing())));
            sleep(FRAME).await;
        }
    }
}

/// The terminal's last line. Dropping it wipes it.
struct Line;

impl Line {
    fn show(&self, text: &str) {
        let _ = io::stderr().write_all(format!("\r{text}\x1b[K").as_bytes());
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.show("");
    }
}
