//! A picture of the whole screen as PNG, beside ImageMagick's `import`.

use agentsd_runtime::syscalls::hid::Capture;
use agentsd_runtime::wire::limits::MIB;
use agentsd_tests::desktop::{Background, Screen, has};
use agentsd_tests::{Site, until};
use anyhow::{Result, ensure};

use crate::daemon::{AGENT, Daemon};
use crate::rounds::{self, median_time};
use crate::table::{Row, Target, Unit};

/// Two terminals full of text, and a picture that packs as badly as a photograph.
const WINDOWS: [(&str, &str); 3] = [
    ("files", "xterm -T files -hold -geometry 105x61+0+0 -e ls -l --color /usr/bin"),
    ("prose", "xterm -T prose -hold -geometry 79x23+640+0 -fa Monospace -fs 10 -e ls --help"),
    ("photo", "display -title photo -geometry +640+400 -seed 1 -size 640x400 plasma:"),
];

pub fn capture() -> Result<Vec<Row>> {
    let programs = ["Xvfb", "xterm", "xwininfo", "display", "import"];
    ensure!(has(&programs), "install xvfb, xterm, x11-utils and imagemagick");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (screen, _windows) = runtime.block_on(busy_screen());
    let daemon = Daemon::start_on(&screen.display())?;
    let mut agent = daemon.connect(AGENT)?;

    let (mut our_bytes, mut their_bytes) = (0, 0);
    let mut ours = || {
        let picture = agent.call(Capture::default())?;
        ensure!((picture.width, picture.height) == (1280, 800), "the picture has another size");
        our_bytes = picture.data.len();
        Ok(())
    };
    let mut theirs = || {
        let output = screen.command("import -silent -window root png:-").output()?;
        ensure!(output.status.success(), "import failed");
        their_bytes = output.stdout.len();
        Ok(())
    };
    let [ours, theirs] =
        rounds::alternate([&mut || median_time(&mut ours), &mut || median_time(&mut theirs)])?;
    let size = |what, bytes: usize| Row::new(what, bytes as f64 / MIB as f64, Unit::Mebibytes);
    Ok(vec![
        Row::new("hid.capture of 1280×800 as PNG, median", ours, Unit::Seconds),
        Row::new("import -window root png:-", theirs, Unit::Seconds),
        Row::new("ratio", ours / theirs, Unit::Times).with_target(Target::Below(1.0)),
        size("the PNG of hid.capture", our_bytes),
        size("the PNG of import", their_bytes),
    ])
}

async fn busy_screen() -> (Screen, [Background; 3]) {
    let screen = Screen::start(&Site::empty()).await;
    let windows = WINDOWS.map(|(_, command)| screen.spawn(command));
    for (title, _) in WINDOWS {
        let look = format!("xwininfo -name {title}");
        until("a window to open", async || screen.run(&look).await.stdout.contains("IsViewable"))
            .await;
    }
    (screen, windows)
}
