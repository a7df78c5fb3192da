//! A machine of a test's own, with a real systemd as its PID 1. The script `boot` makes it.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use agentsd_tests::process::{self, Signal};
use agentsd_tests::{Ran, Running, Site, programs, skip, until, within};

const BOOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/system/systemd/boot");
const PATH: &str = "PATH=/root/.cargo/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const NEEDED: [&str; 3] =
    ["/lib/systemd/systemd", "/lib/systemd/system/dbus.service", "/usr/share/pam-configs/systemd"];

/// Dropping this takes it all down.
pub struct Machine {
    boot: Child,
    init: u32,
    _folder: Site,
}

impl Machine {
    /// `None`, with a note of it, where this cannot be done.
    pub async fn boot() -> Option<Self> {
        if let Some(cure) = obstacle() {
            skip("the service under a real systemd", cure);
            return None;
        }
        let (folder, mut command) = (Site::empty(), Command::new(BOOT));
        command.arg(folder.root()).arg(programs::agentsd());
        let mut boot = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(boot.stdout.take().unwrap()).lines();
        let mut machine = Self { boot, init: 0, _folder: folder };
        let line = within("systemd", tokio::task::spawn_blocking(move || lines.next())).await;
        machine.init = line.unwrap().expect("systemd to boot").unwrap().parse().unwrap();
        // A sandbox can mount a /proc only where nothing covers part of the present one.
        machine.sh("systemctl is-system-running --wait; umount --lazy /proc/sys").await.ok();
        Some(machine)
    }

    /// With the system service installed, from where `cargo install` leaves it for root.
    pub async fn with_service() -> Option<Self> {
        let machine = Self::boot().await?;
        machine.sh("agentsd service install").await.ok();
        Some(machine)
    }

    /// Runs a script as root. Its first command that fails ends it.
    pub async fn sh(&self, script: &str) -> Ran {
        self.sh_as("root", script, &[]).await
    }

    /// With only `HOME`, `PATH` and these variables set.
    pub async fn sh_as(&self, user: &str, script: &str, variables: &[&str]) -> Ran {
        let home = if user == "root" { "HOME=/root".into() } else { format!("HOME=/home/{user}") };
        let mut command = Command::new("nsenter");
        command.args(["--all", "--target", &self.init.to_string()]).stdin(Stdio::null());
        command.args(["setpriv", "--init-groups", "--reuid", user, "--regid", user]);
        command.args(["env", "-i", &home, PATH]).args(variables).args(["sh", "-ec", script]);
        Running::spawn(command).finish().await
    }

    /// Puts a file there, and makes the folders on the way.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = format!("/proc/{}/root{path}", self.init);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// Empty for a file that is not there.
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/root{path}", self.init)).unwrap_or_default()
    }

    /// Of the system service.
    pub async fn property(&self, name: &str) -> String {
        self.sh(&format!("systemctl show -P {name} agentsd")).await.ok().trim_end().to_owned()
    }

    pub async fn until_property(&self, name: &str, value: &str) {
        until(&format!("{name}={value}"), async || self.property(name).await == value).await;
    }

    /// `filter` is the arguments of `journalctl`.
    pub async fn until_logged(&self, filter: &str, phrase: &str) -> String {
        let (script, mut log) = (format!("journalctl -o cat {filter}"), String::new());
        until(&format!("{phrase:?} in the journal"), async || {
            log = self.sh(&script).await.stdout;
            log.contains(phrase)
        })
        .await;
        log
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        process::signal(self.boot.id(), Signal::TERM);
        let _ = self.boot.wait();
    }
}

fn obstacle() -> Option<&'static str> {
    let succeeds = |script| {
        Command::new("sh").args(["-c", script]).output().is_ok_and(|ran| ran.status.success())
    };
    if !process::is_root() {
        Some("run the tests as root")
    } else if !NEEDED.iter().all(|file| Path::new(file).exists()) {
        Some("install systemd, dbus and libpam-systemd")
    } else if !succeeds("unshare -mpf true && test -w \"$(findmnt -nft cgroup2 -o TARGET)\"") {
        Some("run the tests where root may make namespaces and cgroups")
    } else {
        None
    }
}
