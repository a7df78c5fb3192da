//! A daemon on a screen, and the test's own view of that screen.

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::hid::{KeyAction, Keyboard};
use agentsd_tests::desktop::{Background, Screen, has};
use agentsd_tests::{ByName, Daemon, Site, until};
use serde_json::Value;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    ConnectionExt, CreateWindowAux, EventMask, KeyButMask, MapState, Window, WindowClass,
};
use x11rb::rust_connection::RustConnection;

pub const CONFIG: &str = "agents: {default: {allow: [hid.*]}}";

pub struct Desk {
    pub client: Client,
    pub daemon: Daemon,
    pub x: RustConnection,
    pub root: Window,
    pub screen: Screen,
}

impl Desk {
    /// `None` if the test cannot run here.
    pub async fn start(programs: &[&str]) -> Option<Self> {
        Self::start_with(CONFIG, programs).await
    }

    pub async fn start_with(config: &str, programs: &[&str]) -> Option<Self> {
        (has(&["Xvfb"]) && has(programs)).then_some(())?;
        let screen = Screen::start(&Site::new(config)).await;
        let (daemon, (x, root)) = (screen.daemon().await, connect(&screen));
        Some(Self { client: daemon.client().await, daemon, x, root, screen })
    }

    /// An xterm under the pointer. What is typed into it goes to the file `keys`.
    pub async fn terminal(&self, options: &str) -> Background {
        let shell = "stty -icanon -isig -iexten; exec cat >keys";
        let terminal = self.screen.spawn(&format!("xterm {options} -e sh -c '{shell}'"));
        self.x.warp_pointer(x11rb::NONE, self.root, 0, 0, 0, 0, 100, 100).unwrap();
        let is_shown = |window| {
            let attributes = self.x.get_window_attributes(window).unwrap().reply();
            attributes.is_ok_and(|it| it.map_state == MapState::VIEWABLE)
        };
        until("xterm to open", async || {
            let windows = self.x.query_tree(self.root).unwrap().reply().unwrap().children;
            self.daemon.path("keys").exists() && windows.into_iter().any(is_shown)
        })
        .await;
        terminal
    }

    /// What the terminal has got since this was last asked.
    pub async fn typed(&self) -> String {
        self.client.call(text("~")).await.unwrap();
        until("the last key", async || self.daemon.read("keys").ends_with('~')).await;
        let keys = self.daemon.read("keys");
        self.daemon.write("keys", "");
        // `cat` writes on at its old place.
        keys.trim_start_matches('\0').trim_end_matches('~').to_owned()
    }

    /// The whole of it, as `xkbcomp` prints it.
    pub async fn keymap(&self) -> String {
        self.screen.run(&format!("xkbcomp -w0 {} -", self.screen.display())).await.ok()
    }

    /// The modifiers that are on, and the buttons that are down.
    pub fn mask(&self) -> KeyButMask {
        self.x.query_pointer(self.root).unwrap().reply().unwrap().mask
    }

    pub fn keys_down(&self) -> u32 {
        self.x.query_keymap().unwrap().reply().unwrap().keys.iter().map(|it| it.count_ones()).sum()
    }

    pub async fn does(&self, call: &str, args: Value) -> Value {
        let result = self.client.by_name(call, args.clone()).await;
        result.unwrap_or_else(|error| panic!("{call} {args}: {error}"))
    }
}

pub fn connect(screen: &Screen) -> (RustConnection, Window) {
    let (x, _) = RustConnection::connect(Some(&format!("unix/{}", screen.display()))).unwrap();
    let root = x.setup().roots[0].root;
    (x, root)
}

/// A square of one colour, which reports `events`.
pub fn window(
    x: &RustConnection,
    (left, top): (i16, i16),
    side: u16,
    colour: u32,
    events: EventMask,
) -> Window {
    let (window, root) = (x.generate_id().unwrap(), x.setup().roots[0].root);
    let looks = CreateWindowAux::new().background_pixel(colour).event_mask(events);
    let class = WindowClass::INPUT_OUTPUT;
    x.create_window(0, window, root, left, top, side, side, 0, class, 0, &looks).unwrap();
    x.map_window(window).unwrap().check().unwrap();
    window
}

pub fn text(text: &str) -> Keyboard {
    key(text, KeyAction::Type)
}

pub fn key(key: &str, action: KeyAction) -> Keyboard {
    Keyboard { key: key.into(), action: Some(action), modifiers: None }
}
