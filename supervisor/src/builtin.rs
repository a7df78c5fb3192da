//! The one place where the supervisor names the drivers. A new one is an entry in [`DRIVERS`].

use std::path::PathBuf;
use std::process::ExitCode;

use agentsd_runtime::Any;
use rustix::thread::CapabilitySet;

use crate::confine::{Files, Reach, Server};

/// The whole life of a driver's process. It expects its socket as descriptor 3.
pub type DriverMain = fn() -> ExitCode;

struct BuiltIn {
    name: &'static str,
    main: DriverMain,
    /// The keys that it takes under `settings`.
    settings: &'static [&'static str],
    reach: Reach,
}

static DRIVERS: &[BuiltIn] = &[
    BuiltIn {
        name: "audio",
        main: agentsd_audio::main,
        settings: &[],
        reach: Reach { servers: &[Server::Sound], ..Reach::NOTHING },
    },
    BuiltIn {
        name: "display",
        main: agentsd_display::main,
        settings: &[],
        reach: Reach { servers: &[Server::SessionBus], ..Reach::NOTHING },
    },
    BuiltIn {
        name: "fs",
        main: agentsd_fs::main,
        settings: &[],
        reach: Reach {
            // Landlock cannot follow grants that change, so the driver keeps each call inside one.
            files: Files::All,
            // To change anyone's file, and leave its owner and mode as they were.
            capabilities: CapabilitySet::DAC_OVERRIDE
                .union(CapabilitySet::CHOWN)
                .union(CapabilitySet::FOWNER)
                .union(CapabilitySet::FSETID),
            ..Reach::NOTHING
        },
    },
    BuiltIn {
        name: "hid",
        main: agentsd_hid::main,
        settings: &[],
        reach: Reach {
            servers: &[Server::X11],
            tool: Some("tesseract"),
            // To see whether the program that it types into is still busy with the keys.
            reads: &["/proc"],
            reads_named_by: &["TESSDATA_PREFIX"],
            ..Reach::NOTHING
        },
    },
    BuiltIn {
        name: "input",
        main: agentsd_input::main,
        settings: &[],
        reach: Reach { servers: &[Server::X11, Server::Wayland], ..Reach::NOTHING },
    },
    BuiltIn {
        name: "memory",
        main: agentsd_memory::main,
        settings: agentsd_memory::SETTINGS,
        reach: Reach::STATE_FOLDER,
    },
    BuiltIn {
        name: "network",
        main: agentsd_network::main,
        settings: agentsd_network::SETTINGS,
        reach: Reach {
            // For /proc/net, which is made anew at each look, so that no narrower rule would hold.
            reads: &["/proc"],
            reads_named_by: CERTIFICATES,
            network: true,
            credentials: true,
            capabilities: CapabilitySet::NET_BIND_SERVICE,
            ..Reach::NOTHING
        },
    },
    BuiltIn { name: "proc", main: agentsd_proc::main, settings: &[], reach: Reach::NOTHING },
    BuiltIn {
        name: "timer",
        main: agentsd_timer::main,
        settings: &[],
        reach: Reach { reads_named_by: &["TZ", "TZDIR"], ..Reach::STATE_FOLDER },
    },
];

const MEMORY_ON_POSTGRES: Reach = Reach {
    reads_named_by: CERTIFICATES,
    network: true,
    local_sockets: true,
    ..Reach::STATE_FOLDER
};

const CERTIFICATES: &[&str] = &["SSL_CERT_FILE", "SSL_CERT_DIR"];

pub fn find(name: &str) -> Option<DriverMain> {
    entry(name).map(|driver| driver.main)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    DRIVERS.iter().map(|driver| driver.name)
}

pub fn settings(name: &str) -> &'static [&'static str] {
    entry(name).map_or(&[], |driver| driver.settings)
}

/// It goes by the name, whichever program serves that.
pub fn reach(name: &str) -> &'static Reach {
    entry(name).map_or(&Reach::PLUGIN, |driver| &driver.reach)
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

fn entry(name: &str) -> Option<&'static BuiltIn> {
    DRIVERS.iter().find(|driver| driver.name == name)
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
