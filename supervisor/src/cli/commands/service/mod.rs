//! `agentsd service`

mod apparmor;
mod files;
mod install;
mod manager;
mod program;
mod uninstall;
mod units;

use agentsd_runtime::home::Home;
use manager::Manager;

use crate::cli::context::Context;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// This user's own service, and not the system's
    #[arg(long, global = true)]
    user: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the units, then enable and start them. Run it again after an upgrade
    Install,
    /// Stop the service and remove its units. Its configuration and state stay
    Uninstall,
    /// Print the service unit that `install` would write
    Show,
    /// Print the AppArmor profile that lets this program build sandboxes on Ubuntu 24.04 and later
    Apparmor,
}

/// Whose service it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    System,
    User,
}

pub fn run(Args { action, user }: Args, context: &Context) -> Outcome {
    let scope = if user { Scope::User } else { Scope::System };
    let home = || home(scope, context);
    match action {
        Action::Install => home().and_then(|home| install::run(&Manager::reach(scope)?, &home)),
        Action::Uninstall => home().and_then(|home| uninstall::run(&Manager::reach(scope)?, &home)),
        Action::Show => {
            let program = program::Program::for_service(scope)?;
            output::print_bytes(units::service(scope, &program.path, &home()?).as_bytes())
        }
        Action::Apparmor => {
            output::print_bytes(apparmor::profile(&program::own_path()?).as_bytes())
        }
    }
}

fn home(scope: Scope, context: &Context) -> Outcome<Home> {
    let own = context.daemon_home();
    let is_one_folder = |home: &Home| home.socket.parent().map(Home::under).as_ref() == Some(home);
    if own.as_ref().is_ok_and(is_one_folder) {
        return Err(Failure::usage(
            "the service keeps its files in the standard folders, where clients look for it; \
             leave out --home, and unset AGENTSD_HOME",
        ));
    }
    if scope == Scope::System { Ok(Home::system()) } else { own }
}

/// Tells of a step. Half an installation is worse than a report that nobody reads.
fn say(text: &str) -> Outcome {
    match output::print(&output::inert(text)) {
        Err(Failure { exit: Exit::ReaderLeft, .. }) => Ok(()),
        outcome => outcome,
    }
}
