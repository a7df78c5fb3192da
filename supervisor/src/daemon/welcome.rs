//! What `serve` tells a person at a terminal.

use agentsd_runtime::home::{DEFAULT_AGENT, Home};

use super::VERSION;
use crate::config::Config;

pub fn text(home: &Home, config: &Config, drivers: &str) -> String {
    let socket = home.socket.display();
    let file = config.file.as_ref().map_or_else(
        || "the defaults (`agentsd init` writes a file to start from)".to_owned(),
        |file| file.display().to_string(),
    );
    let agents = config.agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let program = program(home);
    let needs_naming = config.agents.len() > 1 && !config.agents.contains_key(DEFAULT_AGENT);
    let agent = config.agents.keys().next().filter(|_| needs_naming);
    let agent = agent.map(|agent| format!(" --agent {agent}")).unwrap_or_default();
    format!(
        "\nagentsd {VERSION} is listening at {socket}\n\
         \x20 drivers        {drivers}\n\
         \x20 agents         {agents}\n\
         \x20 configuration  {file}\n\n\
         Try, in another terminal:\n\
         \x20 {program} status\n\
         \x20 {program} call fs.write path=hello.txt data=hello{agent}\n\
         \x20 {program} driver replace fs\n\
         \x20 {program} drill\n\n\
         Ctrl-C drains the drivers and stops.\n"
    )
}

/// How to type this program so that it finds this daemon, in a terminal with no variables set.
fn program(home: &Home) -> String {
    let own = std::env::current_exe().unwrap_or_else(|_| "agentsd".into());
    let is_on_path = which::which("agentsd")
        .is_ok_and(|found| found.canonicalize().is_ok_and(|found| found == own));
    let mut words = vec![if is_on_path { "agentsd".into() } else { own.to_string_lossy() }];
    let folder = home.socket.parent().filter(|folder| *home == Home::under(folder));
    words.extend(folder.into_iter().flat_map(|folder| ["--home".into(), folder.to_string_lossy()]));
    shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
