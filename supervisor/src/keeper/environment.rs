//! The environment that a command starts from.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;

use agentsd_runtime::Grant;
use agentsd_runtime::grant::Layout;
use agentsd_runtime::syscalls::keeper::Launch;

use crate::sandbox;

/// All that a keeper gets of the daemon's environment.
pub const INHERITED: [&str; 6] = ["PATH", "HOME", "USER", "LOGNAME", "TZ", CERTIFICATES];
pub const CERTIFICATES: &str = "SSL_CERT_FILE";

const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Nobody is there to page, to edit or to type a password.
const UNATTENDED: [(&str, &str); 9] = [
    ("LANG", "C.UTF-8"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("PIP_NO_INPUT", "1"),
];
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
/// For the tools that take no notice of [`CERTIFICATES`].
const CERTIFICATE_VARIABLES: [&str; 4] =
    ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];

pub type Environment = BTreeMap<OsString, OsString>;

pub fn of(
    launch: &Launch,
    grant: &Grant,
    layout: &Layout,
    proxy: Option<SocketAddr>,
) -> Environment {
    let mut environment =
        if launch.clear_env { Environment::new() } else { base(launch, grant, layout, proxy) };
    environment.extend(launch.env.iter().map(|(name, value)| (name.into(), value.into())));
    environment
}

/// Where programs are looked for, even by a command whose environment does not say.
pub fn search_path(environment: &Environment) -> OsString {
    let given = environment.get(std::ffi::OsStr::new("PATH")).cloned();
    given.or_else(|| std::env::var_os("PATH")).unwrap_or_else(|| USUAL_PATH.into())
}

/// git will not commit without a name, and a private home has none. The user's own settings, where
/// they are granted, and a repository's beat these.
pub fn git_configuration(agent: &str) -> String {
    format!(
        "[user]\n\tname = {agent}\n\temail = {agent}@agentsd.invalid\n\
         [include]\n\tpath = ~/.config/git/config\n"
    )
}

fn base(launch: &Launch, grant: &Grant, layout: &Layout, proxy: Option<SocketAddr>) -> Environment {
    let mut base: Environment = std::env::vars_os().collect();
    let (path, certificates) =
        (search_path(&base), base.remove(std::ffi::OsStr::new(CERTIFICATES)));
    let mut set = |name: &str, value: OsString| _ = base.insert(name.into(), value);
    UNATTENDED.iter().for_each(|(name, value)| set(name, value.into()));
    set("PATH", path);
    set("TERM", if launch.pty { "xterm-256color" } else { "dumb" }.into());
    if grant.sandbox {
        set("HOME", sandbox::HOME.into());
        set("TMPDIR", sandbox::temporary_folder(layout).into());
    }
    if let Some(proxy) = proxy {
        PROXY_VARIABLES.iter().for_each(|name| set(name, format!("http://{proxy}").into()));
        set("NODE_USE_ENV_PROXY", "1".into());
    }
    if let Some(file) = certificates.filter(|_| proxy.is_some() || !grant.sandbox) {
        CERTIFICATE_VARIABLES
            .iter()
            .chain([&CERTIFICATES])
            .for_each(|name| set(name, file.clone()));
    }
    base
}
