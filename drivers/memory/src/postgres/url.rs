//! A connection URL as libpq reads it. No message here repeats any of it: it holds the password.

use std::error::Error as _;
use std::time::Duration;

use agentsd_runtime::{Error, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use super::tls::{Mode, Tls};

/// Where builds of libpq look for the socket when a URL has no host.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// Short enough that no router forgets an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(60);
const EXAMPLE: &str = "postgres://USER:PASSWORD@HOST:5432/DATABASE";

pub struct Url {
    pub config: Config,
    pub tls: Tls,
}

impl Url {
    pub fn in_variable(variable: &str) -> Result<Self> {
        let text = std::env::var(variable).unwrap_or_default();
        let parsed = match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(format!("it is not set in the daemon's environment; set it to {EXAMPLE}")),
            text => Self::parse(text),
        };
        parsed.map_err(|cause| {
            Error::invalid(format!("`postgres_url_env` names {variable}, but {cause}"))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|it| text.strip_prefix(it));
        let rest = rest.ok_or_else(|| format!("that holds no URL of the form {EXAMPLE}"))?;
        // A part of the password would be taken for the host, and be shown and looked up as that.
        if rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(['@', '/', '?'])) {
            return Err("its URL is ambiguous; in a user, a password or an option, write `@` as \
                        %40, `/` as %2F and `?` as %3F"
                .into());
        }

        let (address, options) = text.split_once('?').unwrap_or((text, ""));
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "sslmode" => tls.mode = Some(Mode::named(&value)?),
                "sslrootcert" => tls.roots = Some((*value).into()),
                "sslcert" => tls.certificate = Some((*value).into()),
                "sslkey" => tls.key = Some((*value).into()),
                _ => others.push(option),
            }
        }
        let parsed = format!("{address}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            format!("its URL cannot be used: {cause}")
        })?;

        if config.get_hosts().is_empty() {
            // TLS needs a name, and an address is one.
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }
        if config.get_hosts().is_empty() {
            SOCKET_FOLDERS.iter().for_each(|folder| _ = config.host_path(folder));
        }
        if config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_))) {
            tls = Tls { mode: Some(Mode::Disable), ..Tls::default() };
        }
        if config.get_application_name().is_none() {
            config.application_name("agentsd");
        }
        if !options.contains("keepalives_idle=") {
            config.keepalives_idle(KEEPALIVE);
        }
        // A standby lags, so a read there could miss a write that was answered.
        if !options.contains("target_session_attrs=") {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        Ok(Self { config, tls })
    }

    /// Which database this is, for people.
    pub fn name(&self) -> String {
        let (config, ports) = (&self.config, self.config.get_ports());
        let hosts = config.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}/.s.PGSQL.{port}", folder.display()),
            }
        });
        let hosts = Vec::from_iter(hosts).join(" or ");
        match config.get_dbname().or(config.get_user()) {
            Some(database) => format!("`{database}` at {hosts}"),
            None => format!("at {hosts}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_named_or_refused_without_its_password() {
        for (text, expected) in [
            ("postgres://u:hush@db.example/d", "`d` at db.example:5432"),
            ("postgresql://u:hush%40@[::1]:7,b?sslmode=allow", "`u` at [::1]:7 or b:5432"),
            ("postgres:///d?host=/run/pg&port=7&password=hush", "`d` at /run/pg/.s.PGSQL.7"),
            ("postgres:///d", "`d` at /var/run/postgresql/.s.PGSQL.5432 or /tmp/"),
            ("postgres://u:a@hush@h/d", "ambiguous"),
            ("postgres://h:1/d?password=a@hush", "ambiguous"),
            ("postgres://u:hush/d", "`port`"),
            ("postgres://u:hush@h/d?sslmode=verify", "did you mean `verify-ca`?"),
            ("postgres://u:hush@h/d?colour=red", "unknown option `colour`"),
            ("host=h password=hush", "no URL"),
        ] {
            let said = Url::parse(text).map_or_else(|cause| cause, |url| url.name());
            assert!(said.contains(expected) && !said.contains("hush"), "{text}: {said}");
        }
    }
}
