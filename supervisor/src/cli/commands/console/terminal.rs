//! Takes the terminal, reads it, and gives it back as it was.

use std::io::{self, BufWriter, Stdout, stdin, stdout};
use std::mem::ManuallyDrop;
use std::time::Instant;

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::terminal::{
    DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode,
    enable_raw_mode, is_raw_mode_enabled,
};
use crossterm::{cursor, execute, style};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::mpsc;

const BACKLOG: usize = 256;

/// Dropping it restores the terminal.
pub struct Screen(
    /// Its own drop would print a complaint to a terminal that is gone, and panic of that.
    ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
);

impl Screen {
    pub fn take() -> io::Result<Self> {
        // Before the message is printed, or that would vanish with the alternate screen.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(stdout())))?;
        let mut screen = Self(ManuallyDrop::new(terminal));
        screen.resume()?;
        Ok(screen)
    }

    /// Also mends what another program has done to the terminal meanwhile.
    pub fn resume(&mut self) -> io::Result<()> {
        disable_raw_mode()?;
        enable_raw_mode()?;
        // With no wrapping, a glyph that is wider than we think cannot spill over the next gutter.
        execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste, DisableLineWrap)?;
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// Does nothing between a [`restore`] and the next [`resume`](Self::resume).
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        if is_raw_mode_enabled()? { self.0.draw(draw).map(drop) } else { Ok(()) }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Does nothing the second time.
pub fn restore() {
    if !is_raw_mode_enabled().unwrap_or(true) {
        return;
    }
    let modes = (EnableLineWrap, DisableBracketedPaste);
    let _ =
        execute!(stdout(), style::ResetColor, modes.0, modes.1, LeaveAlternateScreen, cursor::Show);
    // What was typed for the console must not reach the shell.
    let _ = tcflush(stdin(), QueueSelector::IFlush);
    let _ = disable_raw_mode();
}

/// Each event with the time at which it was read, and `None` once the terminal is gone.
pub fn events() -> mpsc::Receiver<Option<(Event, Instant)>> {
    let (sender, events) = mpsc::channel(BACKLOG);
    let on_hangup = sender.clone();
    std::thread::spawn(move || {
        while sender.blocking_send(event::read().ok().map(|event| (event, Instant::now()))).is_ok()
        {
        }
    });
    // At the end of its input crossterm spins and never returns, and no SIGHUP need come.
    std::thread::spawn(move || {
        let input = stdin();
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&input, PollFlags::empty())], None));
        let _ = on_hangup.blocking_send(None);
    });
    events
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Read;
    use std::process::Command;

    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

    use super::*;

    /// It runs itself again, on a terminal of its own.
    #[test]
    fn a_panic_gives_the_terminal_back_and_is_then_told() {
        const IS_INNER: &str = "AGENTSD_TEST_PANIC";
        if std::env::var_os(IS_INNER).is_some() {
            let _screen = Screen::take().unwrap();
            assert!(is_raw_mode_enabled().unwrap());
            panic!("on purpose");
        }
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let modes = |master: &File| format!("{:?}", tcgetattr(master).unwrap());
        let (before, terminal) = (modes(&master), || ioctl_tiocgptpeer(&master, flags).unwrap());

        let mut inner = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "a_panic_gives_the_terminal_back"])
            .env(IS_INNER, "1")
            .stdin(terminal())
            .stdout(terminal())
            .stderr(terminal())
            .spawn()
            .unwrap();
        let mut output = Vec::new();
        // A terminal that nobody has open ends in an error.
        let _ = master.read_to_end(&mut output);
        assert!(!inner.wait().unwrap().success());

        let output = String::from_utf8_lossy(&output);
        let steps = ["[?1049h", "[?7h", "[?2004l", "[?1049l", "[?25h", "on purpose"];
        let places = steps.map(|step| output.find(step));
        assert!(places[0].is_some() && places.is_sorted(), "{output:?}");
        assert_eq!(modes(&master), before);
    }
}
