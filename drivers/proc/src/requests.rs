//! Checks what an agent asks for, and puts it in a keeper's terms.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::keeper::{Launch, Script};
use agentsd_runtime::syscalls::proc::{Run, Sig, Spawn};
use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::{Error, FilePath, Result};
use nix::sys::signal::Signal;

const DEFAULT_TIMEOUT: f64 = 60.0;
/// As good as none, and far from overflowing a clock.
const LONGEST_TIMEOUT: f64 = 100.0 * 365.0 * 86_400.0;
/// The last of Linux's real-time signals.
const LAST_SIGNAL: u8 = 64;

struct Language {
    /// Its own name first.
    names: &'static [&'static str],
    command: (&'static str, &'static [&'static str]),
    script: &'static str,
    env: &'static [(&'static str, &'static str)],
}

const LANGUAGES: [Language; 4] = [
    Language {
        names: &["python", "python3", "py"],
        command: ("python3", &["-u", "-X", "utf8"]),
        script: "script.py",
        // The script lies elsewhere, and must still import what is in the working folder.
        env: &[("PYTHONPATH", ".")],
    },
    Language { names: &["bash", "shell"], command: ("bash", &[]), script: "script.sh", env: &[] },
    Language { names: &["sh"], command: ("sh", &[]), script: "script.sh", env: &[] },
    Language {
        names: &["powershell", "pwsh", "ps1", "ps"],
        command: ("pwsh", &["-NoLogo", "-NoProfile", "-NonInteractive", "-File"]),
        script: "script.ps1",
        env: &[],
    },
];

pub fn spawn(
    Spawn { cmd, args, env, clear_env, cwd, pty, lossless, timeout }: Spawn,
) -> Result<Launch> {
    let args = args.unwrap_or_default();
    if cmd.is_empty() {
        return Err(Error::invalid("`cmd` is empty; name a program"));
    }
    refuse_nul("cmd", cmd.as_bytes())?;
    args.iter().try_for_each(|arg| refuse_nul("args", arg))?;
    Ok(Launch {
        program: cmd,
        args,
        clear_env: clear_env.unwrap_or(false),
        pty: pty.unwrap_or(false),
        lossless: lossless.unwrap_or(false),
        ..common(env, cwd, timeout)?
    })
}

pub fn run(Run { code, language, timeout, cwd, env, stdin, keep: _ }: Run) -> Result<Launch> {
    let Language { command: (program, args), script, env: usual, .. } =
        find_language(language.as_deref())?;
    let mut launch = Launch {
        program: (*program).to_owned(),
        args: args.iter().map(|&arg| arg.into()).collect(),
        script: Some(Script { name: (*script).to_owned(), code: as_saved_on_linux(&code).into() }),
        input: Some(stdin.unwrap_or_default()),
        ..common(env, cwd, timeout.or(Some(DEFAULT_TIMEOUT)))?
    };
    for &(name, value) in *usual {
        launch.env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
    Ok(launch)
}

pub fn signal(sig: &Sig) -> Result<u8> {
    let text = match sig {
        Sig::Number(number) => number.to_string(),
        Sig::Name(name) => name.trim().to_ascii_uppercase(),
    };
    let bare = text.strip_prefix("SIG").unwrap_or(&text);
    let named = || Signal::iterator().find(|it| &it.as_str()[3..] == bare).map(|it| it as u8);
    bare.parse().ok().filter(|number| (1..=LAST_SIGNAL).contains(number)).or_else(named).ok_or_else(
        || {
            let hint = suggest(bare, Signal::iterator().map(|it| &it.as_str()[3..]));
            Error::invalid(format!(
                "`sig` is {}, neither a number from 1 to {LAST_SIGNAL} nor a signal's name; {hint}",
                quote(&text)
            ))
        },
    )
}

fn common(
    env: Option<BTreeMap<String, String>>,
    cwd: Option<FilePath>,
    timeout: Option<f64>,
) -> Result<Launch> {
    let env = env.unwrap_or_default();
    for (name, value) in &env {
        if name.is_empty() || name.contains(['=', '\0']) {
            let name = quote(name);
            return Err(Error::invalid(format!(
                "{name} in `env` is no variable's name; give a map of names to values"
            )));
        }
        refuse_nul("env", value.as_bytes())?;
    }
    cwd.iter().try_for_each(|cwd| refuse_nul("cwd", cwd.as_os_str().as_encoded_bytes()))?;
    if let Some(bad) = timeout.filter(|seconds| seconds.is_nan() || *seconds <= 0.0) {
        return Err(Error::invalid(format!(
            "`timeout` is {bad}; give a number of seconds above 0"
        )));
    }
    Ok(Launch { env, cwd, timeout: timeout.map(|it| it.min(LONGEST_TIMEOUT)), ..Launch::default() })
}

fn find_language(asked: Option<&str>) -> Result<&'static Language> {
    let name =
        asked.map_or_else(|| LANGUAGES[0].names[0].to_owned(), |it| it.trim().to_ascii_lowercase());
    LANGUAGES.iter().find(|language| language.names.contains(&&*name)).ok_or_else(|| {
        let known = LANGUAGES.each_ref().map(|language| language.names[0]).join(", ");
        Error::invalid(format!(
            "{} is no known `language`; there are: {known}. For another, write a file and use proc.spawn",
            quote(&name)
        ))
    })
}

/// A shell takes a byte-order mark, or a line's carriage return, for a part of a word. A script
/// that has other line ends too means the carriage returns that it holds.
fn as_saved_on_linux(code: &str) -> String {
    let code = code.strip_prefix('\u{feff}').unwrap_or(code);
    let is_from_windows = code.matches("\r\n").count() == code.matches('\n').count();
    if is_from_windows { code.replace("\r\n", "\n") } else { code.to_owned() }
}

fn refuse_nul(argument: &str, bytes: &[u8]) -> Result<()> {
    if bytes.contains(&0) {
        return Err(Error::invalid(format!(
            "`{argument}` holds a NUL byte, which Linux cannot pass; send such data on the input"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_goes_by_number_or_by_name() {
        for name in ["TERM", "SIGTERM", "sigterm", "15"] {
            assert_eq!(signal(&Sig::Name(name.into())), Ok(15), "{name}");
        }
        assert_eq!(signal(&Sig::Number(64)), Ok(64));
        for bad in [Sig::Number(0), Sig::Number(-9), Sig::Number(65), Sig::Name("TERN".into())] {
            assert!(signal(&bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn only_a_script_from_windows_loses_its_carriage_returns() {
        assert_eq!(as_saved_on_linux("\u{feff}a\r\nb\r\n"), "a\nb\n");
        assert_eq!(as_saved_on_linux("cat <<E\nx\r\nE\n"), "cat <<E\nx\r\nE\n");
    }
}
