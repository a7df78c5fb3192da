//! A shell in a tmux of the test's own.

use agentsd_tests::desktop::Background;
use agentsd_tests::{Running, Site, process, until, until_some};

pub struct Tmux {
    site: Site,
    _server: Background,
    /// The last thing seen, for a test that fails.
    screen: std::cell::RefCell<String>,
}

impl Tmux {
    pub async fn start(site: &Site) -> Self {
        let mut server = site.program("tmux");
        server.args(site.words("-u -f /dev/null -S $T/tmux -D")).env("LC_ALL", "C.UTF-8");
        server.env_remove("COLORTERM").env_remove("ENV").env("SHELL", "/bin/sh");
        let _server = Background::spawn(server);
        until("tmux", async || site.path("tmux").exists()).await;
        let tmux = Self { site: site.clone(), _server, screen: Default::default() };
        tmux.run("new-session -d -x 80 -y 24 'PS1=shell: exec sh -i'").await;
        tmux.until_shown(&["shell:"]).await;
        tmux
    }

    pub async fn run(&self, line: &str) -> String {
        let mut command = self.site.program("tmux");
        command.args(self.site.words(&format!("-u -N -S $T/tmux {line}")));
        Running::spawn(command).finish().await.ok()
    }

    pub async fn press(&self, keys: &str) {
        self.run(&format!("send-keys {keys}")).await;
    }

    /// Starts a console from the shell, and gives its pid.
    pub async fn console(&self, variables: &str) -> u32 {
        self.press(&format!("'{variables} $AGENTSD console' Enter")).await;
        self.until_shown(&["● display"]).await;
        process::descendants(self.value("pane_pid").await.parse().unwrap())[0]
    }

    pub async fn value(&self, name: &str) -> String {
        self.run(&format!("display-message -p '#{{{name}}}'")).await.trim().to_owned()
    }

    /// All that a console changes and must restore.
    pub async fn modes(&self) -> String {
        let mut stty = self.site.program("stty");
        stty.args(["-g", "-F", &self.value("pane_tty").await]);
        let flags = self.run("display-message -p '#{alternate_on} #{cursor_flag} #{wrap_flag}'");
        flags.await + &Running::spawn(stty).finish().await.ok()
    }

    pub async fn until_shown(&self, phrases: &[&str]) -> String {
        let holds = |screen: &str| phrases.iter().all(|phrase| screen.contains(phrase));
        self.until_screen(&format!("{phrases:?}"), holds).await
    }

    pub async fn until_screen(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        until_some(&format!("the screen to show {what}"), async || {
            let screen = self.run("capture-pane -p").await;
            self.screen.replace(screen.clone());
            Some(screen).filter(|screen| holds(screen))
        })
        .await
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen was:\n{}", self.screen.borrow());
        }
    }
}
