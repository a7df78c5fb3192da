//! `agentsd service uninstall`. It removes the units, and nothing that holds data.

use std::fs;

use agentsd_runtime::home::Home;

use super::manager::Manager;
use super::units::{SERVICE, SOCKET};
use super::{Scope, files, say};
use crate::cli::failure::{Failure, Outcome};

pub fn run(manager: &Manager, home: &Home) -> Outcome {
    let mut installed = Vec::new();
    for unit in [SOCKET, SERVICE] {
        if files::has_our_unit(&manager.unit_file(unit))? {
            installed.push(unit);
        }
    }
    if installed.is_empty() && manager.has_packaged_units() {
        return Err(Failure::failed(
            "the system service belongs to the package agentsd; remove that, or turn the service \
             off with `systemctl disable --now agentsd.socket agentsd`",
        ));
    }
    if installed.is_empty() {
        return say(&format!(
            "nothing to do: there is no {}",
            manager.unit_file(SERVICE).display()
        ));
    }

    manager.systemctl(&[&["disable", "--now"], &installed[..]].concat())?;
    say(&format!("stopped and disabled {SERVICE}"))?;
    // Or a unit that had failed would stay listed. It is an error if none has.
    let _ = manager.systemctl(&[&["reset-failed"], &installed[..]].concat());
    for file in installed.iter().map(|unit| manager.unit_file(unit)) {
        let shown = file.display();
        let removed = fs::remove_file(&file);
        removed.map_err(|cause| Failure::io(format!("cannot remove {shown}"), &cause))?;
        say(&format!("removed {shown}"))?;
    }
    manager.systemctl(&["daemon-reload"])?;
    let _ = home.socket.parent().map(fs::remove_dir);

    let [configuration, state] =
        [&home.config, &home.state].map(|place| place.parent().unwrap_or(place).display());
    say(&format!("kept the configuration in {configuration}"))?;
    say(&format!("kept the state and the workspaces in {state}"))?;
    if manager.scope == Scope::System {
        say("kept the program, and the user agentsd, who owns the state")?;
    }
    if manager.has_packaged_units() {
        say("the package's units apply now; `dpkg-reconfigure agentsd` starts them")?;
    }
    Ok(())
}
