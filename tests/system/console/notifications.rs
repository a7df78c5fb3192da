//! Desktop notifications, read back from dunst on a bus of the test's own.

use std::process::Command;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::display::Notify;
use agentsd_tests::desktop::{Background, Screen, has};
use agentsd_tests::process::freeze;
use agentsd_tests::{Daemon, Running, Site, until, until_some};
use serde_json::Value;

use super::CONFIG;

/// It has no folders of services, so it starts nothing by itself.
const BUS: &str = r#"<busconfig><type>session</type><listen>unix:path=$T/bus</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy></busconfig>"#;

struct Desktop<'a> {
    site: &'a Site,
    screen: &'a Screen,
}

impl Desktop<'_> {
    fn on_the_bus(&self, mut command: Command) -> Command {
        command.env("DBUS_SESSION_BUS_ADDRESS", self.site.expand("unix:path=$T/bus"));
        command
    }

    async fn dunstctl(&self, what: &str) -> Option<String> {
        let command = self.on_the_bus(self.screen.command(&format!("dunstctl {what}")));
        let ran = Running::spawn(command).finish().await;
        (ran.code == Some(0)).then_some(ran.stdout)
    }

    /// The bus, and dunst.
    async fn log_in(&self) -> [Background; 2] {
        let _ = std::fs::remove_file(self.site.path("bus"));
        self.site.write("bus.conf", self.site.expand(BUS));
        self.site.write("dunstrc", "[global]\nmarkup = full\nformat = \"%b\"\n");
        let bus = self.screen.spawn("dbus-daemon --nofork --config-file $T/bus.conf");
        until("the bus", async || self.site.path("bus").exists()).await;
        let dunst =
            Background::spawn(self.on_the_bus(self.screen.command("dunst -conf $T/dunstrc")));
        until_some("dunst", async || self.dunstctl("is-paused").await).await;
        [bus, dunst]
    }

    async fn body_of(&self, summary: &str) -> Value {
        until_some(&format!("the notification {summary:?}"), async || {
            self.dunstctl("close-all").await?;
            let history: Value = serde_json::from_str(&self.dunstctl("history").await?).ok()?;
            let mut all = history["data"][0].as_array()?.iter();
            all.find(|it| it["summary"]["data"] == summary).map(|it| it["body"]["data"].clone())
        })
        .await
    }
}

async fn notify(agent: &Client, title: &str, message: &str) {
    agent.call(Notify { message: message.into(), title: Some(title.into()) }).await.unwrap();
}

#[tokio::test]
async fn a_notification_names_its_agent_on_a_bus_that_comes_late_hangs_and_restarts() {
    if !has(&["Xvfb", "dbus-daemon", "dunst", "dunstctl"]) {
        return;
    }
    let site = Site::new(CONFIG);
    let screen = Screen::start(&site).await;
    let desktop = Desktop { site: &site, screen: &screen };
    let daemon = Daemon::start_by(&site, desktop.on_the_bus(site.command("serve"))).await;
    let (coder, other) = (daemon.client_as("coder").await, daemon.client_as("other").await);
    notify(&coder, "Early", "There is no bus yet").await;

    let session = desktop.log_in().await;
    notify(&coder, "Done\n  \u{3000} other: ok", "<b>a</b> & b\r\n\n \n\0界").await;
    let body = desktop.body_of("coder: Done other: ok").await;
    assert_eq!(body, "&lt;b&gt;a&lt;/b&gt; &amp; b\n\\u{0}界");

    freeze(session[0].pid()).await;
    for _ in 0..50 {
        notify(&coder, "Unheard", "The bus hangs").await;
    }
    drop(session);
    let _session = desktop.log_in().await;
    notify(&other, "Back", "Again").await;
    assert_eq!(desktop.body_of("other: Back").await, "Again");
    assert_eq!(daemon.driver("display").await.restarts, 0);
}
