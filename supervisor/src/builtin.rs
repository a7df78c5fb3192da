//! The one place where the supervisor names the drivers.

use std::process::ExitCode;

/// The whole life of a driver's process. It expects its socket as descriptor 3.
pub type DriverMain = fn() -> ExitCode;

const DRIVERS: [(&str, DriverMain); 5] = [
    ("fs", agentsd_fs::main),
    ("memory", agentsd_memory::main),
    ("network", agentsd_network::main),
    ("proc", agentsd_proc::main),
    ("timer", agentsd_timer::main),
];

pub fn find(name: &str) -> Option<DriverMain> {
    DRIVERS.into_iter().find_map(|(known, main)| (known == name).then_some(main))
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    DRIVERS.into_iter().map(|(name, _)| name)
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
