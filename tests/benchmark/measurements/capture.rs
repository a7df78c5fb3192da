//! A picture of the whole screen as PNG, beside ImageMagick's `import`.

use agentsd_runtime::syscalls::hid::Capture;
use agentsd_runtime::wire::limits::MIB;
use anyhow::{Result, ensure};

use crate::daemon::{AGENT, Daemon};
use crate::desktop;
use crate::programs::{self, find, succeed};
use crate::report::Bound::Below;
use crate::report::{Row, Unit};
use crate::rounds::{alternate, median_time};

const PEER: &str = "ImageMagick";

/// Two terminals full of text, and a picture that packs as badly as a photograph.
const WINDOWS: [(&str, &str); 3] = [
    ("files", "xterm -T files -hold -geometry 105x61+0+0 -e ls -l --color /usr/bin"),
    ("prose", "xterm -T prose -hold -geometry 79x23+640+0 -fa Monospace -fs 10 -e ls --help"),
    ("photo", "display -title photo -geometry +640+400 -seed 1 -size 640x400 plasma:"),
];

pub fn capture() -> Result<Vec<Row>> {
    find("import", "imagemagick").and(find("xterm", "xterm")).and(find("xwininfo", "x11-utils"))?;
    let screen = desktop::screen()?;
    let _windows = WINDOWS.map(|(_, command)| screen.spawn(command));
    for (title, _) in WINDOWS {
        programs::until(|| {
            let facts = succeed(&mut screen.command(&format!("xwininfo -name {title}")))?;
            ensure!(String::from_utf8(facts)?.contains("IsViewable"), "{title} did not open");
            Ok(())
        })?;
    }
    let daemon = Daemon::start_with(&[("DISPLAY", &screen.display())])?;
    let mut agent = daemon.connect(AGENT)?;

    let (mut our_bytes, mut their_bytes) = (0, 0);
    let mut ours = || {
        let picture = agent.call(Capture::default())?;
        ensure!((picture.width, picture.height) == (1280, 800), "the picture has another size");
        our_bytes = picture.data.len();
        Ok(())
    };
    let mut theirs = || {
        their_bytes = succeed(&mut screen.command("import -silent -window root png:-"))?.len();
        Ok(())
    };
    let times = alternate([&mut || median_time(&mut ours), &mut || median_time(&mut theirs)])?;
    let sizes = [our_bytes, their_bytes].map(|bytes| bytes as f64 / MIB as f64);
    Ok(vec![
        Row::beside(PEER, "`hid.capture` of 1280×800 as PNG", times, Unit::Seconds)
            .ratio_must_be(Below(1.0)),
        Row::beside(PEER, "The size of that PNG", sizes, Unit::Mebibytes),
    ])
}
