//! The one place where the supervisor names the drivers.

use std::path::PathBuf;
use std::process::ExitCode;

use agentsd_runtime::Any;
use rustix::thread::CapabilitySet;

use crate::confine::{Files, Reach, Server};

/// The whole life of a driver's process. It expects its socket as descriptor 3.
pub type DriverMain = fn() -> ExitCode;

static DRIVERS: [(&str, DriverMain, Reach); 9] = [
    ("audio", agentsd_audio::main, AUDIO),
    ("display", agentsd_display::main, DISPLAY),
    ("fs", agentsd_fs::main, FS),
    ("hid", agentsd_hid::main, HID),
    ("input", agentsd_input::main, INPUT),
    ("memory", agentsd_memory::main, MEMORY),
    ("network", agentsd_network::main, NETWORK),
    ("proc", agentsd_proc::main, Reach::NOTHING),
    ("timer", agentsd_timer::main, TIMER),
];

const AUDIO: Reach = Reach { servers: &[Server::Sound], ..Reach::NOTHING };

const DISPLAY: Reach = Reach { servers: &[Server::SessionBus], ..Reach::NOTHING };

/// Landlock cannot follow grants that change, so the driver itself keeps each call inside one.
const FS: Reach = Reach {
    files: Files::All,
    // To change anyone's file, and leave its owner and mode as they were.
    capabilities: CapabilitySet::DAC_OVERRIDE
        .union(CapabilitySet::CHOWN)
        .union(CapabilitySet::FOWNER)
        .union(CapabilitySet::FSETID),
    ..Reach::NOTHING
};

const HID: Reach = Reach {
    servers: &[Server::X11],
    tool: Some("tesseract"),
    // To see whether the program that it types into is still busy with the keys.
    reads: &["/proc"],
    reads_named_by: &["TESSDATA_PREFIX"],
    ..Reach::NOTHING
};

const INPUT: Reach = Reach { servers: &[Server::X11, Server::Wayland], ..Reach::NOTHING };

const MEMORY: Reach = Reach::STATE_FOLDER;

const MEMORY_ON_POSTGRES: Reach = Reach {
    reads_named_by: &["SSL_CERT_FILE", "SSL_CERT_DIR"],
    network: true,
    local_sockets: true,
    ..MEMORY
};

const NETWORK: Reach = Reach {
    // For /proc/net, which is made anew at each look, so that no narrower rule would hold.
    reads: &["/proc"],
    reads_named_by: &["SSL_CERT_FILE", "SSL_CERT_DIR"],
    network: true,
    credentials: true,
    capabilities: CapabilitySet::NET_BIND_SERVICE,
    ..Reach::NOTHING
};

const TIMER: Reach = Reach { reads_named_by: &["TZ", "TZDIR"], ..Reach::STATE_FOLDER };

pub fn find(name: &str) -> Option<DriverMain> {
    DRIVERS.iter().find_map(|&(known, main, _)| (known == name).then_some(main))
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    DRIVERS.iter().map(|&(name, ..)| name)
}

/// It goes by the name, whichever program serves that.
pub fn reach(name: &str) -> &'static Reach {
    let built_in = DRIVERS.iter().find_map(|(known, _, reach)| (*known == name).then_some(reach));
    built_in.unwrap_or(&Reach::PLUGIN)
}

/// The same under these settings, and the further files that they have it read.
pub fn reach_under(name: &str, settings: &Any) -> (&'static Reach, Vec<PathBuf>) {
    match database_variable(name, settings) {
        Some(_) => (&MEMORY_ON_POSTGRES, agentsd_memory::tls_files(settings)),
        None => (reach(name), Vec::new()),
    }
}

/// The variable that holds the URL of this driver's database, and is for no other process.
pub fn database_variable(name: &str, settings: &Any) -> Option<String> {
    (name == "memory").then(|| agentsd_memory::url_variable(settings)).flatten()
}

/// The keys that a built-in driver takes under `settings`.
pub fn settings(name: &str) -> &'static [&'static str] {
    match name {
        "memory" => agentsd_memory::SETTINGS,
        "network" => agentsd_network::SETTINGS,
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::syscalls::{self, family_of, sys};

    /// The configuration takes the built-in drivers from the table.
    #[test]
    fn every_family_of_the_table_has_its_driver() {
        for entry in syscalls::all() {
            let family = family_of(&entry.spec.name);
            assert!(family == sys::FAMILY || super::find(family).is_some(), "{family}");
        }
    }
}
